"""Score held-out and negative images with the detection head, for selecting its threshold."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lcapose.engines.base import EngineOptions
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.detection import MIN_PEAK_SCORE, detect_subjects, propose_boxes
from lcapose.engines.network.network import Network
from lcapose.engines.network.suppression import suppress_overlapping_boxes
from lcapose.engines.network.training_plan import subsample_images
from lcapose.engines.network.trunk.engine import TrunkEngine
from lcapose.evaluation.threshold import collect_held_out_scores
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.pipeline.stages.network_assembly import assemble_network
from lcapose.structures.dataset import TrainingSet

_MAX_LABELED_IMAGES = 100
_MAX_NEGATIVE_IMAGES = 300
_MAX_DETECTIONS = 100  # in one image


def run(job: Job) -> None:
    """Write the `HeldOutScores` of the head that was trained without the last fold to `scores`."""
    training_set = job.load("training", TrainingSet)
    network = assemble_network(job, detection_head_input="trial")
    held_out = [image for image in training_set.images if image.fold == training_set.last_fold]
    fully_labeled = [image for image in held_out if not image.has_unlabeled_instances]
    images = subsample_images(fully_labeled or held_out, _MAX_LABELED_IMAGES)
    images += subsample_images(training_set.calibration_images, _MAX_NEGATIVE_IMAGES)
    detect_boxes = (
        _create_trunk_detector(network) if network.uses_trunk else partial(_detect_boxes, network)
    )
    detections = (
        detect_boxes(ImagePyramid(read_image(image.get_path(job.source_paths))))
        for image in job.track_progress(images, len(images))
    )
    job.save("scores", collect_held_out_scores(images, detections))


def _create_trunk_detector(
    network: Network,
) -> Callable[[ImagePyramid], list[tuple[np.ndarray, float]]]:
    """Return the counterpart of `_detect_boxes` for a network on the compact backbone."""
    return partial(
        TrunkEngine(network, [], EngineOptions()).detect,
        on_detection=lambda detection: (detection.box, detection.state.score),
        threshold=MIN_PEAK_SCORE,
        max_detections=_MAX_DETECTIONS,
        threads=1,
    )


def _detect_boxes(network: Network, image: ImagePyramid) -> list[tuple[np.ndarray, float]]:
    """Return boxes with their final scores, best first. Poses are predicted only for rescoring."""
    backbone = load_backbone(network.blocks)
    if network.rescore:
        poses = detect_subjects(
            network, backbone, image, threshold=MIN_PEAK_SCORE, max_detections=_MAX_DETECTIONS
        )
        return [(pose.box, pose.score) for pose in poses]
    boxes, scores = propose_boxes(network, backbone, image)
    return list(suppress_overlapping_boxes(boxes, scores, threshold=0, max_count=_MAX_DETECTIONS))
