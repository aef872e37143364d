"""Prevent a run that omits part of the configuration from retraining and replacing a model.

Training records each setting that the user gave, with its origin. A later run is refused if such a
setting would change although nobody edited it: the run neither sets it nor reads its file.
"""

import json
from pathlib import Path
from typing import Any

from lcapose.config.files import flatten_config, get_nested_value
from lcapose.errors import InputError
from lcapose.pipeline.planning.config_merge import COMMAND_LINE
from lcapose.pipeline.planning.graph import StageGraph
from lcapose.pipeline.planning.planner import Plan
from lcapose.runtime.atomic_write import write_text
from lcapose.runtime.files import compute_file_digest

MODEL_RULE = "publish_model"
_MAX_LISTED_SETTINGS = 4

UserSettings = dict[str, tuple[str, Any]]  # for each dotted key, its origin and its value


def find_user_settings(graph: StageGraph, dataset: str) -> UserSettings:
    """Return the settings that affect the model of `dataset` and that this run sets explicitly."""
    model_prefixes = tuple(f"{key}." for key in graph.get_dependency_keys(MODEL_RULE))
    values = _get_effective_values(graph.plan, dataset)
    user_settings = {}
    for layer in graph.plan.layers[1:]:
        definition = dict(layer.get_definition(dataset))
        overrides = [layer.get_shared_settings()]
        if "attributes" in definition:
            overrides.append({"attributes": definition.pop("attributes")})
        if isinstance(settings := definition.pop("settings", None), dict):
            overrides.append(settings)
        if definition:
            overrides.append({"definition": definition})
        for override in overrides:
            for key, _ in flatten_config(override):
                if f"{key}.".startswith((*model_prefixes, "attributes", "definition.")):
                    user_settings[key] = (layer.origin, get_nested_value(values, key))
    return user_settings


def record_user_settings(graph: StageGraph, dataset: str) -> None:
    """Record the settings with which `dataset` is about to be trained.

    The previous record and the model's digest are kept too, because the training may be interrupted
    before it replaces the model.
    """
    record = {
        "given": find_user_settings(graph, dataset),
        "before": _load_user_settings(graph.plan, dataset),
        "model_before": _hash_model(graph.plan, dataset),
    }
    write_text(_get_record_path(graph.plan, dataset), json.dumps(record, indent=1))


def check_config_drift(graph: StageGraph, dataset: str) -> None:
    """Raise an InputError if this run omits a setting that `dataset` was trained with."""
    plan = graph.plan
    directory = plan.results_directory / dataset
    is_trained = (directory / "model.h5").exists() or (directory / "work/test/default").exists()
    if plan.config.retrain or not is_trained:
        return
    user_keys = find_user_settings(graph, dataset)
    values = _get_effective_values(plan, dataset)
    files = {layer.origin for layer in plan.layers} - {COMMAND_LINE}
    omitted = [
        f"{key}={json.dumps(value)} (from {origin})"
        for key, (origin, value) in _load_user_settings(plan, dataset).items()
        if origin not in files
        and not any(f"{key}.".startswith(f"{user_key}.") for user_key in user_keys)
        and get_nested_value(values, key) != value
    ]
    if not omitted:
        return
    listing = ", ".join(omitted[:_MAX_LISTED_SETTINGS])
    if len(omitted) > _MAX_LISTED_SETTINGS:
        listing += f" and {len(omitted) - _MAX_LISTED_SETTINGS} more"
    raise InputError(
        f"{directory} was trained with {listing}, which this run omits, so it would replace the "
        "model. Pass the same --configfile and --config again, choose another results_dir, or add "
        "--config retrain=true to replace it"
    )


def _get_effective_values(plan: Plan, dataset: str) -> dict[str, Any]:
    """Return the settings and the definition of `dataset`, in JSON form."""
    config = plan.get_variant({"dataset": dataset}).config
    return config.to_dict() | {"definition": plan.get_definition(dataset).to_dict()}


def _load_user_settings(plan: Plan, dataset: str) -> UserSettings:
    """Return the recorded settings of the existing model, or {} if there is no record."""
    record_path = _get_record_path(plan, dataset)
    if not record_path.is_file():
        return {}
    record = json.loads(record_path.read_bytes())
    if record["model_before"] and record["model_before"] == _hash_model(plan, dataset):
        return record["before"]  # the last training did not finish
    return record["given"]


def _get_record_path(plan: Plan, dataset: str) -> Path:
    return plan.results_directory / dataset / "work/configuration.json"


def _hash_model(plan: Plan, dataset: str) -> str | None:
    model_path = plan.results_directory / dataset / "model.h5"
    return compute_file_digest(model_path) if model_path.is_file() else None
