"""The adjustment's three steps on the clothing model's candidates, with fitted weights.

Each step scores its options linearly. The first cue is the clothing model's score. The paper's
cues follow, and then two that compare a limb with its mirror limb.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lcapose.engines.hog.adjustment.cues import (
    PART_AREA,
    CueExtractor,
    PoseOptions,
    compute_pose_areas,
    compute_straightness,
)
from lcapose.engines.hog.clothing.features import CandidateFeatures
from lcapose.engines.hog.clothing.inference import Assignment, backtrack_choices
from lcapose.engines.hog.clothing.model import Potentials
from lcapose.engines.validation import validate_array
from lcapose.runtime.jit import kernel
from lcapose.structures.storage import stored

BODY_STEP = "body"
BODY_CUE_NAMES = ("score", "response sum", "log box area")
MIRROR_LIMB_CUE_NAMES = ("mirror limb overlap", "mirror limb color similarity")
LIMB_CUE_NAMES = (
    "score",
    "tip area outside body",
    "limb area",
    "positive responses",
    "tip match",
    "straightness",
    *MIRROR_LIMB_CUE_NAMES,
)

# Maps a step's name, its (option_count, cue_count) cues and its (option_count, stick_count)
# candidate choices to the index of one option.
OptionSelector = Callable[[str, np.ndarray, np.ndarray], int]


def get_cue_names(step: str) -> tuple[str, ...]:
    """Return the names of the cues of `step`, in the order of its weights."""
    return BODY_CUE_NAMES if step == BODY_STEP else LIMB_CUE_NAMES


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The fitted weights of the cues.

    Attributes:
        weights: An array of shape (cue_count,) by step name: "body", "upper arm", "lower leg", etc.
    """

    weights: dict[str, np.ndarray] = stored("weights")

    def __post_init__(self) -> None:
        for step, weights in self.weights.items():
            shape = (len(get_cue_names(step)),)
            validate_array(f"adjustment.weights[{step!r}]", weights, shape=shape)

    def select_option(self, step: str, cues: np.ndarray, choices: np.ndarray) -> int:
        """Return the index of the best option; an `OptionSelector`.

        A step that has no weights follows the clothing model's score.
        """
        if step not in self.weights:
            return int(cues[:, 0].argmax())
        return int((cues @ self.weights[step]).argmax())


class Adjuster:
    """Runs the three steps for one person, on the clothing model's scores of the candidates."""

    def __init__(
        self,
        cues: CueExtractor,
        features: CandidateFeatures,
        potentials: Potentials,
        assignment: Assignment,
    ) -> None:
        """Prepare to adjust `assignment`, the optimum of `potentials`.

        `features` must include the descriptor "colour" for all sticks.
        """
        self._cues = cues
        self._skeleton = cues.mixture.skeleton
        self._candidates = features.candidates
        self._color_histograms = features.descriptors["colour"]
        self._potentials = potentials
        self._subtree_scores = assignment.subtree_scores
        # A part takes its position from the first stick that contains it.
        self._part_sticks = self._skeleton.stick_parts.argmax(axis=0)
        # Each part's index in a flattened (stick, candidate, part) array, at candidate 0.
        part_indices = np.arange(len(self._part_sticks))
        self._part_offsets = self._part_sticks * self._candidates.responses[0].size + part_indices

    def run_steps(self, select_option: OptionSelector) -> Iterator[np.ndarray]:
        """Yield the (stick_count,) candidate choice after each of the three steps."""
        choices, cues = self._enumerate_body_options()
        choice = choices[select_option(BODY_STEP, cues, choices)]
        yield choice
        for segment in ("upper", "lower"):
            for limb_index, limb in enumerate(self._cues.limbs):
                choices, cues = self._enumerate_limb_options(choice, limb_index, segment)
                choice = choices[select_option(f"{segment} {limb.kind}", cues, choices)]
            yield choice

    def _gather_options(self, choices: np.ndarray, scores: np.ndarray) -> PoseOptions:
        """Assemble whole poses from (option_count, stick_count) candidate `choices`."""
        part_count = len(self._part_sticks)
        flat_indices = choices.take(self._part_sticks, axis=1) * part_count + self._part_offsets
        parts = self._candidates.parts.reshape(-1, 2).take(flat_indices, axis=0)
        return PoseOptions(parts, self._candidates.responses.take(flat_indices), scores)

    def _enumerate_body_options(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the best choice for each candidate of the root stick, and the choices' cues."""
        root_candidates = np.arange(self._subtree_scores.shape[1])
        choices = backtrack_choices(self._potentials, self._subtree_scores, root_candidates)
        options = self._gather_options(choices, self._subtree_scores[0])
        log_areas = np.log(compute_pose_areas(options, self._cues.cell_size))
        cues = np.stack([options.scores, options.responses.sum(axis=1), log_areas], axis=1)
        return choices, cues

    def _enumerate_limb_options(
        self, choice: np.ndarray, limb_index: int, segment: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Vary a limb's "upper" or "lower" stick in `choice` over all of its candidates.

        Each candidate of an upper stick is paired with its best lower stick.

        Returns:
            The (option_count, stick_count) choices, and their (option_count, cue_count) cues.
        """
        links = self._potentials.links
        upper_stick, lower_stick = self._skeleton.limb_sticks[limb_index]
        stick = upper_stick if segment == "upper" else lower_stick
        parent_candidate = choice[self._potentials.parents[stick]]
        scores = self._subtree_scores[stick] + links[stick, :, parent_candidate]
        choices = np.repeat(choice[None], len(scores), axis=0)
        choices[:, stick] = np.arange(len(scores))
        if stick != lower_stick:
            lower_scores = links[lower_stick] + self._subtree_scores[lower_stick, :, None]
            choices[:, lower_stick] = lower_scores.argmax(axis=0)

        limb = self._cues.limbs[limb_index]
        options = self._gather_options(choices, scores)
        areas = self._cues.compute_areas(options, limb)
        cues = [
            scores,
            areas.tip_outside_body / PART_AREA,
            areas.limb_outside_body / PART_AREA + areas.limb / PART_AREA,
            *self._cues.compute_response_cues(options, limb),
            compute_straightness(options, limb),
            *self._compute_mirror_limb_cues(choice, choices, options, limb_index),
        ]
        return choices, np.array(cues, np.float64).T

    def _compute_mirror_limb_cues(
        self, choice: np.ndarray, choices: np.ndarray, options: PoseOptions, limb_index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each option's overlap and color similarity with the mirror limb, or zeros."""
        overlaps = np.zeros(len(choices))
        similarities = np.zeros(len(choices))
        mirror_index = self._skeleton.mirror_limb_indices[limb_index]
        if mirror_index is None:
            return overlaps, similarities
        limb_parts = self._cues.limbs[limb_index].movable
        mirror_parts = self._cues.limbs[mirror_index].movable
        _add_overlaps(options.parts, limb_parts, mirror_parts, self._cues.cell_size, overlaps)
        limb_sticks = self._skeleton.limb_sticks
        for stick, mirror_stick in zip(
            limb_sticks[limb_index], limb_sticks[mirror_index], strict=True
        ):
            # Both histograms are scaled to 0..255.
            mirror_histogram = self._color_histograms[mirror_stick, choice[mirror_stick]]
            candidate_similarities = self._color_histograms[stick] @ (mirror_histogram / 255**2)
            similarities += candidate_similarities[choices[:, stick]]
        return overlaps, similarities


@kernel
def _add_overlaps(
    parts: np.ndarray,
    limb_parts: np.ndarray,
    mirror_parts: np.ndarray,
    cell_size: float,
    overlaps: np.ndarray,
) -> None:
    """Add to `overlaps` a soft count of each option's `limb_parts` that lie on `mirror_parts`."""
    for option in range(len(parts)):
        for part in limb_parts:
            min_squared_distance = np.inf
            for mirror_part in mirror_parts:
                dx = parts[option, part, 0] - parts[option, mirror_part, 0]
                dy = parts[option, part, 1] - parts[option, mirror_part, 1]
                min_squared_distance = min(min_squared_distance, dx * dx + dy * dy)
            overlaps[option] += np.exp(-min_squared_distance / cell_size**2)
