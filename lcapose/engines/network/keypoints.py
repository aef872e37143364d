"""Predict the keypoints of the subject in a box, with the pose head and the refinement head."""

from typing import NamedTuple

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network import heads
from lcapose.engines.network.backbone import Backbone
from lcapose.engines.network.heads import CELLS_PER_TOKEN, HEATMAP_SIGMA, REFINEMENT_PATCH_SIZE
from lcapose.engines.network.layers import Layers, compute_softmax
from lcapose.engines.network.network import Network
from lcapose.engines.network.transforms import PATCH_SIZE, TokenGrid, Window
from lcapose.structures.geometry import compute_bounding_box

_MEAN_SHIFT_SIGMA = 1.6  # in heatmap cells
_MEAN_SHIFT_ITERATIONS = 3
_MIN_CROP_VISIBILITY = 0.2  # only joints above this visibility determine the second crop
_MIN_CROP_RATIO = 0.8  # the second crop's sides divided by the first's
# This fraction of the joints is counted as visible with zero confidence, so that a few confident
# joints alone never give a high mean confidence.
_PRIOR_JOINT_FRACTION = 0.05


class Heatmaps(NamedTuple):
    """The result of one forward pass on a crop.

    Attributes:
        window: The crop.
        tokens: Shape (rows, columns, channels); the backbone's output.
        probabilities: Shape (2 * rows, 2 * columns, joint_count); each joint's distribution.
        visibility: Shape (joint_count,); the probability that each joint is visible.
    """

    window: Window
    tokens: np.ndarray
    probabilities: np.ndarray
    visibility: np.ndarray


class KeypointPrediction(NamedTuple):
    """A subject's pose according to the heatmaps, before refinement.

    Attributes:
        keypoints: Shape (joint_count, 2), in image pixels.
        confidence: Shape (joint_count,), from 0 to 1.
        mean_confidence: The mean of `confidence`, weighted by visibility.
        first_pass: The first forward pass, whose crop is never flipped.
    """

    keypoints: np.ndarray
    confidence: np.ndarray
    mean_confidence: float
    first_pass: Heatmaps


def predict_keypoints(
    network: Network,
    backbone: Backbone,
    image: ImagePyramid,
    box: np.ndarray,
    exhaustive: bool = False,
) -> KeypointPrediction:
    """Predict the keypoints of the subject in `box`, in one or two forward passes.

    The second pass crops around the first pass's keypoints, flipped if the network was trained
    with flips. The heatmaps of both passes are averaged.

    Args:
        network: The heads and their settings.
        backbone: The backbone for `network.blocks`.
        image: The image that shows the subject.
        box: Shape (4,); left, top, right and bottom in pixels.
        exhaustive: If true, `network.early_exit_confidence` is ignored.
    """

    def run_forward_pass(points: np.ndarray, is_flipped: bool) -> Heatmaps:
        window = network.geometry.create_crop_window(points, is_flipped=is_flipped)
        tokens = backbone.compute_tokens(window.extract_pixels(image))
        return compute_heatmaps(network, window, tokens)

    corners = box.reshape(2, 2)
    first_pass = run_forward_pass(corners, is_flipped=False)
    prediction = decode_heatmaps(first_pass, first_pass)
    exits_early = not exhaustive and prediction.mean_confidence > network.early_exit_confidence
    if network.pass_count == 1 or exits_early:
        return prediction
    visible_keypoints = prediction.keypoints[first_pass.visibility > _MIN_CROP_VISIBILITY]
    second_corners = _compute_second_crop(corners, visible_keypoints)
    second_pass = run_forward_pass(second_corners, is_flipped=network.mirror_augmented)
    return decode_heatmaps(average_heatmaps(second_pass, first_pass), first_pass)


def _compute_second_crop(corners: np.ndarray, visible_keypoints: np.ndarray) -> np.ndarray:
    """Return the (2, 2) corners of the visible keypoints' box.

    It is not much smaller than the first box `corners`, since other joints may be occluded.
    """
    if len(visible_keypoints) < 2:
        return corners
    low, high = compute_bounding_box(visible_keypoints).reshape(2, 2)
    half_size = np.maximum(high - low, _MIN_CROP_RATIO * (corners[1] - corners[0])) / 2
    return (low + high) / 2 + np.array([-half_size, half_size])


def compute_heatmaps(network: Network, window: Window, tokens: np.ndarray) -> Heatmaps:
    """Run the pose head on the `tokens` of `window`, of shape (rows, columns, channels).

    For a flipped window, left and right joints are swapped back if the network knows them.
    """
    head = network.pose_head
    layers = Layers(head.weights)
    logits = heads.run_pose_head(layers, tokens[None], network.heatmap_count, head.is_large)[0]
    if window.is_flipped and network.mirror_augmented:
        logits = logits[..., network.skeleton.mirror_indices]
    return Heatmaps(window, tokens, *normalize_heatmaps(logits))


def normalize_heatmaps(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert the pose head's `logits`, of shape (height, width, joint_count), to probabilities.

    Returns:
        The softmax over the cells of each heatmap, with the shape of `logits`; and each joint's
        visibility, of shape (joint_count,), which is the sigmoid of its heatmap's log-sum-exp.
    """
    peak_logits = logits.max((0, 1))
    odds = np.exp(logits - peak_logits)
    total_odds = odds.sum((0, 1))
    visibility = 1 / (1 + np.exp(-peak_logits.clip(-50, 50)) / total_odds)
    return odds / total_odds, visibility


def find_heatmap_peaks(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Locate the mode of each heatmap with sub-cell accuracy, by mean shift from its maximum.

    Args:
        probabilities: Shape (height, width, joint_count); each heatmap sums to 1.

    Returns:
        The modes in cells, of shape (joint_count, 2); and their sharpness from 0 to 1, of shape
        (joint_count,): the histogram intersection of each heatmap with an ideal one at its mode.
    """
    height, width = probabilities.shape[:2]
    cells = TokenGrid(columns=width, rows=height).compute_cell_centers().reshape(-1, 2)
    flattened = probabilities.reshape(len(cells), -1).T

    def create_gaussians(means: np.ndarray, sigma: float) -> np.ndarray:
        along_x = np.exp(-0.5 * ((np.arange(width) + 0.5 - means[:, [0]]) / sigma) ** 2)
        along_y = np.exp(-0.5 * ((np.arange(height) + 0.5 - means[:, [1]]) / sigma) ** 2)
        return (along_y[:, :, None] * along_x[:, None]).reshape(flattened.shape)

    peaks = cells[flattened.argmax(1)]
    for _ in range(_MEAN_SHIFT_ITERATIONS):
        weights = flattened * create_gaussians(peaks, _MEAN_SHIFT_SIGMA)
        peaks = weights @ cells / weights.sum(1, keepdims=True)
    ideal = create_gaussians(peaks, HEATMAP_SIGMA)
    sharpness = np.minimum(flattened, ideal / ideal.sum(1, keepdims=True)).sum(1)
    return peaks, sharpness


def decode_heatmaps(heatmaps: Heatmaps, first_pass: Heatmaps) -> KeypointPrediction:
    """Return the keypoints of `heatmaps`, whose confidence is visibility times peak sharpness.

    `first_pass` is only stored in the result.
    """
    peaks, sharpness = find_heatmap_peaks(heatmaps.probabilities)
    visibility = heatmaps.visibility
    confidence = (visibility * sharpness).astype(float).clip(0, 1)
    total_weight = visibility.sum() + _PRIOR_JOINT_FRACTION * len(peaks)
    mean_confidence = float(visibility @ confidence / total_weight)
    keypoints = heatmaps.window.to_image(peaks / CELLS_PER_TOKEN)
    return KeypointPrediction(keypoints, confidence, mean_confidence, first_pass)


def average_heatmaps(target: Heatmaps, source: Heatmaps) -> Heatmaps:
    """Average two passes on the cells of `target`, weighting each joint by its visibility.

    Both windows must have the same angle, because each axis is resampled separately.
    """
    cells = target.window.grid.compute_cell_centers(CELLS_PER_TOKEN)
    source_cells = CELLS_PER_TOKEN * source.window.to_grid(target.window.to_image(cells)) - 0.5

    def create_interpolation_matrix(positions: np.ndarray) -> np.ndarray:
        distances = np.abs(positions[:, None] - np.arange(len(positions)))
        return np.maximum(1 - distances, 0).astype(np.float32)

    along_x = create_interpolation_matrix(source_cells[0, :, 0])
    along_y = create_interpolation_matrix(source_cells[:, 0, 1])
    resampled = along_x @ np.tensordot(along_y, source.probabilities, 1)
    resampled *= (target.window.token_size / source.window.token_size) ** 2
    weight = (target.visibility + 0.01) / (target.visibility + source.visibility + 0.02)
    return target._replace(
        probabilities=weight * target.probabilities + (1 - weight) * resampled,
        visibility=(source.visibility + target.visibility) / 2,
    )


def refine_keypoints(
    network: Network, image: ImagePyramid, window: Window, keypoints: np.ndarray
) -> np.ndarray:
    """Correct `keypoints` with the refinement head, if the network has one.

    Each result is the posterior mean under the head's likelihood and a Gaussian prior that is
    centered on the input keypoint.

    Args:
        network: The heads and their settings.
        image: The image that shows the subject.
        window: The subject's crop, which sets the scale and orientation of the patches.
        keypoints: Shape (joint_count, 2), in pixels.

    Returns:
        Shape (joint_count, 2), in pixels.
    """
    if network.refinement_head is None:
        return keypoints
    size = REFINEMENT_PATCH_SIZE
    joint_count = len(keypoints)
    patches = window.extract_patches(image, keypoints, size)
    layers = Layers(network.refinement_head.weights)
    log_likelihood = heads.run_refinement_head(layers, patches, np.arange(joint_count), joint_count)
    offsets = TokenGrid(columns=size, rows=size).compute_cell_centers().reshape(-1, 2) - size / 2
    log_prior = -0.5 * (offsets**2).sum(1) / network.refinement_prior_sigma**2
    posterior = compute_softmax(log_likelihood.reshape(joint_count, -1) + log_prior)
    return keypoints + posterior @ offsets @ window.axes.T / PATCH_SIZE
