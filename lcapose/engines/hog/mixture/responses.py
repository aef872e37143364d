"""Every template's score at every position of a pyramid level, in 8-bit arithmetic."""

import ctypes
import math

import numpy as np

from lcapose.engines.hog.mixture.model import TEMPLATE_SIZE, Mixture
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT, PyramidLevel
from lcapose.engines.hog.mixture.templates import FILTERS_PER_BATCH, Templates
from lcapose.runtime import simd
from lcapose.runtime.jit import kernel

_CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Return an uninitialized float32 array of `shape` that starts on a cache line."""
    size = math.prod(shape)
    buffer = np.empty(size + _CACHE_LINE_BYTES // 4, np.float32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))
    start = -address % _CACHE_LINE_BYTES // 4
    return buffer[start : start + size].reshape(shape)


def compute_responses(
    mixture: Mixture,
    level: PyramidLevel,
    part_indices: np.ndarray | None = None,
    templates: Templates | None = None,
) -> np.ndarray:
    """Correlate the templates with a level.

    Args:
        mixture: The model.
        level: The cell features.
        part_indices: If given, only these parts' maps are computed; the others are undefined.
        templates: Replaces `mixture.templates`, for a level of low-rank features.

    Returns:
        Shape (part_count, type_count, map_size), float32. The root's maps include its bias.
    """
    part_count, type_count = mixture.filters.shape[:2]
    templates = templates or mixture.templates
    if part_indices is None:
        batches = np.arange(len(templates.words))
    else:
        filter_indices = part_indices[:, None] * type_count + np.arange(type_count)
        batches = np.unique(filter_indices // FILTERS_PER_BATCH)
    padding_mask = level.padding_mask
    output = allocate_aligned((len(templates.scales), len(padding_mask)))
    _correlate_templates(
        level.flat_cells, level.stride, level.visible_rows, padding_mask, templates, batches, output
    )
    return output[: part_count * type_count].reshape(part_count, type_count, -1)


@kernel
def _correlate_templates(
    cells: np.ndarray,
    stride: int,
    visible_rows: int,
    padding_mask: np.ndarray,
    templates: Templates,
    batches: np.ndarray,
    output: np.ndarray,
) -> None:
    """Write the responses of the filters in `batches` to `output`, (filter_count, map_size).

    It accumulates six filters at 64 positions at a time, so that the sums stay in registers.
    """
    words = templates.words
    for start in range(0, len(padding_mask), LANE_COUNT):
        is_visible = LANE_COUNT <= start < LANE_COUNT + visible_rows * stride
        for batch in batches:
            first_filter = batch * FILTERS_PER_BATCH
            if not is_visible:
                for filter_index in range(first_filter, first_filter + FILTERS_PER_BATCH):
                    padding = simd.load(padding_mask, start, LANE_COUNT)
                    scores = simd.add(padding, templates.outside_scores[filter_index])
                    simd.store(output, (filter_index, start), scores)
                continue
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = simd.splat(np.int32(0), LANE_COUNT)
            tap = np.uint64(0)
            for word_index in range(len(cells)):
                for dy in range(TEMPLATE_SIZE):
                    for dx in range(TEMPLATE_SIZE):
                        cell_index = start - LANE_COUNT + dy * stride + dx
                        values = simd.load(cells, (word_index, cell_index), LANE_COUNT)
                        sum0 = simd.add_byte_products(sum0, values, words[batch, tap, 0])
                        sum1 = simd.add_byte_products(sum1, values, words[batch, tap, 1])
                        sum2 = simd.add_byte_products(sum2, values, words[batch, tap, 2])
                        sum3 = simd.add_byte_products(sum3, values, words[batch, tap, 3])
                        sum4 = simd.add_byte_products(sum4, values, words[batch, tap, 4])
                        sum5 = simd.add_byte_products(sum5, values, words[batch, tap, 5])
                        tap += np.uint64(1)
            sums = (sum0, sum1, sum2, sum3, sum4, sum5)
            for filter_index, total in enumerate(sums, first_filter):
                scores = simd.multiply(simd.to_float(total), templates.scales[filter_index])
                scores = simd.add(scores, templates.offsets[filter_index])
                scores = simd.add(scores, simd.load(padding_mask, start, LANE_COUNT))
                simd.store(output, (filter_index, start), scores)
