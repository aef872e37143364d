"""The plan of a run: its validated configuration, its variants and its directories."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lcapose.config.datasets import DatasetConfig
from lcapose.config.files import merge_configs
from lcapose.config.methods import (
    BUILT_IN_DATASET_ENGINE,
    CUSTOM_DATASET_ENGINE,
    ENGINES,
    get_config_sections,
    get_engine_methods,
)
from lcapose.config.validation import validate_config
from lcapose.config.workflow import TrainingConfig, WorkflowConfig
from lcapose.pipeline.planning import WORKFLOW_DIRECTORY, sources
from lcapose.pipeline.planning.config_merge import (
    COMMAND_LINE,
    ConfigLayer,
    apply_ablation,
    create_layer,
    read_layer,
    resolve_dataset_config,
)
from lcapose.pipeline.planning.digests import DigestCache
from lcapose.pipeline.planning.provenance import get_token_path
from lcapose.pipeline.planning.variants import DEFAULT_VARIANT, Variant, get_weights_path

Wildcards = Any  # Snakemake's `Wildcards`, or a dictionary


class Plan:
    """Everything that the rules need to know about a run, computed once from its configuration.

    Attributes:
        layers: The sources of the configuration, starting with the defaults.
        config: The merged and validated configuration.
        datasets: The names of the data sets to run.
        ablations: The ablations to run, by name.
        results_directory: Where the results are on disk.
        data_directory: The directory of the published data sets.
        token_path: The input of the rules that have no other; see `provenance`.
    """

    def __init__(
        self, layers: Sequence[ConfigLayer], apply_prefix: Callable[[str], str] = str
    ) -> None:
        """Validate the configuration and resolve every variant.

        Args:
            layers: The sources of the configuration, lowest precedence first.
            apply_prefix: Maps a path in a rule to the path on disk. They differ in a Snakemake
                module that has a `prefix:`.

        Raises:
            InputError: If the configuration is invalid, or a published data set is damaged.
        """
        self.layers = layers
        values = merge_configs(*(layer.values for layer in layers))
        self.config = validate_config(WorkflowConfig, values)
        self.datasets = list(dict.fromkeys(self.config.datasets))
        ablation_names = self.config.only_ablations
        if ablation_names is None:
            ablation_names = tuple(self.config.ablations)
        self.ablations = {name: self.config.ablations[name] for name in ablation_names}

        self._rule_directory = Path(self.config.results_directory).expanduser()
        self.results_directory = Path(apply_prefix(f"{self._rule_directory}/"))
        data_directory = self.config.data_directory or os.environ.get("LCAPOSE_DATA") or "data"
        self.data_directory = Path(data_directory).expanduser()

        digests = DigestCache(self.results_directory / "work/digests.json")
        self._source_paths = {
            dataset: sources.resolve_source_paths(
                self.get_definition(dataset),
                dataset_directory=self.results_directory / dataset,
                data_directory=self.data_directory,
            )
            for dataset in self.datasets
        }
        self._variants = {name: self._create_variants(name, digests) for name in self.datasets}
        digests.save()
        self.token_path = get_token_path(self.results_directory)

    def _create_variants(self, dataset: str, digests: DigestCache) -> dict[str, Variant]:
        """Return the default variant of `dataset`, and one for each ablation of its engine."""

        def hash_weights(config: TrainingConfig) -> str | None:
            path = get_weights_path(config)
            return digests.hash_file(path) if path else None

        definition = self.get_definition(dataset)
        published_sources = sources.list_published_sources(definition)
        sources.verify_published_sources(published_sources, self.data_directory, digests)
        config = resolve_dataset_config(self.layers, dataset)
        default_engine = (
            CUSTOM_DATASET_ENGINE if definition.annotations else BUILT_IN_DATASET_ENGINE
        )
        engine = config.engine or default_engine
        config = config.model_copy(update={"engine": engine})
        methods = get_engine_methods(engine)
        if definition.annotations and not definition.skeleton:  # also reorders the labels' joints
            definition = definition.model_copy(update={"skeleton": ENGINES[engine].skeleton})
        default = Variant(
            config=config,
            methods=methods,
            data=sources.replace_paths_with_digests(
                definition, self._source_paths[dataset], digests
            ),
            published_sources=published_sources,
            ablations={
                name: ablation
                for name, ablation in self.ablations.items()
                if ablation.method in methods
                and ablation.settings.keys() <= get_config_sections(ablation.method, engine)
            },
            weights_digest=hash_weights(config),
            datasets=self.datasets,
        )
        known_attributes = set(self.config.attributes)
        for other_definition in self.config.definitions.values():
            known_attributes.update(other_definition.attributes or ())
        variants = {DEFAULT_VARIANT: default}
        for name, ablation in default.ablations.items():
            ablated = apply_ablation(config, name, ablation, known_attributes)
            variants[name] = replace(
                default,
                config=ablated,
                methods=[ablation.method],
                weights_digest=hash_weights(ablated),
            )
        return variants

    def get_variants(self, dataset: str) -> dict[str, Variant]:
        """Return the variants of `dataset` by name, the default first."""
        return self._variants[dataset]

    def get_variant(self, wildcards: Wildcards) -> Variant:
        """Return the variant of a job that has the wildcard `dataset`, and optionally `variant`."""
        return self._variants[wildcards["dataset"]][wildcards.get("variant", DEFAULT_VARIANT)]

    def get_engine(self, dataset: str) -> str:
        """Return the engine that `dataset` trains."""
        return str(self._variants[dataset][DEFAULT_VARIANT].config.engine)

    def get_datasets(self, engine: str | None = None) -> list[str]:
        """Return the data sets that train `engine`, or all if it is None."""
        return [name for name in self.datasets if engine in (None, self.get_engine(name))]

    def get_definition(self, dataset: str) -> DatasetConfig:
        """Return the definition of `dataset`, as it was configured."""
        return self.config.definitions[dataset]

    def get_source_paths(self, dataset: str) -> dict[str, Path]:
        """Return the paths of the images and labels of `dataset`, by source name."""
        return dict(self._source_paths[dataset])

    def get_path(self, relative_path: str) -> str:
        """Return `relative_path` under `results_dir`, for a rule's input, output or log."""
        return str(self._rule_directory / relative_path)

    def get_work_pattern(self, name: str) -> str:
        """Return the path pattern of an artifact of one data set, split and variant."""
        return self.get_path("{dataset}/work/{split}/{variant}/" + name)


def create_plan(overrides: Mapping[str, Any]) -> Plan:
    """Return the plan for config.yaml with `overrides`, as if they were given to `--config`."""
    defaults = read_layer(WORKFLOW_DIRECTORY / "config.yaml")
    return Plan([defaults, create_layer(COMMAND_LINE, overrides)])
