"""The index file: a table of photos and a table of their people. docs/search.md specifies it.

A file is never changed in place. `write_index` streams rows into a new file, which replaces the old
one atomically and ends with a checksum of its content.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from lcapose import artifacts
from lcapose.errors import InputError
from lcapose.io.generated_files import FileStatus, GeneratedFileBatch, get_file_status
from lcapose.retrieval.file_identity import FileIdentity
from lcapose.runtime.files import read_signature

SOURCE_ID = b"index".hex()  # distinguishes an index from the other .h5 files that lcapose writes

_KIND = "index"
_COPY_ROW_COUNT = 4096  # people that are copied at a time
_USAGE_HINT = "create an index with `lcapose index PHOTOS --output NEW.h5`"


@dataclass(frozen=True)
class IndexSchema:
    """What determines the rows of an index. Rows are comparable only if their schemas are equal.

    Attributes:
        model_digest: The SHA-256 digest of the model file.
        embedding_version: Identifies the code that computes embeddings.
        joint_names: The rows of `joints`.
        attribute_values: By attribute, the values that the codes 0, 1, ... stand for.
    """

    model_digest: str
    embedding_version: int
    joint_names: list[str]
    attribute_values: dict[str, list[str]]


class PhotoEntry(NamedTuple):
    """A photo at the absolute `path`, whose people are `person_count` rows from `first_row`."""

    path: str
    identity: FileIdentity
    first_row: int
    person_count: int


class IndexFile:
    """An index that was verified and is open for reading. Close it, or use `contextlib.closing`.

    Attributes:
        path: The file.
        schema: What computed its rows.
        people: The structured dataset with a row for each person, in the order of the photos.

    Raises:
        InputError: If `path` is missing, damaged or not an index.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such index file; {_USAGE_HINT}")
        self.path = path
        status = _get_stable_status(path)
        if status is FileStatus.MODIFIED:
            raise InputError(f"{path}: damaged, it does not match its checksum; {_USAGE_HINT}")
        if status is not FileStatus.UNCHANGED or not h5py.is_hdf5(path):
            raise InputError(f"{path}: truncated, or not an index; {_USAGE_HINT}")
        self._file = h5py.File(path, "r", locking=False)
        try:
            artifacts.check_header(self._file, _KIND, hint=_USAGE_HINT)
        except (InputError, KeyError) as error:
            self.close()
            raise InputError(f"{path}: not a usable index: {error}") from None
        settings = json.loads(self._file.attrs["settings"])
        self.schema = IndexSchema(**json.loads(settings["schema"]))
        self.people = self._file["people"]
        self._model_reference: str = settings["model"]
        self._directories = list(dict.fromkeys([_get_directory(path), settings["directory"]]))
        self._photos = self._file["photos"][()]

    def close(self) -> None:
        """Close the file. The table of photos stays readable."""
        self._file.close()

    @property
    def photo_count(self) -> int:
        """The number of photos, including those without people."""
        return len(self._photos)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Shape (photo_count + 1,); each photo's first row of `people`, and then the row count."""
        return np.r_[0, self._photos["person_count"].cumsum()]

    @property
    def stored_paths(self) -> np.ndarray:
        """Shape (photo_count,); each photo's encoded path, relative to the index."""
        return self._photos["path"]

    def get_photo(self, photo_index: int) -> tuple[PhotoEntry, list[str]]:
        """Return a photo's entry, and the absolute paths at which it may be; see `_resolve`."""
        path, digest, size, mtime, ctime, person_count = self._photos[photo_index].item()
        candidates = self._resolve(os.fsdecode(path))
        identity = FileIdentity(digest.decode(), (size, mtime, ctime))
        first_row = int(self.first_rows[photo_index])
        return PhotoEntry(candidates[0], identity, first_row, person_count), candidates

    def iterate_photos(self) -> Iterator[tuple[PhotoEntry, list[str]]]:
        """Yield `get_photo` of every photo."""
        return map(self.get_photo, range(self.photo_count))

    def find_model(self) -> str:
        """Return the name of the shipped model, or the path of the model file, that was used."""
        if not os.path.dirname(self._model_reference):
            return self._model_reference
        candidates = self._resolve(self._model_reference)
        return next(filter(os.path.isfile, candidates), candidates[0])

    def _resolve(self, relative_path: str) -> list[str]:
        """Return a path from the index's directory and, if it was moved, from its original one."""
        return [os.path.normpath(os.path.join(base, relative_path)) for base in self._directories]


def write_index(
    path: Path,
    schema: IndexSchema,
    model: str,
    row_type: np.dtype,
    photos: Sequence[tuple[PhotoEntry, Path | np.ndarray]],
    force: bool = False,
) -> None:
    """Write an index atomically, without holding all of its rows in memory.

    Args:
        path: The file to write. It may be one of the sources.
        schema: What computed the rows.
        model: A shipped model's name, or the absolute path of a model file.
        row_type: The structured type of a person's row.
        photos: Each photo, with the source of its rows: a verified index file, or an array.
            Copying is fastest if they are in the order of their sources and rows.
        force: Replace any file. Otherwise one that lcapose did not write is backed up.
    """
    directory = _get_directory(path)
    if os.path.isabs(model):
        model = os.path.join(os.curdir, os.path.relpath(model, directory))
    # The schema is nested as text, because the order of its attributes is that of their codes.
    settings = {"schema": json.dumps(asdict(schema)), "model": model, "directory": directory}
    row_count = sum(entry.person_count for entry, _ in photos)
    with GeneratedFileBatch(force) as batch:
        with artifacts.create_file(batch.add(path, SOURCE_ID), _KIND, settings) as file:
            file["photos"] = _create_photo_table([entry for entry, _ in photos], directory)
            people = file.create_dataset("people", shape=(row_count,), dtype=row_type)
            start = 0
            for rows in _read_row_blocks(photos):
                people[start : start + len(rows)] = rows
                start += len(rows)
        batch.commit()


def copy_index(source: Path, target: Path) -> None:
    """Copy an index whose photos are at their stored paths, making those relative to `target`."""
    with closing(IndexFile(source)) as index:
        photos = [(entry, source) for entry, _ in index.iterate_photos()]
        write_index(target, index.schema, index.find_model(), index.people.dtype, photos)


def _get_stable_status(path: Path) -> FileStatus:
    """Verify the checksum, again if an update replaced the file meanwhile."""
    while True:
        signature = read_signature(path)
        status = get_file_status(path)
        if read_signature(path) == signature:
            return status


def _get_directory(index_path: Path) -> str:
    return os.path.dirname(os.path.realpath(index_path))


def _create_photo_table(entries: Sequence[PhotoEntry], directory: str) -> np.ndarray:
    paths = [os.fsencode(os.path.relpath(entry.path, directory)) for entry in entries]
    row_type = [
        ("path", f"S{max(map(len, paths), default=1)}"),
        ("sha256", "S64"),
        ("size", "i8"),
        ("mtime_ns", "i8"),
        ("ctime_ns", "i8"),
        ("person_count", "i4"),
    ]
    rows = (
        (path, entry.identity.digest, *entry.identity.signature, entry.person_count)
        for path, entry in zip(paths, entries, strict=True)
    )
    return np.fromiter(rows, row_type, len(entries))


def _read_row_blocks(
    photos: Iterable[tuple[PhotoEntry, Path | np.ndarray]],
) -> Iterator[np.ndarray]:
    """Yield the rows of `photos` in order, with one source file open at a time."""
    for _, group in groupby(photos, key=lambda photo: id(photo[1])):
        entries, sources = zip(*group, strict=True)
        if isinstance(sources[0], np.ndarray):
            yield from (sources[0][rows] for rows in _merge_row_ranges(entries))
            continue
        with h5py.File(sources[0], "r", locking=False) as file:
            people = file["people"]
            yield from (people[rows] for rows in _merge_row_ranges(entries))


def _merge_row_ranges(entries: Iterable[PhotoEntry]) -> Iterator[slice]:
    """Yield slices that select the rows of `entries`, merging adjacent ones up to a limit."""
    start = 0
    stop = 0
    for entry in entries:
        if entry.first_row != stop or stop - start >= _COPY_ROW_COUNT:
            yield slice(start, stop)
            start = entry.first_row
        stop = entry.first_row + entry.person_count
    yield slice(start, stop)
