"""Train the pose head on the cached tokens."""

from lcapose.config.network import HeadConfig, OptimizerConfig
from lcapose.engines.network.token_cache import open_token_cache
from lcapose.engines.network.training import train_pose_head
from lcapose.engines.network.training_plan import TrainingPlan
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.seeding import create_rng


def run(job: Job) -> None:
    """Write the trained `Head` to `pose`."""
    plan = job.load("recipe", TrainingPlan)
    with open_token_cache(job.get_input_paths("tokens")) as cache:
        head = train_pose_head(
            cache,
            is_large=job.get_config(HeadConfig).large_heads,
            step_count=plan.get_pose_step_count(job.get_config(OptimizerConfig)),
            rng=create_rng(job.seed),
            track_progress=job.track_progress,
        )
    job.save("pose", head)
