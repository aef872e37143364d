"""Poll and cancel the generic profile's jobs on PBS and Slurm, and configure the Slurm profile.

LSF and SGE have executor plugins of their own; PBS has none. Snakemake runs this file once per job
and poll, so it imports only the standard library.
"""

import argparse
import atexit
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

# The first three are the statuses that Snakemake expects.
RUNNING = "running"
SUCCESS = "success"
FAILED = "failed"
NOT_FOUND = "not found"  # the scheduler has purged the job, and cannot tell how it ended

_TIMEOUT_SECONDS = 60
_PBS_UNKNOWN_JOB_EXIT_STATUS = 153
_SLURM_FAILED_STATES = (
    "BOOT_FAIL",
    "CANCELLED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
# Slurm's plugin backs off to one poll in 180 s, whatever its initial interval. squeue must list a
# finished job for longer than that, or the plugin waits for it for ever.
_MIN_JOB_AGE_SECONDS = 240
# The first line that sbatch, `sbatch --parsable` or qsub prints.
_SUBMIT_OUTPUT = re.compile(
    r"(?:Submitted batch job )?(?P<id>\d+(?:\.[\w.@-]+)?)(?:(?:;| on cluster )(?P<cluster>\S+))?"
)


class ClusterJob(NamedTuple):
    """A submitted job. `options` select its cluster in the scheduler's commands."""

    id: str
    options: tuple[str, ...]


def _run_command(*command: str) -> tuple[int, str]:
    """Return a command's exit status and its combined output. A timeout counts as a failure."""
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return 1, str(error)
    return result.returncode, result.stdout + result.stderr


def _query_pbs(job: ClusterJob) -> str | None:
    """Return the job's status according to qstat, or None if qstat fails."""
    exit_status, output = _run_command("qstat", "-f", job.id)
    has_finished = "Job has finished" in output
    if has_finished:
        _, output = _run_command("qstat", "-x", "-f", job.id)
    state = re.search(r"^\s*job_state = (\w)", output, re.MULTILINE)
    if not state:
        is_unknown = (
            exit_status == _PBS_UNKNOWN_JOB_EXIT_STATUS or "unknown job id" in output.lower()
        )
        return NOT_FOUND if has_finished or is_unknown else None
    if state[1] not in "CF":  # completed (Torque), finished (PBS)
        return RUNNING
    if job_exit_status := re.search(r"^\s*[Ee]xit_status = (-?\d+)", output, re.MULTILINE):
        return FAILED if int(job_exit_status[1]) else SUCCESS
    return NOT_FOUND


def _query_slurm(job: ClusterJob) -> str | None:
    """Return the job's status according to squeue, or None if squeue fails."""
    exit_status, output = _run_command(
        "squeue", *job.options, "-h", "-t", "all", "-o", "%T", "-j", job.id
    )
    if exit_status:
        return NOT_FOUND if "Invalid job id" in output else None
    state = re.search(r"^[A-Z_]+$", output, re.MULTILINE)
    if not state:
        return NOT_FOUND
    if state[0] == "COMPLETED":
        return SUCCESS
    return FAILED if state[0] in _SLURM_FAILED_STATES else RUNNING


class _Scheduler(NamedTuple):
    submit_program: str
    status_program: str
    cancel_program: str
    query_status: Callable[[ClusterJob], str | None]


_SCHEDULERS = {
    "pbs": _Scheduler("qsub", "qstat", "qdel", _query_pbs),
    "slurm": _Scheduler("sbatch", "squeue", "scancel", _query_slurm),
}


def detect_scheduler(submit_command: str) -> str | None:
    """Return the scheduler of `submit_command`, or None if it is unsupported or not installed."""
    commands = [part.split() for part in re.split("[;&|]", submit_command)]
    programs = {Path(command[0]).name for command in commands if command}
    if "SGE_ROOT" in os.environ or {"-cwd", "-terse"} & set(submit_command.split()):
        programs.discard("qsub")  # SGE's program of the same name
    for name, scheduler in _SCHEDULERS.items():
        if scheduler.submit_program in programs and shutil.which(scheduler.status_program):
            return name
    return None


def parse_submit_output(submit_output: str) -> ClusterJob | None:
    """Return the job that the first line of a submit command's output names, if any."""
    match = _SUBMIT_OUTPUT.fullmatch(submit_output.strip())
    if not match:
        return None
    return ClusterJob(match["id"], ("-M", match["cluster"]) if match["cluster"] else ())


def get_job_status(
    scheduler: str, submit_output: str, *, state_directory: Path, latency_seconds: float
) -> str:
    """Return RUNNING, SUCCESS or FAILED.

    While the scheduler does not answer, a job counts as running until it writes its exit marker.

    Args:
        scheduler: A result of `detect_scheduler`.
        submit_output: The first line that the submit command printed for the job.
        state_directory: Holds a file with the last status of each unfinished job.
        latency_seconds: A purged job that has no exit marker after this time was killed.
    """
    job = parse_submit_output(submit_output)
    marker_status = _read_exit_marker(job) if job else None
    status = marker_status
    if job and marker_status != SUCCESS:  # a failed job may have been requeued
        status = _SCHEDULERS[scheduler].query_status(job)
    if status in (None, NOT_FOUND):
        status = marker_status or _read_all_exit_markers() or status

    state_path = state_directory / (job.id if job else "unnamed")
    state = f"{status}\n{submit_output}"
    is_unchanged = state_path.exists() and state_path.read_text() == state
    is_overdue = is_unchanged and time.time() - state_path.stat().st_mtime >= latency_seconds
    if status == NOT_FOUND and is_overdue:
        _print_warning(f"'{submit_output}' left the queue without finishing")
        status = FAILED
    if status in (SUCCESS, FAILED):
        state_path.unlink(missing_ok=True)
        return status
    if not is_unchanged:
        state_path.write_text(state)
        if status is None:
            cause = "the scheduler gives no status for" if job else "there is no job id in"
            _print_warning(f"{cause} '{submit_output}'; waiting for the job to exit")
    return RUNNING


def _print_warning(message: str) -> None:
    print(f"lcapose: {message}", file=sys.stderr)


def _find_script_directory() -> Path | None:
    """Return the directory of this run's job scripts, where jobscript.sh writes exit markers."""
    return max(Path(".snakemake").glob("tmp.*"), key=os.path.getmtime, default=None)


def _read_exit_marker(job: ClusterJob) -> str | None:
    """Return the status that the job recorded when it exited, if it has."""
    directory = _find_script_directory()
    job_number = job.id.partition(".")[0]
    for status in (SUCCESS, FAILED):
        if directory and (directory / f"{job_number}.{status}").exists():
            return status
    return None


def _read_all_exit_markers() -> str | None:
    """Return the combined status of all jobs once they have exited, for a job with no known id."""
    directory = _find_script_directory()
    if not directory or any(directory.glob("*.sh")):
        return None
    return FAILED if any(directory.glob(f"*.sh.{FAILED}")) else SUCCESS


def cancel_jobs(scheduler: str, submit_outputs: Sequence[str]) -> None:
    """Cancel the jobs that `submit_outputs` name. Lines without a job id are skipped."""
    jobs = [job for job in map(parse_submit_output, submit_outputs) if job]
    for options in {job.options for job in jobs}:
        job_ids = [job.id for job in jobs if job.options == options]
        command = [_SCHEDULERS[scheduler].cancel_program, *options, *job_ids]
        exit_status, output = _run_command(*command)
        if exit_status:
            _print_warning(f"{shlex.join(command)}: {output.strip()}")


@cache
def create_status_command(default_submit_command: str, default_latency_seconds: int) -> str | None:
    """For the generic profile: return the status command for the submit command in use.

    It also exports the command that the profile's cancel.sh runs, and registers the cancellation of
    the jobs that remain when Snakemake exits.

    Args:
        default_submit_command: The profile's submit command, which the command line may override.
        default_latency_seconds: The profile's `latency-wait`, which it may also override.

    Returns:
        None for an unsupported scheduler. Snakemake then waits for its own marker files.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cluster-generic-submit-cmd", default=default_submit_command)
    parser.add_argument("--latency-wait", "--output-wait", "-w", default=default_latency_seconds)
    arguments, _ = parser.parse_known_args()
    scheduler = detect_scheduler(arguments.cluster_generic_submit_cmd)
    if not scheduler:
        return None
    state_directory = Path(tempfile.mkdtemp(prefix="lcapose-jobs-"))
    atexit.register(_cancel_unfinished_jobs, scheduler, state_directory)
    command = shlex.join([sys.executable, "-I", "-S", __file__, scheduler, str(state_directory)])
    os.environ["LCAPOSE_SCHEDULER"] = command
    # Ctrl-C also reaches this command, and Snakemake loses track of all jobs if the command dies.
    return f"trap '' INT; {command} status {shlex.quote(str(arguments.latency_wait))}"


def _cancel_unfinished_jobs(scheduler: str, state_directory: Path) -> None:
    """Cancel the jobs that Snakemake misses because it is polling them when Ctrl-C arrives."""
    states = [path.read_text() for path in state_directory.iterdir()]
    cancel_jobs(scheduler, [state.partition("\n")[2] for state in states])
    shutil.rmtree(state_directory)


@cache
def create_slurm_job_prefix() -> str:
    """For the Slurm profile: return a unique job name prefix, and cancel its jobs at exit.

    Snakemake misses the jobs that it is polling when Ctrl-C arrives.
    """
    prefix = f"lcapose-{secrets.token_hex(8)}"
    atexit.register(_cancel_slurm_jobs, prefix)
    return prefix


def _cancel_slurm_jobs(prefix: str) -> None:
    """Cancel this user's unfinished jobs whose names start with `prefix`."""
    _, output = _run_command(
        "squeue", "-h", "-u", str(os.getuid()), "-t", "PD,R,S,CF", "-o", "%i %j"
    )
    cancel_jobs("slurm", re.findall(rf"^(\d+)\S* {prefix}", output, re.MULTILINE))


@cache
def select_slurm_status_command() -> str:
    """For the Slurm profile: return `sacct` if accounting works, and otherwise `squeue`.

    The plugin alone prefers sacct wherever that program exists, even if accounting is disabled.

    Raises:
        SystemExit: If neither command is sure to report a finished job.
    """
    if _run_command("sacct", "--noheader", "--allocations", "--starttime", "now")[0] == 0:
        return "sacct"
    _, slurm_config = _run_command("scontrol", "show", "config")
    min_job_age = re.search(r"^MinJobAge\s*=\s*(\d+)", slurm_config, re.MULTILINE)
    if min_job_age and int(min_job_age[1]) < _MIN_JOB_AGE_SECONDS:
        sys.exit(
            f"lcapose: this Slurm has no accounting and MinJobAge={min_job_age[1]}, expected at "
            f"least {_MIN_JOB_AGE_SECONDS} seconds, so its plugin could wait for ever for a purged "
            "job. Use --profile profiles/generic with an sbatch command"
        )
    return "squeue"


def main(scheduler: str, state_directory: str, action: str, *arguments: str) -> None:
    """Run the action `status LATENCY_SECONDS SUBMIT_OUTPUT` or `cancel SUBMIT_OUTPUT...`."""
    if action == "status":
        status = get_job_status(
            scheduler,
            submit_output=arguments[1],
            state_directory=Path(state_directory),
            latency_seconds=float(arguments[0]),
        )
        print(status)
        return
    cancel_jobs(scheduler, arguments)
    for job in filter(None, map(parse_submit_output, arguments)):
        (Path(state_directory) / job.id).unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
