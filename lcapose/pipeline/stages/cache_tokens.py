"""Compute one shard of a head's training views: their tokens and their targets."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.token_cache import View, write_token_shard
from lcapose.engines.network.training_plan import (
    TrainingPlan,
    spread_indices,
    spread_indices_with_quota,
)
from lcapose.engines.network.trunk.backbone import load_trunk
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.seeding import create_rng
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.instance import Instance

# The image that a view shows, and for a crop, the instance.
ViewSource = tuple[LabeledImage, Instance | None]

_MAX_PARTIAL_CROP_FRACTION = 0.4  # instances whose data set does not annotate every joint
_MAX_PARTIAL_IMAGE_FRACTION = 0.2  # images that may show unlabeled instances


def run(job: Job) -> None:
    """Write this shard of the views for the wildcard `head`, "pose" or "finder", to `tokens`."""
    training_set = job.load("training", TrainingSet)
    plan = job.load("recipe", TrainingPlan)
    sampler = plan.create_sampler()
    head_name = job.wildcards["head"]
    compute_tokens = _select_token_function(plan, head_name)
    list_sources = _list_crop_sources if head_name == "pose" else _list_full_image_sources
    sources = list_sources(training_set, plan)
    view_indices = job.get_shard_indices(len(sources))

    @lru_cache(1)  # the views of one image are consecutive
    def load_image(labels: LabeledImage) -> ImagePyramid:
        return ImagePyramid(read_image(labels.get_path(job.source_paths)))

    def generate_views() -> Iterator[View]:
        for view_index in job.track_progress(view_indices, len(view_indices)):
            labels, instance = sources[view_index]
            image = load_image(labels)
            rng = create_rng(job.seed, head_name, view_index)
            if instance is None:
                pixels, targets = sampler.sample_full_image(image, labels, rng)
            else:
                pixels, targets = sampler.sample_crop(image, instance, rng)
            yield {"tokens": compute_tokens(pixels), **targets}

    path = job.get_output_path("tokens")
    write_token_shard(path, generate_views(), len(view_indices), job.settings)


def _select_token_function(
    plan: TrainingPlan, head_name: str
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from a view's pixels to its tokens, in the type that is cached."""
    if plan.uses_trunk:
        trunk = load_trunk()
        return trunk.compute_crop_tokens if head_name == "pose" else trunk.compute_detection_tokens
    backbone = load_backbone(plan.blocks)
    return lambda pixels: backbone.compute_tokens(pixels).astype(np.float16)


def _list_crop_sources(training_set: TrainingSet, plan: TrainingPlan) -> list[ViewSource]:
    """Return the source of each view of the pose head."""
    pairs = training_set.image_instance_pairs
    indices = spread_indices_with_quota(
        [instance.unannotated_mask is not None for _, instance in pairs],
        sample_count=plan.crop_count,
        max_limited_fraction=_MAX_PARTIAL_CROP_FRACTION,
    )
    return [pairs[index] for index in indices]


def _list_full_image_sources(training_set: TrainingSet, plan: TrainingPlan) -> list[ViewSource]:
    """Return the source of each view of the detection head: labeled images, then negatives."""
    labeled_indices = spread_indices_with_quota(
        [image.has_unlabeled_instances for image in training_set.images],
        sample_count=plan.full_image_count,
        max_limited_fraction=_MAX_PARTIAL_IMAGE_FRACTION,
    )
    negatives = [image for image in training_set.negative_images if not image.instances]
    negative_indices = spread_indices(sample_count=plan.negative_count, item_count=len(negatives))
    images = [training_set.images[index] for index in labeled_indices]
    images += [negatives[index] for index in negative_indices]
    return [(image, None) for image in images]
