import os
import stat
import subprocess
import sys

import pytest

from lcapose.runtime.atomic_write import AtomicWriteBatch, write_atomically, write_text
from tests.support.project import ROOT

KILLED_WRITER_SCRIPT = """
import os, pathlib, sys
from lcapose.runtime.atomic_write import AtomicWriteBatch
AtomicWriteBatch().add(pathlib.Path(sys.argv[1]))
assert "numpy" not in sys.modules
os._exit(9)
"""


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "a.txt"
    path.write_text("old")
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        assert get_mode(temporary_path) == 0o600
        assert temporary_path.suffix == ".txt"
        temporary_path.write_text("new")
    assert get_mode(path) == mode
    assert path.read_text() == "new"


def test_a_new_file_has_the_default_mode_and_may_have_a_long_name(tmp_path):
    (tmp_path / "reference").touch()
    path = tmp_path / "new" / ("a" * 250 + ".txt")
    write_text(path, "new")
    assert get_mode(path) == get_mode(tmp_path / "reference")


def test_a_symbolic_link_is_followed(tmp_path):
    link = tmp_path / "link.txt"
    link.symlink_to("store/target")
    for text in ("created", "replaced"):
        write_text(link, text)
        assert link.is_symlink()
        assert (tmp_path / "store/target").read_text() == text


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        write_text(tmp_path / "pipe", "new")
    assert (tmp_path / "pipe").is_fifo()


def test_concurrent_writers_do_not_interleave(tmp_path):
    path = tmp_path / "a.txt"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("outer")
        write_text(path, "inner")
        assert path.read_text() == "inner"
    assert path.read_text() == "outer"
    assert list(tmp_path.iterdir()) == [path]


def test_a_batch_replaces_all_files_or_none(tmp_path):
    first_path = tmp_path / "first"
    first_path.write_text("old")
    with pytest.raises(OSError), AtomicWriteBatch() as batch:
        batch.add(first_path).write_text("new")
        batch.add(tmp_path / "second")
        (tmp_path / "second").mkdir()
        batch.commit()
    assert first_path.read_text() == "old"
    assert not list(tmp_path.glob(".partial-*"))


def test_the_next_writer_removes_abandoned_files(tmp_path):
    command = [sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "a"]
    assert subprocess.run(command, cwd=ROOT).returncode == 9
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    recent_remote_path = tmp_path / ".partial-00000000-1-000000000000.h5"
    old_remote_path = tmp_path / ".partial-00000000-1-000000000001.h5"
    recent_remote_path.touch()
    old_remote_path.touch()
    os.utime(old_remote_path, (0, 0))
    write_text(tmp_path / "b", "")
    assert list(tmp_path.glob(".partial-*")) == [recent_remote_path]
