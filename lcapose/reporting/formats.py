"""A table of text, and the Markdown and CSV forms of results."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lcapose.io.spreadsheet import escape_formula


class Table(NamedTuple):
    """A titled table of formatted cells.

    Attributes:
        title: The heading above it.
        header: The column names.
        rows: Each has as many cells as `header`.
        note: A legend below it. Backticks mark code.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def format_number(value: float | None, spec: str = ".1f") -> str:
    """Format `value` with the format `spec`. None gives an empty cell."""
    return "" if value is None else format(value, spec)


def format_interval(bounds: Sequence[float], spec: str = ".1f") -> str:
    """Format the two `bounds` of a confidence interval as "LOW to HIGH"."""
    return " to ".join(format_number(bound, spec) for bound in bounds)


def format_markdown(title: str, tables: Iterable[Table], introduction: str = "") -> str:
    """Return a Markdown document with `title`, an optional `introduction`, and `tables`."""
    blocks = [f"# {title}", introduction]
    for table in tables:
        blocks += [f"## {table.title}", _format_markdown_table(table), table.note]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _format_markdown_table(table: Table) -> str:
    """Return the header and rows of `table`, with escaped cells and aligned columns."""
    rows = [
        [cell.replace("|", "\\|").replace("<", "&lt;") for cell in row]
        for row in (table.header, *table.rows)
    ]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def format_flat_csv(metrics: Mapping[str, Any]) -> str:
    """Return a CSV document with a row for each leaf of `metrics`, named by its JSON path."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("figure", "value"))
    writer.writerows(_iterate_leaves(metrics, path=()))
    return text.getvalue()


def _iterate_leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Yield the slash-separated path and the cell of each leaf in nested dictionaries and lists."""
    if isinstance(value, Mapping | list):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in items:
            yield from _iterate_leaves(item, (*path, str(key)))
    else:
        yield "/".join(path), escape_formula(value)
