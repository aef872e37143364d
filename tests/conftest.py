"""Fixtures and settings for all tests."""

import logging
import os
from pathlib import Path

# Kernels in this process check every index. Subprocesses run without the check, as users' do.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the xdist workers already use every core

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from tests.support.project import Checkout, build_once

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# Hypothesis also draws the constants of whichever modules are imported, so even derandomized
# examples would depend on which tests a worker ran before. It has no setting for this.
providers._get_local_constants = Constants


@pytest.fixture(autouse=True)
def remove_workflow_log_handlers():
    """Planning a workflow in this process adds a handler, which would repeat later messages."""
    logging.getLogger("lcapose").handlers.clear()


def get_directory_or_skip(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set, so the real data is not available")
    return Path(os.environ[variable]).absolute()


@pytest.fixture(scope="session")
def data_dir():
    """The directory of the published data sets."""
    return get_directory_or_skip("LCAPOSE_DATA")


@pytest.fixture(scope="session")
def reference_dir():
    """The directory of the reference implementation's weights and outputs."""
    return get_directory_or_skip("LCAPOSE_REFERENCE")


@pytest.fixture(scope="session")
def hog_run(tmp_path_factory):
    """A read-only checkout in which the workflow has run with tests/fixtures/tiny.yaml."""
    return Checkout(
        build_once(tmp_path_factory, "hog run", lambda path: Checkout.create(path).run())
    )


@pytest.fixture(scope="session")
def network_run(tmp_path_factory):
    """A read-only checkout in which `lcapose train` has run on synthetic beetles.

    The results are in results/my-beetles, and the command's output is in train-output.txt.
    """
    from tests.support.synthetic import create_beetle_project, train_beetles

    def build(path):
        create_beetle_project(path)
        (path / "default").mkdir()  # Snakemake must not mistake it for a profile
        result = train_beetles(path)
        (path / "default").rmdir()
        (path / "train-output.txt").write_text(result.stderr + result.stdout)

    return Checkout(build_once(tmp_path_factory, "network run", build))


@pytest.fixture
def hog_run_copy(hog_run, tmp_path):
    """A private copy of `hog_run` at another path."""
    return hog_run.copy(tmp_path / "moved")


@pytest.fixture
def network_run_copy(network_run, tmp_path):
    """A private copy of `network_run` at another path."""
    return network_run.copy(tmp_path / "moved")
