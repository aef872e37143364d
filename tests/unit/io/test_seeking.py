"""Reading a range of frames gives exactly that part of the whole video."""

import av
import numpy as np
import pytest

from lcapose.errors import InputError
from lcapose.io.frames import Frame, read_frames
from lcapose.io.seeking import find_seek_point
from tests.support.media import erase_middle, render_tick, write_video

VARIABLE_TICKS = [tick + 3 * (tick // 7) for tick in range(40)]
OPEN_GOP = {"x264-params": "keyint=8:open-gop=1:b-adapt=0:bframes=3:scenecut=0"}
HEVC_OPTIONS = {"x265-params": "keyint=8:b-adapt=0:scenecut=0:log-level=none", "preset": "fast"}
SEEKABLE_VIDEOS = {
    "a.mp4": {"options": {"g": "8"}, "rotation": 90, "sample_aspect_ratio": 2},
    "open-gop.mkv": {"options": OPEN_GOP},
    "open-gop.ts": {"options": OPEN_GOP},
    "hevc.mp4": {"codec": "libx265", "options": HEVC_OPTIONS},
    "mjpeg.avi": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "8"}},
}
UNSEEKABLE_VIDEOS = {
    "b-frames.avi": {"options": OPEN_GOP},
    "refresh.mp4": {"options": {"x264-params": "keyint=8:intra-refresh=1:scenecut=0"}},
    "a.h264": {"options": {"g": "8"}},
    "a.wmv": {"codec": "wmv2"},
}


def render_pan(tick):
    return np.roll(render_tick(0), tick, axis=1)


def assert_ranges_equal_whole_video(path, starts=(1, 7, 8, 15, 17, 30, 38)):
    all_frames = [frame for frame in read_frames(path) if isinstance(frame, Frame)]
    for start in starts:
        indices = range(start, start + 3)
        frames = [frame for frame in read_frames(path, indices) if isinstance(frame, Frame)]
        expected_frames = [frame for frame in all_frames if frame.index in indices]
        assert [frame.index for frame in frames] == [frame.index for frame in expected_frames]
        for frame, expected in zip(frames, expected_frames, strict=True):
            assert frame.time == pytest.approx(expected.time)
            assert frame.transform == expected.transform
            np.testing.assert_array_equal(frame.pixels, expected.pixels)


@pytest.mark.parametrize("name", [*SEEKABLE_VIDEOS, *UNSEEKABLE_VIDEOS])
def test_a_range_has_the_indices_times_and_pixels_of_the_whole_video(tmp_path, name):
    options = (SEEKABLE_VIDEOS | UNSEEKABLE_VIDEOS)[name]
    path = write_video(tmp_path / name, VARIABLE_TICKS, render_pan, **options)
    assert_ranges_equal_whole_video(path)
    seek_point = find_seek_point(path, 30)
    if name in SEEKABLE_VIDEOS:
        assert 22 < seek_point.frame_index <= 30
    else:
        assert seek_point is None


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(-3, 40), render_pan, options={"g": "8"})
    with av.open(path) as container:
        assert any(packet.is_discard for packet in container.demux())
    assert find_seek_point(path, 30)
    assert_ranges_equal_whole_video(path)


def test_timestamps_that_restart_are_not_used_for_seeking(tmp_path):
    path = write_video(tmp_path / "a.ts", range(20), render_pan, options={"g": "8"})
    path.write_bytes(path.read_bytes() * 2)
    assert_ranges_equal_whole_video(path, starts=[30])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_only_damage_within_the_range_is_reported(tmp_path, name):
    path = write_video(tmp_path / name, options={"g": "1"})
    erase_middle(path)
    assert_ranges_equal_whole_video(path, starts=[10, 23, 26, 29, 40])
    for indices, is_damaged in ((range(10), False), (range(20, 35), True), (range(40, 45), False)):
        assert (
            any(isinstance(item, InputError) for item in read_frames(path, indices)) == is_damaged
        )
