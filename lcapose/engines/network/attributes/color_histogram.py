"""A color histogram as features, since DINOv2 was trained to be nearly invariant to color."""

import cv2
import numpy as np

_BIN_COUNTS = (6, 8, 8)  # of luma and the two chroma axes; as many bins as a block has channels
_MAX_CHROMA = 60  # a greater distance from gray falls into the outermost bin


def compute_color_histogram(colors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the square root of a trilinearly interpolated YCrCb histogram.

    Chroma bins are narrower near gray, where most clothes are.

    Args:
        colors: Shape (n, 3); uint8 RGB.
        weights: Shape (n,); not all 0.

    Returns:
        Shape (384,), with unit L2 norm.
    """
    luma, *chroma = cv2.cvtColor(colors[None], cv2.COLOR_RGB2YCrCb)[0].T.astype(np.float32)
    offsets = (np.array(chroma) - 128) / _MAX_CHROMA
    compressed = np.sign(offsets) * np.sqrt(np.abs(offsets).clip(0, 1))
    luma_weights, red_weights, blue_weights = (
        np.maximum(1 - np.abs(positions[:, None] * (count - 1) - np.arange(count)), 0)
        for positions, count in zip([luma / 255, *(compressed + 1) / 2], _BIN_COUNTS, strict=True)
    )
    chroma_weights = (red_weights[:, :, None] * blue_weights[:, None]).reshape(len(colors), -1)
    histogram = (luma_weights.T * weights) @ chroma_weights
    return np.sqrt(histogram.ravel() / weights.sum())
