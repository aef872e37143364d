"""Propose stick candidates for one shard of the training images.

Each person's candidates come from a mixture that was not trained on them, if there is one.
"""

from lcapose.config.candidates import CandidatePoolConfig, SamplingConfig
from lcapose.config.search import SearchConfig
from lcapose.datasets.statistics import measure_instance_sizes
from lcapose.engines.hog.clothing.samples import (
    TrainingSample,
    detect_samples,
    render_views,
    sample_views,
)
from lcapose.engines.hog.mixture.config import create_search_parameters
from lcapose.engines.hog.mixture.training import TrainingState, get_held_out_mixtures
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.seeding import create_rng, round_stochastically
from lcapose.structures.dataset import TrainingSet

_MAX_VIEWS_PER_IMAGE = 8


def run(job: Job) -> None:
    """Read `training` and `mixture`, and write `candidates`."""
    training = job.load("training", TrainingSet)
    mixture_states = job.load("mixture", list[TrainingState])
    full_mixture = mixture_states[0].mixture
    held_out_mixtures = get_held_out_mixtures(training, mixture_states)
    sizes = measure_instance_sizes(training.images)
    search = create_search_parameters(full_mixture, sizes, job.get_config(SearchConfig))
    sampling = job.get_config(SamplingConfig)
    candidate_count = job.get_config(CandidatePoolConfig).candidate_count

    mean_view_count = min(sampling.view_count / training.instance_count, _MAX_VIEWS_PER_IMAGE)
    negative_images = [
        image
        for image in training.negative_images
        if not image.instances and image.ignore_boxes is None
    ]
    images = training.images + negative_images[: sampling.negative_image_count]
    samples: list[TrainingSample] = []
    for index in job.get_shard_indices(len(images)):
        image = images[index]
        mixture = held_out_mixtures.get(image.key, full_mixture)
        rng = create_rng(job.seed, "views", image.key)
        view_count = round_stochastically(mean_view_count, rng) if image.instances else 1
        views = sample_views(image, view_count, training.skeleton, rng)
        for view, pyramid in zip(views, render_views(views, job.source_paths), strict=True):
            samples += detect_samples(mixture, view, pyramid, search, candidate_count)
    job.save("candidates", samples)
