"""DeepLabCut and Lightning Pose projects, and the table format that they share."""

import pickle
import shutil
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lcapose import InputError
from lcapose.evaluation.label_files import score_files
from lcapose.io.labels.loading import load_ground_truth, load_predictions
from tests.support.labels import (
    DLC_TABLE,
    HEIGHT,
    JOINT_NAMES,
    POSES,
    WIDTH,
    create_table,
    load_project,
    replace_first,
    update_yaml,
    write_coco_project,
    write_deeplabcut,
    write_deeplabcut_hdf5,
    write_images,
    write_video,
)

SPREADSHEET_VARIANTS = {
    "decomposed-umlauts": lambda text: text.replace("ö", "o\u0308"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order-mark": lambda text: "\ufeff" + text,
    "decimal-commas": lambda text: text.replace(",", ";").replace(".", ",").replace(",png", ".png"),
    "tabs": lambda text: text.replace(",", "\t"),
    "title-and-padding": lambda text: "sep=,\nMy mice\n\n" + text.replace("\n", ",,\n") + ",,,\n",
}


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "project"


def add_coordinate(table, name, value):
    """Return `table` with a third column `name` for each keypoint."""
    keypoints = dict.fromkeys(column[:-1] for column in table.columns)
    columns = [(*keypoint, axis) for keypoint in keypoints for axis in ("x", "y", name)]
    columns = pd.MultiIndex.from_tuples(columns, names=table.columns.names)
    return table.reindex(columns=columns, fill_value=value)


def add_video_directory(directory, name, *, first_index=10, suffix=""):
    """Add `labeled-data/name` with other images, whose stems end in `suffix`."""
    for path in write_images(directory / "labeled-data" / name, first_index):
        path.rename(path.with_stem(path.stem + suffix))
    table = create_table(lambda file: ("labeled-data", name, file.replace(".", f"{suffix}.")))
    table.to_csv(directory / "labeled-data" / name / "CollectedData_me.csv")


def list_directory_names(project):
    return sorted({image.file.split("/")[1] for image in project.images})


@pytest.mark.parametrize("variant", SPREADSHEET_VARIANTS)
def test_table_saved_by_a_spreadsheet(directory, variant):
    table_path = write_deeplabcut(directory) / DLC_TABLE
    table_path.write_bytes(SPREADSHEET_VARIANTS[variant](table_path.read_text()).encode())
    project = load_project(table_path)
    assert project.source.skeleton.joint_names == tuple(JOINT_NAMES)
    np.testing.assert_allclose(project.poses, POSES)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_table_saved_in_a_windows_encoding(directory, encoding):
    table_path = write_deeplabcut(directory) / DLC_TABLE
    table_path.write_bytes(table_path.read_text().encode(encoding))
    project = load_project(directory)
    assert project.source.skeleton.joint_names == tuple(JOINT_NAMES)
    np.testing.assert_allclose(project.poses, POSES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("img001.png,", "img001.png,x", "line 6: 'x"),
        ("img001", "img002", r"'img002\.png' is used twice, with different labels"),
        ("img003", "missing", r"missing\.png: no such file"),
        (",y,", ",x,", "'snout' has 2 x and 0 y columns"),
        ("bodyparts", "parts", "lacks DeepLabCut's header"),
    ],
)
def test_invalid_table_is_rejected(directory, old, new, message):
    replace_first(write_deeplabcut(directory) / DLC_TABLE, old, new)
    with pytest.raises(InputError, match=message):
        load_project(directory)


def test_configured_scorer_selects_the_table(directory):
    write_deeplabcut(directory)
    (directory / DLC_TABLE).with_name("CollectedData_another.csv").write_text("not read")
    np.testing.assert_allclose(load_project(directory).poses, POSES)
    (directory / "config.yaml").unlink()
    with pytest.raises(InputError, match=r"CollectedData_another\.csv, CollectedData_me\.csv"):
        load_project(directory)


def test_hdf5_table_cannot_execute_code(directory):
    marker_path = directory / "executed"

    class Payload:
        def __reduce__(self):
            return open, (str(marker_path), "w")

    table = create_table(lambda name: f"labeled-data/cage/{name}")
    write_deeplabcut_hdf5(directory, table, layout="table")
    with h5py.File((directory / DLC_TABLE).with_suffix(".h5"), "r+") as file:
        payload = np.bytes_(pickle.dumps(Payload(), protocol=0))
        file["df_with_missing/table"].attrs["values_block_0_kind"] = payload
    with pytest.raises(InputError, match="not a readable table"):
        load_project(directory)
    assert not marker_path.exists()


@pytest.mark.parametrize("key", ["bodyparts", "multianimalbodyparts"])
def test_config_selects_and_orders_body_parts(directory, key):
    keys = {"bodyparts": "MULTI!", key: ["base", "öra_left", "snout"]}
    update_yaml(write_deeplabcut(directory) / "config.yaml", **keys)
    project = load_project(directory)
    assert project.source.skeleton.joint_names == ("base", "öra_left", "snout")
    np.testing.assert_allclose(project.poses, POSES[:, :, [3, 1, 0]])
    assert "öra_right, which config.yaml does not list" in project.warnings[0]


def test_body_part_renamed_in_the_table_keeps_its_labels(directory):
    write_deeplabcut(directory, create_table().rename(columns={"base": "尾巴"}))
    update_yaml(directory / "config.yaml", bodyparts=JOINT_NAMES)
    project = load_project(directory)
    assert project.source.skeleton.joint_names == (*JOINT_NAMES[:3], "尾巴")
    assert "'尾巴' where config.yaml has 'base'" in project.warnings[0]


def test_body_parts_that_resemble_yaml_scalars_stay_text(directory):
    write_deeplabcut(directory, create_table().rename(columns={"snout": "no", "base": "01"}))
    (directory / "config.yaml").write_text("bodyparts: [01, no]\n")
    assert load_project(directory).source.skeleton.joint_names == ("01", "no")


def test_unique_body_parts_are_skipped(directory):
    table = create_table()
    table["me", "single", "corner", "x"] = 7.0
    table["me", "single", "corner", "y"] = 9.0
    project = load_project(write_deeplabcut(directory, table))
    np.testing.assert_allclose(project.poses, POSES)
    assert "unique body parts corner" in project.warnings[0]


def test_points_outside_the_image_are_not_labels(directory):
    poses = POSES.copy()
    poses[2, 0, 0] = (-30, 20)
    poses[3, 1, 1] = (WIDTH + 1, 20)
    poses[4, 0, 3] = (20, HEIGHT + 1)
    project = load_project(write_deeplabcut(directory, create_table(poses=poses)))
    expected = np.where((poses == POSES).all(axis=3, keepdims=True), POSES, np.nan)
    np.testing.assert_allclose(project.poses, expected)
    assert "skipped 3 points that lie outside" in project.warnings[0]


def test_resized_images_are_rejected(directory):
    write_deeplabcut(directory, create_table(poses=POSES * 4))
    with pytest.raises(InputError, match="were the images resized"):
        load_project(directory)


def test_rows_without_keypoints_are_reported(directory):
    (warning,) = load_project(write_deeplabcut(directory)).warnings
    assert warning.endswith("skipped 1 image with no keypoints: img008.png")


@pytest.mark.parametrize("write_project", [write_deeplabcut, write_deeplabcut_hdf5])
def test_likelihood_columns_in_labels_are_ignored(directory, write_project):
    write_project(directory, add_coordinate(create_table(), "likelihood", 1))
    np.testing.assert_allclose(load_project(directory).poses, POSES)


def test_predictions_are_rejected_as_labels(directory):
    path = write_deeplabcut(directory) / "labeled-data/cage/machinelabels-iter0.csv"
    add_coordinate(create_table(), "likelihood", 0.5).to_csv(path)
    with pytest.raises(InputError, match="holds predictions"):
        load_project(path)


def test_bare_file_names_are_beside_their_table(directory):
    write_deeplabcut(directory, create_table(lambda name: name))
    Image.new("RGB", (WIDTH, HEIGHT)).save(directory / "img000.png")
    project = load_project(directory)
    assert project.images[0].file == "labeled-data/cage/img000.png"
    np.testing.assert_allclose(project.poses, POSES)


def test_identical_and_empty_duplicate_rows_count_once(directory):
    table = create_table(lambda name: f"labeled-data/cage/{name}")
    windows_rows = create_table(lambda name: f"labeled-data\\cage\\{name}")
    write_deeplabcut(directory, pd.concat([table[:2] * np.nan, table, windows_rows[:3]]))
    np.testing.assert_allclose(load_project(directory).poses, POSES)


@pytest.mark.parametrize(
    ("video_names", "expected"),
    [
        (["cage"], ["cage"]),
        (["cage", "arena"], ["arena", "cage"]),
        (["cage_cropped"], ["cage"]),
        (["cage", "cage_cropped"], ["cage"]),
        (["unlabeled"], ["arena", "cage"]),
    ],
)
def test_video_sets_select_the_directories(directory, video_names, expected):
    write_deeplabcut(directory)
    add_video_directory(directory, "arena")
    add_video_directory(directory, "cage_cropped", first_index=20, suffix="c0")
    video_sets = {f"D:\\videos\\{name}.avi": {"crop": "0, 96, 0, 64"} for name in video_names}
    update_yaml(directory / "config.yaml", video_sets=video_sets)
    project = load_project(directory)
    assert list_directory_names(project) == expected
    assert "cage_cropped" in project.warnings[0]


def test_crops_of_one_frame_stay_in_one_split(directory):
    write_deeplabcut(directory)
    add_video_directory(directory, "cage_cropped")
    update_yaml(directory / "config.yaml", video_sets={"cage.avi": {}, "cage_cropped.avi": {}})
    project = load_project(directory)
    assert list_directory_names(project) == ["cage", "cage_cropped"]
    train_names = {image.file.split("/")[2] for image in project.source.train}
    test_names = {image.file.split("/")[2] for image in project.source.test}
    assert test_names
    assert not train_names & test_names


def test_frames_of_a_video_with_non_square_pixels_are_resampled(directory, tmp_path):
    write_deeplabcut(directory)
    write_video(directory / "videos/cage.mp4", range(2), aspect_ratio=1.5)
    project = load_project(directory)
    assert project.read_pixels()[0].shape == (HEIGHT, 144, 3)
    np.testing.assert_allclose(project.poses, POSES * (1.5, 1))

    truth = load_ground_truth(directory)
    predictions = load_predictions(write_coco_project(tmp_path / "on the images"), truth)
    assert score_files(truth, predictions)["pixel_error"]["mean"] == 0


def test_reading_is_linear_in_the_individuals(tmp_path):
    def count_calls(individual_count):
        columns = pd.MultiIndex.from_product(
            [["me"], range(individual_count), JOINT_NAMES, ["x", "y"]],
            names=["scorer", "individuals", "bodyparts", "coords"],
        )
        path = tmp_path / f"CollectedData_{individual_count}.csv"
        pd.DataFrame(5.0, ["a.png", "b.png"], columns).to_csv(path)
        events = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            labels = load_ground_truth(path)
        finally:
            sys.setprofile(None)
        assert len(labels.images[0].instances) == individual_count
        return len(events)

    count_calls(1)  # imports
    assert count_calls(250) < 5.5 * count_calls(50)


# Lightning Pose


def test_only_visible_points_are_labels(directory):
    write_images(directory / "labeled-data")
    table = add_coordinate(create_table(lambda name: f"labeled-data/{name}"), "visible", 2)
    table.loc["labeled-data/img002.png", ("me", "a", "snout", "visible")] = 0
    table.loc["labeled-data/img003.png", ("me", "b", "base", "visible")] = 1
    table.to_csv(directory / "CollectedData.csv")
    expected = POSES.copy()
    expected[2, 0, 0] = np.nan
    expected[3, 1, 3] = np.nan
    np.testing.assert_allclose(load_project(directory).poses, expected)


def write_multiview_project(directory, table_name):
    for first_index, view in [(0, "top"), (10, "side")]:
        write_images(directory / f"labeled-data/day_{view}", first_index)
        table = create_table(lambda name, view=view: f"labeled-data/day_{view}/{name}")
        table.to_csv(directory / table_name.format(view))


@pytest.mark.parametrize(
    ("table_name", "config", "labels_name"),
    [
        ("CollectedData_{}.csv", "", "."),
        ("CollectedData_{}.csv", "view_names: [top, side]", "project.yaml"),
        ("{}.csv", "view_names: [top, side]", "."),
        ("labels-{}.csv", "data: {csv_file: [labels-top.csv, labels-side.csv]}", "."),
    ],
)
def test_all_views_train_and_an_instant_stays_in_one_split(
    directory, table_name, config, labels_name
):
    write_multiview_project(directory, table_name)
    (directory / "project.yaml").write_text(config)
    project = load_project(directory / labels_name)
    np.testing.assert_allclose(project.poses, np.concatenate([POSES, POSES]))
    test_names = [image.file.split("/")[2] for image in project.source.test]
    assert test_names
    assert all(test_names.count(name) == 2 for name in test_names)


def test_out_of_distribution_tables_do_not_train(directory):
    write_multiview_project(directory, "CollectedData_{}.csv")
    shutil.move(directory / "CollectedData_side.csv", directory / "CollectedData_top_new.csv")
    project = load_project(directory)
    assert list_directory_names(project) == ["day_top"]
    assert "CollectedData_top_new.csv" in project.warnings[0]


def test_views_with_different_keypoints_are_rejected(directory):
    write_multiview_project(directory, "CollectedData_{}.csv")
    replace_first(directory / "CollectedData_side.csv", "snout,snout", "nose,nose")
    with pytest.raises(InputError, match="have different keypoints"):
        load_project(directory)
