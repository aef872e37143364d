"""The latent structured SVM (Algorithm 1): relabel the positives, mine negatives, run Pegasos.

An *example* is an integer row of length 1 + stick_count + attribute_count: a sample's index, a
candidate index for each stick, and a value for each attribute.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lcapose.engines.hog.clothing.inference import infer_assignment, infer_pose
from lcapose.engines.hog.clothing.model import (
    ClothingModel,
    FactorGraph,
    FeatureLayout,
    Potentials,
)
from lcapose.engines.hog.clothing.samples import (
    TrainingSample,
    compute_endpoint_errors,
    compute_losses,
    select_positive_samples,
)
from lcapose.engines.hog.svm.pegasos import run_pegasos
from lcapose.errors import InputError
from lcapose.runtime.seeding import create_rng
from lcapose.structures.storage import stored

if TYPE_CHECKING:
    from lcapose.config.clothing import LearningConfig

_PEGASOS_PASS_COUNT = 10  # in each mining round
_EXCLUDED_SCORE = np.float32(-1e3)  # the unary score that removes a candidate from inference
_MAX_CORRECT_ERROR = 0.5  # in stick lengths, as in strict PCP
_POSITIVE_ERROR_PENALTY = 8  # score per stick length of error, when selecting a `nearest` positive
_MAX_MINED_PER_SAMPLE = 2  # in one mining round, for the binary hinge loss
_MAX_CACHED_PER_SAMPLE = 8
_POSITIVE_INDEX = -1  # replaces the sample index in a positive example


@dataclass(frozen=True, eq=False)
class TrainingState:
    """The state between two rounds of Algorithm 1.

    Attributes:
        model: The current parameters.
        labels: Shape (positive_sample_count, attribute_count); the latent attribute values.
        negatives: The cache of hard negative examples, the paper's F_n.
        history: For each finished round: `objectives` (one a mining round), `negatives` (the
            cache size), `people` (the positive sample count), and for each attribute `changed`
            (the count of relabeled samples) and `sizes` (the group sizes).
    """

    model: ClothingModel = stored("model")
    labels: np.ndarray = stored("labels")
    negatives: np.ndarray = stored("negatives")
    history: list[dict] = stored("history")


def initialize_training(
    layout: FeatureLayout,
    samples: Sequence[TrainingSample],
    *,
    centroid_penalty: float,
    exact_inference: bool,
    seed: int,
) -> TrainingState:
    """Initialize the latent labels by K-Means at the ground-truth poses (Section 3.2.2).

    Args:
        layout: The model's features.
        samples: The training samples, with descriptors.
        centroid_penalty: See `ClothingModel`.
        exact_inference: See `ClothingModel`.
        seed: The seed of K-Means.

    Returns:
        A state with zero weights and no negatives.

    Raises:
        InputError: There are fewer positive samples than an attribute has values.
    """
    from sklearn.cluster import KMeans  # slow to import, and later rounds do not need it

    positives = select_positive_samples(samples)
    required_count = max([1, *(attribute.value_count for attribute in layout.attributes)])
    if len(positives) < required_count:
        raise InputError(
            f"the detector matched {len(positives)} training instances, expected at least "
            f"{required_count} for the clothing model; check the labels, or label more instances"
        )
    centroids = []
    labels = np.zeros((len(positives), len(layout.attributes)), np.int64)
    for index, features in enumerate(_pool_ground_truth_features(layout, positives)):
        value_count = layout.attributes[index].value_count
        vectors = features.reshape(len(positives), -1)
        with warnings.catch_warnings(action="ignore"):  # about fewer distinct points than clusters
            kmeans = KMeans(value_count, n_init=10, random_state=seed).fit(vectors)
        centroid_shape = (value_count, *features.shape[1:])
        centroids.append(kmeans.cluster_centers_.reshape(centroid_shape).astype(np.float32))
        labels[:, index] = _assign_nonempty_groups(-kmeans.transform(vectors))
    weights = np.zeros(layout.size, np.float32)
    model = ClothingModel(layout, weights, centroids, centroid_penalty, exact_inference)
    example_size = 1 + len(layout.skeleton.sticks) + len(layout.attributes)
    return TrainingState(model, labels, np.empty((0, example_size), np.int64), history=[])


def _pool_ground_truth_features(
    layout: FeatureLayout, positives: Sequence[TrainingSample]
) -> list[np.ndarray]:
    """Return each attribute's (sample_count, stick_group_count, descriptor_size) true features."""
    ground_truth = np.full(len(layout.skeleton.sticks), -1)
    features_by_sample = [
        layout.pool_attribute_features(sample.features.descriptors, ground_truth)
        for sample in positives
    ]
    return [np.array(features) for features in zip(*features_by_sample, strict=True)]


def _assign_nonempty_groups(scores: np.ndarray) -> np.ndarray:
    """Return each sample's best group from (sample_count, group_count) `scores`.

    A group that would be empty gets the sample whose score drops least by moving to it.
    """
    labels = scores.argmax(axis=1)
    group_count = scores.shape[1]
    for empty_group in np.setdiff1d(np.arange(group_count), labels):
        is_movable = np.bincount(labels, minlength=group_count)[labels] > 1
        score_changes = scores[:, empty_group] - scores.max(axis=1)
        labels[np.where(is_movable, score_changes, -np.inf).argmax()] = empty_group
    return labels


def relabel_samples(model: ClothingModel, positives: Sequence[TrainingSample]) -> np.ndarray:
    """Return the (sample_count, attribute_count) best values at the true poses (Algorithm 2)."""
    features = _pool_ground_truth_features(model.layout, positives)
    columns = [_assign_nonempty_groups(scores) for scores in model.score_attribute_values(features)]
    return np.array(columns, np.int64).reshape(len(columns), len(positives)).T


def train_round(
    state: TrainingState, samples: Sequence[TrainingSample], config: "LearningConfig", seed: int
) -> TrainingState:
    """Run one iteration of Algorithm 1's outer loop. The first keeps the K-Means labels.

    Args:
        state: The result of `initialize_training` or of the previous round.
        samples: The same training samples, in the same order, in every round.
        config: The loss and solver settings.
        seed: The workflow's seed.
    """
    round_index = len(state.history)
    model = state.model
    negatives = state.negatives
    positives = select_positive_samples(samples)
    labels = relabel_samples(model, positives) if round_index else state.labels
    false_positives = [sample for sample in samples if sample.joints is None]
    rng = create_rng(seed, "clothing", round_index)

    objectives = []
    for mining_index in range(config.mining_round_count):
        builder = _ConstraintBuilder(model, config, negatives, rng)
        for index, sample in enumerate(positives):
            builder.add_sample(index, sample, labels[index])
        if config.hinge == "binary":
            for index, sample in enumerate(false_positives, start=len(positives)):
                builder.add_sample(index, sample, None)
        completed_solves = 0
        if not config.restart_step_size:
            completed_solves = round_index * config.mining_round_count + mining_index
        constraints = builder.build_constraints()
        solution = _solve_svm(
            model.weights,
            constraints,
            c=config.c / len(positives),
            center_features=config.center_features and config.hinge == "binary",
            completed_passes=1 + completed_solves * _PEGASOS_PASS_COUNT // 2,
            rng=rng,
        )
        model = replace(model, weights=solution.weights)
        objectives.append(solution.objective)
        negatives = _shrink_cache(constraints.examples, solution.slack)

    record = {
        "objectives": objectives,
        "negatives": len(negatives),
        "people": len(positives),
        "changed": (labels != state.labels).sum(axis=0).tolist(),
        "sizes": [np.bincount(column).tolist() for column in labels.T],
    }
    return TrainingState(model, labels, negatives, [*state.history, record])


class _Constraints(NamedTuple):
    """The SVM's constraints `rows @ weights >= margins - slack`.

    Attributes:
        rows: Shape (constraint_count, feature_count). The last column is the constant feature.
        margins: Shape (constraint_count,).
        group_ends: 0, then the end index of each run of rows that share one slack variable.
        examples: The example behind each row.
    """

    rows: np.ndarray
    margins: np.ndarray
    group_ends: np.ndarray
    examples: np.ndarray


class _Solution(NamedTuple):
    """An SVM's weights, each constraint's violation, and the primal objective."""

    weights: np.ndarray
    slack: np.ndarray
    objective: float


def _solve_svm(
    initial_weights: np.ndarray,
    constraints: _Constraints,
    *,
    c: float,
    center_features: bool,
    completed_passes: int,
    rng: np.random.Generator,
) -> _Solution:
    """Run Pegasos. `center_features` subtracts the positives' mean from the rows, in place."""
    rows, margins, group_ends, examples = constraints
    mean = np.zeros_like(initial_weights)
    if center_features:
        mean[:-1] = rows[examples[:, 0] == _POSITIVE_INDEX, :-1].mean(axis=0)
        for row in rows:
            row -= row[-1] * mean  # the constant feature holds the row's sign
    weights = run_pegasos(
        _shift_bias(initial_weights, mean),
        rows,
        margins,
        group_ends,
        c=c,
        pass_count=_PEGASOS_PASS_COUNT,
        completed_passes=completed_passes,
        rng=rng,
    )
    slack = margins - rows @ weights
    group_slack = [slack[start:stop].max(initial=0) for start, stop in pairwise(group_ends)]
    objective = float(weights @ weights / 2 + c * np.sum(group_slack))
    return _Solution(_shift_bias(weights, -mean), slack, objective)


def _shift_bias(weights: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return the weights that give the same scores after `offset` is subtracted from features."""
    return np.append(weights[:-1], weights[-1] + weights @ offset)


def _shrink_cache(examples: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Keep only each sample's hardest negatives that violate their margin (Algorithm 1, line 9)."""
    is_hard = (examples[:, 0] != _POSITIVE_INDEX) & (slack >= 0)
    order = np.lexsort((-slack[is_hard], examples[is_hard, 0]))
    negatives = examples[is_hard][order]
    sample_indices = negatives[:, 0]
    rank_in_sample = np.arange(len(negatives)) - np.searchsorted(sample_indices, sample_indices)
    return negatives[rank_in_sample < _MAX_CACHED_PER_SAMPLE]


class _ConstraintBuilder:
    """Collects the constraints of each sample's positive and its cached and new negatives."""

    def __init__(
        self,
        model: ClothingModel,
        config: "LearningConfig",
        cached_negatives: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._model = model
        self._config = config
        self._cached_negatives = cached_negatives
        self._rng = rng
        self._rows: list[np.ndarray] = []
        self._margins: list[float] = []
        self._examples: list[list[int]] = []
        self._group_ends = [0]

    def build_constraints(self) -> _Constraints:
        """Stack the constraints of all samples added so far."""
        return _Constraints(
            rows=np.array(self._rows),
            margins=np.array(self._margins, np.float32),
            group_ends=np.array(self._group_ends),
            examples=np.array(self._examples),
        )

    def add_sample(self, index: int, sample: TrainingSample, values: np.ndarray | None) -> None:
        """Mine `sample` and add its constraints. `values` is None for a false positive."""
        layout = self._model.layout
        graph = FactorGraph(layout, sample.features)
        potentials = graph.compute_potentials(self._model.weights)
        potentials.unary[:, -1] = _EXCLUDED_SCORE  # the ground truth is not a real candidate
        is_in_pool = sample.features.candidates.marginals >= -self._config.mining_score_window
        potentials.unary[~is_in_pool] = _EXCLUDED_SCORE

        if values is None:
            self._add_binary_negatives(index, graph, potentials, is_wrong=is_in_pool)
            return
        errors = compute_endpoint_errors(layout.skeleton, sample)
        choice = self._select_positive(potentials, errors, values)
        positive_feature = graph.compute_joint_feature(choice, values)
        if self._config.hinge == "binary":
            is_wrong = (errors > _MAX_CORRECT_ERROR) & is_in_pool
            self._add_binary_negatives(index, graph, potentials, is_wrong)
            self._add_row(positive_feature, 1, [_POSITIVE_INDEX, *choice, *values])
        else:
            losses = compute_losses(errors)
            self._add_ranking_constraints(
                index, graph, potentials, losses, choice, positive_feature
            )
        self._close_group()

    def _select_positive(
        self, potentials: Potentials, errors: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the ground-truth choice, or the best-scoring real candidates near it."""
        if self._config.positives == "truth":
            return np.full(len(errors), errors.shape[1] - 1)
        penalized = potentials._replace(unary=potentials.unary - _POSITIVE_ERROR_PENALTY * errors)
        return infer_pose(penalized, values).choice

    def _add_binary_negatives(
        self, index: int, graph: FactorGraph, potentials: Potentials, is_wrong: np.ndarray
    ) -> None:
        """Require each negative to score below -1, with a slack variable of its own (Eq. 12)."""
        mined = list(self._mine_wrong_poses(potentials, is_wrong))
        for choice, values in self._merge_with_cache(index, mined):
            feature = graph.compute_joint_feature(choice, values)
            self._add_row(-feature, 1, [index, *choice, *values])
            self._close_group()

    def _add_ranking_constraints(
        self,
        index: int,
        graph: FactorGraph,
        potentials: Potentials,
        losses: np.ndarray,
        positive_choice: np.ndarray,
        positive_feature: np.ndarray,
    ) -> None:
        """Require the positive to outscore each negative by their difference in loss."""
        loss_augmented = potentials._replace(unary=potentials.unary + losses)
        most_violated = infer_assignment(loss_augmented, exact=self._model.exact_inference)
        mined = [np.concatenate([most_violated.choice, most_violated.values])]
        stick_indices = np.arange(len(losses))
        positive_loss = losses[stick_indices, positive_choice].sum()
        for choice, values in self._merge_with_cache(index, mined):
            row = positive_feature - graph.compute_joint_feature(choice, values)
            margin = losses[stick_indices, choice].sum() - positive_loss
            self._add_row(row, margin, [index, *choice, *values])

    def _mine_wrong_poses(
        self, potentials: Potentials, is_wrong: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the best poses above -1 that are forced onto wrong candidates (Section 3.2.4).

        `wrong_sticks` decides whether one random stick is forced, or every stick that has a
        wrong candidate. Each result is a choice followed by attribute values.
        """
        eligible_sticks = np.flatnonzero(is_wrong[:, :-1].any(axis=1))
        if self._config.wrong_sticks == "all":
            selections = [eligible_sticks] if len(eligible_sticks) else []
        else:
            selections = list(self._rng.permutation(eligible_sticks)[:_MAX_MINED_PER_SAMPLE])
        for forced in selections:
            unary = potentials.unary.copy()
            unary[forced] = np.where(is_wrong[forced], unary[forced], _EXCLUDED_SCORE)
            best = infer_assignment(
                potentials._replace(unary=unary), exact=self._model.exact_inference
            )
            if best.score > -1:
                yield np.concatenate([best.choice, best.values])

    def _merge_with_cache(
        self, index: int, mined: list[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (choice, values) of sample `index`'s distinct cached and `mined` negatives."""
        cached = self._cached_negatives[self._cached_negatives[:, 0] == index, 1:]
        stick_count = len(self._model.layout.skeleton.sticks)
        for distinct in dict.fromkeys(tuple(row.tolist()) for row in (*cached, *mined)):
            negative = np.array(distinct, np.int64)
            yield negative[:stick_count], negative[stick_count:]

    def _add_row(self, row: np.ndarray, margin: float, example: list[int]) -> None:
        self._rows.append(row)
        self._margins.append(margin)
        self._examples.append(example)

    def _close_group(self) -> None:
        """Make the rows since the previous call share one slack variable."""
        self._group_ends.append(len(self._rows))
