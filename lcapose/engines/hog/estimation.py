"""The state that the steps of a `hog` method share while they estimate one person's pose."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lcapose.engines.base import InitialPose, PoseEstimate
from lcapose.engines.hog.clothing.features import (
    CandidateFeatures,
    compute_descriptors,
    find_padding,
)
from lcapose.engines.hog.clothing.groups import predict_groups
from lcapose.engines.hog.clothing.inference import Assignment
from lcapose.engines.hog.clothing.model import Potentials
from lcapose.engines.hog.features.crop import PersonCrop
from lcapose.engines.hog.mixture.candidates import (
    NARROW_SCORE_MARGIN,
    WIDE_SCORE_MARGIN,
    Candidates,
    propose_candidates,
)
from lcapose.engines.hog.mixture.local_search import LocalSearchResult
from lcapose.runtime.parallel import run_concurrently
from lcapose.structures.geometry import compute_norm, is_outside_image
from lcapose.structures.instance import Person

if TYPE_CHECKING:
    from lcapose.engines.hog.model import HogModel

_AGREEMENT_RADIUS_CELLS = 1.5  # a candidate's joint within this distance agrees with the result
# Softmax temperatures over a stick's candidates.
_MIXTURE_TEMPERATURE = 0.08
_CLOTHING_TEMPERATURE = 0.2


class Step(NamedTuple):
    """One step of a method.

    Attributes:
        run: Reads the state and records new joints in it.
        prepare: Optional work that needs no candidates. It runs concurrently with their proposal,
            and `run` finds its result in `state.prepared`.
    """

    run: Callable[["EstimationState"], None]
    prepare: Callable[["EstimationState"], Any] | None = None


class Ranking(NamedTuple):
    """The clothing model's scores, and the current selection among the candidates.

    Attributes:
        potentials: The scores of the factor graph.
        assignment: Their optimum.
        choice: Shape (stick_count,); the candidate indices after the latest step.
    """

    potentials: Potentials
    assignment: Assignment
    choice: np.ndarray


class EstimationState:
    """One person's candidates and intermediate poses under one method.

    Attributes:
        model: The trained model.
        skeleton: The model's skeleton.
        search_result: The local search around the person, with the mixture's best pose.
        image: The image that shows the person.
        clothing: The clothing model of the method's preset, or None.
        candidates: The placements of each stick, best first. Not yet set during `Step.prepare`.
        ranking: The clothing model's scores, once the step "rerank" has run.
        prepared: The result of the running step's `prepare`, or None.
    """

    candidates: Candidates

    def __init__(
        self, model: "HogModel", preset: str | None, search_result: LocalSearchResult, threads: int
    ) -> None:
        self.model = model
        self.skeleton = model.skeleton
        self.search_result = search_result
        self.image = search_result.image
        self.clothing = model.clothing[preset] if preset else None
        self.ranking: Ranking | None = None
        self.prepared: Any = None
        self._threads = threads
        self._group_names = model.group_names[preset] if preset else {}
        self._crop: PersonCrop | None = None
        self._descriptors: dict[str, np.ndarray] = {}
        self._described_sticks: dict[str, set[int]] = {}
        self._step_joints = {"mixture of parts": search_result.parts[self.skeleton.joint_parts]}

    def run_steps(self, steps: Sequence[Step], *, prune: bool, attributes: bool) -> PoseEstimate:
        """Propose candidates, run `steps` in order, and return the final pose.

        Args:
            steps: The method's steps.
            prune: Whether a method that uses the mixture's scores skips unlikely candidates.
            attributes: Whether to assign the person to clothing groups.
        """
        search_result = self.search_result
        score_margin = self._select_score_margin(prune)
        tasks: list[Callable[[], Any]] = [
            partial(propose_candidates, search_result, self.model.candidate_count, score_margin)
        ]
        if self.clothing:
            tasks.append(self._get_crop)
        task_indices = {}
        for step in steps:
            if step.prepare:
                task_indices[step] = len(tasks)
                tasks.append(partial(step.prepare, self))
        results = run_concurrently(tasks, self._threads)
        self.candidates = results[0]
        self._padding_mask = find_padding(self.candidates.ends)

        for step in steps:
            self.prepared = results[task_indices[step]] if step.prepare else None
            step.run(self)
        return PoseEstimate(
            person=self._build_person(attributes),
            step_joints=self._step_joints,
            candidate_sticks=self.candidates.ends,
            initial_pose=InitialPose(search_result.initial_parts, search_result.initial_cell_size),
        )

    def _select_score_margin(self, prune: bool) -> float:
        """Return how far below the mixture's best pose a candidate may score."""
        if not self.clothing:
            return NARROW_SCORE_MARGIN if prune else WIDE_SCORE_MARGIN
        layout = self.clothing.layout
        margin = NARROW_SCORE_MARGIN if prune and layout.use_mixture_scores else WIDE_SCORE_MARGIN
        return min(margin, layout.score_window)

    def _get_crop(self) -> PersonCrop:
        """Return the image region around the person, extracting it on first use."""
        if self._crop is None:
            result = self.search_result
            self._crop = PersonCrop(self.image, self.skeleton, result.parts, result.cell_size)
        return self._crop

    @property
    def joints(self) -> np.ndarray:
        """The (joint_count, 2) joints after the latest step, in pixels."""
        return next(reversed(self._step_joints.values()))

    def record_joints(self, caption: str, joints: np.ndarray) -> None:
        """Make (joint_count, 2) `joints` the current pose. The report shows it with `caption`."""
        self._step_joints.pop(caption, None)
        self._step_joints[caption] = joints

    def record_stick_parts(self, caption: str, parts: np.ndarray) -> None:
        """Record each joint as its mean over its sticks in (stick_count, part_count, 2) `parts`."""
        joint_parts = self.skeleton.joint_parts
        is_on_stick = self.skeleton.stick_parts[:, joint_parts, None]
        sums = (parts[:, joint_parts] * is_on_stick).sum(axis=0, dtype=np.float64)
        self.record_joints(caption, sums / is_on_stick.sum(axis=0))

    def record_choice(self, caption: str, choice: np.ndarray) -> None:
        """Record the pose made of the (stick_count,) candidate indices `choice`."""
        if self.ranking:
            self.ranking = self.ranking._replace(choice=choice)
        self.record_stick_parts(caption, self.candidates.parts[np.arange(len(choice)), choice])

    def get_features(self, sticks_by_descriptor: Mapping[str, Sequence[int]]) -> CandidateFeatures:
        """Return the candidates with at least the given descriptors, computing the missing ones.

        Args:
            sticks_by_descriptor: The indices of the sticks to describe, by descriptor name.
        """
        missing = {
            name: stick_indices
            for name, stick_indices in sticks_by_descriptor.items()
            if not self._described_sticks.get(name, set()).issuperset(stick_indices)
        }
        if missing:
            self._descriptors |= compute_descriptors(
                self._get_crop(), self.candidates.ends, missing, self._padding_mask, self._threads
            )
            self._described_sticks |= {name: set(indices) for name, indices in missing.items()}
        return CandidateFeatures(self.candidates, self._descriptors)

    def compute_candidate_logits(self) -> tuple[np.ndarray, np.ndarray]:
        """Score the candidates with the clothing model if it has run, and else with the mixture.

        Returns:
            choice: Shape (stick_count,); the current candidate indices, never of padding.
            logits: Shape (stick_count, candidate_count); -inf for padding.
        """
        stick_indices = np.arange(len(self._padding_mask))
        if self.ranking:
            potentials, assignment, choice = self.ranking
            choice = np.where(self._padding_mask[stick_indices, choice], 0, choice)
            link_scores = potentials.links[stick_indices, :, choice[potentials.parents]]
            logits = (assignment.subtree_scores + link_scores) / _CLOTHING_TEMPERATURE
        else:
            choice = np.zeros_like(stick_indices)
            logits = self.candidates.marginals / _MIXTURE_TEMPERATURE
        return choice, np.where(self._padding_mask, -np.inf, logits)

    def _build_person(self, with_attributes: bool) -> Person:
        """Return the current pose with its confidences and, if requested, its clothing groups."""
        joints = self.joints
        is_outside = is_outside_image(joints, self.image.width, self.image.height)
        confidence = np.where(is_outside, 0.0, self._compute_agreement(joints))
        attributes = {}
        if self.clothing and with_attributes:
            groups = predict_groups(self.clothing, self._get_crop(), joints)
            attributes = {name: self._group_names[name][group] for name, group in groups.items()}
        return Person(joints, confidence, is_outside, self.search_result.score, attributes)

    def _compute_agreement(self, joints: np.ndarray) -> np.ndarray:
        """Return for each joint the probability mass of the candidates that place it nearby."""
        _, logits = self.compute_candidate_logits()
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        joint_parts = self.skeleton.joint_parts
        offsets = self.candidates.parts[:, :, joint_parts] - joints
        distances = compute_norm(offsets) / self.candidates.cell_size
        proximity = np.exp(-0.5 * (distances / _AGREEMENT_RADIUS_CELLS) ** 4)
        stick_agreement = (probabilities[:, None] @ proximity)[:, 0]
        is_on_stick = self.skeleton.stick_parts[:, joint_parts]
        return ((stick_agreement * is_on_stick).sum(axis=0) / is_on_stick.sum(axis=0)).clip(0, 1)
