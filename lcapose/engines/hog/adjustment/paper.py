"""The adjustment paper's three steps (Eqs. 11 to 15), on the mixture's score maps.

The paper ranks options by products of terms that can be negative, which would reverse their
order. Therefore a list of scores with a negative member is shifted to be positive, and H and P
are clipped above zero. A product also depends on the zero point of its scores, which the windows
of `AdjustmentParameters` fix.

A *pose* is the mixture's integer array of shape (part_count, 3), with the columns INDEX, TYPE and
SPRING.
"""

from dataclasses import dataclass

import numpy as np

from lcapose.engines.hog.adjustment.cues import (
    PART_AREA,
    CueExtractor,
    LimbParts,
    PoseOptions,
    compute_pose_areas,
    compute_straightness,
)
from lcapose.engines.hog.mixture.backtracking import (
    INDEX,
    MIN_VALID_SCORE,
    SPRING,
    TYPE,
    complete_poses,
    create_unassigned_poses,
)
from lcapose.engines.hog.mixture.local_search import LocalSearchResult, ScoreMaps
from lcapose.engines.hog.mixture.model import INVALID_SCORE, Mixture
from lcapose.errors import InputError
from lcapose.structures.storage import stored

# The paper's constants.
_SHORTLIST_FRACTION = 0.15  # n / N
_MAX_SHORTLIST_STRAIGHTNESS = 0.5  # α in Eq. 14
_MAX_FINAL_STRAIGHTNESS = 0.7  # α in Eq. 15
_MAX_RELATIVE_SCORE = 0.8

_EPSILON = 1e-3  # keeps factors above zero


@dataclass(frozen=True)
class AdjustmentParameters:
    """The paper's T, N, β and k, and each step's score window.

    A window is how far the zero point of S may lie below the best option's score. Options below
    the zero point are discarded, like poses below T in Eq. 11. A narrow window gives the score
    more weight than the cues.

    Attributes:
        body_window: For step 1, which selects the whole pose.
        upper_window: For step 2, which selects upper limbs.
        lower_window: For step 3, which selects lower limbs.
        score_threshold: T, the lowest zero point of S in step 1.
        option_count: N, the number of options in each step.
        max_forearm_match: β of Eq. 10 for arms.
        max_shank_match: β of Eq. 10 for legs.
        arm_area_offset: k of Eq. 4 for arms, in part areas.
        leg_area_offset: k of Eq. 4 for legs, in part areas.
    """

    body_window: float = stored("body_window", default=0.4)
    upper_window: float = stored("upper_window", default=0.1)
    lower_window: float = stored("lower_window", default=0.1)
    score_threshold: float = stored("score_threshold", default=-1.0)
    option_count: int = stored("option_count", default=100)
    max_forearm_match: float = stored("max_forearm_match", default=0.4)
    max_shank_match: float = stored("max_shank_match", default=0.8)
    arm_area_offset: float = stored("arm_area_offset", default=3.0)
    leg_area_offset: float = stored("leg_area_offset", default=1.0)

    def __post_init__(self) -> None:
        if self.option_count < 1:
            raise InputError(f"option_count is {self.option_count}, expected at least 1")


def adjust_pose(
    search_result: LocalSearchResult, parameters: AdjustmentParameters
) -> list[np.ndarray]:
    """Run the three adjustment steps for one person.

    Args:
        search_result: The local search around the person.
        parameters: The paper's parameters and the score windows.

    Returns:
        The parts after each step, each of shape (part_count, 2) in pixels.
    """
    mixture = search_result.mixture
    cues = CueExtractor(mixture, search_result.image, search_result.parts, search_result.cell_size)
    maps, body_pose = _select_body(search_result, parameters)

    upper_pose = body_pose
    for limb in cues.limbs:
        poses, options = _enumerate_limb_options(
            mixture, maps, upper_pose, limb.movable, parameters.option_count
        )
        upper_pose = poses[_select_upper_limb(cues, options, limb, parameters)]

    lower_pose = upper_pose
    for limb in cues.limbs:
        poses, options = _enumerate_limb_options(
            mixture, maps, lower_pose, limb.lower, parameters.option_count
        )
        lower_pose = poses[_select_lower_limb(cues, options, limb, parameters)]

    return [
        maps.level.to_image_points(pose[:, INDEX]) for pose in (body_pose, upper_pose, lower_pose)
    ]


def _shift_scores(scores: np.ndarray, window: float) -> np.ndarray:
    """Return S: `scores` relative to their zero point, and 0 for those outside `window`."""
    zero_point = max(min(scores.min(), 0), scores.max() - window)
    return np.where(scores >= zero_point, scores - zero_point + _EPSILON, 0)


def _complete_options(
    mixture: Mixture, maps: ScoreMaps, poses: np.ndarray, scores: np.ndarray
) -> PoseOptions:
    """Assign the unassigned parts of `poses` in place, and look up positions and responses."""
    complete_poses(mixture, poses, maps.scores, maps.level.stride)
    responses = maps.responses[np.arange(poses.shape[1]), poses[..., TYPE], poses[..., INDEX]]
    responses[:, 0] -= mixture.root_bias
    return PoseOptions(maps.level.to_image_points(poses[..., INDEX]), responses, scores)


def _select_body(
    search_result: LocalSearchResult, parameters: AdjustmentParameters
) -> tuple[ScoreMaps, np.ndarray]:
    """Return the level and pose that maximize score × responses × area (step 1, Eq. 12)."""
    mixture = search_result.mixture
    root_scores = [maps.scores[0].max(axis=0) for maps in search_result.level_maps]
    min_score = np.sort(np.concatenate(root_scores))[-parameters.option_count :][0]
    zero_point = max(parameters.score_threshold, search_result.score - parameters.body_window)
    ranked = []
    for maps, scores in zip(search_result.level_maps, root_scores, strict=True):
        root_indices = np.flatnonzero((scores >= min_score) & (scores > MIN_VALID_SCORE))
        poses = create_unassigned_poses(mixture, len(root_indices))
        poses[:, 0, INDEX] = root_indices
        poses[:, 0, TYPE] = maps.scores[0][:, root_indices].argmax(axis=0)
        options = _complete_options(mixture, maps, poses, scores[root_indices])
        areas = compute_pose_areas(options, search_result.initial_cell_size)
        products = np.maximum(options.scores - zero_point, 0) * areas
        products *= np.maximum(options.responses.sum(axis=1), _EPSILON)
        for product, score, pose in zip(products, options.scores, poses, strict=True):
            ranked.append(((product, score), maps, pose))  # the score breaks ties
    _, best_maps, best_pose = max(ranked, key=lambda entry: entry[0])
    return best_maps, best_pose


def _enumerate_limb_options(
    mixture: Mixture,
    maps: ScoreMaps,
    pose: np.ndarray,
    movable_parts: np.ndarray,
    option_count: int,
) -> tuple[np.ndarray, PoseOptions]:
    """Find the N best placements of the first movable part, each with its best subtree (Eq. 3).

    Returns:
        The (option_count, part_count, 3) poses and their `PoseOptions`, best score first.
    """
    tree = mixture.tree
    stride = maps.level.stride
    part = movable_parts[0]
    parent = pose[tree.parents[part]]
    offsets = np.arange(-mixture.max_displacement, mixture.max_displacement + 1)

    # Both arrays have shape (spring_count, y offset, x offset).
    anchor_indices = parent[INDEX] + tree.anchors[part] @ (1, stride)
    map_indices = anchor_indices[:, None, None] + offsets[:, None] * stride + offsets
    map_indices = map_indices.clip(0, maps.scores.shape[2] - 1)  # a map begins and ends in padding
    scores = maps.scores[part, tree.child_types[part, :, None, None], map_indices]
    spring_scores = tree.spring_scores[part, :, 0, :, : len(offsets)]
    scores += spring_scores[:, 1, :, None] + spring_scores[:, 0, None]
    scores += np.maximum(tree.bias[part, :, parent[TYPE], None, None], INVALID_SCORE)

    scores = scores.ravel()
    best = np.argsort(-scores, kind="stable")[:option_count]
    best = best[scores[best] > MIN_VALID_SCORE]
    springs = best // len(offsets) ** 2
    poses = np.repeat(pose[None], len(best), axis=0)
    poses[:, movable_parts] = -1
    poses[:, part, INDEX] = map_indices.ravel()[best]
    poses[:, part, SPRING] = springs
    poses[:, part, TYPE] = tree.child_types[part, springs]
    return poses, _complete_options(mixture, maps, poses, scores[best])


def _select_upper_limb(
    cues: CueExtractor, options: PoseOptions, limb: LimbParts, parameters: AdjustmentParameters
) -> int:
    """Return the index of the best option for an upper limb (step 2, Eq. 13)."""
    free_areas = cues.compute_areas(options, limb).tip_outside_body
    area_offset = parameters.arm_area_offset if limb.kind == "arm" else parameters.leg_area_offset
    area_factors = free_areas + area_offset * PART_AREA
    return int(np.argmax(_shift_scores(options.scores, parameters.upper_window) * area_factors))


def _select_lower_limb(
    cues: CueExtractor, options: PoseOptions, limb: LimbParts, parameters: AdjustmentParameters
) -> int:
    """Return the index of the best lower limb by Eq. 15, among the shortlist of Eq. 14 (step 3)."""
    scores = _shift_scores(options.scores, parameters.lower_window)
    shortlist_size = max(round(_SHORTLIST_FRACTION * len(scores)), 1)
    top_scores = scores[:shortlist_size]
    straightness = compute_straightness(options, limb)
    response_factors, tip_matches = cues.compute_response_cues(options, limb)
    tip_matches = tip_matches - min(tip_matches.min(), 0) + _EPSILON
    tip_matches = tip_matches / np.average(tip_matches[:shortlist_size], weights=top_scores)
    max_match = parameters.max_forearm_match if limb.kind == "arm" else parameters.max_shank_match
    tip_matches = np.minimum(tip_matches, max_match)

    relative_scores = np.minimum(scores / top_scores.mean(), _MAX_RELATIVE_SCORE)
    shortlist_products = (
        relative_scores
        * response_factors
        * tip_matches
        * straightness.clip(_EPSILON, _MAX_SHORTLIST_STRAIGHTNESS)
    )
    shortlist = np.argsort(-shortlist_products, kind="stable")[:shortlist_size]

    areas = cues.compute_areas(options, limb)
    final_products = (
        scores
        * (areas.limb_outside_body + areas.limb)
        * response_factors
        * tip_matches
        * straightness.clip(_EPSILON, _MAX_FINAL_STRAIGHTNESS)
    )
    return int(shortlist[final_products[shortlist].argmax()])
