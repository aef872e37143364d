"""An image with lazily computed half-size copies, for resampling without aliasing."""

import math

import cv2
import numpy as np


class ImagePyramid:
    """An RGB image and its copies at 1/2, 1/4, ... of its size.

    Args:
        pixels: Shape (height, width, 3), uint8 RGB. The array is not copied.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self.height, self.width = pixels.shape[:2]
        self._pixels_by_octave = {0: pixels}

    @property
    def pixels(self) -> np.ndarray:
        """The full-size image, of shape (height, width, 3)."""
        return self._pixels_by_octave[0]

    def to_grayscale(self) -> "ImagePyramid":
        """Return a copy whose three channels all hold the luminance."""
        gray = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)
        return ImagePyramid(cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB))

    def apply_warm_tint(self, rng: np.random.Generator) -> "ImagePyramid":
        """Return, with probability 0.5, a copy tinted towards skin color; otherwise this image."""
        if rng.random() < 0.5:
            return self
        strength = rng.uniform(0.05, 0.35)
        channel_gains = np.array([1, 1 - strength, 1 - strength * rng.uniform(1.1, 1.8)])
        lookup_table = np.arange(256)[:, None] * channel_gains * rng.uniform(0.4, 1)
        return ImagePyramid(cv2.LUT(self.pixels, lookup_table.astype(np.uint8)[None]))

    def get_downsampled(self, max_factor: float) -> tuple[np.ndarray, int]:
        """Return the smallest copy that is downsampled by at most `max_factor` (within 5%).

        Returns:
            pixels: Shape (height // factor, width // factor, 3).
            factor: The copy's downsampling factor, a power of two and at least 1.
        """
        max_octave = int(math.log2(min(self.height, self.width)))
        target_octave = min(max(int(math.log2(max_factor * 1.05)), 0), max_octave)
        for octave in range(1, target_octave + 1):
            if octave not in self._pixels_by_octave:
                self._pixels_by_octave[octave] = _halve_size(self._pixels_by_octave[octave - 1])
        return self._pixels_by_octave[target_octave], 2**target_octave

    def warp_affine(
        self, to_image: np.ndarray, width: int, height: int, border_value: int | None = None
    ) -> np.ndarray:
        """Resample the image bilinearly.

        Args:
            to_image: Shape (2, 3); the affine transform from the output's pixel coordinates to
                the image's. In both, the first pixel's center is at 0.5.
            width: The output's width in pixels.
            height: The output's height in pixels.
            border_value: The gray level beyond the image's edges, from 0 to 255. If None, the
                border pixels are repeated.

        Returns:
            Shape (height, width, 3), uint8 RGB.
        """
        source, factor = self.get_downsampled(math.hypot(to_image[0, 0], to_image[1, 0]))
        affine = to_image / factor
        affine[:, 2] += 0.5 * (affine[:, 0] + affine[:, 1]) - 0.5  # OpenCV's centers are integers
        return cv2.warpAffine(
            source,
            affine,
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE if border_value is None else cv2.BORDER_CONSTANT,
            borderValue=(border_value or 0,) * 3,
        )


def _halve_size(pixels: np.ndarray) -> np.ndarray:
    """Average blocks of 2 x 2 pixels, dropping an odd last row or column."""
    height = pixels.shape[0] // 2
    width = pixels.shape[1] // 2
    cropped = pixels[: 2 * height, : 2 * width]
    return cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)
