import os
import socket
import subprocess
import time

import pytest

from lcapose import InputError
from lcapose.runtime import directory_lock
from lcapose.runtime.directory_lock import HEARTBEAT_TIMEOUT, lock_directory
from tests.support.project import wait_until

LOCAL_HOST = socket.gethostname()


def lock_for_training(directory):
    return lock_directory(directory, "training", "is running")


def create_lock(directory, host_name, pid, age_seconds=0):
    path = directory / f".training-{host_name}-{pid}.lock"
    path.touch()
    os.utime(path, (time.time() - age_seconds,) * 2)
    return path


@pytest.mark.parametrize("host_name", [LOCAL_HOST, "other-node"])
def test_live_lock_excludes_a_second_training(tmp_path, host_name):
    lock_path = create_lock(tmp_path, host_name, os.getppid())
    with pytest.raises(InputError, match="another training"), lock_for_training(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [lock_path]


def test_stale_locks_are_deleted(tmp_path):
    with subprocess.Popen(["true"]) as finished_process:
        pass
    create_lock(tmp_path, LOCAL_HOST, finished_process.pid)
    create_lock(tmp_path, LOCAL_HOST, os.getppid(), age_seconds=10**9)  # the pid was reused
    create_lock(tmp_path, "other-node", 1, age_seconds=HEARTBEAT_TIMEOUT + 1)
    with lock_for_training(tmp_path):
        assert len(list(tmp_path.iterdir())) == 1
    assert list(tmp_path.iterdir()) == []


def test_held_lock_is_refreshed(tmp_path, monkeypatch):
    monkeypatch.setattr(directory_lock, "HEARTBEAT_INTERVAL", 0.01)
    with lock_for_training(tmp_path):
        (lock_path,) = tmp_path.iterdir()
        os.utime(lock_path, (0, 0))
        wait_until(lambda: lock_path.stat().st_mtime > 0, "a heartbeat")
