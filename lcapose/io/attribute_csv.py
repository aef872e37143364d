"""Read a spreadsheet of attribute labels: a row per image and a column per attribute."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lcapose.errors import InputError
from lcapose.io.text_files import read_csv_rows, split_path
from lcapose.runtime.files import IMAGE_SUFFIXES
from lcapose.structures.attribute_labels import (
    normalize_attribute_labels,
    normalize_label_text,
    unify_spellings,
)

_FILE_HEADER_PATTERN = re.compile(
    r"(file|image|img|photo|picture|path)s?([ _-]?(file|name|path|id|number))*", re.IGNORECASE
)


class AttributeTable(NamedTuple):
    """The contents of an attribute spreadsheet.

    Attributes:
        column_names: The attribute names, in the file's order.
        labels: For each image that has a row, its labels by attribute name.
        unmatched_rows: A message for each row that names none of the images.
    """

    column_names: list[str]
    labels: dict[Path, dict[str, str]]
    unmatched_rows: list[str]


class _ImageIndex:
    """Finds images by the names that a user types."""

    def __init__(self, image_paths: Iterable[Path]) -> None:
        self._entries_by_name: dict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
        for image_path in image_paths:
            name, *directories = _split_reversed(image_path.absolute().as_posix())
            for key in {name, _strip_leading_zeros(PurePosixPath(name).stem)}:
                self._entries_by_name[key].append((image_path, directories))

    def find_images(self, cell: str) -> list[Path]:
        """Return the images that `cell` names, with or without a suffix and directories.

        Of several images with that name, those whose directories match best are returned.
        """
        parts = _split_reversed(cell)
        if not parts:
            return []
        name, *directories = parts
        scores = {
            image_path: [a == b for a, b in zip(directories, image_directories, strict=False)]
            for image_path, image_directories in self._entries_by_name.get(
                _strip_leading_zeros(name), ()
            )
        }
        best_score = max(scores.values(), default=None)
        return [image_path for image_path, score in scores.items() if score == best_score]


def read_attribute_csv(path: Path, image_paths: Iterable[Path]) -> AttributeTable:
    """Read the attribute labels of `image_paths` from the spreadsheet `path`.

    One column names the images. Every other column with a header is an attribute. Rows above the
    header, such as a title, are skipped.

    Raises:
        InputError: If the file column, the header or the image of a row is missing or ambiguous,
            or if two rows give one image different labels.
    """
    rows = read_csv_rows(path)
    image_index = _ImageIndex(image_paths)
    file_column = _find_file_column(path, list(rows.values()), image_index)
    images_by_line = {line: image_index.find_images(row[file_column]) for line, row in rows.items()}
    header_line = _find_header_line(path, rows, file_column, images_by_line)

    column_names = {
        column: normalize_label_text(name)
        for column, name in enumerate(rows[header_line])
        if name and column != file_column
    }
    if len({name.casefold() for name in column_names.values()}) < len(column_names):
        raise InputError(
            f"{path}: line {header_line}: two columns have the same name in "
            f"{list(column_names.values())}"
        )

    data_lines = [line for line in rows if line > header_line]
    raw_labels = [
        {name: rows[line][column] for column, name in column_names.items()} for line in data_lines
    ]
    row_labels = unify_spellings([normalize_attribute_labels(labels) for labels in raw_labels])

    table = AttributeTable(list(column_names.values()), labels={}, unmatched_rows=[])
    first_lines: dict[Path, int] = {}
    for line, labels in zip(data_lines, row_labels, strict=True):
        location = f"{path}: line {line}: '{rows[line][file_column]}'"
        images = images_by_line[line]
        if not images:
            table.unmatched_rows.append(f"{location} matches none of the images")
            continue
        if len(images) > 1:
            raise InputError(
                f"{location} could be {images[0]} or {images[1]}; write its directory and suffix"
            )
        first_line = first_lines.setdefault(images[0], line)
        image_labels = table.labels.setdefault(images[0], {})
        if any(image_labels.get(name, label) != label for name, label in labels.items()):
            raise InputError(f"{location} has different labels in line {first_line}")
        image_labels.update(labels)
    return table


def _find_file_column(path: Path, rows: list[list[str]], image_index: _ImageIndex) -> int:
    """Return the index of the column that names the images.

    Any column of numbers can match images such as `1.jpg`, so the number of matches alone does
    not decide. Cells with an image suffix take precedence, then a header such as `file`.
    """
    columns = list(zip(*rows, strict=True))
    matches = [[image_index.find_images(cell) for cell in cells] for cells in columns]
    match_counts = [len({image for images in column for image in images}) for column in matches]

    def has_file_header(column: int) -> bool:
        for cell, images in zip(columns[column], matches[column], strict=True):
            if images or _FILE_HEADER_PATTERN.fullmatch(cell):
                return not images
        return False

    all_columns = range(len(columns))
    with_suffixes = [column for column in all_columns if _holds_file_names(columns[column])]
    with_header = [column for column in all_columns if has_file_header(column)]
    candidates = with_suffixes or with_header or list(all_columns)
    candidates = [column for column in candidates if match_counts[column]]
    if not candidates:
        raise InputError(f"{path}: no column names any of the images")

    best_column = max(candidates, key=lambda column: match_counts[column])
    for column in candidates:
        is_comparable = 2 * match_counts[column] > match_counts[best_column]
        disagrees = any(
            first and second and not set(first) & set(second)
            for first, second in zip(matches[column], matches[best_column], strict=True)
        )
        if is_comparable and disagrees:
            first, second = sorted((column + 1, best_column + 1))
            raise InputError(
                f"{path}: columns {first} and {second} could both name the images; give only the "
                "file column the header `file`, or write only its names with their suffixes"
            )
    return best_column


def _find_header_line(
    path: Path, rows: dict[int, list[str]], file_column: int, images_by_line: dict[int, list[Path]]
) -> int:
    """Return the line number of the header, which precedes the first image name.

    A row with a header such as `file` takes precedence, then the first of the fullest rows.
    """
    scores = {}
    for line, row in rows.items():
        if images_by_line[line] or _has_image_suffix(row[file_column]):
            break
        label_cell_count = sum(bool(cell) for cell in row) - bool(row[file_column])
        if label_cell_count:
            has_file_header = bool(_FILE_HEADER_PATTERN.fullmatch(row[file_column]))
            scores[line] = (has_file_header, label_cell_count)
    if not scores:
        raise InputError(f"{path}: needs a header, and a column of labels beside the file names")
    return max(scores, key=lambda line: scores[line])


def _holds_file_names(cells: Iterable[str]) -> bool:
    """Return whether at least half of the non-empty `cells` end in an image suffix."""
    flags = [_has_image_suffix(cell) for cell in cells if cell]
    return any(flags) and 2 * sum(flags) >= len(flags)


def _has_image_suffix(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES


def _split_reversed(written_path: str) -> list[str]:
    """Return the case-folded components of `written_path`, the file name first."""
    return split_path(unicodedata.normalize("NFC", written_path).casefold())[::-1]


def _strip_leading_zeros(name: str) -> str:
    """Normalize a numeric name as a spreadsheet does, which turns `007` into `7`."""
    return name.lstrip("0") if name.isdecimal() else name
