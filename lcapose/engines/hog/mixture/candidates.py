"""Candidates for each stick of one subject, from the max-marginals of the stick's far end."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.mixture.backtracking import INDEX, TYPE, backtrack_pose, collect_peaks
from lcapose.engines.hog.mixture.local_search import LEVEL_OFFSETS, LocalSearchResult
from lcapose.engines.hog.mixture.model import Mixture, Tree
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT
from lcapose.runtime.jit import kernel, kernel_helper
from lcapose.structures.storage import stored

# How far below the best pose a candidate may score.
WIDE_SCORE_MARGIN = 3.0
NARROW_SCORE_MARGIN = 0.5
_DUPLICATE_DISTANCE = 0.6  # cells; candidates whose ends are all this close are duplicates
_PART = 2  # a peak has the columns INDEX, TYPE and _PART


@dataclass(frozen=True, eq=False)
class Candidates:
    """The candidates for one subject's sticks, best first, padded with copies of the first.

    Attributes:
        parts: Shape (stick_count, candidate_count, part_count, 2), in image pixels; 0 for the
            parts that are not on the stick.
        ends: Shape (stick_count, candidate_count, 2, 2); the stick's two ends in image pixels.
        responses: Shape (stick_count, candidate_count, part_count); the template responses.
        marginals: Shape (stick_count, candidate_count); the max-marginal minus `score`.
        level_offsets: Shape (stick_count, candidate_count); octaves from the initial pose's level.
        pose: Shape (part_count, 2); the best pose in image pixels.
        cell_size: The side of the best pose's cells in image pixels.
        score: The best pose's score.
    """

    parts: np.ndarray = stored("parts")
    ends: np.ndarray = stored("ends")
    responses: np.ndarray = stored("responses")
    marginals: np.ndarray = stored("marginals")
    level_offsets: np.ndarray = stored("level_offsets")
    pose: np.ndarray = stored("pose")
    cell_size: float = stored("cell_size")
    score: float = stored("score")


class _LevelArrays(NamedTuple):
    """One level's `ScoreMaps`, for kernels."""

    stride: int
    to_image: np.ndarray
    responses: np.ndarray
    scores: np.ndarray
    marginals: np.ndarray
    contexts: np.ndarray


def propose_candidates(
    search_result: LocalSearchResult, count: int, score_margin: float = WIDE_SCORE_MARGIN
) -> Candidates:
    """Return `count` distinct candidates for each stick, or as many as there are.

    Args:
        search_result: The subject's local search.
        count: The number of candidates for each stick, including padding.
        score_margin: How far below the best pose a candidate's max-marginal may be.
    """
    mixture = search_result.mixture
    skeleton = mixture.skeleton
    stick_count, part_count = skeleton.stick_parts.shape
    levels = tuple(
        _LevelArrays(
            maps.level.stride,
            maps.level.to_image,
            maps.responses,
            maps.scores,
            *maps.get_marginals_and_contexts(mixture),
        )
        for maps in search_result.level_maps
    )
    peaks = np.empty((stick_count, len(levels) * count, 3), np.int64)
    peak_scores = np.full(peaks.shape[:2], -np.inf, np.float32)
    threshold = np.float32(search_result.score - score_margin)
    _collect_stick_peaks(levels, _get_distal_parts(mixture), threshold, peaks, peak_scores)

    selected_peaks = np.zeros((stick_count, count), np.int64)
    parts = np.zeros((stick_count, count, part_count, 2), np.float32)
    ends = np.zeros((stick_count, count, 2, 2), np.float32)
    responses = np.zeros((stick_count, count, part_count), np.float32)
    _backtrack_distinct_candidates(
        tree=mixture.tree,
        levels=levels,
        stick_parts=skeleton.stick_parts,
        stick_end_parts=skeleton.stick_end_parts,
        peaks=peaks,
        peak_scores=peak_scores,
        peak_order=np.argsort(-peak_scores, axis=1, kind="stable"),
        min_distance=_DUPLICATE_DISTANCE * search_result.initial_cell_size,
        pose=np.empty((part_count, 3), np.int64),
        selected_peaks=selected_peaks,
        parts=parts,
        ends=ends,
        responses=responses,
    )
    return Candidates(
        parts=parts,
        ends=ends,
        responses=responses,
        marginals=np.take_along_axis(peak_scores, selected_peaks, 1) - search_result.score,
        level_offsets=np.array(LEVEL_OFFSETS, np.float32)[selected_peaks // count],
        pose=search_result.parts,
        cell_size=search_result.cell_size,
        score=search_result.score,
    )


@lru_cache(16)
def _get_distal_parts(mixture: Mixture) -> np.ndarray:
    """Return each stick's end parts furthest from the root, of shape (stick_count, 2).

    A torso has two. For a stick with one, the second is -1.
    """
    skeleton = mixture.skeleton
    distal_parts = []
    for end_weights in skeleton.stick_end_parts:
        end_parts = np.flatnonzero(end_weights.any(0)).tolist()
        ancestors = {other for part in end_parts for other in skeleton.get_path_to_root(part)[1:]}
        leaves = [part for part in end_parts if part not in ancestors]
        distal_parts.append([*leaves, -1][:2])
    return np.array(distal_parts)


@kernel
def _collect_stick_peaks(
    levels: tuple,
    distal_parts: np.ndarray,
    threshold: np.float32,
    peaks: np.ndarray,
    peak_scores: np.ndarray,
) -> None:
    """Write the best peaks of each stick's distal parts, with an equal quota for each level."""
    level_quota = peak_scores.shape[1] // len(levels)
    for level_index in range(len(levels)):
        level = levels[level_index]
        for stick in range(len(distal_parts)):
            distal_count = 1 if distal_parts[stick, 1] < 0 else 2
            part_quota = level_quota // distal_count
            for distal_index in range(distal_count):
                part = distal_parts[stick, distal_index]
                start = level_index * level_quota + distal_index * part_quota
                part_peaks = peaks[stick, start : start + part_quota]
                part_scores = peak_scores[stick, start : start + part_quota]
                collect_peaks(
                    level.marginals[part], level.stride, threshold, part_peaks, part_scores
                )
                for i in range(part_quota):
                    part_peaks[i, _PART] = part


@kernel_helper
def _backtrack_stick(
    tree: Tree,
    level: _LevelArrays,
    part_mask: np.ndarray,
    peak: np.ndarray,
    pose: np.ndarray,
    parts: np.ndarray,
    responses: np.ndarray,
) -> None:
    """Write `parts` and `responses` within `part_mask`, for the best pose through `peak`."""
    for part in range(len(pose)):
        pose[part, INDEX] = -1
        parts[part, 0] = parts[part, 1] = responses[part] = 0
    pose[peak[_PART], INDEX] = peak[INDEX]
    pose[peak[_PART], TYPE] = peak[TYPE]
    backtrack_pose(tree, pose, part_mask, level.scores, level.contexts, level.stride)
    to_image = level.to_image
    for part in range(len(pose)):
        if pose[part, INDEX] >= 0:
            y, x = divmod(pose[part, INDEX] - LANE_COUNT, level.stride)
            for xy in range(2):
                parts[part, xy] = to_image[xy, 0] * x + to_image[xy, 1] * y + to_image[xy, 2]
            responses[part] = level.responses[part, pose[part, TYPE], pose[part, INDEX]]


@kernel_helper
def _compute_stick_ends(end_weights: np.ndarray, parts: np.ndarray, ends: np.ndarray) -> None:
    """Write the matrix product of `end_weights` and `parts` to `ends`."""
    for end in range(2):
        for xy in range(2):
            total = np.float32(0)
            for part in range(len(parts)):
                total += end_weights[end, part] * parts[part, xy]
            ends[end, xy] = total


@kernel_helper
def _is_distinct(ends: np.ndarray, index: int, min_distance: float) -> bool:
    """Return whether `ends[index]` differs from each earlier entry by more than `min_distance`."""
    is_distinct = True
    for other in range(index):
        differs = False
        for end in range(2):
            for xy in range(2):
                differs |= abs(ends[index, end, xy] - ends[other, end, xy]) > min_distance
        is_distinct &= differs
    return is_distinct


@kernel
def _backtrack_distinct_candidates(
    tree: Tree,
    levels: tuple,
    stick_parts: np.ndarray,
    stick_end_parts: np.ndarray,
    peaks: np.ndarray,
    peak_scores: np.ndarray,
    peak_order: np.ndarray,
    min_distance: float,
    pose: np.ndarray,
    selected_peaks: np.ndarray,
    parts: np.ndarray,
    ends: np.ndarray,
    responses: np.ndarray,
) -> None:
    """Backtrack each stick's peaks, best first, until it has enough distinct candidates.

    `pose` is a scratch buffer, and the parameters after it are the outputs.
    """
    max_count = selected_peaks.shape[1]
    for stick in range(len(stick_parts)):
        count = 0
        for peak_index in peak_order[stick]:
            if count == max_count or peak_scores[stick, peak_index] == -np.inf:
                break
            selected_peaks[stick, count] = peak_index
            _backtrack_stick(
                tree,
                levels[peak_index // max_count],
                stick_parts[stick],
                peaks[stick, peak_index],
                pose,
                parts[stick, count],
                responses[stick, count],
            )
            _compute_stick_ends(stick_end_parts[stick], parts[stick, count], ends[stick, count])
            if _is_distinct(ends[stick], count, min_distance):
                count += 1
        for padding_index in range(count, max_count):
            selected_peaks[stick, padding_index] = selected_peaks[stick, 0]
            for end in range(2):
                for xy in range(2):
                    ends[stick, padding_index, end, xy] = ends[stick, 0, end, xy]
            for part in range(len(pose)):
                responses[stick, padding_index, part] = responses[stick, 0, part]
                for xy in range(2):
                    parts[stick, padding_index, part, xy] = parts[stick, 0, part, xy]
