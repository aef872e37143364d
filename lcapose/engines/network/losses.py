"""The training losses of the heads, in JAX. Each returns a scalar for one batch."""

import jax
import jax.numpy as jnp
import optax

from lcapose.engines.network.heads import CELLS_PER_TOKEN, HEATMAP_SIGMA
from lcapose.engines.network.layers import Array

_REFINEMENT_SIGMA = 1.2  # pixels
_VISIBILITY_WEIGHT = 0.3  # of the visibility loss, relative to the position loss


def compute_detection_loss(output: Array, targets: Array) -> Array:
    """Return the center heatmap's cross-entropy plus the L1 error of the boxes.

    Args:
        output: Shape (batch_size, rows, columns, 5), from `run_detection_head`.
        targets: Shape (batch_size, rows, columns, 7), from `create_detection_targets`.
    """
    heatmap = targets[..., 0]
    heatmap_weights = targets[..., 5]
    box_weights = targets[..., 6]
    cross_entropy = optax.sigmoid_binary_cross_entropy(output[..., 0], heatmap)
    heatmap_loss = (heatmap_weights * cross_entropy).sum()
    errors = jnp.abs(output[..., 1:] - targets[..., 1:5])
    subject_sizes = jnp.exp(targets[..., 3:5].max(-1))
    center_errors = 2 * errors[..., :2].sum(-1) / (subject_sizes + 1)
    box_loss = (box_weights * (center_errors + errors[..., 2:].sum(-1))).sum()
    return heatmap_loss / (heatmap.sum() + len(heatmap)) + 2 * box_loss / (box_weights.sum() + 1)


def compute_pose_loss(logits: Array, keypoints: Array, visibility: Array) -> Array:
    """Return the heatmaps' cross-entropy plus a visibility loss.

    Args:
        logits: Shape (batch_size, rows, columns, joint_count), from `run_pose_head`.
        keypoints: Shape (batch_size, joint_count, 2), in tokens. A NaN joint has no position loss.
        visibility: Shape (batch_size, joint_count); 1 or 0. A NaN joint has no visibility loss.
    """
    is_labeled = ~jnp.isnan(keypoints[..., 0])
    centers = CELLS_PER_TOKEN * jnp.nan_to_num(keypoints)
    cross_entropy, visibility_logits = _compute_cross_entropy(logits, centers, HEATMAP_SIGMA)
    visibility_errors = optax.sigmoid_binary_cross_entropy(
        visibility_logits, jnp.nan_to_num(visibility)
    )
    visibility_loss = (visibility_errors * (visibility >= 0)).mean()
    position_loss = (cross_entropy * is_labeled).sum() / (is_labeled.sum() + 1)
    return position_loss + _VISIBILITY_WEIGHT * visibility_loss


def compute_refinement_loss(logits: Array, keypoints: Array) -> Array:
    """Return the mean cross-entropy of the refinement head.

    Args:
        logits: Shape (batch_size, 32, 32), from `run_refinement_head`.
        keypoints: Shape (batch_size, 2); each joint's position in its patch, in pixels.
    """
    cross_entropy, _ = _compute_cross_entropy(
        logits[..., None], keypoints[:, None], _REFINEMENT_SIGMA
    )
    return cross_entropy.mean()


def _compute_cross_entropy(logits: Array, centers: Array, sigma: float) -> tuple[Array, Array]:
    """Compare the spatial softmax of each heatmap with a Gaussian.

    Args:
        logits: Shape (batch_size, rows, columns, n).
        centers: Shape (batch_size, n, 2); the Gaussians' means, in cells.
        sigma: Their standard deviation, in cells.

    Returns:
        Each heatmap's cross-entropy and its log-sum-exp, both of shape (batch_size, n).
    """

    def create_gaussian(cell_count: int, means: Array) -> Array:
        distances = (jnp.arange(cell_count)[:, None] + 0.5 - means[:, None]) / sigma
        return jax.nn.softmax(-0.5 * distances**2, 1)

    target_x = create_gaussian(logits.shape[2], centers[..., 0])
    target_y = create_gaussian(logits.shape[1], centers[..., 1])
    log_normalizer = jax.nn.logsumexp(logits, (1, 2))
    expected_logits = (logits * target_y[:, :, None] * target_x[:, None]).sum((1, 2))
    return log_normalizer - expected_logits, log_normalizer
