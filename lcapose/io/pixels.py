"""Convert arrays of any bit depth, with or without alpha, to 8-bit RGB."""

import numpy as np

from lcapose.errors import InputError

MAX_PIXELS = 80_000_000
TOO_LARGE_MESSAGE = f"more than {MAX_PIXELS // 10**6} megapixels; scale it down first"
_HOT_PIXEL_FRACTION = 1e-4  # of the values; these may exceed the bit depth, and are clipped


def convert_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert a grey, RGB or RGBA image to contiguous uint8 RGB.

    Args:
        pixels: uint8 or uint16, of shape (height, width) or (height, width, 1, 3 or 4). uint16 is
            scaled by the bit depth that its values use.

    Returns:
        Shape (height, width, 3). Transparent pixels are composited on white.

    Raises:
        InputError: If the shape, size or dtype is unsupported.
    """
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.size == 0:
        raise InputError(f"an image is (height, width) or (height, width, 3), not {pixels.shape}")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise InputError(f"the image has {TOO_LARGE_MESSAGE}")
    if pixels.dtype.type not in (np.uint8, np.uint16):  # in either byte order
        raise InputError(f"pixels must be uint8 or uint16, not {pixels.dtype}; scale them to 0-255")
    color = scale_to_uint8(pixels[..., :3])
    if pixels.shape[2] == 4:
        color = _composite_on_white(color, alpha=scale_to_uint8(pixels[..., 3:]))
    if color.shape[2] == 1:
        color = color.repeat(3, axis=2)
    return np.ascontiguousarray(color)


def scale_to_uint8(values: np.ndarray, max_bit_depth: int = 32) -> np.ndarray:
    """Scale integers to uint8, from the lowest depth of 8, 10, 12, ... bits that holds them.

    Cameras store 10, 12 or 14 bits in 16-bit files, and the files seldom record that.

    Args:
        values: Integers of any shape. If some are negative, the minimum becomes 0.
        max_bit_depth: An upper bound on the depth. It is ignored if some values are negative.
    """
    if values.dtype == np.uint8:
        return values
    minimum = int(values.min())
    if minimum < 0:
        values = values.astype(np.int64) - minimum
        max_bit_depth = 32
    bit_depth = 8
    while np.count_nonzero(values > 2**bit_depth - 1) > _HOT_PIXEL_FRACTION * values.size:
        bit_depth += 2
    return np.minimum(values >> (min(bit_depth, max_bit_depth) - 8), 255).astype(np.uint8)


def _composite_on_white(color: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend uint8 `color` with white by uint8 `alpha`."""
    if alpha.min() == 255:
        return color
    weighted_inverse = (255 - color).astype(np.uint16) * alpha
    return (255 - (weighted_inverse + 127) // 255).astype(np.uint8)
