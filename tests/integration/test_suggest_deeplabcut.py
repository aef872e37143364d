"""`lcapose suggest --output DEEPLABCUT_PROJECT`. pandas reads and writes the project's tables."""

import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import yaml

from lcapose.cli import suggest_candidates
from lcapose.structures.instance import Person
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.labels import (
    JOINT_NAMES,
    POSES,
    decode_frame_index,
    load_project,
    update_yaml,
    write_deeplabcut,
    write_video,
)
from tests.support.predict import run_with_fake_model

SKELETON = create_skeleton(JOINT_NAMES[::-1], [("snout", name) for name in JOINT_NAMES[1:]])
JOINTS = np.array([(10.5, 10.5), (20.5, 40.5), (30.5, 20.5), (24.5, 50.5)])  # as JOINT_NAMES
DIRECTORY = Path("project/labeled-data/new")
MACHINE_LABELS = DIRECTORY / "machinelabels-iter2.h5"
LABELS = DIRECTORY / "CollectedData_me.h5"
CONFIG_PATH = Path("project/config.yaml")
MULTI_ANIMAL_CONFIG = f"""\
scorer: me  # a comment
multianimalproject: true
video_sets:
  D:\\films\\cage.mp4:
    crop: 0, 96, 0, 64

# Another comment
individuals: [a, b]
uniquebodyparts: [corner]
multianimalbodyparts: [{", ".join(JOINT_NAMES)}]
bodyparts: MULTI!
iteration: 2
"""


@pytest.fixture(autouse=True)
def create_project(tmp_path, monkeypatch):
    """A multi-animal project with labels of `cage`, and a video `new.mp4`. No backbone runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        suggest_candidates, "compute_frame_tokens", lambda image: image.pixels[-1:, -1:] / 255
    )
    write_deeplabcut(Path("project"))
    CONFIG_PATH.write_text(MULTI_ANIMAL_CONFIG, "utf-8")
    write_video(Path("new.mp4"))


def find_people(pixels):
    """Two subjects; the better one is on the right."""
    person = Person(JOINTS[::-1], np.full(4, 0.9), np.zeros(4, bool), score=0.5)
    return [replace(person, joints=person.joints + np.array([40, 0]), score=0.8), person]


def suggest(*arguments, status=0, find_people=find_people):
    arguments = ("suggest", "-oproject", "--count=3", *(arguments or ("new.mp4", "--model=m")))
    return run_with_fake_model(
        *arguments, status=status, find_people=find_people, skeleton=SKELETON
    )


def read_files():
    return {path: path.read_bytes() for path in Path("project").rglob("*") if path.is_file()}


def list_images():
    return sorted(path.name for path in DIRECTORY.glob("*.png"))


def save_as_labels(machine_labels):
    """Do what napari-deeplabcut does when a layer of machine labels is saved."""
    labels = machine_labels.drop(columns="likelihood", level="coords")
    labels.rename(columns={"lcapose": "me"}).to_hdf(LABELS, key="df_with_missing", mode="w")


def test_multi_animal_project_gets_frames_machine_labels_and_its_video():
    old_files = read_files()
    suggest()
    table = pd.read_hdf(MACHINE_LABELS, "df_with_missing")
    assert table.index.tolist() == [("labeled-data", "new", name) for name in list_images()]
    assert len(table) == 3
    for name in list_images():
        assert name == f"img{decode_frame_index(cv2.imread(DIRECTORY / name)):02d}.png"
    assert table.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    assert table.columns[-1] == ("lcapose", "single", "corner", "likelihood")
    keypoints = table.to_numpy()[0].reshape(9, 3)
    np.testing.assert_array_equal(keypoints[:4, :2], JOINTS + np.array([39.5, -0.5]))
    np.testing.assert_array_equal(keypoints[4:8], np.column_stack([JOINTS - 0.5, [0.9] * 4]))
    assert np.isnan(keypoints[8]).all()
    csv_table = pd.read_csv(
        DIRECTORY / "machinelabels.csv", header=[0, 1, 2, 3], index_col=[0, 1, 2]
    )
    pd.testing.assert_frame_equal(csv_table, table)

    entry = f"  {Path('new.mp4').absolute()}:\n    crop: 0, 96, 0, 64\n\n"
    old_files[CONFIG_PATH] = MULTI_ANIMAL_CONFIG.replace("64\n\n", f"64\n{entry}").encode()
    assert old_files.items() <= read_files().items()
    np.testing.assert_allclose(load_project(Path("project")).poses, POSES)


def test_single_animal_project_gets_the_best_subject_in_its_crop():
    config = {
        "scorer": "me",
        "bodyparts": [*JOINT_NAMES, "tail"],
        "cropping": True,
        "video_sets": {"new.mp4": {"crop": "10, 96, 20, 60"}, "cage.mp4": None},
    }
    CONFIG_PATH.write_text(yaml.safe_dump(config))
    assert "the model lacks tail" in suggest().stderr
    table = pd.read_hdf(DIRECTORY / "machinelabels-iter0.h5")
    assert table.columns.names == ["scorer", "bodyparts", "coords"]
    expected = [(np.nan, np.nan), (50, 20), (60, 0), (54, 30), (np.nan, np.nan)]
    np.testing.assert_array_equal(table.to_numpy()[0].reshape(5, 3)[:, :2], expected)
    assert cv2.imread(DIRECTORY / list_images()[0]).shape == (40, 86, 3)
    assert yaml.safe_load(CONFIG_PATH.read_text()) == config


@pytest.mark.parametrize("options", [{"aspect_ratio": 2}, {"rotation": 90}])
def test_frames_are_those_that_opencv_decodes(options):
    write_video(Path("new.mp4"), [3, 3], **options)
    suggest("new.mp4")
    _, expected = cv2.VideoCapture("new.mp4").read()
    assert np.abs(cv2.imread(DIRECTORY / "img0.png") - expected.astype(int)).mean() < 3
    assert not list(DIRECTORY.glob("machinelabels*"))


def test_only_refined_machine_labels_train_and_a_second_run_cannot_undo_them():
    suggest()
    table = pd.read_hdf(MACHINE_LABELS)
    refined_name, *unrefined_names = list_images()
    table.iloc[0, 0] += 1
    save_as_labels(table)
    labels_content = LABELS.read_bytes()

    for _ in range(2):
        project = load_project(Path("project"))
        assert [image.file for image in project.images[8:]] == [f"labeled-data/new/{refined_name}"]
        assert "skipped 2 of its images, whose labels are unchanged" in project.warnings[0]
        suggest()
    assert LABELS.read_bytes() == labels_content
    assert len(list_images()) == 9
    machine_names = set(pd.read_hdf(MACHINE_LABELS).index.get_level_values(2))
    assert machine_names == set(list_images()) - {refined_name} > set(unrefined_names)
    assert CONFIG_PATH.read_text("utf-8").count("new.mp4") == 1
    MACHINE_LABELS.unlink()
    assert len(load_project(Path("project")).images) == 11


def test_machine_labels_of_deeplabcut_are_kept_and_train_once_saved():
    suggest()
    old_table = pd.read_hdf(MACHINE_LABELS).rename(columns={"lcapose": "DLC_resnet50"})
    old_table.to_hdf(MACHINE_LABELS, key="df_with_missing", mode="w")
    suggest()
    table = pd.read_hdf(MACHINE_LABELS)
    pd.testing.assert_frame_equal(table.loc[old_table.index, ["DLC_resnet50"]], old_table)
    assert len(table["lcapose"].dropna(how="all")) == 3
    save_as_labels(old_table.rename(columns={"DLC_resnet50": "me"}))
    assert len(load_project(Path("project")).images) == 11


def test_labels_of_an_unlisted_directory_still_train_after_the_new_video_is_labeled():
    update_yaml(CONFIG_PATH, video_sets={"A PLACEHOLDER": None})
    suggest()
    save_as_labels(pd.read_hdf(MACHINE_LABELS) + 1)
    assert len(load_project(Path("project")).images) == 11


@pytest.mark.parametrize("rename_count", range(6))
def test_run_that_stops_at_any_rename_leaves_a_consistent_project(monkeypatch, rename_count):
    old_files = read_files()
    del old_files[CONFIG_PATH]
    renames = iter([os.replace] * rename_count)

    def replace_or_interrupt(source, target):
        if (rename := next(renames, None)) is None:
            raise KeyboardInterrupt
        assert Path(source).suffix not in (".png", ".h5")  # napari would open it after a kill
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_or_interrupt)
        suggest(status=130)
    assert old_files.items() <= read_files().items()
    assert not list_images() or "new.mp4" in CONFIG_PATH.read_text("utf-8")
    assert not MACHINE_LABELS.exists() or len(list_images()) == 3
    suggest()
    assert set(pd.read_hdf(MACHINE_LABELS).index.get_level_values(2)) <= set(list_images())


def test_flagged_frames_between_the_sampled_positions_are_preferred(monkeypatch):
    def find_with_errors(pixels):
        first, second = find_people(pixels)
        moved = replace(first, joints=first.joints + np.array([[0, -25]] + [[0, 0]] * 3))
        return {6: [first], 18: [moved, second]}.get(decode_frame_index(pixels), [first, second])

    monkeypatch.setattr("lcapose.cli.suggest._MIN_CANDIDATE_COUNT", 4)
    monkeypatch.setattr("lcapose.cli.suggest._CANDIDATES_PER_SUGGESTION", 1)
    result = suggest("new.mp4", "--model=m", "--count=2", find_people=find_with_errors)
    assert list_images() == ["img06.png", "img18.png"]
    assert "flagged 2 of them" in result.stderr


@pytest.mark.parametrize(
    ("edit_project", "message"),
    [
        (lambda: write_video(Path("project/videos/cage.mp4")), "are different videos"),
        (lambda: update_yaml(CONFIG_PATH, multianimalbodyparts=["ear"]), "its body parts are ear"),
        (lambda: update_yaml(CONFIG_PATH, iteration="../x"), "`iteration` is '../x'"),
        (lambda: update_yaml(CONFIG_PATH, video_sets=["a.mp4"]), "write `video_sets` as"),
        (lambda: CONFIG_PATH.write_text("seed: 1"), "expected a DeepLabCut configuration"),
    ],
)
def test_invalid_project_is_not_modified(edit_project, message):
    write_video(Path("cage.mp4"), range(12))
    edit_project()
    old_files = read_files()
    assert message in suggest("cage.mp4", "--model=m", status=2).stderr
    assert read_files() == old_files
