"""The geometry of the backbone's inputs: token grids, and their placement on an image."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.geometry import compute_bounding_box, create_rotation_matrix
from lcapose.structures.storage import stored

PATCH_SIZE = 14  # pixels along a token's side
MAX_TOKEN_COUNT = 4096  # of one detection window
CROP_PADDING = 1.3  # a crop's side divided by that of the subject's box

_COARSE_TOKEN_FRACTION = 0.5  # tokens of the first detection pass, relative to the training grid


@dataclass(frozen=True)
class TokenGrid:
    """The size of a backbone input, in tokens."""

    columns: int = stored("columns")
    rows: int = stored("rows")

    @classmethod
    def from_token_count(cls, token_count: float, aspect_ratio: float) -> "TokenGrid":
        """Return a grid of about `token_count` tokens, with width / height near `aspect_ratio`."""
        elongation = max(aspect_ratio, 1 / aspect_ratio)
        short_side = max(round(math.sqrt(token_count / elongation)), 1)
        long_side = round(min(short_side * elongation, 1.2 * token_count / short_side))
        if aspect_ratio > 1:
            return cls(columns=long_side, rows=short_side)
        return cls(columns=short_side, rows=long_side)

    @property
    def size(self) -> np.ndarray:
        """Shape (2,); columns and rows."""
        return np.array([self.columns, self.rows])

    @property
    def token_count(self) -> int:
        """The number of tokens."""
        return self.columns * self.rows

    def compute_cell_centers(self, cells_per_token: int = 1) -> np.ndarray:
        """Return the x and y, in tokens, of cells that subdivide each token along both axes.

        Returns:
            Shape (rows * cells_per_token, columns * cells_per_token, 2).
        """
        x, y = ((np.arange(count * cells_per_token) + 0.5) / cells_per_token for count in self.size)
        return np.stack(np.meshgrid(x, y), -1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Window:
    """A token grid placed on an image by a similarity transform.

    Grid coordinates are in tokens from the window's top left corner; image coordinates are in
    pixels.

    Attributes:
        grid: The window's size in tokens.
        center: Shape (2,); its center in image coordinates.
        token_size: Image pixels along a token's side.
        angle: Its rotation in degrees.
        is_flipped: Whether it shows the image mirrored horizontally.
    """

    grid: TokenGrid
    center: np.ndarray
    token_size: float
    angle: float = 0
    is_flipped: bool = False

    @classmethod
    def cover_image(cls, width: int, height: int, token_count: float) -> "Window":
        """Return a window of about `token_count` tokens that contains a whole image."""
        grid = TokenGrid.from_token_count(token_count, width / height)
        image_size = np.array([width, height])
        return cls(grid, image_size / 2, float((image_size / grid.size).max()))

    @classmethod
    def cover_points(
        cls,
        points: np.ndarray,
        grid: TokenGrid,
        *,
        padding: float = CROP_PADDING,
        angle: float = 0,
        is_flipped: bool = False,
    ) -> "Window":
        """Return the smallest window that contains `points`, enlarged by the factor `padding`.

        Args:
            points: Shape (n, 2), in image coordinates. NaN points are ignored.
            grid: The window's size in tokens.
            padding: The factor by which the window's sides are enlarged.
            angle: The window's rotation in degrees.
            is_flipped: Whether the window is mirrored horizontally.
        """
        rotation = create_rotation_matrix(angle)
        low, high = compute_bounding_box(points @ rotation).reshape(2, 2)
        token_size = padding * float((np.maximum(high - low, 1) / grid.size).max())
        return cls(grid, rotation @ (low + high) / 2, token_size, angle, is_flipped)

    @cached_property
    def axes(self) -> np.ndarray:
        """Shape (2, 2); its columns are the image vectors of one token right and one token down."""
        signs = (-1 if self.is_flipped else 1, 1)
        return self.token_size * create_rotation_matrix(self.angle) * signs

    def to_image(self, grid_points: np.ndarray) -> np.ndarray:
        """Convert points of shape (..., 2) from grid to image coordinates."""
        return (grid_points - self.grid.size / 2) @ self.axes.T + self.center

    def to_grid(self, image_points: np.ndarray) -> np.ndarray:
        """Convert points of shape (..., 2) from image to grid coordinates."""
        return (image_points - self.center) @ self.axes / self.token_size**2 + self.grid.size / 2

    def extract_pixels(
        self, image: ImagePyramid, patch_size: int = PATCH_SIZE, border_value: int | None = None
    ) -> np.ndarray:
        """Resample `image` to shape (patch_size * rows, patch_size * columns, 3).

        Beyond the image, pixels have the gray level `border_value`, or else replicate its border.
        """
        affine = np.c_[self.axes / patch_size, self.to_image(np.zeros(2))]
        width = self.grid.columns * patch_size
        height = self.grid.rows * patch_size
        return image.warp_affine(affine, width, height, border_value)

    def extract_patches(self, image: ImagePyramid, centers: np.ndarray, size: int) -> np.ndarray:
        """Resample square patches of `image` at the window's scale and orientation.

        Args:
            image: The image to sample.
            centers: Shape (n, 2), in image coordinates.
            size: The pixels along a patch's side.

        Returns:
            Shape (n, size, size, 3); uint8 RGB.
        """
        pixel_axes = self.axes / PATCH_SIZE
        corners = centers - pixel_axes.sum(1) * size / 2
        patches = [image.warp_affine(np.c_[pixel_axes, corner], size, size) for corner in corners]
        return np.array(patches, np.uint8).reshape(-1, size, size, 3)


@dataclass(frozen=True)
class DetectionScale:
    """The resolution at which a detection head on the compact backbone sees its subjects.

    Attributes:
        image_size: The square root of a typical training image's area, in pixels.
        token_size: Pixels along a token's side in that image.
        subject_size: The longer side of a typical subject's box in that image, in pixels.
    """

    image_size: float = stored("image_size")
    token_size: float = stored("token_size")
    subject_size: float = stored("subject_size")

    def get_token_size(self, width: int, height: int) -> float:
        """Return `token_size` for a training image that was resized to `width` x `height`."""
        return self.token_size * math.sqrt(width * height) / self.image_size


@dataclass(frozen=True)
class InputGeometry:
    """The input sizes of a network, which training derives from the labels.

    Attributes:
        full_image_grid: The detection head's grid on a typical training image.
        crop_grid: The pose head's grid.
        min_size_fraction: The size of the small training subjects, as a fraction of their
            image's shorter side.
        fine_token_count: The tokens of an extra detection pass on images with small subjects.
        padding: A crop's side divided by that of the subject's box.
        scale: Set only for the compact backbone. `full_image_grid` is then the size of the
            detection head's training views, and the minimum size of its input.
    """

    full_image_grid: TokenGrid = stored("scene")
    crop_grid: TokenGrid = stored("crop")
    min_size_fraction: float = stored("smallest")
    fine_token_count: int | None = stored("finer", default=None)
    padding: float = stored("padding", default=CROP_PADDING)
    scale: DetectionScale | None = stored("scale", default=None)

    def create_detection_windows(
        self, width: int, height: int, min_size_fraction: float | None
    ) -> tuple[list[Window], list[Window]]:
        """Return the windows in which an image is searched, in ascending order of resolution.

        If `min_size_fraction` is below that of training, levels with twice the tokens of the
        previous one are added. With `fine_token_count`, a coarse level precedes the training grid.

        Args:
            width: The image's width in pixels.
            height: The image's height in pixels.
            min_size_fraction: The smallest subject to detect, or None for that of training.

        Returns:
            The windows that are always searched, and the finer ones that are searched on demand.
        """
        base_count = self.full_image_grid.token_count
        extra_level_count = 0
        if min_size_fraction:
            octaves = math.log2(self.min_size_fraction / min_size_fraction)
            extra_level_count = max(math.ceil(2 * octaves), 0)
        token_counts = {
            min(base_count * 2**level, MAX_TOKEN_COUNT) for level in range(extra_level_count + 1)
        }
        if self.fine_token_count:
            token_counts |= {round(_COARSE_TOKEN_FRACTION * base_count), self.fine_token_count}
        windows = [Window.cover_image(width, height, count) for count in sorted(token_counts)]
        if extra_level_count:
            return windows, []
        return windows[:1], windows[1:]

    def create_crop_window(
        self, points: np.ndarray, angle: float = 0, is_flipped: bool = False
    ) -> Window:
        """Return the pose head's window on `points` of shape (n, 2): joints or a box's corners."""
        return Window.cover_points(
            points, self.crop_grid, padding=self.padding, angle=angle, is_flipped=is_flipped
        )
