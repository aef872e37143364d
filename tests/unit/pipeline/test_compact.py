"""The compact engine's settings, job planning, setup check and packing."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage import data

from lcapose import artifacts
from lcapose.config.compact import PackingConfig
from lcapose.config.detection import ThresholdConfig
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.attributes.region_features import CHEST
from lcapose.engines.network.compact.model import CompactModel
from lcapose.engines.network.compact.training.shards import (
    ImagePacker,
    People,
    Shard,
    concatenate_shards,
)
from lcapose.errors import InputError
from lcapose.evaluation.threshold import select_threshold_from_negatives
from lcapose.model import load_model
from lcapose.pipeline.planning.commands import build_stage_command
from lcapose.pipeline.planning.planner import create_plan
from lcapose.pipeline.planning.preflight import Preflight
from lcapose.pipeline.planning.videos import VideoJobs
from lcapose.pipeline.stages import (
    check_setup,
    checked_labels,
    learn_attributes,
    learn_compact_attributes,
    pack_images,
    train_compact,
)
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.instance import Instance
from tests.support.compact import COCO_SKELETON, write_people
from tests.support.project import FIXTURES
from tests.support.synthetic import write_synthetic_coco
from tests.support.workflow import load_graph, plan_jobs

DINOV2_MODEL = str(FIXTURES / "people-v2.h5")
WILDCARDS = {"dataset": "mine", "split": "test", "variant": "default"}


def create_config(labels_path="labels.json", **compact):
    definitions = {"mine": {"annotations": str(labels_path)}}
    return {"datasets": ["mine"], "definitions": definitions, "engine": "compact"} | {
        "compact": compact
    }


def create_setup_job(directory, config):
    """Return the job that `Preflight` passes to `check_setup`."""
    graph = load_graph(directory, config | {"results_dir": str(directory / "results")})
    settings = Preflight(graph, shards=None, workflow=None)._get_setup_settings("mine")
    command = build_stage_command(graph.plan, "check_setup", settings, {"dataset": "mine"})
    return Job(**json.loads(command[-2]))


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_plans_both_networks(tmp_path):
    jobs = plan_jobs(tmp_path, create_config())
    networks = {wildcards["network"] for rule, wildcards in jobs if rule == "train_compact"}
    assert networks == {"pose", "detector"}
    assert [rule for rule, _ in jobs if rule.startswith("export")] == ["export_compact"]
    assert "learn_compact_attributes" not in {rule for rule, _ in jobs}


def test_people_learns_named_attributes_along_compact_poses(tmp_path):
    jobs = plan_jobs(tmp_path, {"datasets": ["people"], "data_dir": "data"})
    assert [rule for rule, _ in jobs if rule.startswith("learn")] == ["learn_compact_attributes"]


def test_training_job_reads_only_its_own_schedule(tmp_path):
    graph = load_graph(tmp_path, create_config(detector={"steps": 7}))
    pose, detector = (
        graph.get_job_settings("train_compact", WILDCARDS | {"network": network})
        for network in ("pose", "detector")
    )
    assert (pose["steps"], pose["batch_size"]) == (54_255, 384)
    assert (detector["steps"], detector["batch_size"]) == (7, 192)


@pytest.mark.parametrize(
    "compact", [{"pose": {"steps": 0}}, {"pose": {"batch_size": 1}}, {"pose_weights": {"cocoa": 1}}]
)
def test_rejects_invalid_settings(compact):
    with pytest.raises(InputError, match=r"compact\.pose"):
        create_plan(create_config(**compact))


def test_ablations_apply_only_to_the_engine_that_reads_them():
    ablations = {
        "short": {"method": "network", "settings": {"compact": {"pose": {"steps": 5}}}},
        "one-pass": {"method": "network", "settings": {"network": {"passes": 1}}},
    }
    plan = create_plan(create_config() | {"ablations": ablations})
    assert list(plan.get_variants("mine")) == ["default", "short"]


def test_people_is_compact_and_people_dinov2_is_not():
    plan = create_plan({"datasets": ["people", "people-dinov2"], "data_dir": "data"})
    assert [plan.get_engine(name) for name in plan.datasets] == ["compact", "network"]


def test_videos_need_the_backbone_only_for_dinov2_attributes(tmp_path):
    assert not VideoJobs(create_plan(create_config())).needs_backbone
    assert VideoJobs(create_plan({"videos": {"model": "people"}})).needs_backbone
    assert VideoJobs(create_plan({"datasets": ["people"], "data_dir": "data"})).needs_backbone
    networks = load_model("people").networks
    for classifiers in (None, load_model(DINOV2_MODEL).attributes):
        model = CompactModel(threshold=0.5, networks=networks, attributes=classifiers)
        artifacts.write(tmp_path / "model.h5", "model", model)
        videos = VideoJobs(create_plan({"videos": {"model": "model.h5"}}))
        assert videos.needs_backbone == (classifiers is not None)
    assert VideoJobs(
        create_plan(create_config() | {"videos": {"model": DINOV2_MODEL}})
    ).needs_backbone


def test_setup_reorders_joints_keeps_boxes_and_checks_the_initial_model(tmp_path):
    labels_path = write_people(tmp_path / "labels")
    document = json.loads(labels_path.read_text())
    for annotation in document["annotations"]:
        annotation["bbox"] = [1, 2, 200, 300]
    labels_path.write_text(json.dumps(document))
    job = create_setup_job(tmp_path, create_config(labels_path, initial_model=DINOV2_MODEL))
    with pytest.raises(InputError, match="has the engine `network`, expected `compact`"):
        check_setup.run(job)
    source = checked_labels.load_custom_dataset(job).source
    assert source.skeleton.joint_names == COCO_SKELETON.joint_names
    np.testing.assert_array_equal(source.train[0].instances[0].box, [1, 2, 201, 302])


def test_setup_rejects_other_joints(tmp_path):
    job = create_setup_job(tmp_path, create_config(write_synthetic_coco(tmp_path / "labels", 14)))
    with pytest.raises(InputError, match="nose"):
        check_setup.run(job)


def pack_shard(directory, training_set, shard_name, **settings):
    artifacts.write(directory / "training.h5", "training", training_set)
    job = Job(
        settings=PackingConfig(**settings).to_dict(),
        inputs={"training": directory / "training.h5"},
        outputs={"packed": directory / "packed.h5"},
        wildcards={"shard": shard_name},
        source_paths={"own": str(directory)},
    )
    pack_images.run(job)
    return artifacts.read(directory / "packed.h5", "packed", list[Shard])


def test_packs_boxes_masks_weights_and_negatives(tmp_path):
    Image.new("RGB", (256, 256)).save(tmp_path / "0.jpg")
    negative = LabeledImage("own", "0.jpg", width=256, height=256)
    joints = np.linspace((20, 20), (40, 80), 17)
    box = np.array([10, 10, 50, 91])
    labeled = replace(negative, instances=(Instance(joints, box=box),))
    mask = np.arange(17) < 5
    instance = Instance(np.where(mask[:, None], np.nan, joints), unannotated_mask=mask)
    partial = replace(negative, instances=(instance,), has_unlabeled_instances=True)
    training_set = TrainingSet(COCO_SKELETON, [labeled, partial], [labeled, *[negative] * 3], [])

    (shard,) = pack_shard(tmp_path, training_set, "1of1", pose_weights={"own": 2}, max_negatives=2)
    annotations = shard.annotations
    assert annotations.is_exhaustive.tolist() == [True, False, True, True]
    np.testing.assert_array_equal(annotations.boxes[0], box)
    np.testing.assert_array_equal(annotations.is_annotated, [np.ones(17), ~mask])
    np.testing.assert_allclose(annotations.pose_weights, [2 * 81 / 90, 2])
    assert pack_shard(tmp_path, training_set, "1of9") == []


def test_threshold_follows_the_false_positive_rate():
    scores = np.linspace(0.01, 0.99, 99)
    assert select_threshold_from_negatives(scores, ThresholdConfig(false_alarms=0.1))[0] == 0.91
    assert select_threshold_from_negatives(scores, ThresholdConfig())[0] == 0.99
    assert "is a default" in select_threshold_from_negatives([0.9], ThresholdConfig())[1]


def test_selected_images_keep_their_own_people():
    packer = ImagePacker(is_exhaustive=True)
    parts = [
        packer.pack_whole_image(
            bytes([index] * (index + 1)),
            (256, 256),
            People(np.full((1, 4), index), np.zeros((1, 17, 2)), np.ones((1, 17), bool)),
        )
        for index in range(3)
    ]
    shard = train_compact.select_images(concatenate_shards(parts), np.array([2, 0, 2]), "pose")
    assert shard.jpeg_bytes.tolist() == [0, 2, 2, 2]
    assert shard.annotations.image_indices.tolist() == [0, 1]
    assert shard.annotations.boxes[:, 0].tolist() == [0, 2]
    with pytest.raises(InputError, match=r"compact\.pose"):
        train_compact.select_images(shard, np.array([], int), "pose")


def test_training_starts_from_the_initial_model(tmp_path):
    networks = load_model("people").networks
    artifacts.write(tmp_path / "model.h5", "model", CompactModel(threshold=0.5, networks=networks))
    job = Job(inputs={"initial_model": tmp_path / "model.h5"}, wildcards={"network": "detector"})
    assert train_compact.load_initial_weights(job).keys() == networks.detector.dequantize().keys()


def test_fits_named_attributes_along_compact_poses(tmp_path, monkeypatch):
    Image.fromarray(data.astronaut()).save(tmp_path / "0.jpg")
    Image.fromarray(data.astronaut()[:, ::-1]).save(tmp_path / "1.jpg")
    Image.new("RGB", (512, 512)).save(tmp_path / "2.jpg")
    images = []
    for index, label in [(0, "no"), (1, "yes"), (0, "no"), (1, "yes"), (2, "undetected")]:
        instance = Instance(np.zeros((17, 2)), attributes={"pattern": label})
        images.append(
            LabeledImage("", f"{index}.jpg", width=512, height=512, instances=(instance,))
        )
    monkeypatch.setattr(learn_attributes, "read_clothing_images", lambda *_, **__: images)
    monkeypatch.setattr(learn_attributes, "NAMED_ATTRIBUTES", {"pattern": CHEST})
    networks = load_model("people").networks
    inputs = {
        "training": TrainingSet(COCO_SKELETON, [], [], []),
        "pose": networks.pose,
        "detector": networks.detector,
    }
    for name, artifact in inputs.items():
        artifacts.write(
            tmp_path / f"{name}.h5", "training" if name == "training" else "trained", artifact
        )
    job = Job(
        inputs={name: tmp_path / f"{name}.h5" for name in inputs},
        outputs={"attributes": tmp_path / "attributes.h5"},
    )
    learn_compact_attributes.run(job)
    classifiers = artifacts.read(
        tmp_path / "attributes.h5", "attributes", list[AttributeClassifier]
    )
    model = CompactModel(threshold=0.5, networks=networks, attributes=classifiers)
    assert model.get_attribute_names("network") == ["pattern"]
    assert set(classifiers[0].values) == {"no", "yes"}
