"""Mine one shard of a round's examples, for the full model and for each fold model."""

from lcapose.config.mixture import MiningConfig
from lcapose.engines.hog.mixture.mining import ExampleMiner
from lcapose.engines.hog.mixture.training import (
    MODEL_COUNT,
    TrainingState,
    clip_view_count,
    exclude_half,
    run_mining_task,
    sample_mining_tasks,
)
from lcapose.engines.hog.svm.dual import Examples
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Write one file for each of MODEL_COUNT models; that of an absent model holds no examples."""
    training_set = job.load("training", TrainingSet)
    states = job.load("mixture", list[TrainingState])
    for model_index in range(MODEL_COUNT):
        batches = []
        if model_index < len(states):
            batches = _mine_shard(job, training_set, states[model_index], model_index)
        job.save("examples", [Examples.concatenate(batches)] if batches else [], model_index)


def _mine_shard(
    job: Job, training_set: TrainingSet, state: TrainingState, model_index: int
) -> list[Examples]:
    """Mine this shard's examples for one model. A fold model gets half of the images."""
    config = job.get_config(MiningConfig)
    round_index = int(job.wildcards["round"])
    instance_count = training_set.instance_count
    views_per_instance = clip_view_count(config.view_count, instance_count) / instance_count
    negative_image_count = config.negative_image_count
    if model_index > 0:
        training_set = exclude_half(training_set, half=model_index - 1)
        negative_image_count //= 2
    tasks = sample_mining_tasks(
        training_set,
        view_count=views_per_instance * training_set.instance_count,
        negative_image_count=negative_image_count,
        seed=job.seed,
        round_index=round_index,
    )
    mixture = state.latest_mixture or state.mixture
    miner = ExampleMiner(mixture, state.bone_lengths, config, round_index)
    batches: list[Examples] = []
    for index in job.get_shard_indices(len(tasks)):
        pixels = read_image(tasks[index].image.get_path(job.source_paths))
        batches += run_mining_task(miner, tasks[index], pixels, bool(training_set.negative_images))
    return batches
