"""Create or update an index, embedding only the photos whose content it does not have yet.

New rows go to checkpoints: small index files in a hidden directory, which a later run reuses.
Merging them with the old index is the last step, so an interruption leaves that index as it was.
"""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.estimator import validate_count
from lcapose.io.discovery import discover_inputs
from lcapose.io.file_types import is_video
from lcapose.io.generated_files import RECORD_DIRECTORY_NAME, check_replaceable
from lcapose.io.images import read_image
from lcapose.retrieval.embedder import PersonEmbedder
from lcapose.retrieval.file_identity import FileIdentity, find_unchanged_file, identify_file
from lcapose.retrieval.index_file import SOURCE_ID, IndexFile, PhotoEntry, write_index
from lcapose.runtime.directory_lock import lock_directory
from lcapose.runtime.files import read_signature
from lcapose.runtime.parallel import count_usable_cores, map_in_order

# A checkpoint is due after a tenth of the time so far, within these limits.
_MIN_CHECKPOINT_SECONDS = 1
_MAX_CHECKPOINT_SECONDS = 60

PathInput = str | os.PathLike[str]
ProgressTracker = Callable[[Iterable, int], Iterable]  # wraps the items, given their number

logger = logging.getLogger(__name__)


@dataclass
class IndexSummary:
    """The result of `update_index`.

    Attributes:
        photo_count: The photos in the index, including those without people.
        person_count: The people in the index.
        embedded_count: The photos that this run embedded. The others' rows were reused.
        removed_count: The photos that left the index. Renamed and moved ones do not count.
        errors: A message for each file or directory that was skipped as unreadable.
    """

    photo_count: int = 0
    person_count: int = 0
    embedded_count: int = 0
    removed_count: int = 0
    errors: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"photos: {self.photo_count}, people: {self.person_count}; newly embedded: "
            f"{self.embedded_count}, removed: {self.removed_count}, skipped: {len(self.errors)}"
        )


def update_index(
    photos: PathInput | Iterable[PathInput],
    index: PathInput,
    *,
    model: PathInput | None = None,
    prune: bool = False,
    force: bool = False,
    threads: int | None = None,
    track_progress: ProgressTracker = lambda items, total: items,
    is_stopped: Callable[[], bool] = lambda: False,
) -> IndexSummary:
    """Add photos to an index, which is created if necessary, and update those that it has.

    Args:
        photos: Images, and directories that are searched recursively; one path or several.
        index: The index file, whose name ends in `.h5`.
        model: "people", or a model file that is based on it. The default is the index's model, or
            "people" for a new index. If the model has changed, every photo is embedded again.
        prune: Remove the photos that are not in `photos`.
        force: Replace a file that is damaged or not an index.
        threads: The number of threads. The default is one for each core.
        track_progress: Wraps an iterable with an item for each photo to check, given their number.
        is_stopped: Polled. Once it returns True, a checkpoint is written, and the index is not.

    Raises:
        InputError: If an argument is invalid, no photo is readable, or another process is
            updating the index.
    """
    if Path(index).suffix.lower() != ".h5":
        raise InputError(f"the name of the index must end in .h5, not {os.fspath(index)}")
    validate_count("threads", threads)
    index_path = Path(os.path.realpath(index))
    inputs = [Path(photos)] if isinstance(photos, str | os.PathLike) else list(map(Path, photos))
    paths, errors = list_photos(inputs)
    checkpoint_directory = get_checkpoint_directory(index_path)
    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    conflict = f"is writing {os.fspath(index)}; wait for it to finish"
    with lock_directory(checkpoint_directory, "update", conflict):
        if not force:
            hint = "choose another name; or if it is a damaged index, add --force to rebuild it"
            check_replaceable([Path(index)], hint, SOURCE_ID)
        builder = IndexBuilder(index_path, model, threads)
        builder.summary.errors += errors
        builder.add_photos(paths, track_progress, is_stopped, inputs=None if prune else inputs)
        if not is_stopped():
            builder.merge(force=force)
    return builder.summary


def list_photos(inputs: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Return the absolute paths of the images in `inputs`, and a message for each listing error."""
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
    listing = discover_inputs(inputs)
    paths = []
    for path in listing.files:
        if is_video(path):
            listing.ignored["video"].append(path)
        else:
            paths.append(os.path.join(os.path.realpath(path.parent), path.name))
    for line in listing.describe_skipped():
        logger.info("%s", line)
    if not paths:
        raise InputError(f"no images in {', '.join(map(str, inputs)) or 'an empty list of paths'}")
    for message in listing.errors:
        logger.warning("skipped %s", message)
    return paths, listing.errors


def get_checkpoint_directory(index_path: Path) -> Path:
    """Return the directory of the checkpoints and the lock of an index."""
    return index_path.parent / RECORD_DIRECTORY_NAME / index_path.name


class IndexBuilder:
    """Collects the rows of a set of photos, from the old index, from checkpoints or the model.

    Any number of builders may `add_photos` concurrently, but only one may `merge`.

    Args:
        index_path: The index. If it is missing or damaged, nothing is reused from it.
        model: See `update_index`.
        threads: See `update_index`.

    Attributes:
        summary: What has been done so far.
    """

    def __init__(self, index_path: Path, model: PathInput | None, threads: int | None) -> None:
        self.summary = IndexSummary()
        self._index_path = index_path
        self._threads = threads or count_usable_cores()
        self._checkpoint_directory = get_checkpoint_directory(index_path)
        self._checkpoint_paths = sorted(self._checkpoint_directory.glob("[!.]*.h5"))
        self._photos: dict[str, FileIdentity] = {}  # of the new index, by path
        self._identities: dict[str, FileIdentity] = {}  # as last seen, by path
        self._rows: dict[str, tuple[PhotoEntry, Path]] = {}  # by digest

        self._old_index = _open_if_valid(index_path)
        if model is None:
            model = self._old_index.find_model() if self._old_index else "people"
        self._embedder = PersonEmbedder(os.fspath(model))
        if self._old_index and self._old_index.schema != self._embedder.schema:
            logger.warning(
                "%s was made by another model or version, so its photos are embedded again",
                index_path,
            )
        self._register_rows(self._old_index)
        for path in self._checkpoint_paths:
            self._register_rows(_open_if_valid(path))

    def add_photos(
        self,
        paths: Sequence[str],
        track_progress: ProgressTracker,
        is_stopped: Callable[[], bool] = lambda: False,
        inputs: Sequence[Path] | None = None,
    ) -> None:
        """Select the photos at the absolute `paths`, and embed those whose content is new.

        If `inputs`, the files and directories that `paths` came from, is given, the old index's
        other photos are selected too, unless they were deleted.
        """
        unreachable_photos: dict[str, FileIdentity] = {}
        if inputs is not None:
            old_paths, unreachable_photos = self._check_old_photos(inputs)
            paths = list(dict.fromkeys([*old_paths, *paths]))
        pending_paths = [path for path in paths if not self._select_if_unchanged(path)]
        results = map_in_order(self._embed_photo, pending_paths, self._threads, is_stopped)
        new_photos = []
        start_time = time.monotonic()
        checkpoint_time = start_time
        for result in track_progress(results, len(pending_paths)):
            if isinstance(result, str):
                logger.warning("skipped %s", result)
                self.summary.errors.append(result)
                continue
            path, identity, rows = result
            self._photos[path] = identity
            if rows is not None:
                new_photos.append((PhotoEntry(path, identity, 0, len(rows)), rows))
            now = time.monotonic()
            interval = max((now - start_time) / 10, _MIN_CHECKPOINT_SECONDS)
            if now - checkpoint_time >= min(interval, _MAX_CHECKPOINT_SECONDS):
                self._write_checkpoint(new_photos)
                new_photos = []
                checkpoint_time = now
        self._write_checkpoint(new_photos)
        self._keep_unreachable_photos(unreachable_photos)

    def merge(self, force: bool = False) -> None:
        """Write the index of the selected photos if it differs, and delete the checkpoints."""
        if not self._photos:
            raise InputError("no photo could be read, so the index was not written")
        old_photos = {}
        if self._old_index:
            digests = {identity.digest for identity in self._photos.values()}
            for entry, candidates in self._old_index.iterate_photos():
                old_photos[entry.path] = entry.identity
                has_path = any(path in self._photos for path in candidates)
                self.summary.removed_count += not (has_path or entry.identity.digest in digests)
        self.summary.photo_count = len(self._photos)
        self.summary.person_count = sum(
            self._rows[identity.digest][0].person_count for identity in self._photos.values()
        )
        if not (
            self._old_index
            and self._old_index.schema == self._embedder.schema
            and self._old_index.find_model() == self._embedder.model_reference
            and old_photos == self._photos
        ):
            self._write_file(self._index_path, self._list_rows(), force)
        for path in self._checkpoint_paths:
            path.unlink(missing_ok=True)

    def _list_rows(self) -> list[tuple[PhotoEntry, Path]]:
        """Return each selected photo with the file that has its rows, in the order of the rows."""
        photos = []
        for path, identity in self._photos.items():
            entry, source = self._rows[identity.digest]
            photos.append((entry._replace(path=path, identity=identity), source))
        return sorted(photos, key=lambda photo: (str(photo[1]), photo[0].first_row))

    def _register_rows(self, index: IndexFile | None) -> None:
        """Make the photos of `index` reusable, unless another model embedded them."""
        if index is None or index.schema != self._embedder.schema:
            return
        for entry, candidates in index.iterate_photos():
            self._rows[entry.identity.digest] = (entry, index.path)
            self._identities.update(dict.fromkeys(candidates, entry.identity))

    def _check_old_photos(
        self, inputs: Sequence[Path]
    ) -> tuple[list[str], dict[str, FileIdentity]]:
        """Return the old index's photos that exist, and those that may be on an unmounted drive.

        A missing photo counts as deleted if it was under one of `inputs`, or if its directory
        still has other files.
        """
        searched = tuple(os.path.join(os.path.realpath(path), "") for path in inputs)
        existing_paths = []
        unreachable_photos = {}
        for entry, candidates in self._old_index.iterate_photos() if self._old_index else ():
            path = find_unchanged_file(candidates, entry.identity) if candidates[1:] else None
            path = path or next(filter(os.path.isfile, candidates), None)
            if path:
                existing_paths.append(path)
            elif not any(_was_deleted(candidate, searched) for candidate in candidates):
                unreachable_photos[candidates[-1]] = entry.identity
        return existing_paths, unreachable_photos

    def _keep_unreachable_photos(self, photos: dict[str, FileIdentity]) -> None:
        """Select those of `photos` that have valid rows and were not found at another path."""
        selected_digests = {identity.digest for identity in self._photos.values()}
        kept_photos = {
            path: identity
            for path, identity in photos.items()
            if identity.digest in self._rows and identity.digest not in selected_digests
        }
        self._photos |= kept_photos
        if kept_photos:
            logger.warning(
                "kept %d photos whose directories are unreachable, such as %s; "
                "--prune removes them",
                len(kept_photos),
                next(iter(kept_photos)),
            )

    def _select_if_unchanged(self, path: str) -> bool:
        """Select the photo at `path` and return True, if its signature shows that it has rows."""
        identity = self._identities.get(path)
        with suppress(OSError):
            if identity and read_signature(path) == identity.signature:
                self._photos[path] = identity
                return True
        return False

    def _embed_photo(self, path: str) -> tuple[str, FileIdentity, np.ndarray | None] | str:
        """Return the path, the identity and the rows unless they are stored; or else an error."""
        try:
            identity = identify_file(path)
            if identity.digest in self._rows:
                return path, identity, None
            pixels = read_image(Path(path))
        except OSError as error:
            return f"{path}: {error.strerror}"
        except InputError as error:
            return str(error)
        return path, identity, self._embedder.embed_people(pixels)

    def _write_checkpoint(self, photos: list[tuple[PhotoEntry, np.ndarray]]) -> None:
        if not photos:
            return
        path = self._checkpoint_directory / f"{time.time_ns()}-{uuid.uuid4().hex}.h5"
        self._write_file(path, photos)
        self._checkpoint_paths.append(path)
        self.summary.embedded_count += len(photos)
        first_row = 0
        for entry, rows in photos:
            self._rows[entry.identity.digest] = (entry._replace(first_row=first_row), path)
            first_row += len(rows)

    def _write_file(
        self,
        path: Path,
        photos: Sequence[tuple[PhotoEntry, Path | np.ndarray]],
        force: bool = False,
    ) -> None:
        embedder = self._embedder
        write_index(
            path, embedder.schema, embedder.model_reference, embedder.row_type, photos, force
        )


def _open_if_valid(path: Path) -> IndexFile | None:
    """Return the closed index at `path`, or None if it is missing or damaged."""
    with suppress(InputError, FileNotFoundError), closing(IndexFile(path)) as index:
        return index
    return None


def _was_deleted(path: str, searched_directories: tuple[str, ...]) -> bool:
    """Return whether the missing file `path` is gone, and not merely unreachable."""
    try:
        with os.scandir(os.path.dirname(path)) as entries:
            return any(entries) or path.startswith(searched_directories)
    except (FileNotFoundError, NotADirectoryError):
        return path.startswith(searched_directories)
    except OSError:
        return False
