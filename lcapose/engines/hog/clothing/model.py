"""The latent clothing attribute model: the joint feature J(x, y) and its weights (Eqs. 6 to 11).

A pose is a `choice`: an integer array of shape (stick_count,) with one candidate index a stick.
`values` is an integer array of shape (attribute_count,) with one value an attribute.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.clothing.features import (
    PAPER_LINK_FEATURE_COUNT,
    RICH_LINK_FEATURE_COUNT,
    SCALAR_FEATURE_COUNT,
    CandidateFeatures,
    compute_link_features,
    compute_scalar_features,
)
from lcapose.engines.hog.features.descriptors import DESCRIPTORS
from lcapose.engines.hog.mixture.candidates import WIDE_SCORE_MARGIN
from lcapose.engines.validation import validate_array
from lcapose.errors import InputError
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

MAX_VALUE_COMBINATIONS = 4096  # exact inference enumerates all combinations of attribute values


@dataclass(frozen=True)
class Attribute:
    """A latent clothing attribute.

    Attributes:
        name: The key in `Person.attributes`.
        sticks: Names of sticks or stick groups. The attribute's feature has one row for each:
            the mean descriptor of those sticks.
        descriptor: A key of `DESCRIPTORS`.
        value_count: The number of latent values (groups).
    """

    name: str = stored("name")
    sticks: tuple[str, ...] = stored("sticks")
    descriptor: str = stored("descriptor")
    value_count: int = stored("values")

    def compute_pooling_matrix(self, skeleton: Skeleton) -> np.ndarray:
        """Return the (len(self.sticks), stick_count) matrix that averages stick descriptors."""
        membership = np.array(
            [
                [name in (stick.name, stick.group) for stick in skeleton.sticks]
                for name in self.sticks
            ]
        )
        if not membership.any(axis=1).all():
            raise InputError(
                f"attribute '{self.name}': sticks is {list(self.sticks)}, "
                f"expected names among {skeleton.stick_and_group_names}"
            )
        return (membership / membership.sum(axis=1, keepdims=True)).astype(np.float32)


class FeatureBlocks(NamedTuple):
    """Views of the blocks of a joint feature vector or a weight vector.

    Attributes:
        unary: Shape (stick_count, unary_feature_count).
        links: Shape (stick_count, link_feature_count).
        attributes: For each attribute, shape (value_count, stick_group_count, descriptor_size).
        bias: Shape (1,).
    """

    unary: np.ndarray
    links: np.ndarray
    attributes: list[np.ndarray]
    bias: np.ndarray


@dataclass(frozen=True)
class FeatureLayout:
    """Which features make up the joint feature J, and where each block lies in its vector.

    Attributes:
        skeleton: The mixture's skeleton.
        descriptors: The names of the descriptors that are unary features of every candidate.
        use_mixture_scores: Whether the unary features include `compute_scalar_features`.
        use_rich_links: Whether the pairwise features go beyond the paper's deformation.
        attributes: The latent attributes.
        score_window: How far below the mixture's best pose a candidate's best pose may score.
    """

    skeleton: Skeleton = stored("skeleton")
    descriptors: tuple[str, ...] = stored("descriptors")
    use_mixture_scores: bool = stored("mixture_scores")
    use_rich_links: bool = stored("rich_links")
    attributes: tuple[Attribute, ...] = stored("attributes")
    score_window: float = stored("pool", default=WIDE_SCORE_MARGIN)

    @cached_property
    def pooling_matrices(self) -> list[np.ndarray]:
        """Each attribute's `compute_pooling_matrix`."""
        return [attribute.compute_pooling_matrix(self.skeleton) for attribute in self.attributes]

    @cached_property
    def attribute_sticks_by_descriptor(self) -> dict[str, list[int]]:
        """The indices of the sticks that the attributes read, by descriptor name."""
        stick_sets: dict[str, set[int]] = {}
        for attribute, pooling in zip(self.attributes, self.pooling_matrices, strict=True):
            stick_indices = pooling.nonzero()[1].tolist()
            stick_sets.setdefault(attribute.descriptor, set()).update(stick_indices)
        return {name: sorted(stick_indices) for name, stick_indices in stick_sets.items()}

    @cached_property
    def sticks_by_descriptor(self) -> dict[str, list[int]]:
        """The indices of the sticks that any block of J reads, by descriptor name."""
        names = list(self.descriptors)
        if self.use_rich_links:
            names.append("colour")
        all_sticks = list(range(len(self.skeleton.sticks)))
        return self.attribute_sticks_by_descriptor | dict.fromkeys(names, all_sticks)

    @property
    def link_feature_count(self) -> int:
        """The number of pairwise features between a stick and its parent."""
        return RICH_LINK_FEATURE_COUNT if self.use_rich_links else PAPER_LINK_FEATURE_COUNT

    @cached_property
    def attribute_shapes(self) -> list[tuple[int, ...]]:
        """Each attribute's (value_count, stick_group_count, descriptor_size)."""
        return [
            (attribute.value_count, len(attribute.sticks), DESCRIPTORS[attribute.descriptor].size)
            for attribute in self.attributes
        ]

    @cached_property
    def _block_shapes(self) -> list[tuple[int, ...]]:
        stick_count = len(self.skeleton.sticks)
        unary_feature_count = sum(DESCRIPTORS[name].size for name in self.descriptors)
        if self.use_mixture_scores:
            unary_feature_count += SCALAR_FEATURE_COUNT
        return [
            (stick_count, unary_feature_count),
            (stick_count, self.link_feature_count),
            *self.attribute_shapes,
            (1,),
        ]

    @cached_property
    def _block_offsets(self) -> list[int]:
        return np.cumsum([0, *map(math.prod, self._block_shapes)]).tolist()

    @property
    def size(self) -> int:
        """The length of the joint feature vector."""
        return self._block_offsets[-1]

    def split_blocks(self, vector: np.ndarray) -> FeatureBlocks:
        """Split a joint feature or weight `vector` of shape (size,) into views of its blocks."""
        spans = zip(pairwise(self._block_offsets), self._block_shapes, strict=True)
        blocks = [vector[start:stop].reshape(shape) for (start, stop), shape in spans]
        return FeatureBlocks(blocks[0], blocks[1], attributes=blocks[2:-1], bias=blocks[-1])

    def pool_attribute_features(
        self, descriptors: Mapping[str, np.ndarray], choice: np.ndarray
    ) -> list[np.ndarray]:
        """Compute F_r(P_r) of Eq. 11 for the pose `choice`.

        Args:
            descriptors: As in `CandidateFeatures`.
            choice: Shape (stick_count,); a candidate index for each stick.

        Returns:
            For each attribute, an array of shape (stick_group_count, descriptor_size) in [0, 1].
        """
        stick_indices = np.arange(len(choice))
        return [
            pooling @ descriptors[attribute.descriptor][stick_indices, choice] / np.float32(255)
            for attribute, pooling in zip(self.attributes, self.pooling_matrices, strict=True)
        ]


class Potentials(NamedTuple):
    """The scores of the factor graph in the paper's Figure 3.

    Attributes:
        parents: Shape (stick_count,); each stick's parent, which precedes it.
        unary: Shape (stick_count, candidate_count).
        links: Shape (stick_count, candidate_count, parent_candidate_count).
        attributes: For each attribute, shape (value_count, stick_count, candidate_count).
    """

    parents: np.ndarray
    unary: np.ndarray
    links: np.ndarray
    attributes: list[np.ndarray]


class FactorGraph:
    """One person's unary, pairwise and attribute features under a `FeatureLayout`."""

    def __init__(self, layout: FeatureLayout, features: CandidateFeatures) -> None:
        self._layout = layout
        self._descriptors = features.descriptors
        # Pairs of a (stick_count, candidate_count, size) array and the factor that normalizes it.
        self._unary_features = [
            (features.descriptors[name], np.float32(1 / 255)) for name in layout.descriptors
        ]
        if layout.use_mixture_scores:
            scalar_features = compute_scalar_features(features.candidates)
            self._unary_features.append((scalar_features, np.float32(1)))
        self._link_features = compute_link_features(
            layout.skeleton, features, layout.link_feature_count
        )

    def compute_joint_feature(self, choice: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return J, of shape (layout.size,), for the pose `choice` and the attribute `values`."""
        layout = self._layout
        stick_indices = np.arange(len(choice))
        parent_choice = choice[layout.skeleton.stick_parents]
        vector = np.zeros(layout.size, np.float32)
        blocks = layout.split_blocks(vector)
        blocks.unary[:] = np.concatenate(
            [features[stick_indices, choice] * scale for features, scale in self._unary_features],
            axis=1,
        )
        blocks.links[:] = self._link_features[stick_indices, :, choice, parent_choice]
        attribute_features = layout.pool_attribute_features(self._descriptors, choice)
        for block, value, feature in zip(
            blocks.attributes, values, attribute_features, strict=True
        ):
            block[value] = feature
        blocks.bias[:] = 1
        return vector

    def compute_potentials(self, weights: np.ndarray) -> Potentials:
        """Score every candidate, link and attribute value with `weights` of shape (layout.size,).

        The large products use `einsum`: BLAS would start threads that busy-wait on the cores
        that the search needs.
        """
        layout = self._layout
        blocks = layout.split_blocks(weights)
        stick_count, link_feature_count, candidate_count, _ = self._link_features.shape

        unary = np.zeros((stick_count, candidate_count), np.float32)
        start = 0
        for features, scale in self._unary_features:
            stop = start + features.shape[2]
            unary_weights = blocks.unary[:, start:stop]
            unary += np.einsum("skd,sd->sk", features.astype(np.float32), unary_weights) * scale
            start = stop
        unary[0] += blocks.bias

        link_features = self._link_features.reshape(stick_count, link_feature_count, -1)
        links = np.einsum("sf,sfk->sk", blocks.links, link_features)
        links = links.reshape(stick_count, candidate_count, -1)

        attribute_scores = []
        for attribute, pooling, block in zip(
            layout.attributes, layout.pooling_matrices, blocks.attributes, strict=True
        ):
            stick_weights = (pooling.T @ block).transpose(1, 2, 0) / np.float32(255)
            scores = self._descriptors[attribute.descriptor] @ stick_weights
            attribute_scores.append(scores.transpose(2, 0, 1))
        return Potentials(layout.skeleton.stick_parents, unary, links, attribute_scores)


@dataclass(frozen=True, eq=False)
class ClothingModel:
    """The trained parameters of one preset.

    Attributes:
        layout: The features that `weights` apply to.
        weights: A float32 array of shape (layout.size,).
        centroids: For each attribute, the K-Means centroids, of shape
            (value_count, stick_group_count, descriptor_size).
        centroid_penalty: The weight of the squared distance to a value's centroid in its score.
        exact_inference: Whether to enumerate all attribute values instead of using Algorithm 3.
    """

    layout: FeatureLayout = stored("design")
    weights: np.ndarray = stored("weights")
    centroids: list[np.ndarray] = stored("centres")
    centroid_penalty: float = stored("tie")
    exact_inference: bool = stored("exact")

    def __post_init__(self) -> None:
        layout = self.layout
        validate_array("clothing.weights", self.weights, shape=(layout.size,), dtype=np.float32)
        centroid_shapes = [centroids.shape for centroids in self.centroids]
        if centroid_shapes != layout.attribute_shapes:
            raise InputError(
                f"clothing.centroids have the shapes {centroid_shapes}, "
                f"expected {layout.attribute_shapes}"
            )
        combination_count = math.prod(attribute.value_count for attribute in layout.attributes)
        if not 1 <= combination_count <= MAX_VALUE_COMBINATIONS:
            raise InputError(
                f"clothing.layout.attributes have {combination_count} combinations of values, "
                f"expected 1 to {MAX_VALUE_COMBINATIONS}"
            )

    def score_attribute_values(self, attribute_features: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Compute Algorithm 2's score of each attribute value, minus the centroid penalty.

        Args:
            attribute_features: For each attribute, shape (..., stick_group_count, descriptor_size).

        Returns:
            For each attribute, an array of shape (..., value_count).
        """
        attribute_weights = self.layout.split_blocks(self.weights).attributes
        scores = []
        for features, weights, centroids in zip(
            attribute_features, attribute_weights, self.centroids, strict=True
        ):
            features = features[..., None, :, :]
            linear_scores = (features * weights).sum(axis=(-2, -1))
            squared_distances = np.square(features - centroids).sum(axis=(-2, -1))
            scores.append(linear_scores - self.centroid_penalty * squared_distances)
        return scores
