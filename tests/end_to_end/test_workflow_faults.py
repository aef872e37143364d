"""The workflow under kills, failed writes, damaged artifacts and missing file locks."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.project import Checkout, create_environment, wait_until

# The log names of one job of each kind: rendering, reading, mining, solving, per-image shards, the
# latent SVM, export, inference and scoring.
INTERRUPTED_JOBS = [
    "draw_figures",
    "prepare_dataset",
    "mine_examples-2*",
    "solve_mixture-2",
    "describe_candidates*",
    "relabel-lca-1",
    "export_model",
    "predict*",
    "score_test",
]


def kill_during_job(checkout, log_name):
    """Start the workflow, kill it while the job of `log_name` runs, and unlock the directory."""
    process = subprocess.Popen(
        checkout.build_command("--rerun-incomplete", cores=1),
        cwd=checkout.path,
        env=create_environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_until(
            lambda: (
                process.poll() is not None
                or any(checkout.path.glob(f"results/logs/**/{log_name}.log"))
            ),
            f"the log of {log_name}",
            timeout_seconds=600,
            poll_interval_seconds=0.01,
        )
        assert process.poll() is None
        time.sleep(0.1)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    checkout.run("--unlock")


def get_benchmark_times(checkout):
    paths = checkout.path.glob("results/benchmarks/**/*.tsv")
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.slow
def test_run_killed_in_each_kind_of_stage_resumes_to_the_same_metrics(hog_run, tmp_path):
    checkout = Checkout.create(tmp_path)
    completed_jobs = {}
    for log_name in INTERRUPTED_JOBS:
        kill_during_job(checkout, log_name)
        completed_jobs = get_benchmark_times(checkout) | completed_jobs
    checkout.run("--rerun-incomplete")
    assert checkout.read_metrics() == hog_run.read_metrics()
    assert len(completed_jobs) > 20
    assert completed_jobs.items() <= get_benchmark_times(checkout).items()


@pytest.mark.slow
def test_failed_write_leaves_no_partial_file_and_the_run_resumes(hog_run, hog_run_copy):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    result = hog_run_copy.try_run("--forcerun", "describe_candidates", preexec_fn=limit_file_size)
    assert result.returncode
    assert "lcapose: [Errno 27] File too large" in result.stdout
    assert not list(hog_run_copy.path.glob("results/drawn/work/test/default/features/*"))
    assert "solve_mixture" not in hog_run_copy.run("--rerun-incomplete")
    assert hog_run_copy.read_metrics() == hog_run.read_metrics()


@pytest.mark.slow
def test_truncated_artifact_stops_its_reader_with_one_line(hog_run_copy):
    path = hog_run_copy.path / "results/drawn/work/test/default/refinement.h5"
    path.write_bytes(path.read_bytes()[:9000])
    result = hog_run_copy.try_run("--forcerun", "export_model")
    assert result.returncode
    assert "refinement.h5: damaged, truncated or not an lcapose artifact; delete" in result.stdout
    assert "Traceback" not in result.stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler for the flock mock")
@pytest.mark.parametrize("error_name", ["ENOLCK", "ENOSYS"])
def test_workflow_runs_without_flock(hog_run, tmp_path, error_name):
    source = (
        "#include <errno.h>\n"
        f"int flock(int file, int operation) {{ errno = {getattr(errno, error_name)}; return -1; }}"
    )
    library_path = tmp_path / "flock.so"
    compile_command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library_path]
    subprocess.run(compile_command, input=source, text=True, check=True)
    checkout = Checkout.create(tmp_path / "checkout")
    checkout.run(env={"LD_PRELOAD": str(library_path)})
    assert checkout.read_metrics() == hog_run.read_metrics()
