"""The artifacts that test inference writes for scoring and for the report."""

from dataclasses import dataclass

import numpy as np

from lcapose.config.presets import PRESETS
from lcapose.engines.base import InitialPose
from lcapose.structures.instance import Person
from lcapose.structures.storage import stored

MISSED_GROUP = "(missed)"  # the attribute group of an instance that no pose matches


@dataclass(frozen=True, eq=False)
class ImagePrediction:
    """The result of one method on one image.

    Attributes:
        people: The best few detections, whatever their scores.
        steps: For each of `people`, shape (step_count, joint_count, 2): the joints after each step.
        seconds: The inference time at the model's threshold.
        threshold: The model's threshold.
        thresholded_people: What `lcapose predict` returns by default.
        step_captions: A caption for each step.
        initial_poses: For each of `people`, the pose from which estimation started.
        oracle_errors: For each labeled instance, shape (stick_count,): the strict error of the best
            candidate. Empty if the engine has no candidates.
    """

    people: list[Person] = stored("people")
    steps: list[np.ndarray] = stored("steps")
    seconds: float = stored("seconds")
    threshold: float = stored("threshold")
    thresholded_people: list[Person] = stored("shown", default_factory=list)
    step_captions: list[str] = stored("captions", default_factory=list)
    initial_poses: list[InitialPose] = stored("starts", default_factory=list)
    oracle_errors: list[np.ndarray] = stored("ceilings", default_factory=list)


@dataclass(frozen=True, eq=False)
class Baseline:
    """The results for one labeled instance without the clothing model.

    Attributes:
        oracle_errors: Shape (stick_count,); the strict error of the best candidate.
        groups: The K-Means group, by `format_kmeans_name` and then by attribute.
    """

    oracle_errors: np.ndarray = stored("ceiling")
    groups: dict[str, dict[str, str]] = stored("groups")


Predictions = dict[str, dict[str, ImagePrediction]]  # by image key, then by method
Baselines = dict[str, list[Baseline]]  # by image key


def format_kmeans_name(preset: str, pose_source: str) -> str:
    """Return the name of a `preset`'s K-Means baseline.

    `pose_source` is "predicted" for the default method's poses, "mixture" or "true".
    """
    return f"K-Means, {PRESETS[preset].label} descriptors, {pose_source} poses"
