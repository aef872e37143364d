"""Sub-cell refinement: a ridge regression from each stick's descriptors to its joints' offsets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lcapose.engines.hog.clothing.features import CandidateFeatures
from lcapose.engines.hog.features.descriptors import DESCRIPTORS
from lcapose.engines.validation import validate_array
from lcapose.structures.geometry import compute_norm
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

if TYPE_CHECKING:
    from lcapose.engines.hog.clothing.samples import TrainingSample

REFINEMENT_DESCRIPTORS = ("hog", "likeness")

# The descriptors, then the length, its square, the direction's x and y, and a constant.
_FEATURE_COUNT = sum(DESCRIPTORS[name].size for name in REFINEMENT_DESCRIPTORS) + 5
_MAX_TRAINING_CANDIDATES = 12  # of each stick, in order of score
_MAX_TRAINING_ERROR_CELLS = 2.5
_BASE_RIDGE_PENALTY = 20
_RIDGE_PENALTY_PER_EXAMPLE = 0.15
_AVERAGED_CANDIDATE_COUNT = 8
_AVERAGING_RADIUS_CELLS = 4.0


@dataclass(frozen=True, eq=False)
class Refinement:
    """The regression's parameters.

    Attributes:
        weights: Shape (stick_count, feature_count, 2 * joint_count). They map a candidate's
            features to each joint's offset along and across the stick, in cells.
    """

    weights: np.ndarray = stored("weights")

    def validate(self, skeleton: Skeleton) -> None:
        """Raise `InputError` unless `weights` are finite and match `skeleton`."""
        shape = (len(skeleton.sticks), _FEATURE_COUNT, 2 * skeleton.joint_count)
        validate_array("refinement.weights", self.weights, shape=shape)

    def refine_parts(
        self,
        skeleton: Skeleton,
        features: CandidateFeatures,
        choice: np.ndarray,
        logits: np.ndarray,
    ) -> np.ndarray:
        """Regress the joints of the chosen candidates and their likely neighbors, and average them.

        Args:
            skeleton: The mixture's skeleton.
            features: The candidates, with `REFINEMENT_DESCRIPTORS` for all sticks.
            choice: Shape (stick_count,); a candidate index for each stick.
            logits: Shape (stick_count, candidate_count); unnormalized log probabilities.

        Returns:
            Shape (stick_count, part_count, 2); each stick's estimate of its parts, in pixels.
        """
        candidates = features.candidates
        stick_indices = np.arange(len(choice))
        chosen_ends = candidates.ends[stick_indices, choice, None]
        distances = compute_norm(candidates.ends - chosen_ends).max(axis=2) / candidates.cell_size
        relative_logits = np.minimum(logits - logits[stick_indices, choice, None], 0)
        log_weights = relative_logits - (distances / _AVERAGING_RADIUS_CELLS) ** 2
        neighbors = np.argsort(-log_weights, axis=1, kind="stable")[:, :_AVERAGED_CANDIDATE_COUNT]

        inputs, bases = _compute_regression_inputs(features, neighbors)
        offsets = (inputs @ self.weights).reshape(*neighbors.shape, -1, 2)
        parts = candidates.parts[stick_indices[:, None], neighbors]
        parts[:, :, skeleton.joint_parts] += offsets @ bases * candidates.cell_size
        neighbor_weights = np.exp(log_weights[stick_indices[:, None], neighbors])
        neighbor_weights = neighbor_weights / neighbor_weights.sum(axis=1, keepdims=True)
        return np.einsum("snpx,sn->spx", parts, neighbor_weights)


def _compute_regression_inputs(
    features: CandidateFeatures, candidate_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the regression's inputs for (stick_count, n) `candidate_indices`.

    Returns:
        inputs: Shape (stick_count, n, feature_count).
        bases: Shape (stick_count, n, 2, 2); the unit vectors along and across each candidate.
    """
    selection = (np.arange(len(candidate_indices))[:, None], candidate_indices)
    ends = features.candidates.ends[selection]
    vectors = (ends[:, :, 1] - ends[:, :, 0]) / np.float32(5 * features.candidates.cell_size)
    lengths = compute_norm(vectors)[..., None]
    along = vectors / (lengths + np.float32(1e-6))
    across = along[..., ::-1] * np.array([-1, 1], np.float32)
    descriptors = [
        features.descriptors[name][selection] / np.float32(255) for name in REFINEMENT_DESCRIPTORS
    ]
    # The factors weaken the ridge penalty on the length and on the constant.
    inputs = np.concatenate(
        [*descriptors, 3 * lengths, 3 * lengths**2, along, np.full_like(lengths, 10)], axis=2
    )
    return inputs, np.stack([along, across], axis=2)


def fit_refinement(skeleton: Skeleton, samples: Iterable["TrainingSample"]) -> Refinement:
    """Fit each stick's regression on its best-scoring candidates that lie near the labels.

    Args:
        skeleton: The mixture's skeleton.
        samples: The training samples, with `REFINEMENT_DESCRIPTORS`. False positives are skipped.
    """
    stick_count = len(skeleton.sticks)
    is_on_stick = skeleton.stick_parts[:, skeleton.joint_parts]
    # A row holds the inputs followed by the targets.
    no_rows = np.empty((0, _FEATURE_COUNT + 2 * skeleton.joint_count), np.float32)
    rows_by_stick = [[no_rows] for _ in range(stick_count)]
    for sample in samples:
        if sample.joints is None:
            continue
        candidates = sample.features.candidates
        count = min(_MAX_TRAINING_CANDIDATES, candidates.parts.shape[1] - 1)  # no ground truth
        candidate_indices = np.tile(np.arange(count), (stick_count, 1))
        inputs, bases = _compute_regression_inputs(sample.features, candidate_indices)
        errors = sample.joints - candidates.parts[:, :count, skeleton.joint_parts]
        errors = np.where(is_on_stick[:, None, :, None], errors / candidates.cell_size, 0)
        errors = errors.astype(np.float32)
        # An unlabeled joint's NaN error compares as false.
        is_near = compute_norm(errors).max(axis=2) < _MAX_TRAINING_ERROR_CELLS
        targets = (errors @ bases.swapaxes(2, 3)).reshape(stick_count, count, -1)
        for stick, rows in enumerate(np.concatenate([inputs, targets], axis=2)):
            rows_by_stick[stick].append(rows[is_near[stick]])
    weights = [_solve_ridge_regression(np.concatenate(rows)) for rows in rows_by_stick]
    return Refinement(np.array(weights, np.float32))


def _solve_ridge_regression(rows: np.ndarray) -> np.ndarray:
    """Return the weights that map the first `_FEATURE_COUNT` columns of `rows` to the others."""
    inputs, targets = np.split(rows, [_FEATURE_COUNT], axis=1)
    penalty = _BASE_RIDGE_PENALTY + _RIDGE_PENALTY_PER_EXAMPLE * len(inputs)
    gram_matrix = (inputs.T @ inputs).astype(float) + penalty * np.eye(_FEATURE_COUNT)
    return np.linalg.solve(gram_matrix, inputs.T @ targets)
