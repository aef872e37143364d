"""Low-rank templates, a fast approximation for the coarse search.

Each cell is projected onto the few linear combinations of channels that best preserve the
responses, given the channels' second moments. The few poses found this way are rescored with the
exact templates.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.features.cells import MAX_BYTE, OUTSIDE_CHANNEL
from lcapose.engines.hog.mixture.backtracking import INDEX, SPRING, TYPE
from lcapose.engines.hog.mixture.model import TEMPLATE_SIZE, Mixture, Tree
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT, PyramidLevel
from lcapose.engines.hog.mixture.templates import Templates, quantize_filters, quantize_rows
from lcapose.runtime import simd
from lcapose.runtime.jit import kernel

RANK = 16  # the last projected channel is an exact copy of OUTSIDE_CHANNEL
ZERO_POINT = 64  # the projected byte that stands for 0
SCORE_TOLERANCE = 0.2  # how far the approximation may underestimate a pose's score
_STEPS_PER_DEVIATION = 10  # quantization steps per standard deviation of a projected channel
_ROW_LANE_COUNT = 8  # the lanes that hold one row of a template


class LowRankModel(NamedTuple):
    """A mixture's low-rank approximation.

    Attributes:
        projection_words: Shape (RANK, channel_count // 4); the quantized projection matrix.
        projection_scales: Shape (RANK,).
        templates: The templates for projected cells.
        exact_rows: Shape (filter_count, channel_count // 4 * 5, 8); the words of the exact
            templates, one padded row at a time.
    """

    projection_words: np.ndarray
    projection_scales: np.ndarray
    templates: Templates
    exact_rows: np.ndarray


def compute_feature_moments(cells: np.ndarray) -> np.ndarray:
    """Compute the second moments of the cells inside the image.

    Args:
        cells: Shape (cell_count, channel_count); bytes.

    Returns:
        Shape (channel_count, channel_count).
    """
    inside_cells = cells[cells[:, OUTSIDE_CHANNEL] == 0].astype(float)
    return inside_cells.T @ inside_cells / max(len(inside_cells), 1)


@lru_cache(16)
def get_low_rank_model(mixture: Mixture) -> LowRankModel | None:
    """Return the mixture's approximation, or None if it has no `feature_moments`."""
    if mixture.feature_moments is None:
        return None
    filters = mixture.byte_filters
    channel_count = mixture.channel_count
    is_outside_channel = np.arange(channel_count) == OUTSIDE_CHANNEL
    inside_filters = np.where(is_outside_channel, 0, filters).reshape(-1, channel_count)
    variances, axes = np.linalg.eigh(mixture.feature_moments)
    deviations = np.sqrt(np.maximum(variances, 0) + 1)
    # For whitened channels, the filters' principal components minimize the responses' error.
    whitened_filters = inside_filters @ axes * deviations
    components = np.linalg.eigh(whitened_filters.T @ whitened_filters)[1][:, 1 - RANK :]
    projection = _STEPS_PER_DEVIATION * (axes / deviations @ components).T
    weights = whitened_filters @ components / _STEPS_PER_DEVIATION
    weights = weights.reshape(*filters.shape[:-1], -1)

    outside_scale = (MAX_BYTE - ZERO_POINT) / MAX_BYTE
    projection = np.vstack([projection, outside_scale * is_outside_channel])
    weights = np.concatenate([weights, filters[..., OUTSIDE_CHANNEL, None] / outside_scale], -1)
    projection_words, projection_scales = quantize_rows(projection)
    filter_count = len(mixture.templates.scales)
    rows = mixture.templates.words.swapaxes(1, 2).reshape(filter_count, -1, TEMPLATE_SIZE)
    padding = [(0, 0), (0, 0), (0, _ROW_LANE_COUNT - TEMPLATE_SIZE)]
    return LowRankModel(
        projection_words=projection_words,
        projection_scales=projection_scales,
        templates=quantize_filters(
            weights, mixture.root_bias, outside_channel=RANK - 1, zero_point=ZERO_POINT
        ),
        exact_rows=np.pad(np.ascontiguousarray(rows), padding),
    )


def project_level(low_rank_model: LowRankModel, level: PyramidLevel) -> PyramidLevel:
    """Return a copy of `level` whose cells have the RANK projected channels."""
    projected = replace(level, cells=np.empty((RANK // 4, *level.cells.shape[1:]), np.int32))
    _project_cells(
        low_rank_model.projection_words,
        low_rank_model.projection_scales,
        np.empty((4, LANE_COUNT), np.int32),
        level.flat_cells,
        projected.flat_cells,
    )
    return projected


def compute_exact_scores(
    mixture: Mixture, low_rank_model: LowRankModel, level: PyramidLevel, poses: np.ndarray
) -> np.ndarray:
    """Score `poses`, (pose_count, part_count, 3), on the unprojected `level`; (pose_count,)."""
    scores = np.full(len(poses), mixture.root_bias, np.float32)
    _add_pose_scores(
        mixture.tree,
        low_rank_model.exact_rows,
        mixture.templates.scales,
        level.flat_cells,
        level.stride,
        level.visible_rows,
        poses,
        np.empty(_ROW_LANE_COUNT, np.int32),
        scores,
    )
    return scores


@kernel
def _add_pose_scores(
    tree: Tree,
    template_rows: np.ndarray,
    scales: np.ndarray,
    cells: np.ndarray,
    stride: int,
    visible_rows: int,
    poses: np.ndarray,
    column_sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add each pose's template responses, spring scores and biases to `scores`."""
    for pose_index in range(len(poses)):
        pose = poses[pose_index]
        for part in range(len(pose)):
            filter_index = part * tree.bias.shape[2] + pose[part, TYPE]
            # All positions below the image have the same features.
            top_left = min(pose[part, INDEX] - LANE_COUNT, visible_rows * stride)
            total = simd.splat(np.int32(0), _ROW_LANE_COUNT)
            for row in range(template_rows.shape[1]):
                index = (row // TEMPLATE_SIZE, top_left + row % TEMPLATE_SIZE * stride)
                values = simd.load(cells, index, _ROW_LANE_COUNT)
                weights = simd.load(template_rows, (filter_index, row, 0), _ROW_LANE_COUNT)
                total = simd.add_byte_products(total, values, weights)
            simd.store(column_sums, 0, total)
            for column in range(TEMPLATE_SIZE):
                scores[pose_index] += column_sums[column] * scales[filter_index]
            if part == 0:
                continue
            parent = tree.parents[part]
            spring = pose[part, SPRING]
            anchor = tree.anchors[part, spring, 1] * stride + tree.anchors[part, spring, 0]
            window_start = pose[parent, INDEX] + anchor - tree.max_displacement * (stride + 1)
            y, x = divmod(pose[part, INDEX] - window_start, stride)
            x_score = tree.spring_scores[part, spring, 0, 0, x]
            y_score = tree.spring_scores[part, spring, 0, 1, y]
            scores[pose_index] += x_score + y_score + tree.bias[part, spring, pose[parent, TYPE]]


@kernel
def _project_cells(
    words: np.ndarray, scales: np.ndarray, sums: np.ndarray, cells: np.ndarray, output: np.ndarray
) -> None:
    """Multiply each of `cells` by the projection matrix, and pack the bytes into `output`."""
    cell_count = cells.shape[1]
    for nominal_start in range(0, cell_count, LANE_COUNT):
        start = min(nominal_start, cell_count - LANE_COUNT)  # the last two vectors may overlap
        for output_word in range(len(output)):
            for byte_index in range(4):
                total = simd.splat(np.int32(0), LANE_COUNT)
                for input_word in range(len(cells)):
                    values = simd.load(cells, (input_word, start), LANE_COUNT)
                    weights = words[4 * output_word + byte_index, input_word]
                    total = simd.add_byte_products(total, values, weights)
                simd.store(sums, (byte_index, 0), total)
            simd.store(output, (output_word, start), simd.splat(np.int32(0), LANE_COUNT))
            packed = output[output_word, start:]
            for byte_index in range(4):
                scale = scales[4 * output_word + byte_index]
                shift = np.int32(8 * byte_index)
                for i in range(LANE_COUNT):
                    value = np.float32(sums[byte_index, i]) * scale + np.float32(ZERO_POINT + 0.5)
                    packed[i] |= min(max(np.int32(value), np.int32(0)), np.int32(MAX_BYTE)) << shift
