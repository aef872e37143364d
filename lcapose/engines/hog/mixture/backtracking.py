"""Recover poses from the maps of message passing.

Message passing stores no back pointers, so the few poses that are needed search each spring's
window again. A pose has the shape (part_count, 3), with the columns INDEX (in a flat map), TYPE and
SPRING (to the parent). An INDEX of -1 marks an unassigned part.
"""

import numpy as np

from lcapose.engines.hog.mixture.model import INVALID_SCORE, MAX_TAP_COUNT, Mixture, Tree
from lcapose.runtime import simd
from lcapose.runtime.jit import kernel, kernel_helper

INDEX, TYPE, SPRING = range(3)
MIN_VALID_SCORE = INVALID_SCORE / 2  # any lower score includes an INVALID_SCORE
_NO_CONTEXTS = np.empty((0, 0, 0), np.float32)


def create_unassigned_poses(mixture: Mixture, count: int) -> np.ndarray:
    """Return poses of shape (count, part_count, 3) in which every part is unassigned."""
    return np.full((count, len(mixture.filters), 3), -1, np.int64)


def complete_poses(
    mixture: Mixture,
    poses: np.ndarray,
    scores: np.ndarray,
    stride: int,
    contexts: np.ndarray = _NO_CONTEXTS,
) -> np.ndarray:
    """Assign the best states to the unassigned parts of `poses`, in place, and return them.

    Args:
        mixture: The model.
        poses: Shape (pose_count, part_count, 3).
        scores: Shape (part_count, type_count, map_size); the upward pass's subtree scores.
        stride: The level's stride.
        contexts: The downward pass's contexts. Without them, each pose's root must be assigned.
    """
    _complete_poses(mixture.tree, poses, np.ones(len(scores), bool), scores, contexts, stride)
    return poses


def find_best_poses(
    mixture: Mixture, scores: np.ndarray, stride: int, threshold: float, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Backtrack from the best local maxima of the root's score.

    Args:
        mixture: The model.
        scores: Shape (part_count, type_count, map_size); the upward pass's subtree scores.
        stride: The level's stride.
        threshold: Only poses that score more are returned.
        max_count: The maximum number of poses.

    Returns:
        poses: Shape (pose_count, part_count, 3), best first.
        pose_scores: Shape (pose_count,).
    """
    peaks, pose_scores = find_peaks(scores[0].max(0, keepdims=True), stride, threshold, max_count)
    poses = create_unassigned_poses(mixture, len(peaks))
    if not len(poses):
        return poses, pose_scores
    poses[:, 0, INDEX] = peaks[:, INDEX]
    poses[:, 0, TYPE] = scores[0][:, peaks[:, INDEX]].argmax(0)
    return complete_poses(mixture, poses, scores, stride), pose_scores


def find_peaks(
    maps: np.ndarray, stride: int, threshold: float, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find the `max_count` best local maxima above `threshold` in `maps`, (type_count, map_size).

    Returns:
        peaks: Shape (peak_count, 2); INDEX and TYPE, best first.
        values: Shape (peak_count,).
    """
    peaks = np.empty((max_count, 2), np.int64)
    values = np.empty(max_count, np.float32)
    threshold = max(threshold, float(MIN_VALID_SCORE))
    count = collect_peaks(maps, stride, np.float32(threshold), peaks, values)
    return peaks[:count], values[:count]


@kernel
def collect_peaks(
    maps: np.ndarray, stride: int, threshold: np.float32, peaks: np.ndarray, values: np.ndarray
) -> int:
    """Write the result of `find_peaks` into `peaks` and `values`, and return its length."""
    count = 0
    map_size = maps.shape[1]
    for part_type in range(len(maps)):
        scores = maps[part_type]
        for start in range(MAX_TAP_COUNT, map_size - MAX_TAP_COUNT, MAX_TAP_COUNT):
            if simd.reduce_max(simd.load(scores, start, MAX_TAP_COUNT)) <= threshold:
                continue
            for i in range(start, start + MAX_TAP_COUNT):
                value = scores[i]
                above = scores[max(i - stride, 0)]
                below = scores[min(i + stride, map_size - 1)]
                # Of equal neighbors, only the first is a peak.
                is_rejected = (value <= threshold) | (value <= scores[i - 1]) | (value <= above)
                if is_rejected | (value < scores[i + 1]) | (value < below):
                    continue
                count = min(count + 1, len(values))
                rank = count - 1
                while rank and values[rank - 1] < value:  # insertion sort
                    values[rank] = values[rank - 1]
                    peaks[rank, INDEX] = peaks[rank - 1, INDEX]
                    peaks[rank, TYPE] = peaks[rank - 1, TYPE]
                    rank -= 1
                values[rank] = value
                peaks[rank, INDEX] = i
                peaks[rank, TYPE] = part_type
                if count == len(values):
                    threshold = values[count - 1]
    return count


@kernel_helper
def _compute_window_max(
    scores: np.ndarray, top_left: int, spring_scores: np.ndarray, tap_count: int, stride: int
) -> float:
    """Return the maximum of `scores` plus `spring_scores` in the window from index `top_left`."""
    best = simd.splat(INVALID_SCORE, MAX_TAP_COUNT)
    for row in range(tap_count):
        start = top_left + row * stride
        if 0 <= start <= len(scores) - MAX_TAP_COUNT:
            row_scores = simd.add(simd.load(scores, start, MAX_TAP_COUNT), spring_scores[1, row])
            best = simd.maximum(best, row_scores)
    return simd.reduce_max(simd.add(best, simd.load(spring_scores, (0, 0), MAX_TAP_COUNT)))


@kernel_helper
def _find_window_argmax(
    scores: np.ndarray, top_left: int, spring_scores: np.ndarray, tap_count: int, stride: int
) -> int:
    """Return the flat index at which `_compute_window_max` attains its maximum."""
    x_scores = simd.load(spring_scores, (0, 0), MAX_TAP_COUNT)
    best_value = np.float32(-np.inf)
    best_row_start = 0
    for row in range(tap_count):
        start = top_left + row * stride
        if 0 <= start <= len(scores) - MAX_TAP_COUNT:
            row_scores = simd.add(simd.load(scores, start, MAX_TAP_COUNT), x_scores)
            value = simd.reduce_max(row_scores) + spring_scores[1, row]
            if value > best_value:
                best_value = value
                best_row_start = start
    best_value = np.float32(-np.inf)
    best_index = best_row_start
    for column in range(tap_count):
        value = scores[best_row_start + column] + spring_scores[0, column]
        if value > best_value:
            best_value = value
            best_index = best_row_start + column
    return best_index


@kernel_helper
def _assign_neighbor(
    tree: Tree, pose: np.ndarray, part: int, is_upward: bool, maps: np.ndarray, stride: int
) -> None:
    """Assign the parent of `part` given the part if `is_upward`, and else the reverse."""
    parent = tree.parents[part]
    source, target = (part, parent) if is_upward else (parent, part)
    direction = 1 if is_upward else 0
    tap_count = 2 * tree.max_displacement + 1
    best_value = np.float32(-np.inf)
    best_spring = best_type = best_top_left = 0
    for spring in range(tree.bias.shape[1]):
        child_type = tree.child_types[part, spring]
        anchor = tree.anchors[part, spring, 1] * stride + tree.anchors[part, spring, 0]
        center = pose[source, INDEX] + (-anchor if is_upward else anchor)
        top_left = center - tree.max_displacement * (stride + 1)
        for parent_type in range(tree.bias.shape[2]):
            bias = tree.bias[part, spring, parent_type]
            source_type = child_type if is_upward else parent_type
            target_type = parent_type if is_upward else child_type
            if bias > INVALID_SCORE and pose[source, TYPE] == source_type:
                spring_scores = tree.spring_scores[part, spring, direction]
                value = bias + _compute_window_max(
                    maps[part, target_type], top_left, spring_scores, tap_count, stride
                )
                if value > best_value:
                    best_value = value
                    best_spring = spring
                    best_type = target_type
                    best_top_left = top_left
    spring_scores = tree.spring_scores[part, best_spring, direction]
    pose[target, INDEX] = _find_window_argmax(
        maps[part, best_type], best_top_left, spring_scores, tap_count, stride
    )
    pose[target, TYPE] = best_type
    pose[part, SPRING] = best_spring


@kernel_helper
def backtrack_pose(
    tree: Tree,
    pose: np.ndarray,
    part_mask: np.ndarray,
    scores: np.ndarray,
    contexts: np.ndarray,
    stride: int,
) -> None:
    """Assign the unassigned parts in `part_mask`: towards the root first, then towards the leaves.

    See `complete_poses` for the other parameters.
    """
    part_count = len(pose)
    for step in range(2 * part_count - 2):  # one loop, so that `_assign_neighbor` is inlined once
        is_upward = step < part_count - 1
        part = part_count - 1 - step if is_upward else step - part_count + 2
        source, target = (part, tree.parents[part]) if is_upward else (tree.parents[part], part)
        if part_mask[target] and pose[target, INDEX] < 0 <= pose[source, INDEX]:
            _assign_neighbor(tree, pose, part, is_upward, contexts if is_upward else scores, stride)


@kernel
def _complete_poses(
    tree: Tree,
    poses: np.ndarray,
    part_mask: np.ndarray,
    scores: np.ndarray,
    contexts: np.ndarray,
    stride: int,
) -> None:
    for pose_index in range(len(poses)):
        backtrack_pose(tree, poses[pose_index], part_mask, scores, contexts, stride)
