"""The `network` engine on DINOv2: the detection head gives boxes, and the pose head the joints."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lcapose.engines.base import Detection, EngineOptions, InitialPose, PoseEstimate, Result
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import AttributeClassifier, predict_attributes
from lcapose.engines.network.attributes.region_features import (
    RegionPooler,
    TokenMap,
    select_main_subject,
)
from lcapose.engines.network.backbone import Backbone, load_backbone
from lcapose.engines.network.detection import MIN_PEAK_SCORE, detect_subjects, propose_boxes
from lcapose.engines.network.keypoints import (
    KeypointPrediction,
    predict_keypoints,
    refine_keypoints,
)
from lcapose.engines.network.network import Network
from lcapose.engines.network.trunk.engine import TrunkEngine
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import is_outside_image
from lcapose.structures.instance import Person


class NetworkEngine:
    """Implements `Engine`, which documents the methods' parameters.

    Args:
        network: The heads and their settings.
        classifiers: The model's attribute classifiers.
        options: The caller's options.
    """

    prunes_by_threshold = False
    frame_measurer = None

    def __init__(
        self, network: Network, classifiers: Sequence[AttributeClassifier], options: EngineOptions
    ) -> None:
        self.network = network
        self.classifiers = classifiers if options.attributes else []
        self.options = options
        self.backbone = load_backbone(network.blocks)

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
        poses = detect_subjects(
            self.network,
            self.backbone,
            image,
            threshold=threshold,
            max_detections=max_detections,
            min_size_fraction=self.options.min_size_fraction,
            exhaustive=self.options.exhaustive,
            threads=threads,
        )
        detections = [Detection(pose.box, state=pose) for pose in poses]
        return parallel_map(on_detection, detections, threads)

    def estimate_pose(
        self, image: ImagePyramid, detection: Detection, *, method: str, threads: int
    ) -> PoseEstimate:
        """Refine a detection's pose and classify its attributes.

        A caller's box has no detection score, so its score is the pose's mean confidence.
        """
        network = self.network
        if detection.state is None:
            prediction = predict_keypoints(
                network, self.backbone, image, detection.box, self.options.exhaustive
            )
            score = prediction.mean_confidence
        else:
            prediction = detection.state.prediction
            score = detection.state.score
        window = network.geometry.create_crop_window(detection.box.reshape(2, 2))
        joints = refine_keypoints(network, image, window, prediction.keypoints)
        step_joints = {"heatmaps": prediction.keypoints}
        if network.refinement_head:
            step_joints["refinement head"] = joints
        pooler = _create_region_pooler(network, self.backbone, image, prediction)
        attributes, attribute_confidence = predict_attributes(self.classifiers, pooler)
        outside = is_outside_image(joints, image.width, image.height)
        person = Person(
            joints=joints,
            confidence=np.where(outside, 0, prediction.confidence),
            outside=outside,
            score=score,
            attributes=attributes,
            attribute_confidence=attribute_confidence,
        )
        token_size = prediction.first_pass.window.token_size
        return PoseEstimate(
            person=person,
            step_joints=step_joints,
            candidate_sticks=None,
            initial_pose=InitialPose(detection.box.reshape(2, 2), token_size),
        )

    def create_region_pooler(self, image: ImagePyramid, detection: Detection) -> RegionPooler:
        """Return the pooler from which the attributes of a result of `detect` are predicted."""
        return _create_region_pooler(self.network, self.backbone, image, detection.state.prediction)


def find_main_subject(network: Network, image: ImagePyramid) -> RegionPooler | None:
    """Detect the most prominent subject of `image`, from which attributes are learned.

    Returns:
        A pooler along that subject's pose, or None if the image has no confident detection.
    """
    if network.uses_trunk:
        engine = TrunkEngine(network, [], EngineOptions())
        create_pooler = partial(engine.create_region_pooler, image)
        poolers = engine.detect(
            image, create_pooler, threshold=MIN_PEAK_SCORE, max_detections=1, threads=1
        )
        return poolers[0] if poolers else None
    backbone = load_backbone(network.blocks)
    boxes, scores = propose_boxes(network, backbone, image, use_fine_windows=False)
    index = select_main_subject(boxes, scores)
    if index is None:
        return None
    prediction = predict_keypoints(network, backbone, image, boxes[index])
    return _create_region_pooler(network, backbone, image, prediction)


def _create_region_pooler(
    network: Network, backbone: Backbone, image: ImagePyramid, prediction: KeypointPrediction
) -> RegionPooler:
    """Return a pooler that reuses the tokens of the first pose pass."""
    first_pass = prediction.first_pass
    return RegionPooler(
        network.skeleton,
        backbone,
        image,
        keypoints=prediction.keypoints,
        visibility=first_pass.visibility,
        token_map=TokenMap(first_pass.window, first_pass.tokens),
    )
