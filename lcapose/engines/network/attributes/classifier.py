"""The linear classifier of one attribute."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lcapose.engines.network.attributes.region_features import (
    COLOR_SOURCE,
    PoolingRegion,
    RegionPooler,
    has_visible_region,
    list_body_parts,
    merge_regions,
)
from lcapose.engines.network.layers import compute_softmax
from lcapose.engines.validation import validate_array
from lcapose.errors import InputError
from lcapose.structures.attribute_conflicts import AttributeConflict, select_consistent_values
from lcapose.structures.instance import UNKNOWN_ATTRIBUTE
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored


@dataclass(frozen=True, eq=False)
class AttributeClassifier:
    """Multinomial logistic regression on pooled region features.

    Attributes:
        name: The attribute's name.
        values: Its class labels.
        regions: The regions whose features it reads.
        means: Shape (region_count, channels); the training mean, which is subtracted from the
            features, and replaces those of a region that is not visible.
        weights: Shape (value_count, region_count * channels).
        bias: Shape (value_count,).
        conflicts: Its values that exclude a value of another attribute.
    """

    name: str = stored("name")
    values: tuple[str, ...] = stored("values")
    regions: tuple[PoolingRegion, ...] = stored("bands")
    means: np.ndarray = stored("means")
    weights: np.ndarray = stored("weights")
    bias: np.ndarray = stored("bias")
    conflicts: tuple[AttributeConflict, ...] | None = stored("conflicts", default=None)

    def validate(self, skeleton: Skeleton, channel_count: int) -> None:
        """Raise `InputError` unless it applies to `skeleton` and tokens of `channel_count`."""
        path = f"attributes['{self.name}']"
        value_count = len(self.values)
        validate_array(f"{path}.means", self.means, shape=(len(self.regions), channel_count))
        validate_array(f"{path}.weights", self.weights, shape=(value_count, self.means.size))
        validate_array(f"{path}.bias", self.bias, shape=(value_count,))
        references = {region.reference for region in merge_regions(list_body_parts(skeleton))}
        for index, region in enumerate(self.regions):
            if region.reference not in references:
                raise InputError(
                    f"{path}.regions[{index}].reference is '{region.reference}', expected one of "
                    f"{sorted(references)}"
                )
            if region.source not in (None, COLOR_SOURCE):
                raise InputError(
                    f"{path}.regions[{index}].source is '{region.source}', expected none or "
                    f"'{COLOR_SOURCE}'"
                )

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """Map (subject_count, region_count, channels) features to (subject_count, value_count)."""
        centered = np.nan_to_num(features - self.means).reshape(len(features), -1)
        return centered @ self.weights.T + self.bias

    def compute_probabilities(self, features: np.ndarray) -> np.ndarray | None:
        """Classify one subject's `features`, of shape (region_count, channels).

        Returns:
            The probability of each of `values`, or None if no region is visible.
        """
        if not has_visible_region(features):
            return None
        return compute_softmax(self.compute_logits(features[None])[0])

    def predict_label(self, features: np.ndarray) -> tuple[str, float]:
        """Return the most probable value and its probability, or "unknown" and 0."""
        probabilities = self.compute_probabilities(features)
        if probabilities is None:
            return UNKNOWN_ATTRIBUTE, 0.0
        return self.values[probabilities.argmax()], float(probabilities.max())


def predict_probabilities(
    classifiers: Sequence[AttributeClassifier], pooler: RegionPooler, threads: int = 1
) -> dict[str, np.ndarray | None]:
    """Apply `classifiers` to the subject of `pooler`, pooling each region once.

    Returns:
        By attribute name, the result of `AttributeClassifier.compute_probabilities`.
    """
    regions = merge_regions(classifier.regions for classifier in classifiers)
    features = pooler.pool_features(regions, threads)
    return {
        classifier.name: classifier.compute_probabilities(
            features[[regions.index(region) for region in classifier.regions]]
        )
        for classifier in classifiers
    }


def predict_attributes(
    classifiers: Sequence[AttributeClassifier], pooler: RegionPooler, threads: int = 1
) -> tuple[dict[str, str], dict[str, float]]:
    """Return the most probable values for the subject of `pooler` that have no conflict.

    Returns:
        Each attribute's value, and each attribute's confidence, both keyed by its name.
    """
    all_probabilities = predict_probabilities(classifiers, pooler, threads)
    scores: dict[str, dict[str, float]] = {classifier.name: {} for classifier in classifiers}
    for classifier in classifiers:
        if (probabilities := all_probabilities[classifier.name]) is not None:
            scores[classifier.name].update(
                zip(classifier.values, probabilities.tolist(), strict=True)
            )
    return select_consistent_values(scores, list_conflicts(classifiers))


def list_conflicts(classifiers: Sequence[AttributeClassifier]) -> list[AttributeConflict]:
    """Return the conflicts of all `classifiers`."""
    return [conflict for classifier in classifiers for conflict in classifier.conflicts or ()]
