import numpy as np
import pytest

from lcapose.engines.image_pyramid import ImagePyramid


@pytest.mark.parametrize("scale", [0.5, 1.0, 3.0, 8.0])
def test_warp_samples_the_point_that_the_transform_gives(scale):
    y, x = np.mgrid[:256, :256]
    image = ImagePyramid(np.dstack([x, y, x]).astype(np.uint8))
    warped = image.warp_affine(np.array([[0, -scale, 200], [scale, 0, 40]]), width=8, height=8)
    expected = (199.5 - 3.5 * scale, 39.5 + 5.5 * scale)
    np.testing.assert_allclose(warped[3, 5, :2], expected, atol=1.6)


@pytest.mark.parametrize(("border_value", "expected"), [(None, 200), (0, 0), (128, 128)])
def test_warp_fills_the_region_outside_the_image(border_value, expected):
    image = ImagePyramid(np.full((4, 4, 3), 200, np.uint8))
    warped = image.warp_affine(np.eye(2, 3), width=8, height=4, border_value=border_value)
    assert (warped[:, :4] == 200).all()
    assert (warped[:, 4:] == expected).all()


@pytest.mark.parametrize(("max_factor", "expected"), [(0.3, 1), (1.8, 1), (2, 2), (5, 4), (99, 8)])
def test_downsampling_stops_at_the_maximum_factor_or_at_one_pixel(max_factor, expected):
    pixels, factor = ImagePyramid(np.zeros((9, 21, 3), np.uint8)).get_downsampled(max_factor)
    assert factor == expected
    assert pixels.shape == (9 // expected, 21 // expected, 3)
