"""The clothing model's features, and its inference against brute-force enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose.engines.hog.clothing.features import RICH_LINK_FEATURE_COUNT, compute_link_features
from lcapose.engines.hog.clothing.inference import infer_by_alternation, infer_exactly, infer_pose
from lcapose.engines.hog.clothing.model import FactorGraph
from tests.support.clothing import LAYOUT, SKELETON, STICK_COUNT, create_random_features


@given(st.integers(0, 9999))
def test_inference_equals_enumerating_every_pose_and_value(seed):
    rng = np.random.default_rng(seed)
    graph = FactorGraph(LAYOUT, create_random_features(rng, candidate_count=3))
    weights = rng.normal(size=LAYOUT.size)
    scores = np.zeros((3, 3, 3, 3, 2, 3))  # a candidate of each stick, a value of each attribute
    for index in np.ndindex(scores.shape):
        choice, values = np.split(np.array(index), [STICK_COUNT])
        scores[index] = weights @ graph.compute_joint_feature(choice, values)
    potentials = graph.compute_potentials(weights.astype(np.float32))

    optimum = infer_exactly(potentials)
    assert optimum.score == pytest.approx(scores.max(), abs=1e-3)
    assert scores[*optimum.choice, *optimum.values] == pytest.approx(scores.max(), abs=1e-3)

    for values in itertools.product(range(2), range(3)):
        assignment = infer_pose(potentials, np.array(values))
        expected_score = pytest.approx(scores[..., *values].max(), abs=1e-3)
        assert assignment.score == expected_score
        assert scores[*assignment.choice, *values] == expected_score

    # Alternation ends at a point that is optimal in the pose alone and in the values alone.
    local_optimum = infer_by_alternation(potentials)
    assert local_optimum.score == pytest.approx(scores[..., *local_optimum.values].max(), abs=1e-3)
    assert local_optimum.score == pytest.approx(scores[*local_optimum.choice].max(), abs=1e-3)


def test_link_features_are_the_deformation_and_the_distance_at_the_joint():
    features = create_random_features(np.random.default_rng(0))
    ends = features.candidates.ends / features.candidates.cell_size
    stick = SKELETON.stick_names.index("d")
    child_ends = ends[stick, 1]
    parent_ends = ends[SKELETON.stick_parents[stick], 2]
    dx, dy = (child_ends.mean(axis=0) - parent_ends.mean(axis=0)) / 5
    expected = [dx, dy, dx**2, dy**2, np.linalg.norm(child_ends[0] - parent_ends[1]) / 2]
    links = compute_link_features(SKELETON, features, RICH_LINK_FEATURE_COUNT)
    np.testing.assert_allclose(links[stick, :5, 1, 2], expected, atol=1e-5)
