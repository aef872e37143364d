"""The rule for replacing a file: lcapose wrote it, and nobody has changed it since."""

import shutil

import h5py
import pytest

from lcapose.errors import InputError
from lcapose.io.generated_files import (
    FileStatus,
    GeneratedFileBatch,
    check_replaceable,
    get_file_status,
    record_file,
    write_generated_file,
    write_generated_text,
)

NAMES = ["a.csv", "a.yaml", "a.html", "a.jpg", "a.mp4", "a.slp"]


@pytest.mark.parametrize("name", NAMES)
def test_status_follows_the_content(tmp_path, name):
    path = tmp_path / name
    assert get_file_status(path) is FileStatus.MISSING
    path.touch()
    assert get_file_status(path) is FileStatus.MISSING
    path.write_text("x = 1")
    assert get_file_status(path) is FileStatus.FOREIGN
    write_generated_text(path, "x = 2", force=True)
    assert get_file_status(path) is FileStatus.UNCHANGED
    content = path.read_bytes()
    for edited in (content.replace(b"x = 2", b"x = 3"), content + b"\n", content[1:]):
        path.write_bytes(edited)
        assert get_file_status(path) is FileStatus.MODIFIED
    with pytest.raises(InputError, match=f"{name}: not written by lcapose, or changed since"):
        check_replaceable([path])


@pytest.mark.parametrize("name", NAMES)
def test_record_survives_copying_the_directory(tmp_path, name):
    write_generated_text(tmp_path / "first" / name, "x")
    shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=shutil.copyfile)
    assert get_file_status(tmp_path / "second" / name) is FileStatus.UNCHANGED


def test_overlapping_batches_in_one_directory_keep_both_records(tmp_path):
    with GeneratedFileBatch() as first, GeneratedFileBatch() as second:
        first.add(tmp_path / "a.csv").write_text("a")
        second.add(tmp_path / "b.csv").write_text("b")
        second.commit()
        first.commit()
    assert {get_file_status(path) for path in tmp_path.glob("*.csv")} == {FileStatus.UNCHANGED}


def test_file_edited_during_the_run_is_backed_up(tmp_path):
    path = tmp_path / "a.csv"
    for edit in ("first edit", "second edit"):
        with write_generated_file(path) as temporary_path:
            path.write_text(edit)
            temporary_path.write_text("generated")
    assert {file.name: file.read_text() for file in tmp_path.glob("*.csv")} == {
        "a.csv": "generated",
        "a.backup.csv": "first edit",
        "a.backup-2.csv": "second edit",
    }


def test_symbolic_link_shares_the_record_of_its_target(tmp_path):
    (tmp_path / "link.csv").symlink_to("data/a.csv")
    write_generated_text(tmp_path / "link.csv", "x")
    assert (tmp_path / "link.csv").is_symlink()
    assert get_file_status(tmp_path / "data/a.csv") is FileStatus.UNCHANGED


@pytest.mark.parametrize("record", [b"", b"[]", b"\xff", b'{"digest": 1}'])
def test_damaged_record_protects_the_file(tmp_path, record):
    write_generated_text(tmp_path / "a.csv", "x")
    (tmp_path / ".lcapose/a.csv.json").write_bytes(record)
    assert get_file_status(tmp_path / "a.csv") is FileStatus.FOREIGN


def test_hdf5_file_with_a_trailer_can_be_read_and_edited(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["values"] = [1, 2]
    record_file(path)
    content = path.read_bytes()
    record_file(path)
    assert path.read_bytes() == content
    assert get_file_status(path) is FileStatus.UNCHANGED
    with h5py.File(path, "r+") as file:
        file["values"][0] = 3
    with h5py.File(path) as file:
        assert file["values"][:].tolist() == [3, 2]
    assert get_file_status(path) in (FileStatus.MODIFIED, FileStatus.FOREIGN)
