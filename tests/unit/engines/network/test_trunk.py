"""The compact backbone, its training views, and the stored model that uses it."""

import hashlib
import json

import cv2
import numpy as np
import pytest
from skimage import data

from lcapose import PoseEstimator
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.backbone_selection import has_repeated_scenes
from lcapose.engines.network.distortions import deform_view, paste_neighbor
from lcapose.engines.network.trunk.alignment import compute_mean_pose, estimate_angle
from lcapose.engines.network.trunk.backbone import TRUNK_DIGEST, TRUNK_PATCH_SIZE, TRUNK_PATH
from lcapose.structures.geometry import compute_norm
from lcapose.structures.instance import Instance
from tests.support.project import FIXTURES
from tests.support.synthetic import render_beetles
from tests.unit.engines.network.test_training_plan import (
    SIDE_VIEW,
    TOP_VIEW,
    TOP_VIEWS_AT_ALL_ANGLES,
    create_plan,
    rotate_pose,
)


def test_shipped_weights_are_those_that_models_name():
    assert hashlib.sha256(TRUNK_PATH.read_bytes()).hexdigest() == TRUNK_DIGEST


def test_frames_of_a_camera_are_told_from_unrelated_photos():
    photos = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    assert not has_repeated_scenes(photos)
    assert has_repeated_scenes([photos[0][shift:, shift:] for shift in range(0, 20, 5)])
    assert has_repeated_scenes(np.dstack([render_beetles(seed)[0]] * 3) for seed in range(5))


def test_angle_is_recovered_from_part_of_a_pose():
    mean_pose = compute_mean_pose(np.array(TOP_VIEWS_AT_ALL_ANGLES) + 100)
    (joints,) = rotate_pose(TOP_VIEW, [40])
    joints[1] = np.nan
    # The mean pose points up, and TOP_VIEW to the right.
    assert estimate_angle(mean_pose, joints, np.array([1, 0, 1, 1])) == pytest.approx(130)


@pytest.mark.parametrize("seed", range(3))
def test_deformation_moves_joints_with_their_pixels(seed):
    coordinates = np.dstack([*np.meshgrid(np.arange(200), np.arange(200)), np.zeros((200, 200))])
    joints = TOP_VIEW + 100.5
    pixels, moved = deform_view(coordinates.astype(np.uint8), joints, np.random.default_rng(seed))
    columns, rows = moved.astype(int).T
    assert compute_norm(moved - joints).max() > 3
    np.testing.assert_allclose(pixels[rows, columns, :2] + 0.5, joints, atol=1.5)


def test_neighbor_is_pasted_behind_the_subject():
    black = np.zeros((200, 200, 3), np.uint8)
    pixels = paste_neighbor(black, TOP_VIEW + 70, black + 255, TOP_VIEW + np.array([130, 70]))
    assert pixels[70, [70, 110, 160], 0].tolist() == [0, 0, 255]


def sample_crops(plan, joints, count):
    """Return crops of an image that has a bright disk at the first of `joints`."""
    pixels = np.zeros((300, 400, 3), np.uint8)
    cv2.circle(pixels, joints[0].astype(int), radius=5, color=(255, 255, 255), thickness=cv2.FILLED)
    sampler = plan.create_sampler()
    return [
        sampler.sample_crop(ImagePyramid(pixels), Instance(joints), np.random.default_rng(seed))
        for seed in range(count)
    ]


def test_most_crops_of_a_top_view_point_up_and_all_match_their_targets():
    plan = create_plan(TOP_VIEWS_AT_ALL_ANGLES, uses_trunk=True)
    crops = sample_crops(plan, TOP_VIEWS_AT_ALL_ANGLES[3] + 150, count=40)
    directions = []
    for pixels, targets in crops:
        if targets["visibility"].all():
            snout, *_, tail = TRUNK_PATCH_SIZE * targets["keypoints"]
            assert pixels[int(snout[1]), int(snout[0])].min() > 100
            directions.append((snout - tail) / compute_norm(snout - tail))
    assert 0.6 < np.mean(np.array(directions)[:, 1] < -0.9) < 1


def test_mirrored_crops_of_a_side_view_train_only_the_extra_joint():
    plan = create_plan(rotate_pose(SIDE_VIEW, range(-8, 8)), uses_trunk=True)
    crops = sample_crops(plan, SIDE_VIEW + 150, count=80)
    mirrored = [targets for _, targets in crops if targets["visibility"][-1]]
    assert 0 < len(mirrored) < 20
    for targets in mirrored:
        assert np.isnan(targets["keypoints"]).all()
        assert np.isnan(targets["visibility"][:-1]).all()


@pytest.fixture(scope="module")
def estimator():
    """A model of beetles that all face right, trained without flips."""
    return PoseEstimator.load(FIXTURES / "network-v3.h5")


def test_network_of_format_version_3_reproduces_its_predictions(estimator):
    expected = json.loads((FIXTURES / "network-v3.json").read_text())
    people = estimator.predict(FIXTURES / "network-v3.png")
    people.sort(key=lambda person: person.joints[0, 0])
    np.testing.assert_allclose([person.joints for person in people], expected["joints"], atol=0.5)


def test_subject_that_faces_the_other_way_is_posed_with_low_confidence(estimator):
    pixels, instances = render_beetles(200, max_angle=10)
    assert min(person.confidence[0] for person in estimator.predict(pixels)) > 0.5
    people = estimator.predict(pixels[:, ::-1])
    people.sort(key=lambda person: -person.joints[0, 0])
    for person, instance in zip(people, instances, strict=True):
        expected = instance.joints * (-1, 1) + (pixels.shape[1], 0)
        assert np.nanmax(compute_norm(person.joints - expected)) < 3
        assert person.confidence.max() <= 0.5
