"""Decoding videos: frame indices, times, damage and display geometry."""

import socket

import av
import cv2
import numpy as np
import pytest

from lcapose.errors import InputError
from lcapose.io.frame_timing import FrameRateMonitor
from lcapose.io.frames import Frame, read_frames, read_transform
from tests.support.media import TEST_CARD, erase_middle, read_tick, sample_corners, write_video

OPTIONS_BY_NAME = {
    "a.mp4": {},
    "a.mkv": {"audio_codec": "flac"},
    "a.MTS": {"audio_codec": "ac3"},
    "a.avi": {"codec": "mjpeg", "audio_codec": "mp2"},
    "b-frames.avi": {"options": {"x264-params": "b-adapt=0"}, "audio_codec": "mp2"},
    "a.flv": {},
    "a.mj2": {"codec": "jpeg2000"},
    "a.wmv": {"codec": "wmv2", "options": {"qmax": "2"}, "audio_codec": "mp2"},
}


def decode_video(path):
    """Return the readable frames and the error messages."""
    results = list(read_frames(path))
    errors = [str(result) for result in results if isinstance(result, InputError)]
    return [result for result in results if isinstance(result, Frame)], errors


@pytest.mark.parametrize("name", OPTIONS_BY_NAME)
def test_long_audio_is_not_damage_but_truncation_is(tmp_path, name):
    frames, errors = decode_video(
        path := write_video(tmp_path / name, audio_seconds=4, **OPTIONS_BY_NAME[name])
    )
    assert not errors
    assert (
        [frame.index for frame in frames]
        == [read_tick(frame.read_pixels()) for frame in frames]
        == list(range(50))
    )
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 25, abs=1e-3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    frames, errors = decode_video(path)
    assert 3 < len(frames) < 50
    assert errors
    assert all(name in error for error in errors)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_variable_rate_frames_have_their_own_times(tmp_path, name):
    ticks = [0, 1, 2, 9, 10, 30, 55]
    codec = "mjpeg" if name == "a.avi" else "libx264"
    frames, errors = decode_video(write_video(tmp_path / name, ticks, codec=codec))
    assert not errors
    assert [frame.index for frame in frames] == list(range(len(ticks)))
    assert [frame.time * 25 for frame in frames] == pytest.approx(ticks)


def test_times_start_at_0_and_always_increase(tmp_path):
    path = write_video(tmp_path / "late.ts", range(250, 300))
    assert [frame.time * 25 for frame in decode_video(path)[0]] == pytest.approx(range(50))
    path.write_bytes(path.read_bytes() * 2)
    assert [frame.time * 25 for frame in decode_video(path)[0]][:45] == pytest.approx(range(45))
    assert decode_video(path)[0][-1].time * 25 == pytest.approx(99)
    raw_path = write_video(tmp_path / "a.h264", range(5))
    assert [frame.time * 25 for frame in decode_video(raw_path)[0]] == pytest.approx(range(5))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_frames_after_damage_keep_their_indices_and_times(tmp_path, name):
    path = write_video(tmp_path / name, options={"g": "1"})
    erase_middle(path)
    frames, errors = decode_video(path)
    ticks = [read_tick(frame.pixels) for frame in frames]
    assert any("unreadable" in error for error in errors)
    assert 35 < len(frames) < 50
    assert ticks[-1] == 49
    assert [round(frame.time * 25) for frame in frames] == ticks
    assert [frame.index for frame in frames] == ticks


@pytest.mark.parametrize("lost_packet_count", [200, 201, 208, 333])
def test_lost_transport_packets_do_not_shift_indices(tmp_path, lost_packet_count):
    path = write_video(tmp_path / "a.ts", options={"g": "5", "bf": "0"})
    content = path.read_bytes()
    start = len(content) // 188 // 3 * 188
    path.write_bytes(content[:start] + content[start + 188 * lost_packet_count :])
    frames, errors = decode_video(path)
    assert errors
    assert frames[-1].index == 49
    assert [frame.index for frame in frames] == [round(frame.time * 25) for frame in frames]


@pytest.mark.parametrize(
    ("ticks", "is_irregular"), [(range(9), False), ([0, 1, 2, 4, 5], True), ([0, 30, 31], True)]
)
def test_dropped_frames_are_detected(tmp_path, ticks, is_irregular):
    monitor = FrameRateMonitor()
    for frame in read_frames(write_video(tmp_path / "a.mkv", ticks)):
        monitor.add(frame)
    assert bool(monitor.describe_irregular_files()) == is_irregular


@pytest.mark.parametrize("sample_aspect_ratio", [1, 2])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_frames_are_displayed_and_the_transform_starts_from_opencv(
    tmp_path, rotation, is_mirrored, sample_aspect_ratio
):
    path = write_video(
        tmp_path / "a.mp4",
        range(2),
        lambda tick: TEST_CARD,
        rotation=rotation,
        is_mirrored=is_mirrored,
        sample_aspect_ratio=sample_aspect_ratio,
    )
    expected = np.rot90(TEST_CARD.repeat(sample_aspect_ratio, axis=1), rotation // 90)
    if is_mirrored:
        expected = expected[:, ::-1]
    stored = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    transform = read_transform(path)
    assert transform.stored_size == stored.shape[1::-1]
    for pixels in (decode_video(path)[0][1].pixels, transform.to_display_pixels(stored)):
        assert pixels.shape == expected.shape
        np.testing.assert_allclose(sample_corners(pixels), sample_corners(expected), atol=8)


def write_tagged_video(path, planes, color_options):
    """Write one lossless frame of (3, height, width) `planes`, with x264's `color_options`."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"qp": "0", "x264-params": color_options})
        stream.codec_context.height, stream.codec_context.width = planes.shape[1:]
        stream.codec_context.pix_fmt = "yuv444p"
        file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")))
        file.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("is_full_range", [False, True])
def test_ycgco_video_has_its_true_colors(tmp_path, is_full_range):
    red, green, blue = TEST_CARD.transpose(2, 0, 1) * (1 if is_full_range else 219 / 255)
    red, blue = red.astype(float), blue.astype(float)
    luma = green / 2 + (red + blue) / 4 + (0 if is_full_range else 16)
    planes = np.stack([luma, 128 + green / 2 - (red + blue) / 4, 128 + (red - blue) / 2])
    options = f"colormatrix=YCgCo:fullrange={'on' if is_full_range else 'off'}"
    path = write_tagged_video(tmp_path / "a.mp4", planes.round().clip(0, 255).astype("u1"), options)
    (frame,) = read_frames(path)
    np.testing.assert_allclose(sample_corners(frame.pixels), sample_corners(TEST_CARD), atol=3)


@pytest.mark.parametrize("options", ["colorprim=film:transfer=log100", "transfer=smpte2084"])
def test_unusual_primaries_and_transfer_functions_are_decoded(tmp_path, options):
    path = write_tagged_video(tmp_path / "a.mp4", np.full((3, 16, 16), 128, "u1"), options)
    (frame,) = read_frames(path)
    np.testing.assert_allclose(frame.pixels, 130, atol=2)


def test_unsupported_color_matrix_is_an_error_that_names_the_file(tmp_path):
    path = write_tagged_video(tmp_path / "a.mp4", np.zeros((3, 16, 16), "u1"), "colormatrix=ICtCp")
    frames, (error,) = decode_video(path)
    assert not frames
    assert "a.mp4: cannot convert" in error


def test_latin_1_metadata_is_ignored(tmp_path):
    path = write_video(tmp_path / "a.avi", range(3), codec="mjpeg")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Bär!".encode("latin-1")))
    frames, errors = decode_video(path)
    assert not errors
    assert len(frames) == 3


def test_a_playlist_opens_no_network_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlists = (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n",
            f"ffconcat version 1.0\nfile {address}\n",
        )
        for playlist in playlists:
            (tmp_path / "a.mp4").write_text(playlist)
            frames, (error,) = decode_video(tmp_path / "a.mp4")
            assert not frames
            assert "not a readable video" in error
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_name_is_never_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_video(tmp_path / "concat:мой %d.mp4", range(2))
    assert len(decode_video(path.relative_to(tmp_path))[0]) == 2
