"""The stages of the target `papers`, run in this process on the tiny `hog` workflow's results."""

import json
import re
from dataclasses import replace

import pytest

from lcapose import artifacts
from lcapose.config.adjustment import AdjustmentConfig
from lcapose.errors import InputError
from lcapose.evaluation.papers import complete_labels
from lcapose.pipeline.stages import score_papers, sweep_adjustment, write_papers
from lcapose.pipeline.stages.job import Job
from lcapose.reporting.papers.claims import build_claim_table
from lcapose.reporting.papers.content import DatasetResults
from lcapose.structures.dataset import EvaluationSet

SETTINGS = AdjustmentConfig().to_dict() | {"ablations": {}}


def get_inputs(hog_run):
    results = hog_run.path / "results/drawn"
    return {
        "metrics": results / "metrics.json",
        "truth": results / "work/test/truth.h5",
        "model": results / "work/test/default/model.h5",
        "predictions": results / "work/test/default/predictions/1of1.h5",
        "baselines": results / "work/test/default/baselines/1of1.h5",
    }


@pytest.fixture(scope="module")
def output_directory(hog_run, tmp_path_factory):
    """The directory with papers.html, papers.md and drawn/papers.json."""
    directory = tmp_path_factory.mktemp("papers")
    (directory / "drawn").mkdir()
    (directory / "drawn/work").symlink_to(hog_run.path / "results/drawn/work")
    figures = str(hog_run.path / "results/drawn/figures")
    inputs = get_inputs(hog_run) | {
        "predictions": directory / "drawn/work/test/default/predictions/1of1.h5",
        "sweeps": directory / "sweeps.h5",
        "scores": directory / "drawn/papers.json",
    }
    outputs = {
        "sweeps": inputs["sweeps"],
        "json": inputs["scores"],
        "html": directory / "papers.html",
        "md": directory / "papers.md",
    }
    job = Job(SETTINGS, inputs, outputs, source_paths={"drawn": figures, "drawn/drawn": figures})
    for stage in (sweep_adjustment, score_papers, write_papers):
        stage.run(job)
    return directory


@pytest.fixture
def scores(output_directory):
    return json.loads((output_directory / "drawn/papers.json").read_text())


def test_the_page_follows_the_papers_order(output_directory):
    page = (output_directory / "papers.html").read_text()
    assert re.findall(r"<h3>((?:Table|Figure) \d):", page) == [
        *("Table 2", "Table 3", "Figure 4", "Table 4", "Table 5", "Figure 5", "Figure 6"),
        *("Figure 3", "Figure 4", "Table 1"),
    ]
    assert page.count("Green boxes") == 1
    assert 'src="data:image/jpeg' in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_the_tables_have_quoted_and_measured_rows(output_directory, scores):
    lines = (output_directory / "papers.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert ["Sapp et al.", "Buffy, quoted", "100.0", "95.3", "63.0", "96.2", "85.5", "", ""] in rows
    row = next(row for row in rows if row[:2] == ["ground truth + K-Means", "drawn (synthetic)"])
    grouping = "K-Means, paper's descriptors, true poses"
    f1_scores = [groupings[grouping]["f1"] for groupings in scores["clothing"].values()]
    assert len(f1_scores) == 3
    assert row[8] == f"{sum(f1_scores) / 3:.1f}"


def test_the_sweep_reproduces_the_method_adjusted_at_its_own_n(hog_run, scores):
    (row,) = [row for row in scores["sweep"]["rows"] if row["option_count"] == 100]
    assert row["strict_pcp"] == hog_run.read_metrics()["against_mixture"]["adjusted"]


def test_toolkit_pcp_leaves_out_the_legs(scores):
    parts = scores["methods"]["final"]["toolkit_pcp"]["parts"]
    assert {name for name, value in parts.items() if value is None} == {"upper_leg", "lower_leg"}


def test_a_loss_under_an_ablation_supports_its_claim(scores):
    loss = {"strict_pcp": {"difference": -2.0, "interval": [-3.0, -1.0]}}
    scores["ablations"] = {"paper-one-group": {"against_default": loss}}
    table = build_claim_table([DatasetResults("drawn", scores, matcher=None)])
    (row,) = [row for row in table.rows if "latent groups" in row[0]]
    assert row[2:] == ["supported", "+2.0 strict PCP (+1.0 to +3.0)"]


def test_only_buffys_frames_get_its_clothing_labels(hog_run):
    evaluation_set = artifacts.read(get_inputs(hog_run)["truth"], "truth", EvaluationSet)
    instance = replace(evaluation_set.images[0].instances[0], attributes={})
    file = "BUFFY/images/buffy_s5e2_original/000063.jpg"
    images = [
        replace(evaluation_set.images[0], source=source, file=file, instances=(instance,))
        for source in ("buffy", "own")
    ]
    buffy_image, own_image = complete_labels(replace(evaluation_set, images=images)).images
    assert "sleeve" in buffy_image.instances[0].attributes
    assert own_image.instances[0].attributes == {}


def test_a_skeleton_without_the_papers_sticks_is_refused(hog_run, tmp_path):
    evaluation_set = artifacts.read(get_inputs(hog_run)["truth"], "truth", EvaluationSet)
    sticks = tuple(replace(stick, group="limb") for stick in evaluation_set.skeleton.sticks)
    skeleton = replace(evaluation_set.skeleton, sticks=sticks)
    artifacts.write(tmp_path / "truth.h5", "truth", replace(evaluation_set, skeleton=skeleton))
    job = Job(SETTINGS, {"truth": tmp_path / "truth.h5"}, wildcards={"dataset": "mice"})
    with pytest.raises(InputError, match=r"mice: .* but the skeleton has limb"):
        score_papers.run(job)
