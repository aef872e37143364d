"""Joint errors in pixels, as animal pose tools report them, and their relation to confidence."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lcapose.structures.geometry import compute_extent, compute_norm

CONFIDENCE_BIN_EDGES = (0, 0.2, 0.4, 0.6, 0.8, 1)
# A joint is an outlier if its error exceeds this fraction of its subject's size.
OUTLIER_SIZE_FRACTION = 0.1


class PixelErrors(NamedTuple):
    """One row per labeled instance of an image.

    Attributes:
        pixels: Shape (instance_count, joint_count); NaN for an unlabeled joint, and for every
            joint of an unmatched instance.
        matches: The index of each instance's predicted pose, or None.
    """

    pixels: np.ndarray
    matches: list[int | None]


def match_by_distance(
    true_poses: Sequence[np.ndarray], predicted_poses: Sequence[np.ndarray]
) -> PixelErrors:
    """Match one image's poses one to one, minimizing the sum of their mean joint distances.

    Args:
        true_poses: At least one array of shape (joint_count, 2).
        predicted_poses: Arrays of that shape, by descending score. Only the first
            `len(true_poses)` are used.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    true_joints = np.array(true_poses)
    predicted_joints = np.reshape(predicted_poses[: len(true_poses)], (-1, *true_joints.shape[1:]))
    distances = compute_norm(true_joints[:, None] - predicted_joints)
    joint_counts = np.maximum(np.isfinite(distances).sum(axis=-1), 1)
    mean_distances = np.nansum(distances, axis=-1) / joint_counts
    pixels = np.full(true_joints.shape[:2], np.nan)
    matches: list[int | None] = [None] * len(true_poses)
    for true_index, predicted_index in zip(*linear_sum_assignment(mean_distances), strict=True):
        pixels[true_index] = distances[true_index, predicted_index]
        matches[true_index] = int(predicted_index)
    return PixelErrors(pixels, matches)


def summarize_pixel_errors(
    joint_names: Sequence[str],
    true_poses: Sequence[Sequence[np.ndarray]],
    predicted_poses: Sequence[Sequence[np.ndarray]],
) -> dict[str, Any]:
    """Return the `pixel_error` section of metrics.json.

    No joint is excluded for its low confidence, and no match for its distance.

    Args:
        joint_names: The name of each joint.
        true_poses: For each image, arrays of shape (joint_count, 2).
        predicted_poses: For each image, arrays of shape (joint_count, 3) with x, y and confidence,
            by descending score.

    Returns:
        Statistics over all joints, and the same by name under `joints`. `found` is the percentage
        of matched instances, and `surplus` the number of predictions in excess of the labels.
        `outlier_percent` is the percentage of joints whose error exceeds `OUTLIER_SIZE_FRACTION`
        of the subject's size, the longer side of its labeled joints' bounding box. It excludes
        subjects of size zero, such as those with one labeled joint.
    """
    error_rows = []
    confidence_rows = []
    subject_sizes = []
    surplus_count = 0
    for image_labels, image_predictions in zip(true_poses, predicted_poses, strict=True):
        surplus_count += max(len(image_predictions) - len(image_labels), 0)
        if not len(image_labels):
            continue
        pixels, matches = match_by_distance(image_labels, [p[:, :2] for p in image_predictions])
        for true_pose, row, match in zip(image_labels, pixels, matches, strict=True):
            if match is not None:
                error_rows.append(row)
                confidence_rows.append(image_predictions[match][:, 2])
                subject_sizes.append(compute_extent(true_pose))
    errors = np.reshape(error_rows, (-1, len(joint_names)))
    confidences = np.reshape(confidence_rows, (-1, len(joint_names)))
    sizes = np.reshape(subject_sizes, (-1, 1))
    relative_errors = errors / np.where(sizes > 0, sizes, np.nan)
    return _compute_statistics(errors, relative_errors, confidences) | {
        "found": round(100 * len(errors) / sum(map(len, true_poses)), 2),
        "surplus": surplus_count,
        "joints": {
            name: _compute_statistics(
                errors[:, index], relative_errors[:, index], confidences[:, index]
            )
            for index, name in enumerate(joint_names)
        },
    }


def _compute_statistics(
    errors: np.ndarray, relative_errors: np.ndarray, confidences: np.ndarray
) -> dict[str, Any]:
    """Return the statistics of three equally shaped arrays, and the mean error by confidence bin.

    `errors` are in pixels, and `relative_errors` in fractions of the subject's size.
    """
    is_labeled = ~np.isnan(errors)
    bin_indices = np.digitize(confidences, CONFIDENCE_BIN_EDGES[1:-1])
    bins = []
    for bin_index in range(len(CONFIDENCE_BIN_EDGES) - 1):
        bin_errors = errors[is_labeled & (bin_indices == bin_index)]
        bins.append({"points": len(bin_errors), "mean": _compute_average(bin_errors)})
    return {
        "mean": _compute_average(errors),
        "median": _compute_average(errors, np.median),
        "outlier_percent": _compute_average(
            relative_errors, lambda values: 100 * np.mean(values > OUTLIER_SIZE_FRACTION)
        ),
        "confidence": _compute_average(confidences[is_labeled]),
        "unlabelled_confidence": _compute_average(confidences[~is_labeled]),
        "by_confidence": bins,
    }


def _compute_average(values: np.ndarray, average: Callable = np.mean) -> float | None:
    """Return the rounded `average` of the `values` that are not NaN, or None if all are."""
    valid_values = values[~np.isnan(values)]
    return round(float(average(valid_values)), 2) if valid_values.size else None
