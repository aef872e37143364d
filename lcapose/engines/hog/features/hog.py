"""Felzenszwalb's 31-channel HOG, as Yang and Ramanan's release computes it.

The channels are 18 signed orientations, 9 unsigned orientations and 4 gradient energies. The
kernels work on the flattened rows of a grid whose shape the caller chooses, so that one pass gives
a pyramid level's features and its padding.
"""

import math
from functools import lru_cache

import numpy as np
from numpy import float32 as f32

from lcapose.runtime import simd
from lcapose.runtime.jit import kernel, kernel_helper

CHANNEL_COUNT = 31
_BIN_COUNT = 18
_LANE_COUNT = 64  # pixel rows are padded to a multiple of this
_CLIP_VALUE = f32(0.2)
# Tangents of the boundaries between the first quadrant's orientation bins.
_TAN10, _TAN30, _TAN50, _TAN70 = (f32(math.tan(math.radians(angle))) for angle in (10, 30, 50, 70))


def count_cells(pixel_count: int, cell_size: int) -> int:
    """Return how many cells of `cell_size` pixels cover `pixel_count` pixels, to the nearest."""
    return int(pixel_count / cell_size + 0.5)


def compute_hog(pixels: np.ndarray, cell_size: int) -> np.ndarray:
    """Compute the HOG features of an image's inner cells.

    Args:
        pixels: Shape (height, width, 3), uint8 RGB.
        cell_size: A cell's side in pixels.

    Returns:
        Shape (row_count - 2, column_count - 2, 31), float32.
    """
    grid_shape = count_cells(pixels.shape[0], cell_size), count_cells(pixels.shape[1], cell_size)
    grid = compute_hog_grid(pixels, cell_size, grid_shape)
    return grid[:, 1:-1, 1:-1].transpose(1, 2, 0)


def compute_hog_grid(
    pixels: np.ndarray,
    cell_size: int,
    grid_shape: tuple[int, int],
    origin: tuple[int, int] = (0, 0),
    tile_width: int = 0,
) -> np.ndarray:
    """Compute HOG features into a grid that may be larger than the image.

    Args:
        pixels: Shape (height, width, 3), uint8 RGB.
        cell_size: A cell's side in pixels.
        grid_shape: The grid's rows and columns.
        origin: The row and column of the image's first cell in the grid.
        tile_width: If not 0, `pixels` consists of patches of this width in pixels, side by side,
            and no patch affects another's features.

    Returns:
        Shape (31, *grid_shape), float32. Only the image's inner cells are meaningful.
    """
    height, width = pixels.shape[:2]
    row_count = count_cells(height, cell_size)
    column_count = count_cells(width, cell_size)
    stride = grid_shape[1]
    grid_size = grid_shape[0] * stride
    histograms = np.zeros((_BIN_COUNT, grid_size + 16), f32)
    if min(row_count, column_count, height, width) >= 3:
        vector_count = math.ceil(max(width, column_count * cell_size) / _LANE_COUNT)
        padded_width = vector_count * _LANE_COUNT + 2
        _accumulate_histograms(
            pixel_rows=np.ascontiguousarray(pixels).reshape(height, -1),
            cell_size=cell_size,
            row_count=row_count,
            column_count=column_count,
            bilinear_weights=_get_bilinear_weights(cell_size),
            column_mask=_get_column_mask(padded_width, tile_width, cell_size),
            histograms=histograms,
            origin_index=origin[0] * stride + origin[1],
            stride=stride,
            planar_rows=np.zeros((3, 3, padded_width), f32),
            magnitudes=np.zeros(padded_width, f32),
            bin_offsets=np.zeros(padded_width, np.uint32),
            block_rows=np.zeros((2, _BIN_COUNT * 4 * (column_count + 18)), f32),
        )
    features = np.empty((CHANNEL_COUNT, grid_size), f32)
    _normalize_histograms(histograms, stride, features, np.zeros((2, grid_size), f32))
    return features.reshape(CHANNEL_COUNT, *grid_shape)


@lru_cache
def _get_bilinear_weights(cell_size: int) -> np.ndarray:
    """Return a pixel's weights for its four nearest cells, at [y % size, 4 * (x % size) + cell]."""
    fractions = ((np.arange(cell_size) + 0.5) / cell_size - 0.5) % 1
    weights = np.stack([1 - fractions, fractions], 1)
    return np.einsum("ya,xb->yxab", weights, weights).reshape(cell_size, 4 * cell_size).astype(f32)


@lru_cache(256)
def _get_column_mask(width: int, tile_width: int, cell_size: int) -> np.ndarray:
    """Return 0 for the pixel columns whose gradients would reach an adjacent tile, and else 1."""
    if not tile_width:
        return np.ones(width, f32)
    x = np.arange(width) % tile_width
    return ((x >= cell_size // 2) & (x < tile_width - cell_size // 2)).astype(f32)


@kernel_helper
def _split_channels(pixel_row: np.ndarray, planes: np.ndarray) -> None:
    """Copy a row of interleaved RGB bytes into `planes`, of shape (3, padded_width)."""
    red, green, blue = planes[0], planes[1], planes[2]
    for x in range(len(pixel_row) // 3):
        red[x], green[x], blue[x] = pixel_row[3 * x], pixel_row[3 * x + 1], pixel_row[3 * x + 2]


@kernel_helper
def _compute_row_gradients(
    above: np.ndarray,
    current: np.ndarray,
    below: np.ndarray,
    width: int,
    column_mask: np.ndarray,
    magnitudes: np.ndarray,
    bin_offsets: np.ndarray,
    bin_stride: int,
) -> None:
    """Write the magnitude, and the bin times `bin_stride`, of each pixel's strongest gradient."""
    for left in range(len(bin_offsets) - 2):
        x = left + 1
        dx = dy = max_energy = f32(0)
        for channel in range(3):
            channel_dx = current[channel, left + 2] - current[channel, left]
            channel_dy = below[channel, x] - above[channel, x]
            energy = channel_dx * channel_dx + channel_dy * channel_dy
            is_stronger = energy > max_energy  # selects, not branches, so that the loop vectorizes
            dx = channel_dx if is_stronger else dx
            dy = channel_dy if is_stronger else dy
            max_energy = energy if is_stronger else max_energy
        run = abs(dx)
        rise = abs(dy)
        bin_index = f32(rise > _TAN10 * run) + f32(rise > _TAN30 * run)
        bin_index += f32(rise > _TAN50 * run) + f32(rise > _TAN70 * run)
        bin_index = f32(9) - bin_index if (dx < 0) | ((dx == 0) & (dy < 0)) else bin_index
        bin_index = f32(18) - bin_index if (dy < 0) & (bin_index > 0) else bin_index
        magnitudes[x] = np.sqrt(max_energy) * column_mask[x]
        bin_offsets[x] = np.int32(bin_index * f32(bin_stride))
    for x in range(width - 1, len(bin_offsets)):  # where the grid extends beyond the image
        magnitudes[x] = magnitudes[width - 2]
        bin_offsets[x] = bin_offsets[width - 2]


@kernel_helper
def _load_corners(blocks: np.ndarray, start: int) -> object:
    """Load the same corner of 16 consecutive blocks, the first of which is `blocks[start]`."""
    return simd.take_every(simd.load(blocks, start, 64), 4)


@kernel
def _accumulate_histograms(
    pixel_rows: np.ndarray,
    cell_size: int,
    row_count: int,
    column_count: int,
    bilinear_weights: np.ndarray,
    column_mask: np.ndarray,
    histograms: np.ndarray,
    origin_index: int,
    stride: int,
    planar_rows: np.ndarray,
    magnitudes: np.ndarray,
    bin_offsets: np.ndarray,
    block_rows: np.ndarray,
) -> None:
    """Distribute the gradients bilinearly over `histograms`, of shape (18, grid_size + 16).

    The pixels between four cell centers form a block. Each pixel adds its four weighted
    magnitudes to its block in one vector operation, and each cell then sums one corner of each of
    its four blocks. The last four parameters are scratch buffers.
    """
    height = pixel_rows.shape[0]
    width = pixel_rows.shape[1] // 3
    half_cell = (cell_size + 1) // 2
    bin_stride = block_rows.shape[1] // _BIN_COUNT
    for y in range(2):
        _split_channels(pixel_rows[y], planar_rows[y])
    for block_row in range(row_count + 1):
        blocks = block_rows[block_row % 2]
        previous_blocks = block_rows[1 - block_row % 2]
        for i in range(len(blocks)):
            blocks[i] = 0
        top = block_row * cell_size - half_cell
        for y in range(max(top, 1), top + cell_size):
            if y >= row_count * cell_size - 1:
                break
            if y < height - 1:
                above = planar_rows[(y - 1) % 3]
                current = planar_rows[y % 3]
                below = planar_rows[(y + 1) % 3]
                _split_channels(pixel_rows[y + 1], below)
                _compute_row_gradients(
                    above, current, below, width, column_mask, magnitudes, bin_offsets, bin_stride
                )
                magnitudes[column_count * cell_size - 1] = 0
            # In this order, consecutive additions never depend on each other.
            for phase in range(cell_size):
                weights = simd.load(bilinear_weights, (y % cell_size, 4 * phase), 4)
                target = blocks[4 * ((phase + half_cell) // cell_size) :]
                for column in range(column_count):
                    x = np.uint64(column * cell_size + phase)
                    index = bin_offsets[x] + np.uint64(4 * column)
                    votes = simd.multiply(weights, magnitudes[x])
                    simd.store(target, index, simd.add(simd.load(target, index, 4), votes))
        row_start = origin_index + (block_row - 1) * stride
        for bin_index in range(_BIN_COUNT if block_row else 0):
            for column in range(0, column_count, 16):
                start = bin_index * bin_stride + 4 * column
                total = _load_corners(previous_blocks, start + 3)
                total = simd.add(total, _load_corners(previous_blocks, start + 6))
                total = simd.add(total, _load_corners(blocks, start + 1))
                total = simd.add(total, _load_corners(blocks, start + 4))
                simd.store(histograms, (bin_index, row_start + column), total)
            overrun = histograms[bin_index, row_start + column_count :]  # of the last vector
            for i in range(-column_count % 16):
                overrun[i] = 0


@kernel
def _normalize_histograms(
    histograms: np.ndarray, stride: int, features: np.ndarray, scratch: np.ndarray
) -> None:
    """Write `features`, of shape (31, grid_size): each cell normalized by its four 2 x 2 blocks."""
    grid_size = features.shape[1]
    energy = scratch[0]
    inverse_norms = scratch[1]
    for bin_index in range(9):
        forward = histograms[bin_index]
        opposite = histograms[bin_index + 9]
        for i in range(grid_size):
            energy[i] += (forward[i] + opposite[i]) * (forward[i] + opposite[i])
    energy_below = energy[stride:]
    for i in range(grid_size - stride - 1):  # the block whose top-left cell is i
        block_energy = energy[i] + energy[i + 1] + energy_below[i] + energy_below[i + 1]
        inverse_norms[i] = f32(1) / np.sqrt(block_energy + f32(1e-4))

    first = stride + 1  # the first cell that has all four blocks
    count = grid_size - first
    scales = inverse_norms[first:], inverse_norms[1:], inverse_norms[stride:], inverse_norms[0:]
    for channel in range(CHANNEL_COUNT):
        channel_values = features[channel]
        for i in range(first if channel < 27 else grid_size):
            channel_values[i] = 0
    unsigned = scratch[0]
    for bin_index in range(9):
        forward = histograms[bin_index, first:]
        opposite = histograms[bin_index + 9, first:]
        _sum_clipped(forward, scales, count, features[bin_index, first:])
        _sum_clipped(opposite, scales, count, features[bin_index + 9, first:])
        for i in range(count):
            unsigned[i] = forward[i] + opposite[i]
        _sum_clipped(unsigned, scales, count, features[_BIN_COUNT + bin_index, first:])
        for block in range(4):
            scale = scales[block]
            texture = features[27 + block, first:]
            for i in range(count):
                total = min(forward[i] * scale[i], _CLIP_VALUE)
                total += min(opposite[i] * scale[i], _CLIP_VALUE)
                texture[i] += f32(0.2357) * total


@kernel_helper
def _sum_clipped(values: np.ndarray, scales: tuple, count: int, output: np.ndarray) -> None:
    """Write half the sum of `values` under each of the four `scales`, each clipped at 0.2."""
    scale0, scale1, scale2, scale3 = scales
    for i in range(count):
        total = min(values[i] * scale0[i], _CLIP_VALUE) + min(values[i] * scale1[i], _CLIP_VALUE)
        total += min(values[i] * scale2[i], _CLIP_VALUE) + min(values[i] * scale3[i], _CLIP_VALUE)
        output[i] = f32(0.5) * total
