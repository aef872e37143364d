"""Pyramid levels: an image at one scale, as the grid of cells that templates slide over.

Score maps are flat arrays of length `map_size`. The grid position (x, y) has the index
LANE_COUNT + y * stride + x. Padding with INVALID_SCORE separates the rows and surrounds the map,
so kernels need no bounds checks.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lcapose.engines.hog.features.cells import compute_cell_grid
from lcapose.engines.hog.features.hog import count_cells
from lcapose.engines.hog.mixture.model import INVALID_SCORE, TEMPLATE_SIZE, Mixture
from lcapose.engines.image_pyramid import ImagePyramid

LANE_COUNT = 64  # the positions that a kernel processes at once
_PADDING_CELLS = 3  # around an image; its outermost cells, which have no HOG, add a fourth


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """The cell features of an image, or of a window on it, at one scale.

    Attributes:
        cells: Shape (channel_count // 4, row_count, stride), int32 words of four channels. The
            template at the position (x, y) covers `cells[:, y : y + 5, x : x + 5]`.
        width: The number of positions in x.
        height: The number of positions in y.
        visible_rows: The rows of positions from this one on lie entirely below the image.
        to_image: Shape (2, 3); maps a position to its template's center in image pixels.
    """

    cells: np.ndarray
    width: int
    height: int
    visible_rows: int
    to_image: np.ndarray

    @property
    def stride(self) -> int:
        """The distance between consecutive rows in a flat map."""
        return self.cells.shape[2]

    @property
    def cell_size(self) -> float:
        """A cell's side in image pixels."""
        return math.hypot(self.to_image[0, 0], self.to_image[1, 0])

    @property
    def flat_cells(self) -> np.ndarray:
        """`cells` with the shape (channel_count // 4, row_count * stride)."""
        return self.cells.reshape(len(self.cells), -1)

    @property
    def padding_mask(self) -> np.ndarray:
        """A shared map that is 0 at every position and INVALID_SCORE in the padding."""
        return _get_padding_mask(self.width, self.height, self.stride)

    def to_grid_positions(self, indices: np.ndarray) -> np.ndarray:
        """Convert flat map `indices` of shape (...) to integer x and y of shape (..., 2)."""
        positions = np.empty((*indices.shape, 2), np.int64)
        np.divmod(indices - LANE_COUNT, self.stride, positions[..., 1], positions[..., 0])
        return positions

    def to_image_points(self, indices: np.ndarray) -> np.ndarray:
        """Convert flat map `indices` of shape (...) to image pixels of shape (..., 2)."""
        return self.to_grid_positions(indices) @ self.to_image[:, :2].T + self.to_image[:, 2]

    def project_to_grid(self, points: np.ndarray) -> np.ndarray:
        """Convert `points` in image pixels, of shape (..., 2), to unrounded grid positions."""
        return (points - self.to_image[:, 2]) @ self.to_image[:, :2] / self.cell_size**2

    def find_nearest_indices(self, points: np.ndarray) -> np.ndarray:
        """Return the flat map index of the position nearest to each of `points`, (..., 2)."""
        positions = np.rint(self.project_to_grid(points)).astype(np.int64)
        positions = np.minimum(np.maximum(positions, 0), (self.width - 1, self.height - 1))
        return LANE_COUNT + positions[..., 1] * self.stride + positions[..., 0]


@lru_cache(512)
def _get_padding_mask(width: int, height: int, stride: int) -> np.ndarray:
    map_size = LANE_COUNT * (2 + math.ceil(height * stride / LANE_COUNT))
    mask = np.full(map_size, INVALID_SCORE)
    mask[LANE_COUNT : LANE_COUNT + height * stride].reshape(height, stride)[:, :width] = 0
    return mask


def _allocate_inside_mask(mixture: Mixture, width: int, height: int, min_stride: int) -> np.ndarray:
    """Return zeros for a grid's cells, with room for the padding and the last vector's overrun."""
    stride = max(width + mixture.max_child_offset[0], min_stride)
    row_count = height + TEMPLATE_SIZE + math.ceil(LANE_COUNT / stride) + 1
    return np.zeros((row_count, stride), np.uint8)


def create_full_level(mixture: Mixture, pixels: np.ndarray, scale: float) -> PyramidLevel:
    """Create the level of a whole image, padded as in Yang and Ramanan's release.

    Args:
        mixture: Determines the cell size, the channels and the padding.
        pixels: Shape (height, width, 3), uint8 RGB; the image, already resized.
        scale: The factor by which the image was resized.
    """
    row_count = max(count_cells(pixels.shape[0], mixture.cell_size), 2)
    column_count = max(count_cells(pixels.shape[1], mixture.cell_size), 2)
    width = column_count + 2
    height = row_count + 2
    inside_mask = _allocate_inside_mask(mixture, width, height, width + TEMPLATE_SIZE - 1)
    inside_mask[_PADDING_CELLS:, _PADDING_CELLS:][1 : row_count - 1, 1 : column_count - 1] = 1
    origin = (_PADDING_CELLS, _PADDING_CELLS)
    cells = compute_cell_grid(pixels, mixture.cell_size, mixture.channel_count, inside_mask, origin)
    cell_size = mixture.cell_size / scale
    to_image = np.array([[cell_size, 0, -cell_size / 2], [0, cell_size, -cell_size / 2]])
    return PyramidLevel(
        cells, width=width, height=height + mixture.overhang, visible_rows=height, to_image=to_image
    )


def create_window_level(
    mixture: Mixture,
    image: ImagePyramid,
    to_image: np.ndarray,
    width: int,
    height: int,
    visible_box: np.ndarray | None = None,
) -> PyramidLevel:
    """Create the level of a window on the image, which may be rotated or mirrored.

    Args:
        mixture: Determines the cell size, the channels and the padding.
        image: The full image.
        to_image: Shape (2, 3); a similarity transform from grid positions to image pixels.
        width: The number of positions in x.
        height: The number of positions in y.
        visible_box: Left, top, right and bottom in image pixels; cells beyond it count as outside
            the image. By default it is the whole image.
    """
    border = TEMPLATE_SIZE // 2 + 1  # cells from the window's edge to its first position
    column_count = width + 2 * border
    row_count = height + 2 * border
    cell_size = mixture.cell_size
    pixels_to_image = to_image / (cell_size, cell_size, 1)
    pixels_to_image[:, 2] -= (border + 0.5) * (to_image[:, 0] + to_image[:, 1])
    pixels = image.warp_affine(pixels_to_image, column_count * cell_size, row_count * cell_size)

    inside_mask = _allocate_inside_mask(mixture, width, height + 3, column_count)
    left, top, right, bottom = (
        (0, 0, image.width, image.height) if visible_box is None else visible_box
    )
    grid_x = np.arange(1 - border, width + border - 1)
    grid_y = np.arange(1 - border, height + border - 1)
    x, y = (np.add.outer(row[1] * grid_y + row[2], row[0] * grid_x) for row in to_image)
    inset = math.hypot(to_image[0, 0], to_image[1, 0])  # a full level lacks its outer cells too
    is_inside = (x > left + inset) & (x < right - inset) & (y > top + inset) & (y < bottom - inset)
    inside_mask[1 : row_count - 1, 1 : column_count - 1] = is_inside
    cells = compute_cell_grid(pixels, cell_size, mixture.channel_count, inside_mask, (0, 0))

    # Drop the first row and column, which have no HOG, by shifting the flattened grid.
    stride = inside_mask.shape[1]
    shifted = cells.reshape(len(cells), -1)[:, stride + 1 : 1 - stride]
    cells = np.ascontiguousarray(shifted).reshape(len(cells), -1, stride)
    return PyramidLevel(cells, width=width, height=height, visible_rows=height, to_image=to_image)
