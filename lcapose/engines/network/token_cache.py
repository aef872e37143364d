"""The tokens and targets of the training views on disk, so that memory does not grow with them.

A shard is an HDF5 file with a dataset for each of a view's arrays, and a row for each view.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lcapose import artifacts
from lcapose.errors import InputError

View = dict[str, np.ndarray]

_WRITE_BATCH_SIZE = 32  # views; each write has a fixed cost


class TokenCache:
    """Random access to the views of open `shards`, which are indexed consecutively."""

    def __init__(self, shards: Iterable[h5py.Group]) -> None:
        self._locations: list[tuple[dict[str, h5py.Dataset], int]] = []
        for shard in shards:
            datasets = dict(shard)
            self._locations += [(datasets, row) for row in range(shard.attrs["view_count"])]

    def __len__(self) -> int:
        return len(self._locations)

    def read_batch(self, name: str, view_indices: Iterable[int]) -> np.ndarray:
        """Return the array `name` of each of the views, stacked along a new first axis."""
        locations = (self._locations[index] for index in view_indices)
        return np.array([datasets[name][row] for datasets, row in locations])


@contextmanager
def open_token_cache(paths: Sequence[Path]) -> Iterator[TokenCache]:
    """Open the shards at `paths` for reading, and close them on exit.

    Raises:
        InputError: If a shard cannot be read.
    """
    with ExitStack() as stack:
        shards = []
        for path in paths:
            try:
                shard = stack.enter_context(h5py.File(path, "r", locking=False))
            except OSError:
                shard = None
            if shard is None or "view_count" not in shard.attrs:
                raise InputError(
                    f"{path}: not a readable token cache; delete it and run the workflow again"
                )
            shards.append(shard)
        yield TokenCache(shards)


def write_token_shard(
    path: Path, views: Iterable[View], view_count: int, settings: Mapping[str, Any]
) -> None:
    """Write a shard atomically, holding a few views in memory at a time.

    Args:
        path: The file to write.
        views: The views, whose arrays of the same name have the same shape.
        view_count: The number of `views`.
        settings: Stored as the artifact's `settings` attribute.
    """
    with artifacts.create_file(path, "tokens", settings) as file:
        file.attrs["view_count"] = view_count
        remaining_views = iter(views)
        row = 0
        while batch := list(islice(remaining_views, _WRITE_BATCH_SIZE)):
            for name, array in batch[0].items():
                dataset = file.require_dataset(name, (view_count, *array.shape), array.dtype)
                dataset[row : row + len(batch)] = np.array([view[name] for view in batch])
            row += len(batch)
