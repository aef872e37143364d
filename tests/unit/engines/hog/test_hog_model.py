"""`HogModel`: its methods, and validation errors that name the field and both values."""

import re
from dataclasses import replace

import numpy as np
import pytest

from lcapose import InputError
from lcapose.engines.hog.adjustment.fitted import Adjustment
from lcapose.engines.hog.adjustment.refinement import Refinement
from lcapose.engines.hog.clothing.model import Attribute, ClothingModel
from lcapose.engines.hog.mixture.search import SearchParameters
from lcapose.engines.hog.model import HogModel
from tests.support.clothing import LAYOUT, SKELETON
from tests.support.mixture import create_random_mixture


def create_clothing_model(layout):
    return ClothingModel(
        layout=layout,
        weights=np.zeros(layout.size, np.float32),
        centroids=[np.zeros(shape, np.float32) for shape in layout.attribute_shapes],
        centroid_penalty=0,
        exact_inference=True,
    )


CLOTHING = create_clothing_model(LAYOUT)
MODEL = HogModel(
    threshold=0,
    mixture=create_random_mixture(np.random.default_rng(0), SKELETON),
    search=SearchParameters(min_size_fraction=0.5, levels_per_octave=3),
    clothing={"lca": CLOTHING},
    group_names={"lca": {"x": ["1", "2"], "y": ["1", "2", "3"]}},
)


def test_a_model_offers_the_methods_of_its_presets_with_the_default_last():
    assert MODEL.methods == ["adjusted", "mixture", "lca", "final"]
    assert replace(MODEL, clothing={}).methods == ["adjusted", "mixture"]


def test_only_clothing_methods_have_attributes():
    assert MODEL.get_attribute_names("final") == ["x", "y"]
    assert MODEL.get_attribute_names("mixture") == []


OTHER_SKELETON_LAYOUT = replace(LAYOUT, skeleton=replace(SKELETON, pck_radius=0.3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidate_count": 65}, "candidate_count is 65, expected 2 to 64"),
        ({"candidate_count": 1}, "candidate_count is 1, expected 2 to 64"),
        (
            {"group_names": {"lca": {"x": ["1"], "y": ["1", "2", "3"]}}},
            "group_names['lca'] has the name counts {'x': 1, 'y': 3}, expected {'x': 2, 'y': 3}",
        ),
        ({"group_names": {}}, "group_names['lca'] has the name counts None, expected {'x': 2"),
        (
            {"clothing": {"lca": create_clothing_model(OTHER_SKELETON_LAYOUT)}},
            "clothing['lca'].layout.skeleton.pck_radius is 0.3, expected the mixture's 0.1",
        ),
        ({"clothing": {}, "adjustment": Adjustment({})}, "clothing is empty, expected"),
        (
            {"refinement": Refinement(np.zeros((4, 2, 10)))},
            "refinement.weights.shape is (4, 2, 10), expected (4, ",
        ),
    ],
)
def test_an_inconsistent_model_is_rejected(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        replace(MODEL, **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.zeros(5, np.float32)}, f"weights.shape is (5,), expected ({LAYOUT.size},)"),
        ({"weights": np.zeros(LAYOUT.size)}, "weights.dtype is float64, expected float32"),
        ({"weights": CLOTHING.weights + np.nan}, "weights contains nan, expected only finite"),
        ({"centroids": []}, f"centroids have the shapes [], expected {LAYOUT.attribute_shapes}"),
    ],
)
def test_an_inconsistent_clothing_model_is_rejected(changes, message):
    with pytest.raises(InputError, match=re.escape(f"clothing.{message}")):
        replace(CLOTHING, **changes)


def test_too_many_value_combinations_are_rejected():
    attributes = tuple(Attribute(name, ("b",), "bare", value_count=16) for name in "wxyz")
    with pytest.raises(InputError, match="65536 combinations of values, expected 1 to 4096"):
        create_clothing_model(replace(LAYOUT, attributes=attributes))


def test_adjustment_weights_must_match_their_cues():
    message = "adjustment.weights['body'].shape is (8,), expected (3,)"
    with pytest.raises(InputError, match=re.escape(message)):
        Adjustment({"body": np.ones(8)})
