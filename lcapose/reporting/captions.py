"""Lay out and draw the captions of an overlay: each person's track, score and attributes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lcapose.structures.geometry import (
    compute_bounding_box,
    compute_box_area,
    compute_extent,
    compute_intersection_area,
    compute_norm,
)
from lcapose.structures.instance import UNKNOWN_ATTRIBUTE, Person

_BACKGROUND_COLOR = (20, 20, 20)
_TEXT_COLOR = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MIN_FONT_SCALE = 0.38  # smaller text is illegible
_IMAGE_SIDE_PER_FONT_SCALE = 2600  # pixels; a large image is viewed at a reduced size
_PERSON_SIZE_PER_FONT_SCALE = 700  # pixels
_LINE_HEIGHT = 34  # pixels, at font scale 1
_PADDING = 9  # pixels, at font scale 1
_BODY_MARGIN = 0.08  # around the joints, as a fraction of their extent
_CAPTION_OVERLAP_WEIGHT = 20  # relative to covering a body
_DISTANCE_WEIGHT = 0.5  # of the gap to a person times a caption's size, likewise
_MAX_COVERED_FRACTION = 0.15  # of the image; beyond it, smaller people get only a title
_GRID_SIZE = 8  # positions along each side of the image, for captions that fit beside nobody
_OMITTED_VALUES = (UNKNOWN_ATTRIBUTE, "no")

Color = tuple[int, int, int]


class _Caption(NamedTuple):
    """A caption's text, its `box` as left, top, right and bottom in pixels, and its font scale."""

    lines: list[str]
    box: np.ndarray
    scale: float


def draw_captions(
    canvas: np.ndarray, people: Sequence[Person], colors: Sequence[Color], min_confidence: float
) -> None:
    """Draw a caption for each of `people`, with a line to their nearest joint.

    Args:
        canvas: (height, width, 3) uint8; modified in place.
        people: The predictions.
        colors: For each person, the color of the caption's title bar, border and line.
        min_confidence: Joints below it are not drawn, so no line ends at them.
    """
    all_joints = [_select_drawn_joints(person, min_confidence) for person in people]
    body_boxes = np.array([_compute_body_box(joints) for joints in all_joints])
    image_size = np.array(canvas.shape[1::-1])
    by_index: dict[int, _Caption] = {}
    for index in sorted(range(len(people)), key=lambda index: -compute_extent(all_joints[index])):
        lines = _format_lines(people[index], rank=index + 1 if len(people) > 1 else None)
        caption_boxes = np.array([caption.box for caption in by_index.values()]).reshape(-1, 4)
        if compute_box_area(caption_boxes).sum() > _MAX_COVERED_FRACTION * image_size.prod():
            lines = lines[:1]
        by_index[index] = _lay_out_caption(lines, body_boxes, index, caption_boxes, image_size)
    captions = [by_index[index] for index in range(len(people))]
    for caption, joints, color in zip(captions, all_joints, colors, strict=True):
        _draw_leader_line(canvas, caption, joints, color)
    for caption, color in zip(captions, colors, strict=True):
        _draw_panel(canvas, caption, color)


def _select_drawn_joints(person: Person, min_confidence: float) -> np.ndarray:
    is_drawn = ~person.outside & (person.confidence >= min_confidence)
    return person.joints[is_drawn] if is_drawn.any() else person.joints


def _compute_body_box(joints: np.ndarray) -> np.ndarray:
    margin = _BODY_MARGIN * compute_extent(joints)
    return compute_bounding_box(joints) + margin * np.array([-1, -1, 1, 1])


def _format_lines(person: Person, rank: int | None) -> list[str]:
    """Return the title and the attributes. `rank` is the CSV's `person`, if there are several."""
    title = f"{person.score:.2f}"
    if person.track:
        title = f"#{person.track}  {title}"
    elif rank:
        title = f"{rank}: {title}"
    attributes = person.attributes.items()
    return [
        title,
        *(f"{name}: {value}" for name, value in attributes if value not in _OMITTED_VALUES),
    ]


def _lay_out_caption(
    lines: list[str],
    body_boxes: np.ndarray,
    person_index: int,
    caption_boxes: np.ndarray,
    image_size: np.ndarray,
) -> _Caption:
    """Choose the position and size that cover least, near the person. A tie keeps the largest."""
    body_box = body_boxes[person_index]
    min_scale = max(_MIN_FONT_SCALE, image_size.max() / _IMAGE_SIDE_PER_FONT_SCALE)
    body_size = compute_extent(body_box.reshape(2, 2))
    preferred_scale = max(body_size / _PERSON_SIZE_PER_FONT_SCALE, min_scale)
    best_cost = np.inf
    for scale in dict.fromkeys(np.linspace(preferred_scale, min_scale, 3).tolist()):
        thickness = _get_thickness(scale)
        text_width = max(cv2.getTextSize(line, _FONT, scale, thickness)[0][0] for line in lines)
        size = np.array([text_width + 2 * _PADDING * scale, _LINE_HEIGHT * scale * len(lines)])
        boxes = _list_candidate_boxes(body_box, size, image_size)
        body_overlaps = compute_intersection_area(boxes[:, None], body_boxes).sum(axis=1)
        caption_overlaps = compute_intersection_area(boxes[:, None], caption_boxes).sum(axis=1)
        gaps = np.maximum(boxes[:, :2] - body_box[2:], body_box[:2] - boxes[:, 2:]).clip(0)
        distance_costs = _DISTANCE_WEIGHT * compute_norm(gaps) * np.sqrt(size.prod())
        costs = (
            body_overlaps + _CAPTION_OVERLAP_WEIGHT * caption_overlaps + distance_costs
        ).round()
        if costs.min() < best_cost:
            best_cost = costs.min()
            caption = _Caption(lines, boxes[costs.argmin()], scale)
    return caption


def _list_candidate_boxes(
    body_box: np.ndarray, size: np.ndarray, image_size: np.ndarray
) -> np.ndarray:
    """Return (n, 4) boxes of `size` inside the image: next to `body_box`, then farther away."""
    max_corner = np.maximum(image_size - size - 1, 0)
    left, top = body_box[:2] - size
    right, bottom = body_box[2:]
    beside = [(x, y) for y in (body_box[1], bottom - size[1]) for x in (left, right)]
    above_or_below = [(x, y) for y in (top, bottom) for x in (body_box[0], left, right)]
    axes = np.linspace(0, max_corner, _GRID_SIZE).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    distances = compute_norm(grid + size / 2 - (body_box[:2] + body_box[2:]) / 2)
    corners = np.vstack([beside, above_or_below, grid[distances.argsort()]]).clip(0, max_corner)
    return np.hstack([corners, corners + size])


def _get_thickness(scale: float) -> int:
    return max(round(1.6 * scale), 1)


def _draw_leader_line(
    canvas: np.ndarray, caption: _Caption, joints: np.ndarray, color: Color
) -> None:
    """Draw the shortest line from the caption to one of `joints`, with a dark outline."""
    starts = joints.clip(caption.box[:2], caption.box[2:])
    index = compute_norm(joints - starts).argmin()
    start, end = np.array([starts[index], joints[index]]).astype(int).tolist()
    thickness = _get_thickness(caption.scale)
    cv2.line(canvas, start, end, _BACKGROUND_COLOR, thickness + 2, cv2.LINE_AA)
    cv2.line(canvas, start, end, color, thickness, cv2.LINE_AA)


def _draw_panel(canvas: np.ndarray, caption: _Caption, color: Color) -> None:
    left, top, right, bottom = caption.box.round().astype(int).tolist()
    line_height = _LINE_HEIGHT * caption.scale
    thickness = _get_thickness(caption.scale)
    cv2.rectangle(canvas, (left, top), (right, bottom), _BACKGROUND_COLOR, cv2.FILLED)
    cv2.rectangle(canvas, (left, top), (right, round(top + line_height)), color, cv2.FILLED)
    cv2.rectangle(canvas, (left, top), (right, bottom), color, thickness)
    for row, text in enumerate(caption.lines):
        origin = round(left + _PADDING * caption.scale), round(top + line_height * (row + 0.78))
        text_color = _TEXT_COLOR if row else _BACKGROUND_COLOR
        cv2.putText(canvas, text, origin, _FONT, caption.scale, text_color, thickness, cv2.LINE_AA)
