"""Fit the regression from a stick's descriptors to sub-cell joint offsets."""

from lcapose.engines.hog.adjustment.refinement import fit_refinement
from lcapose.engines.hog.clothing.samples import TrainingSample
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Read `training` and `features`, and write `refinement`."""
    skeleton = job.load("training", TrainingSet).skeleton
    samples = job.load_concatenated("features", list[TrainingSample])
    job.save("refinement", fit_refinement(skeleton, samples))
