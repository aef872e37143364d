"""Signals to the process that supervises Snakemake, with a stand-in that starts one job."""

import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.project import create_environment, wait_until

SUPERVISOR = """
import sys
from lcapose.cli import workflow_process

workflow_process.STOP_TIMEOUT = float(sys.argv[2])
with workflow_process.WorkflowProcess([sys.executable, "-c", sys.argv[1]]) as workflow:
    sys.exit(workflow.wait())
"""
# Like Snakemake, it waits for its running job when it is interrupted.
WORKFLOW = """
import subprocess

job = subprocess.Popen(["sleep", "600"])
try:
    print("started", flush=True)
    job.wait()
except KeyboardInterrupt:
    job.wait()
    print("cleaned up", flush=True)
"""
IGNORE_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def start_supervisor(workflow=WORKFLOW, ignored_signals=(), stop_timeout=600):
    """Yield the supervisor and its descendants, once the job runs."""

    def set_signal_handlers():
        for number in (*STOP_SIGNALS, signal.SIGTSTP):
            signal.signal(number, signal.SIG_IGN if number in ignored_signals else signal.SIG_DFL)

    with psutil.Popen(
        [sys.executable, "-c", SUPERVISOR, workflow, str(stop_timeout)],
        env=create_environment(),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=set_signal_handlers,
    ) as supervisor:
        assert supervisor.stdout.readline() == "started\n"
        descendants = supervisor.children(recursive=True)
        try:
            yield supervisor, descendants
        finally:
            for process in (supervisor, *descendants):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def get_status(process):
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


def wait_until_terminated(processes):
    wait_until(lambda: set(map(get_status, processes)) == {psutil.STATUS_ZOMBIE}, "termination")


@pytest.mark.parametrize(
    ("signal_number", "ignored_signals"),
    [*((number, ()) for number in STOP_SIGNALS), (signal.SIGTERM, [signal.SIGINT])],
)
def test_stop_signal_interrupts_the_workflow_and_its_jobs(signal_number, ignored_signals):
    with start_supervisor(ignored_signals=ignored_signals) as (supervisor, descendants):
        supervisor.send_signal(signal_number)
        assert supervisor.wait(timeout=60) == 130
        assert supervisor.stdout.read() == "cleaned up\n"
        wait_until_terminated(descendants)


def test_sigkill_leaves_no_process_running():
    with start_supervisor() as (supervisor, descendants):
        supervisor.kill()
        wait_until_terminated(descendants)


def test_workflow_that_ignores_the_interrupt_is_killed_after_the_timeout():
    with start_supervisor(IGNORE_SIGINT + WORKFLOW, stop_timeout=0.1) as (supervisor, descendants):
        supervisor.terminate()
        assert supervisor.wait(timeout=60) == 130
        wait_until_terminated(descendants)


def test_sighup_stays_ignored_under_nohup():
    with start_supervisor(ignored_signals=[signal.SIGHUP]) as (supervisor, descendants):
        supervisor.send_signal(signal.SIGHUP)
        (job,) = (process for process in descendants if process.name() == "sleep")
        job.kill()
        assert supervisor.wait(timeout=60) == 0


def test_jobs_are_suspended_and_resumed_with_the_supervisor():
    with start_supervisor() as (supervisor, descendants):
        (job,) = (process for process in descendants if process.name() == "sleep")
        supervisor.send_signal(signal.SIGTSTP)
        wait_until(lambda: job.status() == psutil.STATUS_STOPPED, "the job to stop")
        wait_until(lambda: supervisor.status() == psutil.STATUS_STOPPED, "the supervisor to stop")
        supervisor.resume()
        wait_until(lambda: job.status() != psutil.STATUS_STOPPED, "the job to resume")
