# Train and evaluate lcapose. Each rule declares its files and settings, and runs one module of
# lcapose.pipeline.stages. docs/workflow.md describes the targets and how to add a stage.

from snakemake.utils import min_version

from lcapose.config.adjustment import (
    AdjustmentConfig,
    AdjustmentFitConfig,
    FittedStepsConfig,
)
from lcapose.config.ablations import AblationsConfig
from lcapose.config.candidates import CandidatePoolConfig, SamplingConfig
from lcapose.config.clothing import (
    FeatureConfig,
    LearningConfig,
    PresetAttributesConfig,
    RelabelingConfig,
)
from lcapose.config.compact import (
    COMPACT_NETWORKS,
    NetworkScheduleConfig,
    PackingConfig,
)
from lcapose.config.datasets import DatasetConfig, SyntheticConfig
from lcapose.config.detection import EvaluationConfig, ThresholdConfig
from lcapose.config.methods import (
    CLOTHING_PAPER_METHOD,
    ENGINES,
    METHODS,
    get_default_method,
    get_engine_methods,
    get_step_preset,
)
from lcapose.config.mixture import (
    RELEASED_WEIGHTS,
    MiningConfig,
    ScheduleConfig,
    SolverConfig,
    StructureConfig,
)
from lcapose.config.network import (
    AugmentationConfig,
    HeadConfig,
    InferenceConfig,
    OptimizerConfig,
)
from lcapose.config.presets import PRESETS
from lcapose.config.search import SearchConfig
from lcapose.errors import InputError
from lcapose.pipeline.planning.commands import estimate_resources
from lcapose.pipeline.planning.graph import StageGraph, StageInput
from lcapose.pipeline.planning.preflight import Preflight, exit_with_error, load_plan
from lcapose.pipeline.planning.shards import ShardPlanner
from lcapose.pipeline.planning.variants import DEFAULT_VARIANT

min_version("9.27")

plan = load_plan(workflow, config)
graph = StageGraph(plan)
shards = ShardPlanner(graph)
graph.on_job_planned = Preflight(graph, shards, workflow).register_hook


include: "workflow/rules/common.smk"


rule all:
    """Train and test on every data set, and write report.html. This is the default target."""
    input:
        plan.get_path("report.html"),
        get_dataset_paths("metrics.md"),
        get_dataset_paths("model.h5"),


include: "workflow/rules/data.smk"
include: "workflow/rules/network.smk"
include: "workflow/rules/compact.smk"
include: "workflow/rules/mixture.smk"
include: "workflow/rules/clothing.smk"
include: "workflow/rules/adjust.smk"
include: "workflow/rules/labels.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/papers.smk"
include: "workflow/rules/videos.smk"
include: "workflow/rules/index.smk"
include: "workflow/rules/targets.smk"
