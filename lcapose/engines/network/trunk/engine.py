"""The `network` engine for a network on the compact backbone."""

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
from lcapose.engines.network.following import measure_segment
from lcapose.engines.network.network import Network
from lcapose.engines.network.suppression import (
    ScoredBox,
    select_best_poses,
    suppress_duplicate_poses,
    suppress_overlapping_boxes,
)
from lcapose.engines.network.trunk.detection import propose_boxes
from lcapose.engines.network.trunk.keypoints import (
    TrunkPose,
    TrunkPredictor,
    compute_quality,
    measure_box_offset,
)
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import is_outside_image
from lcapose.structures.instance import Person

_MIRRORED_CONFIDENCE_FACTOR = 0.5  # the names do not tell which joints have changed sides
_MAX_BOX_OFFSET = 0.25  # between the centers of a subject's two boxes, in its sizes


class TrunkEngine:
    """Implements `Engine` and `FrameMeasurer`, which document the methods' parameters.

    Args:
        network: The heads and their settings.
        classifiers: The model's attribute classifiers, which read DINOv2's tokens.
        options: The caller's options.
    """

    prunes_by_threshold = False

    def __init__(
        self, network: Network, classifiers: Sequence[AttributeClassifier], options: EngineOptions
    ) -> None:
        self.network = network
        self.frame_measurer = None if options.exhaustive else self
        self._classifiers = classifiers if options.attributes else []
        self.attribute_conflicts = list_conflicts(self._classifiers)
        self._options = options
        self._predictor = TrunkPredictor(network, exhaustive=options.exhaustive)
        if self._classifiers:
            load_backbone(network.blocks)  # so that a missing download fails before any output

    def detect(
        self,
        image: ImagePyramid,
        on_detection: Callable[[Detection], Result],
        *,
        threshold: float,
        max_detections: int,
        threads: int,
    ) -> list[Result]:
        """Detect subjects and apply `on_detection` to each, in descending order of score."""
        poses = self._find_poses(
            image,
            [],
            threshold=threshold,
            max_detections=max_detections,
            threads=threads,
            is_video=False,
        )
        return parallel_map(on_detection, [Detection(pose.box, pose) for pose in poses], threads)

    def estimate_pose(
        self, image: ImagePyramid, detection: Detection, *, method: str, threads: int
    ) -> PoseEstimate:
        """Add attributes to a detection's pose. A caller's box has a detection score of 1."""
        pose = detection.state or self._predictor.predict_pose(
            image, detection.box, 1.0, is_video=False
        )
        person = self.add_attributes(image, _create_person(pose, image))
        corners = detection.box.reshape(2, 2)
        token_size = self.network.geometry.create_crop_window(corners).token_size
        return PoseEstimate(
            person=person,
            step_joints={"pose": person.joints},
            candidate_sticks=None,
            initial_pose=InitialPose(corners, token_size),
        )

    def search_frame(
        self, image: ImagePyramid, *, threshold: float, max_detections: int
    ) -> list[BoxedPerson]:
        """Detect the subjects in a video frame, without their attributes."""
        poses = self._find_poses(image, [], threshold=threshold, max_detections=max_detections)
        return _create_subjects(poses, image)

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
        """Measure the subjects in each of `images`, without their attributes."""
        poses_by_frame = measure_segment(
            images,
            [_create_pose(*subject) for subject in people_before],
            [_create_pose(*subject) for subject in last_people],
            follow_pose=self._predictor.follow_pose,
            find_other_poses=partial(
                self._find_poses, threshold=threshold, max_detections=max_detections
            ),
            select_poses=lambda poses: suppress_duplicate_poses(poses)[:max_detections],
            detection_interval=detection_interval,
            threshold=threshold,
            is_same_subject=lambda pose, other: (
                measure_box_offset(pose.box, other.box) < _MAX_BOX_OFFSET
            ),
        )
        return list(map(_create_subjects, poses_by_frame, images))

    def add_attributes(self, image: ImagePyramid, person: Person) -> Person:
        """Return `person` with the model's attributes, if the caller wants any."""
        if not self._classifiers:
            return person
        values, confidences = predict_attributes(
            self._classifiers, self._create_pooler(image, person)
        )
        return replace(person, attributes=values, attribute_confidence=confidences)

    def create_region_pooler(self, image: ImagePyramid, detection: Detection) -> RegionPooler:
        """Return the pooler from which the attributes of a result of `detect` are predicted."""
        return self._create_pooler(image, _create_person(detection.state, image))

    def _create_pooler(self, image: ImagePyramid, person: Person) -> RegionPooler:
        backbone = load_backbone(self.network.blocks)
        return RegionPooler(
            self.network.skeleton, backbone, image, person.joints, person.confidence
        )

    def _find_poses(
        self,
        image: ImagePyramid,
        known_poses: list[TrunkPose],
        *,
        threshold: float,
        max_detections: int,
        threads: int = 1,
        is_video: bool = True,
    ) -> list[TrunkPose]:
        """Return the subjects that reach `threshold`, best first, except those of `known_poses`."""
        if len(known_poses) >= max_detections:
            return []

        def predict_pose(proposal: ScoredBox) -> TrunkPose:
            return self._predictor.predict_pose(image, *proposal, is_video=is_video)

        boxes, scores = propose_boxes(self.network, image, self._options)
        proposals = suppress_overlapping_boxes(
            boxes, scores, threshold=threshold, max_count=len(boxes)
        )
        return select_best_poses(
            _remove_known_boxes(proposals, known_poses),
            lambda batch: parallel_map(predict_pose, batch, threads),
            threshold=threshold,
            max_detections=max_detections,
        )


def _remove_known_boxes(proposals: list[ScoredBox], poses: list[TrunkPose]) -> list[ScoredBox]:
    """Return `proposals` without the nearest one to each of `poses`, if it is near."""
    remaining = list(proposals)
    for pose in poses:
        offsets = [measure_box_offset(box, pose.box) for box, _ in remaining]
        if offsets and min(offsets) < _MAX_BOX_OFFSET:
            del remaining[int(np.argmin(offsets))]
    return remaining


def _create_person(pose: TrunkPose, image: ImagePyramid) -> Person:
    outside = is_outside_image(pose.keypoints, image.width, image.height)
    confidence = np.where(outside, 0, pose.confidence)
    if pose.is_mirrored:
        confidence *= _MIRRORED_CONFIDENCE_FACTOR
    return Person(joints=pose.keypoints, confidence=confidence, outside=outside, score=pose.score)


def _create_subjects(poses: list[TrunkPose], image: ImagePyramid) -> list[BoxedPerson]:
    return [BoxedPerson(pose.box, _create_person(pose, image)) for pose in poses]


def _create_pose(box: np.ndarray, person: Person) -> TrunkPose:
    """Return a pose with the joints, confidences and score of `person`."""
    detection_score = person.score / max(compute_quality(person.confidence), 1e-6)
    return TrunkPose(box, detection_score, person.joints, person.confidence)
