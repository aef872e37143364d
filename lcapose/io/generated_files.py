"""The rule for replacing a file: lcapose wrote it, and nobody has changed it since.

Each generated file has a record with the SHA-256 digest of its content. Where the format ignores
trailing data, the record is a trailer of the file itself. Otherwise it is `.lcapose/NAME.json` in
the file's directory. Both survive moving or copying the directory, and need no lock, since no two
files share a record. A lost or stale record only makes lcapose refuse to replace the file.

This module imports only the standard library, so the Snakefile may use it.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from lcapose.errors import InputError
from lcapose.runtime.atomic_write import AtomicWriteBatch, write_text

RECORD_DIRECTORY_NAME = ".lcapose"

_MAX_LISTED_PATHS = 5
_BLOCK_SIZE = 1 << 20  # bytes
_TRAILER_SEARCH_SIZE = 4096  # bytes at the end of a file
_TRAILER_PATTERN = re.compile(rb"lcapose-record sha256=([0-9a-f]{64}) source=([0-9a-f]*);")
# By suffix, a function that wraps the record in something that the format's readers skip.
# JPEG ends at its end marker, and HDF5 at the end-of-file address in its superblock.
_TRAILER_WRAPPERS: dict[str, Callable[[bytes], bytes]] = {
    ".html": lambda record: b"<!-- " + record + b" -->\n",
    ".mp4": lambda record: (8 + len(record)).to_bytes(4, "big") + b"free" + record,
    ".jpg": bytes,
    ".h5": bytes,
    ".slp": bytes,
    ".nwb": bytes,
}

logger = logging.getLogger(__name__)


class FileStatus(Enum):
    """What is known of the origin of a file."""

    MISSING = auto()  # no regular file, or an empty one
    UNCHANGED = auto()  # lcapose wrote exactly this content
    MODIFIED = auto()  # lcapose wrote the file, and it was changed afterwards
    FOREIGN = auto()  # there is no record of it


class _Record(NamedTuple):
    digest: str  # SHA-256 of the content, without the trailer
    source_id: str  # identifies the input that the file was derived from; may be empty


def get_file_status(path: Path) -> FileStatus:
    """Compare the file at `path` with its record. Symbolic links are followed."""
    path = _resolve(path)
    if not path.is_file() or not path.stat().st_size:
        return FileStatus.MISSING
    record = _read_record(path)
    if record is None:
        return FileStatus.FOREIGN
    trailer = _format_trailer(path, record)
    content_size = path.stat().st_size - len(trailer)
    if content_size < 0 or _read_tail(path, len(trailer)) != trailer:
        return FileStatus.MODIFIED
    if _compute_digest(path, content_size) != record.digest:
        return FileStatus.MODIFIED
    return FileStatus.UNCHANGED


def is_replaceable(path: Path) -> bool:
    """Return whether replacing `path` loses nobody's work."""
    return get_file_status(path) in (FileStatus.MISSING, FileStatus.UNCHANGED)


def check_replaceable(
    paths: Iterable[Path],
    hint: str = "choose another name, or add --force",
    source_id: str | None = None,
) -> None:
    """Raise `InputError` if one of `paths` is not replaceable.

    Args:
        paths: The files that are about to be written.
        hint: The end of the error message, which tells the user what to do.
        source_id: If given, a file that lcapose recorded with another one is not replaced either.
    """
    names = []
    for path in paths:
        if not is_replaceable(path):
            names.append(str(path))
        elif source_id is not None and get_file_status(path) is FileStatus.UNCHANGED:
            record = _read_record(_resolve(path))
            if record and record.source_id != source_id:
                raise InputError(f"{path}: written by another lcapose command; {hint}")
    if not names:
        return
    listed = ", ".join(names[:_MAX_LISTED_PATHS])
    if len(names) > _MAX_LISTED_PATHS:
        listed += f" and {len(names) - _MAX_LISTED_PATHS} more"
    raise InputError(f"{listed}: not written by lcapose, or changed since, so not replaced; {hint}")


def back_up_unless_replaceable(path: Path) -> Path | None:
    """Rename a file that is not replaceable to `STEM.backup.SUFFIX`, and log a warning.

    Returns:
        The backup's path, which is numbered if that name is taken; None if nothing was renamed.
    """
    if is_replaceable(path):
        return None
    path = _resolve(path)
    candidates = (_add_number(path.with_stem(f"{path.stem}.backup"), n) for n in count(1))
    backup_path = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    path.rename(backup_path)
    logger.warning(
        "%s was not written by lcapose, or was changed since; it is kept as %s", path, backup_path
    )
    return backup_path


def compute_source_id(path: Path) -> str:
    """Identify an input file by its size and its first and last MiB, wherever it is moved."""
    size = path.stat().st_size
    with path.open("rb") as file:
        sample = file.read(_BLOCK_SIZE) + _read_tail(path, _BLOCK_SIZE)
    return hashlib.sha256(b"%d:" % size + sample).hexdigest()[:32]


def find_name_for_source(
    name: Path,
    source_id: str,
    get_paths: Callable[[Path], Iterable[Path]],
    reserved_names: Collection[str] = (),
) -> Path:
    """Number `name` (`a.jpg`, `a-2.jpg`, ...) until it selects no file of another input.

    Args:
        name: The preferred name.
        source_id: The input's `compute_source_id`.
        get_paths: Returns the files that would be written under a candidate name.
        reserved_names: Case-folded names that other inputs of the same run have.
    """

    def is_available(candidate: Path) -> bool:
        if str(candidate).casefold() in reserved_names:
            return False
        records = (_read_record(_resolve(path)) for path in get_paths(candidate) if path.is_file())
        return all(record is None or record.source_id in ("", source_id) for record in records)

    return next(filter(is_available, (_add_number(name, number) for number in count(1))))


def record_file(path: Path) -> None:
    """Record the present content of `path`, which lcapose wrote without a `GeneratedFileBatch`."""
    path = _resolve(path)
    if is_replaceable(path):
        return
    record = _Record(_compute_digest(path, path.stat().st_size), source_id="")
    if trailer := _format_trailer(path, record):
        _append_bytes(path, trailer)
    else:
        write_text(_prepare_record_path(path), json.dumps(record._asdict()))


class GeneratedFileBatch:
    """Files that are written under temporary names, then recorded and renamed by `commit`.

    Leaving the `with` block deletes the files that were not committed. Call `check_replaceable`
    before the work, so that a conflict is reported early.

    Args:
        force: Replace any file. Otherwise `commit` backs up a file that is not replaceable.

    Attributes:
        committed_paths: The files that `commit` has written, with symbolic links resolved.
    """

    def __init__(self, force: bool = False) -> None:
        self.committed_paths: list[Path] = []
        self._force = force
        self._batch = AtomicWriteBatch()
        self._pending: dict[Path, tuple[Path, str]] = {}  # temporary path: target and source id
        self._record_paths: dict[Path, Path | None] = {}  # of recorded files; None for a trailer
        self._obsolete_paths: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._batch.__exit__(*exception_info)

    def add(self, path: Path, source_id: str = "") -> Path:
        """Return an empty temporary file that becomes `path`.

        Args:
            path: The final path.
            source_id: The input's `compute_source_id`, for `find_name_for_source`.
        """
        temporary_path = self._batch.add(path)
        self._pending[temporary_path] = (_resolve(path), source_id)
        return temporary_path

    def discard(self, temporary_path: Path) -> None:
        """Delete one temporary file, and leave its target as it is."""
        del self._pending[temporary_path]
        self._batch.discard(temporary_path)
        if record_path := self._record_paths.pop(temporary_path, None):
            self._batch.discard(record_path)

    def write_record(self, temporary_path: Path) -> None:
        """Record a completed file now, so that a full disk cannot fail the whole `commit`."""
        if temporary_path in self._record_paths:
            return
        target, source_id = self._pending[temporary_path]
        digest = _compute_digest(temporary_path, temporary_path.stat().st_size)
        record = _Record(digest, source_id)
        if trailer := _format_trailer(target, record):
            self._record_paths[temporary_path] = None
            _append_bytes(temporary_path, trailer)
        else:
            record_path = self._batch.add(_prepare_record_path(target))
            self._record_paths[temporary_path] = record_path
            record_path.write_text(json.dumps(record._asdict()))

    def mark_obsolete(self, paths: Iterable[Path]) -> None:
        """Make `commit` delete those of `paths` that are unchanged and not written again."""
        self._obsolete_paths += map(_resolve, paths)

    def commit(self) -> None:
        """Write every record, and then rename every file."""
        for temporary_path in self._pending:
            self.write_record(temporary_path)
        targets = {target for target, _ in self._pending.values()}
        if not self._force:
            for target in targets:
                back_up_unless_replaceable(target)
        try:
            self._batch.commit()
        finally:
            self.committed_paths = [p for p in self._batch.committed_paths if p in targets]
        for path in self._obsolete_paths:
            if path not in targets and get_file_status(path) is FileStatus.UNCHANGED:
                path.unlink()


@contextmanager
def write_generated_file(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is recorded and becomes `path` if the block succeeds.

    Without `force`, a file at `path` that is not replaceable is backed up.
    """
    with GeneratedFileBatch(force) as batch:
        yield batch.add(path)
        batch.commit()


def write_generated_text(path: Path, text: str, force: bool = False) -> None:
    """Write `text` in UTF-8 through `write_generated_file`."""
    with write_generated_file(path, force) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def _resolve(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _add_number(path: Path, number: int) -> Path:
    """Return `path` for number 1, and `STEM-NUMBER.SUFFIX` for higher ones."""
    return path if number == 1 else path.with_stem(f"{path.stem}-{number}")


def _get_record_path(path: Path) -> Path:
    # Truncating the name keeps it within the file systems' limit of 255 bytes.
    name = os.fsdecode(os.fsencode(path.name)[-250:])
    return path.parent / RECORD_DIRECTORY_NAME / f"{name}.json"


def _prepare_record_path(path: Path) -> Path:
    """Return the record's path, in a directory that whoever may write `path` can write too."""
    record_path = _get_record_path(path)
    with suppress(FileExistsError):
        record_path.parent.mkdir()
        with suppress(PermissionError):  # FAT has no modes
            shutil.copymode(path.parent, record_path.parent)
    return record_path


def _format_trailer(path: Path, record: _Record) -> bytes:
    """Return the bytes that embed `record`, or none if the format of `path` allows no trailer."""
    wrap = _TRAILER_WRAPPERS.get(path.suffix.lower())
    if wrap is None:
        return b""
    return wrap(f"lcapose-record sha256={record.digest} source={record.source_id};".encode())


def _read_record(path: Path) -> _Record | None:
    """Return the record of the existing file `path`, or None if it is missing or unreadable."""
    with suppress(OSError, ValueError, TypeError):
        if path.suffix.lower() not in _TRAILER_WRAPPERS:
            return _Record(**json.loads(_get_record_path(path).read_bytes()))
        if matches := _TRAILER_PATTERN.findall(_read_tail(path, _TRAILER_SEARCH_SIZE)):
            return _Record(*map(bytes.decode, matches[-1]))
    return None


def _read_tail(path: Path, size: int) -> bytes:
    """Return the last `size` bytes of a file, or all of a shorter one."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, 0))
        return file.read(size)


def _append_bytes(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)


def _compute_digest(path: Path, size: int) -> str:
    """Return the hexadecimal SHA-256 digest of the first `size` bytes of a file."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for offset in range(0, size, _BLOCK_SIZE):
            digest.update(file.read(min(_BLOCK_SIZE, size - offset)))
    return digest.hexdigest()
