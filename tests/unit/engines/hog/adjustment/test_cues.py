"""The adjustment's cues against direct computations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose.engines.hog.adjustment.cues import (
    CueExtractor,
    PoseOptions,
    compute_straightness,
    get_limb_parts,
)
from lcapose.engines.hog.mixture.pyramid import create_window_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from tests.support.mixture import create_random_mixture
from tests.support.synthetic import create_noise_image

MIXTURE = create_random_mixture(
    np.random.default_rng(0), BUILTIN_SKELETONS["full-body"], max_displacement=2
)
PART_COUNT = 26
ARM = get_limb_parts(MIXTURE)[0]


def test_limbs_have_the_papers_part_numbers():
    numbers = [(limb.base + 1, limb.upper[-1] + 1) for limb in get_limb_parts(MIXTURE)]
    assert numbers == [(3, 5), (10, 12), (15, 17), (22, 24)]


def list_covered_cells(points):
    return {(x + dx, y + dy) for x, y in points for dx, dy in np.ndindex(5, 5)}


@given(st.integers(0, 999))
def test_areas_equal_counting_cells(seed):
    rng = np.random.default_rng(seed)
    poses = np.repeat(rng.integers(-9, 9, (1, PART_COUNT, 2)), 4, axis=0)
    poses[:, ARM.movable] = rng.integers(-15, 15, (4, len(ARM.movable), 2))
    image = ImagePyramid(create_noise_image(rng, 9, 9))
    cues = CueExtractor(MIXTURE, image, np.zeros((PART_COUNT, 2)), cell_size=1.0)
    areas = cues.compute_areas(PoseOptions(poses, None, None), ARM)
    for index, pose in enumerate(poses):
        body_cells = list_covered_cells(pose[ARM.body])
        tip_cells = list_covered_cells(pose[ARM.movable[-1:]])
        limb_cells = list_covered_cells(pose[ARM.movable])
        assert areas.tip_outside_body[index] == len(tip_cells - body_cells)
        assert areas.limb_outside_body[index] == len(limb_cells - body_cells)
        assert areas.limb[index] == len(limb_cells)


def test_straightness_is_a_cosine():
    poses = np.zeros((2, PART_COUNT, 2))
    poses[0, ARM.movable] = [[0, 1], [0, 2], [0, 3], [0, 4]]
    poses[1, ARM.movable] = [[0, 1], [0, 2], [0.5, 2], [1, 2]]
    straightness = compute_straightness(PoseOptions(poses, None, None), ARM)
    assert straightness == pytest.approx([1, np.sqrt(0.5)])


def test_rotated_responses_are_those_of_the_image_rotated_counterclockwise():
    pixels = create_noise_image(np.random.default_rng(0), 120, 160)
    poses = np.full((1, PART_COUNT, 2), [82.0, 62.0])
    cues = CueExtractor(MIXTURE, ImagePyramid(pixels), poses[0], cell_size=4.0)
    options = PoseOptions(poses, responses=np.zeros((1, PART_COUNT)), scores=None)
    _, tip_matches = cues.compute_response_cues(options, ARM)

    rotated_image = ImagePyramid(np.rot90(pixels).copy())
    to_image = np.array([[4.0, 0, 42], [0, 4, 58]])
    level = create_window_level(MIXTURE, rotated_image, to_image, width=11, height=11)
    map_index = level.find_nearest_indices(np.array([62.0, 78.0]))
    rotated_response = compute_responses(MIXTURE, level)[ARM.lower[-1], :, map_index].max()
    assert tip_matches[0] == pytest.approx(rotated_response + min(rotated_response, 0), abs=1e-4)
