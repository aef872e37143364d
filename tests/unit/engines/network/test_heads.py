"""The heads, their losses, and the decoding of their outputs."""

import jax
import numpy as np
import pytest
from scipy.special import logit

from lcapose.engines.network import heads
from lcapose.engines.network.augmentation import create_detection_targets
from lcapose.engines.network.detection import decode_detections
from lcapose.engines.network.keypoints import (
    Heatmaps,
    average_heatmaps,
    decode_heatmaps,
    find_heatmap_peaks,
    normalize_heatmaps,
)
from lcapose.engines.network.layers import Layers
from lcapose.engines.network.losses import compute_pose_loss
from lcapose.engines.network.optimizer import JaxLayers
from lcapose.engines.network.suppression import suppress_overlapping_boxes
from lcapose.engines.network.transforms import TokenGrid, Window

TOKENS = np.random.default_rng(1).normal(size=(2, 5, 7, 384)).astype(np.float32)
PATCHES = np.random.default_rng(2).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
DETECTION_GRID = TokenGrid(columns=9, rows=7)


@pytest.mark.parametrize(
    ("run_head", "arguments", "expected_shape"),
    [
        (heads.run_detection_head, [TOKENS], (2, 5, 7, 5)),
        (heads.run_pose_head, [TOKENS, 3], (2, 10, 14, 3)),
        (heads.run_refinement_head, [PATCHES, np.array([2, 0]), 3], (2, 32, 32)),
    ],
)
def test_numpy_and_jax_layers_agree(run_head, arguments, expected_shape):
    rng = np.random.default_rng(0)
    weights = {}
    run_head(Layers(weights, rng), *arguments)
    for weight in weights.values():  # so that no bias is zero
        weight += rng.normal(0, 0.02, weight.shape)
    numpy_output = run_head(Layers(weights), *arguments)
    assert numpy_output.shape == expected_shape
    assert numpy_output.dtype == np.float32
    jax_output = jax.jit(lambda weights: run_head(JaxLayers(weights), *arguments))(weights)
    np.testing.assert_allclose(numpy_output, jax_output, atol=2e-3)


def create_ideal_logits(grid, keypoints):
    """Return the pose head's ideal output for (joint_count, 2) `keypoints` in tokens."""
    offsets = 2 * (grid.compute_cell_centers(2)[:, :, None] - keypoints) / heads.HEATMAP_SIGMA
    return -0.5 * (offsets**2).sum(-1)


def test_peak_has_sub_cell_accuracy_and_a_second_mode_halves_its_sharpness():
    keypoints = np.array([[2.13, 3.71], [6.4, 1.5]])
    logits = create_ideal_logits(TokenGrid(columns=9, rows=6), keypoints)
    peaks, sharpness = find_heatmap_peaks(normalize_heatmaps(logits)[0])
    np.testing.assert_allclose(peaks / 2, keypoints, atol=0.01)
    assert sharpness.min() > 0.98

    bimodal_logits = np.logaddexp(logits, logits[..., ::-1] - 0.3)
    peaks, sharpness = find_heatmap_peaks(normalize_heatmaps(bimodal_logits)[0])
    np.testing.assert_allclose(peaks / 2, keypoints, atol=0.01)
    np.testing.assert_allclose(sharpness, 0.57, atol=0.02)


def test_visibility_follows_the_level_of_the_logits():
    logits = create_ideal_logits(TokenGrid(columns=9, rows=6), np.array([[2.13, 3.71], [6.4, 1.5]]))
    assert normalize_heatmaps(logits + 5)[1].min() > 0.99
    assert normalize_heatmaps(logits - 9)[1].max() < 0.01


def test_heatmaps_are_resampled_from_a_flipped_shifted_and_scaled_window():
    grid = TokenGrid(columns=12, rows=8)
    keypoints = np.array([[108.3, 45.9]])

    def create_heatmaps(window):
        logits = create_ideal_logits(grid, window.to_grid(keypoints))
        return Heatmaps(window, None, *normalize_heatmaps(logits))

    target = create_heatmaps(Window(grid, np.array([100, 50]), token_size=5))
    source = create_heatmaps(Window(grid, np.array([103, 48]), token_size=6, is_flipped=True))
    # The target's peak is wrong, but its zero visibility gives all the weight to the source.
    target = target._replace(probabilities=target.probabilities[::-1], visibility=np.zeros(1))
    prediction = decode_heatmaps(average_heatmaps(target, source), target)
    np.testing.assert_allclose(prediction.keypoints, keypoints, atol=0.15)


def test_unlabeled_joint_has_no_position_loss():
    keypoints = np.array([[[2, 2], [np.nan, np.nan]]])
    visibility = np.array([[True, False]])
    grid = TokenGrid(columns=6, rows=6)
    logits = create_ideal_logits(grid, np.array([[2, 2], [2, 2]]))[None]
    unlabeled_joint_moved = create_ideal_logits(grid, np.array([[2, 2], [4, 3]]))[None]
    labeled_joint_moved = unlabeled_joint_moved[..., ::-1]
    compute_loss = jax.jit(lambda logits: compute_pose_loss(logits, keypoints, visibility))
    assert abs(compute_loss(unlabeled_joint_moved) - compute_loss(logits)) < 1e-3
    assert compute_loss(labeled_joint_moved) > compute_loss(unlabeled_joint_moved) + 1


def test_detection_targets_encode_each_box_and_ignore_crowds():
    boxes = np.array([[1, 1, 4, 2.0], [6, 3, 7, 6]])
    targets = create_detection_targets(boxes, np.array([[0, 5, 2, 7.0]]), DETECTION_GRID)
    is_peak = targets[..., 0] == 1
    centers = DETECTION_GRID.compute_cell_centers() + targets[..., 1:3]
    np.testing.assert_allclose(centers[is_peak], [[2.5, 1.5], [6.5, 4.5]])
    np.testing.assert_allclose(np.exp(targets[is_peak, 3:5]), [[3, 1], [1, 3]], rtol=1e-6)
    heatmap_weights = targets[..., 5]
    assert not heatmap_weights[5:, :2].any()
    assert heatmap_weights[:4].all()


@pytest.mark.parametrize(
    "boxes",
    [[[1, 1, 8, 6.0]], [[1.5, 1.6, 3.5, 3.2], [2.8, 2.7, 4.6, 4.7]]],
    ids=["one large", "two on neighboring tokens"],
)
def test_ideal_detection_output_decodes_to_each_box_once(boxes):
    output = create_detection_targets(np.array(boxes), np.empty((0, 4)), DETECTION_GRID)[..., :5]
    output[..., 0] = logit(output[..., 0].clip(1e-6, 0.99) * np.linspace(1, 0.9, 9))
    encoded_boxes, scores = decode_detections(output)
    centers = encoded_boxes[:, :2]
    half_sizes = np.exp(encoded_boxes[:, 2:]) / 2
    decoded_boxes = np.hstack([centers - half_sizes, centers + half_sizes])
    detections = suppress_overlapping_boxes(decoded_boxes, scores, threshold=0.1, max_count=9)
    np.testing.assert_allclose([detection.box for detection in detections], boxes, atol=0.01)


@pytest.mark.parametrize(
    ("threshold", "max_count", "expected_scores"), [(0.3, 9, [0.9, 0.5]), (0, 1, [0.9])]
)
def test_suppression_keeps_the_best_of_overlapping_boxes(threshold, max_count, expected_scores):
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [7, 0, 17, 10], [40, 0, 50, 10.0]])
    scores = np.array([0.6, 0.9, 0.5, 0.2])
    detections = suppress_overlapping_boxes(boxes, scores, threshold=threshold, max_count=max_count)
    assert [detection.score for detection in detections] == expected_scores
