"""Convert coordinates between stored pixels and displayed pixels.

lcapose trains and predicts on *displayed* pixels: upright, and square. SLEAP, DeepLabCut and
OpenCV use *stored* pixels. For an image, those ignore the EXIF orientation. For a video, they
include the rotation metadata, but neither its mirroring nor the sample aspect ratio.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

# The first pixel's centre is 0.5 in lcapose and COCO, and 0 in SLEAP, DeepLabCut and NWB.
PIXEL_CENTER_OFFSET = 0.5

# EXIF orientation -> (transpose, then flip x, then flip y).
_ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def get_orientation(*, transpose: bool, flip_x: bool, flip_y: bool) -> int:
    """Return the EXIF orientation (1 to 8) of a transposition followed by two flips."""
    steps = (transpose, flip_x, flip_y)
    return next(orientation for orientation in _ORIENTATIONS if _ORIENTATIONS[orientation] == steps)


def orient_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return (width, height) after, or equally before, applying an EXIF `orientation`."""
    transpose, _, _ = _ORIENTATIONS[orientation]
    return (size[1], size[0]) if transpose else size


def orient_pixels(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF `orientation` to uint8 `pixels` of shape (height, width, channels)."""
    if orientation == 1:
        return pixels
    import cv2  # several times faster than copying a transposed NumPy view

    transpose, flip_x, flip_y = _ORIENTATIONS[orientation]
    if transpose:
        pixels = cv2.transpose(pixels)
    if flip_x:
        pixels = cv2.flip(pixels, 1)
    if flip_y:
        pixels = cv2.flip(pixels, 0)
    return pixels


@dataclass(frozen=True)
class DisplayTransform:
    """The mapping from stored to displayed pixels: an orientation, then a scale for each axis.

    Attributes:
        stored_size: (width, height) in stored pixels.
        display_size: (width, height) in displayed pixels.
        orientation: The EXIF orientation, 1 to 8.
    """

    stored_size: tuple[int, int]
    display_size: tuple[int, int]
    orientation: int = 1

    @classmethod
    def from_orientation(cls, stored_size: tuple[int, int], orientation: int = 1) -> Self:
        """Create the transform of an image with square pixels and this EXIF `orientation`."""
        return cls(stored_size, orient_size(stored_size, orientation), orientation)

    @property
    def is_identity(self) -> bool:
        """Whether stored and displayed coordinates are equal."""
        return self.orientation == 1 and self.stored_size == self.display_size

    def to_display(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 2) stored x and y, with pixel centres at 0.5, to displayed pixels."""
        transpose, *flips = _ORIENTATIONS[self.orientation]
        size = np.array(orient_size(self.stored_size, self.orientation))
        if transpose:
            points = points[..., ::-1]
        return np.where(flips, size - points, points) * (self.display_size / size)

    def to_stored(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 2) displayed x and y to stored pixels; the inverse of `to_display`."""
        transpose, *flips = _ORIENTATIONS[self.orientation]
        size = np.array(orient_size(self.stored_size, self.orientation))
        points = points * (size / self.display_size)
        points = np.where(flips, size - points, points)
        return points[..., ::-1] if transpose else points

    def to_display_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Convert a stored uint8 image of shape (height, width, 3) to the displayed image."""
        import cv2

        pixels = orient_pixels(pixels, self.orientation)
        if pixels.shape[1::-1] == self.display_size:
            return pixels
        return cv2.resize(pixels, self.display_size, interpolation=cv2.INTER_LINEAR)
