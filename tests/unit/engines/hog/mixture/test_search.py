"""The pyramid's scales and levels, non-maximum suppression, and parameter validation."""

from dataclasses import replace

import numpy as np
import pytest

from lcapose.engines.hog.mixture.nms import suppress_duplicates
from lcapose.engines.hog.mixture.pyramid import create_full_level, create_window_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.hog.mixture.search import Detections, SearchParameters, compute_scales
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.errors import InputError
from tests.support.mixture import create_random_mixture
from tests.support.synthetic import create_noise_image


def find_kept_indices(poses):
    """Suppress duplicates among `poses`, which are in order of descending score."""
    scores = np.arange(len(poses), 0, -1)
    detections = Detections(np.array(poses), scores, cell_sizes=np.full(len(poses), 10.0))
    return suppress_duplicates(detections, max_count=10).tolist()


def test_suppression_drops_a_shifted_copy_and_keeps_a_close_neighbor():
    pose = np.array([[x, y] for x in (-20, 20) for y in range(0, 150, 30)], float)
    assert find_kept_indices([pose, pose + 5, pose + np.array([58, 0])]) == [0, 2]


@pytest.mark.parametrize(
    ("moved_parts", "expected"), [([0, 1, 2, 3, 4], [0, 1]), ([0, 2, 3, 4, 5], [0])]
)
def test_neighbor_may_overlap_half_a_body_only_if_its_head_is_separate(moved_parts, expected):
    pose = np.array([[0, y] for y in range(0, 300, 30)], float)
    neighbor = pose.copy()
    neighbor[moved_parts, 0] = 60
    assert find_kept_indices([pose, neighbor]) == expected


def test_scales_run_from_the_smallest_subject_to_the_largest_that_fits():
    mixture = create_random_mixture(np.random.default_rng(0))
    image = ImagePyramid(np.zeros((200, 400, 3), np.uint8))
    parameters = SearchParameters(min_size_fraction=0.25, levels_per_octave=2)
    scales = np.array(compute_scales(mixture, image, parameters))
    subject_sizes = mixture.subject_size * mixture.cell_size / scales
    # At the last scale, a template's 5 cells span the image's 200 pixels.
    np.testing.assert_allclose(subject_sizes, 50 * 2 ** (np.arange(6) / 2))


def test_full_level_and_window_have_the_same_cells_at_the_same_point():
    rng = np.random.default_rng(0)
    mixture = create_random_mixture(rng)
    pixels = create_noise_image(rng, 96, 96)
    to_image = np.array([[4.0, 0, 34], [0, 4, 34]])
    levels = [
        create_full_level(mixture, pixels, scale=1),
        create_window_level(mixture, ImagePyramid(pixels), to_image, width=9, height=9),
    ]
    point = np.array([46.0, 50.0])
    responses = [
        compute_responses(mixture, level)[..., level.find_nearest_indices(point)]
        for level in levels
    ]
    np.testing.assert_allclose(*responses, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_size_fraction": 30}, "smallest is 30, expected 0.05 to 2"),
        ({"min_size_fraction": np.nan}, "smallest is nan"),
        ({"levels_per_octave": 0}, "levels_per_octave is 0, expected 1 to 20"),
        ({"min_cell_size": 0.5}, "min_cell is 0.5, expected 1 to 3 pixels"),
        ({"size_prior": -1}, "size_prior is -1, expected 0 to 1"),
    ],
)
def test_invalid_search_parameter_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        replace(SearchParameters(min_size_fraction=0.3, levels_per_octave=3), **changes)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("filters", lambda filters: filters[0], "filters.shape is .*expected 5 positive"),
        ("filters", lambda filters: filters[..., :8], r"filters.shape\[-1\] is 8, expected one of"),
        ("springs", lambda springs: springs[1:], r"springs.shape is \(., 3, 4\), expected"),
        ("bias", lambda bias: bias * np.nan, "bias contains nan"),
        ("anchors", lambda anchors: anchors * 1.0, "anchors.dtype is float64"),
        ("anchors", lambda anchors: anchors * 99, "anchors is -99, expected -32 to 32"),
        ("child_types", lambda types: types + 1, "child_types is 2, expected 0 to 1"),
        ("max_displacement", lambda _: 8, "max_displacement is 8, expected 1 to 7"),
        ("root_bias", lambda _: np.inf, "root_bias is inf"),
        ("feature_moments", lambda _: np.eye(3), r"feature_moments.shape is \(3, 3\)"),
    ],
)
def test_invalid_mixture_field_is_named(name, corrupt, message):
    mixture = create_random_mixture(np.random.default_rng(0))
    with pytest.raises(InputError, match=f"mixture.{message}"):
        replace(mixture, **{name: corrupt(getattr(mixture, name))})
