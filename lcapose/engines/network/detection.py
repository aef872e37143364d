"""Detect the subjects in an image: boxes from the detection head, then a pose for each box."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network import heads
from lcapose.engines.network.backbone import Backbone
from lcapose.engines.network.keypoints import KeypointPrediction, predict_keypoints
from lcapose.engines.network.layers import Head, Layers
from lcapose.engines.network.network import Network
from lcapose.engines.network.suppression import (
    ScoredBox,
    select_best_poses,
    suppress_overlapping_boxes,
)
from lcapose.engines.network.transforms import TokenGrid, Window
from lcapose.structures.geometry import compute_extent, compute_norm

MIN_PEAK_SCORE = 0.03  # lower peaks are discarded, whatever the threshold

# Decoding the detection head's output.
_VOTE_RADIUS_FRACTION = 0.35  # of a subject's size: closer centers belong to the same subject
_MIN_VOTE_RADIUS = 0.7  # tokens
_MAX_CENTER_OFFSET = 0.75  # tokens: a token with a smaller offset holds its subject's center

# Deciding whether to search at a finer resolution.
_SMALL_SUBJECT_TOKENS = 7  # along a box's longer side
_CONFIDENT_SCORE = 0.5


class DetectedPose(NamedTuple):
    """A detected subject: its box, its final score and its unrefined pose."""

    box: np.ndarray
    score: float
    prediction: KeypointPrediction

    @property
    def keypoints(self) -> np.ndarray:
        """Shape (joint_count, 2), in pixels."""
        return self.prediction.keypoints

    @property
    def confidence(self) -> np.ndarray:
        """Shape (joint_count,), from 0 to 1."""
        return self.prediction.confidence


def detect_subjects(
    network: Network,
    backbone: Backbone,
    image: ImagePyramid,
    *,
    threshold: float,
    max_detections: int,
    min_size_fraction: float | None = None,
    exhaustive: bool = False,
    threads: int = 1,
) -> list[DetectedPose]:
    """Detect subjects and predict their poses.

    Args:
        network: The heads and their settings.
        backbone: The backbone for `network.blocks`.
        image: The image to search.
        threshold: The minimum final score.
        max_detections: The maximum number of results.
        min_size_fraction: The smallest subject to detect, as a fraction of the image's shorter
            side, or None for that of training.
        exhaustive: Search at every resolution, and never skip a second pose pass.
        threads: The number of threads to use.

    Returns:
        The subjects in descending order of score, without duplicates.
    """

    def predict_pose(backbone: Backbone, proposal: ScoredBox) -> DetectedPose:
        prediction = predict_keypoints(network, backbone, image, proposal.box, exhaustive)
        score = proposal.score * prediction.mean_confidence if network.rescore else proposal.score
        return DetectedPose(proposal.box, score, prediction)

    boxes, scores = propose_boxes(
        network,
        backbone,
        image,
        min_size_fraction=min_size_fraction,
        use_fine_windows=True if exhaustive else None,
        threads=threads,
    )
    return select_best_poses(
        suppress_overlapping_boxes(boxes, scores, threshold=threshold, max_count=len(boxes)),
        lambda proposals: backbone.map_items(predict_pose, proposals, threads),
        threshold=threshold,
        max_detections=max_detections,
    )


def propose_boxes(
    network: Network,
    backbone: Backbone,
    image: ImagePyramid,
    *,
    min_size_fraction: float | None = None,
    use_fine_windows: bool | None = None,
    threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Run the detection head at one or more resolutions, without non-maximum suppression.

    Args:
        network: The heads and their settings.
        backbone: The backbone for `network.blocks`.
        image: The image to search.
        min_size_fraction: See `detect_subjects`.
        use_fine_windows: Whether to search the optional finer resolutions. If None, the search
            continues while a level has a small box. A level without a confident box also
            continues it, though never to the finest resolution.
        threads: The number of threads to use.

    Returns:
        The boxes in pixels, of shape (n, 4), and their scores, of shape (n,).
    """

    def search_window(backbone: Backbone, window: Window) -> tuple[np.ndarray, np.ndarray]:
        return _search_window(network.detection_head, backbone, image, window)

    windows, fine_windows = network.geometry.create_detection_windows(
        image.width, image.height, min_size_fraction
    )
    if use_fine_windows:
        windows += fine_windows
    levels = backbone.map_items(search_window, windows, threads)
    if use_fine_windows is None:
        for previous_window, window in pairwise([windows[-1], *fine_windows]):
            boxes, scores = levels[-1]
            small_size = _SMALL_SUBJECT_TOKENS * previous_window.token_size
            has_small_box = (compute_extent(boxes.reshape(-1, 2, 2)) < small_size).any()
            has_confident_box = (scores > _CONFIDENT_SCORE).any()
            if not has_small_box and (has_confident_box or window is fine_windows[-1]):
                break
            levels += backbone.map_items(search_window, [window], threads)
    level_boxes, level_scores = zip(*levels, strict=True)
    return np.concatenate(level_boxes), np.concatenate(level_scores)


def _search_window(
    head: Head, backbone: Backbone, image: ImagePyramid, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 4) boxes in pixels that `head` detects in `window`, and their scores."""
    return decode_window_boxes(head, window, backbone.compute_tokens(window.extract_pixels(image)))


def decode_window_boxes(
    head: Head, window: Window, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run `head` on the `tokens` of `window`; return (n, 4) boxes in pixels and their scores."""
    output = heads.run_detection_head(Layers(head.weights), tokens[None], head.is_large)[0]
    encoded_boxes, scores = decode_detections(output)
    centers = window.to_image(encoded_boxes[:, :2])
    half_sizes = window.token_size * np.exp(encoded_boxes[:, 2:]) / 2
    return np.hstack([centers - half_sizes, centers + half_sizes]), scores


def decode_detections(output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the peaks of the center heatmap, and average each peak's box with its neighbors'.

    A neighbor that predicts a different center sees another subject. It gets a box of its own,
    even beside a higher peak, if that center is close to its token.

    Args:
        output: Shape (rows, columns, 5); the detection head's output for one image.

    Returns:
        The boxes, of shape (n, 4), as center x, center y, log width and log height in tokens; and
        their scores, of shape (n,).
    """
    heatmap = 1 / (1 + np.exp(-output[..., 0].clip(-30, 30)))
    offsets = output[..., 1:3]
    rows, columns = heatmap.shape
    centers = TokenGrid(columns=columns, rows=rows).compute_cell_centers() + offsets
    token_boxes = np.dstack([centers, output[..., 3:].clip(-5, 5)])
    boxes = []
    scores = []
    for row, column in np.argwhere(heatmap >= MIN_PEAK_SCORE):
        neighborhood = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        neighbor_boxes = token_boxes[neighborhood]
        neighbor_scores = heatmap[neighborhood]
        box = token_boxes[row, column]
        vote_radius = max(_VOTE_RADIUS_FRACTION * np.exp(box[2:].max()), _MIN_VOTE_RADIUS)
        is_same_subject = compute_norm(neighbor_boxes[..., :2] - box[:2]) < vote_radius
        is_off_center = np.abs(offsets[row, column]).max() > _MAX_CENTER_OFFSET
        if heatmap[row, column] >= neighbor_scores[is_same_subject | is_off_center].max():
            vote_weights = neighbor_scores[is_same_subject] ** 2
            boxes.append(np.average(neighbor_boxes[is_same_subject], axis=0, weights=vote_weights))
            scores.append(heatmap[row, column])
    return np.reshape(boxes, (-1, 4)), np.array(scores)
