"""Read the text, CSV and YAML files that users and other tools write."""

import codecs
import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lcapose.errors import InputError

YAML_NULLS = ("", "~", "null", "Null", "NULL")

_DELIMITERS = "\t;,"
_SAMPLE_LINE_COUNT = 20
_EMPTY_CONTENTS = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_text(path: Path) -> str:
    """Return the text of the file `path`, without a byte order mark and with `\\n` newlines.

    A byte order mark selects UTF-8, UTF-16 or UTF-32. Without one, the file is UTF-8 if it is valid
    as such, and otherwise Windows-1252.

    Raises:
        InputError: If the file is unreadable, binary or valid in none of these encodings.
    """
    from bs4 import UnicodeDammit

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if content in _EMPTY_CONTENTS:  # UnicodeDammit logs an empty result as a failure
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    is_supported = (decoded.original_encoding or "").startswith(("utf-", "windows-1252"))
    if not is_supported or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(
            f"{path}: not text in UTF-8, UTF-16 with a byte order mark, or Windows-1252; save it "
            "as plain text or CSV in UTF-8"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_csv_rows(
    path: Path, is_requested: Callable[[list[str]], bool] = lambda row: True
) -> dict[int, list[str]]:
    """Read a table that is delimited by commas, semicolons or tabs.

    Args:
        path: The file.
        is_requested: Receives the cells of each row that has any, and selects the rows to return.

    Returns:
        The non-empty rows by line number, from 1. Cells are stripped, and rows are padded with
        empty cells to equal length.

    Raises:
        InputError: If the file is not a table.
    """
    text = read_text(path)
    sample_lines = text.split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
    # Lines are counted, not characters: decimal commas are frequent, but absent from the header.
    delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in sample_lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            if row and is_requested(row):
                rows[reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}: line {reader.line_num}: {error}") from None
    column_count = max(map(len, rows.values()), default=0)
    return {
        line_number: row + [""] * (column_count - len(row))
        for line_number, row in rows.items()
        if any(row)
    }


def read_yaml_mapping(path: Path) -> dict[str, Any]:
    """Read another tool's YAML file, with every scalar as a string.

    Scalars are not converted because they are mostly names, and YAML 1.1 would turn a joint named
    `no` or `01` into a boolean or a number.

    Returns:
        The top-level mapping without its null values, or {} if the document is not a mapping.

    Raises:
        InputError: If the file is not valid YAML.
    """
    import yaml

    text = read_text(path)
    try:
        document = yaml.load(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from None
    if not isinstance(document, dict):
        return {}
    return {key: value for key, value in document.items() if value not in YAML_NULLS}


def split_path(written_path: str) -> list[str]:
    """Return the components of a POSIX or Windows path that a file contains, without `.`."""
    return [part for part in written_path.replace("\\", "/").split("/") if part not in ("", ".")]
