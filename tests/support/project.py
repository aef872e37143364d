"""Run lcapose and its workflow in subprocesses."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
TINY_CONFIG = FIXTURES / "tiny.yaml"

# Forks one dry run per argument list, so that they share the imports and the fingerprints.
_DRY_RUN_SCRIPT = """
import json, os, sys
import snakemake.cli
from lcapose.runtime.fingerprint import PACKAGE_DIRECTORY, compute_fingerprint
snakemake.cli.get_argument_parser()
for path in (PACKAGE_DIRECTORY / "pipeline/stages").glob("[!_]*.py"):
    compute_fingerprint(f"lcapose.pipeline.stages.{path.stem}")
for arguments in json.loads(sys.argv[1]):
    if os.fork() == 0:
        try:
            snakemake.cli.main(arguments)
        except SystemExit as exit_request:
            sys.stdout.flush()
            os._exit(exit_request.code)
    assert os.wait()[1] == 0
    print(end="\\0", flush=True)
"""
_JOB_COUNT_LINE = re.compile(r"^(?!all |total )([a-z_]+) +(\d+)$", re.MULTILINE)


def create_environment(**extra):
    """Return a user's environment for a subprocess, with the variables in `extra` added."""
    environment = dict(os.environ)
    environment.pop("NUMBA_BOUNDSCHECK", None)
    environment.pop("LCAPOSE_DATA", None)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    return environment | extra


def run_lcapose(*arguments, cwd=None):
    """Run the command in a subprocess, and return its result with the output as text."""
    command = [sys.executable, "-m", "lcapose", *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=create_environment(), capture_output=True, text=True
    )


def wait_until(condition, description, timeout_seconds=120, poll_interval_seconds=0.05):
    """Poll `condition`, and fail the test if it is still false after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"Timed out after {timeout_seconds} s waiting for {description}")
        time.sleep(poll_interval_seconds)


def build_once(tmp_path_factory, name, build):
    """Return a directory that `build(path)` creates once for all xdist workers.

    If LCAPOSE_TEST_CACHE names a directory, the result is kept there and reused by later sessions,
    even after the code has changed.
    """
    parent = tmp_path_factory.getbasetemp()
    if os.environ.get("PYTEST_XDIST_WORKER"):
        parent = parent.parent
    if cache_directory := os.environ.get("LCAPOSE_TEST_CACHE"):
        parent = Path(cache_directory)
        parent.mkdir(parents=True, exist_ok=True)
    path = parent / name
    completion_marker = parent / f"{name}.complete"
    with (parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (path.exists() and completion_marker.exists()):
            completion_marker.unlink(missing_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            build(path)
            completion_marker.touch()
    return path


@dataclass
class Checkout:
    """A copy of the project that runs its own code, with tiny.yaml as the base configuration."""

    path: Path

    @staticmethod
    def create(path):
        """Copy the package and the workflow to `path`."""
        for name in ("lcapose", "workflow", "profiles", "config"):
            shutil.copytree(ROOT / name, path / name)
        for name in ("Snakefile", "config.yaml"):
            shutil.copy(ROOT / name, path)
        return Checkout(path)

    def copy(self, path):
        """Copy the checkout and its results to `path`, preserving modification times."""
        shutil.copytree(self.path, path)
        return Checkout(path)

    def build_command(self, *arguments, config=None, cores=2):
        """Return the Snakemake command line. `config` is a mapping that overrides tiny.yaml."""
        config_paths = [TINY_CONFIG]
        if config:
            text = json.dumps(config)
            override_path = self.path / f"config-{zlib.crc32(text.encode())}.json"
            override_path.write_text(text)
            config_paths.append(override_path)
        options = ["--configfile", *config_paths, "--cores", cores, *arguments]
        return [sys.executable, "-m", "snakemake", *map(str, options)]

    def try_run(self, *arguments, config=None, cores=2, env=None, **subprocess_options):
        """Run Snakemake, and return its result with stderr merged into stdout."""
        return subprocess.run(
            self.build_command(*arguments, config=config, cores=cores),
            cwd=self.path,
            text=True,
            env=create_environment(**env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **subprocess_options,
        )

    def run(self, *arguments, **options):
        """Run Snakemake, assert that it succeeds, and return its output."""
        result = self.try_run(*arguments, **options)
        assert result.returncode == 0, result.stdout[-4000:]
        return result.stdout

    def count_planned_jobs(self, *arguments, config=None):
        """Return the number of jobs that Snakemake would run, by rule."""
        return self.count_planned_jobs_batch([(arguments, config)])[0]

    def count_planned_jobs_batch(self, runs):
        """Return `count_planned_jobs` for each (arguments, config) in `runs`."""
        argument_lists = [
            self.build_command("--dry-run", *arguments, config=config)[3:]
            for arguments, config in runs
        ]
        output = subprocess.check_output(
            [sys.executable, "-c", _DRY_RUN_SCRIPT, json.dumps(argument_lists)],
            text=True,
            cwd=self.path,
            env=create_environment(),
            stderr=subprocess.STDOUT,
        )
        job_counts = []
        for run_output in output.split("\0")[:-1]:
            table = run_output.rpartition("Job stats:")[2]
            job_counts.append({rule: int(count) for rule, count in _JOB_COUNT_LINE.findall(table)})
        return job_counts

    def read_metrics(self, dataset="drawn"):
        """Return the content of a data set's metrics.json."""
        return json.loads((self.path / "results" / dataset / "metrics.json").read_text())

    def replace_text(self, file, old, new):
        """Replace `old`, which must occur, with `new` in the checkout's `file`."""
        text = (self.path / file).read_text()
        assert old in text
        (self.path / file).write_text(text.replace(old, new))
