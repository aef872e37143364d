"""The local search around one pose: exact score maps on its level and the two adjacent ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lcapose.engines.hog.mixture.backtracking import INDEX, find_best_poses
from lcapose.engines.hog.mixture.message_passing import run_downward_pass, run_upward_pass
from lcapose.engines.hog.mixture.model import INVALID_SCORE, Mixture
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT, PyramidLevel, create_window_level
from lcapose.engines.hog.mixture.responses import allocate_aligned, compute_responses
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import compute_bounding_box, compute_norm

LEVEL_OFFSETS = (0.0, -0.15, 0.15)  # octaves from the initial pose's level
MAX_ROOT_DISPLACEMENT = 2  # cells from the initial pose's root, in x and in y
_X_MARGIN = 5  # cells of window around the initial pose
_Y_MARGIN = 3

# A pose's size relative to a box's longer side. It is small for an upper body in a full body's
# box, and large where the image truncates the subject.
_RELATIVE_SIZES = 2 ** (np.arange(-4, 3) / 3)
_SIZE_PENALTY = 0.3  # per squared octave of relative size
_OUTSIDE_BOX_PENALTY = 0.1  # per cell by which a part lies outside the box but inside the image


@dataclass(eq=False)
class ScoreMaps:
    """One level's maps, each of shape (part_count, type_count, map_size).

    Attributes:
        level: The window's cell features.
        responses: The template responses.
        scores: The upward pass's subtree scores.
    """

    level: PyramidLevel
    responses: np.ndarray
    scores: np.ndarray
    _messages: np.ndarray
    _marginals: np.ndarray | None = None

    def get_marginals_and_contexts(self, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
        """Return the results of `run_downward_pass`, which runs on the first call."""
        if self._marginals is None:
            stride = self.level.stride
            self._marginals = run_downward_pass(mixture, self.scores, stride, self._messages)
        return self._marginals, self._messages


@dataclass(frozen=True, eq=False)
class LocalSearchResult:
    """The best pose near an initial one, and the maps that it was found in.

    Attributes:
        mixture: The model.
        image: The full image.
        initial_parts: Shape (part_count, 2); the initial pose in image pixels.
        initial_cell_size: The side of the initial pose's cells in image pixels.
        level_maps: The maps for each of LEVEL_OFFSETS.
        best_maps: The one of `level_maps` that holds the best pose.
        pose: Shape (part_count, 3); the best pose's states in `best_maps`.
        parts: Shape (part_count, 2); the best pose in image pixels.
        score: The best pose's score.
    """

    mixture: Mixture
    image: ImagePyramid
    initial_parts: np.ndarray
    initial_cell_size: float
    level_maps: list[ScoreMaps]
    best_maps: ScoreMaps
    pose: np.ndarray
    parts: np.ndarray
    score: float

    @property
    def cell_size(self) -> float:
        """The side of the best pose's cells in image pixels."""
        return self.best_maps.level.cell_size

    def search_shifted_grid(self, threads: int = 1) -> "LocalSearchResult":
        """Repeat the local search on a grid shifted by half a cell and half a level."""
        parts = self.parts + self.cell_size / 2
        cell_size = self.cell_size * 2 ** (LEVEL_OFFSETS[-1] / 2)
        return search_locally(self.mixture, self.image, parts, cell_size, threads)


def search_locally(
    mixture: Mixture, image: ImagePyramid, parts: np.ndarray, cell_size: float, threads: int = 1
) -> LocalSearchResult:
    """Find the best pose whose root is within MAX_ROOT_DISPLACEMENT of an initial pose's.

    Args:
        mixture: The model.
        image: The full image.
        parts: Shape (part_count, 2); the initial pose in image pixels.
        cell_size: The side of the initial pose's cells in image pixels.
        threads: The number of threads among which the levels are divided.
    """
    cell_sizes = [cell_size * 2**offset for offset in LEVEL_OFFSETS]
    compute_maps = partial(_compute_score_maps, mixture, image, parts)
    level_maps = parallel_map(compute_maps, cell_sizes, threads)
    best_maps = max(level_maps, key=lambda maps: maps.scores[0].max())
    poses, scores = find_best_poses(
        mixture, best_maps.scores, best_maps.level.stride, threshold=-np.inf, max_count=1
    )
    return LocalSearchResult(
        mixture=mixture,
        image=image,
        initial_parts=parts,
        initial_cell_size=cell_size,
        level_maps=level_maps,
        best_maps=best_maps,
        pose=poses[0],
        parts=best_maps.level.to_image_points(poses[0, :, INDEX]),
        score=float(scores[0]),
    )


def _compute_score_maps(
    mixture: Mixture, image: ImagePyramid, parts: np.ndarray, cell_size: float
) -> ScoreMaps:
    """Run the upward pass in a window around `parts`, with the root confined near its own."""
    root = parts[0]
    relative_box = (compute_bounding_box(parts) - np.tile(root, 2)) / cell_size
    left, top, right, bottom = np.rint(relative_box).astype(int).tolist()
    root_x = _X_MARGIN - left
    root_y = _Y_MARGIN - top
    width = root_x + right + _X_MARGIN + 1
    height = root_y + bottom + _Y_MARGIN + 1
    to_image = np.array(
        [[cell_size, 0, root[0] - root_x * cell_size], [0, cell_size, root[1] - root_y * cell_size]]
    )
    level = create_window_level(mixture, image, to_image, width, height)
    responses = compute_responses(mixture, level)
    scores = allocate_aligned(responses.shape)
    scores[:] = responses

    root_mask = np.full(scores.shape[2], INVALID_SCORE)
    root_grid = root_mask[LANE_COUNT : LANE_COUNT + height * level.stride].reshape(height, -1)
    rows = slice(root_y - MAX_ROOT_DISPLACEMENT, root_y + MAX_ROOT_DISPLACEMENT + 1)
    columns = slice(root_x - MAX_ROOT_DISPLACEMENT, root_x + MAX_ROOT_DISPLACEMENT + 1)
    root_grid[rows, columns] = 0
    scores[0] += root_mask
    messages = run_upward_pass(mixture, scores, level.stride, keep_messages=True)
    return ScoreMaps(level, responses, scores, messages)


def search_in_box(
    mixture: Mixture, image: ImagePyramid, box: np.ndarray, threads: int
) -> LocalSearchResult:
    """Find the best pose in a box from the caller's own detector, however low its score.

    Args:
        mixture: The model.
        image: The full image.
        box: Left, top, right and bottom in image pixels.
        threads: The number of threads among which the scales are divided.
    """
    search_scale = partial(_search_box_at_scale, mixture, image, box)
    results = parallel_map(search_scale, _RELATIVE_SIZES.tolist(), threads)
    _, parts, cell_size = max(results, key=lambda result: result[0])
    return search_locally(mixture, image, parts, cell_size, threads)


def _search_box_at_scale(
    mixture: Mixture, image: ImagePyramid, box: np.ndarray, relative_size: float
) -> tuple[float, np.ndarray, float]:
    """Return the penalized score, the parts and the cell size of the best pose of one size."""
    low = box[:2]
    high = box[2:]
    cell_size = relative_size * (high - low).max() / mixture.subject_size
    margin = int(mixture.subject_size / 2) + 2  # cells, so that a whole pose fits in any window
    width, height = ((high - low) / cell_size).astype(int) + 2 * margin
    to_image = np.column_stack([np.eye(2) * cell_size, low - margin * cell_size])
    level = create_window_level(mixture, image, to_image, int(width), int(height))

    def measure_box_distance(points: np.ndarray) -> np.ndarray:
        return (compute_norm(points - points.clip(low, high)) / cell_size).astype(np.float32)

    points = level.to_image_points(np.arange(len(level.padding_mask)))
    visible_points = points.clip(0, (image.width, image.height))
    scores = compute_responses(mixture, level)
    scores -= np.float32(_OUTSIDE_BOX_PENALTY) * measure_box_distance(visible_points)
    scores[0] -= measure_box_distance(points)  # keeps the root in the box
    run_upward_pass(mixture, scores, level.stride)
    poses, pose_scores = find_best_poses(
        mixture, scores, level.stride, threshold=-np.inf, max_count=1
    )
    if not len(poses):
        return -np.inf, np.empty(0), cell_size
    score = pose_scores[0] - _SIZE_PENALTY * np.log2(relative_size) ** 2
    return score, level.to_image_points(poses[0, :, INDEX]), cell_size
