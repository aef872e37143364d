"""Extract pixel patches around the labeled joints, and train the refinement head on them."""

from itertools import groupby
from operator import itemgetter

import numpy as np

from lcapose.config.network import OptimizerConfig
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.training import train_refinement_head
from lcapose.engines.network.training_plan import TrainingPlan, spread_indices
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.seeding import create_rng
from lcapose.structures.dataset import TrainingSet

_PATCHES_PER_STEP = 20
_MAX_PATCH_COUNT = 30_000  # they stay in memory, at 6 kB each


def run(job: Job) -> None:
    """Write the trained `Head` to `pixel`."""
    training_set = job.load("training", TrainingSet)
    plan = job.load("recipe", TrainingPlan)
    base_step_count = plan.get_base_step_count(job.get_config(OptimizerConfig))
    joint_count = training_set.skeleton.joint_count
    patch_count = min(_PATCHES_PER_STEP * base_step_count, _MAX_PATCH_COUNT)
    instance_indices = spread_indices(
        sample_count=1 + patch_count // joint_count, item_count=training_set.instance_count
    )
    pairs = [training_set.image_instance_pairs[index] for index in instance_indices]

    rng = create_rng(job.seed)
    sampler = plan.create_sampler()
    samples = []
    for labels, image_pairs in groupby(pairs, key=itemgetter(0)):
        image = ImagePyramid(read_image(labels.get_path(job.source_paths)))
        for _, instance in image_pairs:
            samples.append(sampler.sample_patches(image, instance, rng))
    patches, joint_indices, keypoints = map(np.concatenate, zip(*samples, strict=True))
    head = train_refinement_head(
        patches,
        joint_indices,
        keypoints,
        joint_count=joint_count,
        base_step_count=base_step_count,
        rng=rng,
        track_progress=job.track_progress,
    )
    job.save("pixel", head)
