"""Non-maximum suppression: keep one pose for each subject."""

import numpy as np

from lcapose.engines.hog.mixture.search import Detections
from lcapose.runtime.jit import kernel, kernel_helper

_PART_RADIUS = 1.5  # cells within which two parts overlap
_ROOT_RADIUS = 2.5  # cells within which two roots coincide, or a head lies on a body
_NESTED_SIZE_RATIO = 0.7
# The fraction of its parts that a pose may overlap with a better one.
_MAX_OVERLAP = 0.4
_MAX_OVERLAP_WITH_SEPARATE_HEAD = 0.6


def suppress_duplicates(detections: Detections, max_count: int) -> np.ndarray:
    """Return the indices of the `max_count` best poses that duplicate no better pose.

    A pose duplicates another if it has the same root, or if many of its parts overlap the other's.
    So does a much smaller pose whose head lies on the other's body, as when a hand is mistaken for
    a head. Comparing bounding boxes instead would merge people who stand side by side.
    """
    representatives = find_representatives(detections, max_count)
    return np.flatnonzero(representatives == np.arange(len(representatives)))


def find_representatives(detections: Detections, max_count: int) -> np.ndarray:
    """Return for each pose the index of the kept pose that stands for it, of shape (pose_count,).

    That is its own index if it is kept, and -1 if it is distinct but `max_count` are kept already.
    """
    pose_count = len(detections.scores)
    representatives = np.full(pose_count, -1)
    kept_indices = np.empty(min(max_count, pose_count), np.int64)
    parts = np.ascontiguousarray(detections.parts)
    _suppress_greedily(parts, detections.cell_sizes, kept_indices, representatives)
    return representatives


@kernel_helper
def _is_duplicate(
    pose: np.ndarray, cell_size: float, better_pose: np.ndarray, better_cell_size: float
) -> bool:
    """Apply the criteria of `suppress_duplicates` to two poses of shape (part_count, 2)."""
    max_cell_size = max(cell_size, better_cell_size)
    squared_part_radius = (_PART_RADIUS * max_cell_size) ** 2
    squared_root_radius = (_ROOT_RADIUS * max_cell_size) ** 2
    overlap_count = 0
    is_head_on_body = False
    for part in range(len(pose)):
        is_overlapped = False
        for other_part in range(len(better_pose)):
            dx = pose[part, 0] - better_pose[other_part, 0]
            dy = pose[part, 1] - better_pose[other_part, 1]
            is_overlapped |= dx**2 + dy**2 < squared_part_radius
            is_head_on_body |= (part < 2) & (dx**2 + dy**2 < squared_root_radius)
        overlap_count += is_overlapped
    dx = pose[0, 0] - better_pose[0, 0]
    dy = pose[0, 1] - better_pose[0, 1]
    has_same_root = dx**2 + dy**2 < squared_root_radius
    is_nested = is_head_on_body and cell_size < _NESTED_SIZE_RATIO * better_cell_size
    max_overlap = _MAX_OVERLAP if is_head_on_body else _MAX_OVERLAP_WITH_SEPARATE_HEAD
    return overlap_count > max_overlap * len(pose) or has_same_root or is_nested


@kernel
def _suppress_greedily(
    parts: np.ndarray, cell_sizes: np.ndarray, kept_indices: np.ndarray, representatives: np.ndarray
) -> None:
    """Assign each pose to the first kept pose that it duplicates, or else keep it.

    Args:
        parts: Shape (pose_count, part_count, 2), in pixels, by descending score.
        cell_sizes: Shape (pose_count,); the side of a HOG cell at each pose's scale, in pixels.
        kept_indices: Receives the kept poses' indices. Its length limits their number.
        representatives: Shape (pose_count,), initially -1. Receives each pose's kept pose.
    """
    kept_count = 0
    for index in range(len(parts)):
        for better in kept_indices[:kept_count]:
            if _is_duplicate(parts[index], cell_sizes[index], parts[better], cell_sizes[better]):
                representatives[index] = better
                break
        if representatives[index] < 0 and kept_count < len(kept_indices):
            kept_indices[kept_count] = index
            representatives[index] = index
            kept_count += 1
