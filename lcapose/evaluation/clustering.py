"""Agreement between unsupervised groups and labels. All results are percentages."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lcapose.evaluation.scoring import BOOTSTRAP_SAMPLE_COUNT


class _PairCounts(NamedTuple):
    """Counts of pairs of instances; each has shape (sample_count,)."""

    same_label_and_group: np.ndarray
    same_label: np.ndarray
    same_group: np.ndarray
    total: np.ndarray


def compute_pairwise_f1(labels: Sequence[str], groups: Sequence[str]) -> float:
    """Return the F1 score of "same group" as a prediction of "same label", over all pairs."""
    counts = _count_pairs(labels, groups, np.ones((1, len(labels))))
    denominator = max(float(counts.same_label[0] + counts.same_group[0]), 1)
    return round(200 * float(counts.same_label_and_group[0]) / denominator, 2)


def compute_agreement(labels: Sequence[str], groups: Sequence[str]) -> dict[str, Any]:
    """Return pairwise `f1`, the adjusted Rand index `ari`, `one_group_f1` and the group `sizes`.

    `one_group_f1` is the baseline that puts all instances in one group.
    """
    return {
        "f1": compute_pairwise_f1(labels, groups),
        "ari": round(float(_compute_ari(labels, groups, np.ones((1, len(labels))))[0]), 2),
        "one_group_f1": compute_pairwise_f1(labels, [""] * len(labels)),
        "sizes": dict(sorted(Counter(groups).items())),
    }


def compare_ari(
    labels: Sequence[str],
    first: Sequence[str],
    second: Sequence[str],
    image_group_ids: Sequence[str],
) -> dict[str, Any]:
    """Return the ARI of the groups `first` minus that of `second`, as `difference`.

    Its `interval` is a paired 95% bootstrap interval. Instances with equal `image_group_ids`,
    such as the frames of one shot, are resampled together.
    """
    unique_ids, id_indices = np.unique(image_group_ids, return_inverse=True)
    count = len(unique_ids)
    rng = np.random.default_rng(0)
    samples = rng.multinomial(count, np.full(count, 1 / count), size=BOOTSTRAP_SAMPLE_COUNT)
    weights = np.vstack([np.ones(count), samples])[:, id_indices]
    differences = _compute_ari(labels, first, weights) - _compute_ari(labels, second, weights)
    return {
        "difference": round(float(differences[0]), 2),
        "interval": np.percentile(differences[1:], [2.5, 97.5]).round(2).tolist(),
    }


def _count_pairs(labels: Sequence[str], groups: Sequence[str], weights: np.ndarray) -> _PairCounts:
    """Count pairs in samples that contain each instance (sample_count, count) `weights` times."""

    def count_pairs_within(classes: np.ndarray) -> np.ndarray:
        class_sizes = weights @ (classes[:, None] == np.unique(classes)).astype(float)
        return (class_sizes * (class_sizes - 1) / 2).sum(axis=1)

    label_indices = np.unique(labels, return_inverse=True)[1]
    group_indices = np.unique(groups, return_inverse=True)[1]
    combined_indices = label_indices * (group_indices.max() + 1) + group_indices
    return _PairCounts(
        same_label_and_group=count_pairs_within(combined_indices),
        same_label=count_pairs_within(label_indices),
        same_group=count_pairs_within(group_indices),
        total=count_pairs_within(np.zeros_like(label_indices)),
    )


def _compute_ari(labels: Sequence[str], groups: Sequence[str], weights: np.ndarray) -> np.ndarray:
    """Return the adjusted Rand index of each sample in `weights`."""
    counts = _count_pairs(labels, groups, weights)
    expected_index = counts.same_label * counts.same_group / np.maximum(counts.total, 1)
    numerator = counts.same_label_and_group - expected_index
    denominator = (counts.same_label + counts.same_group) / 2 - expected_index
    return 100 * np.divide(numerator, denominator, np.ones(len(weights)), where=denominator != 0)
