"""Random candidates and models for tests of the clothing model."""

import numpy as np

from lcapose.engines.hog.clothing.features import CandidateFeatures
from lcapose.engines.hog.clothing.model import Attribute, FeatureLayout
from lcapose.engines.hog.features.descriptors import DESCRIPTORS
from lcapose.engines.hog.mixture.candidates import Candidates
from lcapose.structures.skeleton_builder import create_skeleton

SKELETON = create_skeleton("abcde", ["ab", "bc", "cd", "ae"])
STICK_COUNT = len(SKELETON.sticks)
LAYOUT = FeatureLayout(
    skeleton=SKELETON,
    descriptors=("likeness",),
    use_mixture_scores=True,
    use_rich_links=True,
    attributes=(
        Attribute("x", sticks=("c", "d"), descriptor="bare", value_count=2),
        Attribute("y", sticks=("b",), descriptor="texture", value_count=3),
    ),
)


def create_random_features(rng, candidate_count=3):
    """Return random candidates on `SKELETON`, with every descriptor that `LAYOUT` reads."""
    shape = (STICK_COUNT, candidate_count)
    part_count = len(SKELETON.part_parents)
    parts = rng.normal(0, 10, (*shape, part_count, 2))
    candidates = Candidates(
        parts=parts.astype(np.float32),
        ends=(SKELETON.stick_end_parts[:, None] @ parts).astype(np.float32),
        responses=rng.normal(size=(*shape, part_count)).astype(np.float32),
        marginals=rng.normal(0, 0.3, shape).astype(np.float32),
        level_offsets=rng.normal(0, 0.3, shape).astype(np.float32),
        pose=parts[0, 0],
        cell_size=5.0,
        score=0.0,
    )
    descriptors = {
        name: rng.integers(0, 256, (*shape, DESCRIPTORS[name].size), np.uint8)
        for name in LAYOUT.sticks_by_descriptor
    }
    return CandidateFeatures(candidates, descriptors)
