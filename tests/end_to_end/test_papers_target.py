"""The target `papers` on the tiny synthetic data set."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.project import ROOT, TINY_CONFIG
from tests.support.workflow import count_jobs, plan_jobs

RELEASED_CONFIG = ROOT / "config/released.yaml"


def test_the_released_configuration_downloads_weights_and_trains_no_mixture(tmp_path):
    jobs = plan_jobs(tmp_path, {"data_dir": "data"}, ["papers"], config_files=[RELEASED_CONFIG])
    downloaded = {wildcards["weights"] for rule, wildcards in jobs if rule == "download_weights"}
    variants = {wildcards["variant"] for rule, wildcards in jobs if rule == "predict"}
    assert downloaded == {"buffy", "parse"}
    assert {"paper-one-group", "paper-no-attributes", "paper-exact"} < variants
    assert "solve_mixture" not in dict(jobs)
    assert {wildcards.get("split", "test") for _, wildcards in jobs} == {"test"}


def test_the_target_needs_a_dataset_of_the_hog_engine(tmp_path, caplog):
    with pytest.raises(SystemExit, match="1"):
        count_jobs(tmp_path, {"engine": "network"}, ["papers"], config_files=[TINY_CONFIG])
    assert "`papers` needs a data set with `engine: hog`" in caplog.text


def test_every_target_has_a_description(tmp_path):
    options = ["--snakefile", ROOT / "workflow/Snakefile", "--list-target-rules"]
    command = [sys.executable, "-m", "snakemake", *options]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert any(line.startswith("papers (") for line in lines)
    assert [line for line in lines if re.fullmatch(r"\w+", line)] == []


@pytest.mark.slow
def test_the_target_writes_the_page_with_its_ablations(hog_run_copy):
    config = {"only_ablations": ["paper-no-attributes", "no-refinement"]}
    hog_run_copy.run("papers", config=config)
    results = hog_run_copy.path / "results"
    scores = json.loads((results / "drawn/papers.json").read_text())
    assert list(scores["ablations"]) == ["paper-no-attributes"]
    ablated = scores["ablations"]["paper-no-attributes"]["against_default"]["strict_pcp"]
    default_total = hog_run_copy.read_metrics()["methods"]["lca-paper"]["strict_pcp"]["total"]
    assert ablated["difference"] == round(ablated["total"] - default_total, 2)
    assert "Its clothing features improve the poses" in (results / "papers.html").read_text()

    hog_run_copy.run("papers", "--report", "report.zip", config=config)
    names = zipfile.ZipFile(hog_run_copy.path / "report.zip").namelist()
    assert {"papers.html", "metrics.md"} <= {name.rpartition("/")[2] for name in names}
