"""Train the compact networks for two steps each on the CPU, and predict with the result."""

import json

import pytest

from lcapose.config.compact import COMPACT_NETWORKS
from lcapose.model import load_model
from tests.support.compact import COCO_SKELETON, write_people
from tests.support.project import Checkout, run_lcapose


@pytest.mark.slow
def test_trains_every_network_and_predicts(tmp_path):
    checkout = Checkout.create(tmp_path)
    schedules = {network: {"steps": 2, "batch_size": 2} for network in COMPACT_NETWORKS}
    config = {
        "datasets": ["mine"],
        "definitions": {"mine": {"annotations": str(write_people(tmp_path / "labels"))}},
        "engine": "compact",
        "compact": schedules,
        "detection": {"evaluated_people": 0},
    }
    checkout.run("--set-threads=train_compact=1", config=config, env={"JAX_PLATFORMS": "cpu"})

    model_path = tmp_path / "results/mine/model.h5"
    model = load_model(model_path)
    assert model.skeleton.joint_names == COCO_SKELETON.joint_names
    assert model.get_attribute_names("network") == []
    assert (tmp_path / "results/report.html").is_file()

    result = run_lcapose("predict", tmp_path / "labels/0.jpg", f"--model={model_path}")
    assert result.returncode == 0, result.stderr
    (category,) = json.loads(result.stdout)["categories"]
    assert tuple(category["keypoints"]) == COCO_SKELETON.joint_names
