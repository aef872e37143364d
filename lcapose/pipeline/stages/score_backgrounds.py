"""Compute one shard of the held-out scores from which the detection threshold is selected."""

from functools import partial

from lcapose.config.search import SearchConfig
from lcapose.datasets.statistics import measure_instance_sizes
from lcapose.engines.base import MIN_SCORE
from lcapose.engines.hog.mixture.config import create_search_parameters
from lcapose.engines.hog.mixture.detection import (
    compute_passing_threshold,
    detect_labeled_subjects,
    detect_subjects,
)
from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.search import SearchParameters
from lcapose.engines.hog.mixture.training import TrainingState, get_held_out_mixtures
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.seeding import create_rng
from lcapose.structures.dataset import LabeledImage, TrainingSet

_MAX_POSITIVE_IMAGE_COUNT = 400


def run(job: Job) -> None:
    """Write the scores of false positives to `alarms`, and of labeled instances to `scores`."""
    training_set = job.load("training", TrainingSet)
    states = job.load("mixture", list[TrainingState])
    full_mixture = states[0].mixture
    sizes = measure_instance_sizes(training_set.images)
    parameters = create_search_parameters(full_mixture, sizes, job.get_config(SearchConfig))

    negative_images = training_set.calibration_images
    false_positive_scores = [
        _score_negative_image(job, full_mixture, parameters, negative_images[index])
        for index in job.get_shard_indices(len(negative_images))
    ]
    job.save("alarms", false_positive_scores)

    held_out_mixtures = get_held_out_mixtures(training_set, states)
    images = training_set.images[:: 1 + len(training_set.images) // _MAX_POSITIVE_IMAGE_COUNT]
    instance_scores: list[float] = []
    for index in job.get_shard_indices(len(images)):
        image = images[index]
        scores = detect_labeled_subjects(
            held_out_mixtures[image.key],
            ImagePyramid(read_image(image.get_path(job.source_paths))),
            parameters,
            labeled_joints=[instance.joints for instance in image.instances],
            postprocess=partial(compute_passing_threshold, parameters=parameters),
        )
        instance_scores += [score for score in scores if score is not None]
    job.save("scores", instance_scores)


def _score_negative_image(
    job: Job, mixture: Mixture, parameters: SearchParameters, image: LabeledImage
) -> float:
    """Return the highest threshold at which `image`, randomly tinted, has a detection."""
    pyramid = ImagePyramid(read_image(image.get_path(job.source_paths)))
    scores = detect_subjects(
        mixture,
        pyramid.apply_warm_tint(create_rng(job.seed, "alarms", image.key)),
        parameters,
        threshold=MIN_SCORE,
        # With a size prior, the decisive detection may rank below several smaller ones.
        max_count=6 if parameters.size_prior else 2,
        threads=1,
        postprocess=partial(compute_passing_threshold, parameters=parameters),
    )
    return max(scores, default=MIN_SCORE)
