"""Pair test instances with their predictions, and draw them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lcapose.evaluation.pose_errors import (
    MAX_CORRECT_ERROR,
    compute_strict_errors,
    get_true_sticks,
    match_poses,
)
from lcapose.evaluation.results import Predictions
from lcapose.io.images import read_image
from lcapose.reporting.drawing import draw_thumbnail
from lcapose.reporting.html import Figure, encode_image_uri
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.structures.geometry import compute_extent
from lcapose.structures.instance import Instance, Person


class Match(NamedTuple):
    """A labeled instance and its prediction.

    Attributes:
        image: The test image.
        instance: The labels.
        person: The matching prediction, or None if the instance was missed.
        step_joints: Shape (step_count, joint_count, 2); empty if the instance was missed.
        step_captions: The name of each step.
    """

    image: LabeledImage
    instance: Instance
    person: Person | None
    step_joints: np.ndarray
    step_captions: list[str]


class InstanceMatcher:
    """Matches, scores and draws the predictions on one test split."""

    def __init__(
        self,
        evaluation_set: EvaluationSet,
        predictions: Predictions,
        directories: Mapping[str, str],
    ) -> None:
        """`directories` locate the images of `evaluation_set`, by source name."""
        self._skeleton = evaluation_set.skeleton
        self._images = evaluation_set.images
        self._predictions = predictions
        self._directories = directories

    def match_instances(self, method: str) -> Iterator[Match]:
        """Pair each labeled instance with a prediction of `method`, at any score."""
        for image in self._images:
            prediction = self._predictions[image.key][method]
            indices = match_poses([person.joints for person in prediction.people], image.instances)
            for instance, index in zip(image.instances, indices, strict=True):
                if index is None:
                    yield Match(image, instance, None, np.empty(0), [])
                else:
                    person = prediction.people[index]
                    step_joints = prediction.steps[index]
                    yield Match(image, instance, person, step_joints, prediction.step_captions)

    def compute_stick_errors(self, instance: Instance, joints: np.ndarray) -> np.ndarray:
        """Return the (stick_count,) strict PCP errors of `joints`, NaN for unlabeled sticks."""
        sticks = self._skeleton.compute_stick_ends(joints)
        return compute_strict_errors(sticks, get_true_sticks(self._skeleton, instance))

    def compute_mean_error(self, match: Match) -> float:
        """Return the mean of the labeled sticks' errors, each clipped to 1; infinite for a miss."""
        if match.person is None:
            return np.inf
        errors = self.compute_stick_errors(match.instance, match.person.joints).clip(0, 1)
        return float(np.nansum(errors) / max(np.count_nonzero(~np.isnan(errors)), 1))

    def draw_sticks(self, match: Match, joints: np.ndarray | None, caption: str) -> Figure:
        """Draw the region of `match`, with the sticks of `joints` colored by correctness."""
        points = np.concatenate([match.instance.joints, *match.step_joints])
        is_wrong = None
        if joints is not None:
            is_wrong = self.compute_stick_errors(match.instance, joints) > MAX_CORRECT_ERROR
        pixels = read_image(match.image.get_path(self._directories))
        thumbnail = draw_thumbnail(pixels, points, self._skeleton, joints, is_wrong)
        return Figure(encode_image_uri(thumbnail), caption)


def compute_relative_displacement(step_joints: np.ndarray) -> float:
    """Return the mean joint displacement from the first step to the last, over the pose's size."""
    displacement = np.abs(step_joints[-1] - step_joints[0]).mean()
    return float(displacement / (compute_extent(step_joints[0]) + 1))
