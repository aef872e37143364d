"""Validate configuration values, and turn pydantic's errors into one line per setting."""

import difflib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from lcapose.config.base import BaseConfig
from lcapose.errors import InputError

Config = TypeVar("Config", bound=BaseConfig)

_ERROR_PREFIX = "configuration: "
_EXPECTED_LIST = "expected a list in brackets, as in [a, b]"
_EXPECTED_MAPPING = "expected nested `key: value` settings"
_MESSAGES = {
    "string_pattern_mismatch": "expected a name of letters, digits, - and _",
    "list_type": _EXPECTED_LIST,
    "tuple_type": _EXPECTED_LIST,
    "dict_type": _EXPECTED_MAPPING,
    "model_type": _EXPECTED_MAPPING,
}


def validate_config(
    config_type: type[Config], values: Mapping[str, Any], key_prefix: str = ""
) -> Config:
    """Build `config_type` from nested `values` under their YAML keys.

    Args:
        config_type: The model to build.
        values: The settings, as read from configuration files or `--config`.
        key_prefix: The dotted path of `values` in the configuration, for error messages.

    Raises:
        InputError: With one line for each invalid or unknown key.
    """
    try:
        return config_type.model_validate(_parse_nulls(values), by_alias=True, by_name=False)
    except ValidationError as error:
        problems = error.errors()
        # A tuple with an invalid item is also reported as too short.
        parents = {problem["loc"][:-1] for problem in problems}
        lines = [
            _format_error(problem, key_prefix)
            for problem in problems
            if problem["type"] != "too_short" or problem["loc"] not in parents
        ]
        separator = "\n" + " " * len(_ERROR_PREFIX)
        raise InputError(_ERROR_PREFIX + separator.join(lines)) from None


def _parse_nulls(value: Any) -> Any:
    """Replace "null" with None. Nested `--config` values are strings; pydantic parses the rest."""
    if isinstance(value, Mapping):
        return {key: _parse_nulls(item) for key, item in value.items()}
    return None if value in ("null", "None") else value


def _format_error(problem: Mapping[str, Any], key_prefix: str) -> str:
    """Format one pydantic error as `dotted.key: what was expected, not value`."""
    # pydantic inserts the type that it tried for each member of a union.
    type_names = {config_type.__name__ for config_type in _find_subclasses(BaseConfig)}
    parts = [str(part) for part in problem["loc"]]
    key = key_prefix + ".".join(
        part for part in parts if "[" not in part and part not in type_names
    )
    if problem["type"] == "extra_forbidden":
        return f"{key}: unknown key; {_suggest_key(parts[-1])}"
    message = _MESSAGES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    if not isinstance(problem["input"], dict) and problem["input"] != []:
        message += f", not {problem['input']!r}"
    return f"{key.removesuffix('.')}: {message}" if key else message


def _suggest_key(unknown_key: str) -> str:
    """Return a hint on how to correct `unknown_key`."""
    if "." in unknown_key:
        return "nest it, as in `mixture: {rounds: 2}`"
    if ":" in unknown_key:
        return "put a space after the colon"
    keys = {key for config_type in _find_subclasses(BaseConfig) for key in config_type.get_keys()}
    if unknown_key not in keys and (matches := difflib.get_close_matches(unknown_key, keys, n=1)):
        return f"did you mean '{matches[0]}'?"
    return "config.yaml shows the section of each key"


def _find_subclasses(base: type[BaseConfig]) -> list[type[BaseConfig]]:
    """Return the direct and indirect subclasses of `base`."""
    return [
        subclass
        for child in base.__subclasses__()
        for subclass in (child, *_find_subclasses(child))
    ]
