"""Write files atomically: under a temporary name that is renamed on success.

A temporary name contains its writer's host and process id, so that the files of a killed writer
can be identified and removed without locks.
"""

import os
import platform
import re
import shutil
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

_TEMPORARY_NAME = re.compile(
    r"\.partial-(?P<host_id>[0-9a-f]{8})-(?P<process_id>\d{1,9})-[0-9a-f]{12}(\..*)?"
)
_REMOTE_WRITER_TIMEOUT_SECONDS = 7 * 24 * 3600


class AtomicWriteBatch:
    """Files that are written under temporary names, and renamed together by `commit`.

    Leaving the `with` block deletes the files that were not committed. A replaced file keeps its
    mode and owner, and a symbolic link to it stays valid.

    Attributes:
        committed_paths: The targets that `commit` has written, with symbolic links resolved.
    """

    def __init__(self) -> None:
        self.committed_paths: list[Path] = []
        self._targets: dict[Path, Path] = {}  # by temporary path
        self._prepared_directories: set[Path] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        for temporary_path in list(self._targets):
            self.discard(temporary_path)

    def add(self, path: Path, suffix: str | None = None) -> Path:
        """Return an empty temporary file that will become `path`, with its suffix or `suffix`."""
        target = Path(os.path.realpath(path))
        # The replacement of an existing file stays private until it takes that file's mode.
        mode = 0o666 if _stat_regular_file(target) is None else 0o600
        if target.parent not in self._prepared_directories:
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_abandoned_files(target.parent)
            self._prepared_directories.add(target.parent)
        try:
            temporary_path = create_temporary_file(target.parent, suffix or path.suffix, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        self._targets[temporary_path] = target
        return temporary_path

    def discard(self, temporary_path: Path) -> None:
        """Delete `temporary_path` and leave its target unchanged."""
        del self._targets[temporary_path]
        temporary_path.unlink(missing_ok=True)

    def commit(self) -> None:
        """Rename every temporary file. All other steps that can fail precede the first rename."""
        for temporary_path, target in self._targets.items():
            if status := _stat_regular_file(target):
                _copy_permissions(status, temporary_path)
        for temporary_path, target in list(self._targets.items()):
            os.replace(temporary_path, target)
            self.committed_paths.append(self._targets.pop(temporary_path))


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    with AtomicWriteBatch() as batch:
        yield batch.add(path)
        batch.commit()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, in UTF-8 and without newline translation."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def copy_file(source: Path, target: Path) -> None:
    """Copy the content of `source` to `target` atomically."""
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def create_temporary_file(directory: Path, suffix: str, mode: int) -> Path:
    """Create and return an empty hidden file in `directory`, with a unique name ending in `suffix`.

    `mode` is its permission bits, before the umask.
    """
    path = directory / f".partial-{_get_host_id()}-{os.getpid()}-{os.urandom(6).hex()}{suffix}"
    path.touch(mode, exist_ok=False)
    return path


def remove_abandoned_files(directory: Path) -> None:
    """Delete the temporary files in `directory` whose writers have exited."""
    with suppress(OSError):  # a directory can be writable but not listable
        for name in os.listdir(directory):
            match = _TEMPORARY_NAME.fullmatch(name)
            if match is None:
                continue
            path = directory / name
            with suppress(OSError):  # it belongs to another user, or was removed concurrently
                if _is_abandoned(path, match["host_id"], int(match["process_id"])):
                    path.unlink()


def _is_abandoned(path: Path, host_id: str, process_id: int) -> bool:
    """Return whether the writer has exited. One on another host is judged by the file's age."""
    if host_id != _get_host_id() or os.name != "posix":
        return time.time() - path.stat().st_mtime > _REMOTE_WRITER_TIMEOUT_SECONDS
    try:
        os.kill(process_id, 0)  # signal 0 only tests for existence
    except ProcessLookupError:
        return True
    return False


def _get_host_id() -> str:
    """Return eight hexadecimal digits that identify the host and its process id namespace."""
    name = platform.node()
    with suppress(OSError):
        name += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _stat_regular_file(path: Path) -> os.stat_result | None:
    """Return the status of `path`, or None if it is missing. A device or directory is an error."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{path}: not a regular file, so it cannot be replaced")
    return status


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    """Give `path` the group, owner and mode in `status`, as far as that is permitted."""
    if hasattr(os, "chown"):
        with suppress(OSError):  # any user may set one of their groups, but only root an owner
            os.chown(path, -1, status.st_gid)
            os.chown(path, status.st_uid, -1)
    with suppress(PermissionError):  # FAT has no modes
        path.chmod(stat.S_IMODE(status.st_mode))
