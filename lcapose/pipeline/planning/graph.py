"""The stage graph, which the rules build by declaring their inputs and settings.

The rules are its only definition. The graph derives each job's `params` from them, and the
settings that an artifact depends on, which decide whether an ablation can reuse it.
"""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lcapose.config.files import get_nested_value
from lcapose.pipeline.planning.commands import STAGE_PACKAGE, build_stage_command
from lcapose.pipeline.planning.planner import Plan, Wildcards
from lcapose.pipeline.planning.variants import DEFAULT_VARIANT, Setting, get_setting_keys
from lcapose.runtime.fingerprint import compute_fingerprint

# Each rule has an empty input named with this prefix and the rule's name. It identifies the rule
# even after a parent workflow has renamed it or imported it a second time.
_MARKER_PREFIX = "lcapose_rule_"


@dataclass(frozen=True)
class StageInput:
    """An input of a rule, and with it an edge of the graph.

    Attributes:
        paths: What Snakemake receives: path patterns, or an input function.
        producers: The rules that can write these files.
        selectors: The settings that decide which of their files are read.
        preset: The only clothing preset whose files are read, if the wildcards do not say.
    """

    paths: Any
    producers: Sequence[str]
    selectors: Sequence[Setting] = ()
    preset: str | None = None

    def get_paths(self, wildcards: Wildcards) -> list[str]:
        """Return the paths that a job with `wildcards` reads."""
        paths = self.paths(wildcards) if callable(self.paths) else self.paths
        patterns = [paths] if isinstance(paths, str) else paths
        return [pattern.format(**wildcards) for pattern in patterns]

    def replace_paths(self, paths: Any, selectors: Sequence[Setting] = ()) -> "StageInput":
        """Return the same edge with other `paths`, and with additional `selectors`."""
        return replace(self, paths=paths, selectors=[*self.selectors, *selectors])


@dataclass
class Stage:
    """A node of the graph: a rule that runs a stage module. See `StageGraph.declare_params`."""

    module: str = ""
    inputs: list[StageInput] = field(default_factory=list)
    settings: Sequence[Setting] = ()
    progress_weight: float = 1
    shard_patterns: Sequence[str] = ()

    def compute_code_fingerprint(self) -> str:
        """Return a digest of the stage module and of all lcapose modules that it imports."""
        return compute_fingerprint(f"{STAGE_PACKAGE}.{self.module}")


class StageGraph:
    """The rules that run a stage, with their dependencies and settings.

    Attributes:
        plan: The run's plan.
        stages: The nodes by rule name, in order of definition.
        on_job_planned: Called whenever Snakemake adds a job of one of these rules to its DAG.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.stages: dict[str, Stage] = {}
        self.on_job_planned: Callable[[], None] = lambda: None
        self._dependency_keys: dict[tuple[str, str | None], list[str]] = {}

    def declare_inputs(self, rule: str, /, **inputs: StageInput) -> dict[str, Any]:
        """Add the edges into `rule`, and return the entries of its `input` directive."""

        def notify_job_planned(wildcards: Wildcards) -> list[str]:
            self.on_job_planned()
            return []

        self.stages.setdefault(rule, Stage()).inputs = list(inputs.values())
        paths = {name: stage_input.paths for name, stage_input in inputs.items()}
        return paths | {_MARKER_PREFIX + rule: notify_job_planned}

    def declare_params(
        self,
        rule: str,
        *settings: Setting,
        module: str | None = None,
        progress_weight: float = 1,
        shard_patterns: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Declare what `rule` runs and reads, and return the entries of its `params` directive.

        Snakemake reruns a job when `settings` or `code` changes. It does not track `command`.

        Args:
            rule: The rule's name.
            *settings: The groups of settings and the keys of `Variant.values` that the stage reads.
            module: The module of `lcapose.pipeline.stages`; by default the rule's name.
            progress_weight: The typical time of all its jobs, in percent of a run.
            shard_patterns: For a rule that splits its work into `shards`: glob patterns, relative
                to the variant's directory, that match a file once it has run.
        """
        stage = self.stages.setdefault(rule, Stage())
        stage.module = module or rule
        stage.settings = settings
        stage.progress_weight = progress_weight
        stage.shard_patterns = shard_patterns

        def format_settings(wildcards: Wildcards) -> str:
            return json.dumps(self.get_job_settings(rule, wildcards), sort_keys=True)

        def format_command(wildcards: Wildcards, input: Any, output: Any, threads: int) -> str:
            command = build_stage_command(
                self.plan,
                stage.module,
                json.loads(format_settings(wildcards)),
                dict(wildcards.items()),
                inputs=dict(input.items()),
                outputs=dict(output.items()),
                threads=threads,
            )
            return shlex.join(command)

        return {
            "settings": format_settings,
            "code": lambda wildcards: stage.compute_code_fingerprint(),
            "command": format_command,
        }

    def identify_rule(self, input_names: Iterable[str]) -> str | None:
        """Return the declared name of the rule with `input_names`, or None for a parent's rule."""
        for name in input_names:
            if name.startswith(_MARKER_PREFIX):
                return name.removeprefix(_MARKER_PREFIX)
        return None

    def get_own_keys(self, rule: str, preset: str | None = None) -> list[str]:
        """Return the dotted keys of the settings that `rule` reads, for `preset` or for all."""
        settings = self.stages[rule].settings
        return [key for setting in settings for key in get_setting_keys(setting, preset)]

    def get_job_settings(self, rule: str, wildcards: Wildcards) -> dict[str, Any]:
        """Return the `Job.settings` of a job: each value under the last part of its dotted key."""
        if wildcards.get("dataset") is None:
            values = {"datasets": self.plan.datasets}
        else:
            values = self.plan.get_variant(wildcards).values
        settings = {}
        for key in self.get_own_keys(rule, wildcards.get("preset") or wildcards.get("network")):
            name = key.rpartition(".")[2]
            if name in settings or key.partition(".")[0] not in values:
                raise KeyError(f"rule {rule} declares the unknown or ambiguous setting `{key}`")
            settings[name] = get_nested_value(values, key)
        return settings

    def find_upstream(self, rule: str, preset: str | None = None) -> set[tuple[str, str | None]]:
        """Return `rule` and all rules that it depends on, each with the preset that it runs for."""
        visited: set[tuple[str, str | None]] = set()
        queue = [(rule, preset)]
        while queue:
            node = queue.pop()
            if node in visited:
                continue
            visited.add(node)
            name, node_preset = node
            for edge in self.stages[name].inputs:
                queue += [(producer, edge.preset or node_preset) for producer in edge.producers]
        return visited

    def get_dependency_keys(self, rule: str, preset: str | None = None) -> list[str]:
        """Return the dotted keys of all settings on which the outputs of `rule` depend."""
        if (rule, preset) not in self._dependency_keys:
            keys: set[str] = set()
            for name, node_preset in self.find_upstream(rule, preset):
                keys.update(self.get_own_keys(name, node_preset))
                for edge in self.stages[name].inputs:
                    for selector in edge.selectors:
                        keys.update(get_setting_keys(selector, edge.preset or node_preset))
            self._dependency_keys[rule, preset] = sorted(keys)
        return self._dependency_keys[rule, preset]

    def get_dependency_values(
        self, wildcards: Wildcards, rule: str, preset: str | None = None
    ) -> list[Any]:
        """Return the values of `get_dependency_keys` in the variant of `wildcards`."""
        values = self.plan.get_variant(wildcards).values
        return [get_nested_value(values, key) for key in self.get_dependency_keys(rule, preset)]

    def resolve_producer_wildcards(
        self, wildcards: Wildcards, rule: str, preset: str | None = None
    ) -> dict[str, str]:
        """Return the data set, split and variant of the job of `rule` that serves this job.

        An ablation reuses the default variant's job if it changes nothing that `rule` depends on.
        """
        variant = {key: wildcards[key] for key in ("dataset", "split", "variant")}
        default = variant | {"variant": DEFAULT_VARIANT}
        if variant == default:
            return default
        variant_values = self.get_dependency_values(variant, rule, preset)
        default_values = self.get_dependency_values(default, rule, preset)
        return default if variant_values == default_values else variant

    def get_artifact_path(
        self, wildcards: Wildcards, rule: str, name: str, preset: str | None = None
    ) -> str:
        """Return the path of the file `name` that `rule` writes for the job with `wildcards`."""
        producer = self.resolve_producer_wildcards(wildcards, rule, preset)
        return self.plan.get_work_pattern(name).format(**producer)
