"""YOLO-pose data sets."""

import shutil

import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image

from lcapose import InputError
from tests.support.labels import (
    HEIGHT,
    JOINT_NAMES,
    POSES,
    decode_frame_index,
    format_yolo_rows,
    load_project,
    render_frame,
    replace_first,
    update_yaml,
    write_yolo,
    write_yolo_split,
)

KITE_POSES = POSES[::-1, :, [0, 1, 3]] + 1


@pytest.fixture
def config_path(tmp_path):
    return write_yolo(tmp_path / "project")


def get_first_frame_index(project):
    return decode_frame_index(project.read_pixels()[0])


def add_kites(config_path, padding):
    """Add a class with three points, padded by the (before, after) counts `padding`."""
    padded_poses = np.pad(KITE_POSES, [(0, 0), (0, 0), padding, (0, 0)], constant_values=np.nan)
    label_paths = sorted(config_path.parent.glob("train/labels/*"))
    for label_path, poses in zip(label_paths, padded_poses, strict=True):
        label_path.write_text(label_path.read_text() + format_yolo_rows(poses, class_id=1))
    update_yaml(config_path, names={0: "mouse", 1: "kite"}, flip_idx=None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(config_path, encoding):
    for path in (config_path, *config_path.parent.glob("train/labels/*")):
        path.write_bytes(f"{path.read_text()}\n".replace("\n", "\r\n").encode(encoding))
    np.testing.assert_allclose(load_project(config_path.parent).poses, POSES, atol=1e-3)


def test_directory_keeps_its_split_and_its_negatives(config_path):
    root = config_path.parent
    config_path.unlink()
    for file in ("images/img007.png", "labels/img007.txt"):
        (root / "valid" / file).parent.mkdir(parents=True)
        shutil.move(root / "train" / file, root / "valid" / file)
    Image.fromarray(render_frame(30)).save(root / "train/images/empty.png")
    project = load_project(root)
    negative_files = [image.file for image in project.source.train if not image.instances]
    assert [image.file for image in project.source.test] == ["valid/images/img007.png"]
    assert project.source.is_exhaustive
    assert negative_files == ["train/images/empty.png"]
    assert project.source.skeleton.joint_names[0] == "point0"
    assert project.poses.shape == POSES.shape


def test_labels_without_an_image_are_rejected(config_path):
    (config_path.parent / "train/images/img003.png").unlink()
    with pytest.raises(InputError, match=r"img003\.txt: its image is missing"):
        load_project(config_path)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("train/labels/img002.txt", " 2\n", "\n", r"img002\.txt: line 1: has 16 numbers"),
        ("train/labels/img002.txt", "0 0.5", "0 48", r"line 1: .* a box in fractions"),
        ("data.yaml", "../train", "../lost", "'../lost/images' were not found"),
        ("data.yaml", "- 2\n", "- 1\n", "`flip_idx` is"),
        ("data.yaml", "  - base\n", "", "lists 3 names for 'mouse', expected 4"),
    ],
)
def test_invalid_files_are_rejected(config_path, file, old, new, message):
    replace_first(config_path.parent / file, old, new)
    with pytest.raises(InputError, match=message):
        load_project(config_path)


@pytest.mark.parametrize(
    "keys",
    [
        {"path": "{other}", "train": "train/images"},
        {"path": "../other", "train": "train/images"},
        {"path": "other", "train": ["train/images"]},
        {"train": "../other/train/images"},
        {"train": "{other}/train/images"},
    ],
)
def test_configured_path_beats_a_directory_beside_the_yaml_file(tmp_path, config_path, keys):
    write_yolo_split(tmp_path / "other/train", first_index=10)
    update_yaml(config_path, val=None, **keys)
    config_path.write_text(config_path.read_text().replace("{other}", str(tmp_path / "other")))
    project = load_project(config_path)
    assert get_first_frame_index(project) == 10
    assert not project.warnings


def test_split_missing_from_an_existing_root_is_not_substituted(tmp_path, config_path):
    (tmp_path / "other").mkdir()
    update_yaml(config_path, path="../other", train="train/images", val=None)
    with pytest.raises(InputError, match="'train/images' were not found"):
        load_project(config_path)


@pytest.mark.parametrize(
    "keys",
    [
        {"path": "/content/mice", "train": "train/images"},
        {"train": "C:\\mice\\train\\images"},
    ],
)
def test_data_that_moved_with_the_yaml_file_is_found_with_a_warning(config_path, keys):
    update_yaml(config_path, val=None, **keys)
    project = load_project(config_path)
    assert get_first_frame_index(project) == 0
    assert "not found; using" in project.warnings[0]


@pytest.mark.parametrize("subset", ["train", "Train", "default"])
def test_cvat_export(config_path, subset):
    lines = [f"data/train/images/img{index:03d}.png\n" for index in range(len(POSES))]
    config_path.with_name(f"{subset}.txt").write_text("".join(lines))
    config = {subset: f"{subset}.txt", "path": ".", "kpt_shape": [4, 3], "names": {0: "fish"}}
    config_path.write_text(yaml.safe_dump(config))
    project = load_project(config_path.parent)
    np.testing.assert_allclose(project.poses, POSES, atol=1e-3)
    assert project.source.skeleton.category == "fish"


@pytest.mark.parametrize("padding", [(0, 1), (1, 0)])
@pytest.mark.parametrize("key", [1, "kite"])
def test_each_class_has_its_own_keypoint_names(config_path, padding, key):
    add_kites(config_path, padding)
    update_yaml(config_path, kpt_names={0: JOINT_NAMES, key: ["tip", "cross", "tail"]})
    kites = load_project(config_path, category="kite")
    assert kites.source.skeleton.joint_names == ("tip", "cross", "tail")
    assert kites.source.skeleton.category == "kite"
    np.testing.assert_allclose(kites.poses, KITE_POSES, atol=1e-3)
    np.testing.assert_allclose(load_project(config_path, category="mouse").poses, POSES, atol=1e-3)
    with pytest.raises(InputError, match=r"\['mouse', 'kite'\] have different joints"):
        load_project(config_path)


def test_padding_of_an_unnamed_class_is_dropped(config_path):
    add_kites(config_path, padding=(1, 0))
    update_yaml(config_path, kpt_names=None)
    kites = load_project(config_path, category="kite")
    assert kites.source.skeleton.joint_names == ("point1", "point2", "point3")
    np.testing.assert_allclose(kites.poses, KITE_POSES, atol=1e-3)


def test_classes_with_the_same_points_train_as_one(config_path):
    replace_first(config_path.parent / "train/labels/img001.txt", "0 0.5", "1 0.5")
    update_yaml(config_path, names=["mouse", "rat"], kpt_names=JOINT_NAMES)
    project = load_project(config_path)
    np.testing.assert_allclose(project.poses, POSES, atol=1e-3)
    assert "mouse, rat have the same joints" in project.warnings[0]


def test_labels_on_stored_pixels_are_scaled_by_the_stored_size(config_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # displayed rotated 90 degrees clockwise
    for index, path in enumerate(sorted(config_path.parent.glob("train/images/*"))):
        Image.fromarray(render_frame(index)).save(path, exif=exif)
    expected = np.stack([HEIGHT - POSES[..., 1], POSES[..., 0]], axis=-1)
    project = load_project(config_path, label_orientation="stored")
    np.testing.assert_allclose(project.poses, expected, atol=1e-3)
    with pytest.raises(InputError, match="`labelled_on`"):
        load_project(config_path)
