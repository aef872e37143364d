"""A mixture as one weight vector, and poses as feature vectors: score = weights · features.

The vector holds the filters, the springs, the biases and the root's bias, in that order.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.features.cells import CHANNEL_RANGES, MAX_BYTE
from lcapose.engines.hog.mixture.backtracking import INDEX, SPRING, TYPE
from lcapose.engines.hog.mixture.model import INVALID_SCORE, TEMPLATE_SIZE, Mixture
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT, PyramidLevel

BYTE_SCALE = 0.4 / MAX_BYTE  # the feature value of a byte of 1, in every channel
MIN_STIFFNESS = 0.01  # the lower bound on a spring's quadratic costs
_ROOT_BIAS_FEATURE = 10.0  # a large feature value weakens the bias's regularization


class PoseFeatures(NamedTuple):
    """The sparse feature vectors of poses: for each part, one row of `svm.dual.Examples`.

    Attributes:
        block_starts: Shape (pose_count, part_count); the weight index of each part's filter.
        blocks: Shape (pose_count, part_count, filter_size), int8; the cells under the filter.
        indices: Shape (pose_count, part_count, 5); the weight indices of the spring and the bias.
        values: Shape (pose_count, part_count, 5); their feature values.
    """

    block_starts: np.ndarray
    blocks: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def select_poses(self, indices: np.ndarray) -> "PoseFeatures":
        """Return the features of the poses at `indices`, which may be a boolean mask."""
        return PoseFeatures(*(array[indices] for array in self))


def _get_section_starts(mixture: Mixture) -> np.ndarray:
    """Return the indices at which the springs, the biases and the root's bias begin."""
    return np.cumsum([mixture.filters.size, mixture.springs.size, mixture.bias.size])


def _get_channel_scales(mixture: Mixture) -> np.ndarray:
    """Return each channel's factor from `mixture.filters` to the weight vector."""
    return CHANNEL_RANGES[: mixture.channel_count] / (MAX_BYTE * BYTE_SCALE)


def flatten_weights(mixture: Mixture) -> np.ndarray:
    """Return the mixture's weight vector, float32. Forbidden pairs of types have the weight 0."""
    bias = np.where(mixture.bias > INVALID_SCORE, mixture.bias, 0)
    sections = (mixture.filters * _get_channel_scales(mixture), mixture.springs, bias)
    weights = np.concatenate([section.ravel() for section in sections])
    return np.append(weights, mixture.root_bias / _ROOT_BIAS_FEATURE).astype(np.float32)


def replace_weights(mixture: Mixture, weights: np.ndarray) -> Mixture:
    """Return a copy of `mixture` with the weight vector `weights`; see `flatten_weights`."""
    filters, springs, bias, root_bias = np.split(weights, _get_section_starts(mixture))
    is_allowed = mixture.bias > INVALID_SCORE
    return replace(
        mixture,
        filters=filters.reshape(mixture.filters.shape) / _get_channel_scales(mixture),
        springs=springs.reshape(mixture.springs.shape),
        bias=np.where(is_allowed, bias.reshape(mixture.bias.shape), INVALID_SCORE),
        root_bias=float(root_bias[0]) * _ROOT_BIAS_FEATURE,
    )


def get_min_weights(mixture: Mixture) -> np.ndarray:
    """Return lower bounds on the weight vector, which keep every spring's cost convex."""
    springs_start, bias_start, root_bias_index = _get_section_starts(mixture)
    min_weights = np.full(root_bias_index + 1, -np.inf, np.float32)
    min_weights[springs_start:bias_start:2] = MIN_STIFFNESS
    return min_weights


def extract_pose_features(mixture: Mixture, level: PyramidLevel, poses: np.ndarray) -> PoseFeatures:
    """Return the features of `poses`, of shape (pose_count, part_count, 3), on `level`."""
    part_count, type_count = mixture.filters.shape[:2]
    parts = np.arange(part_count)
    dy, dx, word = np.ogrid[:TEMPLATE_SIZE, :TEMPLATE_SIZE, : len(level.cells)]
    template_offsets = (dy * level.stride + dx + word * level.cells[0].size).ravel()
    # All positions below the image have the same features.
    top_left = np.minimum(poses[..., INDEX, None] - LANE_COUNT, level.visible_rows * level.stride)
    words = level.cells.ravel().take(top_left + template_offsets)
    block_starts = (parts * type_count + poses[..., TYPE]) * mixture.filters[0, 0].size

    springs_start, bias_start, root_bias_index = _get_section_starts(mixture)
    parents = np.maximum(mixture.skeleton.part_parents, 0)
    positions = level.to_grid_positions(poses[..., INDEX])
    displacements = positions - positions[:, parents] - mixture.anchors[parts, poses[..., SPRING]]
    spring_indices = parts * mixture.springs.shape[1] + poses[..., SPRING]
    indices = np.empty((*spring_indices.shape, 5), np.int32)
    indices[..., :4] = springs_start + 4 * spring_indices[..., None] + np.arange(4)
    indices[..., 4] = bias_start + spring_indices * type_count + poses[:, parents, TYPE]
    values = np.ones(indices.shape, np.float32)
    values[..., 0:4:2] = -(displacements**2)
    values[..., 1:4:2] = -displacements
    indices[:, 0] = root_bias_index  # the root has no spring
    values[:, 0] = (0, 0, 0, 0, _ROOT_BIAS_FEATURE)
    return PoseFeatures(block_starts, words.view(np.int8), indices, values)
