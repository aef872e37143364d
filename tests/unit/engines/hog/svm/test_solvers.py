from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.svm import LinearSVC

from lcapose.engines.hog.svm.dual import Examples, solve_dual
from lcapose.engines.hog.svm.pegasos import run_pegasos

C = 0.1
BLOCK_SCALE = 0.02
EXAMPLE_COUNT = 150
WEIGHT_COUNT = 18


class Problem(NamedTuple):
    examples: Examples
    signed_features: np.ndarray
    expected_weights: np.ndarray


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def problem(rng):
    """A binary classification problem whose examples have two rows, and its exact solution."""
    blocks = rng.integers(-99, 99, (EXAMPLE_COUNT, 2, 8))
    values = rng.normal(size=(EXAMPLE_COUNT, 2, 1))
    features = np.hstack([BLOCK_SCALE * blocks.reshape(-1, 16), values.reshape(-1, 2)])
    signs = np.sign(features @ rng.normal(size=WEIGHT_COUNT) + rng.normal(size=EXAMPLE_COUNT))
    examples = Examples(
        row_counts=np.full(EXAMPLE_COUNT, 2),
        margins=np.ones(EXAMPLE_COUNT, np.float32),
        costs=np.full(EXAMPLE_COUNT, C, np.float32),
        duals=np.zeros(EXAMPLE_COUNT, np.float32),
        block_starts=np.tile([0, 8], EXAMPLE_COUNT),
        blocks=(blocks * signs[:, None, None]).reshape(-1, 8).astype(np.int8),
        indices=np.tile([[16], [17]], (EXAMPLE_COUNT, 1)).astype(np.int32),
        values=(values * signs[:, None, None]).reshape(-1, 1).astype(np.float32),
    )
    oracle = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6)
    return Problem(examples, features * signs[:, None], oracle.fit(features, signs).coef_[0])


def test_dual_solver_equals_scikit_learn(problem, rng):
    min_weights = np.full(WEIGHT_COUNT, -np.inf, np.float32)
    solution = solve_dual(problem.examples, BLOCK_SCALE, min_weights, pass_count=2000, rng=rng)
    np.testing.assert_allclose(solution.weights, problem.expected_weights, atol=2e-3)
    assert solution.objective == pytest.approx(solution.lower_bound, rel=1e-3)


def test_dual_solver_is_optimal_under_a_lower_bound(problem, rng):
    min_weights = np.full(WEIGHT_COUNT, -np.inf, np.float32)
    min_weights[16] = problem.expected_weights[16] + 0.5
    solution = solve_dual(problem.examples, BLOCK_SCALE, min_weights, pass_count=2000, rng=rng)
    assert solution.weights[16] == min_weights[16]
    assert solution.objective == pytest.approx(solution.lower_bound, rel=1e-3)


def test_selecting_in_place_equals_indexing(problem, rng, monkeypatch):
    monkeypatch.setattr("lcapose.engines.hog.svm.dual._COPY_CHUNK_ROWS", 7)
    mask = rng.random(EXAMPLE_COUNT) < 0.7
    expected_blocks = problem.examples.blocks[mask.repeat(2)]
    expected_values = problem.examples.values[mask.repeat(2)]
    selected = problem.examples.select_in_place(mask)
    assert len(selected) == mask.sum()
    np.testing.assert_array_equal(selected.blocks, expected_blocks)
    np.testing.assert_array_equal(selected.values, expected_values)


def test_pegasos_equals_scikit_learn(problem, rng):
    weights = run_pegasos(
        weights=np.zeros(WEIGHT_COUNT),
        rows=problem.signed_features.astype(np.float32),
        margins=np.ones(EXAMPLE_COUNT, np.float32),
        group_ends=np.arange(EXAMPLE_COUNT + 1),
        c=C,
        pass_count=600,
        completed_passes=0,
        rng=rng,
    )
    np.testing.assert_allclose(weights, problem.expected_weights, atol=0.02)


def test_pegasos_shares_one_slack_variable_within_a_group(problem, rng):
    rows = problem.signed_features[:60].astype(np.float32)
    margins = rng.uniform(0, 2, 60).astype(np.float32)

    def compute_objective(variables):
        weights, slack = np.split(variables, [WEIGHT_COUNT])
        return weights @ weights / 2 + C * slack.sum()

    def compute_constraints(variables):
        weights, slack = np.split(variables, [WEIGHT_COUNT])
        return rows @ weights + slack.repeat(3) - margins

    optimum = minimize(
        compute_objective,
        np.zeros(WEIGHT_COUNT + 20),
        method="SLSQP",
        constraints={"type": "ineq", "fun": compute_constraints},
        bounds=[(None, None)] * WEIGHT_COUNT + [(0, None)] * 20,
    )
    weights = run_pegasos(
        weights=np.zeros(WEIGHT_COUNT),
        rows=rows,
        margins=margins,
        group_ends=np.arange(0, 61, 3),
        c=C,
        pass_count=3000,
        completed_passes=0,
        rng=rng,
    )
    np.testing.assert_allclose(weights, optimum.x[:WEIGHT_COUNT], atol=0.02)
