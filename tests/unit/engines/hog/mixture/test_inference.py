"""Responses, distance transforms, tree inference and max-marginals against brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose.engines.hog.features.cells import CHANNEL_RANGES, MAX_BYTE
from lcapose.engines.hog.mixture.backtracking import (
    INDEX,
    MIN_VALID_SCORE,
    TYPE,
    complete_poses,
    create_unassigned_poses,
    find_best_poses,
    find_peaks,
)
from lcapose.engines.hog.mixture.message_passing import run_downward_pass, run_upward_pass
from lcapose.engines.hog.mixture.model import INVALID_SCORE
from lcapose.engines.hog.mixture.pyramid import create_full_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.hog.mixture.weights import (
    BYTE_SCALE,
    extract_pose_features,
    flatten_weights,
    replace_weights,
)
from lcapose.structures.skeleton import Bone
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.mixture import create_random_mixture, remove_padding, unpack_cells
from tests.support.synthetic import create_noise_image

SEEDS = st.integers(0, 10_000)
FOUR_PART_TREES = st.sampled_from([["ab", "bc", "cd"], ["ab", "ac", "ad"], ["ab", "bc", "bd"]])


def compute_pairwise_scores(mixture, part, level):
    """Return the scores by parent state and child state, where a state is (type, y, x)."""
    y, x = np.mgrid[: level.height, : level.width]
    state_shape = (mixture.filters.shape[1], level.height, level.width)
    table = np.full(state_shape * 2, -np.inf)
    for spring, child_type in enumerate(mixture.child_types[part]):
        dx = x - x[..., None, None] - mixture.anchors[part, spring, 0]
        dy = y - y[..., None, None] - mixture.anchors[part, spring, 1]
        costs = np.stack([dx**2, dx, dy**2, dy], -1) @ mixture.springs[part, spring]
        costs[np.maximum(abs(dx), abs(dy)) > mixture.max_displacement] = np.inf
        scores = mixture.bias[part, spring, :, None, None, None, None] - costs
        table[:, :, :, child_type] = np.maximum(table[:, :, :, child_type], scores)
    return table.reshape(np.prod(state_shape), -1)


def create_problem(seed, edges):
    """Return a mixture with one part for each joint, a tiny level, and random responses."""
    rng = np.random.default_rng(seed)
    skeleton = create_skeleton(sorted(set("".join(edges))), edges)
    bones = tuple(Bone(bone.start, bone.end, part_count=1) for bone in skeleton.bones)
    max_displacement = int(rng.integers(1, 4))
    mixture = create_random_mixture(
        rng, replace(skeleton, bones=bones), max_displacement=max_displacement
    )
    mixture.bias[1, 0, 0] = INVALID_SCORE
    level = create_full_level(mixture, create_noise_image(rng, 8, 12), scale=1)
    scores = rng.normal(size=compute_responses(mixture, level).shape) + level.padding_mask
    return mixture, level, scores.astype(np.float32)


def assert_valid_scores_close(actual, expected, atol):
    is_valid = expected > MIN_VALID_SCORE
    np.testing.assert_array_equal(actual > MIN_VALID_SCORE, is_valid)
    np.testing.assert_allclose(actual[is_valid], expected[is_valid], atol=atol)


@given(SEEDS)
def test_message_equals_the_distance_transform(seed):
    mixture, level, scores = create_problem(seed, ["ab"])
    child_scores = remove_padding(level, scores[1]).ravel()
    expected = (compute_pairwise_scores(mixture, 1, level) + child_scores).max(1)
    messages = run_upward_pass(mixture, scores, level.stride, keep_messages=True)
    assert_valid_scores_close(remove_padding(level, messages[1]).ravel(), expected, atol=1e-4)


@given(SEEDS, FOUR_PART_TREES)
def test_best_pose_and_max_marginals_equal_exhaustive_enumeration(seed, edges):
    mixture, level, scores = create_problem(seed, edges)
    unary_scores = remove_padding(level, scores).reshape(4, -1).copy()
    states = np.ix_(*[np.arange(unary_scores.shape[1])] * 4)
    all_scores = sum(unary_scores[part][states[part]] for part in range(4))
    for part, parent in enumerate(mixture.skeleton.part_parents[1:], 1):
        pairwise_scores = compute_pairwise_scores(mixture, part, level)
        all_scores = all_scores + pairwise_scores[states[parent], states[part]]

    def look_up_score(pose):
        x, y = level.to_grid_positions(pose[:, INDEX]).T
        return all_scores[tuple((pose[:, TYPE] * level.height + y) * level.width + x)]

    messages = run_upward_pass(mixture, scores, level.stride, keep_messages=True)
    (pose,), (score,) = find_best_poses(mixture, scores, level.stride, -np.inf, max_count=1)
    assert score == pytest.approx(all_scores.max(), abs=1e-4)
    assert look_up_score(pose) == pytest.approx(all_scores.max(), abs=1e-4)

    marginals = run_downward_pass(mixture, scores, level.stride, messages)
    for part in range(4):
        expected = all_scores.max(tuple(axis for axis in range(4) if axis != part))
        actual = remove_padding(level, marginals[part]).ravel()
        assert_valid_scores_close(actual, expected, atol=1e-3)
        peaks, peak_scores = find_peaks(marginals[part], level.stride, -np.inf, max_count=5)
        poses = create_unassigned_poses(mixture, len(peaks))
        poses[:, part, :2] = peaks
        complete_poses(mixture, poses, scores, level.stride, contexts=messages)
        np.testing.assert_allclose([look_up_score(pose) for pose in poses], peak_scores, atol=1e-3)


@given(SEEDS, st.integers(1, 12))
def test_peaks_are_the_best_local_maxima(seed, max_count):
    _, level, scores = create_problem(seed, ["ab"])
    maps = remove_padding(level, scores[0])
    maps = np.pad(maps, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    neighbors = [np.roll(maps, shift, axis) for shift, axis in itertools.product((-1, 1), (1, 2))]
    is_peak = (maps > np.max(neighbors, 0)) & (maps > 0)
    _, values = find_peaks(scores[0], level.stride, threshold=0, max_count=max_count)
    np.testing.assert_array_equal(values, np.sort(maps[is_peak])[::-1][:max_count])


@given(SEEDS, st.integers(8, 50), st.integers(8, 90), st.sampled_from([32, 36]))
def test_responses_equal_a_sliding_dot_product(seed, height, width, channel_count):
    rng = np.random.default_rng(seed)
    mixture = create_random_mixture(rng, channel_count=channel_count)
    level = create_full_level(mixture, create_noise_image(rng, height, width), scale=1)
    features = unpack_cells(level.cells) * CHANNEL_RANGES[:channel_count] / MAX_BYTE
    windows = np.lib.stride_tricks.sliding_window_view(features, (5, 5), (0, 1))
    windows = windows[: level.height, : level.width]
    expected = np.einsum("yxcij,ptijc->ptyx", windows, mixture.filters)
    expected[0] += mixture.root_bias
    responses = remove_padding(level, compute_responses(mixture, level))
    np.testing.assert_allclose(responses, expected, atol=0.01)


@given(SEEDS)
def test_pose_score_is_the_dot_product_of_weights_and_features(seed):
    rng = np.random.default_rng(seed)
    mixture = create_random_mixture(rng, max_displacement=2, overhang=3)
    level = create_full_level(mixture, create_noise_image(rng, 30, 40), scale=1)
    scores = compute_responses(mixture, level)
    run_upward_pass(mixture, scores, level.stride)
    poses, expected = find_best_poses(mixture, scores, level.stride, -np.inf, max_count=30)

    features = extract_pose_features(mixture, level, poses)
    weights = flatten_weights(mixture)
    filters = weights[features.block_starts[..., None] + np.arange(features.blocks.shape[-1])]
    unary_scores = BYTE_SCALE * (filters * features.blocks).sum((1, 2))
    pairwise_scores = (weights[features.indices] * features.values).sum((1, 2))
    # The tolerance covers the filters' quantization to 8 bits.
    np.testing.assert_allclose(unary_scores + pairwise_scores, expected, atol=0.03)
    round_trip_weights = flatten_weights(replace_weights(mixture, weights))
    np.testing.assert_allclose(round_trip_weights, weights, atol=1e-6)
