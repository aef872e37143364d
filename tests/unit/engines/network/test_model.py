"""Validation of a stored network model."""

import re

import numpy as np
import pytest

from lcapose import InputError, artifacts
from lcapose.engines.network.attributes.region_features import PoolingRegion
from lcapose.engines.network.transforms import TokenGrid
from lcapose.model import load_model
from tests.support.project import FIXTURES


def set_fields(frozen_object, **values):
    """Change fields of a frozen dataclass without running its validation."""
    vars(frozen_object).update(values)


# The expected message, and a function that damages the model.
DAMAGES = {
    "network.pose_head.weights['position'] is missing, expected an array of shape (6, 6, 96)": (
        lambda model: model.network.pose_head.weights.pop("position")
    ),
    "network.detection_head.weights['embed'].shape is (9, 9), expected (384, 64)": (
        lambda model: model.network.detection_head.weights.update(embed=np.zeros((9, 9)))
    ),
    "network.refinement_head.weights['embed.bias'] contains nan": (
        lambda model: model.network.refinement_head.weights.update(
            {"embed.bias": np.full(24, np.nan)}
        )
    ),
    "network.blocks is (99,), expected block numbers from 1 to 12": (
        lambda model: set_fields(model.network, blocks=(99,))
    ),
    "network.backbone_digest is 0000, expected ae1e99": (
        lambda model: set_fields(model.network, backbone_digest="0000")
    ),
    "network.pass_count is 3, expected 1 or 2": (
        lambda model: set_fields(model.network, pass_count=3)
    ),
    "network.geometry.crop_grid.token_count is 25000000, expected 1 to 8192": (
        lambda model: set_fields(model.network.geometry, crop_grid=TokenGrid(5000, 5000))
    ),
    "network.geometry.padding is 0, expected a positive number": (
        lambda model: set_fields(model.network.geometry, padding=0)
    ),
    "attributes['half'].bias.shape is (5,), expected (2,)": (
        lambda model: set_fields(model.attributes[0], bias=np.zeros(5))
    ),
    "attributes['half'].regions[0].reference is 'wing', expected one of ['back',": (
        lambda model: set_fields(model.attributes[0], regions=(PoolingRegion("wing", 0, 1),) * 4)
    ),
}


@pytest.mark.parametrize("message", DAMAGES, ids=lambda message: message.split()[0])
def test_error_names_the_file_the_field_and_both_values(tmp_path, message):
    model = load_model(FIXTURES / "network-v2.h5").engine_model
    DAMAGES[message](model)
    artifacts.write(tmp_path / "model.h5", "model", model)
    with pytest.raises(InputError, match=re.escape(f"model.h5: {message}")):
        load_model(tmp_path / "model.h5")
