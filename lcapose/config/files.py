"""Read and merge configuration files and `--config` entries. The module imports no pydantic."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lcapose.errors import InputError

CONFIG_FILE_OPTIONS = ("--configfile", "--configfiles")
CONFIG_ENTRY_OPTIONS = ("--config", "-C")


def read_config_file(path: Path) -> dict[str, Any]:
    """Read a YAML or JSON configuration file.

    Raises:
        InputError: With the line number, for a syntax error or a duplicate key.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".json":  # JSON may be indented with tabs, which YAML forbids
            values = json.loads(text, object_pairs_hook=lambda pairs: _build_object(path, pairs))
        else:
            loader = yaml.SafeLoader(text)
            node = loader.get_single_node()
            _check_duplicate_keys(path, node)
            values = loader.construct_document(node) if node else None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it in that encoding") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"{path}: line {line_number}: {error.problem}"
        if error.context_mark:
            message += f" ({error.context}, from line {error.context_mark.line + 1})"
        raise InputError(message) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: contains no settings; expected `key: value` lines")
    return values


def _build_object(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object. `json` alone would silently keep the last of two equal keys."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise InputError(f"{path}: duplicate key `{key}`; merge the two entries")
        values[key] = value
    return values


def _check_duplicate_keys(path: Path, node: yaml.Node | None) -> None:
    """Raise an InputError for a duplicate key, of which PyYAML would silently keep the last."""
    if not isinstance(node, yaml.MappingNode):
        return
    line_numbers: dict[str, int] = {}
    for key_node, value_node in node.value:
        key = str(key_node.value)
        line_number = key_node.start_mark.line + 1
        if key in line_numbers:
            raise InputError(
                f"{path}: line {line_number}: `{key}` is already given in line "
                f"{line_numbers[key]}; merge the two entries"
            )
        line_numbers[key] = line_number
        _check_duplicate_keys(path, value_node)


def validate_config_entry(entry: str) -> None:
    """Raise an InputError that shows the correct form of a `--config` entry Snakemake rejects."""
    key, separator, value = entry.partition("=")
    if not separator:
        raise InputError(f"--config takes KEY=VALUE, not '{entry}'. Put `--` before a target")
    top_level_key, *nested_keys = key.split(".")
    for nested_key in reversed(nested_keys):
        value = f"{{{nested_key}: {value}}}"
    if nested_keys:
        raise InputError(
            f"--config takes no dots in a key; type --config '{top_level_key}={value}'"
        )


def check_repeated_options(arguments: Sequence[str]) -> None:
    """Raise an InputError if Snakemake's `arguments` repeat `--configfile` or `--config`."""
    for names in (CONFIG_FILE_OPTIONS, CONFIG_ENTRY_OPTIONS):
        if sum(argument.partition("=")[0] in names for argument in arguments) > 1:
            raise InputError(f"Snakemake reads only the last {names[0]}; list all values after one")


def merge_configs(*configs: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested mappings recursively. Later ones override earlier ones, key by key."""
    merged: dict[str, Any] = {}
    for config in configs:
        for key, value in config.items():
            if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
                merged[key] = merge_configs(merged[key], value)
            else:
                merged[key] = value
    return merged


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf of a nested mapping."""
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def get_nested_value(config: Any, dotted_key: str) -> Any:
    """Return the value at `dotted_key` in a nested mapping, or None if there is none."""
    for key in dotted_key.split("."):
        config = config.get(key) if isinstance(config, Mapping) else None
    return config
