import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose.engines.hog.features.cells import (
    CHANNEL_RANGES,
    MAX_BYTE,
    OUTSIDE_CHANNEL,
    compute_cell_grid,
)
from lcapose.engines.hog.features.hog import compute_hog, compute_hog_grid, count_cells
from tests.support.mixture import unpack_cells
from tests.support.synthetic import create_noise_image


def compute_naive_histograms(pixels, cell_size):
    height, width = pixels.shape[:2]
    row_count = count_cells(height, cell_size)
    column_count = count_cells(width, cell_size)
    histograms = np.zeros((row_count + 2, column_count + 2, 18))
    pixels = pixels.astype(float)
    for y, x in np.ndindex(row_count * cell_size - 2, column_count * cell_size - 2):
        source_y = min(y + 1, height - 2)
        source_x = min(x + 1, width - 2)
        dx = pixels[source_y, source_x + 1] - pixels[source_y, source_x - 1]
        dy = pixels[source_y + 1, source_x] - pixels[source_y - 1, source_x]
        channel = np.argmax(dx**2 + dy**2)
        bin_index = round(np.degrees(np.arctan2(dy[channel], dx[channel])) / 20 - 1e-9) % 18
        position = (np.array([y, x]) + 1.5) / cell_size + 0.5
        row, column = position.astype(int)
        y_fraction, x_fraction = position % 1
        weights = np.outer([1 - y_fraction, y_fraction], [1 - x_fraction, x_fraction])
        magnitude = np.hypot(dx, dy).max()
        histograms[row : row + 2, column : column + 2, bin_index] += weights * magnitude
    return histograms[1:-1, 1:-1]


def compute_naive_hog(pixels, cell_size):
    signed = compute_naive_histograms(pixels, cell_size)
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.square(unsigned).sum(2)
    features = np.zeros((signed.shape[0] - 2, signed.shape[1] - 2, 31))
    for y, x in np.ndindex(features.shape[:2]):
        histogram = np.concatenate([signed[y + 1, x + 1], unsigned[y + 1, x + 1]])
        for block, (top, left) in enumerate([(y + 1, x + 1), (y, x + 1), (y + 1, x), (y, x)]):
            norm = np.sqrt(energy[top : top + 2, left : left + 2].sum() + 1e-4)
            clipped = np.minimum(histogram / norm, 0.2)
            features[y, x, :27] += clipped / 2
            features[y, x, 27 + block] = 0.2357 * clipped[:18].sum()
    return features


@given(st.integers(18, 40), st.integers(18, 40), st.sampled_from([4, 5, 6]), st.integers(0, 99))
def test_hog_equals_the_naive_implementation(height, width, cell_size, seed):
    pixels = create_noise_image(np.random.default_rng(seed), height, width)
    expected = compute_naive_hog(pixels, cell_size)
    np.testing.assert_allclose(compute_hog(pixels, cell_size), expected, atol=1e-5)


@pytest.mark.parametrize("cell_size", [4, 8])
def test_hog_equals_the_reference_implementation(reference_dir, cell_size):
    reference = np.load(reference_dir / "hog.npz")
    expected = reference[f"hog_cell{cell_size}"][..., :31]
    np.testing.assert_allclose(compute_hog(reference["image_rgb"], cell_size), expected, atol=1e-6)


def test_uniform_image_has_zero_features():
    assert not compute_hog(np.full((30, 30, 3), 77, np.uint8), cell_size=4).any()


def test_tile_does_not_depend_on_adjacent_tiles():
    rng = np.random.default_rng(0)
    center_tile = create_noise_image(rng, 32, 24)
    center_features = []
    for _ in range(2):
        tiles = [create_noise_image(rng, 32, 24), center_tile, create_noise_image(rng, 32, 24)]
        grid = compute_hog_grid(np.hstack(tiles), cell_size=4, grid_shape=(8, 18), tile_width=24)
        center_features.append(grid[:, 1:-1, 7:11])
    np.testing.assert_array_equal(*center_features)


def test_cell_grid_quantizes_hog_and_marks_cells_outside_the_image():
    pixels = create_noise_image(np.random.default_rng(0), 32, 40)
    inside_mask = np.pad(np.ones((6, 8), np.uint8), 1)
    words = compute_cell_grid(
        pixels, cell_size=4, channel_count=36, inside_mask=inside_mask, origin=(0, 0)
    )
    cells = unpack_cells(words)
    expected = compute_hog(pixels, cell_size=4) * MAX_BYTE / CHANNEL_RANGES[:31]
    assert np.abs(cells[1:-1, 1:-1, :31] - expected).max() < 0.501
    assert (cells[..., OUTSIDE_CHANNEL] == MAX_BYTE * (1 - inside_mask)).all()
    assert cells[1:-1, 1:-1, 35].all()
    assert not np.delete(cells[0], OUTSIDE_CHANNEL, 1).any()
