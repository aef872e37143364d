"""Infer from the labels which rotations and flips are valid augmentations.

Poses are handled as complex numbers, x + iy, so that a rotation is a multiplication.
"""

import numpy as np

from lcapose.engines.network.augmentation import FULL_ROTATION
from lcapose.structures.geometry import compute_extent
from lcapose.structures.skeleton import Skeleton

_MAX_POSE_COUNT = 200  # that are compared pairwise
# Subjects have no dominant orientation if this fraction of them is tilted by more than this angle.
_LARGE_TILT_DEGREES = 45
_LARGE_TILT_FRACTION = 0.1
_MIN_LATERAL_OFFSET = 0.1  # of a subject's size, between a left and a right joint seen from above
_CONSISTENT_SIDE_FRACTION = 0.8
_MIN_UPRIGHT_ROTATION = 10  # degrees, for subjects with a dominant orientation
_MAX_UPRIGHT_ROTATION = 30
# Flips are valid if flipped poses are within this factor and tolerance of the labeled poses' mean
# distance from each other.
_FLIP_DISTANCE_FACTOR = 1.3
_FLIP_DISTANCE_TOLERANCE = 0.1


def infer_max_rotation(skeleton: Skeleton, joints: np.ndarray) -> float:
    """Return the maximum rotation for augmentation, in degrees in either direction.

    It is 180 if the subjects lie at many angles, or are seen from above: their left is then always
    on the same side of a body axis that is not vertical in the image. The axis is undirected,
    since an animal that is seen from the side may face either way.

    Args:
        skeleton: The skeleton of `joints`.
        joints: Shape (instance_count, joint_count, 2); NaN for an unlabeled joint.
    """
    poses = _sample_normalized_poses(joints)
    axes = _compute_body_axes(poses)
    poses = poses[~np.isnan(axes)]
    axes = axes[~np.isnan(axes)]
    # Squaring doubles the angle, which makes opposite directions equal.
    mean_squared_axis = (axes**2).mean()
    tilts = np.abs(np.angle(axes**2 * mean_squared_axis.conj(), deg=True)) / 2
    if np.mean(tilts > _LARGE_TILT_DEGREES) >= _LARGE_TILT_FRACTION:
        return FULL_ROTATION
    is_vertical = abs(np.angle(-mean_squared_axis, deg=True)) / 2 < _LARGE_TILT_DEGREES / 2
    if not is_vertical and _has_consistent_sides(skeleton, poses, axes):
        return FULL_ROTATION
    rotation = np.quantile(tilts, 0.9) + _MIN_UPRIGHT_ROTATION / 2
    return round(float(np.clip(rotation, _MIN_UPRIGHT_ROTATION, _MAX_UPRIGHT_ROTATION)))


def is_flip_valid(skeleton: Skeleton, joints: np.ndarray, allow_rotation: bool) -> bool:
    """Return whether the joints form left/right pairs and flipped poses resemble labeled ones.

    Args:
        skeleton: The skeleton of `joints`.
        joints: Shape (instance_count, joint_count, 2); NaN for an unlabeled joint.
        allow_rotation: Whether poses are rotated onto each other before they are compared.
    """
    if not (skeleton.is_symmetric and skeleton.mirror_pairs):
        return False
    poses = _sample_normalized_poses(joints)
    flipped_poses = -poses.conj()[:, skeleton.mirror_indices]
    labeled_distance = np.nanmean(_compute_pose_distances(poses, poses, allow_rotation))
    flipped_distance = np.nanmean(_compute_pose_distances(poses, flipped_poses, allow_rotation))
    max_distance = _FLIP_DISTANCE_FACTOR * labeled_distance + _FLIP_DISTANCE_TOLERANCE
    return bool(flipped_distance < max_distance)


def _sample_normalized_poses(joints: np.ndarray) -> np.ndarray:
    """Return evenly spaced poses as a complex (pose_count, joint_count) array, of unit extent."""
    joints = joints[:: 1 + len(joints) // _MAX_POSE_COUNT]
    return (joints @ np.array([1, 1j])) / compute_extent(joints)[:, None]


def _compute_body_axes(poses: np.ndarray) -> np.ndarray:
    """Return unit vectors between the two joints that are furthest apart on average, or NaN."""
    mean_distances = np.nan_to_num(np.abs(poses[:, :, None] - poses[:, None])).mean(0)
    first_joint, second_joint = np.unravel_index(mean_distances.argmax(), mean_distances.shape)
    axes = poses[:, first_joint] - poses[:, second_joint]
    return axes * (1 / np.maximum(np.abs(axes), 1e-9))


def _has_consistent_sides(skeleton: Skeleton, poses: np.ndarray, axes: np.ndarray) -> bool:
    """Return whether some left joint is nearly always on the same side of the body axis."""
    for left_name, right_name in skeleton.mirror_pairs:
        left_joints = poses[:, skeleton.joint_names.index(left_name)]
        right_joints = poses[:, skeleton.joint_names.index(right_name)]
        offsets = np.nan_to_num(((left_joints - right_joints) * axes.conj()).imag)
        positive_fraction = np.mean(offsets > _MIN_LATERAL_OFFSET)
        negative_fraction = np.mean(offsets < -_MIN_LATERAL_OFFSET)
        if max(positive_fraction, negative_fraction) > _CONSISTENT_SIDE_FRACTION:
            return True
    return False


def _compute_pose_distances(
    first_poses: np.ndarray, second_poses: np.ndarray, allow_rotation: bool
) -> np.ndarray:
    """Return the mean distance of the joints that each pair of poses shares, after alignment.

    The result has the shape (len(first_poses), len(second_poses)); NaN where no joint is shared.
    """
    is_shared = ~np.isnan(first_poses[:, None] + second_poses)
    shared_counts = np.where(is_shared.any(-1), is_shared.sum(-1), np.nan)[..., None]

    def center_poses(poses: np.ndarray) -> np.ndarray:
        poses = np.where(is_shared, poses, 0)
        return is_shared * (poses - poses.sum(-1, keepdims=True) * (1 / shared_counts))

    first = center_poses(first_poses[:, None])
    second = center_poses(second_poses)
    if allow_rotation:
        second = second * np.exp(1j * np.angle((first * second.conj()).sum(-1, keepdims=True)))
    return np.abs(first - second).sum(-1) / shared_counts[..., 0]
