"""The adjustment paper's three steps."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose.config.adjustment import AdjustmentConfig
from lcapose.engines.hog.adjustment.cues import get_limb_parts
from lcapose.engines.hog.adjustment.paper import AdjustmentParameters, adjust_pose
from lcapose.engines.hog.mixture.local_search import search_locally
from lcapose.engines.hog.mixture.search import SearchParameters, search_pyramid
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from tests.support.mixture import create_random_mixture
from tests.support.synthetic import create_noise_image

MIXTURE = create_random_mixture(
    np.random.default_rng(0), BUILTIN_SKELETONS["full-body"], max_displacement=2
)
WIDE_WINDOWS = AdjustmentParameters(body_window=9, upper_window=9, lower_window=9)
NARROW_WINDOWS = AdjustmentParameters(body_window=1e-5, upper_window=1e-5, lower_window=1e-5)


def search_noise_image(seed):
    """Return the local search around the best detection in a random image."""
    image = ImagePyramid(create_noise_image(np.random.default_rng(seed), 70, 70))
    parameters = SearchParameters(min_size_fraction=0.46, levels_per_octave=1)
    detections = search_pyramid(MIXTURE, image, parameters, threshold=-np.inf, threads=1)
    return search_locally(MIXTURE, image, detections.parts[0], detections.cell_sizes[0])


def find_moved_parts(before, after):
    return set(np.flatnonzero((before != after).any(axis=1)))


@given(st.integers(0, 999))
def test_each_limb_step_moves_only_its_parts(seed):
    after_body, after_upper, after_lower = adjust_pose(search_noise_image(seed), WIDE_WINDOWS)
    limbs = get_limb_parts(MIXTURE)
    limb_parts = {part for limb in limbs for part in limb.movable}
    lower_parts = {part for limb in limbs for part in limb.lower}
    assert find_moved_parts(after_body, after_upper) <= limb_parts
    assert find_moved_parts(after_upper, after_lower) <= lower_parts


@given(st.integers(0, 999))
def test_score_windows_bound_the_score_that_a_step_loses(seed):
    search_result = search_noise_image(seed)
    assert not find_moved_parts(search_result.parts, adjust_pose(search_result, NARROW_WINDOWS)[-1])
    assert find_moved_parts(search_result.parts, adjust_pose(search_result, WIDE_WINDOWS)[-1])


@pytest.mark.parametrize(
    "change",
    [
        {"score_threshold": 1e6},
        {"option_count": 2},
        {"max_forearm_match": 9},
        {"max_shank_match": 9},
        {"arm_area_offset": 1e3},
        {"leg_area_offset": 1e3},
    ],
)
def test_each_of_the_papers_parameters_changes_a_pose(change):
    changed_parameters = replace(WIDE_WINDOWS, **change)
    assert any(
        find_moved_parts(
            adjust_pose(search_result, WIDE_WINDOWS)[-1],
            adjust_pose(search_result, changed_parameters)[-1],
        )
        for search_result in map(search_noise_image, range(20))
    )


def test_default_parameters_equal_the_default_settings():
    assert asdict(AdjustmentParameters()) == AdjustmentConfig().model_dump()
