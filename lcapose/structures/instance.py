"""One subject: an `Instance` in labels, a `Person` in a model's output.

Coordinates are in pixels, with the center of the first pixel at (0.5, 0.5).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lcapose.structures.storage import stored

UNKNOWN_ATTRIBUTE = "unknown"  # the value of an attribute whose body region is not visible
_ELLIPSE_ANGLES = np.arange(8) * np.pi / 4


@dataclass(frozen=True, eq=False)
class Person:
    """A subject that a model predicted.

    Attributes:
        joints: Shape (joint_count, 2); x and y, in the order of the skeleton's joint names.
        confidence: Shape (joint_count,); from 0 to 1.
        outside: Shape (joint_count,); True where the joint lies outside the image.
        score: The detection score, on the scale of the model's threshold.
        attributes: The predicted value of each attribute, by name.
        attribute_confidence: From 0 to 1, by attribute name. Only networks provide it.
        track: The subject's identity in a video, from 1.
        box: Shape (4,); the detection's x, y, width and height, clipped to the image.
            `PoseEstimator` always sets it.
    """

    joints: np.ndarray = stored("joints")
    confidence: np.ndarray = stored("confidence")
    outside: np.ndarray = stored("outside")
    score: float = stored("score")
    attributes: dict[str, str] = stored("attributes", default_factory=dict)
    attribute_confidence: dict[str, float] = stored("attribute_confidence", default_factory=dict)
    track: int | None = stored("track", default=None)
    box: np.ndarray | None = stored("box", default=None)


class FramePoses(list[Person]):
    """The people in one video frame.

    Attributes:
        frame: The frame index, from 0.
        time: Seconds since the first frame, or None if unknown.
    """

    def __init__(self, people: Iterable[Person], frame: int | None, time: float | None) -> None:
        super().__init__(people)
        self.frame = frame
        self.time = time


@dataclass(frozen=True, eq=False)
class Instance:
    """A subject in a data set or a label file.

    Attributes:
        joints: Shape (joint_count, 2); NaN where a joint has no label.
        attributes: The labeled value of each attribute, by name.
        sticks: Shape (stick_count, 2, 2); stick ends, if they are labeled separately from joints.
        area: The subject's area in square pixels, which scales OKS.
        extent_box: Shape (4,); a box that training crops must contain in addition to the joints.
        unannotated_mask: Shape (joint_count,); True for joints that its data set never labels.
        category: The category name in the label file.
        box: Shape (4,); the label file's box as left, top, right, bottom.
        score: The detection score, if the file holds predictions.
        confidence: Shape (joint_count,); joint confidences, if the file holds predictions.
        is_crowd: True if the annotation covers several subjects, as COCO's `iscrowd`.
        ignore_in_oks: True if OKS ignores the annotation, as COCO's `num_keypoints` of 0 requests.
    """

    joints: np.ndarray = stored("joints")
    attributes: dict[str, str] = stored("attributes", default_factory=dict)
    sticks: np.ndarray | None = stored("sticks", default=None)
    area: float | None = stored("area", default=None)
    extent_box: np.ndarray | None = stored("frame", default=None)
    unannotated_mask: np.ndarray | None = stored("unasked", default=None)
    category: str | None = stored("category", default=None)
    box: np.ndarray | None = stored("box", default=None)
    score: float | None = stored("score", default=None)
    confidence: np.ndarray | None = stored("confidence", default=None)
    is_crowd: bool | None = stored("is_crowd", default=None)
    ignore_in_oks: bool | None = stored("ignore_in_oks", default=None)

    @property
    def labeled_mask(self) -> np.ndarray:
        """Shape (joint_count,); True where the joint has a label."""
        return ~np.isnan(self.joints[:, 0])

    @property
    def outline(self) -> np.ndarray:
        """Shape (point_count, 2); points whose bounding box contains the subject at any rotation.

        They are the joints, followed by points on the ellipse inscribed in `extent_box`.
        """
        if self.extent_box is None:
            return self.joints
        top_left, bottom_right = self.extent_box.reshape(2, 2)
        unit_circle = np.column_stack([np.cos(_ELLIPSE_ANGLES), np.sin(_ELLIPSE_ANGLES)])
        ellipse = (top_left + bottom_right + (bottom_right - top_left) * unit_circle) / 2
        return np.concatenate([self.joints, ellipse])


def attach_box(person: Person, corners: np.ndarray, width: int, height: int) -> Person:
    """Return a copy of `person` whose `box` is the result of `convert_corners_to_box`."""
    return replace(person, box=convert_corners_to_box(corners, width, height))


def convert_corners_to_box(corners: np.ndarray, width: int, height: int) -> np.ndarray:
    """Convert left, top, right and bottom to x, y, width and height, clipped to an image's size."""
    start, end = corners.reshape(2, 2).clip(0, (width, height)).astype(float)
    return np.concatenate([start, end - start])


def get_min_joint_count(joint_count: int) -> int:
    """Return how many of a skeleton's `joint_count` joints an instance needs to have a size."""
    return min(4, max(2, (joint_count + 1) // 2))


def has_enough_joints(instance: Instance) -> bool:
    """Return whether `instance` has enough labeled joints, spanning over 1 pixel, to be used."""
    labeled_joints = instance.joints[instance.labeled_mask]
    if len(labeled_joints) < get_min_joint_count(len(instance.joints)):
        return False
    return bool(np.ptp(labeled_joints, axis=0).max() > 1)
