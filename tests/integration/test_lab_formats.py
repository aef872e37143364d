"""The outputs for DeepLabCut, SLEAP and NWB, read back by the tools that use them."""

import os
from dataclasses import replace
from pathlib import Path

import cv2
import h5py
import numpy as np
import nwbinspector
import pandas as pd
import pynwb
import pytest
import sleap_io
from movement.io import load_poses
from PIL import Image

from tests.support.media import (
    create_exif,
    erase_middle,
    limit_file_size,
    read_tick,
    render_static_scene,
    render_tick,
    write_video,
)
from tests.support.predict import JOINTS, PERSON, SKELETON, read_csv, read_json, run_predict

EMPTY_TICKS = (0, 4, 9)  # frames without subjects


def get_people(tick):
    """Return two subjects that move right. The second appears in frame 2, and is listed first."""
    if tick in EMPTY_TICKS:
        return []
    people = [replace(PERSON, joints=JOINTS + np.array([tick, y])) for y in (200, 0)]
    return people if tick >= 2 else people[1:]


def find_two(pixels):
    return get_people(read_tick(pixels))


def find_one(pixels):
    return find_two(pixels)[-1:]


def get_expected_positions():
    """Return shape (time, space, keypoints, individuals), with the first pixel's centre at 0."""
    positions = np.full((10, 2, 3, 2), np.nan)
    for tick in range(10):
        for individual, person in enumerate(get_people(tick)[::-1]):
            positions[tick, ..., individual] = person.joints.T - 0.5
    return positions


def read_dlc_table(path):
    return pd.read_csv(path, header=[0, 1, 2], index_col=0)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A current directory that contains a.mp4, of 10 frames, and photo.png."""
    monkeypatch.chdir(tmp_path)
    write_video(Path("a.mp4"), range(10), render_static_scene, options={"crf": "0"})
    Image.new("RGB", (96, 64), (4, 4, 4)).save("photo.png")


def test_movement_reads_the_times_names_and_positions():
    run_predict("a.mp4", "-oo.dlc.csv", "-oo.slp", "-oo.json", "-oo.csv", find_people=find_two)
    for poses in (
        load_poses.from_dlc_file("o.dlc.csv", 25),
        load_poses.from_sleap_file("o.slp", 25),
    ):
        np.testing.assert_allclose(poses.position, get_expected_positions())
        np.testing.assert_allclose(poses.time, np.arange(10) / 25)
        np.testing.assert_allclose(poses.confidence[5, :, 1], PERSON.confidence)
        assert poses.keypoints.values.tolist() == ["head", "hip", "foot"]
        assert poses.individuals.values.tolist() == ["individual1", "individual2"]
    assert [item["track_id"] for item in read_json("o.json")["annotations"][:3]] == [1, 2, 1]
    assert [row["track"] for row in read_csv("o.csv")[:4]] == ["", "1", "2", "1"]
    labels = sleap_io.load_slp("o.slp")
    assert read_tick(labels[7].image) == 7
    assert labels.video.filename == str(Path("a.mp4").absolute())
    assert labels.skeleton.edge_names[0] == ("head", "hip")


def test_slp_has_the_datasets_that_sleap_io_writes():
    run_predict("a.mp4", "-o", "o.slp", find_people=find_two)
    sleap_io.save_slp(sleap_io.load_slp("o.slp"), "expected.slp")
    with h5py.File("o.slp") as file, h5py.File("expected.slp") as expected:
        assert set(file) == set(expected) - {"provenance_json"}  # added by loading
        for name in ("frames", "pred_points", "tracks_json"):
            np.testing.assert_array_equal(file[name], expected[name])


def test_single_subject_has_three_header_rows_and_pandas_keeps_an_empty_first_frame():
    run_predict("a.mp4", "-o", "o.dlc.csv", find_people=find_one)
    first_cells = [line.split(",")[0] for line in Path("o.dlc.csv").read_text().splitlines()]
    assert first_cells == ["scorer", "bodyparts", "coords", *map(str, range(10))]
    assert read_dlc_table("o.dlc.csv").index.tolist() == list(range(10))
    positions = load_poses.from_dlc_file("o.dlc.csv").position
    np.testing.assert_allclose(positions, get_expected_positions()[..., :1])


def test_nwb_has_one_subject_a_file_and_a_row_for_every_frame():
    run_predict("a.mp4", "-o", "o.nwb", find_people=find_two)
    for individual, name in enumerate(["o.nwb", "o.individual2.nwb"]):
        poses = load_poses.from_nwb_file(name).sel(keypoints=["head", "hip", "foot"])
        np.testing.assert_allclose(
            poses.position[..., 0], get_expected_positions()[..., individual]
        )
        np.testing.assert_allclose(poses.time, np.arange(10) / 25)
        np.testing.assert_allclose(poses.confidence[5, :, 0], PERSON.confidence)
        with pynwb.NWBHDF5IO(name) as io:
            nwb_file = io.read()
            assert nwb_file.subject.subject_id == f"a-individual{individual + 1}"
            interfaces = nwb_file.processing["behavior"].data_interfaces
            assert set(interfaces) == {"PoseEstimation", "Skeletons"}
    assert pynwb.validate(path="o.nwb") == []
    threshold = nwbinspector.Importance.BEST_PRACTICE_VIOLATION
    messages = nwbinspector.inspect_nwbfile("o.nwb", skip_validate=True)
    assert [message for message in messages if message.importance.value >= threshold.value] == []


def test_nwb_track_files_of_an_earlier_run_are_removed_unless_edited():
    run_predict("a.mp4", "-o", "o.nwb", find_people=find_two)
    run_predict("a.mp4", "-o", "o.nwb", find_people=lambda pixels: [])
    assert not Path("o.individual2.nwb").exists()
    assert load_poses.from_nwb_file("o.nwb").position.isnull().all()
    Path("o.individual2.nwb").write_text("the user's own file")
    assert "o.individual2.nwb: not written" in run_predict("a.mp4", "-oo.nwb", status=2).stderr


def test_dropped_frames_are_reported_and_nwb_keeps_their_times():
    ticks = [0, 1, 2, 30, 31]
    write_video(Path("a.mp4"), ticks, render_static_scene)
    result = run_predict("a.mp4", "-o", "o.nwb", "-o", "o.dlc.csv")
    assert "a.mp4 has dropped frames" in result.stderr
    assert len(read_dlc_table("o.dlc.csv")) == len(ticks)
    with pynwb.NWBHDF5IO("o.nwb") as io:
        series = io.read().processing["behavior"]["PoseEstimation"]["hip"]
        np.testing.assert_allclose(series.timestamps[:], np.array(ticks) / 25)
    assert "dropped" not in run_predict("a.mp4", "-o", "o.csv").stderr


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.ts"])
def test_damaged_frames_have_empty_rows(name):
    erase_middle(write_video(Path(name), options={"g": "1"}))
    result = run_predict(
        name,
        "--subjects=1",
        "-oo.dlc.csv",
        "-oo.nwb",
        "-oo.slp",
        status=1,
        find_people=lambda pixels: [replace(PERSON, joints=JOINTS + read_tick(pixels))],
    )
    assert "dropped" not in result.stderr
    head_x = read_dlc_table("o.dlc.csv").to_numpy()[:, 0]
    is_readable = ~np.isnan(head_x)
    assert 35 < is_readable.sum() < len(head_x) == 50
    np.testing.assert_allclose(head_x[is_readable], 39.5 + np.flatnonzero(is_readable))
    nwb_positions = load_poses.from_nwb_file("o.nwb").position
    np.testing.assert_allclose(nwb_positions.sel(keypoints="head", space="x")[:, 0], head_x)
    last_frame = sleap_io.load_slp("o.slp")[-1]
    assert last_frame.frame_idx == 49
    errors = [np.abs(render_tick(tick) - last_frame.image.astype(int)).sum() for tick in range(50)]
    assert np.argmin(errors) == 49


def render_marker(tick=0):
    pixels = np.zeros((63, 95, 3), np.uint8)
    pixels[8:16, 20 + tick : 28 + tick] = 255
    return pixels


def locate_marker(pixels):
    """Return the x and y of the white square's centre, with the first pixel's centre at 0."""
    return np.argwhere(pixels[..., 0] > 127).mean(axis=0)[::-1]


def find_marker(pixels):
    return [replace(PERSON, joints=locate_marker(pixels) + 0.5 + JOINTS - JOINTS[0])]


@pytest.mark.parametrize(
    ("name", "options", "needs_proxy"),
    [
        ("b.mp4", {"sample_aspect_ratio": "4/3"}, False),
        ("b.mp4", {"rotation": 90}, False),
        ("b.mp4", {"rotation": -90, "sample_aspect_ratio": "8/9"}, False),
        ("b.mp4", {"rotation": 90, "is_mirrored": True}, True),
        ("b.flv", {"sample_aspect_ratio": "4/3"}, True),
        ("b.webm", {"codec": "libvpx-vp9"}, True),
    ],
)
def test_video_coordinates_match_the_frames_that_the_tools_decode(name, options, needs_proxy):
    write_video(Path(name), range(3), lambda tick: render_marker(4 * tick), **options)
    run_predict(name, "--subjects=1", "-oo.slp", "-oo.dlc.csv", "-oo.nwb", find_people=find_marker)
    assert Path("o.slp.media").exists() == needs_proxy
    for frame in sleap_io.load_slp("o.slp"):
        head = frame.instances[0].numpy()[0]
        np.testing.assert_allclose(head, locate_marker(frame.image), atol=0.6)
    expected = locate_marker(cv2.VideoCapture(name).read()[1])
    np.testing.assert_allclose(read_dlc_table("o.dlc.csv").to_numpy()[0, :2], expected, atol=0.6)
    with h5py.File("o.nwb") as file:
        head = file["processing/behavior/PoseEstimation/head/data"][0]
    np.testing.assert_allclose(head, expected, atol=0.6)


@pytest.mark.parametrize(
    ("name", "page_count"),
    [
        ("b.jpg", 1),
        ("b.tif", 1),
        ("b.webp", 1),
        (os.fsdecode(b"b\xe4r.png"), 1),
        ("b.tif", 3),
        ("b.png", 3),
        ("b.gif", 3),
    ],
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_image_coordinates_match_the_frames_that_sleap_io_decodes(name, page_count, orientation):
    first, *others = (Image.fromarray(render_marker(4 * page)) for page in range(page_count))
    options = {"save_all": True, "append_images": others} if others else {}
    first.save(name, exif=create_exif(orientation), **options)
    run_predict(name, "--subjects=1", "-o", "o.slp", find_people=find_marker)
    labels = sleap_io.load_slp("o.slp")
    assert len(labels) == page_count
    for frame in labels:
        head = frame.instances[0].numpy()[0]
        np.testing.assert_allclose(head, locate_marker(frame.image), atol=0.6)


def test_proxy_of_another_video_is_not_replaced():
    for frame_count in (2, 3, 3):
        write_video(Path("cam.ts"), range(frame_count))
        run_predict("cam.ts", "-o", "o.slp")
    assert {path.name for path in Path("o.slp.media").iterdir()} == {"cam.ts.mp4", "cam.ts-2.mp4"}
    assert sleap_io.load_slp("o.slp").video.shape[0] == 3


@pytest.mark.parametrize("edges", [(("foot", "hip"), ("head", "hip"), ("foot", "head")), ()])
def test_outputs_keep_the_category_and_skeleton_of_the_labels(edges):
    skeleton = replace(
        SKELETON,
        category="mouse",
        mirror_pairs=(("head", "foot"),),
        label_edges=edges,
        label_symmetries=(),
    )
    result = run_predict("a.mp4", "-oo.slp", "-oo.json", "-oo.nwb", skeleton=skeleton)
    assert "people" not in result.stderr
    indices = [[skeleton.joint_names.index(name) for name in edge] for edge in edges]
    (category,) = read_json("o.json")["categories"]
    assert category["name"] == "mouse"
    assert category["skeleton"] == [[start + 1, end + 1] for start, end in indices]
    sleap_skeleton = sleap_io.load_slp("o.slp").skeleton
    assert sleap_skeleton.edge_names == list(edges)
    assert sleap_skeleton.symmetries == []
    with h5py.File("o.nwb") as file:
        assert file["processing/behavior/Skeletons/mouse/edges"][:].tolist() == indices


def test_each_video_has_its_own_tracks_and_where_needed_its_own_file():
    Path("day 2").mkdir()
    write_video(Path("day 2/a.mp4"), range(5, 8), render_static_scene)
    run_predict(".", "-o", "out/o.dlc.csv", "-o", "out/o.slp", find_people=find_two)
    paths = [path for path in Path("out").rglob("*o.*") if path.suffix != ".json"]
    names = {path.relative_to("out").as_posix() for path in paths}
    assert names == {"a.o.dlc.csv", "day 2/a.o.dlc.csv", "o.dlc.csv", "o.slp"}
    expected = get_expected_positions()
    np.testing.assert_allclose(load_poses.from_dlc_file("out/a.o.dlc.csv").position, expected)
    second_positions = load_poses.from_dlc_file("out/day 2/a.o.dlc.csv").position
    np.testing.assert_allclose(second_positions, expected[5:8, ..., ::-1])
    assert Path("out/o.dlc.csv").read_text().splitlines()[-1].startswith("photo.png,")
    labels = sleap_io.load_slp("out/o.slp")
    assert [len(labels.find(video)) for video in labels.videos] == [10, 3, 1]
    assert len(labels.tracks) == 4
    assert labels[-1].image.shape == (64, 96, 3)


def test_outputs_are_replaced_until_one_number_is_corrected():
    arguments = ["a.mp4", "-o", "o.slp", "-o", "o.nwb", "-o", "o.dlc.csv"]
    run_predict(*arguments, "--subjects=1")
    run_predict(*arguments, "--subjects=1")
    sleap_io.save_slp(sleap_io.load_slp("o.slp"), "o.slp")
    with h5py.File("o.nwb", "r+") as file:
        file["processing/behavior/PoseEstimation/head/data"][0, 0] = 1
    table = read_dlc_table("o.dlc.csv")
    table.iloc[0, 0] = 1
    table.to_csv("o.dlc.csv")
    assert "o.slp, o.nwb, o.dlc.csv: not written by" in run_predict(*arguments, status=2).stderr


def test_image_is_refused_by_nwb_and_by_no_other_output():
    assert "has no frame times" in run_predict("photo.png", "-o", "p.nwb", status=2).stderr
    run_predict("a.mp4", "photo.png", "--subjects=1", "-o", "p.nwb", "-o", "p.csv", status=1)
    assert [path.name for path in Path().glob("*.nwb")] == ["a.p.nwb"]
    assert len(read_csv("p.csv")) == 11


def test_track_limit_discards_only_the_dense_outputs(monkeypatch):
    monkeypatch.setattr("lcapose.io.predictions.base.MAX_DENSE_TRACKS", 1)
    arguments = ["a.mp4", "-o", "o.dlc.csv", "-o", "o.nwb"]
    assert "there are 2 tracks" in run_predict(*arguments, find_people=find_two, status=2).stderr
    run_predict(*arguments, "-o", "o.json", find_people=find_two, status=1)
    assert [path.name for path in Path().glob("*o.*") if path.name != "photo.png"] == ["o.json"]
    assert len(read_json("o.json")["images"]) == 10
    run_predict("a.mp4", "-o", "o.dlc.csv", "--subjects=2", find_people=find_two)


@pytest.mark.parametrize("name", ["o.slp", "o.nwb"])
def test_full_disk_discards_only_that_output(name):
    arguments = ["a.mp4", "--subjects=1", "-o", name]
    run_predict(*arguments)
    size = Path(name).stat().st_size
    Path(name).unlink()
    for max_size in (5000, size // 2, size - 5000, size - 200, size - 1):
        with limit_file_size(max_size):
            result = run_predict(*arguments, "-o", "o.csv", status=1)
        assert f"{name} was not written" in result.stderr
        assert set(os.listdir()) == {"a.mp4", "photo.png", "o.csv", ".lcapose"}


def test_tables_span_several_batches(monkeypatch):
    monkeypatch.setattr("lcapose.io.predictions.hdf5.BATCH_SIZE", 3)
    run_predict("a.mp4", "-o", "o.slp", "-o", "o.nwb", find_people=find_two)
    expected = get_expected_positions()
    np.testing.assert_allclose(load_poses.from_sleap_file("o.slp").position, expected)
    with h5py.File("o.individual2.nwb") as file:
        hip = file["processing/behavior/PoseEstimation/hip/data"][:]
    np.testing.assert_allclose(hip, expected[:, :, 1, 1])
