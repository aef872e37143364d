"""`lcapose predict` as a process: signals at known frames, and what it imports."""

import json
import subprocess
import sys

import pytest

from lcapose.io.frames import read_frames
from tests.support.media import write_video
from tests.support.project import FIXTURES, ROOT, create_environment

# A fake model sends the signal and blocks at frame `signal_index`, or while loading if that is -1.
SIGNAL_SCRIPT = """
import itertools, os, signal, sys, threading
from lcapose.cli.main import main
from lcapose.estimator import PoseEstimator
from lcapose.io.generated_files import GeneratedFileBatch
from tests.support.predict import FakeModel

signal_number = signal.Signals[sys.argv[1]]
signal_index = int(sys.argv[2])
is_ignored = sys.argv[3] == "ignored"
signal.signal(signal_number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
call_indices = itertools.count(-1)

def find_people(pixels):
    if next(call_indices) == signal_index:
        os.kill(os.getpid(), signal_number)
        if not is_ignored:
            threading.Event().wait()
    return []

def load_estimator(model, **options):
    find_people(None)
    return PoseEstimator(FakeModel(find_people), threads=1)

def commit_after_a_second_signal(batch, commit=GeneratedFileBatch.commit):
    signal.raise_signal(signal_number)
    commit(batch)

PoseEstimator.load = load_estimator
GeneratedFileBatch.commit = commit_after_a_second_signal
main(["predict", "a.mp4", "-o", "o.json", "--draw", "."])
"""

IMPORT_SCRIPT = """
import sys
from lcapose.cli.main import main
assert not {"numpy", "numba", "av", "tqdm"} & set(sys.modules)
try:
    main(["predict", sys.argv[1], "-o", "o.json"])
except SystemExit as exit_request:
    assert exit_request.code == 0
heavy = {"av", "pi_heif", "tifffile", "sleap_io", "pynwb", "pandas", "pydantic", "numba", "jax"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


def run_script(directory, script, *arguments):
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        cwd=directory,
        env=create_environment(PYTHONPATH=str(ROOT)),
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize(
    ("signal_name", "signal_index", "handling", "status", "kept_count"),
    [
        ("SIGINT", 3, "default", 130, 3),
        ("SIGTERM", 3, "default", 130, 3),
        ("SIGHUP", 3, "default", 130, 3),
        ("SIGHUP", 3, "ignored", 0, 9),
        ("SIGINT", 0, "default", 130, 0),
        ("SIGINT", -1, "default", 130, 0),
    ],
)
def test_signal_keeps_the_results_so_far(
    tmp_path, signal_name, signal_index, handling, status, kept_count
):
    write_video(tmp_path / "a.mp4", range(9), audio_seconds=1)
    result = run_script(tmp_path, SIGNAL_SCRIPT, signal_name, signal_index, handling)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    written = {path.name for path in tmp_path.iterdir()} - {"a.mp4"}
    assert written == ({"o.json", "a.mp4.pose.mp4", ".lcapose"} if kept_count else set())
    if kept_count:
        assert len(json.loads((tmp_path / "o.json").read_text())["images"]) == kept_count
        overlay_frames = read_frames(tmp_path / "a.mp4.pose.mp4")
        assert [frame.index for frame in overlay_frames] == list(range(kept_count))


def test_predicting_a_jpeg_imports_no_library_that_it_does_not_need(tmp_path):
    result = run_script(tmp_path, IMPORT_SCRIPT, FIXTURES / "model-v1.jpg")
    assert result.returncode == 0, result.stderr
