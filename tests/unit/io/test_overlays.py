"""Writing overlays, and discovering the inputs among them."""

from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from lcapose.errors import InputError
from lcapose.io.discovery import discover_inputs
from lcapose.io.frames import read_frames
from lcapose.io.generated_files import GeneratedFileBatch
from lcapose.io.overlays import OverlayTarget, OverlayWriter, is_overlay
from tests.support.media import TEST_CARD, limit_file_size, sample_corners, write_video

SAMPLE_RATE = 48_000


def write_overlays(path, frame_count=None):
    """Write overlays without poses beside `path`, and return the error messages."""
    errors = []
    targets = {path: OverlayTarget(path, source_id="")}
    with GeneratedFileBatch() as batch:
        with closing(OverlayWriter(targets, batch, errors.append)) as writer:
            for frame in list(read_frames(path))[:frame_count]:
                writer.write(frame, frame.read_pixels()[..., ::-1])
            writer.finish(is_complete=frame_count is None)
        batch.commit()
    return errors


def read_audio(path):
    with av.open(path) as file:
        return np.concatenate([samples.to_ndarray()[0] for samples in file.decode(audio=0)])


@pytest.mark.parametrize(
    ("name", "audio_codec"), [("a.mov", "aac"), ("a.mkv", "pcm_s16le"), ("a.ts", "mp2")]
)
def test_video_keeps_its_times_colors_and_audio(tmp_path, name, audio_codec):
    ticks = [10, 11, 12, 20, 40, 59]
    path = write_video(
        tmp_path / name,
        ticks,
        lambda tick: TEST_CARD[1:, 1:].copy(),
        options={"bf": "0"},
        audio_seconds=3,
        audio_codec=audio_codec,
    )
    assert not write_overlays(path)
    overlay_path = tmp_path / f"{name}.pose.mp4"
    with av.open(overlay_path) as file:
        video = file.streams.video[0]
        codec = video.codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 94, 62)
        assert float(video.duration * video.time_base) == pytest.approx(2, abs=0.01)
    frames = list(read_frames(overlay_path))
    assert [10 + 25 * frame.time for frame in frames] == pytest.approx(ticks)
    np.testing.assert_allclose(
        sample_corners(frames[-1].pixels), sample_corners(TEST_CARD), atol=10
    )
    samples = read_audio(overlay_path)  # the first frame is 0.4 s into the original's audio
    assert len(samples) / SAMPLE_RATE == pytest.approx(2.6, abs=0.06)
    assert np.argmax(samples > 0.2) / SAMPLE_RATE == pytest.approx(0.6, abs=0.03)
    assert np.abs(np.fft.rfft(samples[SAMPLE_RATE : 2 * SAMPLE_RATE])).argmax() == 440


def test_audio_of_an_interrupted_overlay_ends_with_its_video(tmp_path):
    write_overlays(write_video(tmp_path / "a.mp4", audio_seconds=4), frame_count=25)
    samples = read_audio(tmp_path / "a.mp4.pose.mp4")
    assert len(samples) / SAMPLE_RATE == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", ["a.mp4", "a.png"])
def test_full_disk_is_reported_and_leaves_no_file(tmp_path, name):
    path = tmp_path / name
    if name == "a.mp4":
        write_video(path, range(20), audio_seconds=2)
    else:
        Image.fromarray(TEST_CARD).save(path)
    write_overlays(path)
    (overlay_path,) = tmp_path.glob("*.pose.*")
    size = overlay_path.stat().st_size
    overlay_path.unlink()
    for max_size in (0, size // 2, size - 1):
        with limit_file_size(max_size):
            (error,) = write_overlays(path)
        assert "File too large" in error
        assert list(tmp_path.iterdir()) == [path]


def test_stack_gets_an_overlay_for_each_page(tmp_path):
    pages = [Image.fromarray(TEST_CARD), Image.fromarray(TEST_CARD[::-1])]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    write_overlays(tmp_path / "a.tif")
    for index, page in enumerate(pages):
        path = tmp_path / f"a.tif.000{index}.pose.jpg"
        np.testing.assert_allclose(sample_corners(Image.open(path)), sample_corners(page), atol=4)
        assert is_overlay(path)


def test_directory_gives_its_media_and_accounts_for_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("in/nested", "in/.git", "in/.lcapose", "in/o.slp.media", "elsewhere"):
        Path(directory).mkdir(parents=True)
    images = ["in/a.png", "in/nested/b.JPG", "in/mine.png.pose.jpg", "in/yoga.pose.jpg"]
    ignored = ["in/._a.png", "in/.git/c.png", "in/o.slp.media/e.png", "elsewhere/d.png"]
    for name in images + ignored:
        Image.fromarray(TEST_CARD).save(name)
    videos = ["in/c.MTS", "in/dance.mov.pose.mp4"]
    for name in videos:
        write_video(Path(name), range(2))
    for name in images[:3] + videos[:1]:
        write_overlays(Path(name))
    Path("in/notes.txt").touch()
    Path("in/link").symlink_to("../elsewhere")
    listing = discover_inputs([Path("in"), Path("in/a.png")])
    assert list(map(str, listing.files)) == sorted(images + videos)
    assert listing.describe_skipped() == [
        "ignored 1 (duplicate path): in/a.png",
        "ignored 4 (earlier overlay): in/a.png.pose.jpg, in/c.MTS.pose.mp4, "
        "in/mine.png.pose.jpg.pose.jpg, ...",
        "ignored 1 (hidden directory): in/.git",
        "ignored 1 (hidden file): in/._a.png",
        "ignored 1 (link to a directory; name it to have it read): in/link",
        "ignored 1 (no image or video suffix): in/notes.txt",
        "ignored 1 (proxy media of a .slp): in/o.slp.media",
    ]
    assert list(discover_inputs([Path("in/link")]).files) == [Path("in/link/d.png")]
    Path("elsewhere/d.png").rename("elsewhere/d.cr2")
    with pytest.raises(InputError, match=r"no images or videos in this directory\n.*d\.cr2"):
        discover_inputs([Path("elsewhere")])
