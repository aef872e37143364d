"""From a person's box to their keypoints, with a second pass for an uncertain pose."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import (
    HEATMAP_STRIDE,
    PADDING_VALUE,
    POSE_BOX_PADDING,
    POSE_INPUT_SIZE,
)
from lcapose.engines.network.compact.networks import PoseNetworks
from lcapose.engines.network.compact.onnx_graph import InferenceNetwork
from lcapose.engines.network.compact.torso import compute_torso_frame
from lcapose.structures.geometry import compute_bounding_box, create_rotation_matrix

MIN_VISIBLE_CONFIDENCE = 0.2  # a joint below this does not determine a crop

_PEAK_RADIUS = 3  # heatmap cells around the maximum, over which a joint's position is averaged
_PEAK_OFFSETS = np.arange(-_PEAK_RADIUS, _PEAK_RADIUS + 1)
_SECOND_PASS_QUALITIES = (0.09, 0.52)  # a better pose needs no second pass; a worse is no person
_MIN_UPRIGHT_ROTATION = 50  # degrees of the torso, beyond which the second crop is rotated
_BOX_PER_KEYPOINT_EXTENT = 1.15
_SECOND_BOX_SCALE = 1.05  # at least, since hidden joints can lie outside the visible ones


class Pose(NamedTuple):
    """One person's keypoints.

    Attributes:
        box: Shape (4,); the left, top, right and bottom of the box that was cropped.
        detection_score: The detector's contribution to `score`, from 0 to 1.
        keypoints: Shape (joint_count, 2), in image pixels.
        confidence: Shape (joint_count,); the probability that a joint is visible and close by.
    """

    box: np.ndarray
    detection_score: float
    keypoints: np.ndarray
    confidence: np.ndarray

    @property
    def score(self) -> float:
        """The person's final score, from 0 to 1."""
        return self.detection_score * compute_quality(self.confidence)


def compute_quality(confidence: np.ndarray) -> float:
    """Return the squared mean confidence of the visible joints, reduced if there are few."""
    return float(confidence @ confidence / (confidence.sum() + 1)) ** 2


def fit_box(
    box: np.ndarray, keypoints: np.ndarray, confidence: np.ndarray, min_scale: float
) -> np.ndarray:
    """Return a box around the visible `keypoints`, at least `min_scale` times `box`'s size."""
    visible = keypoints[confidence > MIN_VISIBLE_CONFIDENCE]
    if len(visible) < 2:
        return box
    start, end = compute_bounding_box(visible).reshape(2, 2)
    tight_sides = _BOX_PER_KEYPOINT_EXTENT * (end - start)
    sides = np.maximum(tight_sides, min_scale * (box[2:] - box[:2]))
    slack = (sides - tight_sides) / 2
    center = np.clip((box[:2] + box[2:]) / 2, (start + end) / 2 - slack, (start + end) / 2 + slack)
    return np.concatenate([center - sides / 2, center + sides / 2])


class _Heatmaps(NamedTuple):
    """The result of one pass.

    Attributes:
        to_image: Shape (2, 3); the affine map from crop pixels to image pixels.
        probabilities: Shape (joint_count, rows, columns); each heatmap sums to 1.
        visibility: Shape (joint_count,).
    """

    to_image: np.ndarray
    probabilities: np.ndarray
    visibility: np.ndarray


class KeypointPredictor:
    """Runs the pose network. With `exhaustive`, every pose gets the second pass."""

    def __init__(self, networks: PoseNetworks, *, exhaustive: bool) -> None:
        self._skeleton = networks.skeleton
        run_network = partial(architecture.run_pose_network, joint_count=self._skeleton.joint_count)
        self._network = InferenceNetwork(networks.pose, run_network)
        self._exhaustive = exhaustive

    def predict_pose(
        self, image: ImagePyramid, box: np.ndarray, detection_score: float, threads: int = 1
    ) -> Pose:
        """Predict the pose of the person in `box`: left, top, right and bottom in pixels.

        The second pass sees a flipped crop around the first pose, rotated so that the person is
        upright if they are far from it. Its heatmaps are averaged with those of the first.
        """
        first = self._predict_heatmaps(image, _create_crop_transform(box), threads)
        pose = Pose(box, detection_score, *_decode_heatmaps(first))
        rotation = self._estimate_rotation(pose)
        min_quality, max_quality = _SECOND_PASS_QUALITIES
        is_uncertain = min_quality < compute_quality(pose.confidence) < max_quality
        if not (self._exhaustive or is_uncertain or rotation):
            return pose

        to_upright = create_rotation_matrix(rotation)
        upright_box = compute_bounding_box(_get_inscribed_ellipse(box) @ to_upright)
        upright_box = fit_box(
            upright_box, pose.keypoints @ to_upright, pose.confidence, _SECOND_BOX_SCALE
        )
        to_image = to_upright @ _create_crop_transform(upright_box, is_flipped=True)
        second = self._predict_heatmaps(image, to_image, threads)
        return Pose(box, detection_score, *_decode_heatmaps(_average_heatmaps(second, first)))

    def _estimate_rotation(self, pose: Pose) -> float:
        """Return the torso's clockwise angle in degrees, or 0 if it is about upright or unknown."""
        is_visible = pose.confidence > MIN_VISIBLE_CONFIDENCE
        if is_visible.mean() < 0.5:
            return 0
        down = compute_torso_frame(pose.keypoints, is_visible, self._skeleton.joint_names).down
        angle = float(np.degrees(np.arctan2(-down[0], down[1])))
        return angle if abs(angle) > _MIN_UPRIGHT_ROTATION else 0

    def _predict_heatmaps(
        self, image: ImagePyramid, to_image: np.ndarray, threads: int
    ) -> _Heatmaps:
        """Run the network on the crop that `to_image` defines."""
        width, height = POSE_INPUT_SIZE.tolist()
        pixels = image.warp_affine(to_image, width, height, border_value=PADDING_VALUE)
        logits = architecture.decode_heatmap_logits(self._network.run(pixels, threads))[0]
        is_flipped = np.linalg.det(to_image[:, :2]) < 0
        joint_order = self._skeleton.mirror_indices if is_flipped else slice(None)
        odds = np.exp(np.ascontiguousarray(logits.transpose(2, 0, 1)[joint_order]).clip(-60, 60))
        totals = odds.sum(axis=(1, 2))
        return _Heatmaps(to_image, odds / totals[:, None, None], totals / (1 + totals))


def _get_inscribed_ellipse(box: np.ndarray) -> np.ndarray:
    """Return eight points, of shape (8, 2), on the ellipse that touches the sides of `box`."""
    angles = np.arange(8) * np.pi / 4
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    return (box[:2] + box[2:] + (box[2:] - box[:2]) * directions) / 2


def _create_crop_transform(box: np.ndarray, is_flipped: bool = False) -> np.ndarray:
    """Return the (2, 3) affine map from the pose network's input pixels to those of `box`."""
    scale = POSE_BOX_PADDING * (np.maximum(box[2:] - box[:2], 1) / POSE_INPUT_SIZE).max()
    steps = np.array([-scale if is_flipped else scale, scale])
    return np.column_stack([np.diag(steps), (box[:2] + box[2:] - steps * POSE_INPUT_SIZE) / 2])


def _average_heatmaps(target: _Heatmaps, other: _Heatmaps) -> _Heatmaps:
    """Average two passes on the cells of `target`, weighting each by a joint's visibility."""

    def get_cell_transform(heatmaps: _Heatmaps) -> np.ndarray:
        """Return the (3, 3) map from cell indices to image pixels."""
        to_crop = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1 / HEATMAP_STRIDE]]) * HEATMAP_STRIDE
        return np.vstack([heatmaps.to_image, (0, 0, 1)]) @ to_crop

    to_other = np.linalg.solve(get_cell_transform(other), get_cell_transform(target))[:2]
    size = target.probabilities.shape[:0:-1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    resampled = np.array(
        [cv2.warpAffine(p, to_other, size, flags=flags) for p in other.probabilities]
    )
    weights = (target.visibility + 0.01) / (target.visibility + other.visibility + 0.02)
    other_weights = (1 - weights) * float(abs(np.linalg.det(to_other[:, :2])))
    probabilities = weights[:, None, None] * target.probabilities
    probabilities += other_weights[:, None, None] * resampled
    return _Heatmaps(target.to_image, probabilities, (target.visibility + other.visibility) / 2)


def _decode_heatmaps(heatmaps: _Heatmaps) -> tuple[np.ndarray, np.ndarray]:
    """Return the keypoints, as the mean position around each maximum, and their confidence."""
    joint_count, row_count, column_count = heatmaps.probabilities.shape
    peak_indices = heatmaps.probabilities.reshape(joint_count, -1).argmax(axis=1)
    rows = (peak_indices // column_count)[:, None, None] + _PEAK_OFFSETS[:, None]
    columns = (peak_indices % column_count)[:, None, None] + _PEAK_OFFSETS
    is_inside = (rows >= 0) & (rows < row_count) & (columns >= 0) & (columns < column_count)
    joints = np.arange(joint_count)[:, None, None]
    windows = heatmaps.probabilities[joints, rows % row_count, columns % column_count] * is_inside
    masses = windows.sum(axis=(1, 2), dtype=float)
    sums = np.column_stack(
        [(windows * columns).sum(axis=(1, 2)), (windows * rows).sum(axis=(1, 2))]
    )
    crop_points = (sums / masses[:, None] + 0.5) * HEATMAP_STRIDE
    keypoints = crop_points @ heatmaps.to_image[:, :2].T + heatmaps.to_image[:, 2]
    return keypoints, (masses * heatmaps.visibility).clip(0, 1)
