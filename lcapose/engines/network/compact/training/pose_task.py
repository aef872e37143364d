"""The pose network's training: heatmaps on crops of people, and DINOv2's tokens on any crop."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import POSE_INPUT_SIZE, Tensor
from lcapose.engines.network.compact.training import augmentation, teacher
from lcapose.engines.network.compact.training.augmentation import Views
from lcapose.engines.network.compact.training.layers import JaxLayers, Weights
from lcapose.engines.network.compact.training.shards import Annotations

_TARGET_SIGMA = 4.5  # pixels
_VISIBILITY_LOSS_WEIGHT = 0.5
_TOKEN_LOSS_WEIGHT = 0.7
_TEACHER_BLOCK = 10
_HALF_BODY_PROBABILITY = 0.2
_MIN_HALF_BODY_HEIGHT = 90  # pixels of the whole person
_FULL_ROTATION_PROBABILITY = 0.07
_LOWER_BODY_PARTS = ("hip", "knee", "ankle")


class PoseBatch(NamedTuple):
    """Crops with their targets.

    Attributes:
        views: With the leading shape (batch,).
        keypoints: Shape (batch, joint_count, 2) in crop pixels.
        is_visible: Shape (batch, joint_count); whether the joint is labeled and in the crop.
        is_annotated: Shape (batch, joint_count); whether the joint contributes to the loss.
    """

    views: Views
    keypoints: Tensor
    is_visible: Tensor
    is_annotated: Tensor


@dataclass(frozen=True, kw_only=True)
class PoseTask:
    """Trains the pose network.

    The first eighth of each batch also regresses the teacher's tokens, and half of those crops
    show anything at all. That keeps the trunk's features general.

    Attributes:
        joint_names: COCO's names.
        mirror_order: Shape (joint_count,); the joint that each becomes in a flipped image.
        batch_size: Crops in a step; at least 2.
        constants: The teacher's weights.
    """

    joint_names: tuple[str, ...]
    mirror_order: np.ndarray
    batch_size: int
    constants: Weights

    def sample_batch(
        self, annotations: Annotations, rng: np.random.Generator, strength: float
    ) -> PoseBatch:
        count = self.batch_size
        indices = augmentation.sample_weighted(annotations.pose_weights, count, rng)
        image_indices = annotations.image_indices[indices]
        keypoints = annotations.keypoints[indices]
        is_annotated = annotations.is_annotated[indices]
        boxes = self._zoom_to_half_bodies(annotations.boxes[indices], keypoints, rng, strength)

        sides = boxes[:, 2:] - boxes[:, :2]
        shifts = rng.normal(0, 0.03 + 0.03 * strength, (count, 2))
        centers = boxes[:, :2] + sides * (0.5 + shifts)
        scales = architecture.POSE_BOX_PADDING * (sides / POSE_INPUT_SIZE).max(axis=1)
        scales = np.maximum(scales, 0.01) * 2 ** rng.normal(0, 0.12 + 0.13 * strength, count)
        is_tilted = rng.random(count) < 0.2 + 0.4 * strength
        angles = np.where(is_tilted, rng.normal(0, 0.45, count), 0)
        is_rotated = rng.random(count) < _FULL_ROTATION_PROBABILITY
        angles = np.where(is_rotated, rng.uniform(-np.pi, np.pi, count), angles)
        is_flipped = rng.random(count) < 0.5

        generic = slice(count // 16)
        image_indices[generic] = rng.integers(len(annotations.image_sizes), size=count // 16)
        relative_centers = rng.uniform(0.35, 0.65, (count // 16, 2))
        centers[generic] = annotations.image_sizes[image_indices[generic]] * relative_centers
        scales[generic] = rng.uniform(0.5, 1, count // 16)
        is_annotated[generic] = False

        axes = augmentation.create_axes(scales, angles, is_flipped)
        origins = augmentation.get_origins(centers, axes, POSE_INPUT_SIZE / 2)
        keypoints = augmentation.project_points(keypoints, origins, axes)
        keypoints[is_flipped] = keypoints[is_flipped][:, self.mirror_order]
        is_annotated[is_flipped] = is_annotated[is_flipped][:, self.mirror_order]
        is_visible = ((keypoints >= 0) & (keypoints <= POSE_INPUT_SIZE)).all(axis=-1)
        views = augmentation.create_views(annotations, image_indices, origins, axes)
        return PoseBatch(views, np.nan_to_num(keypoints).astype("f4"), is_visible, is_annotated)

    def _zoom_to_half_bodies(
        self, boxes: np.ndarray, keypoints: np.ndarray, rng: np.random.Generator, strength: float
    ) -> np.ndarray:
        """Replace some `boxes` of large, well-labeled people by their upper or lower body's."""
        is_labeled = np.isfinite(keypoints[..., 0])
        is_lower = np.array([name.endswith(_LOWER_BODY_PARTS) for name in self.joint_names])
        is_in_half = is_labeled & (is_lower == (rng.random((len(boxes), 1)) < 0.25))
        is_zoomed = rng.random(len(boxes)) < _HALF_BODY_PROBABILITY * strength
        is_zoomed &= (is_labeled.sum(axis=1) > 8) & (is_in_half.sum(axis=1) > 3)
        is_zoomed &= boxes[:, 3] - boxes[:, 1] > _MIN_HALF_BODY_HEIGHT
        points = np.where(is_in_half[..., None], keypoints, np.nan)[is_zoomed]
        starts = np.nanmin(points, axis=1)
        ends = np.nanmax(points, axis=1)
        margins = 0.15 * (ends - starts).max(axis=1, keepdims=True) + 4
        boxes[is_zoomed] = np.hstack([starts - margins, ends + margins])
        return boxes

    def render_batch(self, images: Tensor, batch: PoseBatch, key: Tensor) -> Tensor:
        width, height = POSE_INPUT_SIZE.tolist()
        color_key, occlusion_key = jax.random.split(key)
        pixels = augmentation.render_crops(images, batch.views, width=width, height=height)
        pixels = augmentation.jitter_colors(pixels, color_key)
        return augmentation.occlude_rectangles(pixels, occlusion_key)

    def run_network(self, layers: JaxLayers, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the heatmap head's output, and the trunk's features at stride 16."""
        stride8, stride16 = architecture.run_trunk(layers, pixels)
        output = architecture.run_heatmap_head(layers, stride8, stride16, len(self.joint_names))
        return output, stride16

    def compute_losses(
        self, layers: JaxLayers, pixels: Tensor, batch: PoseBatch, constants: Weights
    ) -> dict[str, Tensor]:
        output, stride16 = self.run_network(layers, pixels)
        logits = architecture.decode_heatmap_logits(output.astype(jnp.float32))

        distilled_count = max(self.batch_size // 8, 1)
        rows, columns = np.array(stride16.shape[1:3]) * teacher.TEACHER_PATCH_SIZE
        shape = (distilled_count, rows, columns, 3)
        teacher_pixels = jax.image.resize(pixels[:distilled_count], shape, method="linear")
        teacher_tokens = teacher.compute_teacher_tokens(constants, teacher_pixels, [_TEACHER_BLOCK])
        tokens = architecture.run_token_head(
            layers, stride16[:distilled_count], teacher.TEACHER_CHANNELS
        )
        return {
            "heatmaps": compute_heatmap_loss(logits, batch),
            "tokens": _TOKEN_LOSS_WEIGHT * teacher.compute_token_loss(tokens, teacher_tokens),
        }


def compute_heatmap_loss(logits: Tensor, batch: PoseBatch) -> Tensor:
    """Return the cross-entropy of each joint's location, against a Gaussian, and its visibility.

    `logits` has the shape (batch, rows, columns, joint_count).
    """

    def create_gaussians(cell_count: int, coordinates: Tensor) -> Tensor:
        """Return distributions along one axis, of shape (batch, cell_count, joint_count)."""
        centers = (jnp.arange(cell_count)[:, None] + 0.5) * architecture.HEATMAP_STRIDE
        distances = (centers - coordinates[:, None]) / _TARGET_SIGMA
        return jax.nn.softmax(-0.5 * distances**2, axis=1)

    row_targets = create_gaussians(logits.shape[1], batch.keypoints[..., 1])
    column_targets = create_gaussians(logits.shape[2], batch.keypoints[..., 0])
    targets = row_targets[:, :, None] * column_targets[:, None]
    visibility_logits = jax.nn.logsumexp(logits, axis=(1, 2))
    location_loss = (visibility_logits - (targets * logits).sum(axis=(1, 2))) * batch.is_visible
    visibility_loss = jax.nn.softplus(visibility_logits) - visibility_logits * batch.is_visible
    return ((location_loss + _VISIBILITY_LOSS_WEIGHT * visibility_loss) * batch.is_annotated).mean()
