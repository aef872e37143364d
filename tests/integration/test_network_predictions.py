"""Predictions of the network that `lcapose train` fits to synthetic beetles."""

import cv2
import numpy as np
import pytest

from lcapose import PoseEstimator
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network import keypoints
from lcapose.structures.geometry import compute_bounding_box, compute_norm
from tests.support.project import FIXTURES
from tests.support.synthetic import BEETLE_JOINT_NAMES, render_beetles

TAIL_INDEX = BEETLE_JOINT_NAMES.index("tail")


@pytest.fixture(scope="module")
def estimator(network_run):
    return PoseEstimator.load(network_run.path / "results/my-beetles/model.h5")


def sort_left_to_right(people):
    return sorted(people, key=lambda person: person.joints[0, 0])


def test_absent_joints_have_low_confidence(estimator):
    def collect_tail_confidences(images):
        people = [person for pixels in images for person in estimator.predict(pixels)]
        return [person.confidence[TAIL_INDEX] for person in people]

    seeds = range(100, 110)
    without_tails = [render_beetles(seed, hide_tail=True)[0] for seed in seeds]
    with_tails = [
        pixels
        for pixels, instances in map(render_beetles, seeds)
        if all(instance.labeled_mask.all() for instance in instances)
    ]
    assert np.median(collect_tail_confidences(without_tails)) < 0.1
    assert np.median(collect_tail_confidences(with_tails)) > 0.5


def test_blank_image_has_no_detections(estimator):
    assert estimator.predict(np.full((112, 192), 200, np.uint8)) == []


def test_occluded_joints_do_not_shrink_the_second_crop_below_its_limit(monkeypatch):
    estimator = PoseEstimator.load(FIXTURES / "network-v2.h5")
    compute_heatmaps = keypoints.compute_heatmaps
    token_sizes = []

    def compute_heatmaps_with_two_visible_joints(network, window, tokens):
        token_sizes.append(window.token_size)
        heatmaps = compute_heatmaps(network, window, tokens)
        return heatmaps._replace(visibility=np.array([0, 1, 0, 0, 1.0]))

    monkeypatch.setattr(keypoints, "compute_heatmaps", compute_heatmaps_with_two_visible_joints)
    pixels, instances = render_beetles(200)
    image = ImagePyramid(np.dstack([pixels] * 3))
    box = compute_bounding_box(instances[0].joints)
    keypoints.predict_keypoints(estimator.model.network, estimator.engine.backbone, image, box)
    first_size, second_size = token_sizes
    assert second_size == pytest.approx(0.8 * first_size)


def test_poses_do_not_depend_on_the_thread_count(estimator):
    pixels, _ = render_beetles(200)
    expected = PoseEstimator(estimator.model, threads=1).predict(pixels)
    people = estimator.predict(pixels)
    assert len(people) == 2
    for person, expected_person in zip(people, expected, strict=True):
        assert person.joints.tobytes() == expected_person.joints.tobytes()


def test_given_boxes_and_an_upscaled_image_give_nearly_the_same_poses(estimator):
    pixels, instances = render_beetles(200)
    boxes = np.array([compute_bounding_box(instance.joints) for instance in instances])
    boxes[:, 2:] -= boxes[:, :2]  # to x, y, width and height
    detected = sort_left_to_right(estimator.predict(pixels))
    from_boxes = estimator.predict(pixels, boxes)
    upscaled = sort_left_to_right(estimator.predict(cv2.resize(pixels, None, fx=8, fy=8)))
    for person, box_person, upscaled_person in zip(detected, from_boxes, upscaled, strict=True):
        assert compute_norm(person.joints - box_person.joints)[:TAIL_INDEX].max() < 2
        assert compute_norm(person.joints - upscaled_person.joints / 8)[:TAIL_INDEX].max() < 2


def test_smallest_detects_subjects_below_the_training_size(estimator):
    pixels, _ = render_beetles(300)
    image = np.full((112, 384), 200, np.uint8)
    image[:, :192] = pixels
    image[28:84, 240:336] = cv2.resize(pixels, (96, 56), interpolation=cv2.INTER_AREA)
    people = PoseEstimator(estimator.model, smallest=0.15).predict(image)
    assert sum(person.joints[0, 0] > 192 for person in people) == 2


@pytest.mark.parametrize(
    ("scale", "size"),
    [
        pytest.param(1, (96, 112), id="cropped"),
        pytest.param(1, (600, 300), id="padded"),
        pytest.param(0.5, (192, 112), id="half size"),
        pytest.param(3, (288, 336), id="triple size, cropped"),
    ],
)
def test_subject_is_posed_by_a_changed_camera(estimator, scale, size):
    pixels, instances = render_beetles(200)
    matrix = np.c_[scale * np.eye(2), np.full(2, (scale - 1) / 2)]
    image = cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    person = sort_left_to_right(estimator.predict(image))[0]
    assert np.nanmax(compute_norm(person.joints / scale - instances[0].joints)) < 4


def test_video_reports_a_jump_that_lasts_one_frame(estimator):
    pixels, instances = render_beetles(200)
    shifts = [0, 1, 2, 3, 18, 5, 6, 7]
    images = [np.roll(pixels, shift, axis=1) for shift in shifts]
    frames = list(estimator.predict_video(images, fps=60))
    for frame, shift in zip(frames, shifts, strict=True):
        for person, instance in zip(sort_left_to_right(frame), instances, strict=True):
            assert np.nanmax(compute_norm(person.joints - (shift, 0) - instance.joints)) < 4


def test_video_reports_no_subject_in_a_frame_that_it_has_left(estimator):
    pixels, _ = render_beetles(200)
    one_subject = pixels.copy()
    one_subject[:, 96:] = 200
    images = [pixels, pixels, one_subject, one_subject, pixels, pixels]
    assert list(map(len, estimator.predict_video(images, fps=60))) == [2, 2, 1, 1, 2, 2]
