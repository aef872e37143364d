"""Descriptors of oriented boxes.

Each maps a `PersonCrop` and its boxes to uint8 of shape (box_count, size), where 255 stands for 1.
To add a descriptor, add its function to `DESCRIPTORS`.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from lcapose.engines.hog.features.crop import OrientedBoxes, PersonCrop, quantize_to_bytes
from lcapose.engines.hog.features.garments import (
    describe_bare_skin,
    describe_neckline,
    describe_pattern,
)
from lcapose.engines.hog.features.hog import CHANNEL_COUNT, compute_hog_grid
from lcapose.runtime.jit import kernel

# A patch's HOG grid, including the outer ring of cells that is dropped.
_HOG_CELL_SIZE = 4
_HOG_ROWS = 8
_HOG_COLUMNS = 6
_LBP_BIN_COUNT = 59
_LBP_NEIGHBORS = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]  # clockwise


def describe_hog(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Return 6 x 4 HOG cells that cover each box and its outline."""
    rows = _HOG_ROWS * _HOG_CELL_SIZE
    columns = _HOG_COLUMNS * _HOG_CELL_SIZE
    box_count = len(boxes.widths)
    patches = crop.sample_patches(
        crop.pixels, boxes, along=(-0.4, 1.4), across=2.6, rows=rows, columns=columns
    )
    grid_shape = (_HOG_ROWS, box_count * _HOG_COLUMNS)
    tiles = patches.reshape(rows, -1, 3)
    grid = compute_hog_grid(tiles, _HOG_CELL_SIZE, grid_shape, tile_width=columns)
    descriptors = np.empty((box_count, CHANNEL_COUNT, _HOG_ROWS - 2, _HOG_COLUMNS - 2), np.uint8)
    _quantize_inner_cells(grid, descriptors)
    return descriptors.reshape(box_count, -1)


@kernel
def _quantize_inner_cells(grid: np.ndarray, output: np.ndarray) -> None:
    """Copy each tile's inner cells into `output`, of shape (box_count, 31, 6, 4), as bytes."""
    for channel in range(len(grid)):
        for y in range(_HOG_ROWS - 2):
            row = grid[channel, y + 1]
            for box in range(len(output)):
                for x in range(_HOG_COLUMNS - 2):
                    value = row[np.uint64(box * _HOG_COLUMNS + x + 1)]
                    output[box, channel, y, x] = np.int32(value * np.float32(255) + np.float32(0.5))


def describe_color(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Return each box's joint RGB histogram, with four bins per channel."""
    patches = crop.sample_patches(
        crop.half_size_pixels, boxes, along=(0, 1), across=0.7, rows=10, columns=4
    )
    bins = patches >> 6
    return _compute_histograms(bins[..., 0] * 16 + bins[..., 1] * 4 + bins[..., 2], bin_count=64)


def describe_lbp(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Return each box's histogram of uniform local binary patterns with 8 neighbors."""
    rows = 32
    columns = 22
    gray = cv2.cvtColor(crop.pixels, cv2.COLOR_RGB2GRAY)
    patches = crop.sample_patches(
        gray, boxes, along=(0, 1), across=1, rows=rows + 2, columns=columns + 2
    )[..., 0]
    centers = patches[1:-1, :, 1:-1]
    codes = np.zeros(centers.shape, np.uint8)
    for y, x in _LBP_NEIGHBORS:
        codes = codes * 2 + (patches[y : y + rows, :, x : x + columns] >= centers)
    return _compute_histograms(_get_lbp_bins()[codes], _LBP_BIN_COUNT)


@cache
def _get_lbp_bins() -> np.ndarray:
    """Return each code's bin. Patterns with over two transitions share the last one."""
    codes = np.arange(256, dtype=np.uint8)
    is_uniform = np.bitwise_count(codes ^ (codes << 1 | codes >> 7)) <= 2
    return np.where(is_uniform, np.cumsum(is_uniform) - 1, _LBP_BIN_COUNT - 1)


def _compute_histograms(codes: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the square root of each box's histogram of `codes`, (rows, box_count, columns)."""
    rows, box_count, columns = codes.shape
    indices = codes + (np.arange(box_count) * bin_count)[:, None]
    counts = np.bincount(indices.ravel(), minlength=box_count * bin_count).reshape(-1, bin_count)
    return quantize_to_bytes(np.sqrt(counts.astype(np.float32) / (rows * columns)))


def describe_color_similarity(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Return 8 x 5 samples of `crop.color_similarity` in and around each box."""
    blurred = cv2.blur(crop.color_similarity, (3, 3))
    patches = crop.sample_patches(blurred, boxes, along=(-0.3, 1.3), across=2.5, rows=8, columns=5)
    return patches.transpose(1, 0, 2, 3).reshape(len(boxes.widths), -1)


class Descriptor(NamedTuple):
    """A descriptor's function, and the number of bytes that it returns for each box."""

    compute: Callable[[PersonCrop, OrientedBoxes], np.ndarray]
    size: int


# The keys are the names that settings and stored models use.
DESCRIPTORS = {
    "hog": Descriptor(describe_hog, CHANNEL_COUNT * (_HOG_ROWS - 2) * (_HOG_COLUMNS - 2)),
    "colour": Descriptor(describe_color, 64),
    "lbp": Descriptor(describe_lbp, _LBP_BIN_COUNT),
    "likeness": Descriptor(describe_color_similarity, 120),
    "bare": Descriptor(describe_bare_skin, 3),
    "collar": Descriptor(describe_neckline, 3),
    "texture": Descriptor(describe_pattern, 4),
}
