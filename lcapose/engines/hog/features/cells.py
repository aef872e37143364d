"""The features that part templates are applied to: HOG and color channels, as 7-bit integers.

Four channels share an int32 word, which is the operand of the processor's byte dot product.
"""

from functools import cache

import numpy as np
from numpy import float32 as f32

from lcapose.engines.hog.features.hog import compute_hog_grid
from lcapose.runtime.jit import kernel

MAX_BYTE = 127
HOG_CHANNEL_COUNT = 32  # 31 HOG channels and OUTSIDE_CHANNEL
COLOR_CHANNEL_COUNT = 4
OUTSIDE_CHANNEL = 31  # MAX_BYTE in cells outside the image, and else 0
# Each channel's value that is stored as MAX_BYTE.
CHANNEL_RANGES = np.array([0.4] * 27 + [0.72] * 4 + [1.0] + [1.0] * COLOR_CHANNEL_COUNT, f32)
_QUANTIZATION_SCALES = MAX_BYTE / CHANNEL_RANGES
# For each skin-like hue: mean redness, its standard deviation, and mean yellowness.
_SKIN_HUES = [(0.06, 0.025, 0.03), (0.12, 0.035, 0.05), (0.21, 0.05, 0.07)]
_YELLOWNESS_DEVIATION = 0.045


def compute_cell_grid(
    pixels: np.ndarray,
    cell_size: int,
    channel_count: int,
    inside_mask: np.ndarray,
    origin: tuple[int, int],
) -> np.ndarray:
    """Compute an image's quantized cell features.

    Args:
        pixels: Shape (height, width, 3), uint8 RGB.
        cell_size: A cell's side in pixels.
        channel_count: 32, or 36 to include the color channels.
        inside_mask: Shape (row_count, column_count), uint8; 1 for the cells that show the image.
            The others get only OUTSIDE_CHANNEL.
        origin: The row and column of the image's first cell in the grid.

    Returns:
        Shape (channel_count // 4, row_count, column_count), int32 words of four channels.
    """
    features = compute_hog_grid(pixels, cell_size, inside_mask.shape, origin)
    words = np.empty((channel_count // 4, *inside_mask.shape), np.int32)
    _pack_channels(
        features.reshape(len(features), -1),
        _QUANTIZATION_SCALES,
        inside_mask.reshape(-1),
        words.reshape(len(words), -1),
    )
    if channel_count > HOG_CHANNEL_COUNT:
        _look_up_colors(pixels, cell_size, _get_color_table(), inside_mask, *origin, words[-1])
    return words


@cache
def _get_color_table() -> np.ndarray:
    """Return the word of color channels at [r // 8, g // 8, b // 8]: three hues and brightness.

    The hues are measured in chromaticity, which varies little with skin tone and illumination.
    """
    red, green, blue = np.meshgrid(*[np.arange(32) * 8 + 4.0] * 3, indexing="ij")
    total = red + green + blue + 12
    redness = (red - green) / total
    yellowness = (green - blue) / total
    channels = []
    for mean_redness, redness_deviation, mean_yellowness in _SKIN_HUES:
        redness_error = (redness - mean_redness) / redness_deviation
        yellowness_error = (yellowness - mean_yellowness) / _YELLOWNESS_DEVIATION
        channels.append(np.exp(-0.5 * (redness_error**2 + yellowness_error**2)))
    table = np.stack([*channels, 0.5 * np.sqrt(total / 777)], -1)
    return np.rint(table * MAX_BYTE).astype(np.uint8).view(np.int32)[..., 0]


@kernel
def _pack_channels(
    features: np.ndarray, scales: np.ndarray, inside_mask: np.ndarray, output: np.ndarray
) -> None:
    """Quantize `features`, of shape (31, cell_count), into the bytes of `output`."""
    for word_index in range(len(output)):
        words = output[word_index]
        for i in range(len(words)):
            words[i] = 0
    for channel in range(OUTSIDE_CHANNEL):
        values = features[channel]
        words = output[channel // 4]
        scale = scales[channel]
        shift = np.int32(8 * (channel % 4))
        for i in range(len(values)):
            byte = np.int32(min(values[i] * scale + f32(0.5), f32(MAX_BYTE)))
            words[i] |= (byte << shift) * inside_mask[i]
    words = output[OUTSIDE_CHANNEL // 4]
    for i in range(len(words)):
        words[i] |= (MAX_BYTE << 8 * (OUTSIDE_CHANNEL % 4)) * (1 - inside_mask[i])


@kernel
def _look_up_colors(
    pixels: np.ndarray,
    cell_size: int,
    color_table: np.ndarray,
    inside_mask: np.ndarray,
    top: int,
    left: int,
    output: np.ndarray,
) -> None:
    """Write each cell's entry of `color_table`, for the mean color of its odd rows and columns."""
    scale = f32(1 / (8 * (cell_size // 2) ** 2))
    for row in range(len(pixels) // cell_size):
        for column in range(pixels.shape[1] // cell_size):
            if inside_mask[top + row, left + column]:
                red = green = blue = 0
                for y in range(row * cell_size + 1, (row + 1) * cell_size, 2):
                    for x in range(column * cell_size + 1, (column + 1) * cell_size, 2):
                        red += pixels[np.uint64(y), np.uint64(x), 0]
                        green += pixels[np.uint64(y), np.uint64(x), 1]
                        blue += pixels[np.uint64(y), np.uint64(x), 2]
                index = int(f32(red) * scale), int(f32(green) * scale), int(f32(blue) * scale)
                output[top + row, left + column] = color_table[index]
