"""The Python API in fresh interpreters: imports, forks and threads."""

import subprocess
import sys

import pytest
from PIL import Image
from skimage import data

from tests.support.project import create_environment

SETUP = """
import multiprocessing, os, signal, sys, threading, time
import cv2, lcapose, skimage.data

image = skimage.data.astronaut()
estimator = lcapose.PoseEstimator.load(sys.argv[1])

def report_detection():
    print(bool(estimator.predict(image)), flush=True)
"""
FORK_AFTER_OPENCV_THREADS = """
cv2.resize(image, (3000, 3000))
time.sleep(0.3)
multiprocessing.get_context("fork").Pool(1).apply(report_detection)
"""
THREAD_AFTER_MAIN_THREAD = """
estimator.predict(image)
threading.Timer(0.5, report_detection).start()
"""
FORK_AFTER_PREDICTION = """
estimator.predict(image)
if os.fork():
    sys.exit(os.wait()[1] > 0)
signal.alarm(60)
report_detection()
"""
LIST_IMPORTS = """
import atexit, sys
from lcapose.cli.main import main

atexit.register(lambda: print(*sys.modules))
main()
"""
HEAVY_MODULES = {
    *("av", "jax", "matplotlib", "numba", "pandas", "pydantic", "scipy", "sklearn"),
    *("sleap_io", "snakemake"),
}


def run_python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.check_output(command, env=create_environment(), text=True, timeout=300)


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param(FORK_AFTER_OPENCV_THREADS, id="fork-after-opencv-threads"),
        pytest.param(THREAD_AFTER_MAIN_THREAD, id="thread-after-main-thread"),
        pytest.param(FORK_AFTER_PREDICTION, id="fork-after-prediction"),
    ],
)
@pytest.mark.parametrize("model_name", ["upper-body", "people"])
def test_prediction_works_in_other_processes_and_threads(model_name, scenario):
    assert run_python(SETUP + scenario, model_name) == "True\n"


def test_help_imports_no_numerical_library():
    modules = set(run_python(LIST_IMPORTS, "predict", "--help").split())
    assert "lcapose.cli.main" in modules
    assert modules & {*HEAVY_MODULES, "numpy", "cv2", "h5py"} == set()


def test_predicting_an_image_with_a_network_imports_no_heavy_library(tmp_path):
    Image.fromarray(data.astronaut()).save(tmp_path / "a.jpg")
    output = run_python(LIST_IMPORTS, "predict", tmp_path / "a.jpg", "-o", tmp_path / "a.json")
    modules = set(output.split())
    assert "onnxruntime" in modules
    assert modules & HEAVY_MODULES == set()
