"""Training labels with planted mistakes, against predictions that are right."""

import numpy as np
from PIL import Image

from lcapose.evaluation.label_errors import find_disagreements
from lcapose.reporting.label_errors import build_label_check
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.instance import Instance, Person
from lcapose.structures.skeleton_builder import create_skeleton

NAMES = ["snout", "left_ear", "right_ear", "tail"]
JOINTS = np.array([(20.0, 50), (40, 35), (40, 65), (120, 50)])  # its size is 100


def create_person(joints):
    return Person(joints, np.full(4, 0.9), np.zeros(4, bool), 1)


def create_images(all_labels):
    return [
        LabeledImage("", f"{index}.png", 400, 300, (Instance(labels),))
        for index, labels in enumerate(all_labels)
    ]


def test_planted_mistakes_are_listed_in_order_and_nothing_else(tmp_path, monkeypatch):
    labels = JOINTS + np.random.default_rng(0).normal(0, 1, (12, 4, 2))
    labels[1] = JOINTS[[0, 2, 1, 3]]
    labels[2, 3] = (120, 130)
    labels[3] = JOINTS + np.array([0, 200])
    labels[4, 0] = np.nan
    images = create_images(labels)
    people = [create_person(JOINTS + np.array([200, 0])), create_person(JOINTS)]
    monkeypatch.chdir(tmp_path)
    for image in images:
        Image.new("RGB", (400, 300)).save(image.file)
    skeleton = create_skeleton(NAMES, [("snout", name) for name in NAMES[1:]])
    training_set = TrainingSet(skeleton, images, [], [])
    check = build_label_check(training_set, {image.key: people for image in images}, {})
    assert check.table.rows == [
        ["2.png", "120, 130", "tail is 80 px off (confidence 0.90)"],
        [
            "1.png",
            "40, 65",
            "left_ear is 30 px off, on the predicted right_ear (confidence 0.90); "
            "right_ear is 30 px off, on the predicted left_ear (confidence 0.90)",
        ],
        ["3.png", "55, 250", "no subject is detected there"],
    ]
    assert len(check.figures) == 3
    assert "3 of the 12 training instances" in check.summary


def test_a_joint_whose_labels_always_scatter_needs_a_larger_distance():
    labels = np.tile(JOINTS, (9, 1, 1))
    labels[:, 3, 1] += [12, -12, 12, -12, 15, -15, 15, -15, 70]
    labels[:, 1] = np.nan
    images = create_images(labels)
    predictions = {image.key: [create_person(JOINTS)] for image in images}
    assert [each.image.file for each in find_disagreements(images, predictions)] == ["8.png"]
    assert len(find_disagreements(images, {image.key: [] for image in images})) == 9
