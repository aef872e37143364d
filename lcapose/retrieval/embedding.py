"""An embedding of the clothing on each body region, for search by inner product.

A region's embedding joins three parts: the probabilities of the attributes that describe it, the
backbone's tokens averaged over it, and a histogram of its colors. The first decides what kind of
garment matches, and the others order the garments of one kind.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from lcapose.engines.network.attributes.classifier import AttributeClassifier, predict_probabilities
from lcapose.engines.network.attributes.region_features import (
    ARMS,
    CHEST,
    COLOR_SOURCE,
    LEGS,
    NECK,
    SLEEVE_COLORS,
    TORSO_COLORS,
    BodyPart,
    RegionPooler,
    TokenMap,
)
from lcapose.engines.network.transforms import TokenGrid, Window
from lcapose.structures.geometry import compute_norm

# Increase it with any change to the embeddings' values, so that stored ones are computed again.
EMBEDDING_VERSION = 2

_APPEARANCE_SIZE = 128  # dimensions to which a region's tokens and colors are projected
_PROBABILITY_EXPONENT = 2
_LEG_GRID = TokenGrid(columns=5, rows=8)
_LEG_COLORS = tuple(replace(region, source=COLOR_SOURCE) for region in LEGS)
_FULL_SHOULDER_WIDTH = 64  # pixels; smaller people are blurred, so their matches are less reliable
_SMALL_PERSON_PENALTY = 0.15  # the reduction of an embedding's norm at a width of 0


class EmbeddedRegion(NamedTuple):
    """A body region, and the weight of each part of its embedding in a similarity."""

    body_part: BodyPart  # where tokens are pooled
    color_part: BodyPart
    attribute_weights: Mapping[str, float]
    token_weight: float
    color_weight: float

    @property
    def total_weight(self) -> float:
        """The region's weight in the similarity of whole outfits."""
        return sum(self.attribute_weights.values()) + self.token_weight + self.color_weight


EMBEDDED_REGIONS = {
    "sleeves": EmbeddedRegion(
        ARMS, SLEEVE_COLORS, {"sleeve": 1}, token_weight=0.4, color_weight=0.05
    ),
    "neckline": EmbeddedRegion(
        NECK,
        (),
        {"neckline": 0.2, "collar": 0.1, "scarf": 0.05, "necktie": 0.05},
        token_weight=0.2,
        color_weight=0,
    ),
    "torso": EmbeddedRegion(
        CHEST,
        TORSO_COLORS,
        {"pattern": 1, "color": 1, "category": 1},
        token_weight=1,
        color_weight=0.2,
    ),
    "legs": EmbeddedRegion(LEGS, _LEG_COLORS, {}, token_weight=0.4, color_weight=0.1),
}


def get_embedding_sizes(classifiers: Sequence[AttributeClassifier]) -> dict[str, int]:
    """Return the length of each region's embedding under a model's `classifiers`."""
    return {
        name: _APPEARANCE_SIZE
        + sum(len(each.values) for each in classifiers if each.name in region.attribute_weights)
        for name, region in EMBEDDED_REGIONS.items()
    }


def compute_embeddings(
    classifiers: Sequence[AttributeClassifier], pooler: RegionPooler
) -> dict[str, np.ndarray]:
    """Return by name a vector for each of `EMBEDDED_REGIONS` that is visible on a person.

    Its norm is at most 1, and is lower if the attributes are uncertain or the person is small. Only
    the legs need a backbone pass besides those that `classifiers` need.
    """
    probabilities = predict_probabilities(classifiers, pooler)
    shoulder_width = float(compute_norm(pooler.torso.down))
    size_factor = 1 - _SMALL_PERSON_PENALTY * max(1 - shoulder_width / _FULL_SHOULDER_WIDTH, 0)
    embeddings = {}
    for name, region in EMBEDDED_REGIONS.items():
        if not any(map(pooler.is_region_visible, region.body_part)):
            continue
        total_weight = region.token_weight + region.color_weight
        parts = [_scale_to_weight(_embed_appearance(pooler, region), total_weight)]
        for classifier in classifiers:
            if weight := region.attribute_weights.get(classifier.name):
                sharpened = _sharpen(probabilities[classifier.name], len(classifier.values))
                parts.append(np.sqrt(weight) * sharpened)
                total_weight += weight
        embeddings[name] = np.concatenate(parts) * size_factor / np.sqrt(total_weight)
    return embeddings


def _sharpen(probabilities: np.ndarray | None, value_count: int) -> np.ndarray:
    """Correct the underconfidence of a regularized classifier. None gives equal probabilities."""
    powers = np.ones(value_count) if probabilities is None else probabilities**_PROBABILITY_EXPONENT
    return powers / powers.sum()


def _embed_appearance(pooler: RegionPooler, region: EmbeddedRegion) -> np.ndarray:
    """Return the projection of a visible region's tokens and colors."""
    token_pooler = _create_leg_pooler(pooler) if region.body_part == LEGS else pooler
    tokens = _pool_features(token_pooler, region.body_part)
    colors = _pool_features(pooler, region.color_part)
    appearance = np.r_[
        _scale_to_weight(tokens, region.token_weight), _scale_to_weight(colors, region.color_weight)
    ]
    return appearance.astype(np.float32) @ _create_projection(len(appearance))


def _scale_to_weight(vector: np.ndarray, weight: float) -> np.ndarray:
    """Scale `vector` so that its squared norm is `weight`. A zero vector stays zero."""
    return vector * np.sqrt(weight) / max(float(np.linalg.norm(vector)), 1e-12)


@cache
def _create_projection(input_size: int) -> np.ndarray:
    """Return a random projection, which preserves angles approximately and needs no training."""
    rng = np.random.RandomState(0)  # unlike `Generator`, its stream is the same in every release
    return rng.standard_normal((input_size, _APPEARANCE_SIZE)).astype(np.float32)


def _pool_features(pooler: RegionPooler, body_part: BodyPart) -> np.ndarray:
    """Return flat features, in which a hidden region has the mean of the others, or else zeros."""
    if not body_part:
        return np.zeros(0)
    features = pooler.pool_features(body_part)
    is_visible = ~np.isnan(features[:, 0])
    features[~is_visible] = features[is_visible].mean(axis=0) if is_visible.any() else 0
    return features.ravel()


def _create_leg_pooler(pooler: RegionPooler) -> RegionPooler:
    """Return a pooler on a small crop of the legs, which is faster than one of the whole body."""
    sticks = [index for region in LEGS for index in pooler.find_sticks(region.reference)]
    window = Window.cover_points(pooler.stick_ends[sticks].reshape(-1, 2), _LEG_GRID)
    tokens = pooler.backbone.compute_tokens(window.extract_pixels(pooler.image))
    return RegionPooler(
        pooler.skeleton,
        pooler.backbone,
        pooler.image,
        pooler.keypoints,
        pooler.visibility,
        TokenMap(window, tokens),
    )
