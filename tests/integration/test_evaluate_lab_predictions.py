"""`lcapose evaluate` on DeepLabCut's predictions, written by pandas, and SLEAP's, by sleap-io."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sleap_io

from tests.support.labels import (
    JOINT_NAMES,
    POSES,
    create_sleap_frames,
    create_table,
    write_coco_json,
    write_deeplabcut,
    write_images,
    write_sleap,
    write_video,
)
from tests.support.predict import run_command

OFFSET = np.array([3, 4])  # so that every joint is off by 5 pixels
PREDICTED_POSES = np.nan_to_num(POSES, nan=30)[:, ::-1] + OFFSET - 0.5


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_predictions(poses=PREDICTED_POSES):
    """Return a multi-animal table with a row for each of `poses`, and two more frames."""
    columns = pd.MultiIndex.from_product(
        [["DLC_resnet50"], ["ind1", "ind2"], JOINT_NAMES, ["x", "y", "likelihood"]],
        names=["scorer", "individuals", "bodyparts", "coords"],
    )
    keypoints = np.concatenate([poses, np.full((*poses.shape[:3], 1), 0.01)], axis=-1)
    table = pd.DataFrame(keypoints.reshape(len(poses), -1), columns=columns).reindex(range(10))
    for coordinate in ("x", "y", "likelihood"):
        table["DLC_resnet50", "single", "corner", coordinate] = 1.0
    return table


def save_table(table, name):
    if name.endswith(".csv"):
        table.to_csv(name)
    else:
        layout = "fixed" if isinstance(table.index, pd.MultiIndex) else "table"
        table.to_hdf(name, key="tracks", format=layout)
    return name


def evaluate(truth, *predictions):
    return json.loads(run_command("evaluate", "--json", "--truth", truth, *predictions).stdout)


def assert_all_joints_are_measured(metrics, subject_count=16):
    assert metrics["pixel_error"]["mean"] == 5
    assert metrics["pixel_error"]["found"] == 100
    assert metrics["counts"]["predictions"] == subject_count


def write_extracted_truth(directory):
    """Write labels as the workflow's truth.json has them, for frames that it took from a video."""
    directory.mkdir()
    names = [f"cage.mp4/{index:06d}.png" for index in range(len(POSES))]
    return write_coco_json(directory / "truth.json", names)


@pytest.mark.parametrize("write_truth", [write_deeplabcut, write_sleap, write_extracted_truth])
@pytest.mark.parametrize("name", ["cageDLC_resnet50_el.h5", "cageDLC_resnet50.csv", "p.dlc.csv"])
def test_table_of_a_video_is_scored_on_the_labeled_frames(write_truth, name):
    metrics = evaluate(write_truth(Path("truth")), save_table(create_predictions(), name))
    assert_all_joints_are_measured(metrics)


@pytest.mark.parametrize("name", ["evaluation.h5", "evaluation.csv"])
def test_table_of_images_is_scored_and_padding_is_no_prediction(name):
    table = create_predictions()[:8]
    table.index = create_table().index[:8]
    table.iloc[0, :3] = -1
    metrics = evaluate(write_deeplabcut(Path("truth")), save_table(table, name))
    assert_all_joints_are_measured(metrics)
    assert metrics["counts"]["joints"] == 63
    assert metrics["counts"]["measured_joints"] == 62


def test_each_video_has_a_table_of_its_own():
    project = write_deeplabcut(Path("truth"))
    write_images(project / "labeled-data/cage1", first_index=10)
    table = create_table(lambda name: ("labeled-data", "cage1", name), POSES[::-1])
    table.to_csv(project / "labeled-data/cage1/CollectedData_me.csv")
    first_name = save_table(create_predictions(), "cageDLC_a.csv")
    second_name = save_table(create_predictions(PREDICTED_POSES[::-1]), "cage1.poses.dlc.csv")
    assert_all_joints_are_measured(evaluate(project, first_name, second_name), subject_count=32)
    assert evaluate(project, first_name)["absent_images"] == 8

    other_name = save_table(create_predictions(), "cageDLC_b.csv")
    result = run_command("evaluate", "--truth", project, first_name, other_name, status=2)
    assert "score each model's predictions separately" in result.stderr


def test_table_of_another_video_is_rejected():
    name = save_table(create_predictions(), "cage2DLC_resnet50.csv")
    result = run_command("evaluate", "--truth", write_deeplabcut(Path("truth")), name, status=2)
    assert "must start with the stem of a labeled video (cage)" in result.stderr


def test_table_in_non_square_pixels_is_resampled_like_the_labels():
    project = write_deeplabcut(Path("truth"))
    write_video(project / "videos/cage.mp4", aspect_ratio=2)
    name = save_table(create_predictions(PREDICTED_POSES - OFFSET), "cageDLC_a.csv")
    assert evaluate(project, name)["pixel_error"]["mean"] == 0


@pytest.mark.parametrize("write_truth", [write_deeplabcut, write_sleap])
def test_sleap_predictions_of_a_video_are_scored(write_truth):
    video = sleap_io.load_video(str(write_video(Path("films/cage.mp4"))))
    frames = create_sleap_frames(video, poses=PREDICTED_POSES + 0.5)
    for frame in frames:
        frame.instances = [
            sleap_io.PredictedInstance.from_numpy(each.numpy(), each.skeleton, score=0.1)
            for each in frame.instances
        ]
    sleap_io.save_slp(sleap_io.Labels(frames), "cage.predictions.slp", verbose=False)
    assert_all_joints_are_measured(evaluate(write_truth(Path("truth")), "cage.predictions.slp"))
