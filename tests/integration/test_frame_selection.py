"""`--frames` and `--roi`: results refer to the whole video, in every output."""

from dataclasses import replace
from pathlib import Path

import av
import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io
from PIL import Image

from lcapose import InputError, PoseEstimator
from lcapose.io.frames import read_frames
from tests.support.media import write_video
from tests.support.predict import PERSON, FakeModel, read_csv, read_json, run_predict

VARIABLE_TICKS = [0, 1, 2, 5, 6, 7, 8, 12, 13, 14]
SERIES_PATH = "processing/behavior/PoseEstimation/head"


def render_spot(tick):
    """Return a 96x64 image with a white square that moves right, and that no crop here cuts."""
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[28:36, 36 + tick : 44 + tick] = 255
    return pixels


def find_spot(pixels):
    """Return a subject whose first joint is at the centre of the white square."""
    rows, columns = np.nonzero(pixels[..., 0] > 128)
    center = np.array([columns.mean(), rows.mean()]) + 0.5
    return [replace(PERSON, joints=center + np.array([(0, 0), (2, 2), (4, -2)]))]


def list_outputs(stem):
    return [f"-o{stem}.{suffix}" for suffix in ("csv", "json", "dlc.csv", "slp", "nwb")]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("ticks", "options", "roi"),
    [
        (range(10), {}, "20,10,60,44"),
        (VARIABLE_TICKS, {"rotation": 90, "sample_aspect_ratio": 2}, "10,40,44,120"),
    ],
)
def test_every_format_holds_that_part_of_the_whole_videos_results(ticks, options, roi):
    write_video(Path("a.mp4"), ticks, render_spot, options={"crf": "0", "g": "3"}, **options)
    run_predict("a.mp4", *list_outputs("all"), find_people=find_spot)
    run_predict("a.mp4", *list_outputs("part"), "--frames=4:8", "--roi", roi, find_people=find_spot)

    assert read_csv("part.csv") == read_csv("all.csv")[4:8]
    for key, field in (("images", "time"), ("images", "width"), ("annotations", "keypoints")):
        values = [record[field] for record in read_json("part.json")[key]]
        assert values == [record[field] for record in read_json("all.json")[key][4:8]]

    table, whole_table = (
        pd.read_csv(name, header=[0, 1, 2], index_col=0) for name in ("part.dlc.csv", "all.dlc.csv")
    )
    assert table[:4].isna().all(axis=None)
    assert table[4:].equals(whole_table[4:8])

    labels = sleap_io.load_slp("part.slp")
    assert [frame.frame_idx for frame in labels] == [4, 5, 6, 7]
    np.testing.assert_array_equal(labels.numpy()[4:8], sleap_io.load_slp("all.slp").numpy()[4:8])

    with h5py.File("part.nwb") as file, h5py.File("all.nwb") as whole_file:
        series = file[SERIES_PATH]
        np.testing.assert_array_equal(series["data"][4:], whole_file[SERIES_PATH]["data"][4:8])
        if ticks == VARIABLE_TICKS:
            np.testing.assert_allclose(series["timestamps"][4:] * 25, ticks[4:8])
            assert (np.diff(series["timestamps"]) > 0).all()
        else:
            assert series["starting_time"].attrs["rate"] == 25


def test_the_overlay_shows_the_whole_frames_of_the_range_with_their_audio():
    for name in ("a.mp4", "b.mp4"):
        write_video(Path(name), range(40), lambda tick: render_spot(0), audio_seconds=3)
    arguments = ["a.mp4", "b.mp4", "--frames=20:35", "--roi=20,20,60,40", "--draw=."]
    run_predict(*arguments, find_people=find_spot)
    for name in ("a.mp4.pose.mp4", "b.mp4.pose.mp4"):
        frames = list(read_frames(Path(name)))
        assert [frame.start_time + frame.time for frame in frames] == pytest.approx(
            np.arange(15) / 25
        )
        assert frames[0].pixels.shape == (64, 96, 3)
        assert frames[0].pixels[59, 50].min() > 150  # the outline of the region
        with av.open(name) as container:
            samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        assert len(samples) / 48_000 == pytest.approx(0.6, abs=0.06)
        assert np.argmax(samples > 0.2) / 48_000 == pytest.approx(0.2, abs=0.03)


def test_an_input_without_the_range_or_the_region_is_named_once_and_skipped():
    write_video(Path("a.mp4"), range(10), render_spot)
    write_video(Path("short.mp4"), range(3), render_spot)
    write_video(Path("small.mp4"), range(10), lambda tick: render_spot(tick)[:40])
    Image.fromarray(render_spot(0)).save("photo.png")
    arguments = [".", "--frames=5:", "--roi=20,10,60,44", "-oo.csv"]
    messages = run_predict(*arguments, find_people=find_spot, status=1).stderr
    assert "short.mp4: it ends before the frames 5:" in messages
    assert "photo.png: it ends before the frames 5:" in messages
    assert messages.count("must lie within its 96x40 displayed pixels") == 1
    rows = read_csv("o.csv")
    assert [(row["file"], int(row["frame"])) for row in rows] == [
        ("a.mp4", i) for i in range(5, 10)
    ]


def test_images_and_stacks_have_regions_and_ranges_too():
    pages = [Image.fromarray(render_spot(tick)) for tick in range(4)]
    pages[0].save("a.png")
    pages[0].save("b.tif", save_all=True, append_images=pages[1:])
    run_predict(".", "--frames=:2", "--roi=20,10,60,44", "-oo.csv", find_people=find_spot)
    rows = [(row["frame"], row["head_x"], row["head_y"]) for row in read_csv("o.csv")]
    assert rows == [("", "40.0", "32.0"), ("0", "40.0", "32.0"), ("1", "41.0", "32.0")]


def test_the_proxy_of_a_range_does_not_replace_that_of_the_whole_video():
    write_video(Path("a.ts"), range(10), render_spot)
    run_predict("a.ts", "-oo.slp", find_people=find_spot)
    run_predict("a.ts", "-oo.slp", "--frames=4:8", find_people=find_spot)
    assert {path.name for path in Path("o.slp.media").iterdir()} == {"a.ts.mp4", "a.ts.4-8.mp4"}
    frame = sleap_io.load_slp("o.slp")[0]
    assert frame.frame_idx == 4
    np.testing.assert_allclose(find_spot(frame.image)[0].joints[0], (44, 32), atol=0.3)


@pytest.mark.parametrize("frames", [(2, 4), range(2, 4), slice(2, 4), np.array([2, 4])])
def test_the_python_api_selects_from_a_file_and_from_arrays(frames):
    estimator = PoseEstimator(FakeModel(find_spot))
    path = write_video(Path("a.mp4"), range(6), render_spot, options={"crf": "0"})
    for video in (path, map(render_spot, range(6))):
        results = estimator.predict_video(video, fps=25, frames=frames, roi=(20, 10, 60, 44))
        values = [(poses.frame, poses.time, *poses[0].joints[0]) for poses in results]
        np.testing.assert_allclose(values, [(2, 0.08, 42, 32), (3, 0.12, 43, 32)])


@pytest.mark.parametrize(
    "options", [{"frames": 5}, {"frames": range(0, 4, 2)}, {"frames": (0.5, 2)}, {"roi": "abcd"}]
)
def test_the_python_api_refuses_invalid_values_at_once(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        PoseEstimator(FakeModel()).predict_video("a.mp4", **options)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--frames=100", "expected START:STOP"),
        ("--frames=-5:", "expected START:STOP"),
        ("--frames=5:5", "a higher stop, not 5:5"),
        ("--roi=0.1,0.1,0.5,0.5", "expected the four integers"),
        ("--roi=-1,0,50,50", "x and y of at least 0"),
        ("--roi=0,0,50,5", "at least 16 pixels, not 0,0,50,5"),
    ],
)
def test_invalid_values_are_usage_errors(option, message):
    assert message in run_predict("a.mp4", option, status=2).stderr
