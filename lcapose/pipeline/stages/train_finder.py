"""Train the detection head on the cached tokens."""

from lcapose.config.network import HeadConfig, OptimizerConfig
from lcapose.engines.network.token_cache import open_token_cache
from lcapose.engines.network.training import train_detection_head
from lcapose.engines.network.training_plan import TrainingPlan
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.seeding import create_rng
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Write the head without the last fold to `trial`, and the one on all folds to `finder`."""
    plan = job.load("recipe", TrainingPlan)
    with open_token_cache(job.get_input_paths("tokens")) as cache:
        holdout_head, final_head = train_detection_head(
            cache,
            holdout_fold=job.load("training", TrainingSet).last_fold,
            is_large=job.get_config(HeadConfig).large_heads,
            base_step_count=plan.get_base_step_count(job.get_config(OptimizerConfig)),
            rng=create_rng(job.seed),
            track_progress=job.track_progress,
        )
    job.save("trial", holdout_head)
    job.save("finder", final_head)
