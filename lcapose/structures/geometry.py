"""Points and boxes in pixels.

A point is (x, y), with the center of the first pixel at (0.5, 0.5). A box is (left, top, right,
bottom). Leading dimensions, written `...`, broadcast.
"""

import numpy as np


def compute_bounding_box(points: np.ndarray) -> np.ndarray:
    """Return the (..., 4) box around (..., point_count, 2) `points`, ignoring NaN points."""
    return np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], -1)


def compute_extent(points: np.ndarray) -> np.ndarray:
    """Return the (...) longer side of the box around (..., point_count, 2) `points`."""
    boxes = compute_bounding_box(points)
    return (boxes[..., 2:] - boxes[..., :2]).max(axis=-1)


def compute_box_area(boxes: np.ndarray) -> np.ndarray:
    """Return the (...) areas of (..., 4) `boxes`."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_intersection_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (...) areas of intersection of the (..., 4) boxes `first` and `second`."""
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., 2:], second[..., 2:])
    size = np.maximum(bottom_right - top_left, 0)
    return size[..., 0] * size[..., 1]


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (...) intersection over union of the (..., 4) boxes `first` and `second`."""
    intersection = compute_intersection_area(first, second)
    union = compute_box_area(first) + compute_box_area(second) - intersection
    return intersection / np.maximum(union, 1e-12)


def is_outside_image(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return a (...) mask of the (..., 2) `points` that lie outside a `width` x `height` image."""
    return np.asarray(((points < 0) | (points > (width, height))).any(axis=-1))


def compute_norm(vectors: np.ndarray) -> np.ndarray:
    """Return the (...) Euclidean lengths of (..., 2) `vectors`."""
    return np.hypot(vectors[..., 0], vectors[..., 1])


def create_rotation_matrix(degrees: float) -> np.ndarray:
    """Return the (2, 2) matrix that rotates column vectors from the x axis toward the y axis."""
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])
