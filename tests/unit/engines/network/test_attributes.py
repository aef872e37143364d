"""Pooling region features along a pose, and learning attribute classifiers from them."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from lcapose.datasets import synthetic
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes import learning
from lcapose.engines.network.attributes.garments import LatentAttribute
from lcapose.engines.network.attributes.region_features import (
    ARMS,
    CHEST,
    TORSO_COLORS,
    RegionFeatures,
    RegionPooler,
    select_main_subject,
)
from lcapose.engines.network.backbone import load_backbone

SLEEVE = LatentAttribute(ARMS, group_count=3)


def create_features(rng, subject_count, signal=0.5):
    """Return three imbalanced classes, and features in which only the arms depend on them."""
    classes = rng.choice(3, subject_count, p=[0.7, 0.2, 0.1])
    features = rng.normal(0, 1, (subject_count, 4, 64)).astype(np.float32)
    features[:, :3] += signal * rng.normal(0, 1, (3, 3, 64))[classes]
    return classes, RegionFeatures(ARMS + CHEST, features)


def predict_groups(classifier, features):
    return classifier.compute_logits(features.select_regions(classifier.regions)).argmax(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_relabeling_corrects_noisy_clusters_and_no_group_collapses(rng, monkeypatch):
    classes, features = create_features(rng, subject_count=300)
    clusters = np.where(rng.random(len(classes)) < 0.3, rng.permutation(classes), classes)
    descriptors = np.eye(3)[clusters]
    classifier = learning.fit_latent_groups("sleeve", SLEEVE, features, descriptors)
    groups = predict_groups(classifier, features)
    assert adjusted_rand_score(classes, clusters) < 0.6
    assert adjusted_rand_score(classes, groups) > 0.85
    assert classifier.values == ("1", "2", "3")
    np.testing.assert_allclose(np.bincount(groups), np.bincount(clusters), atol=4)

    monkeypatch.setattr(learning, "_compute_balancing_offsets", lambda logits, _: 0 * logits[0])
    unbalanced = learning.fit_latent_groups("sleeve", SLEEVE, features, descriptors)
    assert len(set(predict_groups(unbalanced, features))) < 3


def test_features_divide_the_minority_that_the_descriptors_merge(rng):
    classes, features = create_features(rng, subject_count=200)
    descriptors = np.c_[classes > 0, 0.1 * rng.random(len(classes)) * (classes > 0)]
    attribute = SLEEVE._replace(splits_minority=True)
    classifier = learning.fit_latent_groups("pattern", attribute, features, descriptors)
    assert predict_groups(classifier, features).tolist() == classes.tolist()


def test_subject_with_two_labels_teaches_both(rng):
    classes, features = create_features(rng, subject_count=120, signal=1)
    label_sets = [[["gray"], ["red", "white"], []][index] for index in classes]
    classifier = learning.fit_multilabel_classifier(
        "color", ARMS, features, label_sets, reweight=True
    )
    assert classifier.values == ("gray", "red", "white")
    subject_features = features.select_regions(ARMS)[np.flatnonzero(classes == 1)[0]]
    probabilities = classifier.compute_probabilities(subject_features)
    np.testing.assert_allclose(probabilities, [0, 0.5, 0.5], atol=0.1)


def test_color_region_is_a_histogram_that_needs_no_tokens(rng):
    pixels, (instance,) = synthetic.render_image(rng, with_person=True)
    visibility = np.ones(synthetic.SKELETON.joint_count)
    backbone = SimpleNamespace(channel_count=768)

    def pool_color(color):
        image = ImagePyramid(np.full_like(pixels, color))
        pooler = RegionPooler(synthetic.SKELETON, backbone, image, instance.joints, visibility)
        return pooler.pool_features(TORSO_COLORS)[0, :384]

    red = pool_color((200, 20, 30))
    assert red @ red == pytest.approx(1, abs=1e-4)
    assert red @ pool_color((190, 30, 30)) > 0.8
    assert red @ pool_color((30, 20, 200)) == 0


def test_identical_descriptors_form_no_groups(rng):
    _, features = create_features(rng, subject_count=30)
    descriptors = np.ones((30, 3))
    assert learning.fit_latent_groups("sleeve", SLEEVE, features, descriptors) is None


def test_cross_validation_separates_a_real_attribute_from_noise(rng):
    classes, features = create_features(rng, subject_count=120)
    real_labels = np.array(list("abc"))[classes]
    random_labels = rng.choice(["yes", "no"], len(classes))

    def measure_accuracy(labels):
        return np.mean(learning.cross_validate_labels([ARMS, CHEST], features, labels) == labels)

    assert measure_accuracy(real_labels) > 0.95
    assert measure_accuracy(random_labels) < 0.65
    classifier = learning.fit_best_classifier("class", [CHEST, ARMS], features, real_labels)
    assert classifier.regions == ARMS


def test_prediction_needs_one_visible_region(rng):
    classes, features = create_features(rng, subject_count=120, signal=1)
    labels = np.where(classes == 0, "long", "short")
    classifier = learning.fit_classifier("sleeve", ARMS, features, labels)
    subject_features = features.select_regions(ARMS)[np.flatnonzero(classes == 0)[0]]
    subject_features[1:] = np.nan
    value, confidence = classifier.predict_label(subject_features)
    assert value == "long"
    assert 0.5 < confidence < 1
    assert classifier.predict_label(subject_features * np.nan) == ("unknown", 0)


def test_main_subject_is_the_largest_confident_detection():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 40, 40], [0, 0, 900, 900]])
    assert select_main_subject(boxes, np.array([0.9, 0.5, 0.1])) == 1
    assert select_main_subject(boxes, np.full(3, 0.1)) is None


def test_features_are_pooled_along_a_pose_from_any_source(rng):
    """No token map is given, so the pooler crops around the keypoints itself."""
    pixels, (instance,) = synthetic.render_image(rng, with_person=True)
    skeleton = synthetic.SKELETON

    def pool_features(pixels, keypoints, visibility):
        image = ImagePyramid(pixels)
        pooler = RegionPooler(skeleton, load_backbone((2, 3)), image, keypoints, visibility)
        return pooler.pool_features(ARMS + CHEST)

    visibility = np.ones(skeleton.joint_count)
    features = pool_features(pixels, instance.joints, visibility)
    np.testing.assert_allclose(np.linalg.norm(features.reshape(4, 2, 384), axis=2), 1, rtol=1e-5)

    padded_pixels = np.pad(pixels, [(40, 0), (80, 0), (0, 0)], mode="edge")
    shifted_features = pool_features(
        padded_pixels, instance.joints + np.array([80, 40]), visibility
    )
    np.testing.assert_allclose(shifted_features, features, atol=0.01)

    is_wrist = np.array(["wrist" in name for name in skeleton.joint_names])
    occluded_features = pool_features(pixels, instance.joints, visibility * ~is_wrist)
    assert np.isnan(occluded_features[:, 0]).tolist() == [False, False, True, False]
