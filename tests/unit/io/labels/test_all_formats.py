"""What holds for every label format."""

import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

from lcapose import InputError
from lcapose.evaluation.label_files import score_files
from lcapose.io.images import read_image
from lcapose.io.labels.discovery import resolve_labels_path
from lcapose.io.labels.loading import load_ground_truth, load_predictions
from lcapose.pipeline.planning.digests import DigestCache
from tests.support.labels import (
    DLC_TABLE,
    JOINT_NAMES,
    POSES,
    create_table,
    decode_frame_index,
    load_project,
    render_frame,
    write_coco_project,
    write_deeplabcut,
    write_deeplabcut_hdf5,
    write_lightning_pose,
    write_sleap,
    write_yolo,
)


def write_deeplabcut_with_windows_paths(directory):
    table = create_table(lambda name: f"labeled-data\\old name\\{name}")
    return write_deeplabcut(directory, table) / "config.yaml"


def write_deeplabcut_table_layout(directory):
    table = create_table(lambda name: f"labeled-data/cage/{name}")
    return write_deeplabcut_hdf5(directory, table, layout="table")


WRITERS = {
    "coco": write_coco_project,
    "deeplabcut": write_deeplabcut,
    "deeplabcut-windows-paths": write_deeplabcut_with_windows_paths,
    "deeplabcut-hdf5-fixed": write_deeplabcut_hdf5,
    "deeplabcut-hdf5-table": write_deeplabcut_table_layout,
    "lightning-pose": write_lightning_pose,
    "sleap": write_sleap,
    "sleap-package": partial(write_sleap, embed=True),
    "yolo": write_yolo,
    "yolo-without-flags": lambda directory: write_yolo(directory, value_count=2).parent,
}


@pytest.mark.parametrize("format_name", WRITERS)
def test_every_format_gives_the_same_training_data(tmp_path, format_name):
    project = load_project(WRITERS[format_name](tmp_path / "my project"))
    assert project.source.skeleton.joint_names == tuple(JOINT_NAMES)
    assert project.source.skeleton.mirror_pairs == (("öra_left", "öra_right"),)
    np.testing.assert_allclose(project.poses, POSES, atol=1e-3)
    assert list(map(decode_frame_index, project.read_pixels())) == list(range(len(POSES)))


def test_directory_with_two_label_sets_is_rejected(tmp_path):
    directory = write_lightning_pose(tmp_path / "project")
    (directory / "labels.json").touch()
    with pytest.raises(InputError, match=r"CollectedData\.csv, labels\.json"):
        resolve_labels_path(directory)


@pytest.mark.parametrize(
    ("format_name", "file"),
    [
        ("coco", "labels.json"),
        ("coco", "img001.png"),
        ("deeplabcut", DLC_TABLE),
        ("deeplabcut", "config.yaml"),
        ("deeplabcut", "labeled-data/cage/img001.png"),
        ("sleap", "moved/cage.mp4"),
        ("yolo", "train/labels/img001.txt"),
        ("yolo", "train/images/img001.png"),
    ],
)
def test_digest_depends_on_contents_and_not_on_location(tmp_path, format_name, file):
    def compute_digest(directory):
        cache = DigestCache(tmp_path / "digests.json")
        return cache.hash_labels(resolve_labels_path(directory), directory)

    WRITERS[format_name](tmp_path / "before")
    original_digest = compute_digest(tmp_path / "before")
    moved = shutil.move(tmp_path / "before", tmp_path / "after")
    Image.fromarray(render_frame(0)).save(moved / "overlay.jpg")
    assert compute_digest(moved) == original_digest
    (moved / file).write_bytes((moved / file).read_bytes() + b"\n")
    assert compute_digest(moved) != original_digest


@pytest.mark.parametrize("format_name", ["deeplabcut", "lightning-pose", "yolo"])
def test_any_format_is_ground_truth_for_coco_predictions(tmp_path, format_name):
    truth = load_ground_truth(WRITERS[format_name](tmp_path / "truth"))
    predictions = load_predictions(write_coco_project(tmp_path / "predictions"), truth)
    pixel_error = score_files(truth, predictions)["pixel_error"]
    assert pixel_error["mean"] == 0
    assert pixel_error["found"] == 100


@pytest.mark.parametrize(
    ("name", "image_count", "instance_count", "first_joint_name", "first_joint"),
    [
        ("openfield", 116, 116, "snout", (22.021, 265.928)),
        ("flies", 1500, 3000, "head", (335.75, 445.25)),
        ("mirror-mouse", 90, 90, "paw1LH_top", (77.75, 36.75)),
    ],
)
def test_real_projects(data_dir, name, image_count, instance_count, first_joint_name, first_joint):
    labels = load_ground_truth(data_dir / name)
    assert len(labels.images) == image_count
    assert len(list(labels.iterate_instances())) == instance_count
    assert labels.joint_names[0] == first_joint_name
    image = labels.images[0]
    assert image.instances[0].joints[0] == pytest.approx(first_joint)
    pixels = image.load_pixels() if image.load_pixels else read_image(image.get_path())
    assert pixels.shape == (image.height, image.width, 3)
