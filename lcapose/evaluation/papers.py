"""Compute the content of a data set's papers.json: its results in the two papers' terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lcapose.datasets.buffy_clothing import get_buffy_clothing_labels
from lcapose.evaluation import scoring
from lcapose.evaluation.metrics import measure_method_errors
from lcapose.evaluation.pose_errors import get_true_sticks
from lcapose.evaluation.results import Predictions
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

# The stick groups that the clothing paper scores, in the order of its tables.
UPPER_BODY_GROUPS = ("torso", "upper_arm", "lower_arm", "head")


@dataclass(frozen=True, eq=False)
class AdjustmentSweep:
    """The paper's adjustment on one image, for several values of its N.

    Attributes:
        option_counts: The values of N, in ascending order.
        joints: Shape (len(option_counts), person_count, joint_count, 2); the adjusted poses of the
            detections that match a labeled instance.
        seconds: Shape (len(option_counts), person_count); the CPU time of each adjustment.
        mixture_seconds: The CPU time in which `mixture` finds the image's best pose.
    """

    option_counts: list[int] = stored("option_counts")
    joints: np.ndarray = stored("joints")
    seconds: np.ndarray = stored("seconds")
    mixture_seconds: float = stored("mixture_seconds")


AdjustmentSweeps = dict[str, AdjustmentSweep]  # by image key


def complete_labels(evaluation_set: EvaluationSet) -> EvaluationSet:
    """Give every instance the sticks that toolkit PCP needs, and Buffy's their clothing labels."""

    def complete_image(image: LabeledImage) -> LabeledImage:
        clothing_labels = get_buffy_clothing_labels(image) if image.source == "buffy" else {}
        instances = tuple(
            replace(
                instance,
                sticks=get_true_sticks(evaluation_set.skeleton, instance),
                attributes=instance.attributes | clothing_labels,
            )
            for instance in image.instances
        )
        return replace(image, instances=instances)

    return replace(evaluation_set, images=list(map(complete_image, evaluation_set.images)))


def measure_paper_errors(
    evaluation_set: EvaluationSet, predictions: Predictions, method: str
) -> scoring.PoseErrors:
    """Return the errors of `method` at any score. Toolkit errors cover only the upper body.

    `evaluation_set` is a result of `complete_labels`.
    """
    errors = measure_method_errors(evaluation_set, predictions, method)
    assert errors.toolkit is not None, "complete_labels gives every instance its sticks"
    is_scored = [stick.group in UPPER_BODY_GROUPS for stick in evaluation_set.skeleton.sticks]
    return replace(errors, toolkit=np.where(is_scored, errors.toolkit, np.nan))


def compare_paper_errors(
    skeleton: Skeleton, first: scoring.PoseErrors, second: scoring.PoseErrors
) -> dict[str, Any]:
    """Return `compare_errors` for `strict_pcp`, `toolkit_pcp` and the latter's `lower_arm`."""
    assert first.toolkit is not None, "expected a result of measure_paper_errors"
    assert second.toolkit is not None, "expected a result of measure_paper_errors"
    is_lower_arm = np.array([stick.group == "lower_arm" for stick in skeleton.sticks])
    return {
        "strict_pcp": scoring.compare_errors(first, second),
        "toolkit_pcp": scoring.compare_error_arrays(first.toolkit, second.toolkit, first.group_ids),
        "lower_arm": scoring.compare_error_arrays(
            first.toolkit[:, is_lower_arm], second.toolkit[:, is_lower_arm], first.group_ids
        ),
    }


def summarize_sweeps(
    evaluation_set: EvaluationSet, sweeps: AdjustmentSweeps, mixture_errors: scoring.PoseErrors
) -> dict[str, Any]:
    """Return `rows` with the accuracy and the time for each N, and `mixture_milliseconds`.

    A row's `strict_pcp` is compared with `mixture_errors`. Its `milliseconds` is the median for one
    person, or None if nobody was detected.
    """
    images = evaluation_set.images
    image_sweeps = [sweeps[image.key] for image in images]
    rows = []
    for index, option_count in enumerate(image_sweeps[0].option_counts):
        poses = [list(sweep.joints[index]) for sweep in image_sweeps]
        errors = scoring.measure_errors(evaluation_set.skeleton, images, poses)
        seconds = [value for sweep in image_sweeps for value in sweep.seconds[index]]
        rows.append(
            {
                "option_count": option_count,
                "strict_pcp": scoring.compare_errors(errors, mixture_errors),
                "milliseconds": _compute_median_milliseconds(seconds),
            }
        )
    mixture_seconds = [sweep.mixture_seconds for sweep in image_sweeps]
    return {"rows": rows, "mixture_milliseconds": _compute_median_milliseconds(mixture_seconds)}


def get_image_milliseconds(
    sweeps: AdjustmentSweeps, option_count: int
) -> Mapping[str, list[float]]:
    """Return by image key the times of `mixture`, and of the adjustment with `option_count`."""
    times = {}
    for key, sweep in sweeps.items():
        adjustment_seconds = sweep.seconds[sweep.option_counts.index(option_count)].sum()
        times[key] = [
            round(1e3 * float(each), 1) for each in (sweep.mixture_seconds, adjustment_seconds)
        ]
    return times


def _compute_median_milliseconds(seconds: Sequence[float]) -> float | None:
    return round(1e3 * float(np.median(seconds)), 1) if seconds else None
