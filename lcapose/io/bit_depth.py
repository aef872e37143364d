"""Decode images with more than 8 bits a channel, which Pillow's `convert` clips or truncates."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from lcapose.io.geometry import orient_pixels
from lcapose.io.pixels import convert_to_rgb, scale_to_uint8

_TAG = ExifTags.Base
WHITE_IS_ZERO = 0  # a value of TIFF's PhotometricInterpretation
_UNSIGNED = (1,)  # a value of SampleFormat
_SEPARATE_PLANES = 2  # a value of PlanarConfiguration


def is_high_bit_depth_gray(image: Image.Image) -> bool:
    """Return whether `image` has 16-bit, 32-bit or floating-point grey pixels."""
    return image.mode.startswith(("I", "F"))


def read_high_bit_depth_gray(image: Image.Image) -> np.ndarray:
    """Return the current page of such an image as displayed: (height, width, 3) uint8 RGB."""
    tags = getattr(image, "tag_v2", {})
    ImageOps.exif_transpose(image, in_place=True)
    values = np.asarray(image)
    if image.mode == "F":
        if not 0 <= values.min() <= values.max() <= 1:
            raise ValueError("its floating-point pixels are not within 0 to 1; save it in 16 bits")
        gray = (255 * values).round().astype(np.uint8)
    elif tags.get(_TAG.SampleFormat, _UNSIGNED) != _UNSIGNED:
        gray = scale_to_uint8(values, max_bit_depth=tags[_TAG.BitsPerSample][0] - 1)
    elif image.mode == "I":
        gray = scale_to_uint8(values.view(np.uint32))  # Pillow has only signed 32-bit pixels
    else:
        gray = scale_to_uint8(values)
    if tags.get(_TAG.PhotometricInterpretation) == WHITE_IS_ZERO:
        gray = 255 - gray
    if "transparency" in image.info:
        gray[values == image.info["transparency"]] = 255
    return convert_to_rgb(gray)


def is_high_bit_depth_color(image: ImageFile.ImageFile) -> bool:
    """Return whether `image`, which must not be loaded yet, has 16-bit RGB or RGBA pixels."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in getattr(image, "tag_v2", {}).get(_TAG.BitsPerSample, ())
    if image.format == "PPM":
        return image.tile[0].args == ("RGB", 65535)
    return image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile)


def read_high_bit_depth_color(image: Image.Image, path: Path, orientation: int) -> np.ndarray:
    """Decode the current page with OpenCV, since Pillow discards the low bytes.

    Args:
        image: The open file, positioned at the page.
        path: The file's path.
        orientation: The page's EXIF orientation.

    Returns:
        (height, width, 3) uint8 RGB, as displayed.
    """
    import cv2

    if getattr(image, "tag_v2", {}).get(_TAG.PlanarConfiguration) == _SEPARATE_PLANES:
        raise ValueError("its 16-bit colours lie in separate planes; save it interleaved or as PNG")
    page_index = image.tell()
    try:
        _, pages = cv2.imdecodemulti(
            np.memmap(path, mode="r"), cv2.IMREAD_UNCHANGED, range=(page_index, page_index + 1)
        )
    except cv2.error:
        pages = []
    if not pages:
        raise ValueError("its 16-bit pixels are damaged or truncated")
    has_alpha = image.mode == "RGBA" or "transparency" in image.info
    rgb = convert_to_rgb(pages[0][..., [2, 1, 0, 3] if has_alpha else [2, 1, 0]])
    if image.format == "TIFF":  # OpenCV applies a TIFF's orientation itself
        return rgb
    return orient_pixels(rgb, orientation)
