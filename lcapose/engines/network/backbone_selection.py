"""Tell the frames of a few cameras from a collection of unrelated photos.

The compact backbone is about as accurate as DINOv2 on scenes that it was trained on, but it
knows less about subjects in new ones.
"""

from collections.abc import Iterable

import cv2
import numpy as np

_THUMBNAIL_SIZE = (32, 32)
_BACKGROUND_SIGMA = 4  # thumbnail pixels; a gradient such as that from sky to ground is removed
_MIN_SCENE_CORRELATION = 0.4  # photo collections have 0.1 to 0.3, fixed cameras 0.55 to 0.95
_MAX_BACKGROUND_DIFFERENCE = 4  # gray levels; a plain background gives no correlation


def has_repeated_scenes(images: Iterable[np.ndarray]) -> bool:
    """Return whether most of `images` show the same scene as another of them.

    Two images do if their thumbnails correlate, or are nearly equal in half of their pixels.

    Args:
        images: Each of shape (height, width, 3), uint8 RGB.
    """
    thumbnails = np.array([_create_thumbnail(pixels) for pixels in images])
    details = np.array([_extract_detail(thumbnail) for thumbnail in thumbnails])
    differences = np.array(
        [np.median(np.abs(thumbnails - thumbnail), axis=(1, 2)) for thumbnail in thumbnails]
    )
    is_same_scene = details @ details.T > _MIN_SCENE_CORRELATION
    is_same_scene |= differences < _MAX_BACKGROUND_DIFFERENCE
    np.fill_diagonal(is_same_scene, False)
    return bool(is_same_scene.any(axis=1).mean() > 0.5)


def _create_thumbnail(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).mean(axis=2)


def _extract_detail(thumbnail: np.ndarray) -> np.ndarray:
    """Return the high-pass filtered `thumbnail` as a unit vector."""
    detail = (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), _BACKGROUND_SIGMA)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-6)
