"""Add entries to another tool's YAML file, and leave every existing line as it is."""

import json
import math
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lcapose.errors import InputError
from lcapose.io.text_files import YAML_NULLS

_LINE_END = re.compile(r"\r\n|\r|\n|\Z")
_DEFAULT_INDENT = 2


def add_mapping_entries(path: Path, key: str, entries: Mapping[str, Any]) -> bytes:
    """Return the content of the valid YAML file `path`, with `entries` added to a mapping.

    Comments, layout, encoding and line ends are kept. The file is not modified.

    Args:
        path: The file, whose top level is a mapping.
        key: The top-level key of the mapping. It may be missing or null.
        entries: The new entries, in which every scalar is a string.

    Raises:
        InputError: If the edited text would differ from the original in anything else.
    """
    content = path.read_bytes()
    encoding: str = json.detect_encoding(content)  # by the byte order mark
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        encoding = "windows-1252"
        text = content.decode(encoding)
    try:
        edited_text = _insert_entries(text, key, dict(entries))
        expected = yaml.load(text, Loader=yaml.BaseLoader)
        old_entries = expected[key] if isinstance(expected.get(key), dict) else {}
        expected[key] = old_entries | dict(entries)
        if yaml.load(edited_text, Loader=yaml.BaseLoader) == expected:
            return edited_text.encode(encoding)
    except yaml.YAMLError:
        pass
    raise InputError(
        f"{path}: cannot add {', '.join(entries)} to `{key}`; write `{key}` as indented "
        "`key: value` lines"
    )


def _insert_entries(text: str, key: str, entries: dict[str, Any]) -> str:
    """Return `text` with `entries` in the mapping `key`, in the style of that mapping."""
    newline = next(filter(None, _LINE_END.findall(text)), "\n")

    def insert_lines(text: str, index: int, mapping: dict[str, Any], indent: int) -> str:
        """Insert `mapping` after the line that contains the character `index`."""
        end = next(_LINE_END.finditer(text, index)).start()
        lines = textwrap.indent(_dump(mapping, is_flow=False), " " * indent).splitlines()
        return newline.join([text[:end], *lines]) + text[end:]

    root = yaml.compose(text, Loader=yaml.BaseLoader)
    assert root is not None
    node = next((value for name, value in root.value if name.value == key), None)
    if node is None:
        return insert_lines(text, _find_end_index(root), {key: entries}, root.start_mark.column)
    start = node.start_mark.index
    if node.value in (*YAML_NULLS, []):  # null, `{}` or `[]`
        text = text[:start] + text[node.end_mark.index :]
        return insert_lines(text, start, entries, root.start_mark.column + _DEFAULT_INDENT)
    if not isinstance(node, yaml.MappingNode):
        raise yaml.YAMLError(f"`{key}` is not a mapping")
    if node.flow_style:
        flow_entries = _dump(entries, is_flow=True).strip()[1:-1]
        return f"{text[: start + 1]}{flow_entries}, {text[start + 1 :]}"
    return insert_lines(text, _find_end_index(node), entries, node.start_mark.column)


def _dump(mapping: dict[str, Any], is_flow: bool) -> str:
    """Return ASCII YAML, which is the same in every encoding that a reader may assume."""
    return yaml.safe_dump(mapping, default_flow_style=is_flow, sort_keys=False, width=math.inf)


def _find_end_index(node: yaml.Node) -> int:
    """Return the end of the last value in `node`. A block's own end is after any comments."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return node.end_mark.index
    children = node.value
    if isinstance(node, yaml.MappingNode):
        children = [child for pair in children for child in pair]
    return max(map(_find_end_index, children))
