import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lcapose.engines.hog.clothing.features import append_pose_candidate
from lcapose.engines.hog.mixture.candidates import propose_candidates
from lcapose.engines.hog.mixture.local_search import search_locally
from lcapose.engines.hog.mixture.search import SearchParameters, search_pyramid
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from tests.support.mixture import create_random_mixture
from tests.support.synthetic import create_noise_image


def search_best_pose(mixture, pixels):
    image = ImagePyramid(pixels)
    parameters = SearchParameters(min_size_fraction=0.64, levels_per_octave=1)
    detections = search_pyramid(mixture, image, parameters, threshold=-np.inf, threads=1)
    return search_locally(mixture, image, detections.parts[0], detections.cell_sizes[0])


@given(
    seed=st.integers(0, 999),
    skeleton_name=st.sampled_from(list(BUILTIN_SKELETONS)),
    count=st.sampled_from([2, 40, 64]),
    is_uniform=st.booleans(),
)
def test_candidates_start_with_the_best_pose_and_repeat_only_as_padding(
    seed, skeleton_name, count, is_uniform
):
    rng = np.random.default_rng(seed)
    mixture = create_random_mixture(rng, BUILTIN_SKELETONS[skeleton_name], max_displacement=2)
    pixels = np.zeros((50, 60, 3), np.uint8) if is_uniform else create_noise_image(rng, 50, 60)
    candidates = propose_candidates(search_best_pose(mixture, pixels), count)
    assert candidates.marginals.shape == (len(mixture.skeleton.sticks), count)
    np.testing.assert_allclose(candidates.marginals[:, 0], 0, atol=1e-3)
    for ends, marginals in zip(candidates.ends, candidates.marginals, strict=True):
        distinct_count = len(np.unique(ends, axis=0))
        assert (np.diff(marginals[:distinct_count]) <= 0).all()
        assert (ends[distinct_count:] == ends[0]).all()


@given(st.integers(0, 999))
def test_score_margin_keeps_exactly_the_candidates_near_the_best_score(seed):
    rng = np.random.default_rng(seed)
    mixture = create_random_mixture(rng, max_displacement=2)
    result = search_best_pose(mixture, create_noise_image(rng, 50, 60))
    unpruned = propose_candidates(result, count=40)
    pruned = propose_candidates(result, count=40, score_margin=0.5)
    is_within_margin = unpruned.marginals[..., None, None] > -0.5
    expected_parts = np.where(is_within_margin, unpruned.parts, unpruned.parts[:, :1])
    np.testing.assert_array_equal(pruned.parts, expected_parts)

    extended = append_pose_candidate(mixture.skeleton, pruned, result.parts + 7)
    for candidates in (unpruned, pruned, extended):
        expected_ends = mixture.skeleton.stick_end_parts[:, None] @ candidates.parts
        np.testing.assert_allclose(candidates.ends, expected_ends, atol=1e-4)
