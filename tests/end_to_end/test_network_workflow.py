"""`lcapose train` and the network's rules, with the real backbone on synthetic beetles."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
import yaml

from lcapose.model import load_model
from tests.support.project import create_environment, run_lcapose, wait_until
from tests.support.synthetic import (
    BEETLE_CONFIG_PATH,
    BEETLE_NETWORK_CONFIG,
    BEETLE_TRAIN_COMMAND,
    create_beetle_project,
    train_beetles,
)

RESULTS = "results/my-beetles"


@pytest.fixture
def train_output(network_run):
    return (network_run.path / "train-output.txt").read_text()


def test_trained_model_is_accurate(network_run):
    pixel_error = network_run.read_metrics("my-beetles")["pixel_error"]
    assert pixel_error["found"] == 100
    assert pixel_error["median"] < 1.5
    assert pixel_error["surplus"] == 0


def test_train_prints_its_progress_the_error_and_the_next_command(network_run, train_output):
    mean_error = network_run.read_metrics("my-beetles")["pixel_error"]["mean"]
    assert re.search(r"training +\d+%, \d\d:\d\d, about \d\d:\d\d left", train_output)
    *_, error_line, _, model_line, next_command_line = train_output.splitlines()
    assert error_line.startswith(f"Held-out error: mean {mean_error:.2f} px")
    assert model_line == f"Model: {RESULTS}/model.h5"
    assert "lcapose predict --model" in next_command_line


def test_train_reports_the_resolved_plan(network_run, train_output):
    assert "rotation by up to 180 degrees, with horizontal flips" in train_output
    config_text = (network_run.path / BEETLE_CONFIG_PATH).read_text()
    assert "{backbone: compact, views: 300, rotation: 180, mirror: true," in config_text
    stated_megabytes = int(re.search(r"token cache: (\d+) MB", train_output)[1])
    shards = network_run.path.glob("results/**/*-tokens/*.h5")
    cached_bytes = sum(path.stat().st_size for path in shards)
    assert stated_megabytes == pytest.approx(cached_bytes / 1e6, abs=1)


def test_report_shows_only_what_applies_to_a_network(network_run):
    page = (network_run.path / "results/report.html").read_text()
    for expected_text in ("by confidence", "Worst predictions", "<td>left_leg</td>"):
        assert expected_text in page
    for unexpected_text in ("papers", "HOG templates", "ceiling"):
        assert unexpected_text not in page


def test_predict_reproduces_the_workflow_without_heavy_imports_or_telemetry(network_run, tmp_path):
    results = network_run.path / RESULTS
    expected = json.loads((results / "predictions/final.json").read_text())
    image_path = network_run.path / "my beetles" / expected["images"][0]["file_name"]
    output_path = tmp_path / "predictions.json"
    script = (
        "import atexit, os, sys\n"
        "from lcapose.cli.main import main\n"
        "heavy = {'jax', 'optax', 'numba', 'scipy', 'pydantic', 'onnx', 'huggingface_hub'}\n"
        "atexit.register(\n"
        "    lambda: print(heavy & set(sys.modules), os.environ['ORT_DISABLE_TELEMETRY'])\n"
        ")\n"
        "main()"
    )
    arguments = ["predict", "--model", results / "model.h5", image_path, "-o", output_path]
    output = subprocess.check_output(
        [sys.executable, "-c", script, *arguments],
        env=create_environment(ORT_DISABLE_TELEMETRY="0"),
        text=True,
    )
    assert output == "set() 1\n"
    annotations = json.loads(output_path.read_text())["annotations"]
    assert len(annotations) == 2
    assert annotations == expected["annotations"][:2]


def kill_training_during_job(path, log_pattern):
    """Start `lcapose train`, and kill it shortly after the job with `log_pattern` has started."""
    process = subprocess.Popen(
        BEETLE_TRAIN_COMMAND,
        cwd=path,
        env=create_environment(),
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_until(
            lambda: process.poll() is not None or any(path.glob(f"results/logs/**/{log_pattern}")),
            description=log_pattern,
            timeout_seconds=600,
        )
        assert process.poll() is None
        time.sleep(0.7)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.slow
def test_repeatedly_killed_run_with_other_shards_gives_the_same_model(network_run, tmp_path):
    create_beetle_project(tmp_path)
    config = {"network": BEETLE_NETWORK_CONFIG, "shards": 1}
    (tmp_path / BEETLE_CONFIG_PATH).write_text(yaml.safe_dump(config))
    kill_training_during_job(tmp_path, "cache_tokens-pose*.log")
    kill_training_during_job(tmp_path, "train_pose.log")
    (shard_path,) = tmp_path.glob("results/**/pose-tokens/1of1.h5")
    modification_time = shard_path.stat().st_mtime_ns
    train_beetles(tmp_path)
    assert shard_path.stat().st_mtime_ns == modification_time
    for name in ("model.h5", "metrics.json"):
        expected = (network_run.path / RESULTS / name).read_bytes()
        assert (tmp_path / RESULTS / name).read_bytes() == expected


@pytest.mark.slow
def test_model_on_dinov2_is_accurate(tmp_path):
    checkout = create_beetle_project(tmp_path)
    config = {"network": BEETLE_NETWORK_CONFIG | {"backbone": "dinov2"}}
    (tmp_path / BEETLE_CONFIG_PATH).write_text(yaml.safe_dump(config))
    train_beetles(tmp_path)
    assert not load_model(tmp_path / RESULTS / "model.h5").engine_model.network.uses_trunk
    pixel_error = checkout.read_metrics("my-beetles")["pixel_error"]
    assert pixel_error["found"] == 100
    assert pixel_error["median"] < 1.5


INFERENCE_RULES = {
    "score_finder",
    "export_network",
    "publish_model",
    "predict",
    "predict_training",
    "score_network",
    "write_report",
}
TRAINING_RULES = {"train_finder", "train_pose", "train_pixel"} | INFERENCE_RULES
ALL_RULES = {"plan_views", "cache_tokens"} | TRAINING_RULES
# For each key of the `network` section: a new value, and the rules that must rerun.
SETTING_CHANGES = {
    "backbone": ("dinov2", ALL_RULES),
    "views": (20, ALL_RULES),
    "crop_tokens": (20, ALL_RULES),
    "finder_tokens": (20, ALL_RULES),
    "finer_tokens": (200, ALL_RULES),
    "rotation": (20, ALL_RULES),
    "tumbling": (0.5, ALL_RULES),
    "mirror": (False, ALL_RULES),
    "blocks": (3, ALL_RULES),
    "early_block": (1, ALL_RULES),
    "large_heads": (True, TRAINING_RULES - {"train_pixel"}),
    "steps": (9, TRAINING_RULES),
    "passes": (1, INFERENCE_RULES),
    "pixel": (False, INFERENCE_RULES),
    "sure": (0.5, INFERENCE_RULES),
    "rescore": (True, INFERENCE_RULES),
}


def read_config(checkout):
    return yaml.safe_load((checkout.path / BEETLE_CONFIG_PATH).read_text())


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param(["views", "large_heads", "steps", "pixel"], id="one key per config class"),
        pytest.param(list(SETTING_CHANGES), id="every key", marks=pytest.mark.slow),
    ],
)
def test_changed_setting_reruns_only_the_stages_that_depend_on_it(network_run_copy, keys):
    base_config = read_config(network_run_copy)
    configs = {"unchanged": base_config, "hog engine": base_config | {"engine": "hog"}}
    expected_rules = {"unchanged": set()}
    for key in keys:
        value, expected_rules[key] = SETTING_CHANGES[key]
        configs[key] = base_config | {"network": BEETLE_NETWORK_CONFIG | {key: value}}
    runs = [((), config) for config in configs.values()]
    job_counts = network_run_copy.count_planned_jobs_batch(runs)
    planned_rules = dict(zip(configs, map(set, job_counts), strict=True))
    assert planned_rules.pop("hog engine") > {"solve_mixture", "export_model", "score_test"}
    assert planned_rules == expected_rules


def test_edit_of_inference_code_reruns_no_training(network_run_copy):
    with (network_run_copy.path / "lcapose/engines/network/keypoints.py").open("a") as file:
        file.write("\nEDITED = True\n")
    job_counts = network_run_copy.count_planned_jobs(config=read_config(network_run_copy))
    assert set(job_counts) == INFERENCE_RULES


def test_repeated_command_keeps_an_edited_config_and_trains_nothing(network_run_copy):
    config_path = network_run_copy.path / BEETLE_CONFIG_PATH
    edited_text = config_path.read_text() + "# my note\n"
    config_path.write_text(edited_text)
    shutil.rmtree(network_run_copy.path / RESULTS / "work")
    result = train_beetles(network_run_copy.path)
    assert result.stdout.lstrip().startswith("Held-out error")
    assert "training" not in result.stderr
    assert config_path.read_text() == edited_text


def test_invalid_labels_give_a_message_and_no_traceback(tmp_path):
    (tmp_path / "labels.json").write_text("{")
    result = run_lcapose("train", "labels.json", cwd=tmp_path)
    output = result.stdout + result.stderr
    assert result.returncode != 0
    assert "labels.json: not valid JSON" in output
    assert "Traceback" not in output
