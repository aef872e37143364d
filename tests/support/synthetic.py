"""Synthetic images and label files."""

import json
import subprocess
import sys

import cv2
import numpy as np
import yaml
from PIL import Image

from lcapose.datasets import synthetic
from lcapose.io.coco_writer import build_coco_document
from lcapose.structures.geometry import create_rotation_matrix
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.project import Checkout, create_environment

BEETLE_JOINT_NAMES = ["head", "left_leg", "right_leg", "tail", "back"]
BEETLE_SKELETON = create_skeleton(
    BEETLE_JOINT_NAMES, [["back", name] for name in BEETLE_JOINT_NAMES[:4]]
)
BEETLE_SHAPE = np.array([[20, 0], [4, -15], [4, 15], [-17, 0.0], [4, 0]])
BEETLE_NETWORK_CONFIG = {
    "views": 300,
    "steps": 160,
    "crop_tokens": 36,
    "finder_tokens": 84,
    "blocks": 2,
}
BEETLE_CONFIG_PATH = "results/my-beetles/config.yaml"
BEETLE_TRAIN_COMMAND = [sys.executable, "-m", "lcapose", "train", "my beetles", "--cores", "2"]
_FRACTION_BITS = 4  # of OpenCV's fixed-point coordinates


def create_noise_image(rng, height, width):
    """Return a (height, width, 3) image of uniform noise."""
    return rng.integers(0, 256, (height, width, 3), np.uint8)


def write_coco(directory, skeleton, images):
    """Save (pixels, instances) pairs as JPEG files and labels.json, and return that file's path."""
    directory.mkdir(parents=True, exist_ok=True)
    entries = []
    for index, (pixels, instances) in enumerate(images):
        Image.fromarray(pixels).save(directory / f"{index}.jpg", quality=92)
        entries.append((f"{index}.jpg", pixels.shape[1], pixels.shape[0], instances))
    labels_path = directory / "labels.json"
    labels_path.write_text(json.dumps(build_coco_document(skeleton, entries)))
    return labels_path


def write_synthetic_coco(directory, count):
    """Save `count` images of one synthetic person each, and return the path of their labels."""
    images = (
        synthetic.render_image(np.random.default_rng(seed), with_person=True)
        for seed in range(count)
    )
    return write_coco(directory, synthetic.SKELETON, images)


def render_beetles(seed, hide_tail=False, max_angle=360):
    """Return a gray image of two beetles at angles from 0 to `max_angle`, and their instances.

    A fifth of the beetles have no tail; with `hide_tail`, none has one.
    """
    rng = np.random.default_rng(seed)
    pixels = np.full((112, 192), 200, np.uint8)
    scale = 2**_FRACTION_BITS
    style = {"lineType": cv2.LINE_AA, "shift": _FRACTION_BITS}
    instances = []
    for center in ((52, 56), (140, 56)):
        rotation = create_rotation_matrix(rng.uniform(0, max_angle))
        joints = BEETLE_SHAPE @ rotation.T + center + rng.uniform(-14, 14, 2)
        head, left_leg, right_leg, tail, back = np.rint(scale * (joints - 0.5)).astype(int)
        cv2.line(pixels, left_leg, right_leg, color=110, thickness=3, **style)
        cv2.line(pixels, back, head, color=60, thickness=9, **style)
        cv2.circle(pixels, head, radius=6 * scale, color=0, thickness=cv2.FILLED, **style)
        if hide_tail or rng.random() < 0.2:
            joints[3] = np.nan
        else:
            cv2.line(pixels, back, tail, color=60, thickness=5, **style)
            cv2.circle(pixels, tail, radius=6 * scale, color=255, thickness=cv2.FILLED, **style)
        instances.append(Instance(joints))
    return pixels, instances


def create_beetle_project(path):
    """Return a checkout at `path` with 30 labeled images and a small network configuration."""
    write_coco(path / "my beetles", BEETLE_SKELETON, map(render_beetles, range(30)))
    config_path = path / BEETLE_CONFIG_PATH
    config_path.parent.mkdir(parents=True)
    config_path.write_text(yaml.safe_dump({"network": BEETLE_NETWORK_CONFIG}))
    return Checkout.create(path)


def train_beetles(path, *arguments):
    """Run `lcapose train` in the beetle project at `path`, and assert that it succeeds."""
    result = subprocess.run(
        [*BEETLE_TRAIN_COMMAND, *arguments],
        cwd=path,
        env=create_environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result
