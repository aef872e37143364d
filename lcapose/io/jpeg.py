"""Distinguish a JPEG that lacks only its end marker from one that lacks image data."""

import io
import os
import re

from PIL import Image, ImageFile

_END_MARKER = b"\xff\xd9"
_MIN_ZERO_PADDING = 16  # bytes; fewer zeros at the end of a file count as image data
# The header of a progressive scan that completes a component: spectral end 63, point transform 0.
_FINAL_SCAN_HEADER = re.compile(rb"\xff\xda\x00\x08\x01(.)..\x3f[\x00\x10]", re.DOTALL)


def terminate_jpeg(image: ImageFile.ImageFile) -> Image.Image:
    """Return `image` if it has an end marker, and otherwise a decoded copy that has one.

    Args:
        image: A JPEG that was opened and not loaded.

    Raises:
        ValueError: If image data is missing too.
    """
    file = image.fp
    assert file
    scan_start = file.tell()  # Pillow has read past any EXIF thumbnail, which has its own markers
    file.seek(-len(_END_MARKER), os.SEEK_END)
    if file.read() == _END_MARKER:
        return image
    file.seek(0)
    content = file.read()
    if content.find(_END_MARKER, scan_start) >= 0:
        return image

    if image.info.get("progressive"):
        completed_components = set(_FINAL_SCAN_HEADER.findall(content, scan_start))
        if len(completed_components) < len(image.getbands()):
            raise ValueError("it is truncated")
    if content.endswith(bytes(_MIN_ZERO_PADDING)):
        content = content.rstrip(b"\0")
    if content.endswith(b"\xff"):
        content += b"\0"  # a data byte of 0xFF is followed by a stuffed zero
    # libjpeg decodes whatever follows a truncated scan as pixels. So the last scan is complete
    # exactly if two different continuations give the same image.
    first = _decode_with_filler(content, b"\x00" * 256)
    second = _decode_with_filler(content, b"\xd5" * 256)
    if first.tobytes() != second.tobytes():
        raise ValueError("it is truncated")
    return first


def _decode_with_filler(content: bytes, filler: bytes) -> Image.Image:
    """Decode `content`, followed by `filler` and an end marker."""
    # The restart markers make the filler visible after a cut between two restart intervals.
    intervals = b"".join(bytes([0xFF, marker]) + filler for marker in range(0xD0, 0xD8))
    image = Image.open(io.BytesIO(content + filler + intervals + _END_MARKER))
    image.load()
    return image
