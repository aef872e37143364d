"""The augmentation and the input sizes that are derived from the labels."""

import numpy as np
import pytest

from lcapose import InputError
from lcapose.config.network import AugmentationConfig
from lcapose.datasets import synthetic
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network import augmentation, distortions
from lcapose.engines.network.training_plan import create_training_plan, spread_indices_with_quota
from lcapose.engines.network.transforms import PATCH_SIZE, TokenGrid
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.geometry import create_rotation_matrix
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton

MOUSE = create_skeleton(
    ["snout", "left_ear", "right_ear", "tail"],
    [["tail", "snout"], ["snout", "left_ear"], ["snout", "right_ear"]],
)
TOP_VIEW = np.array([[50, 0], [30, -12], [30, 12], [-50, 0.0]])
SIDE_VIEW = np.array([[50, 0], [30, -14], [32, -16], [-50, 10.0]])
FLIPPED_SIDE_VIEW = (SIDE_VIEW * (-1, 1))[MOUSE.mirror_indices]


def rotate_pose(pose, angles):
    return [pose @ create_rotation_matrix(angle).T for angle in angles]


TOP_VIEWS_AT_ALL_ANGLES = rotate_pose(TOP_VIEW, range(0, 360, 20))


def create_plan(poses, skeleton=MOUSE, image_size=(400, 300), uses_trunk=False, **settings):
    """Return the plan for one image per pose, with noise added to the joints."""
    rng = np.random.default_rng(0)
    images = []
    for index, pose in enumerate(poses):
        instance = Instance(pose + rng.normal(0, 1, pose.shape) + 150)
        images.append(LabeledImage("custom", f"{index}.png", *image_size, (instance,)))
    training_set = TrainingSet(skeleton, images, negative_images=[], calibration_images=[])
    return create_training_plan(training_set, AugmentationConfig(**settings), uses_trunk=uses_trunk)


@pytest.mark.parametrize(
    ("poses", "expects_full_rotation", "expects_flips"),
    [
        pytest.param(TOP_VIEWS_AT_ALL_ANGLES, True, True, id="top view"),
        pytest.param(rotate_pose(TOP_VIEW, range(20, 35)), True, True, id="top view, one heading"),
        pytest.param(rotate_pose(TOP_VIEW, range(-100, -80)), False, True, id="upright"),
        pytest.param(rotate_pose(SIDE_VIEW, range(-8, 8)), False, False, id="facing right"),
        pytest.param([SIDE_VIEW, FLIPPED_SIDE_VIEW] * 10, False, True, id="facing both ways"),
    ],
)
def test_rotation_and_flips_follow_the_labels(poses, expects_full_rotation, expects_flips):
    plan = create_plan(poses)
    assert (plan.augmenter.max_rotation == 180) == expects_full_rotation
    assert plan.uses_flips == expects_flips


def test_people_get_small_rotations_flips_and_a_tall_crop():
    poses = []
    for seed in range(20):
        _, instances = synthetic.render_image(np.random.default_rng(seed), with_person=True)
        poses.append(instances[0].joints)
    plan = create_plan(poses, synthetic.SKELETON)
    assert 10 <= plan.augmenter.max_rotation <= 30
    assert plan.uses_flips
    assert plan.geometry.crop_grid.rows > plan.geometry.crop_grid.columns


def test_joints_without_left_and_right_names_are_never_flipped():
    skeleton = create_skeleton("abcd", ["ab", "ac", "ad"])
    assert not create_plan(TOP_VIEWS_AT_ALL_ANGLES, skeleton).uses_flips


def test_settings_override_the_labels():
    plan = create_plan(TOP_VIEWS_AT_ALL_ANGLES, max_rotation=5, horizontal_flip=False)
    assert plan.augmenter.max_rotation == 5
    assert not plan.uses_flips


def test_early_block_must_precede_the_last_block():
    assert create_plan([TOP_VIEW] * 5, early_block=2, block_count=3).blocks == (2, 3)
    with pytest.raises(InputError, match=r"early_block` is 4, expected less than .* is 3"):
        create_plan([TOP_VIEW] * 5, early_block=4, block_count=3)


def test_small_subjects_get_a_fine_detection_grid():
    plan = create_plan([0.4 * TOP_VIEW] * 10, image_size=(1024, 1024))
    assert plan.geometry.full_image_grid == TokenGrid(columns=32, rows=32)


@pytest.fixture
def panorama_geometry():
    return create_plan([3 * SIDE_VIEW] * 10, image_size=(1920, 220)).geometry


def test_detection_grid_has_the_aspect_ratio_of_the_images(panorama_geometry):
    assert panorama_geometry.full_image_grid == TokenGrid(columns=44, rows=5)


@pytest.mark.parametrize("image_size", [(1920, 220), (1, 1), (3, 30_000), (4000, 3000)])
def test_detection_window_contains_an_image_of_any_shape(panorama_geometry, image_size):
    (window,), fine_windows = panorama_geometry.create_detection_windows(*image_size, None)
    assert fine_windows == []
    corners = window.to_grid(np.array([(0, 0), image_size]))
    assert (corners > -1e-9).all()
    assert (corners < window.grid.size + 1e-9).all()
    assert window.grid.token_count < 1.5 * panorama_geometry.full_image_grid.token_count


def test_halving_the_minimum_size_adds_two_detection_levels(panorama_geometry):
    min_size_fraction = panorama_geometry.min_size_fraction / 2
    windows, _ = panorama_geometry.create_detection_windows(400, 400, min_size_fraction)
    assert [window.grid.token_count for window in windows] == [225, 441, 900]


def test_cache_size_is_bounded():
    megabytes = [create_plan([TOP_VIEW] * count).cache_megabytes for count in (10, 1000, 3000)]
    assert megabytes[0] < megabytes[1]
    assert megabytes[1] == megabytes[2]
    assert megabytes[2] < 1000


@pytest.mark.parametrize(
    ("is_limited", "expected_counts"),
    [([False, True, True], [8, 1, 1]), ([True, True], [5, 5]), ([False, False], [5, 5])],
)
def test_quota_limits_the_views_of_partially_labeled_items(is_limited, expected_counts):
    indices = spread_indices_with_quota(is_limited, sample_count=10, max_limited_fraction=0.2)
    assert np.bincount(indices).tolist() == expected_counts


def locate_spots(pixels):
    """Return the (3, 2) centroid of the bright spot in each color channel."""
    weights = (pixels - 0.5 * pixels.max((0, 1))).clip(0)[..., None]
    pixel_centers = TokenGrid(*pixels.shape[1::-1]).compute_cell_centers()[:, :, None]
    return (weights * pixel_centers).sum((0, 1)) / weights.sum((0, 1)).clip(1)


def test_targets_lie_on_the_joints_under_any_rotation_and_flip(monkeypatch):
    """The snout and the ears are a red, a green and a blue spot. A flip swaps the ears."""
    for name in ("OCCLUSION", "BACKGROUND_CROP"):
        monkeypatch.setattr(augmentation, f"_{name}_PROBABILITY", 0)
    monkeypatch.setattr(distortions, "_GRAYSCALE_PROBABILITY", 0)
    augmenter = create_plan(TOP_VIEWS_AT_ALL_ANGLES).augmenter
    instance = Instance(TOP_VIEW + np.array([200.3, 150.8]))
    pixel_centers = TokenGrid(columns=400, rows=300).compute_cell_centers()
    offsets = pixel_centers[:, :, None] - instance.joints[:3]
    image = ImagePyramid((255 * np.exp(-(offsets**2).sum(-1) / 18)).astype(np.uint8))
    rng = np.random.default_rng(0)
    flips = []
    for _ in range(12):
        pixels, targets = augmenter.sample_crop(image, instance, rng)
        if targets["visibility"].all():  # otherwise a joint is outside the crop
            spots = locate_spots(pixels)
            is_flipped = np.linalg.det(spots[1:] - spots[0]) > 0
            flips.append(is_flipped)
            expected = spots[[0, 2, 1]] if is_flipped else spots
            np.testing.assert_allclose(targets["keypoints"][:3] * PATCH_SIZE, expected, atol=0.3)
        patches, joint_indices, keypoints = augmenter.sample_patches(image, instance, rng)
        assert joint_indices.tolist() == [0, 1, 2, 3]
        np.testing.assert_allclose(locate_spots(patches[0])[0], keypoints[0], atol=0.2)
    assert 2 < sum(flips) < len(flips) - 2
