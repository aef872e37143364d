from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from lcapose.engines.hog.features.cells import MAX_BYTE, OUTSIDE_CHANNEL
from lcapose.engines.hog.mixture.backtracking import find_best_poses
from lcapose.engines.hog.mixture.low_rank import (
    RANK,
    ZERO_POINT,
    compute_exact_scores,
    compute_feature_moments,
    get_low_rank_model,
    project_level,
)
from lcapose.engines.hog.mixture.message_passing import run_upward_pass
from lcapose.engines.hog.mixture.pyramid import create_full_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.hog.mixture.search import create_scaled_level
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.model import load_model
from tests.support.mixture import create_random_mixture, unpack_cells
from tests.support.synthetic import create_noise_image


def list_cells(level):
    return unpack_cells(level.cells).reshape(level.cells[0].size, -1)


def create_problem(seed):
    rng = np.random.default_rng(seed)
    mixture = create_random_mixture(rng, max_displacement=int(rng.integers(1, 8)), overhang=3)
    level = create_full_level(mixture, create_noise_image(rng, *rng.integers(1, 50, 2)), scale=1)
    return replace(mixture, feature_moments=compute_feature_moments(list_cells(level))), level


@given(st.integers(0, 999))
def test_projection_is_a_matrix_product_that_keeps_the_outside_channel(seed):
    mixture, level = create_problem(seed)
    model = get_low_rank_model(mixture)
    cells = list_cells(level)
    projection = model.projection_words.view(np.int8) * model.projection_scales[:, None]
    expected = (cells @ projection.T + ZERO_POINT).clip(0, MAX_BYTE)
    projected = list_cells(project_level(model, level))
    assert np.abs(projected - expected).max() < 0.501
    is_outside = cells[:, OUTSIDE_CHANNEL] > 0
    assert (projected[is_outside] == [ZERO_POINT] * (RANK - 1) + [MAX_BYTE]).all()


@given(st.integers(0, 999))
def test_exact_scores_equal_those_of_message_passing(seed):
    mixture, level = create_problem(seed)
    scores = compute_responses(mixture, level)
    run_upward_pass(mixture, scores, level.stride)
    poses, expected = find_best_poses(mixture, scores, level.stride, -np.inf, max_count=30)
    exact_scores = compute_exact_scores(mixture, get_low_rank_model(mixture), level, poses)
    np.testing.assert_allclose(exact_scores, expected, atol=1e-3)


def test_low_rank_responses_approximate_those_of_a_trained_model():
    mixture = load_model("upper-body").mixture
    model = get_low_rank_model(mixture)
    level = create_scaled_level(mixture, ImagePyramid(data.astronaut()), scale=0.5)
    is_valid = level.padding_mask == 0
    exact = compute_responses(mixture, level)[..., is_valid]
    approximate = compute_responses(mixture, project_level(model, level), templates=model.templates)
    rms_error = np.sqrt(np.square(approximate[..., is_valid] - exact).mean())
    assert rms_error < 0.4 * exact.std(2).mean()
