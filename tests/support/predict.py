"""Run `lcapose predict` in this process, with a model whose predictions the test chooses."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from click.testing import CliRunner

from lcapose.cli.main import main
from lcapose.engines.base import Detection, PoseEstimate
from lcapose.estimator import PoseEstimator
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Person
from lcapose.structures.skeleton_builder import create_skeleton

SKELETON = create_skeleton(["head", "hip", "foot"], [("head", "hip"), ("hip", "foot")])
JOINTS = np.array([(40.0, 10), (50, 30), (60, 55)])
PERSON = Person(JOINTS, np.array([0.5, 0.25, 1]), np.zeros(3, bool), 1.5, {"sleeve": "long"})


def detect_unless_black(pixels):
    return [PERSON] if pixels.any() else []


@dataclass
class FakeModel:
    """A model and its engine, which finds the people that `find_people(pixels)` returns."""

    find_people: Any = detect_unless_black
    skeleton: Any = SKELETON
    engine = "fake"
    methods = ("fake",)
    threshold = 0.0
    has_attribute_confidence = False
    predicts_visibility = False
    frame_measurer = None

    def get_attribute_names(self, method):
        return ["sleeve"]

    def create_engine(self, options):
        return self

    def detect(self, image, on_detection, *, max_detections, **options):
        people = self.find_people(image.pixels)[:max_detections]
        return [on_detection(Detection(compute_bounding_box(p.joints), p)) for p in people]

    def estimate_pose(self, image, detection, **options):
        return PoseEstimate(detection.state, {}, None, None)


def run_command(*arguments, status=0):
    """Run `lcapose` with `arguments`, assert its exit `status`, and return its result."""
    with patch.dict("os.environ"):  # the command sets libraries' thread counts
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def run_with_fake_model(*arguments, status=0, **model_fields):
    """Run `lcapose` with a `FakeModel` that has `model_fields`."""

    def load_estimator(model, **options):
        return PoseEstimator(FakeModel(**model_fields), **options)

    with patch.object(PoseEstimator, "load", load_estimator):
        return run_command(*arguments, status=status)


def run_predict(*arguments, status=0, **model_fields):
    """Run `lcapose predict` with a `FakeModel` that has `model_fields`."""
    return run_with_fake_model("predict", *arguments, status=status, **model_fields)


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))
