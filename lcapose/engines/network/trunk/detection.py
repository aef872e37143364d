"""Search an image for subjects at as many scales as it needs.

A level is an octave of resolution. Level 0 has the token size of training, in pixels, so it suits
a cropped or padded image; level 1 has tokens of twice that size.
"""

import math

import numpy as np

from lcapose.engines.base import EngineOptions
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.detection import decode_window_boxes
from lcapose.engines.network.network import Network
from lcapose.engines.network.transforms import DetectionScale, TokenGrid, Window
from lcapose.engines.network.trunk.backbone import TRUNK_PATCH_SIZE, load_trunk
from lcapose.structures.geometry import compute_extent

_CONFIDENT_SCORE = 0.5
_COARSER_LEVEL_COUNT = 2  # beyond the first level
_MAX_LEVEL_TOKENS = 8192
_SUBJECT_SIZE_RANGE = (0.65, 1.6)  # that one level covers, relative to its typical subject


def propose_boxes(
    network: Network, image: ImagePyramid, options: EngineOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Run the detection head at one or more levels, without non-maximum suppression.

    The search starts at level 0, or at the level of a resized training image if that is coarser.
    It continues to both neighboring levels if a level has no confident box, and to one of them if
    such a box is small or large.

    Returns:
        The boxes in pixels, of shape (n, 4), and their scores, of shape (n,).
    """
    scale = network.geometry.scale
    assert scale is not None
    pending, all_levels = _list_levels(scale, image, options.min_size_fraction)
    if options.exhaustive:
        pending = set(all_levels)
    results = {}
    while pending:
        level = pending.pop()
        boxes, scores = _search_level(network, image, scale.token_size * 2.0**level)
        results[level] = (boxes, scores)
        confident_boxes = boxes[scores > _CONFIDENT_SCORE].reshape(-1, 2, 2)
        sizes = compute_extent(confident_boxes) / (scale.subject_size * 2.0**level)
        if not len(sizes) or sizes.min() < _SUBJECT_SIZE_RANGE[0]:
            pending.add(level - 1)
        if not len(sizes) or sizes.max() > _SUBJECT_SIZE_RANGE[1]:
            pending.add(level + 1)
        pending &= all_levels - results.keys()
    level_boxes, level_scores = zip(*(results[level] for level in sorted(results)), strict=True)
    return np.concatenate(level_boxes), np.concatenate(level_scores)


def _list_levels(
    scale: DetectionScale, image: ImagePyramid, min_size_fraction: float | None
) -> tuple[set[int], set[int]]:
    """Return the levels that are always searched, and all that may be."""
    resized_token_size = scale.get_token_size(image.width, image.height)
    resized_level = round(math.log2(resized_token_size / scale.token_size))
    first_level = max(resized_level, 0)
    required_level = first_level
    if min_size_fraction:
        min_size = min_size_fraction * min(image.width, image.height)
        required_level = min(round(math.log2(min_size / scale.subject_size)), first_level)
    min_token_size = math.sqrt(image.width * image.height / _MAX_LEVEL_TOKENS)
    affordable_level = min(math.ceil(math.log2(min_token_size / scale.token_size)), first_level)
    min_level = max(min(resized_level - 1, -1, required_level), affordable_level)
    all_levels = set(range(min_level, first_level + _COARSER_LEVEL_COUNT + 1))
    return all_levels & set(range(required_level, first_level + 1)), all_levels


def _search_level(
    network: Network, image: ImagePyramid, token_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes whose center is in `image`, and their scores, for one `token_size`."""
    image_size = np.array([image.width, image.height])
    grid_size = np.maximum(np.ceil(image_size / token_size), network.geometry.full_image_grid.size)
    window = Window(TokenGrid(*grid_size.astype(int).tolist()), image_size / 2, token_size)
    tokens = load_trunk().compute_detection_tokens(window.extract_pixels(image, TRUNK_PATCH_SIZE))
    boxes, scores = decode_window_boxes(network.detection_head, window, tokens.astype(np.float32))
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_inside = (np.abs(centers - window.center) < window.center + token_size).all(axis=1)
    return boxes[is_inside], scores[is_inside]
