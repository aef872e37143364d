"""What happens in Snakemake's process before the first job: load the plan, then check the run.

The checks must precede every job but rerun none, so they cannot be a rule. An `ancient` input would
not do either: while its job is pending, Snakemake misses changed `params` in all downstream jobs.
"""

import json
import logging
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from lcapose.config.files import check_repeated_options
from lcapose.config.methods import ENGINES, get_config_sections, get_engine_methods
from lcapose.config.workflow import SetupCheckConfig
from lcapose.errors import InputError
from lcapose.io.generated_files import back_up_unless_replaceable
from lcapose.pipeline.planning import config_drift
from lcapose.pipeline.planning.commands import build_stage_command
from lcapose.pipeline.planning.config_merge import read_layer, read_user_layers
from lcapose.pipeline.planning.graph import StageGraph
from lcapose.pipeline.planning.planner import Plan
from lcapose.pipeline.planning.provenance import store_token
from lcapose.pipeline.planning.shards import ShardPlanner, remove_stale_shards
from lcapose.pipeline.planning.variants import DEFAULT_VARIANT
from lcapose.pipeline.planning.videos import check_video_outputs
from lcapose.pipeline.user_output import configure_warning_output, select_result_files
from lcapose.runtime.atomic_write import write_text
from lcapose.runtime.parallel import count_usable_cores
from lcapose.runtime.progress import emit_progress_event

logger = logging.getLogger(__name__)

_VIDEO_RULE = "predict_video"


def exit_with_error(error: InputError) -> NoReturn:
    """Print `error` as one line and exit. Snakemake would add a traceback to an exception."""
    logger.error("%s", error)
    sys.exit(1)


def load_plan(workflow: Any, config: Mapping[str, Any]) -> Plan:
    """Return the plan for the Snakefile that is being parsed, or exit with an error message.

    Args:
        workflow: The Snakefile's global `workflow`.
        config: The Snakefile's global `config`.
    """
    configure_warning_output()
    directory = Path(str(workflow.current_basedir)).resolve()
    entry_points = (directory / "Snakefile", directory / "workflow/Snakefile")
    try:
        check_repeated_options(sys.argv)
        user_layers = read_user_layers(
            config,
            config_files=workflow.config_settings.configfiles,
            command_line=workflow.config_settings.config,
            has_parent=Path(workflow.main_snakefile).resolve() not in entry_points,
        )
        layers = [read_layer(directory / "config.yaml"), *user_layers]
        return Plan(layers, apply_prefix=workflow.modifier.path_modifier.replace_prefix)
    except InputError as error:
        exit_with_error(error)


class PlannedJob(NamedTuple):
    """A Snakemake job of one of the graph's rules. `rule` is its name without a module's prefix."""

    rule: str
    wildcards: dict[str, str]
    output_paths: list[Path]
    log_path: str
    benchmark_path: Path

    @property
    def contributes_to_model(self) -> bool:
        """Whether it serves a data set's published model or test results, unlike a fold's job."""
        return (
            "dataset" in self.wildcards
            and self.wildcards.get("split", "test") == "test"
            and self.wildcards.get("variant", DEFAULT_VARIANT) == DEFAULT_VARIANT
        )


class Preflight:
    """Checks a planned run, protects the user's files and records what the run consists of."""

    def __init__(self, graph: StageGraph, shards: ShardPlanner, workflow: Any) -> None:
        """`workflow` is the Snakefile's global of that name."""
        self._graph = graph
        self._plan = graph.plan
        self._shards = shards
        self._workflow = workflow
        self._is_registered = False

    def register_hook(self) -> None:
        """Make `run` the workflow's `onstart` hook, followed by the hook that it already has.

        Snakemake ignores an `onstart` directive in a module, and a parent's directive overrides an
        included one. This is therefore called later, while the DAG is being built.
        """
        workflow = self._workflow
        if self._is_registered or workflow.dag is None or not workflow.is_main_process:
            return
        self._is_registered = True
        if workflow.dryrun or workflow.execution_settings is None:
            return
        if workflow.execution_settings.no_hooks:
            message = "--no-hooks would skip the checks that protect your results; remove it"
            exit_with_error(InputError(message))
        if workflow.scheduler is not None:
            message = "request lcapose's files from the start of the run, not after a checkpoint"
            exit_with_error(InputError(message))
        previous_hook = workflow.globals.get("onstart")

        def run_hooks(log: Any) -> None:
            try:
                self.run()
            except InputError as error:
                exit_with_error(error)
            if previous_hook:
                previous_hook()

        workflow.onstart(run_hooks)

    def run(self) -> None:
        """Check the pending jobs and prepare for them. Nothing is changed if a check fails."""
        graph = self._graph
        plan = self._plan
        jobs = self._select_jobs(self._workflow.dag.needrun_jobs())
        if not jobs:
            return
        model_rules = {rule for rule, _ in graph.find_upstream(config_drift.MODEL_RULE)}
        model_jobs = [job for job in jobs if job.rule in model_rules and job.contributes_to_model]
        video_jobs = [job for job in jobs if job.rule == _VIDEO_RULE]
        stage_jobs = [job for job in jobs if job.rule != _VIDEO_RULE]

        for dataset in _list_datasets(model_jobs):
            config_drift.check_config_drift(graph, dataset)
        check_video_outputs([path for job in video_jobs for path in job.output_paths])
        for dataset in _list_datasets(jobs):
            self._warn_about_unused_settings(dataset)
            self._run_stage("check_setup", self._get_setup_settings(dataset), {"dataset": dataset})
        trained = _list_datasets(job for job in jobs if "variant" in job.wildcards)
        if any(ENGINES[plan.get_engine(dataset)].uses_kernels for dataset in trained):
            self._run_stage("compile_kernels", settings={}, wildcards={})

        for dataset in _list_datasets(job for job in model_jobs if "variant" in job.wildcards):
            config_drift.record_user_settings(graph, dataset)
        # Snakemake deletes a job's outputs before it runs the job.
        output_paths = [path for job in stage_jobs for path in job.output_paths]
        for path in select_result_files(output_paths, plan.results_directory):
            back_up_unless_replaceable(path)
        store_token(plan.token_path, plan.results_directory)
        self._shards.record_shard_counts((job.rule, job.wildcards) for job in jobs)
        for job in stage_jobs:
            if "shard" in job.wildcards:
                remove_stale_shards([*job.output_paths, Path(job.log_path), job.benchmark_path])
        self._write_job_list()
        self._emit_pending_jobs(jobs)

    def _select_jobs(self, jobs: Iterable[Any]) -> list[PlannedJob]:
        """Return those of Snakemake's `jobs` that belong to this plan."""
        log_directory = self._plan.results_directory / "logs"
        selected = []
        for job in jobs:
            rule = self._graph.identify_rule(job.rule.input.keys())
            # A parent may import the module several times, with different results directories.
            if rule and Path(job.log[0]).is_relative_to(log_directory):
                selected.append(
                    PlannedJob(
                        rule=rule,
                        wildcards=dict(job.wildcards.items()),
                        output_paths=[Path(path) for path in job.output],
                        log_path=str(job.log[0]),
                        benchmark_path=Path(job.benchmark),
                    )
                )
        return selected

    def _warn_about_unused_settings(self, dataset: str) -> None:
        """Warn if the user sets sections that only an engine outside this run reads."""
        engine = self._plan.get_engine(dataset)
        if self._plan.get_datasets(engine) != self._plan.datasets:
            return
        user_keys = config_drift.find_user_settings(self._graph, dataset)
        unused = {key.partition(".")[0] for key in user_keys} - _get_engine_sections(engine)
        for other_engine in ENGINES:
            if sections := sorted(unused & _get_engine_sections(other_engine)):
                logger.warning(
                    "%s trains the engine `%s`, which does not read `%s`; "
                    "set `engine: %s` to use that",
                    dataset,
                    engine,
                    "`, `".join(sections),
                    other_engine,
                )

    def _get_setup_settings(self, dataset: str) -> dict[str, Any]:
        """Return the settings of the stage `check_setup`."""
        plan = self._plan
        variants = list(plan.get_variants(dataset).values())
        default, *ablated = variants
        definition = plan.get_definition(dataset)
        required = [
            (name, attribute)
            for name, attribute in default.attributes.items()
            if name in (definition.attributes or {})
        ]
        required += [
            (name, attribute)
            for variant in ablated
            for name, attribute in variant.attributes.items()
            if name not in default.attributes
        ]
        weights_paths = {variant.config.mixture.weights_path for variant in variants}
        setup = SetupCheckConfig(
            engine=plan.get_engine(dataset),
            default_attributes=default.attributes,
            required_attributes=required,
            weights_paths=sorted(filter(None, weights_paths)),
            compact_configs=[variant.config.compact for variant in variants],
            was_downloaded=(plan.results_directory / dataset / "work/download.json").exists(),
        )
        settings = setup.to_dict() | default.config.search.to_dict()
        for rule in ("download", "prepare_dataset"):
            settings |= self._graph.get_job_settings(rule, {"dataset": dataset})
        return settings

    def _run_stage(self, stage: str, settings: dict[str, Any], wildcards: dict[str, str]) -> None:
        """Run a stage that is not a rule, and exit if it fails. The stage prints its own error."""
        log_path = self._plan.results_directory / f"logs/{stage}.log"
        log_path.parent.mkdir(parents=True, exist_ok=True)
        workflow = self._workflow
        cores = workflow.cores if workflow.local_exec else workflow.resource_settings.local_cores
        threads = min(cores, count_usable_cores())
        command = build_stage_command(self._plan, stage, settings, wildcards, threads=threads)
        if subprocess.run([*command, log_path]).returncode:
            sys.exit(1)

    def _write_job_list(self) -> None:
        """For the report, list each job behind the test results with its benchmark file."""
        rule_names = list(self._graph.stages)
        results_directory = self._plan.results_directory
        jobs = [
            job for job in self._select_jobs(self._workflow.dag.jobs) if job.contributes_to_model
        ]
        jobs.sort(key=lambda job: (job.wildcards["dataset"], rule_names.index(job.rule)))
        entries = [
            (
                f"{job.wildcards['dataset']}: {job.rule}",
                str(job.benchmark_path.relative_to(results_directory)),
            )
            for job in jobs
        ]
        write_text(results_directory / "work/jobs.json", json.dumps(entries))

    def _emit_pending_jobs(self, jobs: list[PlannedJob]) -> None:
        """Tell the progress monitor the expected work of each job."""
        job_counts = Counter(job.rule for job in jobs)
        emit_progress_event(
            pending_jobs={
                job.log_path: self._graph.stages[job.rule].progress_weight / job_counts[job.rule]
                for job in jobs
            }
        )


def _list_datasets(jobs: Iterable[PlannedJob]) -> list[str]:
    """Return the data sets of `jobs`, each once."""
    datasets = (job.wildcards["dataset"] for job in jobs if "dataset" in job.wildcards)
    return list(dict.fromkeys(datasets))


def _get_engine_sections(engine: str) -> set[str]:
    """Return the top-level configuration keys that affect any method of `engine`."""
    methods = get_engine_methods(engine)
    return {key for method in methods for key in get_config_sections(method, engine)}
