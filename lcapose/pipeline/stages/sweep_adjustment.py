"""Time `mixture` and the paper's adjustment on one shard, and repeat the latter for several N."""

import time
from dataclasses import replace

import numpy as np

from lcapose.engines.base import MIN_SCORE
from lcapose.engines.hog.adjustment.paper import adjust_pose
from lcapose.engines.hog.mixture.local_search import search_locally
from lcapose.engines.hog.model import HogModel
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.estimator import PoseEstimator
from lcapose.evaluation.papers import AdjustmentSweep
from lcapose.evaluation.pose_errors import match_poses
from lcapose.evaluation.results import Predictions
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import EvaluationSet, LabeledImage

_OPTION_COUNTS = (1, 3, 10, 30, 100, 300)


def run(job: Job) -> None:
    """Read `truth`, `model` and `predictions`, and write an `AdjustmentSweep` for each image."""
    model = job.load("model", HogModel)
    predictions = job.load("predictions", Predictions)
    images = [
        image for image in job.load("truth", EvaluationSet).images if image.key in predictions
    ]
    estimator = PoseEstimator(model, method="mixture", threshold=MIN_SCORE, max_people=1, threads=1)
    option_counts = sorted({*_OPTION_COUNTS, model.adjustment_parameters.option_count})

    def sweep_image(image: LabeledImage) -> AdjustmentSweep:
        pixels = read_image(image.get_path(job.source_paths))
        start_time = time.process_time()
        estimator.predict(pixels)
        mixture_seconds = time.process_time() - start_time

        prediction = predictions[image.key]["adjusted"]
        matches = match_poses([person.joints for person in prediction.people], image.instances)
        initial_poses = [prediction.initial_poses[index] for index in matches if index is not None]
        pyramid = ImagePyramid(pixels)
        seconds = np.zeros((len(option_counts), len(initial_poses)))
        joints = np.zeros((*seconds.shape, model.skeleton.joint_count, 2))
        for person_index, initial_pose in enumerate(initial_poses):
            result = search_locally(
                model.mixture, pyramid, initial_pose.points, initial_pose.cell_size
            )
            for index, option_count in enumerate(option_counts):
                parameters = replace(model.adjustment_parameters, option_count=option_count)
                start_time = time.process_time()
                parts = adjust_pose(result, parameters)[-1]
                seconds[index, person_index] = time.process_time() - start_time
                joints[index, person_index] = parts[model.skeleton.joint_parts]
        return AdjustmentSweep(option_counts, joints, seconds, mixture_seconds)

    if images:
        sweep_image(images[0])  # loads the kernels, which must not count as its time
    job.save("sweeps", {image.key: sweep_image(image) for image in images})
