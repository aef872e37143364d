"""`lcapose search`: query an index, and write a table or a page of the results."""

import csv
import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import click

from lcapose.errors import InputError
from lcapose.io.generated_files import GeneratedFileBatch, check_replaceable
from lcapose.io.predictions.csv_table import list_box_columns, open_spreadsheet
from lcapose.io.spreadsheet import escape_formula
from lcapose.reporting.search_page import PagePerson, render_search_page
from lcapose.retrieval.search import ClothingIndex, SearchResult

_MAX_PAGE_RESULTS = 1000
_SOURCE_ID = b"search".hex()  # so that the command never replaces predictions or a report

logger = logging.getLogger(__name__)


def search_index(
    index_path: Path,
    *,
    query_path: Path | None,
    region: str | None,
    conditions: Sequence[str],
    count: int,
    output_paths: Sequence[Path],
    force: bool,
) -> None:
    """Search an index, and write the results. If this raises, no file was replaced.

    Args:
        index_path: The index.
        query_path: The photo to rank by, if any.
        region: The only body region to compare, if any.
        conditions: Filters of the form NAME=VALUE.
        count: The maximum number of results.
        output_paths: The `.csv` and `.html` files to write; if empty, CSV is printed.
        force: Replace files that this command did not write, or that were changed since.
    """
    where = _parse_conditions(conditions)
    _validate_outputs(output_paths, count)
    if not force:
        check_replaceable(output_paths, source_id=_SOURCE_ID)
    index = ClothingIndex(index_path)
    query = index.embed_query(query_path) if query_path else None
    results = index.search(query, region=region, where=where, count=count)
    attribute_names = list(index.attribute_values)
    if not output_paths:
        text = io.StringIO()
        _write_table(text, results, attribute_names)
        click.echo(text.getvalue().encode(errors="backslashreplace"), nl=False)
    with GeneratedFileBatch(force) as batch:
        for path in dict.fromkeys(output_paths):
            temporary_path = batch.add(path, _SOURCE_ID)
            if path.suffix.lower() == ".csv":
                with open_spreadsheet(temporary_path) as file:
                    _write_table(file, results, attribute_names)
                continue
            page = render_search_page(
                [PagePerson(_shorten_path(r.file), r.person, r.similarity) for r in results],
                query=PagePerson(query_path, query.person) if query_path and query else None,
                region=region.strip().lower() if region else None,
                conditions=conditions,
            )
            temporary_path.write_text(page, encoding="utf-8", errors="backslashreplace")
        batch.commit()
    logger.info("results: %d, people in the index: %d", len(results), len(index))


def _parse_conditions(conditions: Sequence[str]) -> dict[str, list[str]]:
    """Return the values of NAME=VALUE `conditions` by name."""
    where: dict[str, list[str]] = {}
    for condition in conditions:
        name, separator, value = condition.partition("=")
        if not separator:
            raise InputError(f"--where must be NAME=VALUE, such as sleeve=long, not '{condition}'")
        where.setdefault(name, []).append(value)
    return where


def _validate_outputs(output_paths: Sequence[Path], count: int) -> None:
    for path in output_paths:
        if path.suffix.lower() not in (".csv", ".html"):
            raise InputError(f"--output must end in .csv or .html, not {path}")
        if path.suffix.lower() == ".html" and count > _MAX_PAGE_RESULTS:
            raise InputError(
                f"--count must be at most {_MAX_PAGE_RESULTS} for a page, not {count}; "
                "write a .csv for more"
            )


def _shorten_path(path: Path) -> Path:
    """Return the absolute `path` relative to the working directory, if it is inside it."""
    directory = Path.cwd()
    return path.relative_to(directory) if path.is_relative_to(directory) else path


def _write_table(file: TextIO, results: Sequence[SearchResult], attribute_names: list[str]) -> None:
    header = ["rank", "file", "similarity", *list_box_columns([]), "score"]
    header += [f"attribute_{name}" if name in header else name for name in attribute_names]
    table = csv.writer(file, lineterminator="\n")
    table.writerow(map(escape_formula, header))
    for rank, result in enumerate(results, 1):
        person = result.person
        assert person.box is not None
        cells = [
            rank,
            _shorten_path(result.file).as_posix(),
            None if result.similarity is None else round(result.similarity, 4),
            *person.box.round(2).tolist(),
            round(person.score, 4),
            *(person.attributes[name] for name in attribute_names),
        ]
        table.writerow(map(escape_formula, cells))
