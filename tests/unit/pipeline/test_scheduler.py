"""The profiles' status and cancel logic, against mock scheduler programs."""

import functools

import pytest
import yte

from lcapose.pipeline.planning import scheduler
from tests.support.project import ROOT
from tests.support.schedulers import install_programs

PBS_OUTPUT = "12.server"
SLURM_OUTPUT = "Submitted batch job 12"


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SGE_ROOT", raising=False)
    return functools.partial(install_programs, tmp_path / "bin", monkeypatch)


@pytest.fixture
def get_status(tmp_path):
    return functools.partial(scheduler.get_job_status, state_directory=tmp_path, latency_seconds=0)


@pytest.mark.parametrize(
    ("name", "submit_output", "status_output", "exit_status", "expected"),
    [
        ("pbs", PBS_OUTPUT, "job_state = Q", 0, "running running"),
        ("pbs", PBS_OUTPUT, "job_state = E\n Exit_status = 0", 0, "running running"),
        ("pbs", PBS_OUTPUT, "job_state = C\n exit_status = 0", 0, "success"),
        ("pbs", PBS_OUTPUT, "job_state = F\n Exit_status = 271", 0, "failed"),
        ("pbs", PBS_OUTPUT, "job_state = F\n Exit_status = -29", 0, "failed"),
        ("pbs", PBS_OUTPUT, "qstat: Unknown Job Id 12.server", 153, "running failed"),
        ("pbs", "12", "", 153, "running failed"),
        ("pbs", PBS_OUTPUT, "qstat: cannot connect to server", 1, "running running running"),
        ("slurm", SLURM_OUTPUT, "COMPLETING", 0, "running running"),
        ("slurm", "12;other", "CLUSTER: other\nCOMPLETED", 0, "success"),
        ("slurm", SLURM_OUTPUT, "OUT_OF_MEMORY", 0, "failed"),
        ("slurm", SLURM_OUTPUT, "error: Invalid job id specified", 1, "running failed"),
        ("slurm", SLURM_OUTPUT, "error: Socket timed out", 1, "running running running"),
    ],
)
def test_status_of_successive_polls(
    install, get_status, name, submit_output, status_output, exit_status, expected
):
    script = f"echo '{status_output}'; exit {exit_status}"
    install(qstat=script, squeue=script)
    assert [get_status(name, submit_output) for _ in expected.split()] == expected.split()


def test_purged_job_has_time_to_write_its_exit_marker(tmp_path, install, get_status):
    install(qstat="exit 153")
    script_directory = tmp_path / ".snakemake/tmp.x"
    script_directory.mkdir(parents=True)
    (script_directory / "another job.sh").touch()
    for _ in range(3):
        assert get_status("pbs", PBS_OUTPUT, latency_seconds=3600) == "running"
    (script_directory / "12.success").touch()
    assert get_status("pbs", PBS_OUTPUT, latency_seconds=3600) == "success"


def test_finished_pbs_job_is_looked_up_in_the_history(install, get_status):
    history = "printf 'job_state = F\\nExit_status = 1\\n'"
    install(qstat=f"[ $1 = -x ] && {history} || echo 'qstat: 12 Job has finished, use -x or -H'")
    assert get_status("pbs", PBS_OUTPUT) == "failed"


@pytest.mark.parametrize(
    ("submit_command", "submit_output", "expected"),
    [
        ("qsub -V", PBS_OUTPUT, "qdel 12.server"),
        ("/opt/pbs/qsub -V", PBS_OUTPUT, "qdel 12.server"),
        ("mkdir -p logs && sbatch", SLURM_OUTPUT, "scancel 12"),
        ("sbatch -M other", f"{SLURM_OUTPUT} on cluster other", "scancel -M other 12"),
    ],
)
def test_cancel_command_matches_the_submit_command(
    tmp_path, install, submit_command, submit_output, expected
):
    record_call = 'echo "${0##*/} $*" > call'
    install(**dict.fromkeys(["qdel", "scancel", "qstat", "squeue"], record_call))
    name = scheduler.detect_scheduler(submit_command)
    scheduler.cancel_jobs(name, [submit_output, "billed to project 7"])
    assert (tmp_path / "call").read_text().strip() == expected


@pytest.mark.parametrize(
    "submit_command", ["bash", "ssh head qsub", "condor_qsub", "bsub -n 1", "qsub -V -cwd"]
)
def test_other_submit_commands_have_no_scheduler(install, submit_command):
    install(qstat="")
    assert scheduler.detect_scheduler(submit_command) is None


@pytest.fixture
def load_slurm_profile(install, monkeypatch):
    """A function that evaluates the Slurm profile on a mock cluster."""
    monkeypatch.setattr(scheduler, "create_slurm_job_prefix", lambda: "prefix")

    def load(has_accounting, min_job_age):
        install(
            sacct="" if has_accounting else "echo Slurm accounting storage is disabled; exit 1",
            scontrol=f"echo 'MinJobAge               = {min_job_age} sec'",
        )
        scheduler.select_slurm_status_command.cache_clear()
        return yte.process_yaml((ROOT / "profiles/slurm/config.yaml").read_text())

    return load


@pytest.mark.parametrize("min_job_age", [10, 130, 300])
def test_slurm_profile_polls_sacct_if_accounting_works(load_slurm_profile, min_job_age):
    profile = load_slurm_profile(has_accounting=True, min_job_age=min_job_age)
    assert profile["slurm-status-command"] == "sacct"


def test_slurm_profile_polls_squeue_at_the_default_interval(load_slurm_profile):
    profile = load_slurm_profile(has_accounting=False, min_job_age=300)
    assert profile["slurm-status-command"] == "squeue"
    assert profile["slurm-init-seconds-before-status-checks"] == 40


@pytest.mark.parametrize("min_job_age", [10, 130])
def test_slurm_profile_refuses_a_cluster_that_purges_jobs_between_polls(
    load_slurm_profile, min_job_age
):
    with pytest.raises(SystemExit, match=f"MinJobAge={min_job_age}"):
        load_slurm_profile(has_accounting=False, min_job_age=min_job_age)
