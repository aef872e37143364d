"""Fit an attribute's classifier, either to labels or to latent groups."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize

from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.attributes.garments import LatentAttribute
from lcapose.engines.network.attributes.region_features import (
    BodyPart,
    RegionFeatures,
    has_visible_region,
)

# Values of C, the inverse regularization strength, for features of about unit norm.
_SUPERVISED_C = 5
# Relabeling is regularized so strongly that a round cannot memorize its labels.
_MAX_LATENT_C = 0.3
_RELABELING_ROUND_COUNT = 4
_MAX_COMPONENT_COUNT = 40  # of the principal components in which the minority is divided
_SUBJECTS_PER_COMPONENT = 10
_MIN_SPLIT_SUBJECTS = 100  # with fewer, the descriptors' groups are more accurate
_COVARIANCE_SHRINKAGE = 0.2
_DISCRIMINANT_ROUND_COUNT = 3
_MAX_FOLD_COUNT = 5


def fit_classifier(
    name: str,
    regions: BodyPart,
    features: RegionFeatures,
    labels: np.ndarray,
    inverse_regularization: float = _SUPERVISED_C,
    sample_weights: np.ndarray | None = None,
) -> AttributeClassifier:
    """Fit a logistic regression.

    Args:
        name: The attribute's name.
        regions: The regions to read; a subset of `features.regions`.
        features: The training subjects.
        labels: Shape (subject_count,), with at least two distinct values.
        inverse_regularization: scikit-learn's `C`.
        sample_weights: Shape (subject_count,), with a mean of about 1.
    """
    standardized, means, scales = _standardize_features(features.select_regions(regions))
    regression = LogisticRegression(C=inverse_regularization, max_iter=300)
    regression.fit(standardized, labels, sample_weights)
    weights = regression.coef_ * scales
    bias = regression.intercept_
    if len(weights) == 1:  # two classes have one row, which is relative to the first class
        weights = np.r_[0 * weights, weights]
        bias = np.r_[0, bias]
    return AttributeClassifier(
        name=name,
        values=tuple(map(str, regression.classes_)),
        regions=regions,
        means=means,
        weights=weights.astype(np.float32),
        bias=bias.astype(np.float32),
    )


def fit_multilabel_classifier(
    name: str,
    regions: BodyPart,
    features: RegionFeatures,
    label_sets: Sequence[Sequence[str]],
    *,
    reweight: bool,
) -> AttributeClassifier:
    """Fit a classifier that predicts any one of a subject's labels, which share its weight.

    Args:
        name: The attribute's name.
        regions: The regions to read. Subjects with none of them visible are ignored.
        features: The training subjects.
        label_sets: The labels of each subject; possibly none.
        reweight: Divide the weights by the square root of their label's frequency.
    """
    is_visible = has_visible_region(features.select_regions(regions))
    label_counts = np.array([len(labels) for labels in label_sets])
    subject_indices = np.repeat(np.arange(len(label_sets)), label_counts * is_visible)
    labels = np.array(
        [label for index in np.flatnonzero(is_visible).tolist() for label in label_sets[index]]
    )
    weights = 1 / label_counts[subject_indices]
    if reweight:
        _, codes = np.unique(labels, return_inverse=True)
        weights /= np.sqrt(np.bincount(codes, weights))[codes]
    samples = features.select_subjects(subject_indices)
    return fit_classifier(name, regions, samples, labels, sample_weights=weights / weights.mean())


def fit_best_classifier(
    name: str, body_parts: Sequence[BodyPart], features: RegionFeatures, labels: np.ndarray
) -> AttributeClassifier:
    """Fit a classifier on all regions or on one of `body_parts`, whichever predicts best.

    The criterion is the leave-one-out error of a ridge regression. `fit_classifier` describes the
    other parameters.
    """
    one_hot_labels = (labels[:, None] == np.unique(labels)).astype(np.float32)

    def score_regions(regions: BodyPart) -> float:
        standardized, _, _ = _standardize_features(features.select_regions(regions))
        return RidgeCV([1 / _SUPERVISED_C, 1]).fit(standardized, one_hot_labels).best_score_

    best_regions = max([features.regions, *body_parts], key=score_regions)
    return fit_classifier(name, best_regions, features, labels)


def cross_validate_labels(
    body_parts: Sequence[BodyPart], features: RegionFeatures, labels: np.ndarray
) -> np.ndarray:
    """Predict each subject's label with a `fit_best_classifier` that was trained on other folds.

    Every value of `labels` must occur at least twice.

    Returns:
        Shape (subject_count,); the out-of-fold predictions.
    """
    fold_count = min(_MAX_FOLD_COUNT, np.unique(labels, return_counts=True)[1].max())
    splitter = StratifiedKFold(fold_count, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # about labels with fewer subjects than folds
        splits = list(splitter.split(labels, labels))
    predictions = np.empty(len(labels), object)
    for train_indices, test_indices in splits:
        classifier = fit_best_classifier(
            "", body_parts, features.select_subjects(train_indices), labels[train_indices]
        )
        test_features = features.select_subjects(test_indices).select_regions(classifier.regions)
        predictions[test_indices] = [classifier.predict_label(row)[0] for row in test_features]
    return predictions


def fit_latent_groups(
    name: str,
    attribute: LatentAttribute,
    features: RegionFeatures,
    descriptors: np.ndarray,
    round_count: int = _RELABELING_ROUND_COUNT,
) -> AttributeClassifier | None:
    """Learn groups without labels, as the clothing paper does: K-Means, then relabeling.

    Args:
        name: The attribute's name.
        attribute: Its settings. Its regions are a subset of `features.regions`.
        features: The training subjects. Those with none of the regions visible are ignored.
        descriptors: Shape (subject_count, n); what K-Means clusters, which defines the groups.
        round_count: How often a classifier is fitted and the subjects are relabeled by it.

    Returns:
        A classifier whose values are "1", "2", ... in descending order of group size, or None if
        there are fewer than two distinct descriptors.
    """
    regions = attribute.regions
    is_visible = has_visible_region(features.select_regions(regions))
    features = features.select_subjects(is_visible)
    descriptors = descriptors[is_visible]
    if len(np.unique(descriptors, axis=0)) < 2:
        return None
    region_features = features.select_regions(regions)

    def fit_balanced_classifier(
        labels: np.ndarray, sizes: np.ndarray, inverse_regularization: float
    ) -> AttributeClassifier:
        """Fit to `labels`, with a bias under which each label is predicted `sizes[label]` times."""
        classifier = fit_classifier(name, regions, features, labels, inverse_regularization)
        logits = classifier.compute_logits(region_features)
        offsets = _compute_balancing_offsets(logits, sizes[np.unique(labels)])
        return replace(classifier, bias=classifier.bias + offsets)

    labels = _number_by_size(_cluster(descriptors, attribute.group_count))
    initial_sizes = np.bincount(labels)
    inverse_regularization = min(_MAX_LATENT_C, attribute.total_c / len(labels))
    for _ in range(round_count):
        classifier = fit_balanced_classifier(labels, initial_sizes, inverse_regularization)
        new_labels = np.unique(labels)[classifier.compute_logits(region_features).argmax(1)]
        if len(np.unique(new_labels)) > 1:
            labels = new_labels
    if not attribute.splits_minority or len(labels) < _MIN_SPLIT_SUBJECTS:
        return classifier
    labels = _split_minority(region_features, labels, attribute.group_count)
    return fit_balanced_classifier(labels, np.bincount(labels), _SUPERVISED_C)


def _cluster(points: np.ndarray, max_count: int) -> np.ndarray:
    """Return the K-Means cluster of each row of `points`, from 0, among at most `max_count`."""
    cluster_count = min(max_count, len(np.unique(points, axis=0)))
    return KMeans(cluster_count, n_init=10, random_state=0).fit_predict(points)


def _number_by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber integer `labels` from 1, in descending order of frequency."""
    size_ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return size_ranks[labels] + 1


def _split_minority(features: np.ndarray, labels: np.ndarray, group_count: int) -> np.ndarray:
    """Keep the largest group, and cluster the other subjects again by their `features`.

    Returns:
        Shape (subject_count,); from 2 to `group_count` labels, numbered by size.
    """
    standardized, _, _ = _standardize_features(features)
    component_count = min(len(labels) // _SUBJECTS_PER_COMPONENT, _MAX_COMPONENT_COUNT)
    pca = PCA(component_count, random_state=0)
    embeddings = normalize(pca.fit_transform(standardized))
    labels = _number_by_size(_relabel_by_discriminant(embeddings, labels))
    is_minority = labels > 1
    labels[is_minority] = 2 + _cluster(embeddings[is_minority], group_count - 1)
    return _number_by_size(_relabel_by_discriminant(embeddings, labels))


def _relabel_by_discriminant(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Relabel by linear discriminant analysis, under which the groups' sizes may change."""
    analysis = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=_COVARIANCE_SHRINKAGE)
    for _ in range(_DISCRIMINANT_ROUND_COUNT):
        if len(np.unique(labels)) == len(labels):  # there is no variance within groups
            break
        with warnings.catch_warnings(action="ignore"):  # about groups of one subject
            new_labels = analysis.fit(embeddings, labels).predict(embeddings)
        if len(np.unique(new_labels)) > 1:
            labels = new_labels
    return labels


def _compute_balancing_offsets(logits: np.ndarray, target_sizes: np.ndarray) -> np.ndarray:
    """Return an offset for each group's logit, under which the groups have about `target_sizes`.

    Without it, relabeling collapses into the largest group within a few rounds.
    """
    offsets = np.zeros(len(target_sizes), np.float32)
    for step_size in np.geomspace(0.3, 0.01, 200):
        sizes = np.bincount((logits + offsets).argmax(1), minlength=len(target_sizes))
        offsets += step_size * np.log((target_sizes + 1) / (sizes + 1)).clip(-1, 1)
    return offsets


def _standardize_features(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Center and scale (subject_count, region_count, channels) features; NaN becomes the mean.

    Returns:
        Flattened rows of about unit norm, the subtracted means, and the factor of each column.
    """
    visible_counts = (~np.isnan(features)).sum(0)
    means = np.nan_to_num(features).sum(0) / visible_counts.clip(1).astype(np.float32)
    centered = np.nan_to_num(features - means).reshape(len(features), -1)
    scales = 1 / ((centered.std(0) + 1e-3) * np.float32(np.sqrt(centered.shape[1])))
    return centered * scales, means, scales
