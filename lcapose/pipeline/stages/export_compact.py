"""Combine the compact networks, a threshold and any attribute classifiers into one model file."""

from lcapose.config.detection import ThresholdConfig
from lcapose.engines.base import EngineOptions
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.compact.model import CompactModel
from lcapose.engines.network.compact.search import PoseSearch
from lcapose.evaluation.threshold import MIN_PROBABILITY_THRESHOLD, select_threshold_from_negatives
from lcapose.io.images import read_image
from lcapose.pipeline.stages.compact_inputs import load_pose_networks
from lcapose.pipeline.stages.job import Job
from lcapose.pipeline.stages.pack_images import subsample_images
from lcapose.structures.dataset import TrainingSet

_MAX_CALIBRATION_IMAGES = 2000


def run(job: Job) -> None:
    """Write the `CompactModel` to `model`."""
    training_set = job.load("training", TrainingSet)
    networks = load_pose_networks(job)
    search = PoseSearch(networks, EngineOptions())
    images = subsample_images(training_set.calibration_images, _MAX_CALIBRATION_IMAGES)
    scores = []
    for image in job.track_progress(images, len(images)):
        pyramid = ImagePyramid(read_image(image.get_path(job.source_paths)))
        poses = search.find_poses(pyramid, threshold=MIN_PROBABILITY_THRESHOLD, max_detections=1)
        scores.append(poses[0].score if poses else 0.0)
    threshold, note = select_threshold_from_negatives(scores, job.get_config(ThresholdConfig))

    model = CompactModel(
        threshold=threshold,
        networks=networks,
        threshold_note=note,
        attributes=job.load_concatenated("attributes", list[AttributeClassifier]) or None,
    )
    job.save("model", model)
