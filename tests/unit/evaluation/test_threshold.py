import numpy as np
import pytest
from scipy.stats import norm

from lcapose import InputError
from lcapose.config.detection import ThresholdConfig
from lcapose.evaluation.threshold import (
    HeldOutScores,
    collect_held_out_scores,
    select_probability_threshold,
    select_score_threshold,
)
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance

NORMAL_SCORES = norm.ppf(np.linspace(0.001, 0.999, 999), scale=0.5)


@pytest.mark.parametrize("cost", [0.25, 1, 4])
def test_the_threshold_balances_misses_and_false_positives(cost):
    config = ThresholdConfig(false_positive_cost=cost)
    threshold, _ = select_score_threshold(1 + NORMAL_SCORES, NORMAL_SCORES, config)
    expected = 0.5 + 0.25 * np.log(cost)  # where the weighted densities are equal
    assert threshold == pytest.approx(expected, abs=0.03)


def test_separable_scores_are_split_at_the_midpoint():
    threshold, note = select_score_threshold([2, 3, 4], [-2, -1, 0, 0, 1], ThresholdConfig())
    assert threshold == pytest.approx(1.5, abs=0.03)
    assert "rejects 0 of 3 held-out subjects, and 0 of 5 negative images reach it" in note


def test_a_target_false_positive_rate_holds_on_new_images():
    rng = np.random.default_rng(0)
    config = ThresholdConfig(false_positive_rate=0.05)
    thresholds = [select_score_threshold([9], rng.normal(size=59), config)[0] for _ in range(500)]
    assert norm.sf(thresholds).mean() == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize("false_positive_scores", [[], [-3], [0, 0.1, 0.2, 0.3]])
def test_with_few_negative_images_recall_sets_the_threshold(false_positive_scores, caplog):
    instance_scores = np.linspace(2, 3, 101)
    threshold, note = select_score_threshold(
        instance_scores, false_positive_scores, ThresholdConfig()
    )
    assert threshold == 1.97
    assert "expect false positives" in note
    assert "`negatives`" in caplog.text


def test_detecting_no_instance_is_an_error():
    with pytest.raises(InputError, match="finds none"):
        select_score_threshold([], [0] * 9, ThresholdConfig())


def test_detections_are_matched_ignored_unmatched_or_false_positives():
    collinear_joints = np.array([[10, 10], [50, 10.0]])
    instances = (Instance(collinear_joints), Instance(collinear_joints + 100))
    crowd_box = np.array([200, 0, 240, 40.0])
    images = [
        LabeledImage("custom", "a", 300, 300, instances, ignore_boxes=crowd_box[None]),
        LabeledImage("custom", "b", 300, 300),
    ]
    matched = (np.array([9, 7, 52, 13.0]), 0.9)
    unmatched = (np.array([0, 60, 9, 69.0]), 0.2)
    detections = [[(crowd_box, 0.95), matched, unmatched], [unmatched]]
    assert collect_held_out_scores(images, detections) == HeldOutScores(
        instance_scores=[0.9, 0], unmatched_scores=[0.2], false_positive_scores=[0.2]
    )


@pytest.mark.parametrize(
    ("scores", "lower_bound", "upper_bound"),
    [
        (HeldOutScores([0.9] * 9, [0] * 9, []), 0.35, 0.35),  # new scenes may score lower
        (HeldOutScores([0.9] * 9 + [0.3], [0.8] * 9, []), 0.1, 0.15),  # maybe unlabeled subjects
        (HeldOutScores([0.9] * 9 + [0.2], [0] * 9, [0.42] * 9), 0.43, 0.43),
        (HeldOutScores([0.9] * 9 + [0.2], [0] * 9, [0] * 9), 0.1, 0.1),
        (HeldOutScores([0.9] * 9 + [0], [0] * 9, []), 0.1, 0.1),  # a miss predicts low scores
        (HeldOutScores([0, 0], [0, 0], []), 0.1, 0.1),
    ],
)
def test_the_probability_threshold_favors_recall(scores, lower_bound, upper_bound):
    threshold, _ = select_probability_threshold(scores, ThresholdConfig())
    assert lower_bound <= threshold <= upper_bound


def test_the_probability_threshold_follows_a_target_false_positive_rate():
    scores = HeldOutScores([0.9] * 9, [0] * 9, np.linspace(0, 0.6, 99).tolist())
    config = ThresholdConfig(false_positive_rate=0.05)
    threshold, note = select_probability_threshold(scores, config)
    assert threshold == 0.59
    assert "in 2 of 99 negative images" in note
