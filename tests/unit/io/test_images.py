"""Decoding images, stacks and animations."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin
from skimage import data

from lcapose.errors import InputError
from lcapose.io.frames import estimate_frame_count, read_frames
from lcapose.io.images import (
    read_exif_orientation,
    read_image,
    read_image_size,
    read_image_transform,
)
from lcapose.io.pixels import convert_to_rgb
from tests.support.media import TEST_CARD, create_exif, sample_corners
from tests.support.project import FIXTURES

RGB = data.astronaut()[::4, :400:4].copy()
GRAY = np.array(Image.fromarray(RGB).convert("L"))
GRAY_RGB = np.dstack([GRAY] * 3)


def increase_bit_depth(pixels, bits, dtype="u2"):
    return (pixels / 255 * (2**bits - 1)).round().astype(dtype)


@pytest.mark.parametrize("name", ["a.jpg", "写真.PNG", "a.gif", "a.webp", "a.bmp", "a.tif"])
def test_an_ordinary_image_has_pillows_pixels(tmp_path, name):
    Image.fromarray(RGB).save(path := tmp_path / name)
    assert_array_equal(read_image(path), Image.open(path).convert("RGB"))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("pixels", [GRAY, RGB], ids=["grey", "colour"])
def test_16_bit_data_is_scaled_by_the_bits_it_uses(tmp_path, pixels, bits):
    high_depth = increase_bit_depth(pixels, bits)
    expected = RGB if pixels is RGB else GRAY_RGB
    assert_array_equal(convert_to_rgb(high_depth), expected)
    assert_array_equal(convert_to_rgb(high_depth.astype(">u2")), expected)
    for name in ("a.png", "a.tif", "a.pnm"):
        cv2.imwrite(str(tmp_path / name), high_depth[..., ::-1] if pixels is RGB else high_depth)
        assert_array_equal(read_image(tmp_path / name), expected)


def test_a_hot_pixel_does_not_darken_12_bit_data():
    high_depth = increase_bit_depth(GRAY, 12)
    high_depth[0, 0] = 65535
    expected = GRAY_RGB.copy()
    expected[0, 0] = 255
    assert_array_equal(convert_to_rgb(high_depth), expected)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (255 - GRAY, {"photometric": "miniswhite"}),
        (increase_bit_depth(255 - GRAY, 16), {"photometric": "miniswhite"}),
        (increase_bit_depth(255 - GRAY, 12), {"photometric": "miniswhite"}),
        (increase_bit_depth(255 - GRAY, 16), {"photometric": "miniswhite", "byteorder": ">"}),
        (increase_bit_depth(GRAY, 12), {"byteorder": ">"}),
        (increase_bit_depth(GRAY, 32, "u4"), {}),
        (increase_bit_depth(GRAY, 32, "u4"), {"byteorder": ">"}),
        (increase_bit_depth(GRAY, 24, "u4"), {}),
        (increase_bit_depth(GRAY, 31, "i4"), {}),
        (increase_bit_depth(GRAY, 15, "i2"), {}),
        (increase_bit_depth(GRAY, 16, "i4") - 2**15, {}),
        ((increase_bit_depth(GRAY, 16, "i4") - 2**15).astype("i2"), {}),
        ((GRAY / 255).astype("f4"), {}),
    ],
)
def test_gray_tiff_layouts_are_scaled_to_8_bits(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    assert_array_equal(read_image(tmp_path / "a.tif"), GRAY_RGB)


def test_a_16_bit_tiff_with_a_plane_for_each_colour_is_refused(tmp_path):
    planes = increase_bit_depth(RGB, 12).transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match="separate planes"):
        read_image(tmp_path / "a.tif")


def test_floats_of_unknown_range_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GRAY.astype("f4"))
    with pytest.raises(InputError, match="not within 0 to 1"):
        read_image(tmp_path / "a.tif")


def test_transparent_pixels_are_white(tmp_path):
    alpha = np.full(GRAY.shape, 255, np.uint8)
    alpha[:, 50:] = 0
    rgba = np.dstack([RGB, alpha])
    is_transparent = alpha[..., None] == 0
    Image.fromarray(rgba).save(tmp_path / "rgba.png")
    Image.fromarray(rgba).save(tmp_path / "rgba.tif")
    cv2.imwrite(str(tmp_path / "high_depth.png"), increase_bit_depth(rgba, 16)[..., [2, 1, 0, 3]])
    tifffile.imwrite(tmp_path / "high_depth.tif", increase_bit_depth(rgba, 16))
    for pixels in [
        *map(read_image, tmp_path.iterdir()),
        convert_to_rgb(rgba),
        convert_to_rgb(increase_bit_depth(rgba, 12)),
    ]:
        assert_array_equal(pixels, np.where(is_transparent, 255, RGB))
    Image.fromarray(np.dstack([GRAY, alpha])).save(tmp_path / "la.png")
    assert_array_equal(read_image(tmp_path / "la.png"), np.where(is_transparent, 255, GRAY_RGB))
    assert_array_equal(
        convert_to_rgb(np.array([[[0, 100, 255, 51]]], np.uint8)), [[[204, 224, 255]]]
    )


@pytest.mark.parametrize("name", ["P.png", "P.gif", "L.png", "RGB.png", "high_depth.png"])
def test_a_transparent_colour_is_white(tmp_path, name):
    image = Image.fromarray(increase_bit_depth(GRAY, 16) if name == "high_depth.png" else GRAY)
    mode = name.split(".")[0]
    image = image if mode == "high_depth" else image.convert(mode)
    image.save(tmp_path / name, transparency=(0, 0, 0) if mode == "RGB" else 0)
    assert_array_equal(read_image(tmp_path / name), np.where(GRAY_RGB == 0, 255, GRAY_RGB))


@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_applied(tmp_path, orientation):
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=create_exif(orientation))
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    if is_valid := 1 <= orientation <= 8:
        for name, pixels in (("a.tif", RGB), ("high_depth.tif", increase_bit_depth(RGB, 12))):
            tifffile.imwrite(tmp_path / name, pixels, extratags=[(274, "H", 1, orientation)])
    for path in tmp_path.iterdir():
        assert_array_equal(read_image(path), expected)
        assert read_image_size(path) == expected.size
        assert read_exif_orientation(path) == (orientation if is_valid else 1)


def test_a_16_bit_colour_png_has_its_orientation_applied(tmp_path):
    png = cv2.imencode(".png", increase_bit_depth(RGB, 12)[..., ::-1])[1].tobytes()
    with (path := tmp_path / "a.png").open("wb") as file:
        file.write(png[:33])  # the signature and the header
        PngImagePlugin.putchunk(file, b"eXIf", create_exif(6).tobytes()[6:])
        file.write(png[33:])
    assert_array_equal(read_image(path), np.rot90(RGB, -1))


@pytest.mark.parametrize("name", ["phone.HEIC", "misnamed.jpg"])
def test_a_heic_file_is_one_upright_image(tmp_path, name):
    """The fixture is TEST_CARD, stored rotated and with a thumbnail."""
    (path := tmp_path / name).write_bytes((FIXTURES / "rotated.heic").read_bytes())
    (frame,) = read_frames(path)
    assert frame.index is None
    assert read_image_size(path) == (96, 64)
    np.testing.assert_allclose(
        sample_corners(frame.read_pixels()), sample_corners(TEST_CARD), atol=8
    )


JPEG_OPTIONS = [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_blocks": 4}]


def write_jpeg(path, options):
    """Write RGB with a complete JPEG in its comment, like an EXIF thumbnail; return the bytes."""
    thumbnail = io.BytesIO()
    Image.fromarray(TEST_CARD).save(thumbnail, "JPEG")
    Image.fromarray(RGB).save(path, comment=thumbnail.getvalue(), exif=create_exif(6), **options)
    return path.read_bytes()


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_jpeg_with_all_its_scan_data_is_read(tmp_path, options):
    path = tmp_path / "a.jpg"
    content = write_jpeg(path, options)
    expected = read_image(path)
    for variant in (
        content + bytes(999),
        content + b"\0\0\0\x18ftypmp42 a motion photo\0",
        content[:-1],
        content[:-2],
        content[:-2] + bytes(999),
    ):
        path.write_bytes(variant)
        assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_truncated_jpeg_is_refused(tmp_path, options):
    path = tmp_path / "a.jpg"
    content = write_jpeg(path, options)
    variants = [content[:-1500] + bytes(50_000), content[:-1500], content[:-20]]
    if "restart_marker_blocks" in options:
        variants.append(content[: content.rindex(b"\xff\xd3")])
    for variant in variants:
        path.write_bytes(variant)
        with pytest.raises(InputError, match=r"a\.jpg: not a readable image"):
            read_image(path)


def test_big_endian_white_is_zero_stack_is_read(tmp_path):
    path = tmp_path / "a.tif"
    pages = np.stack([GRAY, GRAY[::-1]])
    tifffile.imwrite(
        path,
        increase_bit_depth(255 - pages, 16),
        photometric="miniswhite",
        byteorder=">",
        extratags=[(274, "H", 1, 6)],
    )
    for frame, page in zip(read_frames(path), pages, strict=True):
        assert_array_equal(frame.pixels[..., 0], np.rot90(page, -1))
        assert frame.transform.stored_size == GRAY.shape[::-1]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_transform_maps_a_stored_pixel_to_its_displayed_position(tmp_path, orientation):
    stored = np.zeros((20, 30, 3), np.uint8)
    stored[3, 7] = 255
    path = tmp_path / "a.png"
    Image.fromarray(stored).save(path, exif=create_exif(orientation))
    displayed = read_image(path)
    displayed_point = np.argwhere(displayed[..., 0])[0, ::-1] + 0.5
    transform = read_image_transform(path)
    assert_array_equal(transform.to_display(np.array([7.5, 3.5])), displayed_point)
    assert_array_equal(transform.to_stored(displayed_point), [7.5, 3.5])
    assert_array_equal(transform.to_display_pixels(stored), displayed)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp", "a.png"])
def test_every_page_of_a_stack_is_a_frame(tmp_path, name):
    pages = [TEST_CARD, TEST_CARD[::-1], TEST_CARD[:, ::-1]]
    first, *others = map(Image.fromarray, pages)
    path = tmp_path / name
    first.save(path, save_all=True, append_images=others, duration=[100, 250, 40], lossless=True)
    frames = list(read_frames(path))
    assert_array_equal([frame.read_pixels() for frame in frames], pages)
    assert [frame.index for frame in frames] == [0, 1, 2]
    assert estimate_frame_count(path) == 3
    assert [frame.time for frame in frames] == ([None] * 3 if name == "a.tif" else [0, 0.1, 0.35])
    with pytest.raises(InputError, match="holds 3 images"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mixed_stack_is_read_up_to_its_truncation(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for page in (
            GRAY,
            increase_bit_depth(TEST_CARD, 12),
            increase_bit_depth(GRAY, 10),
            RGB,
            RGB,
        ):
            file.write(page)
    for frame, page in zip(
        read_frames(path), (GRAY_RGB, TEST_CARD, GRAY_RGB, RGB, RGB), strict=True
    ):
        assert_array_equal(frame.read_pixels(), page)
    path.write_bytes(path.read_bytes()[: -RGB.size * 3 // 2])
    frames = list(read_frames(path))
    assert [frame.index for frame in frames[:3]] == [0, 1, 2]
    assert "frame 3: not a readable image" in str(frames[3])


def test_thumbnails_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB[::4, ::4], subfiletype=1)
        file.write(RGB)
        file.write(RGB[::2, ::2], subfiletype=1)
    assert_array_equal(read_image(tmp_path / "a.tif"), RGB)
    depth_map = Image.fromarray(GRAY)
    Image.fromarray(TEST_CARD).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[depth_map]
    )
    (frame,) = read_frames(tmp_path / "a.jpg")
    np.testing.assert_allclose(
        sample_corners(frame.read_pixels()), sample_corners(TEST_CARD), atol=8
    )
