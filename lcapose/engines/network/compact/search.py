"""Find everyone's pose in an image, or in consecutive video frames."""

from collections.abc import Sequence

import numpy as np

from lcapose.engines.base import EngineOptions
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.compact.detection import PersonDetector, is_covered
from lcapose.engines.network.compact.keypoints import KeypointPredictor, Pose, fit_box
from lcapose.engines.network.compact.networks import PoseNetworks
from lcapose.engines.network.following import measure_segment
from lcapose.engines.network.suppression import (
    ScoredBox,
    ScoredPose,
    keep_highest_ranks,
    select_best_poses,
    suppress_duplicate_poses,
)
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import compute_box_area
from lcapose.structures.prominence import compute_prominence

_DETECTOR_SCORE_EXPONENT = 0.5  # of the detector's score, in a person's
_MIN_BOX_SCORE = 0.05
_NEXT_BOX_SCALE = 0.99  # at least; a steady crop gives steady keypoints


class PoseSearch:
    """Combines the detector with the pose network."""

    def __init__(self, networks: PoseNetworks, options: EngineOptions) -> None:
        self.detector = PersonDetector(
            networks, min_size_fraction=options.min_size_fraction, exhaustive=options.exhaustive
        )
        self.predictor = KeypointPredictor(networks, exhaustive=options.exhaustive)
        self._mirror_indices = networks.skeleton.mirror_indices

    def find_poses(
        self,
        image: ImagePyramid,
        *,
        threshold: float,
        max_detections: int,
        threads: int = 1,
        known_boxes: Sequence[np.ndarray] = (),
    ) -> list[Pose]:
        """Return the `max_detections` most prominent poses that reach `threshold`, by score.

        People in `known_boxes` are skipped.
        """

        def predict_poses(proposals: list[ScoredBox]) -> list[Pose]:
            pose_threads = threads if len(proposals) == 1 else 1
            return parallel_map(
                lambda proposal: self.predictor.predict_pose(image, *proposal, pose_threads),
                proposals,
                threads,
            )

        # A box that scores below the threshold rarely gives a person who reaches it.
        min_score = max(threshold, _MIN_BOX_SCORE)
        boxes = self.detector.propose_boxes(
            image, min_score=min_score, threads=threads, known_boxes=known_boxes
        )
        proposals = [
            ScoredBox(box, score**_DETECTOR_SCORE_EXPONENT)
            for box, score in boxes
            if not is_covered(box, known_boxes)
        ]
        return select_best_poses(
            proposals,
            predict_poses,
            threshold=threshold,
            max_detections=max_detections,
            mirror_indices=self._mirror_indices,
            get_rank=_get_prominence,
        )

    def measure_frames(
        self,
        images: Sequence[ImagePyramid],
        poses_before: list[Pose],
        last_poses: list[Pose],
        *,
        detection_interval: int,
        threshold: float,
        max_detections: int,
    ) -> list[list[Pose]]:
        """Measure everyone's pose in each of `images`; see `measure_segment`."""

        def follow_pose(image: ImagePyramid, pose: Pose) -> Pose:
            return self.predictor.predict_pose(image, _get_next_box(pose), pose.detection_score)

        def find_other_poses(image: ImagePyramid, known_poses: list[Pose]) -> list[Pose]:
            return self.find_poses(
                image,
                threshold=threshold,
                max_detections=max_detections,
                known_boxes=[_get_next_box(pose) for pose in known_poses],
            )

        def select_poses(poses: list[Pose]) -> list[Pose]:
            distinct = suppress_duplicate_poses(poses, self._mirror_indices)
            return keep_highest_ranks(distinct, max_detections, _get_prominence)

        return measure_segment(
            images,
            poses_before,
            last_poses,
            follow_pose=follow_pose,
            find_other_poses=find_other_poses,
            select_poses=select_poses,
            detection_interval=detection_interval,
            threshold=threshold,
        )


def _get_prominence(subject: ScoredBox | ScoredPose) -> float:
    return compute_prominence(subject.score, float(compute_box_area(subject.box)))


def _get_next_box(pose: Pose) -> np.ndarray:
    """Return the box to crop for the same person in a neighboring frame."""
    return fit_box(pose.box, pose.keypoints, pose.confidence, _NEXT_BOX_SCALE)
