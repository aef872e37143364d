"""The profiles against mock schedulers and, with LCAPOSE_SLURM=1 as root, a private real Slurm."""

import functools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.support.project import ROOT, TINY_CONFIG, Checkout, create_environment, wait_until
from tests.support.schedulers import install_programs

pytestmark = pytest.mark.slow
requires_slurm = pytest.mark.skipif(
    not os.environ.get("LCAPOSE_SLURM"), reason="opt in with LCAPOSE_SLURM=1, as root"
)

WITH_SLURM = str(ROOT / "scripts/with-slurm.sh")
FAST_SLURM_POLLING = ["--slurm-init-seconds-before-status-checks", "2"]
PROFILES_NAME = "site's profiles"
BANNER = "This job is billed to project 7\n"
# One job, whose first attempt hangs if the file `hang` exists.
MINIMAL_SNAKEFILE = """
rule work:
    output: "done"
    resources: mem_mb=100, runtime=5
    shell:
        "if rm hang; then echo ${{SLURM_JOB_ID:-}} >id; mv id started; sleep 600; fi; touch done"
"""
# PBS without a job history. A job's id is its process group's. Files switch on its faults.
PBS_QSUB = """
for script; do :; done
cp "$script" spooled
if rm hold 2>/dev/null; then script='sleep 600'; else script='PBS_JOBID=$$.mock sh spooled'; fi
setsid sh -c "$script; rm queue/\\$\\$.mock" >/dev/null 2>&1 &
touch queue/$!.mock
cat banner 2>/dev/null
echo $!.mock
"""
PBS_QSTAT = """
touch polled
while [ -e stall ]; do sleep 0.1; done
if rm outage 2>/dev/null; then echo 'qstat: cannot connect to server' >&2; exit 1; fi
if [ -e queue/$2 ]; then echo '    job_state = R'; else echo "Unknown Job Id $2"; exit 153; fi
"""
PBS_QDEL = "for id; do kill -9 -${id%.mock}; rm queue/$id; done"
# LSF and SGE run the job during its submission, and record the requested resources.
LSF_PROGRAMS = {
    "bsub": 'echo "$*" >request; for job; do :; done; sh -c "$job" >&2 2>job.log; echo "Job <12>"',
    "bjobs": "echo 12 DONE",
    "badmin": "printf 'MBD\\nLSB_SHAREDIR = .\\nLSF_CONFDIR = .\\n'",
    "lsclusters": "printf 'CLUSTER_NAME\\nmock\\n'",
}
SGE_PROGRAMS = {
    "qsub": """
echo "$*" >request
(cd / && SGE_TASK_ID=1 bash) >job.log 2>&1
echo 'Your job 12 ("work") has been submitted'
""",
    "qstat": "",
    "qacct": "printf 'taskid 1\\nfailed 0\\nexit_status 0\\n'",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.delenv("SGE_ROOT", raising=False)
    return functools.partial(install_programs, tmp_path / "bin", monkeypatch)


@pytest.fixture
def minimal_workflow(tmp_path):
    """The directory of a one-job workflow, beside a copy of the profiles."""
    directory = tmp_path / "work"
    directory.mkdir()
    (directory / "Snakefile").write_text(MINIMAL_SNAKEFILE)
    shutil.copytree(ROOT / "profiles", tmp_path / PROFILES_NAME)
    return directory


@pytest.fixture
def pbs_queue(minimal_workflow, install):
    """The mock PBS's directory, which has a file for each unfinished job."""
    install(qsub=PBS_QSUB, qstat=PBS_QSTAT, qdel=PBS_QDEL)
    directory = minimal_workflow / "queue"
    directory.mkdir()
    yield directory
    for job_path in directory.iterdir():
        with suppress(ProcessLookupError):
            os.killpg(int(job_path.stem), signal.SIGKILL)


@contextmanager
def start_snakemake(directory, *arguments, profile="generic", command_prefix=()):
    profile_path = directory.parent / PROFILES_NAME / profile
    command = [*command_prefix, sys.executable, "-m", "snakemake", "--profile", profile_path]
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, *arguments, "--seconds-between-status-checks", "1", "--latency-wait", "1"],
            cwd=directory,
            env=create_environment(PYTHONPATH=str(ROOT)),
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        print((directory / "log").read_text())


def count_in_log(directory, text):
    return (directory / "log").read_text().count(text)


def wait_for_log(directory, text):
    wait_until(lambda: count_in_log(directory, text), f"'{text}' in the log")


def wait_for_file(path):
    wait_until(path.exists, f"the file {path.name}")


@pytest.mark.parametrize("fault", ["outage", "banner"])
def test_job_survives_a_failed_poll_or_a_missing_job_id(minimal_workflow, pbs_queue, fault):
    (minimal_workflow / fault).write_text(BANNER)
    with start_snakemake(minimal_workflow, "--retries", "0") as process:
        assert process.wait(120) == 0
    assert (minimal_workflow / "done").exists()


@pytest.mark.parametrize("banner", ["", BANNER], ids=["job id", "banner"])
def test_failed_job_ends_the_run(minimal_workflow, pbs_queue, banner):
    (minimal_workflow / "banner").write_text(banner)
    (minimal_workflow / "Snakefile").write_text(MINIMAL_SNAKEFILE.replace("touch done", "false"))
    with start_snakemake(minimal_workflow, "--retries", "0") as process:
        assert process.wait(120) == 1
    assert not count_in_log(minimal_workflow, "completed successfully")


def test_killed_job_is_retried(minimal_workflow, pbs_queue):
    (minimal_workflow / "hang").touch()
    with start_snakemake(minimal_workflow) as process:
        wait_for_file(minimal_workflow / "started")
        subprocess.run(["qdel", *os.listdir(pbs_queue)], cwd=minimal_workflow, check=True)
        assert process.wait(120) == 0
    assert count_in_log(minimal_workflow, "Submitted job") == 2


def test_job_killed_in_the_queue_fails_despite_an_old_output(minimal_workflow, pbs_queue):
    (minimal_workflow / "hold").touch()
    (minimal_workflow / "done").touch()
    with start_snakemake(minimal_workflow, "--retries", "0", "--forceall") as process:
        wait_for_file(minimal_workflow / "polled")
        subprocess.run(["qdel", *os.listdir(pbs_queue)], cwd=minimal_workflow, check=True)
        assert process.wait(120) == 1


@pytest.mark.parametrize("is_polling", [False, True], ids=["between polls", "during a poll"])
def test_sigint_empties_the_queue(minimal_workflow, pbs_queue, is_polling):
    (minimal_workflow / "hold").touch()
    if is_polling:
        (minimal_workflow / "stall").touch()
    with start_snakemake(minimal_workflow) as process:
        if is_polling:
            wait_for_file(minimal_workflow / "polled")
        else:
            wait_for_log(minimal_workflow, "Submitted job")
        os.killpg(process.pid, signal.SIGINT)
        wait_for_log(minimal_workflow, "Terminating processes")
        (minimal_workflow / "stall").unlink(missing_ok=True)
        assert process.wait(120)
        wait_until(lambda: not os.listdir(pbs_queue), "an empty queue")


def test_generic_profile_submits_jobs_to_a_plain_shell(hog_run, hog_run_copy):
    options = ["--cluster-generic-submit-cmd", "bash", "--seconds-between-status-checks", "1"]
    log = hog_run_copy.run("--profile", "profiles/generic", *options, "--forcerun", "score_test")
    assert "Submitted job" in log
    assert hog_run_copy.read_metrics() == hog_run.read_metrics()


@pytest.mark.parametrize(
    ("profile", "programs", "expected_request"),
    [("lsf", LSF_PROGRAMS, "-W 5"), ("sge", SGE_PROGRAMS, "h_rt=00:05:00")],
    ids=["lsf", "sge"],
)
def test_plugin_profile_runs_a_job(minimal_workflow, install, profile, programs, expected_request):
    pytest.importorskip(f"snakemake_executor_plugin_{profile}")
    install(**programs)
    lsf_directory = minimal_workflow / "lsbatch/mock/configdir"
    lsf_directory.mkdir(parents=True)
    (lsf_directory / "lsb.params").write_text("DEFAULT_QUEUE = normal\n")
    with start_snakemake(minimal_workflow, "--retries", "0", profile=profile) as process:
        assert process.wait(180) == 0
    assert (minimal_workflow / "done").exists()
    assert expected_request in (minimal_workflow / "request").read_text()


@pytest.fixture
def slurm_prefix():
    """The command prefix that enters the namespaces of a private Slurm."""
    command = [WITH_SLURM, "sh", "-c", "echo $$; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process_id = str(int(process.stdout.readline()))
        yield ["nsenter", "--target", process_id, "--net", "--mount", "--wd=."]


def wait_for_empty_slurm_queue(slurm_prefix):
    command = [*slurm_prefix, "squeue", "--noheader"]
    wait_until(lambda: not subprocess.check_output(command), "an empty queue")


with_each_slurm_profile = pytest.mark.parametrize(
    ("profile", "arguments"),
    [
        ("slurm", FAST_SLURM_POLLING),
        ("generic", ["--cluster-generic-submit-cmd", "sbatch --mem {resources.mem_mb}"]),
        ("generic", []),  # through the PBS commands of Debian's slurm-wlm-torque
    ],
    ids=["plugin", "sbatch", "qsub"],
)


@requires_slurm
@with_each_slurm_profile
def test_job_that_slurm_kills_is_retried(minimal_workflow, slurm_prefix, profile, arguments):
    (minimal_workflow / "hang").touch()
    with start_snakemake(
        minimal_workflow, *arguments, profile=profile, command_prefix=slurm_prefix
    ) as process:
        wait_for_file(minimal_workflow / "started")
        job_id = (minimal_workflow / "started").read_text().strip()
        subprocess.run([*slurm_prefix, "scancel", job_id], check=True)
        assert process.wait(180) == 0
    assert (minimal_workflow / "done").exists()


@requires_slurm
@with_each_slurm_profile
def test_sigint_empties_the_slurm_queue(minimal_workflow, slurm_prefix, profile, arguments):
    (minimal_workflow / "hang").touch()
    with start_snakemake(
        minimal_workflow, *arguments, profile=profile, command_prefix=slurm_prefix
    ) as process:
        wait_for_file(minimal_workflow / "started")
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120)
        wait_for_empty_slurm_queue(slurm_prefix)


@requires_slurm
def test_sigint_during_a_poll_empties_the_slurm_queue(minimal_workflow, slurm_prefix, install):
    stall = "if [ -e started ]; then touch polled; while [ -e stall ]; do sleep 0.1; done; fi"
    install(squeue=f'{stall}\nexec {shutil.which("squeue")} "$@"')
    (minimal_workflow / "hang").touch()
    (minimal_workflow / "stall").touch()
    with start_snakemake(
        minimal_workflow, *FAST_SLURM_POLLING, profile="slurm", command_prefix=slurm_prefix
    ) as process:
        wait_for_file(minimal_workflow / "polled")
        process.send_signal(signal.SIGINT)
        wait_for_log(minimal_workflow, "Terminating processes")
        (minimal_workflow / "stall").unlink()
        assert process.wait(120)
        wait_for_empty_slurm_queue(slurm_prefix)


@requires_slurm
def test_slurm_gives_the_metrics_of_a_local_run(hog_run, tmp_path):
    checkout = Checkout.create(tmp_path)
    options = ["--profile", "profiles/slurm", "--configfile", TINY_CONFIG, *FAST_SLURM_POLLING]
    command = [WITH_SLURM, "snakemake", *options, "--seconds-between-status-checks", "2"]
    subprocess.run(command, cwd=checkout.path, env=create_environment(), check=True)
    assert checkout.read_metrics() == hog_run.read_metrics()
