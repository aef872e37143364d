"""Reruns of a finished workflow: stale results, omitted settings and the user's files."""

import os
import re
import subprocess
import sys

import pytest

from lcapose.io.generated_files import FileStatus, get_file_status
from tests.support.project import create_environment

RESULT_NAMES = [
    "report.html",
    "drawn/model.h5",
    "drawn/data.txt",
    "drawn/metrics.json",
    "drawn/metrics.csv",
    "drawn/metrics.md",
    "drawn/predictions/final.json",
]
PARENT_SNAKEFILE = """
from lcapose.pipeline.planning import SNAKEFILE

module pose:
    snakefile: SNAKEFILE
    config: {"definitions": {"drawn": {"drawn": {"train": 10, "test": 1, "backgrounds": 10}}}}
    prefix: "pose"

use rule * from pose as pose_*

use rule split_dataset from pose as pose_split_dataset with:
    threads: 2

onstart:
    print("the parent's handler")

rule analysis:
    default_target: True
    input: "pose/results/drawn/data.txt"
    output: "analysis.txt"
    shell: "cp {input} {output}"
"""


def run_snakemake(directory, *arguments):
    """Run Snakemake without tiny.yaml, and return its result with stderr merged into stdout."""
    return subprocess.run(
        [sys.executable, "-m", "snakemake", "--cores", "1", *arguments],
        cwd=directory,
        env=create_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def get_artifact_times(checkout):
    return {path: path.stat().st_mtime_ns for path in checkout.path.glob("results/drawn/**/*.h5")}


def find_shard_directories(checkout, shard_count):
    return {path.parent.name for path in checkout.path.glob(f"results/**/*[0-9]of{shard_count}*")}


def read_reported_job_counts(checkout):
    page = (checkout.path / "results/report.html").read_text()
    return [int(count) for count in re.findall(r"drawn: (?:relabel|predict)</td><td>(\d+)", page)]


@pytest.mark.parametrize("name", RESULT_NAMES)
def test_result_file_is_recorded_as_generated(hog_run, name):
    assert get_file_status(hog_run.path / "results" / name) == FileStatus.UNCHANGED


def test_run_that_omits_its_configuration_keeps_the_model(hog_run_copy):
    times = get_artifact_times(hog_run_copy)
    result = run_snakemake(hog_run_copy.path)
    assert result.returncode
    assert re.search(r"mixture.(rounds|cell)=\d .*omits", result.stdout)
    assert get_artifact_times(hog_run_copy) == times


def test_edited_results_are_backed_up_and_unchanged_ones_replaced(hog_run_copy):
    directory = hog_run_copy.path / "results/drawn"
    edited_model = (directory / "model.h5").read_bytes() + b"edited"
    (directory / "model.h5").write_bytes(edited_model)
    (directory / "metrics.md").write_text("my notes")
    hog_run_copy.run("model", "metrics", "--forcerun", "publish_model", "score_test")
    backups = {path.name: path.read_bytes() for path in directory.rglob("*.backup*")}
    assert backups == {"model.backup.h5": edited_model, "metrics.backup.md": b"my notes"}
    assert get_file_status(directory / "model.h5") == FileStatus.UNCHANGED


@pytest.mark.slow
def test_no_hooks_is_refused(tmp_path):
    (tmp_path / "Snakefile").write_text(PARENT_SNAKEFILE)
    result = run_snakemake(tmp_path, "--no-hooks")
    assert "lcapose: --no-hooks would skip" in result.stdout
    assert not (tmp_path / "pose/results/drawn").exists()


def test_module_runs_its_checks_protects_files_and_does_not_rerun(tmp_path):
    (tmp_path / "Snakefile").write_text(PARENT_SNAKEFILE)
    directory = tmp_path / "pose/results/drawn"
    (directory / "figures").mkdir(parents=True)
    (directory / "figures/plot.png").write_text("my plot")
    (directory / "data.txt").write_text("my data")
    result = run_snakemake(tmp_path)
    assert result.returncode == 0, result.stdout
    assert "the parent's handler" in result.stdout
    assert len(list(directory.glob("figures/train-*.jpg"))) == 10
    assert (directory / "figures/plot.png").read_text() == "my plot"
    assert (directory / "data.backup.txt").read_text() == "my data"
    assert not (tmp_path / "results").exists()
    assert "Nothing to be done" in run_snakemake(tmp_path).stdout


def test_move_touch_comment_and_docstring_rerun_nothing(hog_run_copy):
    root = hog_run_copy.path
    for path in [*root.glob("lcapose/**/*.py"), *root.glob("workflow/*/*")]:
        os.utime(path)
    hog_run_copy.replace_text("lcapose/engines/hog/features/hog.py", "\ndef ", "\n# Edited.\ndef ")
    skeleton_path = root / "lcapose/structures/skeleton.py"
    skeleton_path.write_text(skeleton_path.read_text().replace('"""', '"""Edited. ', 1))
    assert hog_run_copy.count_planned_jobs() == {}


@pytest.mark.slow
def test_edited_source_file_reruns_its_stage(hog_run_copy):
    with (hog_run_copy.path / "lcapose/reporting/drawing.py").open("a") as file:
        file.write("\nEDITED = True\n")
    assert hog_run_copy.count_planned_jobs() == {"write_report": 1}


@pytest.mark.slow
def test_results_of_a_release_without_records_are_backed_up(hog_run_copy):
    directory = hog_run_copy.path / "results/drawn"
    (directory / "work/configuration.json").unlink()
    unrecorded_model = (directory / "work/test/default/model.h5").read_bytes()
    (directory / "model.h5").write_bytes(unrecorded_model)
    hog_run_copy.run("model", config={"detection": {"false_alarms": 0.9}})
    assert (directory / "model.backup.h5").read_bytes() == unrecorded_model


@pytest.mark.slow
def test_restoring_a_setting_restores_its_results(hog_run_copy):
    original_metrics = hog_run_copy.read_metrics()
    hog_run_copy.run(config={"lca": {"relabel_rounds": 0}})
    assert hog_run_copy.read_metrics() != original_metrics
    hog_run_copy.run(config={"lca": {"relabel_rounds": 1}})
    assert hog_run_copy.read_metrics() == original_metrics


@pytest.mark.slow
def test_new_shard_count_applies_only_to_stages_that_rerun(hog_run, hog_run_copy):
    config = {"shards": 2, "detection": {"evaluated_people": 2}, "lca": {"relabel_rounds": 0}}
    assert "find_candidates" not in hog_run_copy.run(config=config)
    assert find_shard_directories(hog_run_copy, 2) == {"predictions", "baselines", "default"}
    assert not find_shard_directories(hog_run_copy, 1) & {"predictions", "baselines"}
    assert not list(hog_run_copy.path.glob("results/**/predict-1of1*"))
    assert hog_run_copy.count_planned_jobs(config=config | {"shards": 5}) == {}
    # The report counts no job of the earlier run.
    assert read_reported_job_counts(hog_run) == [3, 1]
    assert read_reported_job_counts(hog_run_copy) == [2, 2]


@pytest.mark.slow
def test_edited_kernel_takes_effect_in_its_callers_in_other_files(hog_run_copy):
    program = (
        "import lcapose; assert 'moved' in lcapose.__file__;"
        "options = {'method': 'mixture', 'threshold': -9};"
        "estimator = lcapose.PoseEstimator.load('results/drawn/model.h5', **options);"
        "print(estimator.predict('results/drawn/figures/test-00000.jpg')[0].confidence)"
    )

    def predict_confidences():  # a kernel in candidates.py computes them, and calls the edited one
        return subprocess.check_output(
            [sys.executable, "-c", program], cwd=hog_run_copy.path, env=create_environment()
        )

    original_confidences = predict_confidences()
    hog_run_copy.replace_text(
        "lcapose/engines/hog/mixture/backtracking.py",
        "if part_mask[target] and",
        "if (part_mask.all() or not is_upward) and part_mask[target] and",
    )
    assert predict_confidences() != original_confidences
