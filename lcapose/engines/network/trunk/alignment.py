"""Rotate crops so that subjects which lie at any angle all face one way.

Poses are handled as complex numbers, x + iy, so that a rotation is a multiplication.
"""

import numpy as np

_PROCRUSTES_ITERATIONS = 5


def compute_mean_pose(joints: np.ndarray) -> np.ndarray:
    """Return the mean of poses after alignment, with its longest axis vertical.

    Args:
        joints: Shape (instance_count, joint_count, 2); NaN for an unlabeled joint.

    Returns:
        Shape (joint_count, 2), in no particular unit. A joint that is never labeled is at 0.
    """
    is_labeled = ~np.isnan(joints[..., 0])
    poses = _center_poses(np.nan_to_num(joints), is_labeled)
    poses /= np.abs(poses).max(axis=1, keepdims=True) + 1e-9
    mean_pose = poses[is_labeled.sum(axis=1).argmax()]
    for _ in range(_PROCRUSTES_ITERATIONS):
        aligned = poses * np.exp(-1j * np.angle(poses @ mean_pose.conj()))[:, None]
        mean_pose = aligned.sum(axis=0) / np.maximum(is_labeled.sum(axis=0), 1)
    mean_pose = mean_pose * 1j * np.exp(-0.5j * np.angle((mean_pose**2).sum()))
    if mean_pose[0].imag > 0:  # the first joint is usually on the head, which then points up
        mean_pose = -mean_pose
    return np.column_stack([mean_pose.real, mean_pose.imag])


def estimate_angle(mean_pose: np.ndarray, joints: np.ndarray, weights: np.ndarray) -> float:
    """Return the rotation in degrees that maps `mean_pose` onto `joints` by least squares.

    Args:
        mean_pose: Shape (joint_count, 2).
        joints: Shape (joint_count, 2). A joint of weight 0 may be NaN.
        weights: Shape (joint_count,), not negative.
    """
    pose = _center_poses(np.nan_to_num(joints), weights)
    return float(np.angle(pose @ (mean_pose @ np.array([1, -1j])), deg=True))


def _center_poses(joints: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `weights` times the complex offsets of `joints` from their weighted mean."""
    poses = joints @ np.array([1, 1j])
    total_weights = weights.sum(axis=-1, keepdims=True) + 1e-9
    return weights * (poses - (weights * poses).sum(axis=-1, keepdims=True) / total_weights)
