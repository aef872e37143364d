"""Run Snakemake, and show its jobs' messages and overall progress instead of its own output."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from lcapose.cli.workflow_process import WorkflowProcess
from lcapose.runtime.progress import EVENT_PREFIX, PROGRESS_VARIABLE

_BAR_FORMAT = "training {percentage:3.0f}% |{bar}| {elapsed}, about {remaining} left"
_LINE_FORMAT = "training {percentage:3.0f}%, {elapsed}, about {remaining} left"
_LINE_COUNT = 10  # progress steps that get a line, if standard error is no terminal

logger = logging.getLogger(__name__)


class _ProgressDisplay:
    """Shows the completed fraction of `pending_jobs`, which maps each job to its expected work."""

    def __init__(self, pending_jobs: dict[str, float]) -> None:
        self._pending_jobs = pending_jobs
        self._job_fractions: dict[str, float] = {}
        self._start_time = time.monotonic()
        self._bar = tqdm(total=1, bar_format=_BAR_FORMAT, smoothing=0, leave=False, disable=None)
        self._last_line_step = 0

    def update(self, job: str, fraction: float) -> None:
        """Record that `fraction` of `job` is complete."""
        self._job_fractions[job] = fraction
        total_fraction = self._compute_total_fraction()
        self._bar.update(total_fraction - self._bar.n)
        step = int(total_fraction * _LINE_COUNT)
        if self._bar.disable and self._last_line_step < step < _LINE_COUNT:
            self._last_line_step = step
            elapsed = time.monotonic() - self._start_time
            logger.info(tqdm.format_meter(total_fraction, 1, elapsed, bar_format=_LINE_FORMAT))

    def close(self) -> None:
        """Remove the progress bar."""
        self._bar.close()

    def _compute_total_fraction(self) -> float:
        total_work = sum(self._pending_jobs.values())
        completed_work = sum(
            self._pending_jobs.get(job, 0) * fraction
            for job, fraction in self._job_fractions.items()
        )
        return min(completed_work / total_work, 1) if total_work else 0


def run_with_progress(command: Sequence[str], log_path: Path) -> int:
    """Run the Snakemake `command` with its own log in `log_path`, and return its exit status."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {PROGRESS_VARIABLE: "1", "PYTHONUNBUFFERED": "1"}
    with (
        log_path.open("w") as log_file,
        WorkflowProcess(
            command,
            stdout=subprocess.PIPE,
            stderr=log_file,
            env=environment,
            text=True,
            errors="replace",
        ) as workflow,
    ):
        assert workflow.process.stdout is not None
        display_output(workflow.process.stdout)
        exit_status = workflow.wait()
    if workflow.is_interrupted:
        logger.warning("stopped; run the same command to resume")
    elif exit_status:
        logger.error("training failed; Snakemake's log is %s", log_path)
    return exit_status


def display_output(lines: Iterable[str]) -> None:
    """Show the progress events among the workflow's output `lines`, and print the others."""
    display = None
    for line in lines:
        if not line.startswith(EVENT_PREFIX):
            with suppress(OSError):  # the terminal is gone after SIGHUP
                tqdm.write(line, end="")
                sys.stdout.flush()
            continue
        event = json.loads(line.removeprefix(EVENT_PREFIX))
        if "pending_jobs" in event:
            display = _ProgressDisplay(event["pending_jobs"])
        elif display is not None:
            display.update(event["job"], event["fraction"])
    if display is not None:
        display.close()
