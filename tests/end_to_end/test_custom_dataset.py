"""The workflow on a user's own labels."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from lcapose.structures.geometry import create_rotation_matrix
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.project import Checkout
from tests.support.synthetic import create_noise_image, write_coco, write_synthetic_coco

# start, end, range of angles in degrees, relative length, thickness in pixels
ANIMAL_BONES = [
    ("rump", "chest", (-10, 10), 1.4, 24),
    ("chest", "snout", (-70, 10), 1, 10),
    ("rump", "tail", (170, 260), 1, 4),
    ("chest", "front_paw", (50, 125), 1, 10),
    ("rump", "hind_paw", (60, 135), 1, 10),
]
ANIMAL_EDGES = [[start, end] for start, end, *_ in ANIMAL_BONES]
ANIMAL_SKELETON = create_skeleton(
    ["snout", "chest", "rump", "tail", "front_paw", "hind_paw"], ANIMAL_EDGES
)
IMAGE_WIDTH = 240


def render_animal(seed):
    """Return an image of a quadruped, which faces left for an even `seed`, and its instances."""
    rng = np.random.default_rng(seed)
    pixels = cv2.resize(create_noise_image(rng, 14, 18), (IMAGE_WIDTH, 180))
    size = rng.uniform(32, 44)
    points = {"rump": rng.uniform((70, 70), (110, 110))}
    color = rng.integers(0, 90, 3).tolist()
    for start, end, angles, length, thickness in ANIMAL_BONES:
        direction = create_rotation_matrix(rng.uniform(*angles))[:, 0]
        points[end] = points[start] + direction * size * length
        cv2.line(pixels, points[start].astype(int), points[end].astype(int), color, thickness)
    cv2.circle(pixels, points["snout"].astype(int), 11, color, cv2.FILLED)
    joints = np.array([points[name] for name in ANIMAL_SKELETON.joint_names])
    if seed % 2 == 0:
        pixels = pixels[:, ::-1].copy()
        joints[:, 0] = IMAGE_WIDTH - joints[:, 0]
    return pixels, [Instance(joints)]


def create_config(labels_path, **definition):
    return {
        "engine": "hog",
        "datasets": ["mine"],
        "definitions": {"mine": {"annotations": str(labels_path), **definition}},
    }


@pytest.mark.slow
def test_animal_skeleton_reaches_pck_90(tmp_path):
    checkout = Checkout.create(tmp_path)
    labels_path = write_coco(tmp_path / "animals", ANIMAL_SKELETON, map(render_animal, range(120)))
    settings = {
        "mixture": {"rounds": 8, "views": 250, "types": 6, "halves": False},
        "candidates": {"views": 300},
        "detection": {"evaluated_people": 0},
        "search": {"smallest": None},
    }
    checkout.run(config=create_config(labels_path, skeleton={"edges": ANIMAL_EDGES}) | settings)
    metrics = checkout.read_metrics("mine")
    assert metrics["methods"]["final"]["pck"]["total"] >= 90
    assert metrics["attributes"] == []
    assert metrics["default_threshold"]["false_people"] is None  # there are no negative images
    assert "were not measured" in (tmp_path / "results/mine/metrics.md").read_text()


@pytest.mark.slow
def test_coco_sample_runs_through_to_a_report(tmp_path, data_dir):
    checkout = Checkout.create(tmp_path)
    settings = {
        "mixture": {"halves": False},
        "search": {"smallest": 0.25},  # few of these people are as large as the synthetic ones
        "candidates": {"views": 120},
        "detection": {"evaluated_people": 0},
    }
    checkout.run(config={"datasets": ["coco-sample"], "data_dir": str(data_dir)} | settings)
    assert "coco-sample" in (tmp_path / "results/report.html").read_text()
    assert len(checkout.read_metrics("coco-sample")["methods"]["final"]["pck"]["parts"]) == 9


@pytest.mark.slow
def test_changed_files_cause_retraining_and_file_names_are_escaped(tmp_path):
    checkout = Checkout.create(tmp_path)
    directory = tmp_path / "мои 'images' $HOME"
    labels_path = write_synthetic_coco(directory, 20)
    document = json.loads(labels_path.read_text())
    for image in document["images"]:
        file_name = "<b>{x}" + image["file_name"]
        (directory / image["file_name"]).rename(directory / file_name)
        image["file_name"] = file_name
    for index, annotation in enumerate(document["annotations"]):  # every instance lacks a joint
        start = 3 * (index % 14)
        annotation["keypoints"][start : start + 3] = [0, 0, 0]
    labels_path.write_text(json.dumps(document))
    negative_path = tmp_path / "negatives/a.png"
    negative_path.parent.mkdir()
    Image.new("RGB", (99, 99)).save(negative_path)

    config = create_config(labels_path, negatives=str(negative_path.parent))
    checkout.run(config=config)
    report = (tmp_path / "results/report.html").read_text()
    assert "&lt;b&gt;{x}" in report
    assert "<b>" not in report

    image_path = directory / document["images"][3]["file_name"]
    document["annotations"][0]["keypoints"][3] += 1
    changes = [
        (image_path, lambda: Image.open(image_path).rotate(1).save(image_path)),
        (image_path, image_path.unlink),
        (labels_path, lambda: labels_path.write_text(json.dumps(document))),
        (negative_path, negative_path.unlink),
    ]
    for path, apply_change in changes:
        original_content = path.read_bytes()
        apply_change()
        assert "solve_mixture" in checkout.count_planned_jobs(config=config)
        path.write_bytes(original_content)
        assert checkout.count_planned_jobs(config=config) == {}
    shutil.copy(negative_path, negative_path.with_name("b.png"))
    assert "solve_mixture" in checkout.count_planned_jobs(config=config)


def test_too_few_instances_stop_the_run(tmp_path):
    config = create_config(write_synthetic_coco(tmp_path / "few", 6))
    result = Checkout.create(tmp_path).try_run("data", config=config)
    assert result.returncode != 0
    assert "labels.json: too few people: 6 in 6 different images. Label at least" in result.stdout
