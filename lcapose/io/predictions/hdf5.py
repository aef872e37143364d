"""Write HDF5 through a Python file object, which needs no `flock` and survives a full disk."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import h5py

BATCH_SIZE = 1000  # frames that are held in memory at once

Item = TypeVar("Item")


class _DeferredErrorFile(io.FileIO):
    """A file that stores its first write error, and discards later writes.

    The HDF5 library crashes if a write fails while it closes a file.
    """

    error: OSError | None = None

    def write(self, buffer: Any, /) -> int:
        data = memoryview(buffer).cast("B")
        written_count = 0
        try:
            while self.error is None and written_count < len(data):
                written_count += super().write(data[written_count:])
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@contextmanager
def extend_hdf5(path: Path, initial_content: bytes) -> Iterator["h5py.File"]:
    """Write an HDF5 file that was built in memory to `path`, and yield it open for updating.

    Raises:
        OSError: At the end of the block, if a write has failed.
    """
    import h5py

    path.write_bytes(initial_content)
    with _DeferredErrorFile(path, "r+") as raw_file:
        try:
            with h5py.File(raw_file, "r+") as file:
                yield file
        finally:
            # After a lost write, HDF5 may fail on what it reads back. This error is the cause.
            if raw_file.error:
                raise raw_file.error


def append_rows(dataset: "h5py.Dataset", rows: Any) -> None:
    """Append the array `rows` along the first axis of a resizable dataset."""
    start = len(dataset)
    dataset.resize(start + len(rows), axis=0)
    dataset[start:] = rows


def split_into_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yield consecutive lists of up to `BATCH_SIZE` items."""
    iterator = iter(items)
    while batch := list(islice(iterator, BATCH_SIZE)):
        yield batch
