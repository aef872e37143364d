"""Draw the frames of the quality report."""

from dataclasses import replace

import cv2
import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.evaluation.quality import Finding
from lcapose.io.predictions.base import FramePrediction
from lcapose.reporting.drawing import ERROR_COLOR, MIN_DRAWN_CONFIDENCE, draw_overlay
from lcapose.structures.geometry import compute_bounding_box, compute_extent
from lcapose.structures.instance import Person
from lcapose.structures.selection import Roi
from lcapose.structures.skeleton import Skeleton

_THUMBNAIL_SIDE = 300  # pixels
_CONTEXT_FACTOR = 1.7  # the side of a crop, relative to the size of the subjects in it
_BORDER_GRAY = 235


def draw_finding(
    finding: Finding,
    prediction: FramePrediction,
    *,
    previous_people: list[Person],
    skeleton: Skeleton,
    region: Roi,
) -> np.ndarray:
    """Return an RGB thumbnail of the subjects of `finding`, or of `region` if it names none.

    Each joint that jumped is circled, with a line from its position among `previous_people`.
    """
    people = dict(zip(prediction.track_ids, prediction.people, strict=True))
    joints = [people[track].joints for track in finding.tracks if track in people]
    if finding.lost_track:
        joints += [p.joints for p in previous_people if p.track == finding.lost_track]
    origin = np.array(region[:2], float)
    size = np.array(region[2:], float)
    if joints:
        points = np.concatenate(joints)
        size = np.full(2, _CONTEXT_FACTOR * max(float(compute_extent(points)), 1))
        origin = compute_bounding_box(points).reshape(2, 2).mean(axis=0) - size / 2
    canvas, scale = resample_region(prediction.pixels, origin, size, _THUMBNAIL_SIDE)
    scaled_people = [
        replace(person, joints=(person.joints - origin) * scale, attributes={}, box=None)
        for person in prediction.people
    ]
    visible_people = [
        person
        for person in scaled_people
        if ((person.joints >= 0) & (person.joints <= size * scale)).all(axis=1).any()
    ]
    canvas = draw_overlay(canvas, skeleton, visible_people, MIN_DRAWN_CONFIDENCE)
    canvas = cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB)
    for joint_index in finding.joint_indices:
        (track,) = finding.tracks
        previous = next(person for person in previous_people if person.track == track)
        path = np.array([previous.joints[joint_index], people[track].joints[joint_index]])
        start, end = ((path - origin) * scale).astype(int).tolist()
        cv2.line(canvas, start, end, ERROR_COLOR, 1, cv2.LINE_AA)
        cv2.circle(canvas, end, 8, ERROR_COLOR, 2, cv2.LINE_AA)
    return canvas


def resample_region(
    pixels: np.ndarray, origin: np.ndarray, size: np.ndarray, longer_side: int
) -> tuple[np.ndarray, float]:
    """Resample a rectangle of (height, width, 3) `pixels`, which may extend beyond them.

    Args:
        pixels: The image.
        origin: Shape (2,); x and y of the rectangle's top left corner.
        size: Shape (2,); its width and height.
        longer_side: The longer side of the result, in pixels.

    Returns:
        The result, and its scale relative to `pixels`.
    """
    scale = longer_side / float(size.max())
    width, height = np.maximum(np.round(size * scale), 1).astype(int).tolist()
    to_image = np.column_stack([np.eye(2) / scale, origin])
    return ImagePyramid(pixels).warp_affine(to_image, width, height, _BORDER_GRAY), scale
