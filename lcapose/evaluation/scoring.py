"""PCP and PCK over a set of images, with 95% bootstrap intervals over image groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lcapose.evaluation import pose_errors
from lcapose.evaluation.pose_errors import MAX_CORRECT_ERROR
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.skeleton import Skeleton

BOOTSTRAP_SAMPLE_COUNT = 2000


@dataclass(frozen=True)
class PoseErrors:
    """One row per labeled instance, in the units of `pose_errors`.

    Attributes:
        group_ids: The group of each instance's image.
        matches: The index of the matched pose among its image's poses, or None.
        strict: Shape (instance_count, stick_count); for strict PCP.
        joints: Shape (instance_count, joint_count); for PCK.
        toolkit: Shape (instance_count, stick_count); for toolkit PCP, with NaN for an undetected
            instance. None unless every instance has labeled sticks.
    """

    group_ids: list[str]
    matches: list[int | None]
    strict: np.ndarray
    joints: np.ndarray
    toolkit: np.ndarray | None


def measure_errors(
    skeleton: Skeleton, images: Sequence[LabeledImage], poses: Sequence[Sequence[np.ndarray]]
) -> PoseErrors:
    """Match the predicted poses with the instances of `images`, and return their errors.

    Args:
        skeleton: The skeleton of both.
        images: The ground truth.
        poses: For each image, its (joint_count, 2) predictions by descending score.
    """
    group_ids = []
    matches = []
    strict_errors = []
    joint_errors = []
    toolkit_errors = []
    missing_pose = np.full((skeleton.joint_count, 2), np.nan)
    for image, image_poses in zip(images, poses, strict=True):
        pose_indices = pose_errors.match_poses(image_poses, image.instances)
        for instance, pose_index in zip(image.instances, pose_indices, strict=True):
            pose = missing_pose if pose_index is None else image_poses[pose_index]
            sticks = skeleton.compute_stick_ends(pose)
            true_sticks = pose_errors.get_true_sticks(skeleton, instance)
            group_ids.append(image.group_id)
            matches.append(pose_index)
            strict_errors.append(pose_errors.compute_strict_errors(sticks, true_sticks))
            joint_errors.append(pose_errors.compute_joint_errors(skeleton, pose, instance.joints))
            if instance.sticks is not None:
                toolkit_errors.append(_measure_toolkit_errors(skeleton, image_poses, true_sticks))
    return PoseErrors(
        group_ids,
        matches,
        strict=np.array(strict_errors),
        joints=np.array(joint_errors),
        toolkit=np.array(toolkit_errors) if len(toolkit_errors) == len(matches) else None,
    )


def _measure_toolkit_errors(
    skeleton: Skeleton, poses: Sequence[np.ndarray], true_sticks: np.ndarray
) -> np.ndarray:
    """Return the errors of the pose that the Buffy toolkit matches, or NaN if it matches none."""
    pose_sticks = [skeleton.compute_stick_ends(joints) for joints in poses]
    windows = [pose_errors.compute_toolkit_window(skeleton, sticks) for sticks in pose_sticks]
    true_window = pose_errors.compute_toolkit_window(skeleton, true_sticks)
    index = pose_errors.match_toolkit_window(windows, true_window)
    if index is None:
        return np.full(len(true_sticks), np.nan)
    return pose_errors.compute_toolkit_errors(pose_sticks[index], true_sticks)


def compute_percent_correct(errors: np.ndarray) -> float | None:
    """Return the percentage of correct `errors` among those that are not NaN, or None."""
    scored_errors = errors[~np.isnan(errors)]
    if not scored_errors.size:
        return None
    return _to_percent(scored_errors <= MAX_CORRECT_ERROR)


def compute_percent_by_group(errors: np.ndarray, groups: Sequence[str]) -> dict[str, float | None]:
    """Return `compute_percent_correct` by group, where `groups` names each column of `errors`."""
    column_groups = np.array(groups)
    return {
        group: compute_percent_correct(errors[:, column_groups == group])
        for group in dict.fromkeys(groups)
    }


def summarize_errors(skeleton: Skeleton, errors: PoseErrors) -> dict[str, Any]:
    """Return the percentages `matched`, `strict_pcp`, `pck` and, if available, `toolkit_pcp`.

    Each of the last three has a `total`, its `interval`, and `parts`, which pools left and right.
    """

    def summarize_metric(values: np.ndarray, groups: Sequence[str]) -> dict[str, Any]:
        samples = _bootstrap_percent_correct(values, errors.group_ids)
        return {
            "total": compute_percent_correct(values),
            "interval": _compute_interval(samples, errors.group_ids, lower_limit=0),
            "parts": compute_percent_by_group(values, groups),
        }

    stick_groups = [stick.group for stick in skeleton.sticks]
    joint_groups = [re.sub("^(left|right)[ _-]", "", name) for name in skeleton.joint_names]
    summary: dict[str, Any] = {
        "matched": _to_percent(np.array([match is not None for match in errors.matches])),
        "strict_pcp": summarize_metric(errors.strict, stick_groups),
        "pck": summarize_metric(errors.joints, joint_groups),
    }
    if errors.toolkit is not None:
        summary["toolkit_pcp"] = summarize_metric(errors.toolkit, stick_groups)
        summary["toolkit_pcp"]["detected"] = _to_percent(~np.isnan(errors.toolkit[:, 0]))
    return summary


def compare_errors(first: PoseErrors, second: PoseErrors, by_joint: bool = False) -> dict[str, Any]:
    """Return the `total` of `first`, its `difference` from `second`, and a paired `interval`.

    The metric is strict PCP, or PCK if `by_joint`. Both must be errors on the same instances.
    """
    if by_joint:
        return compare_error_arrays(first.joints, second.joints, first.group_ids)
    return compare_error_arrays(first.strict, second.strict, first.group_ids)


def compare_error_arrays(
    first_errors: np.ndarray, second_errors: np.ndarray, group_ids: list[str]
) -> dict[str, Any]:
    """Like `compare_errors`, for two arrays with a row for each of `group_ids`."""
    first_total = compute_percent_correct(first_errors) or 0
    second_total = compute_percent_correct(second_errors) or 0
    first_samples = _bootstrap_percent_correct(first_errors, group_ids)
    second_samples = _bootstrap_percent_correct(second_errors, group_ids)
    differences = first_samples - second_samples
    return {
        "total": first_total,
        "difference": round(first_total - second_total, 2),
        "interval": _compute_interval(differences, group_ids, lower_limit=-100),
    }


def _to_percent(mask: np.ndarray) -> float:
    return round(100 * float(np.mean(mask)), 2)


def _bootstrap_percent_correct(errors: np.ndarray, group_ids: list[str]) -> np.ndarray:
    """Return the percentage in each bootstrap sample. Equal `group_ids` give equal samples."""
    group_indices = np.unique(group_ids, return_inverse=True)[1]
    correct_counts = np.bincount(group_indices, weights=(errors <= MAX_CORRECT_ERROR).sum(axis=1))
    scored_counts = np.bincount(group_indices, weights=(~np.isnan(errors)).sum(axis=1))
    rng = np.random.default_rng(0)
    percentages = []
    for _ in range(BOOTSTRAP_SAMPLE_COUNT):
        sample = rng.integers(len(correct_counts), size=len(correct_counts))
        percentages.append(100 * correct_counts[sample].sum() / max(scored_counts[sample].sum(), 1))
    return np.array(percentages)


def _compute_interval(samples: np.ndarray, group_ids: list[str], lower_limit: float) -> list[float]:
    """Return the central 95% of `samples`. One group gives no variance, and so the full range."""
    if len(set(group_ids)) < 2:
        return [lower_limit, 100]
    return [round(float(bound), 2) for bound in np.percentile(samples, [2.5, 97.5])]
