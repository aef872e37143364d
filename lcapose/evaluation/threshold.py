"""Select a detector's score threshold from its misses and false positives on held-out data."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from lcapose.config.detection import ThresholdConfig
from lcapose.errors import InputError
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box, compute_iou
from lcapose.structures.storage import stored

logger = logging.getLogger(__name__)

_MIN_NEGATIVE_IMAGE_COUNT = 5  # fewer give no usable estimate of the false positive rate
_TARGET_RECALL = 0.98  # where negative images cannot determine the threshold
_SMOOTHING_WIDTH = 0.05  # in score units, so that no single image determines the threshold
_SCORE_RESOLUTION = 0.01

_MIN_MATCH_IOU = 0.3
_BOX_PADDING_FRACTION = 0.1  # of the longer side, since collinear joints have no area
_NEGLIGIBLE_FALSE_POSITIVE_RATE = 0.02  # lowering the rate further is not worth a miss
_LOW_SCORE_MARGIN = 0.5  # the threshold's limit, as a fraction of the lowest instance scores
MIN_PROBABILITY_THRESHOLD = 0.1
_MAX_PROBABILITY_THRESHOLD = 0.35
_MAX_RESCORED_THRESHOLD = 0.15


@dataclass(frozen=True)
class HeldOutScores:
    """A detector's probabilities on images that it was not trained on.

    Attributes:
        instance_scores: One per labeled instance; 0 if it was missed.
        unmatched_scores: One per labeled image: of the best detection that matches no label.
        false_positive_scores: One per negative image: of the best detection.
    """

    instance_scores: list[float] = stored("instance_scores")
    unmatched_scores: list[float] = stored("unmatched_scores")
    false_positive_scores: list[float] = stored("false_positive_scores")


def select_score_threshold(
    instance_scores: Sequence[float],
    false_positive_scores: Sequence[float],
    config: ThresholdConfig,
    is_held_out: bool = True,
) -> tuple[float, str]:
    """Return a threshold for unbounded scores, and a note for the user on its evidence.

    Args:
        instance_scores: The scores of the labeled instances that were detected.
        false_positive_scores: The best score in each negative image.
        config: The cost or the target rate of false positives.
        is_held_out: Whether `instance_scores` come from models not trained on those instances.

    Raises:
        InputError: `instance_scores` is empty.
    """
    if not len(instance_scores):
        raise InputError("the detector finds none of the training subjects; check the labels")
    positives = np.array(instance_scores)
    negatives = np.array(false_positive_scores)
    has_enough_negatives = len(negatives) >= _MIN_NEGATIVE_IMAGE_COUNT
    if not has_enough_negatives:
        threshold = _get_score_at_target_recall(positives) - _SMOOTHING_WIDTH
        if len(negatives):
            threshold = max(threshold, _minimize_cost(positives, negatives, config))
    elif config.false_positive_rate is None:
        threshold = _minimize_cost(positives, negatives, config)
    else:
        threshold = _get_threshold_for_rate(negatives, config.false_positive_rate)
    threshold = round(float(threshold), 2)

    population = "held-out subjects" if is_held_out else "training subjects"
    miss_count = (positives < threshold).sum()
    note = f"The threshold, {threshold}, rejects {miss_count} of {len(positives)} {population}"
    if len(negatives):
        false_positive_count = (negatives >= threshold).sum()
        note += f", and {false_positive_count} of {len(negatives)} negative images reach it"
    note += "."
    if is_held_out:
        note += " The held-out scores are biased low: each comes from a model of half the data."
    if not has_enough_negatives:
        note += f" With under {_MIN_NEGATIVE_IMAGE_COUNT} negative images, expect false positives."
        logger.warning("%s Set the data set's `negatives`.", note)
    return threshold, note


def select_probability_threshold(
    scores: HeldOutScores, config: ThresholdConfig, *, includes_pose_confidence: bool = False
) -> tuple[float, str]:
    """Return a threshold for probabilities, and a note for the user on its evidence.

    An unmatched detection may be an unlabeled subject, so those raise the threshold only while it
    stays well below the instances' scores, and only up to a limit that keeps recall on new scenes.
    Negative images can raise it further. The limit is lower with `includes_pose_confidence`: the
    pose head was trained on the held-out images, and is less confident of new poses.
    """
    positives = np.array(scores.instance_scores)
    unmatched = np.array(scores.unmatched_scores)
    negatives = np.array(scores.false_positive_scores)
    threshold = min(
        _minimize_cost(positives, unmatched, config),
        _LOW_SCORE_MARGIN * _get_score_at_target_recall(positives),
    )
    limit = _MAX_RESCORED_THRESHOLD if includes_pose_confidence else _MAX_PROBABILITY_THRESHOLD
    threshold = np.clip(threshold, MIN_PROBABILITY_THRESHOLD, limit)
    if len(negatives) >= _MIN_NEGATIVE_IMAGE_COUNT:
        if config.false_positive_rate is None:
            upper_limit = _get_threshold_for_rate(negatives, _NEGLIGIBLE_FALSE_POSITIVE_RATE)
            optimum = _minimize_cost(positives, negatives, config)
            threshold = max(threshold, min(optimum, upper_limit))
        else:
            threshold = _interpolate_threshold_for_rate(negatives, config.false_positive_rate)
    threshold = round(float(threshold), 2)

    note = (
        f"The threshold, {threshold}, was selected on {len(positives)} subjects that were held out "
        f"from the detection head, and rejects {(positives < threshold).sum()} of them. It admits "
        f"a detection that matches no label in {(unmatched >= threshold).sum()} of their "
        f"{len(unmatched)} images"
    )
    if len(negatives):
        note += f" and in {(negatives >= threshold).sum()} of {len(negatives)} negative images"
    return threshold, f"{note}."


def select_threshold_from_negatives(
    false_positive_scores: Sequence[float], config: ThresholdConfig
) -> tuple[float, str]:
    """Return a threshold for probabilities, and a note, where no instances were held out.

    Args:
        false_positive_scores: The best score in each negative image.
        config: The target rate of false positives; without one, a negligible rate is the target.
    """
    negatives = np.array(false_positive_scores)
    if len(negatives) < _MIN_NEGATIVE_IMAGE_COUNT:
        note = (
            f"The threshold, {_MAX_PROBABILITY_THRESHOLD}, is a default: calibration needs "
            f"{_MIN_NEGATIVE_IMAGE_COUNT} negative images, and has {len(negatives)}."
        )
        logger.warning("%s Set the data set's `negatives`.", note)
        return _MAX_PROBABILITY_THRESHOLD, note
    rate = config.false_positive_rate
    if rate is None:
        rate = _NEGLIGIBLE_FALSE_POSITIVE_RATE
    threshold = round(_interpolate_threshold_for_rate(negatives, rate), 2)
    return threshold, (
        f"The threshold, {threshold}, was selected on {len(negatives)} negative images, of which "
        f"{(negatives >= threshold).sum()} reach it."
    )


def collect_held_out_scores(
    images: Sequence[LabeledImage], detections: Iterable[list[tuple[np.ndarray, float]]]
) -> HeldOutScores:
    """Match detections greedily with the instances of `images`, and return their scores.

    Args:
        images: The ground truth.
        detections: For each image, pairs of a (4,) box and its score, by descending score.
    """
    scores = HeldOutScores([], [], [])
    for image, image_detections in zip(images, detections, strict=True):
        unmatched_boxes = [compute_bounding_box(instance.outline) for instance in image.instances]
        ignore_boxes = [] if image.ignore_boxes is None else list(image.ignore_boxes)
        best_unmatched_score = 0.0
        for box, score in image_detections:
            index = _find_matching_box(box, unmatched_boxes)
            if index is not None:
                scores.instance_scores.append(score)
                del unmatched_boxes[index]
            elif _find_matching_box(box, ignore_boxes) is None:
                best_unmatched_score = max(best_unmatched_score, score)
        scores.instance_scores.extend([0.0] * len(unmatched_boxes))
        if image.has_unlabeled_instances:
            continue
        if image.instances:
            scores.unmatched_scores.append(best_unmatched_score)
        else:
            scores.false_positive_scores.append(best_unmatched_score)
    return scores


def _find_matching_box(box: np.ndarray, true_boxes: list[np.ndarray]) -> int | None:
    """Return the index of the true box with the highest IoU, or None if that is too low."""
    boxes = np.array([box, *true_boxes])
    longer_sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    boxes += _BOX_PADDING_FRACTION * longer_sides * np.array([-1, -1, 1, 1])
    overlaps = compute_iou(boxes[0], boxes[1:])
    return int(overlaps.argmax()) if (overlaps > _MIN_MATCH_IOU).any() else None


def _get_score_at_target_recall(positives: np.ndarray) -> float:
    return np.quantile(positives, 1 - _TARGET_RECALL, method="lower")


def _get_threshold_for_rate(negatives: np.ndarray, false_positive_rate: float) -> float:
    """Return a threshold that new negative images reach at about `false_positive_rate`.

    A new score exceeds the k-th highest of n scores with probability k / (n + 1).
    """
    rank = np.clip(math.floor(false_positive_rate * (len(negatives) + 1)), 1, len(negatives))
    return float(np.sort(negatives)[-rank] + _SCORE_RESOLUTION)


def _interpolate_threshold_for_rate(negatives: np.ndarray, false_positive_rate: float) -> float:
    """Return `_get_threshold_for_rate` for probabilities, interpolated between ranks."""
    quantile = np.quantile(negatives, 1 - false_positive_rate, method="weibull")
    return float(max(quantile + _SCORE_RESOLUTION, MIN_PROBABILITY_THRESHOLD))


def _minimize_cost(positives: np.ndarray, negatives: np.ndarray, config: ThresholdConfig) -> float:
    """Return the threshold with the lowest smoothed miss rate plus weighted false positive rate."""
    scores = np.concatenate([positives, negatives])
    thresholds = np.arange(
        scores.min() - _SMOOTHING_WIDTH, scores.max() + _SMOOTHING_WIDTH, _SCORE_RESOLUTION
    )
    miss_rates = expit((thresholds[:, None] - positives) / _SMOOTHING_WIDTH).mean(axis=1)
    false_positive_rates = expit((negatives - thresholds[:, None]) / _SMOOTHING_WIDTH).mean(axis=1)
    costs = miss_rates + config.false_positive_cost * false_positive_rates
    return float(thresholds[costs.argmin()])
