"""The latent structured SVM and its training samples."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from lcapose import InputError
from lcapose.config.clothing import LearningConfig, get_preset_config
from lcapose.engines.hog.clothing import learning
from lcapose.engines.hog.clothing.inference import infer_exactly
from lcapose.engines.hog.clothing.model import FactorGraph
from lcapose.engines.hog.clothing.samples import (
    AugmentedView,
    TrainingSample,
    compute_endpoint_errors,
)
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.clothing import LAYOUT, SKELETON, STICK_COUNT, create_random_features

APPEARANCE_LAYOUT = replace(LAYOUT, use_mixture_scores=False, use_rich_links=False)


def create_separable_samples(count):
    """Return samples in which a descriptor identifies each stick's one correct candidate."""
    rng = np.random.default_rng(0)
    samples = []
    for _ in range(count):
        features = create_random_features(rng, candidate_count=6)
        joints = rng.normal(0, 10, (SKELETON.joint_count, 2))
        features.descriptors["likeness"][:] //= 16
        for stick, correct_index in enumerate(rng.integers(0, 5, STICK_COUNT)):
            indices = [correct_index, -1]  # the last candidate is the ground truth
            features.candidates.parts[stick, indices] = SKELETON.compute_part_positions(joints)
            features.candidates.ends[stick, indices] = SKELETON.compute_stick_ends(joints)[stick]
            features.descriptors["likeness"][stick, indices, :20] = 255
        samples.append(TrainingSample(None, 0, joints, features))
    return samples


def initialize_state(samples, exact_inference=True):
    return learning.initialize_training(
        APPEARANCE_LAYOUT, samples, centroid_penalty=0, exact_inference=exact_inference, seed=0
    )


BINARY_HINGE = {"hinge": "binary", "positives": "truth", "c": 20}


@pytest.mark.parametrize(
    "settings",
    [
        {"hinge": "structured", "positives": "nearest", "c": 2},
        BINARY_HINGE,
        BINARY_HINGE | {"center_features": True, "restart_step_size": True},
    ],
)
def test_training_learns_the_informative_feature_and_leaves_no_group_empty(settings):
    config = LearningConfig(mining_round_count=4, **settings)
    samples = create_separable_samples(60)
    training_samples = samples[:40]
    state = initialize_state(training_samples)
    for _ in range(3):
        state = learning.train_round(state, training_samples, config, seed=0)

    errors = []
    for sample in samples[40:]:
        graph = FactorGraph(APPEARANCE_LAYOUT, sample.features)
        choice = infer_exactly(graph.compute_potentials(state.model.weights)).choice
        errors.append(compute_endpoint_errors(SKELETON, sample)[np.arange(STICK_COUNT), choice])
    assert np.mean(np.array(errors) < 0.01) > 0.9
    assert [len(np.unique(column)) for column in state.labels.T] == [2, 3]


def test_fewer_samples_than_attribute_values_is_an_error():
    with pytest.raises(InputError, match="matched 2 training instances, expected at least 3"):
        initialize_state(create_separable_samples(2))


def test_pegasos_approaches_the_exact_optimum_of_the_papers_objective(monkeypatch):
    solved_problems = []
    run_pegasos = learning.run_pegasos

    def run_and_record(initial_weights, rows, *arguments, c, **keywords):
        weights = run_pegasos(initial_weights, rows, *arguments, c=c, **keywords)
        solved_problems.append((rows.copy(), c, weights))
        return weights

    monkeypatch.setattr(learning, "run_pegasos", run_and_record)
    samples = create_separable_samples(60)
    state = initialize_state(samples, exact_inference=False)
    learning.train_round(state, samples, get_preset_config("lca-paper"), seed=0)
    rows, c, pegasos_weights = solved_problems[-1]

    def compute_objective(weights):
        return weights @ weights / 2 + c * np.maximum(1 - rows @ weights, 0).sum()

    signs = rows[:, -1]  # the constant feature
    solver = LinearSVC(C=c, loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**6)
    exact_weights = solver.fit(rows * signs[:, None], signs).coef_[0]
    expected_objective = compute_objective(exact_weights)
    assert compute_objective(pegasos_weights) == pytest.approx(expected_objective, rel=0.05)


def test_a_flipped_view_swaps_left_and_right_labels():
    skeleton = create_skeleton(
        ["head", "left_paw", "right_paw"], [["head", "left_paw"], ["head", "right_paw"]]
    )
    view = AugmentedView(LabeledImage("", "", width=100, height=50), index=1, angle=0)
    joints = view.transform_joints(skeleton, np.array([[30, 5], [40, 20], [10, 25.0]]))
    np.testing.assert_allclose(joints, [[70, 5], [90, 25], [60, 20]])
