"""Smoke tests of the benchmark scripts, so that a rename cannot break one unnoticed."""

import importlib
import json
import pkgutil
import runpy
import sys

import numpy as np
import pytest
from skimage import data

from lcapose.datasets.published import read_clothing_images
from tests.support.media import write_video
from tests.support.project import ROOT

BENCHMARK_DIRECTORY = ROOT / "benchmarks"
HELPER_MODULES = {"common", "timing", "mediapipe_worker"}
SCRIPTS = sorted({path.stem for path in BENCHMARK_DIRECTORY.glob("*.py")} - HELPER_MODULES)

# Replaces MediaPipe, which needs its own environment.
MEDIAPIPE_STUB = """
import contextlib, types
class solutions:
    class pose:
        def Pose(static_image_mode, model_complexity):
            return contextlib.nullcontext(types.SimpleNamespace(process=lambda rgb: rgb.sum()))
"""


@pytest.fixture(autouse=True)
def benchmark_environment(monkeypatch):
    """Make the scripts' helpers importable, and give their subprocesses a user's environment."""
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    monkeypatch.delenv("NUMBA_BOUNDSCHECK")


@pytest.fixture
def run_script(monkeypatch, capsys):
    """A function that runs a script in this process, and returns its standard output."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(BENCHMARK_DIRECTORY / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def mediapipe_python(tmp_path, monkeypatch):
    """An interpreter in which `import mediapipe` gives the stub."""
    (tmp_path / "mediapipe.py").write_text(MEDIAPIPE_STUB)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return sys.executable


@pytest.fixture
def video_path(tmp_path):
    """A video of three identical frames that show one person."""
    return write_video(tmp_path / "a.mp4", range(3), lambda _: data.astronaut()[::2, ::2])


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_imports_and_has_a_smoke_test(name):
    module = importlib.import_module(name)
    assert callable(module.main)
    assert f"test_{name}" in globals()


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_retrieval(run_script, monkeypatch, data_dir):
    monkeypatch.setattr("timing.time_command", lambda *arguments: "not timed")
    # The tests' data has one split of the photos, and no labels of color or category.
    images = read_clothing_images(data_dir, (1,))
    for image in images:
        image.instances[0].attributes.update(color="black", category="suit")
    monkeypatch.setattr("lcapose.datasets.published.read_clothing_images", lambda *_: images)
    output = run_script("retrieval", "precision", "scale", "--size=2")
    assert output.count("ratio of errors") == 3
    assert "search with an embedded query" in output


def test_profiled_functions_exist():
    names = list(importlib.import_module("speed").PROFILED_FUNCTIONS.values())
    for stage_names in importlib.import_module("network_speed").PROFILED_FUNCTIONS.values():
        names += stage_names
    for name in names:
        assert callable(pkgutil.resolve_name(name))


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir", "reference_dir")
def test_speed(run_script, mediapipe_python):
    output = run_script("speed", "--mediapipe", mediapipe_python, "--images=2")
    assert output.count("ratio") == 3
    assert "command, video" in output


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_network_speed(run_script, mediapipe_python, video_path):
    options = ["--mediapipe", mediapipe_python, "--video", video_path, "--quick"]
    output = run_script("network_speed", *options)
    assert output.count("ratio") == 6
    assert "tracking" in output
    assert "command, video" in output


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_latent_groups(run_script):
    output = run_script("latent_groups", "--images=5", "--steps=2", "--seeds=1")
    assert "paired difference" in output


@pytest.mark.slow
def test_robustness(run_script, hog_run, monkeypatch):
    results = hog_run.path / "results/drawn"
    monkeypatch.setenv("LCAPOSE_DATA", str(results / "figures"))
    output = run_script("robustness", results / "work/test")
    assert "tiled pairs" in output
    assert "of 6 detected" in output


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_as_coco(run_script, tmp_path):
    run_script("as_coco", tmp_path)
    document = json.loads((tmp_path / "ten-times-annotations.json").read_text())
    assert len(document["images"]) == 4720


def test_lab_sets(run_script, tmp_path, data_dir):
    output = run_script("lab_sets", tmp_path, f"openfield={data_dir / 'openfield'}")
    assert output == "openfield: 93 training and 23 test frames\n"
    document = json.loads((tmp_path / "openfield/test.json").read_text())
    assert document["images"][0]["file_name"].endswith("/img0004.png")


def test_changed_camera(run_script, tmp_path):
    """The labels are the fixture's own predictions, so the unchanged camera has no error."""
    stem = ROOT / "tests/fixtures/network-v3"
    poses = json.loads(stem.with_suffix(".json").read_text())["joints"]
    document = {
        "images": [{"id": 0, "file_name": f"{stem}.png"}],
        "annotations": [
            {"image_id": 0, "keypoints": [[x, y, 2] for x, y in pose]} for pose in poses
        ],
    }
    (tmp_path / "labels.json").write_text(json.dumps(document))
    output = run_script("changed_camera", f"{stem}.h5", tmp_path / "labels.json")
    assert "| unchanged | 100 | 0 | 0.0" in output
    assert "| mirrored |" in output


@pytest.mark.slow
def test_suggestions(run_script, tmp_path, data_dir):
    run_script("lab_sets", tmp_path, f"openfield={data_dir / 'openfield'}")
    labels_path = tmp_path / "openfield/train.json"
    document = json.loads(labels_path.read_text())
    labels_path.write_text(json.dumps(document | {"images": document["images"][:6]}))
    options = ["--count=2", "--seeds=1", "--select-only"]
    output = run_script("suggestions", labels_path.parent, *options)
    assert output == "suggested-2-0: 2 frames\nrandom-2-0: 2 frames\n"


@pytest.mark.slow
def test_cores(run_script, video_path):
    lines = run_script("cores", video_path).splitlines()
    pose_digests = {line.split()[-1] for line in lines if "predict_video" in line}
    assert len(pose_digests) == 1


@pytest.mark.slow
def test_files_speed(run_script):
    output = run_script("files_speed", "2")
    assert output.count("write") == 7
    assert output.count("read") == 4
    assert "evaluate" in output


@pytest.mark.usefixtures("data_dir")
def test_people(run_script, video_path):
    """Its other benchmarks need data sets that the tests do not require."""
    output = run_script("people", "inria", "--images=2", "--video", video_path)
    assert "in 0 of 2 negative images" in output
    assert "{1: 3}" in output


def test_people_conditions():
    """Each condition's affine map follows its pixels. The script itself needs COCO."""
    module = importlib.import_module("people_conditions")
    pixels = np.zeros((120, 90, 3), np.uint8)
    pixels[20:30, 60:70] = 255
    joints = np.linspace((20, 10), (70, 110), 17)
    for transform, _ in module.CONDITIONS.values():
        transformed, affine = transform(pixels, joints)
        x, y = (affine @ (65, 25, 1)).astype(int)
        assert np.all(transformed[y, x] == 255)


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_tracking(run_script):
    output = run_script("tracking", "--frames=2", "crossing")
    assert "subjects 4: recall 100.00% of 8, 0 false positives, 4 tracks, 0 switches" in output
