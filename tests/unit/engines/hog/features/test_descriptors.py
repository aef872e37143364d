from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from lcapose.datasets.synthetic import SKELETON, render_image
from lcapose.engines.hog.clothing.features import compute_descriptors, find_padding
from lcapose.engines.hog.features.crop import OrientedBoxes, PersonCrop
from lcapose.engines.hog.features.descriptors import DESCRIPTORS
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.geometry import compute_norm

ALL_STICKS = slice(None)


@cache
def render_person(seed):
    pixels, (instance,) = render_image(np.random.default_rng(seed), with_person=True)
    return pixels, instance


def create_crop(seed):
    pixels, instance = render_person(seed)
    head_length = float(compute_norm(instance.joints[-1] - instance.joints[-2]))
    parts = SKELETON.compute_part_positions(instance.joints)
    return PersonCrop(ImagePyramid(pixels), SKELETON, parts, cell_size=head_length / 3.8)


def describe_sticks(name, crop, stick_indices, ends=None):
    """Describe the sticks at `ends`, by default those of the labeled pose."""
    ends = crop.stick_ends[:, None] if ends is None else ends
    return DESCRIPTORS[name].compute(crop, crop.get_stick_boxes(ends, stick_indices))


@pytest.mark.parametrize("name", DESCRIPTORS)
@given(st.lists(st.floats(-30, 330), min_size=4, max_size=4))
def test_any_box_is_described_even_at_the_border_or_with_zero_length(name, coordinates):
    ends = np.array([np.reshape(coordinates, (2, 2)), [coordinates[:2]] * 2])
    descriptors = DESCRIPTORS[name].compute(create_crop(0), OrientedBoxes(ends, np.full(2, 15.0)))
    assert descriptors.shape == (2, DESCRIPTORS[name].size)
    assert descriptors.dtype == np.uint8


@pytest.mark.parametrize("name", ["hog", "colour", "lbp", "likeness", "bare"])
def test_descriptor_does_not_depend_on_the_other_boxes(name):
    crop = create_crop(1)
    expected = describe_sticks(name, crop, [3])[0]
    np.testing.assert_array_equal(describe_sticks(name, crop, ALL_STICKS)[3], expected)


@pytest.mark.parametrize(
    ("attribute", "name", "stick_indices", "value_count"),
    [("sleeve", "bare", [2, 3], 3), ("neckline", "collar", [0], 4), ("pattern", "texture", [0], 5)],
)
def test_kmeans_recovers_synthetic_clothing(attribute, name, stick_indices, value_count):
    seeds = range(80)
    features = [describe_sticks(name, create_crop(seed), stick_indices).ravel() for seed in seeds]
    labels = [render_person(seed)[1].attributes[attribute] for seed in seeds]
    groups = KMeans(value_count, n_init=10, random_state=0).fit_predict(np.array(features, float))
    assert adjusted_rand_score(labels, groups) > 0.6


def test_padding_candidates_get_the_descriptor_of_the_first():
    crop = create_crop(2)
    ends = crop.stick_ends[:, None] + np.array([0, 3, 0, 6])[:, None, None]
    descriptors = compute_descriptors(crop, ends, {"hog": [3, 1]}, find_padding(ends))["hog"]
    expected = describe_sticks("hog", crop, [1, 3], ends)
    np.testing.assert_array_equal(descriptors[[1, 3]].reshape(expected.shape), expected)
    assert not descriptors[0].any()


@pytest.mark.parametrize("name", ["collar", "texture"])
def test_cached_gradient_map_is_not_used_for_a_box_outside_it(name):
    used_crop = create_crop(3)
    describe_sticks(name, used_crop, [0], ends=used_crop.stick_ends[:, None] - 40)
    expected = describe_sticks(name, create_crop(3), [0])
    np.testing.assert_array_equal(describe_sticks(name, used_crop, [0]), expected)


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_thousands_of_boxes_are_described_in_one_call(name):
    crop = create_crop(4)
    descriptors = describe_sticks(name, crop, ALL_STICKS, crop.stick_ends[:, None].repeat(900, 1))
    np.testing.assert_array_equal(descriptors[::900], describe_sticks(name, crop, ALL_STICKS))
