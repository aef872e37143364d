"""Generate the settings in config.yaml and docs/configuration.md from the config models."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from lcapose.config.base import BaseConfig
from lcapose.config.workflow import TrainingConfig, WorkflowConfig

ROOT = Path(__file__).parents[1]
_LINE_LENGTH = 100
_GENERATED_BLOCK = re.compile(r"(BEGIN settings[^\n]*\n).*?([^\n]*END settings)", re.DOTALL)


class Setting(NamedTuple):
    """A documented setting. `section` is "" at the top level, and `default` is YAML."""

    section: str
    key: str
    default: str
    help_text: str


def read_help_texts(config_type: type[BaseConfig]) -> Iterator[tuple[str, str]]:
    """Yield the YAML key and the docstring of each field that `config_type` itself documents."""
    keys = {name: key for key, name in config_type.get_keys().items()}
    (class_node,) = ast.parse(inspect.getsource(config_type)).body
    for field_node, next_node in pairwise(class_node.body):
        if isinstance(field_node, ast.AnnAssign) and isinstance(next_node, ast.Expr):
            yield keys[field_node.target.id], " ".join(next_node.value.value.split())


def list_settings() -> Iterator[Setting]:
    """Yield all documented settings, in the order of config.yaml."""
    defaults = WorkflowConfig.model_construct().to_dict()
    for config_type in (WorkflowConfig, TrainingConfig):
        for key, help_text in read_help_texts(config_type):
            yield Setting("", key, format_yaml(defaults[key]), help_text)
    for section, section_type in WorkflowConfig.get_section_types().items():
        for group in (*section_type.__bases__, section_type):
            for key, help_text in read_help_texts(group):
                yield Setting(section, key, format_yaml(defaults[section][key]), help_text)


def format_yaml(value: Any) -> str:
    """Return `value` in YAML's flow style, without the decimal point of an integral float."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]


def generate_config_lines() -> Iterator[str]:
    """Yield the generated lines of config.yaml."""
    section = ""
    for setting in list_settings():
        if setting.section != section:
            section = setting.section
            yield f"\n{section}:"
        indent = "  " if section else ""
        entry = f"{indent}{setting.key}: {setting.default}"
        if len(line := f"{entry} # {setting.help_text}") <= _LINE_LENGTH:
            yield line
        else:
            yield textwrap.indent(textwrap.fill(setting.help_text, _LINE_LENGTH - 4), f"{indent}# ")
            yield entry


def generate_table_lines() -> Iterator[str]:
    """Yield the generated lines of docs/configuration.md."""
    yield "| setting | default | meaning |\n|---|---|---|"
    for setting in list_settings():
        dotted_key = f"{setting.section}.{setting.key}".removeprefix(".")
        yield f"| `{dotted_key}` | `{setting.default}` | {setting.help_text} |"


def replace_generated_block(text: str, lines: Iterator[str]) -> str:
    """Return `text` with `lines` between `BEGIN settings` and `END settings`."""
    return _GENERATED_BLOCK.sub(
        lambda match: match[1] + "\n".join(["", *lines, "", match[2]]), text
    )


def render_files() -> dict[Path, str]:
    """Return the up-to-date content of both files."""
    blocks = {
        ROOT / "config.yaml": generate_config_lines(),
        ROOT / "docs/configuration.md": generate_table_lines(),
    }
    return {
        path: replace_generated_block(path.read_text(encoding="utf-8"), lines)
        for path, lines in blocks.items()
    }


if __name__ == "__main__":
    for path, text in render_files().items():
        path.write_text(text, encoding="utf-8")
