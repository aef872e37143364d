"""DeepLabCut's machine labels: predictions beside a directory's labels, for a person to refine.

When napari-deeplabcut saves them, it copies every row into the person's table, including the rows
that nobody looked at, and over any labels that the table has for those images.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.io.dlc_table import SCORER, Column, Table, read_table
from lcapose.io.labels.base import format_examples
from lcapose.io.labels.keypoint_table import KeypointTable, parse_keypoints, read_keypoint_table
from lcapose.io.labels.table_project import find_tables
from lcapose.io.text_files import split_path

MACHINE_LABEL_PREFIX = "machinelabels"

_TOLERANCE = 2e-3  # pixels; a person cannot move a point by less


def list_machine_label_paths(directory: Path) -> list[Path]:
    """Return the machine labels of every iteration in `directory`."""
    return sorted(directory.glob(f"{MACHINE_LABEL_PREFIX}*.h5"))


def remove_unrefined_rows(table: KeypointTable, warnings: list[str]) -> KeypointTable:
    """Return the labels `table` without the rows that equal lcapose's machine labels beside it.

    A message about those rows, and one for each unreadable file, is appended to `warnings`.
    """
    unrefined_names = set()
    for path in list_machine_label_paths(table.path.parent):
        try:
            names = _find_equal_rows(table, path)
        except InputError as error:
            warnings.append(f"skipped machine labels: {error}")
            continue
        if names:
            warnings.append(
                f"{table.path}: skipped {len(names)} of its images, whose labels are unchanged "
                f"machine labels: {format_examples(sorted(names))}. Move a point in each image "
                f"that you have checked, or delete {path.name} to accept them all"
            )
        unrefined_names |= names
    indices = [
        index
        for index, name in enumerate(table.image_names)
        if _get_file_name(name) not in unrefined_names
    ]
    return table._replace(
        image_names=[table.image_names[index] for index in indices],
        points=table.points[indices],
        likelihoods=table.likelihoods[indices],
    )


def merge_machine_labels(path: Path, new_table: Table) -> Table:
    """Return `new_table` with the rows of the machine labels `path`, which may not exist.

    Rows of images that a person has labeled since are dropped, so that saving the machine labels
    again cannot undo that work. Rows are named by file name, and sorted.
    """
    tables = [new_table]
    labeled_names: set[str] = set()
    if path.exists():
        tables.insert(0, read_table(path))
        for labels_path in find_tables(path.parent):
            labels = remove_unrefined_rows(read_keypoint_table(labels_path), warnings=[])
            labeled_names.update(name for name, points in _iterate_rows(labels) if points)
    rows = {
        _get_file_name(name): dict(zip(table.columns, values, strict=True))
        for table in tables
        for name, values in zip(table.row_names, table.values, strict=True)
        if table is new_table or _get_file_name(name) not in labeled_names
    }
    # napari merges several scorers only if they have the same columns.
    used_columns = [column for row in rows.values() for column in row if not np.isnan(row[column])]
    scorers = dict.fromkeys(column.scorer for column in [*used_columns, *new_table.columns])
    headers = dict.fromkeys(column[1:] for column in [*new_table.columns, *tables[0].columns])
    columns = [Column(scorer, *header) for scorer in scorers for header in headers]
    row_names = sorted(rows)
    values = [[rows[name].get(column, np.nan) for column in columns] for name in row_names]
    return Table(columns, row_names, np.reshape(values, (len(row_names), len(columns))))


def _find_equal_rows(labels: KeypointTable, machine_labels_path: Path) -> set[str]:
    """Return the file names of the images that have exactly the points that lcapose predicted."""
    columns, row_names, values = read_table(machine_labels_path)
    indices = [index for index, column in enumerate(columns) if column.scorer == SCORER]
    table = Table([columns[index] for index in indices], row_names, values[:, indices])
    predicted_points = dict(_iterate_rows(parse_keypoints(machine_labels_path, table)))
    equal_names = set()
    for name, points in _iterate_rows(labels):
        predicted = predicted_points.get(name, {})
        has_same_keypoints = points and points.keys() == predicted.keys()
        if has_same_keypoints and all(
            np.abs(points[keypoint] - predicted[keypoint]).max() < _TOLERANCE for keypoint in points
        ):
            equal_names.add(name)
    return equal_names


def _iterate_rows(table: KeypointTable) -> Iterator[tuple[str, dict[tuple[str, str], np.ndarray]]]:
    """Yield each row's file name, and its (2,) points by keypoint, without the missing ones."""
    for name, points in zip(table.image_names, table.points, strict=True):
        indices = np.flatnonzero(~np.isnan(points[:, 0]))
        yield _get_file_name(name), {table.keypoints[index]: points[index] for index in indices}


def _get_file_name(row_name: str) -> str:
    return "".join(split_path(row_name)[-1:])
