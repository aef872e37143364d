"""Coarse-to-fine detection: a sparse pyramid, then a local search around each detection."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from lcapose.engines.base import MIN_SCORE
from lcapose.engines.hog.mixture.local_search import (
    MAX_ROOT_DISPLACEMENT,
    LocalSearchResult,
    search_locally,
)
from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.nms import find_representatives, suppress_duplicates
from lcapose.engines.hog.mixture.search import (
    Detections,
    SearchParameters,
    create_level_tasks,
    merge_detections,
)
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.runtime.parallel import parallel_map, run_concurrently
from lcapose.structures.geometry import compute_extent, compute_norm

Result = TypeVar("Result")

_COARSE_TOLERANCE = 0.25  # how much the local search may raise a score
_EXTRA_SUBJECT_COUNT = 2  # beyond `max_count`, since the local search may reorder them
_RUNNER_UP_TOLERANCE = 0.2  # how far a runner-up may score below the best pose
_RUNNER_UP_OCTAVES = 0.5  # a runner-up whose size differs more needs its own local search
_GRID_TOLERANCE = 0.15  # a score this far below the threshold is retried on a shifted grid
_FINE_OCTAVES = 0.6  # the finest levels, which take over half of the search's time
_MAX_MATCH_ERROR = 0.25  # the median error of the parts, as a fraction of the labeled pose's size


def detect_subjects(
    mixture: Mixture,
    image: ImagePyramid,
    parameters: SearchParameters,
    threshold: float,
    max_count: int,
    threads: int,
    postprocess: Callable[[LocalSearchResult], Result],
    accept_pose: Callable[[np.ndarray], bool] | None = None,
) -> list[Result]:
    """Detect the subjects in an image.

    Args:
        mixture: The model.
        image: The full image.
        parameters: The pyramid's range and density.
        threshold: The minimum score, to which the size penalty is added.
        max_count: The maximum number of subjects.
        threads: The number of threads.
        postprocess: Converts a subject's local search into its result. It is mostly Python, which
            would leave a core idle, so it runs speculatively for large subjects while the finest
            levels are searched. It may thus be called for poses that are not returned.
        accept_pose: If given, a subject's local search is skipped unless this returns true for one
            of its coarse poses, of shape (part_count, 2).

    Returns:
        `postprocess` of each subject, best first.
    """
    results_by_hypotheses: dict[bytes, tuple[Detections, Result] | None] = {}

    def get_threshold(cell_size: float) -> float:
        return threshold + parameters.get_size_penalty(mixture, image, cell_size)

    def process_subject(hypotheses: Detections) -> tuple[Detections, Result] | None:
        if accept_pose is not None and not any(map(accept_pose, hypotheses.parts)):
            return None
        key = hypotheses.parts.tobytes()
        if key not in results_by_hypotheses:
            initial_threshold = get_threshold(hypotheses.cell_sizes[0])
            best = _refine_hypotheses(
                mixture, image, hypotheses, parameters, initial_threshold, threads
            )
            pose = Detections(best.parts[None], np.array([best.score]), np.array([best.cell_size]))
            is_accepted = best.score >= get_threshold(best.cell_size)
            results_by_hypotheses[key] = (pose, postprocess(best)) if is_accepted else None
        return results_by_hypotheses[key]

    level_tasks = create_level_tasks(mixture, image, parameters, threshold - _COARSE_TOLERANCE)
    fine_count = math.ceil(_FINE_OCTAVES * parameters.levels_per_octave)
    fine_tasks = level_tasks[:fine_count]
    coarse_detections = run_concurrently(level_tasks[fine_count:], threads)
    speculative_tasks: list[Callable[[], object]] = []
    if threads > 1:
        large_subjects = _group_hypotheses(merge_detections(mixture, coarse_detections), max_count)
        speculative_tasks = [partial(process_subject, subject) for subject in large_subjects]
    tasks = [*speculative_tasks[:1], *fine_tasks, *speculative_tasks[1:]]
    results_by_task = dict(zip(tasks, run_concurrently(tasks, threads), strict=True))
    fine_detections = [results_by_task[task] for task in fine_tasks]
    detections = merge_detections(mixture, [*fine_detections, *coarse_detections])

    processed = parallel_map(process_subject, _group_hypotheses(detections, max_count), threads)
    subjects = [subject for subject in processed if subject is not None]
    subjects.sort(key=lambda subject: -subject[0].scores[0])
    # Two local searches may have converged on one subject.
    refined_poses = merge_detections(mixture, [pose for pose, _ in subjects])
    return [subjects[index][1] for index in suppress_duplicates(refined_poses, max_count)]


def detect_labeled_subjects(
    mixture: Mixture,
    image: ImagePyramid,
    parameters: SearchParameters,
    labeled_joints: Sequence[np.ndarray],
    postprocess: Callable[[LocalSearchResult], Result],
) -> list[Result | None]:
    """Find the best detection that matches each labeled subject, whatever its score.

    Args:
        mixture: The model.
        image: The full image.
        parameters: The pyramid's range and density.
        labeled_joints: Each subject's joints, of shape (joint_count, 2); NaN if unlabeled.
        postprocess: Converts a subject's local search into its result.

    Returns:
        For each subject, `postprocess` of its detection, or None if no detection matches.
    """
    labels = [mixture.skeleton.compute_part_positions(joints) for joints in labeled_joints]
    detections = detect_subjects(
        mixture,
        image,
        parameters,
        threshold=MIN_SCORE,
        max_count=10 + 3 * len(labels),
        threads=1,
        postprocess=lambda search_result: (search_result.parts, postprocess(search_result)),
        accept_pose=lambda parts: any(_matches_label(parts, label) for label in labels),
    )
    return [
        next((result for parts, result in detections if _matches_label(parts, label)), None)
        for label in labels
    ]


def compute_passing_threshold(
    search_result: LocalSearchResult, parameters: SearchParameters
) -> float:
    """Return the highest threshold at which `detect_subjects` would keep this detection."""
    score = search_result.score
    if not parameters.is_exhaustive:
        shifted_score = search_result.search_shifted_grid().score
        score = float(np.clip(shifted_score, score, score + _GRID_TOLERANCE))
    return score - parameters.get_size_penalty(
        search_result.mixture, search_result.image, search_result.cell_size
    )


def _matches_label(parts: np.ndarray, labeled_parts: np.ndarray) -> bool:
    errors = compute_norm(parts - labeled_parts)[~np.isnan(labeled_parts[:, 0])]
    return bool(np.median(errors) < _MAX_MATCH_ERROR * compute_extent(labeled_parts))


def _group_hypotheses(detections: Detections, max_count: int) -> list[Detections]:
    """Return each subject's best pose, and one runner-up that its local search would not reach."""
    scores = detections.scores
    roots = detections.parts[:, 0]
    cell_sizes = detections.cell_sizes
    representatives = find_representatives(detections, max_count + _EXTRA_SUBJECT_COUNT)
    kept_indices = sorted(set(representatives.tolist()) - {-1})
    hypotheses = []
    for best in kept_indices:
        if scores[best] < scores[kept_indices[:max_count][-1]] - _COARSE_TOLERANCE:
            break
        is_moved = compute_norm(roots - roots[best]) > MAX_ROOT_DISPLACEMENT * cell_sizes[best]
        is_resized = np.abs(np.log2(cell_sizes / cell_sizes[best])) > _RUNNER_UP_OCTAVES
        is_competitive = (representatives == best) & (scores > scores[best] - _RUNNER_UP_TOLERANCE)
        runners_up = np.flatnonzero(is_competitive & (is_moved | is_resized))
        hypotheses.append(detections[[best, *runners_up[:1]]])
    return hypotheses


def _refine_hypotheses(
    mixture: Mixture,
    image: ImagePyramid,
    hypotheses: Detections,
    parameters: SearchParameters,
    threshold: float,
    threads: int,
) -> LocalSearchResult:
    """Search around one subject's hypotheses.

    The runner-up and the shifted grid compensate for the levels that a coarse search skips.
    """
    best = search_locally(mixture, image, hypotheses.parts[0], hypotheses.cell_sizes[0], threads)
    if parameters.is_exhaustive:
        return best
    if len(hypotheses.scores) > 1 and hypotheses.scores[1] > best.score - _RUNNER_UP_TOLERANCE:
        runner_up = search_locally(
            mixture, image, hypotheses.parts[1], hypotheses.cell_sizes[1], threads
        )
        if runner_up.score > best.score:
            best = runner_up
    if 0 < threshold - best.score < _GRID_TOLERANCE:
        return best.search_shifted_grid(threads)
    return best
