"""Filters quantized to 8 bits, in the memory layout that the correlation kernel reads."""

from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.features.cells import MAX_BYTE

FILTERS_PER_BATCH = 6


class Templates(NamedTuple):
    """Quantized filters. Their number, `filter_count`, is padded to whole batches.

    Attributes:
        words: Shape (batch_count, channel_count // 4 * 25, FILTERS_PER_BATCH); int32 words of four
            int8 weights.
        scales: Shape (filter_count,); converts an integer dot product to a score.
        offsets: Shape (filter_count,); added to the scores. They include the root's bias.
        outside_scores: Shape (filter_count,); the score of a position entirely outside the image.
    """

    words: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray
    outside_scores: np.ndarray


def quantize_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantize each row of `rows`, of shape (row_count, size), to int8 with its own scale.

    Returns:
        words: Shape (row_count, size // 4); int32 words of four int8 values.
        scales: Shape (row_count,), float32; the value of 1 in each row.
    """
    scales = np.maximum(np.abs(rows).max(1), 1e-12) / MAX_BYTE
    quantized = np.rint(rows / scales[:, None]).astype(np.int8, order="C")
    return quantized.view(np.int32), scales.astype(np.float32)


def quantize_filters(
    filters: np.ndarray, root_bias: float, outside_channel: int, zero_point: int = 0
) -> Templates:
    """Quantize filters that apply to the cells' bytes minus `zero_point`.

    Args:
        filters: Shape (part_count, type_count, rows, columns, channel_count).
        root_bias: Added to the scores of the first part.
        outside_channel: The channel that is MAX_BYTE outside the image, where all others are
            `zero_point`.
        zero_point: The byte that stands for 0.
    """
    part_count, type_count, *_, channel_count = filters.shape
    rows = filters.reshape(part_count * type_count, -1)
    words, scales = quantize_rows(np.pad(rows, [(0, -len(rows) % FILTERS_PER_BATCH), (0, 0)]))
    filter_count = len(words)
    weights = words.view(np.int8).reshape(filter_count, -1, channel_count)
    channel_sums = weights.sum(1) * scales[:, None]
    biases = np.where(np.arange(filter_count) < type_count, root_bias, 0)
    outside_scores = biases + (MAX_BYTE - zero_point) * channel_sums[:, outside_channel]

    batch_count = filter_count // FILTERS_PER_BATCH
    batches = words.reshape(batch_count, FILTERS_PER_BATCH, -1, channel_count // 4)
    batches = np.ascontiguousarray(batches.transpose(0, 3, 2, 1))
    return Templates(
        words=batches.reshape(batch_count, -1, FILTERS_PER_BATCH),
        scales=scales,
        offsets=(biases - zero_point * channel_sums.sum(1)).astype(np.float32),
        outside_scores=outside_scores.astype(np.float32),
    )
