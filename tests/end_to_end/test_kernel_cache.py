"""The disk cache of compiled kernels, across processes."""

import os
import shutil
import subprocess
import sys

import pytest

from lcapose.runtime.jit import get_cpu_features
from tests.support.project import ROOT, create_environment

HELPER_SOURCE = """
from lcapose.runtime.jit import kernel_helper

@kernel_helper
def get_constant():
    return 1
"""
KERNEL_SOURCE = """
from lcapose.helper import get_constant
from lcapose.runtime.jit import kernel

@kernel
def call_helper():
    return get_constant()
"""
CALL_KERNEL = """
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
from lcapose.caller import call_helper
print(call_helper())
"""
COMPILING_MESSAGE = "compiling kernels; this happens only once"

LIST_NEW_SIGNATURES = """
import sys
import numpy as np
from numba.extending import is_jitted
from lcapose.engines.hog.warm_up import compile_all_kernels

compile_all_kernels()
kernels = {
    value: set(value.signatures)
    for name, module in list(sys.modules.items()) if name.startswith("lcapose.")
    for value in vars(module).values() if is_jitted(value)
}
assert len(kernels) > 20

from lcapose import PoseEstimator
from lcapose.datasets.synthetic import render_image

pixels, _ = render_image(np.random.default_rng(0), with_person=True)
for method in ("adjusted", "final"):
    assert PoseEstimator.load("full-body", method=method, threshold=-3).predict(pixels)
print([k.__name__ for k, signatures in kernels.items() if set(k.signatures) - signatures])
print([k.__name__ for k, signatures in kernels.items() if not signatures])
"""
INITIALIZE_WITHOUT_BLAS = """
import sys
from lcapose.runtime.jit import initialize_numba_without_blas
initialize_numba_without_blas()
print("scipy.linalg" in sys.modules)
import scipy.linalg.cython_blas
"""
HASH_RESPONSES = """
import zlib
import numpy as np
from lcapose.engines.hog.mixture.pyramid import create_full_level
from lcapose.engines.hog.mixture.responses import compute_responses
from tests.support.mixture import create_random_mixture

rng = np.random.default_rng(0)
mixture = create_random_mixture(rng)
level = create_full_level(mixture, rng.integers(0, 256, (40, 60, 3), np.uint8), scale=1)
print(zlib.crc32(compute_responses(mixture, level)))
"""


def run_python(source, directory=ROOT, **variables):
    """Run `source` with the packages in `directory`, and return the lines that it prints."""
    environment = create_environment(**variables)
    command = [sys.executable, "-c", source]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True).splitlines()


@pytest.fixture
def project(tmp_path):
    """A minimal package `lcapose` whose one kernel calls a helper in another file."""
    package = tmp_path / "project/lcapose"
    shutil.copytree(ROOT / "lcapose/runtime", package / "runtime")
    (package / "__init__.py").touch()
    (package / "helper.py").write_text(HELPER_SOURCE)
    (package / "caller.py").write_text(KERNEL_SOURCE)
    return package.parent


def test_cache_survives_a_move_but_not_an_edit_of_a_helper(project, tmp_path):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert run_python(CALL_KERNEL, project, **variables) == [COMPILING_MESSAGE, "1"]

    moved_project = project.rename(tmp_path / "moved")
    os.utime(moved_project / "lcapose/caller.py", (0, 0))
    assert run_python(CALL_KERNEL, moved_project, **variables) == ["1"]

    (moved_project / "lcapose/helper.py").write_text(HELPER_SOURCE.replace("return 1", "return 2"))
    assert run_python(CALL_KERNEL, moved_project, **variables) == [COMPILING_MESSAGE, "2"]


def test_unwritable_cache_directory_is_no_error(project, tmp_path):
    (tmp_path / "file").touch()  # not even root can create a directory in it
    output = run_python(CALL_KERNEL, project, NUMBA_CACHE_DIR=str(tmp_path / "file/cache"))
    assert output == [COMPILING_MESSAGE, "1"]
    assert not list(project.rglob("*.nbi"))


def test_warm_up_compiles_every_kernel_with_the_types_that_prediction_uses():
    kernels_with_new_signatures, uncalled_kernels = run_python(LIST_NEW_SIGNATURES)
    assert kernels_with_new_signatures == "[]"
    assert uncalled_kernels == "[]"


def test_initialization_skips_scipy_linalg_and_leaves_it_importable():
    assert run_python(INITIALIZE_WITHOUT_BLAS) == ["False"]


@pytest.mark.slow
def test_every_instruction_set_gives_the_same_responses():
    expected = run_python(HASH_RESPONSES)
    assert run_python(HASH_RESPONSES, NUMBA_CPU_NAME="generic") == expected
    if "+avx2" in get_cpu_features():
        avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}
        assert run_python(HASH_RESPONSES, **avx2) == expected
