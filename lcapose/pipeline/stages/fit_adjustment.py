"""Fit the weights of the adjustment's cues."""

from lcapose.config.adjustment import AdjustmentFitConfig
from lcapose.engines.hog.adjustment.fitted import MIRROR_LIMB_CUE_NAMES
from lcapose.engines.hog.adjustment.fitting import Decision, fit_adjustment
from lcapose.pipeline.stages.job import Job


def run(job: Job) -> None:
    """Read `decisions`, and write `adjustment`."""
    config = job.get_config(AdjustmentFitConfig)
    disabled_cues = () if config.use_mirror_limb_cues else MIRROR_LIMB_CUE_NAMES
    decisions = job.load_concatenated("decisions", list[Decision])
    job.save("adjustment", fit_adjustment(decisions, disabled_cues))
