"""Turn the arguments of `lcapose train` into the workflow's configuration file.

Users may create or edit that file, so it is merged with the arguments, not regenerated.
"""

import json
import os
import re
import shlex
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lcapose.config.files import merge_configs, read_config_file
from lcapose.config.methods import CUSTOM_DATASET_ENGINE
from lcapose.config.validation import validate_config
from lcapose.config.workflow import RESERVED_NAMES, WorkflowConfig
from lcapose.errors import InputError
from lcapose.io.labels.discovery import list_json_files, resolve_labels_path
from lcapose.pipeline.planning import WORKFLOW_DIRECTORY
from lcapose.runtime.atomic_write import write_text

_HEADER_START = "# Written by `lcapose train`"
_HEADER = f"""\
{_HEADER_START}, which keeps the settings that you add. This does the same:
#   lcapose run --cores 8 --configfile {{config_path}}
"""
_RESOLVED_SETTINGS_PREFIX = "# The last training used"
_FALLBACK_NAME = "mine"
_GENERIC_NAME = re.compile(
    r"(_?annotations|labels|train|valid|test|data|coco|person_keypoints|config|collecteddata)(\b|_)",
    re.IGNORECASE,
)
_PATH_KEYS = ("annotations", "images", "test_annotations", "test_images")


def resolve_label_paths(
    labels_path: Path, test_labels_path: Path | None
) -> tuple[Path, Path | None]:
    """Return the training and test labels that DATA and `--test` refer to.

    Roboflow's COCO export has a directory for each split. Its `valid`, or else its `test`, is the
    default test set.
    """
    if not list_json_files(labels_path) and list_json_files(labels_path / "train"):
        for split in ("valid", "test"):
            if test_labels_path is None and list_json_files(labels_path / split):
                test_labels_path = labels_path / split
        labels_path = labels_path / "train"
    labels_path = resolve_labels_path(labels_path)
    if test_labels_path is None:
        return labels_path, None
    return labels_path, resolve_labels_path(test_labels_path)


def resolve_model_name(labels_path: Path, name: str | None) -> str:
    """Validate `name`, or derive one from the label file or from one of its two nearest parents."""
    if name is None:
        labels_path = Path(os.path.abspath(labels_path))
        file_stem = labels_path.stem.removesuffix(".pkg")
        for candidate in [file_stem, *(parent.name for parent in labels_path.parents[:2])]:
            if _sanitize_name(candidate) and not _GENERIC_NAME.match(candidate):
                return _sanitize_name(candidate)
        return _FALLBACK_NAME
    if not name or name != _sanitize_name(name):
        raise InputError(
            f"--name takes letters, digits, - and _, and none of {', '.join(RESERVED_NAMES)}, "
            f"not '{name}'; try '{_sanitize_name(name) or _FALLBACK_NAME}'"
        )
    return name


def _sanitize_name(name: str) -> str:
    """Reduce `name` to ASCII letters, digits, `-` and `_`. A reserved name becomes ""."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    sanitized_name = re.sub(r"[^\w-]+", "-", ascii_name).strip("-_")
    return "" if sanitized_name in RESERVED_NAMES else sanitized_name


def write_config(
    model_directory: Path,
    labels_paths: Sequence[Path],
    test_labels_path: Path | None,
    *,
    engine: str | None,
    shard_count: int,
    can_replace_model: bool,
) -> Path:
    """Create or update `config.yaml` in `model_directory`, and return its path.

    An existing file keeps the settings that the arguments do not change.

    Args:
        model_directory: RESULTS/NAME; NAME is also the data set's name.
        labels_paths: The sets of training labels.
        test_labels_path: The test labels. If None, those of an existing file stay.
        engine: The engine. If None, that of an existing file stays.
        shard_count: The value of `shards`, unless an existing file has one.
        can_replace_model: Whether a model that was trained on none of them may be replaced.

    Raises:
        InputError: If an existing file is not a configuration of this model. It is not modified.
    """
    config_path = model_directory / "config.yaml"
    name = model_directory.name
    old_text = ""
    old_config: dict[str, Any] = {}
    if config_path.exists():
        old_config = read_config_file(config_path)
        old_text = config_path.read_text(encoding="utf-8-sig")
    try:
        definitions = {str(k): v for k, v in (old_config.get("definitions") or {}).items()}
        definition = {**(definitions.get(name) or {})}
    except (AttributeError, TypeError):
        raise InputError(
            f"{config_path}: write `definitions` as indented `key: value` lines"
        ) from None

    old_paths = _to_list(definition.get("annotations"))
    if not any(_is_same_path(old, path) for old in old_paths for path in labels_paths):
        if (model_directory / "model.h5").exists() and not can_replace_model:
            raise InputError(
                f"{model_directory} holds a model of other labels; choose another --name, or pass "
                f"`--name {name}` to replace it"
            )
        if "annotations" in definition:
            definition = {key: value for key, value in definition.items() if key not in _PATH_KEYS}
    _set_label_paths(definition, labels_paths, key_prefix="")
    if test_labels_path is not None:
        _set_label_paths(definition, [test_labels_path], key_prefix="test_")

    defaults = {"engine": CUSTOM_DATASET_ENGINE, "shards": shard_count}
    overrides: dict[str, Any] = {"datasets": [name], "results_dir": str(model_directory.parent)}
    if engine is not None:
        overrides["engine"] = engine
    config = merge_configs(defaults, old_config, overrides)
    config["definitions"] = definitions | {name: definition}
    if config != old_config:
        if old_config:
            _check_config_is_updatable(config_path, old_text, old_config, config)
        write_text(config_path, _format_config(config_path, old_text, old_config, config))
    return config_path


def _is_same_path(config_value: object, path: Path) -> bool:
    if not isinstance(config_value, str):
        return False
    return Path(config_value).expanduser().resolve() == path.resolve()


def _to_list(config_value: object) -> list[Any]:
    """Return the entries of a setting that takes one value or a list; [] if it is absent."""
    if config_value is None:
        return []
    return config_value if isinstance(config_value, list) else [config_value]


def _set_label_paths(
    definition: dict[str, Any], labels_paths: Sequence[Path], key_prefix: str
) -> None:
    """Point `definition` at `labels_paths`.

    A set that it has keeps its `images`. So does an `images` that was set without labels.
    """
    annotations_key = f"{key_prefix}annotations"
    images_key = f"{key_prefix}images"
    old_paths = _to_list(definition.get(annotations_key))
    if len(old_paths) == len(labels_paths) and all(map(_is_same_path, old_paths, labels_paths)):
        return
    old_directories = _to_list(definition.get(images_key))
    if len(old_directories) == 1:
        old_directories *= len(old_paths) or 1

    def find_directory(labels_path: Path) -> str:
        for old_path, old_directory in zip(old_paths, old_directories, strict=False):
            if _is_same_path(old_path, labels_path):
                return old_directory
        return str(_find_image_directory(labels_path))

    def unwrap_single(values: list[str]) -> str | list[str]:
        return values if len(values) > 1 else values[0]

    if old_paths or not old_directories:
        definition[images_key] = unwrap_single(list(map(find_directory, labels_paths)))
    definition[annotations_key] = unwrap_single(list(map(str, labels_paths)))


def _find_image_directory(labels_path: Path) -> Path:
    """Return the labels' directory, or that of the images in CVAT's and COCO's layout."""
    if labels_path.parent.name == "annotations":  # annotations/person_keypoints_SPLIT.json
        root = labels_path.parent.parent
        split = labels_path.stem.removeprefix("person_keypoints_")
        for directory in (root / "images" / split, root / split, root / "images"):
            if directory.is_dir():
                return directory
    return labels_path if labels_path.is_dir() else labels_path.parent


def _check_config_is_updatable(
    config_path: Path, old_text: str, old_config: dict[str, Any], config: dict[str, Any]
) -> None:
    """Raise `InputError` if the existing file is another program's or another workflow's."""
    hint = "The file was not modified; correct it, or choose another --results or --name"
    default_config = read_config_file(WORKFLOW_DIRECTORY / "config.yaml")
    try:
        validate_config(WorkflowConfig, merge_configs(default_config, config))
    except InputError as error:
        raise InputError(
            f"{config_path} is not a valid lcapose configuration: {error}\n{hint}"
        ) from None
    if _HEADER_START in old_text:  # its directory may have been renamed or copied
        return
    is_conflicting = {
        "datasets": old_config.get("datasets") != config["datasets"],
        "results_dir": not _is_same_path(
            old_config.get("results_dir"), Path(config["results_dir"])
        ),
    }
    for key in sorted(is_conflicting.keys() & old_config.keys()):
        if is_conflicting[key]:
            raise InputError(
                f"{config_path}: `{key}` is {old_config[key]}, expected {config[key]}. {hint}"
            )


def _format_config(
    config_path: Path, old_text: str, old_config: dict[str, Any], config: dict[str, Any]
) -> str:
    """Return the YAML text of `config`, with as much of `old_text` as possible.

    If keys are only added, they are appended. Otherwise only full-line comments are kept.
    """
    header = _HEADER.format(config_path=shlex.quote(str(config_path)).replace("\n", " "))
    old_lines = [f"{line}\n" for line in old_text.splitlines()]
    user_lines = [line for line in old_lines if line not in header.splitlines(keepends=True)]
    added_settings = {key: value for key, value in config.items() if key not in old_config}
    appended_text = "".join([header, *user_lines, _dump_yaml(added_settings)])
    with suppress(yaml.YAMLError):  # a file in flow style, or with an end marker
        if yaml.safe_load(appended_text) == config:
            return appended_text
    comments = [line.lstrip() for line in user_lines if line.lstrip().startswith("#")]
    return "".join([header, *comments, _dump_yaml(config)])


def _dump_yaml(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)


def record_resolved_settings(model_directory: Path, is_network: bool) -> None:
    """Record in `config.yaml` the network settings that training derived from the labels.

    They are a comment, so that they are derived again when the labels change.
    """
    from lcapose import artifacts
    from lcapose.engines.network.layers import Head
    from lcapose.engines.network.training_plan import TrainingPlan

    plan_path = model_directory / "work/test/default/recipe.h5"
    pose_head_path = model_directory / "work/test/default/pose.h5"
    if not (plan_path.exists() and pose_head_path.exists()):
        return
    config_path = model_directory / "config.yaml"
    old_text = config_path.read_text(encoding="utf-8-sig")
    text = re.sub(rf"(?m)^{_RESOLVED_SETTINGS_PREFIX}.*\n?", "", old_text)
    if is_network:
        settings = artifacts.read(plan_path, "recipe", TrainingPlan).get_resolved_settings()
        settings["steps"] = len(artifacts.read(pose_head_path, "pose", Head).losses)
        flow_mapping = json.dumps(settings).replace('"', "")
        text = f"{_RESOLVED_SETTINGS_PREFIX} network: {flow_mapping}\n{text}"
    if text != old_text:
        write_text(config_path, text)
