"""Allow one run of an activity, such as training, at a time in a directory.

Snakemake's own lock outlives a killed process, and `flock` is unavailable on Lustre and on some NFS
mounts. Here each process creates a lock file that names it, and then checks that no other lock
file belongs to a live process.
"""

import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil

from lcapose.errors import InputError

HEARTBEAT_INTERVAL = 10  # seconds between updates of a lock file's modification time
HEARTBEAT_TIMEOUT = 60  # seconds without an update, after which another host's lock is stale
_LOCK_NAME = re.compile(r"\.(?P<activity>[a-z]+)-(?P<host>.*)-(?P<pid>\d{1,9})\.lock")

_thread_locks: dict[Path, threading.Lock] = {}  # by lock file, which a process's threads share


@contextmanager
def lock_directory(directory: Path, activity: str, conflict: str) -> Iterator[None]:
    """Hold a lock in `directory`, which must exist, and delete stale lock files.

    A second thread of this process waits for the lock.

    Args:
        directory: The directory of the lock files.
        activity: The lock's name, in lowercase letters, such as "training".
        conflict: Continues the error message "another ACTIVITY (process ...) ".

    Raises:
        InputError: If another process holds the lock.
    """
    lock_path = directory.resolve() / f".{activity}-{_get_host_name()}-{os.getpid()}.lock"
    is_released = threading.Event()

    def send_heartbeats() -> None:
        while not is_released.wait(HEARTBEAT_INTERVAL):
            with suppress(OSError):
                _update_modification_time(lock_path)

    with _thread_locks.setdefault(lock_path, threading.Lock()):
        lock_path.touch()
        try:
            _update_modification_time(lock_path)
            _check_other_locks(lock_path, activity, conflict)
            threading.Thread(target=send_heartbeats, daemon=True).start()
            yield
        finally:
            is_released.set()
            lock_path.unlink(missing_ok=True)


def _get_host_name() -> str:
    return quote(socket.gethostname(), safe="")


def _update_modification_time(path: Path) -> None:
    """Set it from this host's clock; by default a file server would use its own."""
    now = time.time()
    os.utime(path, (now, now))


def _check_other_locks(own_lock_path: Path, activity: str, conflict: str) -> None:
    """Raise `InputError` for a live lock next to `own_lock_path`, and delete the stale ones."""
    for path in own_lock_path.parent.iterdir():
        match = _LOCK_NAME.fullmatch(path.name)
        if match is None or match["activity"] != activity or path == own_lock_path:
            continue
        with suppress(FileNotFoundError):  # it was released meanwhile
            if _is_owner_alive(match["host"], int(match["pid"]), path.stat().st_mtime):
                raise InputError(
                    f"another {activity} (process {match['pid']} on {match['host']}) {conflict}. "
                    f"A lock from another host expires {HEARTBEAT_TIMEOUT} s after its process ends"
                )
            path.unlink()


def _is_owner_alive(host_name: str, pid: int, heartbeat_time: float) -> bool:
    if host_name != _get_host_name():
        return time.time() - heartbeat_time < HEARTBEAT_TIMEOUT
    try:
        process = psutil.Process(pid)
        is_pid_reused = process.create_time() > heartbeat_time + HEARTBEAT_INTERVAL
        return not is_pid_reused and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
