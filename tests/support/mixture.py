"""Random mixtures of parts, and views of their maps and cells."""

import numpy as np

from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT
from lcapose.structures.skeleton_builder import create_skeleton


def create_random_mixture(
    rng,
    skeleton=None,
    type_count=2,
    spring_count=3,
    max_displacement=1,
    channel_count=36,
    overhang=0,
):
    """Return a mixture with random weights; by default its skeleton has three joints."""
    skeleton = skeleton or create_skeleton("abc", ["ab", "ac"])
    part_count = len(skeleton.part_parents)
    springs = rng.uniform([0.01, -0.1] * 2, [0.3, 0.1] * 2, (part_count, spring_count, 4))
    return Mixture(
        skeleton=skeleton,
        cell_size=4,
        filters=rng.normal(0, 0.03, (part_count, type_count, 5, 5, channel_count)).astype("f4"),
        root_bias=float(rng.normal()),
        child_types=np.tile(np.arange(spring_count) % type_count, (part_count, 1)),
        anchors=rng.integers(-1, 2, (part_count, spring_count, 2)),
        springs=springs.astype("f4"),
        bias=rng.normal(0, 0.2, (part_count, spring_count, type_count)).astype("f4"),
        max_displacement=max_displacement,
        subject_size=8.0,
        overhang=overhang,
    )


def remove_padding(level, maps):
    """Convert flat `maps` of shape (..., map_size) to the shape (..., height, width)."""
    rows = maps[..., LANE_COUNT : LANE_COUNT + level.height * level.stride]
    return rows.reshape(*maps.shape[:-1], level.height, -1)[..., : level.width]


def unpack_cells(words):
    """Convert int32 `words` to bytes of shape (row_count, column_count, channel_count)."""
    cells = words[..., None].view(np.uint8).transpose(1, 2, 0, 3)
    return cells.reshape(*words.shape[1:], -1)
