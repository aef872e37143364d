"""Draw poses and HOG templates. Coordinates are pixels, with the first pixel's centre at 0.5."""

from collections.abc import Sequence

import cv2
import numpy as np

from lcapose.reporting.captions import draw_captions
from lcapose.structures.geometry import compute_bounding_box, compute_extent, compute_norm
from lcapose.structures.instance import Person
from lcapose.structures.skeleton import Skeleton

CORRECT_COLOR = (0, 220, 90)  # RGB
ERROR_COLOR = (255, 30, 30)
MIN_DRAWN_CONFIDENCE = 0.1  # for models whose confidence predicts a joint's visibility

_PALETTE = [
    (255, 214, 0),
    (0, 200, 255),
    (255, 90, 200),
    (120, 255, 60),
    (255, 140, 0),
    (150, 130, 255),
]
_WHITE = (255, 255, 255)
_THUMBNAIL_HEIGHT = 200  # pixels
_BOX_EXPANSION = np.array([-1, -1, 1, 1])  # the outward direction of left, top, right and bottom
_HOG_ORIENTATION_COUNT = 9


def draw_overlay(
    pixels: np.ndarray, skeleton: Skeleton, people: Sequence[Person], min_confidence: float = 0
) -> np.ndarray:
    """Draw each person's sticks, joints, score and known attributes on a copy of an image.

    A caption has an opaque background, and is joined to its person by a line. A tracked person, or
    one of several, has one colour for sticks and caption. Otherwise each stick has its own.

    Args:
        pixels: (height, width, 3) uint8 RGB.
        skeleton: The skeleton of `people`.
        people: The predictions.
        min_confidence: Joints below it are omitted, and so are the sticks that end at them.

    Returns:
        (height, width, 3) uint8 BGR.
    """
    canvas = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    color_indices = [(person.track or rank) - 1 for rank, person in enumerate(people, 1)]
    for person, color_index in zip(people, color_indices, strict=True):
        has_one_color = person.track or len(people) > 1
        thickness = max(round(float(compute_extent(person.joints)) / 70), 1)
        hidden_weights = skeleton.stick_end_weights @ (person.confidence < min_confidence)
        for stick_index, (start, end) in enumerate(skeleton.compute_stick_ends(person.joints)):
            if (hidden_weights[stick_index] > 0.99).any():
                continue
            color = get_bgr_color(color_index if has_one_color else stick_index)
            cv2.line(canvas, _to_pixel(start), _to_pixel(end), color, thickness, cv2.LINE_AA)
        for joint in person.joints[~person.outside & (person.confidence >= min_confidence)]:
            cv2.circle(canvas, _to_pixel(joint), thickness + 1, _WHITE, cv2.FILLED, cv2.LINE_AA)
    colors = [get_bgr_color(color_index) for color_index in color_indices]
    draw_captions(canvas, people, colors, min_confidence)
    return canvas


def draw_keypoint_errors(pixels: np.ndarray, labels: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return an RGB thumbnail of a subject, with a line from each label to its prediction.

    Args:
        pixels: (height, width, 3) uint8 RGB.
        labels: (joint_count, 2); NaN where a joint is not labelled.
        joints: (joint_count, 2) predictions.
    """
    is_labeled = ~np.isnan(labels[:, 0])
    canvas, origin, scale = _crop_thumbnail(pixels, np.concatenate([labels, joints[is_labeled]]))
    for label, joint in (np.stack([labels, joints], axis=1)[is_labeled] - origin) * scale:
        cv2.circle(canvas, _to_pixel(label), 4, CORRECT_COLOR, 1, cv2.LINE_AA)
        cv2.line(canvas, _to_pixel(label), _to_pixel(joint), ERROR_COLOR, 1, cv2.LINE_AA)
        cv2.circle(canvas, _to_pixel(joint), 2, ERROR_COLOR, cv2.FILLED, cv2.LINE_AA)
    return canvas


def draw_thumbnail(
    pixels: np.ndarray,
    points: np.ndarray,
    skeleton: Skeleton,
    joints: np.ndarray | None = None,
    is_wrong: np.ndarray | None = None,
) -> np.ndarray:
    """Return an RGB thumbnail, with the sticks as oriented boxes if `joints` is given.

    Args:
        pixels: (height, width, 3) uint8 RGB.
        points: (n, 2) points that the thumbnail must contain.
        skeleton: The skeleton of `joints`.
        joints: (joint_count, 2) predictions.
        is_wrong: (stick_count,) booleans that select each stick's colour; required with `joints`.
    """
    canvas, origin, scale = _crop_thumbnail(pixels, points)
    if joints is None or is_wrong is None:
        return canvas
    stick_ends = (skeleton.compute_stick_ends(joints) - origin) * scale
    median_length = np.median(compute_norm(stick_ends[:, 1] - stick_ends[:, 0]))
    for index in np.argsort(is_wrong, kind="stable"):  # wrong sticks are drawn on top
        start, end = stick_ends[index]
        offset = (end - start)[::-1] * (1, -1) / max(float(compute_norm(end - start)), 1e-6)
        offset *= 0.16 * median_length * skeleton.sticks[index].width
        corners = (start - offset, start + offset, end + offset, end - offset)
        outline = np.array([_to_pixel(corner) for corner in corners])
        color = ERROR_COLOR if is_wrong[index] else CORRECT_COLOR
        cv2.polylines(canvas, [outline], True, color, 2, cv2.LINE_AA)
    return canvas


def draw_hog_templates(filters: np.ndarray, cell_size: int = 9) -> np.ndarray:
    """Return a uint8 grey image of the filters' positive orientation weights.

    Args:
        filters: Shape (part_count, type_count, 5, 5, channels). Parts become columns.
        cell_size: The side of a HOG cell in the image, in pixels.
    """
    glyphs = np.zeros((_HOG_ORIENTATION_COUNT, cell_size, cell_size), np.uint8)
    center = cell_size / 2
    for orientation, glyph in enumerate(glyphs):
        angle = np.radians(20 * orientation + 90)  # an edge is perpendicular to its gradient
        offset = (center - 0.5) * np.array([np.cos(angle), np.sin(angle)])
        start = _to_pixel(center - offset)
        end = _to_pixel(center + offset)
        cv2.line(glyph, start, end, (255,), 1, cv2.LINE_AA)
    # Two signed channels and one unsigned channel share each orientation.
    channels = filters[..., : 3 * _HOG_ORIENTATION_COUNT].reshape(*filters.shape[:4], 3, -1)
    weights = np.maximum(channels.sum(axis=4), 0)
    tiles = np.einsum("ptyxd,dij->tyipxj", weights, glyphs.astype(np.float32))
    part_count, type_count, filter_size = filters.shape[:3]
    tiles = tiles.reshape(type_count, filter_size * cell_size, part_count, -1)
    tiles = np.pad(tiles, [(0, 0), (2, 2), (0, 0), (2, 2)])
    sheet = tiles.reshape(type_count * tiles.shape[1], -1)
    return (255 * (sheet / max(np.quantile(sheet, 0.998), 1e-9)).clip(0, 1)).astype(np.uint8)


def _to_pixel(point: np.ndarray) -> tuple[int, int]:
    """Convert x and y to OpenCV's integer coordinates."""
    return round(point[0] - 0.5), round(point[1] - 0.5)


def get_bgr_color(index: int) -> tuple[int, int, int]:
    """Return the BGR color of a stick, a person or a track, by its `index` from 0."""
    red, green, blue = _PALETTE[index % len(_PALETTE)]
    return blue, green, red


def _crop_thumbnail(pixels: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a resized crop around (n, 2) `points`, its origin in `pixels`, and its scale."""
    height, width = pixels.shape[:2]
    margin = 0.18 * compute_extent(points) + 2
    corners = (compute_bounding_box(points) + margin * _BOX_EXPANSION).reshape(2, 2)
    (left, top), (right, bottom) = corners.clip((0, 0), (width, height)).astype(int)
    crop = pixels[min(top, height - 1) : bottom + 1, min(left, width - 1) : right + 1]
    scale = _THUMBNAIL_HEIGHT / max(crop.shape[0], crop.shape[1] / 1.5)
    size = max(round(crop.shape[1] * scale), 1), max(round(crop.shape[0] * scale), 1)
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA), np.array([left, top]), scale
