"""Non-maximum suppression of boxes and of poses."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from lcapose.structures.geometry import compute_extent, compute_iou, compute_norm

_MAX_IOU = 0.7
_DUPLICATE_JOINT_DISTANCE = 0.06  # as a fraction of the higher-scoring subject's size
_DUPLICATE_POSE_FRACTION = 0.6  # of a pose's total confidence, in joints within that distance


class ScoredBox(NamedTuple):
    """A box of shape (4,), as left, top, right and bottom in pixels, and its score."""

    box: np.ndarray
    score: float


class ScoredPose(Protocol):
    """A subject with a pose."""

    @property
    def box(self) -> np.ndarray:
        """Shape (4,); left, top, right and bottom in pixels."""

    @property
    def score(self) -> float:
        """The subject's final score."""

    @property
    def keypoints(self) -> np.ndarray:
        """Shape (joint_count, 2), in pixels."""

    @property
    def confidence(self) -> np.ndarray:
        """Shape (joint_count,), from 0 to 1."""


Pose = TypeVar("Pose", bound=ScoredPose)


def suppress_overlapping_boxes(
    boxes: np.ndarray, scores: np.ndarray, *, threshold: float, max_count: int
) -> list[ScoredBox]:
    """Apply greedy non-maximum suppression by intersection over union.

    Args:
        boxes: Shape (n, 4); left, top, right and bottom.
        scores: Shape (n,).
        threshold: The minimum score.
        max_count: The maximum number of results.

    Returns:
        The remaining boxes in descending order of score.
    """
    selected_indices: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if scores[index] < threshold or len(selected_indices) == max_count:
            break
        if (compute_iou(boxes[index], boxes[selected_indices]) <= _MAX_IOU).all():
            selected_indices.append(index)
    return [ScoredBox(boxes[index], float(scores[index])) for index in selected_indices]


def select_best_poses(
    proposals: list[ScoredBox],
    predict_poses: Callable[[list[ScoredBox]], list[Pose]],
    *,
    threshold: float,
    max_detections: int,
    mirror_indices: np.ndarray | None = None,
    get_rank: Callable[[ScoredBox | ScoredPose], float] = attrgetter("score"),
) -> list[Pose]:
    """Return the best distinct poses, predicting only those of proposals that can be among them.

    Args:
        proposals: Each score must be an upper bound of the final score of its pose.
        predict_poses: Predicts the poses of a batch of proposals.
        threshold: The minimum final score.
        max_detections: The maximum number of results.
        mirror_indices: See `is_duplicate_pose`.
        get_rank: The poses of greatest rank are kept. For one box, it must increase with the score.

    Returns:
        The poses in descending order of score.
    """
    pending = sorted(proposals, key=get_rank, reverse=True)
    poses: list[Pose] = []
    selected: list[Pose] = []
    while pending and (
        len(selected) < max_detections or get_rank(pending[0]) > min(map(get_rank, selected))
    ):
        batch_size = max(max_detections - len(selected), 1)
        poses += [pose for pose in predict_poses(pending[:batch_size]) if pose.score >= threshold]
        pending = pending[batch_size:]
        distinct_poses = suppress_duplicate_poses(poses, mirror_indices)
        selected = keep_highest_ranks(distinct_poses, max_detections, get_rank)
    return selected


def keep_highest_ranks(
    poses: list[Pose], max_count: int, get_rank: Callable[[ScoredPose], float]
) -> list[Pose]:
    """Return the `max_count` of `poses` with the greatest rank, in their original order."""
    indices = sorted(range(len(poses)), key=lambda index: -get_rank(poses[index]))
    return [poses[index] for index in sorted(indices[:max_count])]


def suppress_duplicate_poses(
    poses: list[Pose], mirror_indices: np.ndarray | None = None
) -> list[Pose]:
    """Sort `poses` by descending score, and remove each that duplicates a higher-scoring one."""
    selected: list[Pose] = []
    for pose in sorted(poses, key=lambda pose: -pose.score):
        if not any(is_duplicate_pose(pose, reference, mirror_indices) for reference in selected):
            selected.append(pose)
    return selected


def is_duplicate_pose(
    pose: ScoredPose, reference: ScoredPose, mirror_indices: np.ndarray | None = None
) -> bool:
    """Return whether most of the confident joints of `pose` coincide with those of `reference`.

    With `mirror_indices`, the index of each joint's counterpart, left and right may be swapped.
    """
    distances = compute_norm(pose.keypoints - reference.keypoints)
    if mirror_indices is not None:
        swapped_distances = compute_norm(pose.keypoints - reference.keypoints[mirror_indices])
        distances = np.minimum(distances, swapped_distances)
    is_close = distances < _DUPLICATE_JOINT_DISTANCE * compute_extent(reference.box.reshape(2, 2))
    weights = pose.confidence + 1e-3
    return bool(weights @ is_close >= _DUPLICATE_POSE_FRACTION * weights.sum())
