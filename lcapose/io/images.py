"""Read images as they are displayed: 8-bit RGB, composited on white, in EXIF orientation."""

import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from lcapose.errors import InputError
from lcapose.io import bit_depth
from lcapose.io.geometry import DisplayTransform, orient_pixels, orient_size
from lcapose.io.jpeg import terminate_jpeg
from lcapose.io.pixels import MAX_PIXELS, TOO_LARGE_MESSAGE, convert_to_rgb, scale_to_uint8

# The further images of an MPO or a HEIC are variants of the first, and are not frames.
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_THUMBNAIL_OR_MASK = 0b101  # bits of TIFF's NewSubfileType
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_BIG_ENDIAN_TIFF_SIGNATURES = (b"MM\0*", b"MM\0+")
_DECODING_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    struct.error,
)


def read_image(path: Path) -> np.ndarray:
    """Return a single image as displayed: (height, width, 3) uint8 RGB.

    Raises:
        InputError: If the file is unreadable, or is a stack or an animation (see `read_pages`).
    """
    with _open_reader(path) as reader:
        page_indices = reader.find_pages()
        if len(page_indices) == 1:
            return reader.read_page(page_indices[0])
    raise InputError(
        f"{path}: holds {len(page_indices)} images; save each as a file or pass each as an array "
        "(`lcapose predict` reads them all)"
    )


def count_pages(path: Path) -> int:
    """Return the number of pages of a TIFF stack or frames of an animation; 1 for other images."""
    with suppress(OSError), path.open("rb") as file:  # `_open_reader` reports the error
        if file.read(len(_JPEG_SIGNATURE)) == _JPEG_SIGNATURE:  # faster than parsing its header
            return 1
    with _open_reader(path) as reader:
        return len(reader.find_pages())


def read_pages(path: Path) -> Iterator[tuple[np.ndarray | InputError, float | None]]:
    """Decode a stack or an animation.

    Yields:
        Each page's (height, width, 3) uint8 RGB pixels, or the error that prevents decoding them,
        and its time in seconds, which is None outside an animation.
    """
    with _open_reader(path) as reader:
        time = 0.0
        for frame_index, page_index in enumerate(reader.find_pages()):
            pixels: np.ndarray | InputError
            try:
                with _convert_errors(f"{path}, frame {frame_index}"):
                    pixels = reader.read_page(page_index)
            except InputError as error:
                pixels = error
            duration = reader.get_page_duration()
            yield pixels, None if duration is None else time
            time += duration or 0


def read_image_transform(path: Path) -> DisplayTransform:
    """Return the mapping from stored to displayed pixels, from the header of the first page."""
    with _open_reader(path) as reader:
        return reader.get_transform()


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the displayed (width, height), from the header."""
    return read_image_transform(path).display_size


def read_exif_orientation(path: Path) -> int:
    """Return the EXIF orientation, 1 to 8, that `read_image` applies. 1 changes nothing."""
    return read_image_transform(path).orientation


class _PillowReader:
    """An open image file of any format that Pillow supports."""

    def __init__(self, path: Path, image: ImageFile.ImageFile) -> None:
        self._path = path
        self._image = image

    def close(self) -> None:
        self._image.close()

    def get_transform(self) -> DisplayTransform:
        orientation = self._get_orientation()
        size = self._image.size
        _check_size(size)
        if self._image.format == "TIFF":  # Pillow reports a TIFF's displayed size
            size = orient_size(size, orientation)
        return DisplayTransform.from_orientation(size, orientation)

    def get_page_duration(self) -> float | None:
        """Return the current page's duration in seconds, or None outside an animation."""
        if self._image.format not in _ANIMATED_FORMATS:
            return None
        return self._image.info.get("duration", 0) / 1000

    def find_pages(self) -> list[int]:
        """Return the `seek` positions of the pages, without thumbnails and masks."""
        image = self._image
        _check_size(image.size)
        if image.format in _ANIMATED_FORMATS:
            frame_count = getattr(image, "n_frames", 1)
            # An APNG may start with a default image that is not part of the animation.
            has_default_image = frame_count > 1 and image.info.get("default_image")
            return list(range(1 if has_default_image else 0, frame_count))
        if image.format != "TIFF":
            return [image.tell()]
        page_indices: list[int] = []
        for page_index in count():
            try:
                image.seek(page_index)
            except EOFError:
                break
            except _DECODING_ERRORS:
                return [*page_indices, page_index]  # `read_page` then reports the damage
            if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
                page_indices.append(page_index)
        return page_indices or [0]

    def read_page(self, page_index: int) -> np.ndarray:
        image = self._image
        if page_index != image.tell():
            image.seek(page_index)
        _check_size(image.size)
        if image.format in ("JPEG", "MPO"):
            return _decode_8_bit_image(terminate_jpeg(image))
        if bit_depth.is_high_bit_depth_gray(image):
            return bit_depth.read_high_bit_depth_gray(image)
        if bit_depth.is_high_bit_depth_color(image):
            return bit_depth.read_high_bit_depth_color(image, self._path, self._get_orientation())
        return _decode_8_bit_image(image)

    def _get_orientation(self) -> int:
        return _normalize_orientation(self._image.getexif().get(ExifTags.Base.Orientation))


class _BigEndianTiffReader:
    """An open grey TIFF in a layout that Pillow supports only in little-endian byte order.

    These are 16-bit white-is-zero, which ImageJ writes, and unsigned 32-bit.
    """

    def __init__(self, path: Path) -> None:
        import tifffile

        self._file = tifffile.TiffFile(path)

    def close(self) -> None:
        self._file.close()

    def get_transform(self, page_index: int = 0) -> DisplayTransform:
        page = self._file.pages[page_index].aspage()
        size = (page.imagewidth, page.imagelength)
        _check_size(size)
        orientation = _normalize_orientation(page.tags.valueof("Orientation"))
        return DisplayTransform.from_orientation(size, orientation)

    def get_page_duration(self) -> None:
        return None

    def find_pages(self) -> list[int]:
        subfile_types = [page.aspage().subfiletype for page in self._file.pages]
        return [i for i, bits in enumerate(subfile_types) if not bits & _THUMBNAIL_OR_MASK] or [0]

    def read_page(self, page_index: int) -> np.ndarray:
        orientation = self.get_transform(page_index).orientation
        page = self._file.pages[page_index].aspage()
        if page.ndim != 2 or page.dtype not in (np.uint16, np.uint32):
            raise ValueError(f"unsupported TIFF layout: dtype {page.dtype}, shape {page.shape}")
        gray = scale_to_uint8(page.asarray())
        if page.photometric == bit_depth.WHITE_IS_ZERO:
            gray = 255 - gray
        return orient_pixels(convert_to_rgb(gray), orientation)


@contextmanager
def _open_reader(path: Path) -> Iterator[_PillowReader | _BigEndianTiffReader]:
    """Open an image file. Decoding errors within the block are raised as `InputError`."""
    with _convert_errors(str(path)), closing(_create_reader(path)) as reader:
        yield reader


def _create_reader(path: Path) -> _PillowReader | _BigEndianTiffReader:
    """Choose the reader by the file's content, whatever its suffix."""
    try:
        return _PillowReader(path, Image.open(path))
    except UnidentifiedImageError:
        with path.open("rb") as file:
            signature = file.read(4)
    if signature in _BIG_ENDIAN_TIFF_SIGNATURES:
        return _BigEndianTiffReader(path)
    import pi_heif  # only a HEIC file pays for this import

    pi_heif.register_heif_opener()
    return _PillowReader(path, Image.open(path))


@contextmanager
def _convert_errors(name: str) -> Iterator[None]:
    """Raise the decoders' exceptions as an `InputError` that starts with `name`."""
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"{name}: {TOO_LARGE_MESSAGE}") from None
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except _DECODING_ERRORS as error:
        raise InputError(f"{name}: not a readable image ({str(error).strip()})") from None


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError


def _normalize_orientation(value: int | None) -> int:
    """Return an EXIF orientation, or 1 if it is missing or invalid."""
    return int(value) if value is not None and value in range(1, 9) else 1


def _decode_8_bit_image(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return convert_to_rgb(np.asarray(image if image.mode == mode else image.convert(mode)))
