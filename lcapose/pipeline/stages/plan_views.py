"""Derive the network's training plan from the labels, and check that its token cache will fit."""

import logging
import shutil

from lcapose.config.network import AugmentationConfig
from lcapose.engines.network.backbone_selection import has_repeated_scenes
from lcapose.engines.network.training_plan import create_training_plan, subsample_images
from lcapose.errors import InputError
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet

logger = logging.getLogger(__name__)

_SCENE_SAMPLE_COUNT = 100  # images from which the backbone is selected


def run(job: Job) -> None:
    """Write the `TrainingPlan` to `recipe`, and show its summary."""
    training_set = job.load("training", TrainingSet)
    config = job.get_config(AugmentationConfig)
    plan = create_training_plan(
        training_set, config, uses_trunk=_should_use_trunk(job, training_set, config)
    )
    title = f"{job.wildcards['dataset']}, network training plan"
    logger.warning("\n  ".join([title, *plan.format_summary()]))

    directory = job.get_output_path("recipe").parent
    old_cache_bytes = sum(path.stat().st_size for path in directory.glob("*-tokens/*.h5"))
    available_megabytes = (shutil.disk_usage(directory).free + old_cache_bytes) // 10**6
    if plan.cache_megabytes > available_megabytes:
        raise InputError(
            f"the token cache needs {plan.cache_megabytes} MB, but {directory} has "
            f"{available_megabytes} MB available; free some space, choose another results "
            "directory, or lower `network.views`"
        )
    job.save("recipe", plan)


def _should_use_trunk(job: Job, training_set: TrainingSet, config: AugmentationConfig) -> bool:
    """Return whether the backbone is the compact one: as configured, or else as the images suit."""
    if config.backbone is not None:
        return config.backbone != "dinov2"
    if config.early_block or config.high_resolution_tokens:  # only DINOv2 has these
        return False
    images = subsample_images(training_set.images, _SCENE_SAMPLE_COUNT)
    return has_repeated_scenes(read_image(image.get_path(job.source_paths)) for image in images)
