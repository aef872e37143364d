"""The detector's training: mosaics of four images, with task-aligned label assignment.

Feng and others, "TOOD: Task-aligned One-stage Object Detection", 2021.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import Tensor
from lcapose.engines.network.compact.training import augmentation
from lcapose.engines.network.compact.training.augmentation import Views
from lcapose.engines.network.compact.training.layers import JaxLayers
from lcapose.engines.network.compact.training.shards import Annotations

_MAX_BOXES_PER_MOSAIC = 24
_POSITIVE_CELL_COUNT = 10  # for each box
_MIN_BOX_SIDE = 3  # pixels
_MIN_VISIBLE_FRACTION = 0.15  # of a box's area
_QUARTER_TURN_PROBABILITY = 0.09
_TILT_PROBABILITY = 0.1
_MAX_TILT = 0.2  # radians; the box is not enlarged for it
_BOX_LOSS_WEIGHT = 6
_IS_RIGHT_OR_BOTTOM = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)  # by quadrant


class MosaicBatch(NamedTuple):
    """Images whose four quadrants each show a view.

    Attributes:
        views: With the leading shape (batch, 4).
        split_points: Shape (batch, 2); where the quadrants meet.
        boxes: Shape (batch, _MAX_BOXES_PER_MOSAIC, 4) in output pixels, padded with empty boxes.
    """

    views: Views
    split_points: Tensor
    boxes: Tensor


@dataclass(frozen=True, kw_only=True)
class DetectionTask:
    """Trains the detector on batches of `batch_size` mosaics of `width` by `height` pixels."""

    batch_size: int
    width: int = 320
    height: int = 256
    constants: None = None

    def sample_batch(
        self, annotations: Annotations, rng: np.random.Generator, strength: float
    ) -> MosaicBatch:
        shape = (self.batch_size, 4)
        size = np.array([self.width, self.height])
        image_indices = rng.choice(np.flatnonzero(annotations.is_exhaustive), shape)

        is_mosaic = rng.random((self.batch_size, 1)) < 0.15 + 0.45 * strength
        split_points = size * np.where(is_mosaic, rng.uniform(0.2, 0.8, (self.batch_size, 2)), 1)
        # A single strip imitates a portrait image, whose padding the views provide.
        split_points[rng.random(self.batch_size) < 0.3, 1] = self.height
        top_left = np.where(_IS_RIGHT_OR_BOTTOM, split_points[:, None], 0)
        bottom_right = np.where(_IS_RIGHT_OR_BOTTOM, size, split_points[:, None])

        octaves = np.where(is_mosaic, rng.uniform(-0.3, 0.9, shape), rng.uniform(-0.7, 0.6, shape))
        is_turned = rng.random(shape) < _QUARTER_TURN_PROBABILITY
        turns = np.where(is_turned, rng.integers(1, 4, shape) * np.pi / 2, 0)
        is_tilted = rng.random(shape) < _TILT_PROBABILITY
        tilts = np.where(is_tilted, rng.uniform(-_MAX_TILT, _MAX_TILT, shape), 0)
        is_flipped = rng.random(shape) < 0.5
        axes = augmentation.create_axes(2**octaves, turns + tilts, is_flipped)
        centers = annotations.image_sizes[image_indices] * rng.uniform(0.32, 0.68, (*shape, 2))
        origins = augmentation.get_origins(centers, axes, (top_left + bottom_right) / 2)

        corners = annotations.boxes_by_image[image_indices].reshape(*shape, -1, 2, 2)
        box_centers = augmentation.project_points(corners.mean(axis=3), origins, axes)
        sides = (corners[..., 1, :] - corners[..., 0, :]) / 2 ** octaves[..., None, None]
        is_sideways = np.abs(np.sin(turns)) > 0.5
        sides = np.where(is_sideways[..., None, None], sides[..., ::-1], sides)
        starts = (box_centers - sides / 2).clip(top_left[:, :, None], bottom_right[:, :, None])
        ends = (box_centers + sides / 2).clip(top_left[:, :, None], bottom_right[:, :, None])
        is_kept = (ends - starts).min(axis=-1) > _MIN_BOX_SIDE
        is_kept &= (ends - starts).prod(axis=-1) > _MIN_VISIBLE_FRACTION * sides.prod(axis=-1)
        boxes = np.where(is_kept[..., None], np.concatenate([starts, ends], axis=-1), 0)
        order = np.argsort(~is_kept.reshape(self.batch_size, -1), axis=1, kind="stable")
        boxes = np.take_along_axis(
            boxes.reshape(self.batch_size, -1, 4), order[:, :_MAX_BOXES_PER_MOSAIC, None], axis=1
        )
        views = augmentation.create_views(annotations, image_indices, origins, axes)
        return MosaicBatch(views, split_points.astype(np.float32), boxes.astype(np.float32))

    def render_batch(self, images: Tensor, batch: MosaicBatch, key: Tensor) -> Tensor:
        grid = architecture.get_cell_centers(self.height, self.width)
        is_right = grid[..., 0] >= batch.split_points[:, 0, None, None]
        is_bottom = grid[..., 1] >= batch.split_points[:, 1, None, None]

        def select_by_quadrant(values: Tensor) -> Tensor:
            """Map (batch, 4, ...) to (batch, height, width, ...)."""
            mask_shape = is_right.shape + (1,) * (values.ndim - 2)
            quadrants = [values[:, index, None, None] for index in range(4)]
            top = jnp.where(is_right.reshape(mask_shape), quadrants[1], quadrants[0])
            bottom = jnp.where(is_right.reshape(mask_shape), quadrants[3], quadrants[2])
            return jnp.where(is_bottom.reshape(mask_shape), bottom, top)

        views = Views(*map(select_by_quadrant, batch.views))
        pixels = augmentation.render_views(images, views, width=self.width, height=self.height)
        return augmentation.jitter_colors(pixels, key)

    def run_network(self, layers: JaxLayers, pixels: Tensor) -> Tensor:
        return architecture.run_detector(layers, pixels)

    def compute_losses(
        self, layers: JaxLayers, pixels: Tensor, batch: MosaicBatch, constants: Any
    ) -> dict[str, Tensor]:
        output = self.run_network(layers, pixels).astype(jnp.float32)
        logits, boxes = architecture.decode_boxes(output)
        stride = architecture.DETECTION_STRIDE
        centers = architecture.get_cell_centers(self.height // stride, self.width // stride, stride)
        target_scores, target_boxes = jax.lax.stop_gradient(
            assign_targets(logits, boxes, centers.reshape(-1, 2), batch.boxes)
        )
        _, generalized_iou = compute_iou(boxes, target_boxes)
        normalizer = jnp.maximum(target_scores.sum(), 1)
        return {
            "score": optax.sigmoid_binary_cross_entropy(logits, target_scores).sum() / normalizer,
            "box": _BOX_LOSS_WEIGHT * ((1 - generalized_iou) * target_scores).sum() / normalizer,
        }


def assign_targets(
    logits: Tensor, boxes: Tensor, cell_centers: np.ndarray, true_boxes: Tensor
) -> tuple[Tensor, Tensor]:
    """Assign each true box to the cells inside it whose predictions are best.

    Args:
        logits: Shape (batch, cell_count); the predicted scores.
        boxes: Shape (batch, cell_count, 4); the predicted boxes.
        cell_centers: Shape (cell_count, 2).
        true_boxes: Shape (batch, box_count, 4), padded with empty boxes.

    Returns:
        target_scores: Shape (batch, cell_count); 0 for background, and at most the best IoU.
        target_boxes: Shape (batch, cell_count, 4); meaningful where the score is positive.
    """
    candidates = true_boxes[:, :, None]
    is_inside = (cell_centers > candidates[..., :2]) & (cell_centers < candidates[..., 2:])
    iou = compute_iou(boxes[:, None], candidates)[0] * is_inside.all(axis=-1)
    alignment = jnp.sqrt(jax.nn.sigmoid(logits))[:, None] * iou**6
    cutoff = alignment.max(axis=-1, keepdims=True)
    for _ in range(_POSITIVE_CELL_COUNT - 1):  # faster than a sort
        cutoff = jnp.where(alignment < cutoff, alignment, 0).max(axis=-1, keepdims=True)
    iou = jnp.where((alignment >= cutoff) & (alignment > 0), iou, 0)
    box_indices = iou.argmax(axis=1)
    is_assigned = (iou > 0) & (box_indices[:, None] == jnp.arange(iou.shape[1])[:, None])
    alignment = alignment * is_assigned
    relative_alignment = alignment / (alignment.max(axis=-1, keepdims=True) + 1e-30)
    best_iou = (iou * is_assigned).max(axis=-1, keepdims=True)
    target_boxes = jnp.take_along_axis(true_boxes, box_indices[..., None], axis=1)
    return (relative_alignment * best_iou).max(axis=1), target_boxes


def compute_iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalized IoU of two (..., 4) arrays of boxes, differentiably."""

    def compute_area(starts: Tensor, ends: Tensor) -> Tensor:
        sides = jnp.maximum(ends - starts, 0)
        return sides[..., 0] * sides[..., 1]

    lower = jnp.minimum(first, second)
    upper = jnp.maximum(first, second)
    intersection = compute_area(upper[..., :2], lower[..., 2:])
    hull = compute_area(lower[..., :2], upper[..., 2:]) + 1e-6
    first_area = compute_area(first[..., :2], first[..., 2:])
    union = first_area + compute_area(second[..., :2], second[..., 2:]) - intersection + 1e-6
    return intersection / union, intersection / union - (hull - union) / hull
