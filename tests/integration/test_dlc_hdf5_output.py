"""`--output NAME.dlc.h5`, read by pandas with PyTables and by movement."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from movement.io import load_poses

from lcapose.io.dlc_table import Column, write_hdf5_table
from lcapose.io.predictions.formats import format_video_file_name
from tests.support.labels import write_images, write_video
from tests.support.predict import JOINTS, run_predict


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("subject_count", [1, 2])
def test_table_of_a_video_equals_the_csv(subject_count):
    write_video(Path("a.mp4"), range(5))
    run_predict("a.mp4", f"--subjects={subject_count}", "-oa.dlc.h5", "-oa.dlc.csv")
    expected = pd.read_csv("a.dlc.csv", header=list(range(2 + subject_count)), index_col=0)
    table = pd.read_hdf("a.dlc.h5", "df_with_missing")
    pd.testing.assert_frame_equal(table, expected)
    assert table.index.tolist() == list(range(5))
    positions = load_poses.from_dlc_file("a.dlc.h5").position
    np.testing.assert_allclose(positions[4, ..., 0].T, JOINTS - 0.5)


def test_rows_of_single_images_are_named_by_their_paths():
    image_paths = write_images(Path("Mäuse"))
    run_predict("Mäuse", "-oa.dlc.h5")
    assert pd.read_hdf("a.dlc.h5").index.tolist() == list(map(str, image_paths))


@pytest.mark.parametrize(("row_count", "body_part_count"), [(2500, 1), (1, 6000)])
def test_long_and_wide_tables_are_complete(row_count, body_part_count):
    columns = [Column("me", "", f"öra{index}", "x") for index in range(body_part_count)]
    values = np.random.default_rng(0).random((row_count, body_part_count))
    write_hdf5_table(Path("a.h5"), columns, (((index,), row) for index, row in enumerate(values)))
    table = pd.read_hdf("a.h5")
    np.testing.assert_array_equal(table, values)
    assert table.index.tolist() == list(range(row_count))
    assert table.columns[-1] == ("me", columns[-1].body_part, "x")


@pytest.mark.parametrize(
    ("video_name", "expected"),
    [("cage1", "cage1.poses.dlc.csv"), ("2024.01.05", "2024.01.05DLC_poses.dlc.csv")],
)
def test_file_name_starts_with_the_video_name_and_a_separator_of_simba(video_name, expected):
    assert format_video_file_name(video_name, "poses.dlc.csv") == expected
