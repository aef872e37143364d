"""Match poses to instances, and compute their errors for strict PCP, toolkit PCP and PCK.

Errors are normalized so that a stick or joint is correct if its error is at most
MAX_CORRECT_ERROR. They are infinite where there is no prediction, and NaN where there is no label.
"""

from collections.abc import Sequence

import numpy as np

from lcapose.structures.geometry import (
    compute_bounding_box,
    compute_box_area,
    compute_extent,
    compute_intersection_area,
    compute_iou,
    compute_norm,
)
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton import Skeleton

MAX_CORRECT_ERROR = 0.5
_MIN_COVERED_FRACTION = 0.3  # of an instance's box
_MISSING_JOINT_DISTANCE = 1e9
_MIN_WINDOW_IOU = 0.5
_WINDOW_ASPECT_RATIO = 0.9  # height over width, in the Buffy toolkit


def get_true_sticks(skeleton: Skeleton, instance: Instance) -> np.ndarray:
    """Return (stick_count, 2, 2) stick ends: as labeled, or else derived from the joints."""
    if instance.sticks is not None:
        return instance.sticks
    return skeleton.compute_stick_ends(instance.joints)


def match_poses(poses: Sequence[np.ndarray], instances: Sequence[Instance]) -> list[int | None]:
    """Return for each instance the index of the first pose whose box covers over 30% of its box.

    A pose can match only the instance that is nearest by mean joint distance. A single instance
    without labeled joints is the image's main subject, and matches the first pose.

    Args:
        poses: One image's predictions, each of shape (joint_count, 2), by descending score.
        instances: The image's labels.
    """
    if not instances:
        return []
    if len(instances) == 1 and not instances[0].labeled_mask.any():
        return [0 if len(poses) else None]
    matches: list[int | None] = [None] * len(instances)
    for pose_index, joints in enumerate(poses):
        nearest_index = int(np.argmin([_compute_mean_distance(joints, each) for each in instances]))
        if matches[nearest_index] is not None:
            continue
        true_box = compute_bounding_box(instances[nearest_index].joints)
        true_box[2:] = np.maximum(true_box[2:], true_box[:2] + 1)  # collinear joints have no area
        covered_area = compute_intersection_area(compute_bounding_box(joints), true_box)
        if covered_area > _MIN_COVERED_FRACTION * compute_box_area(true_box):
            matches[nearest_index] = pose_index
    return matches


def _compute_mean_distance(joints: np.ndarray, instance: Instance) -> float:
    distances = compute_norm(joints - instance.joints)[instance.labeled_mask]
    return np.fmin(distances, _MISSING_JOINT_DISTANCE).mean()


def compute_strict_errors(sticks: np.ndarray, true_sticks: np.ndarray) -> np.ndarray:
    """Return the (..., stick_count) strict PCP errors of (..., stick_count, 2, 2) `sticks`.

    An error is the larger distance between corresponding ends, in the better of the two
    orientations, divided by the length of the true stick.
    """
    forward_errors = compute_norm(sticks - true_sticks).max(axis=-1)
    reversed_errors = compute_norm(sticks[..., ::-1, :] - true_sticks).max(axis=-1)
    true_lengths = compute_norm(true_sticks[..., 1, :] - true_sticks[..., 0, :])
    errors = np.minimum(forward_errors, reversed_errors) / np.maximum(true_lengths, 1e-9)
    return _mark_missing(errors, is_unlabeled=np.isnan(true_sticks).any(axis=(-2, -1)))


def compute_oracle_errors(
    skeleton: Skeleton, instance: Instance, candidates: np.ndarray | None
) -> np.ndarray:
    """Return the (stick_count,) lowest strict error among each stick's candidates.

    Args:
        skeleton: The skeleton of `instance`.
        instance: The label. If it has no labeled joints, the result is empty.
        candidates: Shape (stick_count, candidate_count, 2, 2), or None if it was not detected.
    """
    if not instance.labeled_mask.any():
        return np.empty(0)
    true_sticks = get_true_sticks(skeleton, instance)
    if candidates is None:
        candidates = np.full_like(true_sticks[:, None], np.nan)
    return compute_strict_errors(candidates.swapaxes(0, 1), true_sticks).min(axis=0)


def compute_joint_errors(
    skeleton: Skeleton, joints: np.ndarray, true_joints: np.ndarray
) -> np.ndarray:
    """Return the (joint_count,) PCK errors of (joint_count, 2) `joints`."""
    radius = skeleton.pck_radius * compute_extent(true_joints)
    errors = MAX_CORRECT_ERROR * compute_norm(joints - true_joints) / radius
    return _mark_missing(errors, is_unlabeled=np.isnan(true_joints[:, 0]))


def _mark_missing(errors: np.ndarray, is_unlabeled: np.ndarray) -> np.ndarray:
    """Return `errors` with NaN where the label is missing, and infinity where the prediction is."""
    return np.where(is_unlabeled, np.nan, np.where(np.isnan(errors), np.inf, errors))


def compute_toolkit_window(skeleton: Skeleton, sticks: np.ndarray) -> np.ndarray:
    """Return the Buffy toolkit's (4,) upper-body box for (stick_count, 2, 2) `sticks`."""
    head = sticks[skeleton.stick_names.index("head")]
    torso = sticks[skeleton.stick_names.index("torso")]
    y_values = [*head[:, 1], torso[:, 1].mean()]
    center_x = (head[:, 0].mean() + torso[:, 0].mean()) / 2
    half_width = np.ptp(y_values) / _WINDOW_ASPECT_RATIO / 2
    return np.array([center_x - half_width, min(y_values), center_x + half_width, max(y_values)])


def match_toolkit_window(windows: Sequence[np.ndarray], true_window: np.ndarray) -> int | None:
    """Return the index of the first of `windows` that survives NMS and overlaps `true_window`."""
    kept_windows: list[np.ndarray] = []
    for index, window in enumerate(windows):
        if any(compute_iou(window, kept) > _MIN_WINDOW_IOU for kept in kept_windows):
            continue
        if compute_iou(window, true_window) > _MIN_WINDOW_IOU:
            return index
        kept_windows.append(window)
    return None


def compute_toolkit_errors(sticks: np.ndarray, true_sticks: np.ndarray) -> np.ndarray:
    """Return the Buffy toolkit's (stick_count,) PCP errors of (stick_count, 2, 2) `sticks`.

    An error is the mean offset of the two ends, along or across the true stick, whichever is
    larger, divided by the length of the true stick.
    """
    distance_to_start, distance_to_end = compute_norm(sticks[:, :1] - true_sticks).T
    is_reversed = distance_to_end < distance_to_start
    offsets = np.where(is_reversed[:, None, None], true_sticks[:, ::-1], true_sticks) - sticks
    directions = true_sticks[:, 1] - true_sticks[:, 0]
    normals = directions[:, ::-1] * (-1, 1)
    lengths = compute_norm(directions)
    axes = np.stack([directions, normals], axis=2) / lengths[:, None, None]
    errors = np.abs(offsets @ axes).mean(axis=1).max(axis=1) / lengths
    return np.nextafter(errors, np.inf)  # the toolkit tests with <, and MAX_CORRECT_ERROR with <=
