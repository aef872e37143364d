"""Read and write DeepLabCut's table, of labels or predictions, as CSV or HDF5.

It is a pandas DataFrame with a row per image or frame. Its column levels are the scorer, optionally
the individual, the body part and the coordinate. pandas itself is not used: `read_hdf` unpickles,
and so executes, whatever a file contains, and `to_hdf` needs the whole table in memory.
"""

import csv
import io
import math
import pickle
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lcapose.errors import InputError
from lcapose.io.predictions.hdf5 import append_rows, extend_hdf5, split_into_batches
from lcapose.io.spreadsheet import escape_formula
from lcapose.io.text_files import read_csv_rows

SCORER = "lcapose"
PREDICTED_COORDINATES = ("x", "y", "likelihood")

_HDF5_KEY = "df_with_missing"
_LEVEL_NAMES = ("scorer", "individuals", "bodyparts", "coords")
_LABEL_COORDINATES = ("x", "y", "visible")
_EMPTY_CELLS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
# Not an empty cell: `pandas.read_csv` takes an empty first row for the names of the index.
_MISSING_CELL = "NaN"
_CHUNK_VALUE_COUNT = 8192


class Column(NamedTuple):
    """The header of a column. `individual` is empty in a single-animal table."""

    scorer: str
    individual: str
    body_part: str
    coordinate: str


class Table(NamedTuple):
    """The contents of a table.

    Attributes:
        columns: The header of each column.
        row_names: The image path or the frame index of each row, as text.
        values: Shape (row_count, column_count); NaN for an empty cell.
    """

    columns: list[Column]
    row_names: list[str]
    values: np.ndarray


# A row's index and its (column_count,) values. The index has the same length in every row: a frame
# index, an image path, or the components of that path.
Row = tuple[tuple[int] | tuple[str, ...], np.ndarray]


def read_table(path: Path, is_frame_requested: Callable[[int], bool] = lambda index: True) -> Table:
    """Read the table `path`, which is HDF5 if its suffix is `.h5` and CSV otherwise.

    Args:
        path: The file.
        is_frame_requested: Selects among the rows that have a frame index. Others are always read.

    Raises:
        InputError: If the table is malformed.
    """

    def is_row_requested(name: str) -> bool:
        return not name.isdecimal() or is_frame_requested(int(name))

    read_file = _read_hdf5 if path.suffix.lower() == ".h5" else _read_csv
    return read_file(path, is_row_requested)


def write_csv_table(
    path: Path, columns: Sequence[Column], rows: Iterable[Row], index_length: int = 1
) -> None:
    """Write `rows`, whose indices have `index_length` components, as `DataFrame.to_csv` does."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for name, cells in _get_column_levels(columns).items():
            writer.writerow([name, *[""] * (index_length - 1), *map(escape_formula, cells)])
        for index, values in rows:
            cells = [_MISSING_CELL if math.isnan(value) else value for value in values.tolist()]
            writer.writerow([*map(escape_formula, index), *cells])


def write_hdf5_table(path: Path, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    """Write at least one of `rows` in pandas' `fixed` layout. Only the indices stay in memory.

    Unlike the `table` layout, it needs no pickled attribute and has no limit on the columns.
    """
    import h5py

    empty_file = io.BytesIO()
    h5py.File(empty_file, "w").close()
    with extend_hdf5(path, empty_file.getvalue()) as file:
        group = file.create_group(_HDF5_KEY)
        _set_attributes(
            group,
            pandas_type="frame",
            pandas_version="0.15.2",  # of the layout; every later pandas writes this value
            encoding="UTF-8",
            errors="strict",
            ndim=2,
            nblocks=1,
        )
        for name in ("axis0", "block0_items"):
            _write_index(group, name, _get_column_levels(columns).items())
        values = group.create_dataset(
            "block0_values",
            shape=(0, len(columns)),
            maxshape=(None, len(columns)),
            chunks=(math.ceil(_CHUNK_VALUE_COUNT / len(columns)), len(columns)),
            dtype=float,
        )
        _set_attributes(values, transposed=1)
        index_batches = []
        for batch in split_into_batches(rows):
            index_batches.append(np.array([index for index, _ in batch]))
            append_rows(values, np.array([row_values for _, row_values in batch]))
        _write_index(group, "axis1", [("", level) for level in np.concatenate(index_batches).T])


def _get_column_levels(columns: Sequence[Column]) -> dict[str, Sequence[Any]]:
    """Return the header cells by level name, without `individuals` if none has a name."""
    levels: dict[str, Sequence[Any]] = dict(
        zip(_LEVEL_NAMES, zip(*columns, strict=True), strict=True)
    )
    if not any(levels["individuals"]):
        del levels["individuals"]
    return levels


def _set_attributes(node: Any, **attributes: str | int) -> None:
    """Set attributes of an HDF5 `node`, with the types that PyTables reads as `str` and `int`."""
    import h5py

    for name, value in attributes.items():
        if isinstance(value, str):
            node.attrs.create(name, value.encode(), dtype=h5py.string_dtype(length=len(value)))
        else:
            node.attrs[name] = value


def _write_index(group: Any, name: str, levels: Iterable[tuple[str, Any]]) -> None:
    """Write a pandas Index or MultiIndex from the name, possibly empty, and cells of each level."""

    def write_array(key: str, array: np.ndarray) -> Any:
        is_text = array.dtype.kind == "U"
        group[key] = np.char.encode(array, "utf-8", "backslashreplace") if is_text else array
        _set_attributes(group[key], kind="string" if is_text else "integer")
        return group[key]

    levels = list(levels)
    if len(levels) == 1:
        _set_attributes(group, **{f"{name}_variety": "regular"})
        write_array(name, levels[0][1])
        return
    _set_attributes(group, **{f"{name}_variety": "multi"})
    _set_attributes(group, **{f"{name}_nlevels": len(levels)})
    for index, (level_name, cells) in enumerate(levels):
        unique_cells, codes = np.unique(cells, return_inverse=True)
        dataset = write_array(f"{name}_level{index}", unique_cells)
        if level_name:
            _set_attributes(dataset, name=level_name)
        write_array(f"{name}_label{index}", codes)


def _read_csv(path: Path, is_row_requested: Callable[[str], bool]) -> Table:
    rows = read_csv_rows(path, lambda row: is_row_requested(row[0].strip()))
    header_lines: dict[str, int] = {}
    for line, row in rows.items():
        header_lines.setdefault(next(filter(None, row)).lower(), line)
    coordinates = [cell.lower() for cell in rows.get(header_lines.get("coords", 0), ())]
    if "bodyparts" not in header_lines or "x" not in coordinates:
        raise InputError(f"{path}: lacks DeepLabCut's header rows `bodyparts` and `coords`")

    empty_row = [""] * len(coordinates)
    levels = [rows.get(header_lines.get(name, 0), empty_row) for name in _LEVEL_NAMES[:-1]]
    # The image path fills one column, or one for each of its components.
    first_column = min(coordinates.index(axis) for axis in ("x", "y") if axis in coordinates)
    columns = list(map(Column, *levels, coordinates))[first_column:]

    data_rows = {line: row for line, row in rows.items() if line > header_lines["coords"]}
    has_decimal_point = any(
        "." in cell for row in data_rows.values() for cell in row[first_column:]
    )

    def parse_number(cell: str, column: Column, line: int) -> float:
        try:
            return float(cell if has_decimal_point else cell.replace(",", "."))
        except ValueError:
            if cell.lower() in _EMPTY_CELLS or column.coordinate not in _LABEL_COORDINATES:
                return math.nan
            raise InputError(f"{path}: line {line}: '{cell}' is not a plain number") from None

    values = [
        parse_number(cell, column, line)
        for line, row in data_rows.items()
        for cell, column in zip(row[first_column:], columns, strict=True)
    ]
    row_names = ["/".join(row[:first_column]) for row in data_rows.values()]
    return Table(columns, row_names, np.reshape(values, (len(data_rows), len(columns))))


def _read_hdf5(path: Path, is_row_requested: Callable[[str], bool]) -> Table:
    """Read either of the layouts that pandas writes."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            (group,) = file.values()
            read_layout = _read_table_layout if "table" in group else _read_fixed_layout
            row_names, blocks = read_layout(group)
        row_indices = [index for index, name in enumerate(row_names) if is_row_requested(name)]
        values = np.hstack(
            [
                np.reshape(block, (len(row_names), len(headers)))[row_indices].astype(float)
                for headers, block in blocks
            ]
        )
        columns = [
            Column(str(scorer), *map(str, ("", *levels)[-3:]))  # a missing individual is empty
            for headers, _ in blocks
            for scorer, *levels in headers
        ]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, pickle.UnpicklingError):
        raise InputError(f"{path}: not a readable table of DeepLabCut's; give its CSV") from None
    return Table(columns, [row_names[index] for index in row_indices], values)


# pandas stores the columns of each dtype as one block: their headers and their values.
_Block = tuple[list[tuple[str, ...]], np.ndarray]


class _RestrictedUnpickler(pickle.Unpickler):
    """Loads lists, tuples and strings, and refuses anything that could execute code."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"{module}.{name}")


def _read_table_layout(group: Any) -> tuple[list[str], list[_Block]]:
    """Return the row names and the blocks of an HDF5 `group` in pandas' `table` layout."""
    dataset = group["table"]
    records = dataset[()]
    blocks = [
        (_RestrictedUnpickler(io.BytesIO(dataset.attrs[f"{name}_kind"])).load(), records[name])
        for name in records.dtype.names
        if name.startswith("values_block_")
    ]
    return _decode_strings(records["index"]), blocks


def _read_fixed_layout(group: Any) -> tuple[list[str], list[_Block]]:
    """Return the row names and the blocks of an HDF5 `group` in pandas' `fixed` layout."""
    blocks = [
        (_read_index(group, f"block{index}_items"), group[f"block{index}_values"][()])
        for index in range(group.attrs["nblocks"])
    ]
    return ["/".join(parts) for parts in _read_index(group, "axis1")], blocks


def _read_index(group: Any, name: str) -> list[tuple[str, ...]]:
    """Return the entries of the pandas Index or MultiIndex `name`, each as a tuple of levels."""
    if name in group:
        return [(text,) for text in _decode_strings(group[name][()])]
    levels = [
        _decode_strings(group[f"{name}_level{level}"][()][group[f"{name}_label{level}"][()]])
        for level in range(group.attrs[f"{name}_nlevels"])
    ]
    return list(zip(*levels, strict=True))


def _decode_strings(array: np.ndarray) -> list[str]:
    """Convert UTF-8 bytes, or the integers of a level such as a numbered directory, to text."""
    if array.dtype.kind == "i":
        return [str(number) for number in array]
    return np.char.decode(array, "utf-8").tolist()
