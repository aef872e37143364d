"""Read and write HDF5 artifacts: trees of dataclasses, arrays and plain values.

The dataset `tree` holds the structure as JSON, and refers to slices of the flat datasets
`arrays/DTYPE`. These are checksummed, and are all that `read` uses. The group `content` presents
the same values as named, shaped datasets for browsing; its arrays are virtual datasets, which
share their bytes with the flat ones. docs/artifacts.md specifies the format.
"""

import json
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from lcapose.errors import InputError
from lcapose.runtime.atomic_write import write_atomically
from lcapose.runtime.serialization import ArrayColumn, DecodeError, Encoder, ScalarColumn, decode
from lcapose.structures.migrations import parse_and_migrate

FORMAT_VERSION = 3
_MIN_WRITE_LENGTH = 20_000  # elements; shorter chunks are merged, since each write has a fixed cost
_MAX_COMPACT_BYTES = 16_384  # a smaller dataset is stored in its own header, which saves space
_REBUILD_HINT = "delete it and run the workflow again, or get a fresh copy"

Content = TypeVar("Content")


@contextmanager
def create_file(path: Path, kind: str, settings: Mapping[str, Any]) -> Iterator[h5py.File]:
    """Yield an empty artifact with its attributes, which replaces `path` if the block succeeds.

    Args:
        path: The file to write.
        kind: The artifact type, which `read` checks.
        settings: The JSON-compatible settings of the stage that writes it.
    """
    # Through a Python file object, HDF5 takes no lock and a failed write raises OSError.
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w+b") as stream,
        h5py.File(stream, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs["kind"] = kind
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["settings"] = json.dumps(settings, sort_keys=True)
        file.attrs["seed"] = settings.get("seed", -1)
        yield file


def write(path: Path, kind: str, content: Any, settings: Mapping[str, Any] | None = None) -> None:
    """Write `content` to `path` atomically.

    Args:
        path: The file to write.
        kind: The artifact type, which `read` checks.
        content: Dataclasses with `stored` fields, lists, tuples, dictionaries with string keys,
            numeric arrays and plain values. An object with a `to_stored` method is replaced by
            that method's result.
        settings: The JSON-compatible settings of the stage that writes it.
    """
    if hasattr(content, "to_stored"):
        content = content.to_stored()
    encoder = Encoder()
    tree = encoder.encode(content, "content")
    text = json.dumps(tree, separators=(",", ":"), check_circular=False).encode()
    with create_file(path, kind, settings or {}) as file:
        file.create_group("arrays")
        _write_flat_array(file, "tree", [np.frombuffer(text, np.uint8)])
        for dtype_name, chunks in encoder.array_chunks.items():
            _write_flat_array(file, f"arrays/{dtype_name}", chunks)
        _write_columns(file, encoder)


def read(path: Path, kind: str, expected: type[Content]) -> Content:
    """Read an artifact of any released format version. No stored code runs, and no lock is taken.

    Args:
        path: The file to read.
        kind: The artifact type that the file must have, such as "model".
        expected: The type to return, such as `Model` or `list[TrainingSet]`. A class can select
            the stored type itself with a class method `from_stored(tree, decode)`, where `tree`
            is the top-level mapping and `decode(stored_type)` converts it.

    Raises:
        InputError: The file is missing, damaged, of another kind or of a newer format version.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = check_header(file, kind)
            text = _read_flat_array(file, "tree").tobytes()
            flat_arrays = {}
            if "arrays" in file:
                group = _open_member(file, "arrays")
                flat_arrays = {name: _read_flat_array(group, name) for name in group}
        if version == FORMAT_VERSION:
            tree = json.loads(text)
        else:
            tree = parse_and_migrate(text, kind, version)
        if hasattr(expected, "from_stored"):
            return expected.from_stored(  # type: ignore[attr-defined]
                tree, lambda stored_type: decode(tree, stored_type, flat_arrays)
            )
        return decode(tree, expected, flat_arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except DecodeError as error:
        raise InputError(f"{path}: {error}; {_REBUILD_HINT}") from None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError):
        raise InputError(
            f"{path}: damaged, truncated or not an lcapose artifact; {_REBUILD_HINT}"
        ) from None


def check_header(file: h5py.File, kind: str, hint: str = _REBUILD_HINT) -> int:
    """Return the file's format version, or raise `InputError` if it is too new or of another kind.

    `hint` tells the user how to get a file of the expected `kind`.
    """
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"format version {version} is newer than the supported version {FORMAT_VERSION}; "
            "upgrade lcapose"
        )
    stored_kind = file.attrs["kind"]
    if stored_kind != kind:
        raise InputError(
            f"its kind is '{stored_kind}', expected '{kind}'; pass the right file, or {hint}"
        )
    return version


def _open_member(group: h5py.Group, name: str) -> Any:
    """Return the member `name` of `group`, without following soft or external links."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing or is a link")
    return group[name]


def _read_flat_array(group: h5py.Group, name: str) -> np.ndarray:
    """Return a numeric dataset whose bytes are all in this file and match its checksum."""
    dataset = _open_member(group, name)
    if dataset.external or dataset.is_virtual:
        raise ValueError(f"{name} is stored outside the file")
    if dataset.dtype.kind not in "biuf":
        raise ValueError(f"{name} has dtype {dataset.dtype}, expected numbers")
    if dataset.nbytes > group.file.id.get_filesize():
        raise ValueError(f"{name} is larger than the file")
    array = dataset[()]
    if zlib.crc32(array) != dataset.attrs["crc32"]:
        raise ValueError(f"{name} does not match its checksum")
    return array


def _write_flat_array(file: h5py.File, name: str, chunks: list[np.ndarray]) -> None:
    """Write the concatenation of the 1-D `chunks` as the dataset `name`, with its checksum."""
    length = sum(map(len, chunks))
    if length < _MIN_WRITE_LENGTH * len(chunks):
        chunks = [np.concatenate(chunks)]
    dataset = file.create_dataset(name, shape=length, dtype=chunks[0].dtype)
    start = 0
    checksum = 0
    for chunk in chunks:
        dataset[start : start + len(chunk)] = chunk
        start += len(chunk)
        checksum = zlib.crc32(chunk.data, checksum)
    dataset.attrs["crc32"] = checksum


def _write_columns(file: h5py.File, encoder: Encoder) -> None:
    """Write each of the encoder's columns as a dataset, or as an attribute if it is one scalar."""
    groups = {"": file.id}
    group_properties = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
    group_properties.set_obj_track_times(False)

    def require_group(path: str) -> Any:
        if path not in groups:
            parent_path, _, name = path.rpartition("/")
            parent = require_group(parent_path)
            groups[path] = h5py.h5g.create(parent, name.encode(), gcpl=group_properties)
        return groups[path]

    # The low-level API is several times faster, and a model has over a hundred columns.
    for path, column in encoder.columns.items():
        group_path, _, name = path.rpartition("/")
        group = require_group(group_path)
        if isinstance(column, ArrayColumn):
            flat_length = encoder.array_lengths[column.dtype_name]
            _write_array_view(group, name.encode(), column, flat_length)
        else:
            _write_scalars(group, name.encode(), column)


def _write_array_view(group: Any, name: bytes, column: ArrayColumn, flat_length: int) -> None:
    """Create a virtual dataset that gives a slice of a flat array the shape of `column`."""
    space = h5py.h5s.create_simple(column.shape)
    properties = _create_dataset_properties()
    if element_count := math.prod(column.shape):
        flat_space = h5py.h5s.create_simple((flat_length,))
        flat_space.select_hyperslab(start=(column.start,), count=(1,), block=(element_count,))
        flat_name = f"/arrays/{column.dtype_name}".encode()
        properties.set_virtual(space, b".", flat_name, flat_space)  # "." is this file
    stored_type = _get_stored_type(np.dtype(column.dtype_name))
    h5py.h5d.create(group, name, stored_type, space, dcpl=properties)


def _write_scalars(group: Any, name: bytes, column: ScalarColumn) -> None:
    """Write a copy of numbers or strings from the tree."""
    values = _convert_scalars(column.values)
    stored_type = _get_stored_type(values.dtype)
    space = h5py.h5s.create_simple(column.shape)
    if not column.shape:
        h5py.h5a.create(group, name, stored_type, space).write(values, mtype=stored_type)
        return
    properties = _create_dataset_properties()
    if values.nbytes <= _MAX_COMPACT_BYTES:
        properties.set_layout(h5py.h5d.COMPACT)
    dataset = h5py.h5d.create(group, name, stored_type, space, dcpl=properties)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values, mtype=stored_type)


def _convert_scalars(values: list[Any]) -> np.ndarray:
    """Return `values` as an array, with strings as UTF-8 and integers as int32 if they fit."""
    if isinstance(values[0], str):
        return np.array([value.encode(errors="backslashreplace") for value in values])
    array = np.array(values)
    if array.dtype.kind == "i" and np.abs(array).max() <= np.iinfo(np.int32).max:
        return array.astype(np.int32)
    return array


@cache
def _get_stored_type(dtype: np.dtype) -> Any:
    """Return the HDF5 type for `dtype`, in which byte strings are marked as UTF-8."""
    if dtype.kind == "S":
        dtype = h5py.string_dtype("utf-8", dtype.itemsize)
    return h5py.h5t.py_create(dtype, logical=True)


def _create_dataset_properties() -> Any:
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)  # so that equal content gives equal bytes
    return properties
