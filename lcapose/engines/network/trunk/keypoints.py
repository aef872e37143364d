"""Predict a subject's keypoints, cropping again until the crop fits the pose."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.keypoints import (
    Heatmaps,
    KeypointPrediction,
    average_heatmaps,
    compute_heatmaps,
    decode_heatmaps,
    refine_keypoints,
)
from lcapose.engines.network.network import Network
from lcapose.engines.network.transforms import Window
from lcapose.engines.network.trunk.alignment import estimate_angle
from lcapose.engines.network.trunk.backbone import TRUNK_PATCH_SIZE, load_trunk
from lcapose.structures.geometry import compute_bounding_box, compute_extent, compute_norm

_MIN_CROP_CONFIDENCE = 0.1  # a joint below this does not determine a crop
_MIN_CROP_RATIO = 0.8  # a crop's side divided by that of the crop before it
_MAX_RECROP_COUNT = 3

# A crop fits a pose if it differs from the pose's own crop by less than these.
_MAX_SCALE_ERROR = 0.2  # octaves
_MAX_CENTER_ERROR = 0.07  # of the crop's side
_MAX_ANGLE_ERROR = 20  # degrees

# From one video frame to the next. Beyond these limits, a wider crop is tried.
_MAX_STEP = 0.15  # of the subject's size
_MIN_CONFIDENCE_RATIO = 0.85  # of the sum over its joints
_WIDE_CROP_RATIO = 1.35

_MIN_MIRRORED_PROBABILITY = 0.8  # at which the flipped crop is tried
_MAX_AMBIGUOUS_SHARPNESS = 0.55  # in a video, a visible joint below this starts the second pass
_PRIOR_JOINT_FRACTION = 0.1  # of the joints, which `compute_quality` counts with zero confidence


class TrunkPose(NamedTuple):
    """One subject's keypoints.

    Attributes:
        box: Shape (4,); the left, top, right and bottom of the visible keypoints.
        detection_score: The detection head's contribution to `score`, from 0 to 1.
        keypoints: Shape (joint_count, 2), in image pixels.
        confidence: Shape (joint_count,), from 0 to 1.
        is_mirrored: Whether the subject faces the other way than in all training images, so that
            its crop was flipped. Its left and right joints may then be exchanged.
    """

    box: np.ndarray
    detection_score: float
    keypoints: np.ndarray
    confidence: np.ndarray
    is_mirrored: bool = False

    @property
    def score(self) -> float:
        """The subject's final score, from 0 to 1."""
        return self.detection_score * compute_quality(self.confidence)


def compute_quality(confidence: np.ndarray) -> float:
    """Return the mean confidence of the visible joints, reduced if there are few."""
    total_weight = confidence.sum() + _PRIOR_JOINT_FRACTION * len(confidence)
    return float(confidence @ confidence / total_weight)


def measure_box_offset(box: np.ndarray, reference: np.ndarray) -> float:
    """Return the distance between the centers of two boxes, in longer sides of `reference`."""
    distance = compute_norm((box - reference).reshape(2, 2).mean(axis=0))
    return float(distance / max(compute_extent(reference.reshape(2, 2)), 1))


class _Pass(NamedTuple):
    """The result of one forward pass. `mirrored_probability` refers to its crop."""

    heatmaps: Heatmaps
    prediction: KeypointPrediction
    mirrored_probability: float


class TrunkPredictor:
    """Runs the pose head and the refinement head of `network`.

    Args:
        network: A network on the compact backbone.
        exhaustive: If true, the second pass is never skipped.
    """

    def __init__(self, network: Network, *, exhaustive: bool) -> None:
        self._network = network
        self._trunk = load_trunk()
        self._exhaustive = exhaustive

    def predict_pose(
        self, image: ImagePyramid, box: np.ndarray, detection_score: float, *, is_video: bool
    ) -> TrunkPose:
        """Predict the pose of the subject in `box`: left, top, right and bottom in pixels.

        With `is_video`, only an ambiguous pose gets the second pass.
        """
        window = self._network.geometry.create_crop_window(box.reshape(2, 2))
        return self._predict_from_window(image, window, box, detection_score, is_video)

    def follow_pose(self, image: ImagePyramid, pose: TrunkPose) -> TrunkPose:
        """Predict the pose of the subject that has `pose` in a neighboring video frame.

        A subject that jumped or lost joints may have been cut off by the crop. It is then measured
        again from a wider one, and the pose with the greater total confidence is returned.
        """
        window = self._fit_window(pose.keypoints, pose.confidence)
        window = window or self._network.geometry.create_crop_window(pose.box.reshape(2, 2))
        window = replace(window, is_flipped=pose.is_mirrored)
        predict = partial(
            self._predict_from_window,
            image,
            box=pose.box,
            detection_score=pose.detection_score,
            is_video=True,
        )
        followed = predict(window)
        has_jumped = measure_box_offset(followed.box, pose.box) > _MAX_STEP
        if (
            not has_jumped
            and followed.confidence.sum() > _MIN_CONFIDENCE_RATIO * pose.confidence.sum()
        ):
            return followed
        center = followed.box.reshape(2, 2).mean(axis=0)
        wide_window = replace(
            window, center=center, token_size=_WIDE_CROP_RATIO * window.token_size
        )
        return max(followed, predict(wide_window), key=lambda result: result.confidence.sum())

    def _predict_from_window(
        self,
        image: ImagePyramid,
        window: Window,
        box: np.ndarray,
        detection_score: float,
        is_video: bool,
    ) -> TrunkPose:
        """Predict a pose, starting at `window`. One with no visible joints keeps `box`."""
        result = self._run_pass(image, window)
        if result.mirrored_probability > _MIN_MIRRORED_PROBABILITY:
            flipped = self._run_pass(image, replace(window, is_flipped=not window.is_flipped))
            if flipped.mirrored_probability < 1 - _MIN_MIRRORED_PROBABILITY:
                result = flipped
        window = self._get_next_window(result)
        for _ in range(_MAX_RECROP_COUNT):
            if _is_similar_window(window, result.heatmaps.window):
                break
            result = self._run_pass(image, window)
            window = self._get_next_window(result)

        prediction = result.prediction
        if self._needs_second_pass(result, is_video):
            # Heatmaps are averaged only between crops of one angle.
            second_window = replace(
                window,
                angle=result.heatmaps.window.angle,
                is_flipped=window.is_flipped or self._network.mirror_augmented,
            )
            second = self._run_pass(image, second_window)
            averaged = average_heatmaps(second.heatmaps, result.heatmaps)
            prediction = decode_heatmaps(averaged, result.heatmaps)
        keypoints = refine_keypoints(self._network, image, window, prediction.keypoints)
        confidence = prediction.confidence * (1 - result.mirrored_probability)
        visible_keypoints = keypoints[confidence > _MIN_CROP_CONFIDENCE]
        if len(visible_keypoints) >= 2:
            box = compute_bounding_box(visible_keypoints)
        return TrunkPose(box, detection_score, keypoints, confidence, window.is_flipped)

    def _run_pass(self, image: ImagePyramid, window: Window) -> _Pass:
        tokens = self._trunk.compute_crop_tokens(window.extract_pixels(image, TRUNK_PATCH_SIZE))
        heatmaps = compute_heatmaps(self._network, window, tokens.astype(np.float32))
        mirrored_probability = 0.0
        if self._network.detects_mirroring:
            mirrored_probability = float(heatmaps.visibility[-1])
            heatmaps = heatmaps._replace(
                probabilities=heatmaps.probabilities[..., :-1], visibility=heatmaps.visibility[:-1]
            )
        return _Pass(heatmaps, decode_heatmaps(heatmaps, heatmaps), mirrored_probability)

    def _needs_second_pass(self, result: _Pass, is_video: bool) -> bool:
        if self._network.pass_count == 1:
            return False
        if self._exhaustive:
            return True
        if result.prediction.mean_confidence > self._network.early_exit_confidence:
            return False
        visibility = result.heatmaps.visibility
        is_ambiguous = result.prediction.confidence < _MAX_AMBIGUOUS_SHARPNESS * visibility
        return not is_video or bool((is_ambiguous & (visibility > 0.5)).any())

    def _fit_window(self, keypoints: np.ndarray, confidence: np.ndarray) -> Window | None:
        """Return the crop that training uses for a pose, or None if too little is visible."""
        visible_keypoints = keypoints[confidence > _MIN_CROP_CONFIDENCE]
        if len(visible_keypoints) < 2:
            return None
        mean_pose = self._network.mean_pose
        angle = 0 if mean_pose is None else estimate_angle(mean_pose, keypoints, confidence)
        return self._network.geometry.create_crop_window(visible_keypoints, angle)

    def _get_next_window(self, result: _Pass) -> Window:
        """Return the crop for the pose of `result`, at most a little smaller than its crop."""
        previous = result.heatmaps.window
        window = self._fit_window(result.prediction.keypoints, result.prediction.confidence)
        if window is None:
            return previous
        token_size = max(window.token_size, _MIN_CROP_RATIO * previous.token_size)
        return replace(window, token_size=token_size, is_flipped=previous.is_flipped)


def _is_similar_window(window: Window, other: Window) -> bool:
    center_errors = np.abs(window.to_grid(other.center) / window.grid.size - 0.5)
    return bool(
        abs(np.log2(window.token_size / other.token_size)) < _MAX_SCALE_ERROR
        and center_errors.max() < _MAX_CENTER_ERROR
        and abs((window.angle - other.angle + 180) % 360 - 180) < _MAX_ANGLE_ERROR
    )
