"""The targets of a training batch lie on the pixels that the batch shows."""

import jax
import numpy as np
import pytest

from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.training import augmentation, shards
from lcapose.engines.network.compact.training.detection_task import DetectionTask, assign_targets
from lcapose.engines.network.compact.training.pose_task import PoseTask
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS

SKELETON = BUILTIN_SKELETONS["coco"]
LEFT_WRIST = SKELETON.joint_names.index("left_wrist")
RIGHT_WRIST = SKELETON.joint_names.index("right_wrist")


@pytest.fixture(scope="module")
def shard():
    """A white person's box on black, with a red square on the left wrist."""
    pixels = np.zeros((300, 500, 3), np.uint8)
    pixels[50:250, 200:320] = 255
    pixels[135:165, 280:310] = (255, 0, 0)
    keypoints = np.random.default_rng(0).uniform((210, 60), (260, 240), (1, 17, 2))
    keypoints[0, LEFT_WRIST] = (295, 150)
    people = shards.People(np.array([[200.0, 50, 320, 250]]), keypoints, np.ones((1, 17), bool))
    packer = shards.ImagePacker(is_exhaustive=True)
    return shards.concatenate_shards(list(packer.pack_image(pixels, people)))


def test_keypoints_follow_rotations_and_swap_sides_in_flipped_crops(shard):
    task = PoseTask(
        joint_names=SKELETON.joint_names,
        mirror_order=SKELETON.mirror_indices,
        batch_size=15,
        constants={},
    )
    batch = task.sample_batch(shard.annotations, np.random.default_rng(0), strength=1)
    crops = augmentation.render_crops(
        jax.device_put(shards.decode_images(shard)), batch.views, width=192, height=256
    )
    is_flipped = np.linalg.det(batch.views.axes) < 0
    joints = np.where(is_flipped, RIGHT_WRIST, LEFT_WRIST)
    indices = np.flatnonzero(batch.is_visible[np.arange(15), joints])
    assert set(is_flipped[indices]) == {True, False}
    x, y = batch.keypoints[indices, joints[indices]].astype(int).T
    np.testing.assert_allclose(np.asarray(crops)[indices, y, x], [(255, 0, 0)] * len(x), atol=40)


def test_mosaic_boxes_cover_the_people(shard, monkeypatch):
    monkeypatch.setattr(augmentation, "jitter_colors", lambda pixels, key: pixels)
    task = DetectionTask(batch_size=6)
    batch = task.sample_batch(shard.annotations, np.random.default_rng(0), strength=1)
    mosaics = jax.jit(task.render_batch)(shards.decode_images(shard), batch, None)
    is_person = np.asarray(mosaics)[..., 0] > 200
    is_in_box = np.zeros_like(is_person)
    for mask, boxes in zip(is_in_box, batch.boxes.round().astype(int), strict=True):
        for left, top, right, bottom in boxes:
            mask[top:bottom, left:right] = True
    assert (is_person & is_in_box).sum() > 0.9 * (is_person | is_in_box).sum()


def test_only_cells_inside_a_box_are_positive():
    centers = architecture.get_cell_centers(8, 8, 8).reshape(-1, 2)
    true_boxes = np.array([[[0, 0, 24, 16], [0, 0, 0, 0]]], np.float32)
    predicted_boxes = np.tile(np.float32([0, 0, 24, 32]), (1, 64, 1))
    scores, boxes = jax.jit(assign_targets)(np.zeros((1, 64)), predicted_boxes, centers, true_boxes)
    is_inside = (centers < (24, 16)).all(axis=1)
    np.testing.assert_allclose(scores[0], 0.5 * is_inside, atol=1e-4)
    np.testing.assert_array_equal(boxes[0, is_inside], [true_boxes[0, 0]] * 6)
