"""The sources of a configuration, and the order in which they override each other."""

import difflib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lcapose.config.ablations import AblationConfig
from lcapose.config.files import merge_configs, read_config_file
from lcapose.config.validation import validate_config
from lcapose.config.workflow import TrainingConfig, WorkflowConfig
from lcapose.errors import InputError

logger = logging.getLogger(__name__)

COMMAND_LINE = "--config"
SNAKEMAKE_CONFIG = "Snakemake's `config`"
_MISSPELLING_SIMILARITY = 0.8


class ConfigLayer(NamedTuple):
    """One source of settings.

    Attributes:
        origin: A file's path relative to the working directory, `COMMAND_LINE` or
            `SNAKEMAKE_CONFIG`.
        values: The nested settings under their YAML keys, not yet validated.
    """

    origin: str
    values: dict[str, Any]

    def get_shared_settings(self) -> dict[str, Any]:
        """Return the training settings that this layer gives for all data sets."""
        keys = TrainingConfig.get_keys()
        return {key: value for key, value in self.values.items() if key in keys}

    def get_definition(self, dataset: str) -> dict[str, Any]:
        """Return this layer's part of the definition of `dataset`."""
        definitions = self.values.get("definitions")
        definition = definitions.get(dataset) if isinstance(definitions, dict) else None
        return definition if isinstance(definition, dict) else {}


def create_layer(origin: str, values: Mapping[str, Any]) -> ConfigLayer:
    """Return a layer of plain JSON values, in which keys such as `2024` are strings."""
    try:
        return ConfigLayer(origin, json.loads(json.dumps(dict(values), default=str)))
    except TypeError as error:
        raise InputError(f"{origin}: {error}; put such a key in quotes") from None


def read_layer(path: Path) -> ConfigLayer:
    """Read a configuration file as a layer."""
    return create_layer(os.path.relpath(path), read_config_file(path))


def read_user_layers(
    config: Mapping[str, Any],
    *,
    config_files: Sequence[Path],
    command_line: Mapping[str, Any],
    has_parent: bool,
) -> list[ConfigLayer]:
    """Return the layers that override the defaults, lowest precedence first.

    Snakemake's `config` is authoritative, but it has lost the order of its sources, which decides
    between a shared setting and a data set's. The files and `--config` are therefore replayed on
    top of it, provided that it contains them. It does not if a parent workflow passes a different
    `config:` to the module.

    Args:
        config: The Snakefile's global `config`.
        config_files: The paths given to `--configfile`.
        command_line: The entries given to `--config`.
        has_parent: Whether another workflow uses this one through `module` or `include`. Unknown
            top-level keys then belong to the parent.
    """
    config_layer = create_layer(SNAKEMAKE_CONFIG, config)
    command_line_layer = create_layer(COMMAND_LINE, command_line)
    # Snakemake has already consumed a pipe, and `config` has its content.
    layers = [read_layer(path) for path in config_files if path.is_file()]
    layers.append(command_line_layer)
    replayed = merge_configs(*(layer.values for layer in layers))
    if config_layer.values and config_layer.values != replayed:  # a module may have no `config:`
        if not _contains(config_layer.values, replayed):
            layers = [command_line_layer]
            if not _contains(config_layer.values, command_line_layer.values):
                layers = []
        layers.insert(0, config_layer)
    if not has_parent:
        return layers

    effective = merge_configs(*(layer.values for layer in layers))
    _warn_about_ignored_keys(effective, replayed)
    keys = WorkflowConfig.get_keys()
    return [
        ConfigLayer(layer.origin, {key: layer.values[key] for key in layer.values if key in keys})
        for layer in layers
    ]


def _contains(config: dict[str, Any], overrides: dict[str, Any]) -> bool:
    """Return whether `config` already has every value of `overrides`."""
    return merge_configs(config, overrides) == config


def _warn_about_ignored_keys(effective: dict[str, Any], from_arguments: dict[str, Any]) -> None:
    """Warn about keys of a parent workflow that look as if they were meant for lcapose."""
    keys = WorkflowConfig.get_keys()
    for key in sorted(effective.keys() - keys):
        if matches := difflib.get_close_matches(key, keys, n=1, cutoff=_MISSPELLING_SIMILARITY):
            logger.warning("ignoring the unknown key `%s`; did you mean `%s`?", key, matches[0])
    for key in sorted(from_arguments.keys() & keys):
        if not _contains(effective, {key: from_arguments[key]}):
            logger.warning(
                "`%s` from the command line does not apply, because the parent workflow does not "
                "pass it in the module's `config:`",
                key,
            )


def resolve_dataset_config(layers: Sequence[ConfigLayer], dataset: str) -> TrainingConfig:
    """Return the settings of `dataset`.

    A later layer overrides an earlier one. Within a layer, the data set's `settings` override the
    shared settings, and its `attributes` replace the shared attributes.
    """
    values: dict[str, Any] = {}
    dataset_attributes: dict[str, Any] = {}
    for layer in layers:
        definition = layer.get_definition(dataset)
        values = merge_configs(values, layer.get_shared_settings())
        if isinstance(definition.get("attributes"), dict):
            dataset_attributes = merge_configs(dataset_attributes, definition["attributes"])
            values["attributes"] = dataset_attributes
        if isinstance(definition.get("settings"), dict):
            values = merge_configs(values, definition["settings"])
    return validate_config(TrainingConfig, values, f"definitions.{dataset}.settings.")


def apply_ablation(
    config: TrainingConfig, name: str, ablation: AblationConfig, known_attributes: set[str]
) -> TrainingConfig:
    """Return `config` with the overrides of the ablation `name`.

    An ablation may add a complete attribute. A partial override of one of `known_attributes` is
    skipped if `config` lacks that attribute; one of an unknown attribute is an error.
    """
    overrides = dict(ablation.settings)
    if isinstance(overrides.get("attributes"), dict):
        overrides["attributes"] = {
            attribute: values
            for attribute, values in overrides["attributes"].items()
            if config.attributes.get(attribute)
            or attribute not in known_attributes
            or (isinstance(values, dict) and "sticks" in values)
        }
    values = merge_configs(config.to_dict(), overrides)
    return validate_config(TrainingConfig, values, f"ablations.{name}.settings.")
