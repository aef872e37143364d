"""Round 0 of the mixture of parts: initialize the types and anchors from the labels."""

from lcapose.config.mixture import StructureConfig
from lcapose.engines.hog.mixture.initialization import initialize_mixture
from lcapose.engines.hog.mixture.training import MODEL_COUNT, TrainingState
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Write the same initial state for the full model and for each fold model."""
    training_set = job.load("training", TrainingSet)
    config = job.get_config(StructureConfig)
    labeled_joints = [instance.joints for _, instance in training_set.image_instance_pairs]
    mixture, bone_lengths = initialize_mixture(
        training_set.skeleton, labeled_joints, config, job.seed
    )
    model_count = MODEL_COUNT if config.train_fold_models else 1
    job.save("mixture", [TrainingState(mixture, bone_lengths, history=[])] * model_count)
