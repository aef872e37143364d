import numpy as np
import pytest
from scipy.io import loadmat

from lcapose.datasets import published
from lcapose.datasets.fashionista import read_fashionista
from lcapose.evaluation import pose_errors, scoring
from lcapose.evaluation.clustering import compute_agreement
from lcapose.io.labels.loading import load_ground_truth
from lcapose.io.labels.selection import select_usable_instances
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance

READERS = {
    "buffy": published.read_buffy,
    "parse": published.read_parse,
    "fashionista": read_fashionista,
}
UPPER_BODY = BUILTIN_SKELETONS["upper-body"]
JOINTS = 10.0 * np.array(
    [[0, 0], [0, 3], [-2, 3], [-3, 7], [2, 3], [3, 7], [-3, 11], [3, 11], [-1, 10], [1, 10]]
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("buffy", (77.5, 53.6, 87.1, 86.2, 88.5, 69.7)),
        ("parse", (66.5, 41.5, 73.2)),
        ("fashionista", (65.9, 38.2, 72.8)),
    ],
)
def test_the_reference_detections_give_the_known_metrics(reference_dir, data_dir, name, expected):
    source = READERS[name](data_dir)
    detections = load_ground_truth(reference_dir / f"{name}_test_detections.json")
    poses_by_file = {
        image.file: [each.joints for each in sorted(image.instances, key=lambda each: -each.score)]
        for image in detections.images
    }
    poses = [poses_by_file[image.file] for image in source.test]
    errors = scoring.measure_errors(source.skeleton, source.test, poses)
    summary = scoring.summarize_errors(source.skeleton, errors)
    strict = summary["strict_pcp"]
    metrics = [strict["total"], strict["parts"]["lower_arm"], summary["pck"]["total"]]
    if toolkit := summary.get("toolkit_pcp"):
        metrics += [toolkit["detected"], toolkit["total"], toolkit["parts"]["lower_arm"]]
    assert metrics == pytest.approx(expected, abs=0.0501)


def test_the_toolkit_protocol_gives_the_published_buffy_results(data_dir):
    test_images = published.read_buffy(data_dir).test
    sticks_by_file = {image.file: image.instances[0].sticks for image in test_images}
    results = loadmat(data_dir / "BUFFY/techrep2010_buffy_results.mat", simplify_cells=True)
    errors = []
    for entry in results["techrep2010_buffy"]:
        file = f"BUFFY/images/buffy_s5e{entry['episode']}_original/{entry['frame']:06d}.jpg"
        true_sticks = sticks_by_file[file]
        detections = np.atleast_1d(entry["stickmen"])
        windows = [each["det"].astype(float) + published.MATLAB_OFFSET for each in detections]
        true_window = pose_errors.compute_toolkit_window(UPPER_BODY, true_sticks)
        index = pose_errors.match_toolkit_window(windows, true_window)
        if index is not None:
            sticks = published.convert_buffy_sticks(detections[index]["coor"].T)
            errors.append(pose_errors.compute_toolkit_errors(sticks, true_sticks))
    assert round(len(errors) / len(sticks_by_file), 4) == 0.9529
    assert scoring.compute_percent_correct(np.array(errors)) == 83.27


def test_fashionista_joints_and_derived_sleeves_equal_the_reference(reference_dir, data_dir):
    def list_sleeves(images):
        attributes = [image.instances[0].attributes for image in images]
        return [each["sleeve"] for each in attributes if each]

    source = read_fashionista(data_dir)
    label_set = load_ground_truth(reference_dir / "fashionista_test_truth.json")
    reference_images = select_usable_instances(label_set, source.skeleton, "reference")
    expected = {image.file: image.instances[0] for image in reference_images}
    for image in source.test:
        np.testing.assert_array_equal(image.instances[0].joints, expected[image.file].joints)
        assert image.instances[0].attributes == expected[image.file].attributes
    test_sleeves = list_sleeves(source.test)
    assert len(list_sleeves(source.train)) == 195
    assert len(test_sleeves) == 104
    agreement = compute_agreement(test_sleeves, test_sleeves)
    assert agreement["one_group_f1"] == pytest.approx(59.7, abs=0.05)


def measure_image_errors(true_poses, predicted_poses):
    image = LabeledImage("", "a.jpg", 99, 99, tuple(map(Instance, true_poses)))
    return scoring.measure_errors(UPPER_BODY, [image], [predicted_poses])


def test_an_unmatched_instance_is_wrong_and_a_missing_label_is_not_scored():
    partial_joints = JOINTS.copy()
    partial_joints[6] = np.nan
    unmatched_errors = measure_image_errors([partial_joints], [JOINTS + 500]).strict
    matched_errors = measure_image_errors([partial_joints], [JOINTS]).strict
    assert scoring.compute_percent_correct(unmatched_errors) == 0
    assert scoring.compute_percent_correct(matched_errors) == 100
    assert np.isnan(matched_errors).sum() == 1


def test_overlapping_instances_each_match_the_nearest_pose():
    poses = [JOINTS, JOINTS + np.array([25, 0])]
    assert measure_image_errors(poses, poses[::-1]).matches == [1, 0]


def create_errors(group_ids, strict_errors):
    matches = [0] * len(group_ids)
    joint_errors = np.zeros((len(group_ids), UPPER_BODY.joint_count))
    return scoring.PoseErrors(group_ids, matches, strict_errors, joint_errors, toolkit=None)


def test_a_constant_gain_has_a_paired_interval_of_zero_width():
    group_ids = [str(index) for index in range(50)]
    worse = np.random.default_rng(0).random((50, 4))
    better = worse.copy()
    worse[:, 0] = 1
    better[:, 0] = 0
    assert scoring.compare_errors(
        create_errors(group_ids, better), create_errors(group_ids, worse)
    ) == {
        "total": scoring.compute_percent_correct(better),
        "difference": 25,
        "interval": [25, 25],
    }


def test_a_single_group_gives_the_full_range_as_its_interval():
    correct = create_errors(["a"] * 9, np.zeros((9, 6)))
    wrong = create_errors(["a"] * 9, np.full((9, 6), 9.0))
    assert scoring.summarize_errors(UPPER_BODY, correct)["strict_pcp"]["interval"] == [0, 100]
    assert scoring.compare_errors(correct, wrong)["interval"] == [-100, 100]
