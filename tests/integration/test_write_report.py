"""The stage `write_report`, run in this process on the results of the tiny `hog` workflow."""

import re
from dataclasses import replace

from lcapose import artifacts
from lcapose.pipeline.stages import write_report
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import EvaluationSet


def run_write_report(hog_run, report_path, truth_path=None):
    """Write the report to `report_path` and return its text."""
    results = hog_run.path / "results/drawn"
    variant_directory = results / "work/test/default"
    job = Job(
        settings={"datasets": ["drawn"]},
        inputs={
            "metrics": [results / "metrics.json"],
            "times": [results / "times.json"],
            "truth": [truth_path or results / "work/test/truth.h5"],
            "model": [variant_directory / "model.h5"],
            "predictions": sorted(variant_directory.glob("predictions/*.h5")),
        },
        outputs={"report": report_path},
        source_paths={"drawn/drawn": str(results / "figures")},
    )
    write_report.run(job)
    return report_path.read_text()


def test_a_report_that_lcapose_did_not_write_is_kept(hog_run, tmp_path):
    user_page = "<html><body>The user's analysis</body></html>"
    (tmp_path / "report.html").write_text(user_page)
    assert "<h1>lcapose report</h1>" in run_write_report(hog_run, tmp_path / "report.html")
    assert (tmp_path / "report.backup.html").read_text() == user_page


def test_headings_name_subjects_by_the_labels_category(hog_run, tmp_path):
    truth_path = hog_run.path / "results/drawn/work/test/truth.h5"
    evaluation_set = artifacts.read(truth_path, "truth", EvaluationSet)
    skeleton = replace(evaluation_set.skeleton, category="dancer")
    artifacts.write(tmp_path / "truth.h5", "truth", replace(evaluation_set, skeleton=skeleton))
    page = run_write_report(hog_run, tmp_path / "report.html", tmp_path / "truth.h5")
    assert "trained on 20 dancer instances" in page
    assert "test results on 6 dancer instances" in page
    assert "people)</h3>" not in page
    assert "dancer instances)</h3>" in page


def test_a_custom_data_set_has_its_training_labels_checked(network_run):
    pattern = r"The labels of (\d+) of the (\d+) training instances disagree"
    match = re.search(pattern, (network_run.path / "results/report.html").read_text())
    assert int(match[2]) == network_run.read_metrics("my-beetles")["training"]["people"]
    assert int(match[1]) < int(match[2]) / 2
