"""The sliding-window search for poses over a pyramid of the whole image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from lcapose.engines.hog.mixture import low_rank
from lcapose.engines.hog.mixture.backtracking import INDEX, find_best_poses
from lcapose.engines.hog.mixture.message_passing import run_upward_pass
from lcapose.engines.hog.mixture.model import TEMPLATE_SIZE, Mixture
from lcapose.engines.hog.mixture.pyramid import PyramidLevel, create_full_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.errors import InputError
from lcapose.runtime.parallel import run_concurrently
from lcapose.structures.storage import stored

EXHAUSTIVE_LEVELS = 10  # from this many levels per octave on, the search is exact
# In image pixels. Unless the subjects are that small, upsampling only adds false positives.
DEFAULT_MIN_CELL_SIZE = 3.0
_MIN_POSES_PER_LEVEL = 16


@dataclass(frozen=True)
class SearchParameters:
    """The range and density of the pyramid that a model searches.

    Attributes:
        min_size_fraction: The smallest subject's size, as a fraction of the image's shorter side.
        levels_per_octave: The number of pyramid levels for each factor of two.
        min_cell_size: The smallest side of a cell in image pixels.
        size_prior: The largest penalty of `get_size_penalty`.
    """

    min_size_fraction: float = stored("smallest")
    levels_per_octave: int = stored("levels_per_octave")
    min_cell_size: float = stored("min_cell", default=DEFAULT_MIN_CELL_SIZE)
    size_prior: float = stored("size_prior", default=0.0)

    def __post_init__(self) -> None:
        # The messages use the names of the public options.
        ranges = [
            ("smallest", self.min_size_fraction, 0.05, 2, " of the image's shorter side"),
            ("levels_per_octave", self.levels_per_octave, 1, 20, ""),
            ("min_cell", self.min_cell_size, 1, DEFAULT_MIN_CELL_SIZE, " pixels"),
            ("size_prior", self.size_prior, 0, 1, ""),
        ]
        for name, value, low, high, unit in ranges:
            if not low <= value <= high:
                raise InputError(f"{name} is {value}, expected {low:g} to {high:g}{unit}")

    def get_size_penalty(self, mixture: Mixture, image: ImagePyramid, cell_size: float) -> float:
        """Return how much more than the threshold a pose with cells of `cell_size` must score.

        Clutter has far more small regions than large ones that resemble a subject. The penalty is
        0 for a subject as large as the image's shorter side, and `size_prior` from half that down.
        """
        octaves = math.log2(min(image.width, image.height) / (cell_size * mixture.subject_size))
        return self.size_prior * min(max(octaves, 0), 1)

    @property
    def is_exhaustive(self) -> bool:
        """Whether the pyramid is dense enough to be searched without approximations."""
        return self.levels_per_octave >= EXHAUSTIVE_LEVELS


@dataclass(frozen=True, eq=False)
class Detections:
    """Detected poses, best first.

    Attributes:
        parts: Shape (pose_count, part_count, 2), in image pixels.
        scores: Shape (pose_count,).
        cell_sizes: Shape (pose_count,); the side of each pose's cells, in image pixels.
    """

    parts: np.ndarray
    scores: np.ndarray
    cell_sizes: np.ndarray

    def __getitem__(self, indices: np.ndarray | slice | list[int]) -> "Detections":
        return Detections(self.parts[indices], self.scores[indices], self.cell_sizes[indices])


def compute_scales(
    mixture: Mixture, image: ImagePyramid, parameters: SearchParameters
) -> list[float]:
    """Return the resize factors, from that of the smallest subject to the last that fits one."""
    short_side, long_side = sorted((image.width, image.height))
    min_subject_size = parameters.min_size_fraction * short_side
    min_cell_size = max(min_subject_size / mixture.subject_size, parameters.min_cell_size)
    max_scale = mixture.cell_size / min_cell_size
    min_cells_per_pixel = max(TEMPLATE_SIZE / short_side, 0.7 * mixture.subject_size / long_side)
    min_scale = mixture.cell_size * min_cells_per_pixel
    count = math.floor(parameters.levels_per_octave * math.log2(max_scale / min_scale)) + 1
    return [max_scale * 2 ** (-index / parameters.levels_per_octave) for index in range(count)]


def create_scaled_level(mixture: Mixture, image: ImagePyramid, scale: float) -> PyramidLevel:
    """Create the level of the whole image resized by `scale`.

    It resamples as `create_window_level` does for the positive examples. Otherwise the model could
    learn to tell them from negatives by their sharpness.
    """
    source, factor = image.get_downsampled(1 / scale)
    pixels = cv2.resize(source, None, fx=scale * factor, fy=scale * factor)
    return create_full_level(mixture, pixels, scale)


def search_pyramid(
    mixture: Mixture,
    image: ImagePyramid,
    parameters: SearchParameters,
    threshold: float,
    threads: int,
) -> Detections:
    """Return the local maxima above `threshold` on all levels, before non-maximum suppression."""
    tasks = create_level_tasks(mixture, image, parameters, threshold)
    return merge_detections(mixture, run_concurrently(tasks, threads))


def create_level_tasks(
    mixture: Mixture, image: ImagePyramid, parameters: SearchParameters, threshold: float
) -> list[Callable[[], Detections]]:
    """Return a function for each level, finest first, that finds its poses above `threshold`."""
    tasks: list[Callable[[], Detections]] = []
    for scale in compute_scales(mixture, image, parameters):
        penalty = parameters.get_size_penalty(mixture, image, mixture.cell_size / scale)
        is_exact = parameters.is_exhaustive
        tasks.append(partial(_search_level, mixture, image, scale, threshold + penalty, is_exact))
    return tasks


def _search_level(
    mixture: Mixture, image: ImagePyramid, scale: float, threshold: float, is_exact: bool
) -> Detections:
    """Find one level's poses, with the low-rank templates if there are any and not `is_exact`."""
    level = create_scaled_level(mixture, image, scale)
    low_rank_model = None if is_exact else low_rank.get_low_rank_model(mixture)
    if low_rank_model is None:
        scores = compute_responses(mixture, level)
        tolerance = 0.0
    else:
        projected_level = low_rank.project_level(low_rank_model, level)
        scores = compute_responses(mixture, projected_level, templates=low_rank_model.templates)
        tolerance = low_rank.SCORE_TOLERANCE
    run_upward_pass(mixture, scores, level.stride)
    extra_count = math.ceil(8 * level.width * level.height / mixture.subject_size**2)
    poses, pose_scores = find_best_poses(
        mixture,
        scores,
        level.stride,
        threshold=threshold - tolerance,
        max_count=_MIN_POSES_PER_LEVEL + extra_count,
    )
    if not len(poses):
        return _create_empty_detections(mixture)
    if low_rank_model is not None:
        exact_scores = low_rank.compute_exact_scores(mixture, low_rank_model, level, poses)
        poses = poses[exact_scores > threshold]
        pose_scores = exact_scores[exact_scores > threshold]
    parts = level.to_image_points(poses[..., INDEX])
    return Detections(parts, pose_scores, np.full(len(poses), level.cell_size))


def merge_detections(mixture: Mixture, batches: list[Detections]) -> Detections:
    """Concatenate any number of `batches`, and sort the poses by descending score."""
    batches = [*batches, _create_empty_detections(mixture)]
    merged = Detections(
        parts=np.concatenate([batch.parts for batch in batches]),
        scores=np.concatenate([batch.scores for batch in batches]),
        cell_sizes=np.concatenate([batch.cell_sizes for batch in batches]),
    )
    return merged[np.argsort(-merged.scores, kind="stable")]


def _create_empty_detections(mixture: Mixture) -> Detections:
    return Detections(np.empty((0, len(mixture.filters), 2)), np.empty(0), np.empty(0))
