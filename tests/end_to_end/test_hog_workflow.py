"""The `hog` workflow on the tiny synthetic data set."""

import json
import re
import shutil

import h5py
import pytest

from lcapose import artifacts
from lcapose.cli.evaluate import evaluate_files
from lcapose.structures.dataset import TrainingSet
from tests.support.project import TINY_CONFIG, Checkout, run_lcapose
from tests.support.synthetic import write_synthetic_coco
from tests.support.workflow import count_jobs, plan_jobs

HAT_ATTRIBUTE = {"hat": {"sticks": ["haed"], "descriptor": "lbp", "values": 2}}


def read_json(path):
    return json.loads(path.read_text())


def test_the_run_writes_every_public_result(hog_run):
    results = hog_run.path / "results"
    metrics = hog_run.read_metrics()
    mixture_pcp = metrics["methods"]["mixture"]["strict_pcp"]["total"]
    assert list(metrics["methods"]) == ["mixture", "adjusted", "lca-paper", "lca", "final"]
    assert mixture_pcp > 10
    assert metrics["ceiling"]["total"] > mixture_pcp
    for method in metrics["methods"]:
        assert len(read_json(results / f"drawn/predictions/{method}.json")["images"]) == 6
    for name in ("report.html", "drawn/metrics.md", "drawn/metrics.csv"):
        assert "synthetic" in (results / name).read_text()


def test_the_report_references_no_external_resource(hog_run):
    page = (hog_run.path / "results/report.html").read_text()
    assert 'src="data:' in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.parametrize("name", ["report.html", "drawn/metrics.md"])
def test_the_clothing_claim_states_its_pool(hog_run, name):
    text = (hog_run.path / "results" / name).read_text()
    assert "(lca-paper with pool 0.08)" in text
    assert "pool: 0.03" in text
    assert "as published" not in text


def test_an_artifact_records_its_seed_and_settings(hog_run):
    with h5py.File(hog_run.path / "results/drawn/work/test/default/lca/round1.h5") as file:
        assert file.attrs["seed"] == 0
        assert json.loads(file.attrs["settings"])["hinge"] == "structured"


def test_the_training_set_has_no_clothing_label_and_no_test_image(hog_run):
    path = hog_run.path / "results/drawn/work/test/training.h5"
    training = artifacts.read(path, "training", TrainingSet)
    images = [*training.images, *training.negative_images, *training.calibration_images]
    assert any("train-00000" in image.file for image in images)
    assert not any("test-0" in image.file for image in images)
    assert not any(instance.attributes for image in images for instance in image.instances)


def test_the_summary_equals_the_score_of_predict_with_default_options(hog_run, tmp_path):
    results = hog_run.path / "results/drawn"
    expected = hog_run.read_metrics()["default_threshold"]
    images = sorted(results.glob("figures/test-*"))
    output_path = tmp_path / "predictions.json"
    run_lcapose("predict", "--model", results / "model.h5", "-o", output_path, *images)
    scores = json.loads(evaluate_files(results / "truth.json", [output_path], as_json=True))
    assert scores["strict_pcp"] == expected["methods"]["final"]["strict_pcp"]
    for page in (results / "metrics.md", results.parent / "report.html"):
        summary = page.read_text().partition("The papers")[0]
        assert f"strict PCP is {expected['strict_pcp']:.1f}%" in summary
        assert "trained on 20 people" in summary
        assert "of 20 held-out" in summary


@pytest.mark.slow
def test_core_and_shard_counts_do_not_change_the_result(hog_run, tmp_path):
    checkout = Checkout.create(tmp_path)
    empty_kernel_cache = {"NUMBA_CACHE_DIR": str(tmp_path / "kernel cache")}
    checkout.run(config={"shards": 3}, cores=8, env=empty_kernel_cache)
    assert checkout.read_metrics() == hog_run.read_metrics()
    for name in ("results/drawn/model.h5", "results/drawn/predictions/final.json"):
        assert (checkout.path / name).read_bytes() == (hog_run.path / name).read_bytes()


ABLATION_CONFIG = {"only_ablations": ["relabel-0", "no-twin-cues"]}


def test_validation_and_ablation_share_their_jobs(tmp_path):
    job_counts = count_jobs(
        tmp_path, ABLATION_CONFIG, ["validation", "ablation"], config_files=[TINY_CONFIG]
    )
    assert job_counts["solve_mixture"] == 2  # one training of two rounds, for the one fold
    assert job_counts["relabel"] == 3
    assert job_counts["record_adjustments"] == 2
    assert job_counts["fit_adjustment"] == 3


@pytest.mark.slow
def test_ablation_results_agree_with_validation_results(hog_run_copy):
    hog_run_copy.run("validation", "ablation", config=ABLATION_CONFIG)
    rows = read_json(hog_run_copy.path / "results/drawn/ablation.json")["rows"]
    validation = read_json(hog_run_copy.path / "results/drawn/validation.json")
    for metric in ("strict_pcp", "pck"):
        assert rows["final"][metric]["total"] == validation["methods"]["final"][metric]["total"]
    sleeve_agreement = validation["clothing"]["sleeve"]["final"]
    assert sleeve_agreement.pop("against_kmeans")
    assert rows["final"]["clothing"]["sleeve"] == sleeve_agreement
    gain = rows["final"]["pck"]["total"] - rows["lca"]["pck"]["total"]
    assert rows["final"]["pck"]["difference"] == round(gain, 2)
    assert rows["final, relabel-0"]["against"] == "final"
    assert validation["people"] == 4


@pytest.mark.slow
def test_released_weights_replace_mixture_training(hog_run_copy, reference_dir):
    config = {"mixture": {"weights": str(reference_dir / "PARSE_model_v1.4.mat")}}
    assert "solve_mixture" not in hog_run_copy.count_planned_jobs(config=config)
    hog_run_copy.run(config=config)
    assert hog_run_copy.read_metrics()["methods"]["final"]["strict_pcp"]["total"] > 30

    config = {"mixture": {"weights": str(reference_dir / "BUFFY_model_v1.3.mat")}}
    result = hog_run_copy.try_run(config=config)
    assert result.returncode != 0
    assert "is for another skeleton" in result.stdout


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"mixture": {"round": 3}}, "mixture.round: unknown key; did you mean 'rounds'?"),
        ({"lca": {"c": -1}}, "lca.c: Input should be greater than 0, not -1"),
        ({"definitions": {"mine": {"annotations": "a.json"}}}, "add `datasets: [mine]`"),
        ({"datasets": ["bufy"]}, "'bufy' is not under `definitions`"),
        ({"only_ablations": ["no-tone"]}, "'no-tone' is not under `ablations`"),
        ({"ablations": {"no-twin-cues": {"method": "lca"}}}, "`final` has no effect on 'lca'"),
        (
            {"definitions": {"drawn": {"settings": {"sed": 1}}}},
            "definitions.drawn.settings.sed: unknown key",
        ),
    ],
)
def test_an_invalid_setting_stops_the_run_while_it_is_planned(tmp_path, caplog, config, message):
    with pytest.raises(SystemExit, match="1"):
        plan_jobs(tmp_path, config, config_files=[TINY_CONFIG])
    assert message in caplog.text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"definitions": {"drawn": {"attributes": HAT_ATTRIBUTE}}}, r"'hat' names .*\['haed'\]"),
        ({"mixture": {"weights": "missing.mat"}}, r"missing\.mat: .*Yang-Ramanan model"),
        pytest.param(
            {"datasets": ["drawn", "parse"]},
            "(PARSE|INRIA): its 0 files are not the published ones",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_invalid_input_stops_the_run_before_any_training(hog_run_copy, config, message):
    results = hog_run_copy.path / "results/drawn"
    shutil.rmtree(results / "work/test")
    (results / "model.h5").unlink()
    for name in ("PARSE", "INRIA"):  # they exist, so nothing is downloaded
        (hog_run_copy.path / "data" / name).mkdir(parents=True)
    result = hog_run_copy.try_run(config=config)
    assert result.returncode != 0
    assert re.search(message, result.stdout), result.stdout
    assert not (results / "work/test/default").exists()


def test_nested_command_line_values_equal_those_of_a_file(hog_run_copy):
    same_settings = "mixture={rounds: 2, tones: true, c: 0.0012, weights: null}"
    assert hog_run_copy.count_planned_jobs("--config", same_settings) == {}


def test_the_target_data_prints_the_statistics_of_the_labels(tmp_path):
    labels_path = write_synthetic_coco(tmp_path / "mine", 10)
    labels = read_json(labels_path)
    labels["annotations"][0]["keypoints"][:3] = [0, 0, 0]
    labels["categories"][0]["keypoints"][1] = "right_patella"
    labels_path.write_text(json.dumps(labels))
    config = {
        "datasets": ["mine"],
        "definitions": {"mine": {"annotations": str(labels_path)}},
        "engine": "hog",
        "search": {"smallest": 2},
    }
    output = Checkout.create(tmp_path).run("data", config=config)
    assert "training: 8 images with 8 subjects" in output
    assert "missing joints: 1 of 140 (right_ankle 1)" in output
    assert "mirror pairs: left_hip/right_hip, left_ankle/right_ankle," in output
    assert "these joints have no mirror pair: right_patella, left_knee" in output
    assert "8 of 8 training subjects are too small" in output
    assert re.search(r"sizes: \d{3} to \d{3} pixels", output)
