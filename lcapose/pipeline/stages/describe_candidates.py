"""Compute the descriptors that any clothing preset needs, for one shard of the candidates."""

from lcapose.engines.hog.clothing.samples import TrainingSample, add_descriptors, render_views
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Read `training` and `candidates`, and write `features`."""
    skeleton = job.load("training", TrainingSet).skeleton
    sticks_by_descriptor = {}
    for descriptor, names in job.descriptor_sticks.items():
        stick_indices = [
            index
            for index, stick in enumerate(skeleton.sticks)
            if names is None or stick.name in names or stick.group in names
        ]
        if stick_indices:
            sticks_by_descriptor[descriptor] = stick_indices

    samples = job.load("candidates", list[TrainingSample])
    images = render_views((sample.view for sample in samples), job.source_paths)
    described_samples = [
        add_descriptors(skeleton, sample, image, sticks_by_descriptor)
        for sample, image in zip(samples, images, strict=True)
    ]
    job.save("features", described_samples)
