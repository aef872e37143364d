"""Predict on one shard of the training images, so that the report can find suspect labels."""

from lcapose.estimator import PoseEstimator
from lcapose.model import Model
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Write `training_predictions`: the subjects of each of the shard's images, by image key."""
    estimator = PoseEstimator(job.load("model", Model), threads=1, attributes=False)
    images = job.get_shuffled_shard(job.load("training", TrainingSet).images)
    predictions = {
        image.key: estimator.predict(image.get_path(job.source_paths))
        for image in job.track_progress(images, len(images))
    }
    job.save("training_predictions", predictions)
