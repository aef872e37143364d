import numpy as np

from lcapose.evaluation.pixel_error import summarize_pixel_errors

TRUE_POSE = np.array([[0, 0], [10, 0], [np.nan, np.nan]])


def create_prediction(x, y):
    return np.column_stack([np.nan_to_num(TRUE_POSE) + np.array([x, y]), (0.9, 0.1, 0.3)])


def test_only_as_many_predictions_count_as_labels_and_none_is_filtered():
    true_poses = [[TRUE_POSE, TRUE_POSE + 100], [TRUE_POSE], [TRUE_POSE], []]
    predicted_poses = [
        [create_prediction(x=103, y=104), create_prediction(x=0, y=1)],
        [create_prediction(x=0, y=60), create_prediction(x=0, y=0)],
        [],
        [create_prediction(x=0, y=0)],
    ]
    summary = summarize_pixel_errors("abc", true_poses, predicted_poses)
    assert summary["mean"] == 22
    assert summary["median"] == 5
    assert summary["found"] == 75
    assert summary["surplus"] == 2
    assert summary["confidence"] == 0.5
    assert summary["unlabelled_confidence"] == 0.3
    assert [each["points"] for each in summary["by_confidence"]] == [3, 0, 0, 0, 3]
    assert summary["joints"]["c"]["mean"] is None


def test_without_predictions_there_is_no_mean():
    summary = summarize_pixel_errors("abc", [[TRUE_POSE]], [[]])
    assert summary["mean"] is None
    assert summary["outlier_percent"] is None
    assert summary["found"] == 0


def test_outlier_threshold_is_a_tenth_of_each_labeled_subjects_size():
    small_pose = np.array([[0, 0], [20, 10], [np.nan, np.nan]])
    large_pose = np.array([[500, 0], [500, 100], [550, 50]])
    small_prediction = np.array([[0, 2, 1], [20, 13, 1], [0, 90, 1]])
    large_prediction = np.array([[503, 0, 1], [500, 111, 1], [559, 50, 1]])
    summary = summarize_pixel_errors(
        "abc", [[small_pose, large_pose]], [[large_prediction, small_prediction]]
    )
    assert summary["outlier_percent"] == 40
    assert [joint["outlier_percent"] for joint in summary["joints"].values()] == [0, 100, 0]


def test_outlier_percent_excludes_missed_subjects_and_those_with_one_labeled_joint():
    one_joint_pose = np.array([[0, 0], [np.nan, np.nan], [np.nan, np.nan]])
    summary = summarize_pixel_errors(
        "abc",
        [[one_joint_pose], [TRUE_POSE], [TRUE_POSE]],
        [[create_prediction(x=0, y=6)], [], [create_prediction(x=0, y=0)]],
    )
    assert summary["mean"] == 2
    assert summary["outlier_percent"] == 0
