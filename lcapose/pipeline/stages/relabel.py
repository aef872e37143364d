"""Run one round of the latent structured SVM."""

from lcapose.config.clothing import LearningConfig
from lcapose.engines.hog.clothing.learning import TrainingState, train_round
from lcapose.engines.hog.clothing.samples import TrainingSample
from lcapose.pipeline.stages.job import Job


def run(job: Job) -> None:
    """Read `features` and the previous `clothing` state, and write the next one."""
    state = job.load("clothing", TrainingState)
    samples = job.load_concatenated("features", list[TrainingSample])
    job.save("clothing", train_round(state, samples, job.get_config(LearningConfig), job.seed))
