"""Typical bone lengths, and from them the scale at which a labeled pose fits the model."""

from collections.abc import Sequence

import numpy as np

from lcapose.errors import InputError
from lcapose.structures.geometry import compute_extent, compute_norm
from lcapose.structures.skeleton import Skeleton


def count_bone_parts(skeleton: Skeleton) -> np.ndarray:
    """Return the number of parts on each bone, of shape (bone_count,)."""
    return np.array([bone.part_count for bone in skeleton.bones])


def measure_bone_lengths(skeleton: Skeleton, joints: np.ndarray) -> np.ndarray:
    """Return the lengths, (..., bone_count), of the bones of `joints`, (..., joint_count, 2)."""
    parts = skeleton.compute_part_positions(joints)
    part_counts = count_bone_parts(skeleton)
    last_parts = np.cumsum(part_counts)
    last_segments = parts[..., last_parts, :] - parts[..., skeleton.part_parents[last_parts], :]
    return compute_norm(last_segments) * part_counts


def estimate_cell_size(skeleton: Skeleton, bone_lengths: np.ndarray, joints: np.ndarray) -> float:
    """Return the cell size in pixels at which a pose has the typical bone lengths.

    It takes the upper quartile over the bones, which discounts foreshortened ones.

    Args:
        skeleton: The pose's skeleton.
        bone_lengths: Shape (bone_count,); the typical lengths in cells.
        joints: Shape (joint_count, 2), in pixels; NaN if unlabeled.
    """
    cell_sizes = measure_bone_lengths(skeleton, joints) / bone_lengths
    cell_sizes = cell_sizes[cell_sizes > 0]
    if not len(cell_sizes):
        return float(compute_extent(joints) / bone_lengths.max() / 2)
    return float(np.quantile(cell_sizes, 0.75))


def append_mirrored_poses(skeleton: Skeleton, labeled_joints: Sequence[np.ndarray]) -> np.ndarray:
    """Stack poses of shape (joint_count, 2), and their mirror images if the skeleton allows it."""
    joints = np.array(labeled_joints)
    if not skeleton.is_symmetric:
        return joints
    return np.concatenate([joints, joints[:, skeleton.mirror_indices] * (-1, 1)])


def estimate_typical_bone_lengths(
    skeleton: Skeleton, labeled_joints: Sequence[np.ndarray], spacing: float
) -> np.ndarray:
    """Estimate each bone's typical length in cells, of shape (bone_count,).

    It fits log length = subject + bone by alternating medians, which skip unlabeled joints.

    Args:
        skeleton: The poses' skeleton.
        labeled_joints: Poses of shape (joint_count, 2); NaN if unlabeled.
        spacing: The median distance between adjacent parts, in cells.

    Raises:
        InputError: A joint or a bone is labeled in no pose.
    """
    joints = append_mirrored_poses(skeleton, labeled_joints)
    unlabeled_names = np.array(skeleton.joint_names)[np.isnan(joints[..., 0]).all(0)].tolist()
    if unlabeled_names:
        raise InputError(
            f"no training instance has {unlabeled_names} labelled; label some, or list "
            "`skeleton.edges` without them"
        )
    log_lengths = np.log(np.maximum(measure_bone_lengths(skeleton, joints), 0.5))
    for bone, bone_log_lengths in zip(skeleton.bones, log_lengths.T, strict=True):
        if np.isnan(bone_log_lengths).all():
            raise InputError(
                f"no training instance has both '{bone.start}' and '{bone.end}' labelled; label "
                "some, or remove one of the joints from the skeleton"
            )
    log_lengths = log_lengths[~np.isnan(log_lengths).all(1)]
    bone_terms = np.nanmedian(log_lengths, 0)
    for _ in range(3):
        subject_terms = np.nanmedian(log_lengths - bone_terms, 1, keepdims=True)
        bone_terms = np.nanmedian(log_lengths - subject_terms, 0)
    lengths = np.exp(bone_terms)
    part_counts = count_bone_parts(skeleton)
    return lengths * spacing / np.median(np.repeat(lengths / part_counts, part_counts))
