"""The engine that runs the compact networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lcapose.engines.base import (
    BoxedPerson,
    Detection,
    EngineOptions,
    InitialPose,
    PoseEstimate,
    Result,
)
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import (
    AttributeClassifier,
    list_conflicts,
    predict_attributes,
)
from lcapose.engines.network.attributes.region_features import RegionPooler
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.compact.architecture import HEATMAP_STRIDE, POSE_INPUT_SIZE
from lcapose.engines.network.compact.attributes import BACKBONE_BLOCKS, create_region_pooler
from lcapose.engines.network.compact.keypoints import Pose, compute_quality
from lcapose.engines.network.compact.networks import PoseNetworks
from lcapose.engines.network.compact.search import PoseSearch
from lcapose.errors import InputError
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import compute_extent, is_outside_image
from lcapose.structures.instance import Person

_MAIN_SUBJECT_THRESHOLD = 0.06


class CompactEngine:
    """Implements `Engine` and `FrameMeasurer`, which document the methods' parameters.

    Args:
        networks: The detector and the pose network.
        classifiers: The model's attribute classifiers.
        options: The caller's options.
    """

    prunes_by_threshold = True

    def __init__(
        self,
        networks: PoseNetworks,
        classifiers: Sequence[AttributeClassifier] | None,
        options: EngineOptions,
    ) -> None:
        self.frame_measurer = None if options.exhaustive else self
        self._skeleton = networks.skeleton
        self._search = PoseSearch(networks, options)
        self._classifiers = classifiers if options.attributes else None
        self.attribute_conflicts = list_conflicts(self._classifiers or ())
        if self._classifiers:
            try:
                load_backbone(BACKBONE_BLOCKS)
            except InputError as error:
                raise InputError(
                    f"{error}. Only the attributes need the backbone: for poses alone, pass "
                    "--no-attributes, or attributes=False in Python"
                ) from None

    def detect(
        self,
        image: ImagePyramid,
        on_detection: Callable[[Detection], Result],
        *,
        threshold: float,
        max_detections: int,
        threads: int,
    ) -> list[Result]:
        """Detect people and apply `on_detection` to each, in descending order of score."""
        poses = self._search.find_poses(
            image, threshold=threshold, max_detections=max_detections, threads=threads
        )
        return parallel_map(on_detection, [Detection(pose.box, pose) for pose in poses], threads)

    def estimate_pose(
        self, image: ImagePyramid, detection: Detection, *, method: str, threads: int
    ) -> PoseEstimate:
        """Add attributes to a detection's pose. A caller's box has a detection score of 1."""
        pose = detection.state or self._search.predictor.predict_pose(image, detection.box, 1.0)
        person = self.add_attributes(image, _create_person(pose, image), threads)
        corners = pose.box.reshape(2, 2)
        cell_size = float(compute_extent(corners)) * HEATMAP_STRIDE / POSE_INPUT_SIZE.max()
        return PoseEstimate(
            person=person,
            step_joints={"heatmaps": person.joints},
            candidate_sticks=None,
            initial_pose=InitialPose(corners, cell_size),
        )

    def search_frame(
        self, image: ImagePyramid, *, threshold: float, max_detections: int
    ) -> list[BoxedPerson]:
        """Detect the people in a video frame, without their attributes."""
        poses = self._search.find_poses(image, threshold=threshold, max_detections=max_detections)
        return [BoxedPerson(pose.box, _create_person(pose, image)) for pose in poses]

    def measure_frames(
        self,
        images: Sequence[ImagePyramid],
        people_before: list[BoxedPerson],
        last_people: list[BoxedPerson],
        *,
        detection_interval: int,
        threshold: float,
        max_detections: int,
    ) -> list[list[BoxedPerson]]:
        """Measure the people in each of `images`, without their attributes."""
        poses_by_frame = self._search.measure_frames(
            images,
            [_create_pose(*item) for item in people_before],
            [_create_pose(*item) for item in last_people],
            detection_interval=detection_interval,
            threshold=threshold,
            max_detections=max_detections,
        )
        return [
            [BoxedPerson(pose.box, _create_person(pose, image)) for pose in poses]
            for image, poses in zip(images, poses_by_frame, strict=True)
        ]

    def add_attributes(self, image: ImagePyramid, person: Person, threads: int = 1) -> Person:
        """Return `person` with the model's attributes, if the caller wants any."""
        if not self._classifiers:
            return person
        pooler = create_region_pooler(self._skeleton, image, person)
        values, confidences = predict_attributes(self._classifiers, pooler, threads)
        return replace(person, attributes=values, attribute_confidence=confidences)

    def create_region_pooler(self, image: ImagePyramid, detection: Detection) -> RegionPooler:
        """Return the pooler from which the attributes of a result of `detect` are predicted."""
        return create_region_pooler(self._skeleton, image, _create_person(detection.state, image))

    def find_main_subject(self, image: ImagePyramid) -> RegionPooler | None:
        """Return a pooler along the most prominent person, or None if there is nobody.

        It serves training, where no threshold is selected yet.
        """
        poolers = self.detect(
            image,
            partial(self.create_region_pooler, image),
            threshold=_MAIN_SUBJECT_THRESHOLD,
            max_detections=1,
            threads=1,
        )
        return poolers[0] if poolers else None


def _create_person(pose: Pose, image: ImagePyramid) -> Person:
    outside = is_outside_image(pose.keypoints, image.width, image.height)
    confidence = np.where(outside, 0, pose.confidence)
    return Person(joints=pose.keypoints, confidence=confidence, outside=outside, score=pose.score)


def _create_pose(box: np.ndarray, person: Person) -> Pose:
    """Invert `_create_person`."""
    detection_score = min(person.score / max(compute_quality(person.confidence), 1e-6), 1)
    return Pose(box, detection_score, person.joints, person.confidence)
