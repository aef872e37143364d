"""Small images and videos with known content."""

import resource
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
from PIL import ExifTags, Image

FPS = 25

# A different colour in each quadrant, so that every rotation and reflection is distinguishable.
TEST_CARD = np.full((64, 96, 3), 255, np.uint8)
TEST_CARD[:32, :48] = (255, 0, 0)
TEST_CARD[:32, 48:] = (0, 255, 0)
TEST_CARD[32:, :48] = (0, 0, 255)


def sample_corners(pixels):
    """Return the (4, 3) colours near the corners of an image."""
    return np.asarray(pixels)[[8, 8, -8, -8], [8, -8, 8, -8]].astype(int)


def render_tick(tick):
    """Return a 96x64 noise image whose top left corner encodes `tick`, from 0 to 63."""
    pixels = np.random.default_rng(tick).integers(0, 256, (64, 96, 3), np.uint8)
    pixels[:32, :32] = 4 * tick % 256
    return pixels


def render_static_scene(tick):
    """Like `render_tick`, but with the same noise in each frame, so that there is no scene cut."""
    pixels = render_tick(0)
    pixels[:32, :32] = 4 * tick % 256
    return pixels


def read_tick(pixels):
    """Return the `tick` of an image from `render_tick`."""
    return round(pixels[8:24, 8:24].mean() / 4)


def create_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def write_video(
    path,
    ticks=range(50),
    render=render_tick,
    *,
    codec="libx264",
    options=None,
    audio_seconds=None,
    audio_codec="aac",
    sample_aspect_ratio=None,
    rotation=0,
    is_mirrored=False,
):
    """Write `render(tick)` at each of `ticks`, which count 1/25 s, and return `path`.

    The audio is a second of silence and then a 440 Hz tone. `rotation` is degrees anticlockwise.
    """
    is_mp4 = path.suffix.lower() in (".mp4", ".mov", ".mj2")
    container_options = {"movflags": "faststart"} if is_mp4 else {}
    container_format = "mov" if path.suffix == ".mj2" else None
    with av.open(
        f"file:{path}", "w", container_format, container_options=container_options
    ) as file:
        video = file.add_stream(codec, FPS, options or {})
        context = video.codec_context
        context.height, context.width = render(0).shape[:2]
        context.pix_fmt = "yuv444p" if context.height % 2 or context.width % 2 else "yuv420p"
        if codec == "mjpeg":
            context.pix_fmt = "yuvj420p"
        if sample_aspect_ratio:
            context.sample_aspect_ratio = Fraction(sample_aspect_ratio)
        if rotation or is_mirrored:
            video.set_display_rotation(rotation, hflip=is_mirrored)
        audio = file.add_stream(audio_codec, 44100, layout="mono") if audio_seconds else None
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(render(tick), "rgb24")
            frame.pts = tick
            frame.time_base = Fraction(1, FPS)
            file.mux(video.encode(frame))
        file.mux(video.encode(None))
        if audio:
            times = np.arange(round(44100 * audio_seconds)) / 44100
            tone = 0.5 * np.sin(2 * np.pi * 440 * times) * (times >= 1)
            samples = av.AudioFrame.from_ndarray(tone[None].astype("f4"), "flt", "mono")
            samples.sample_rate = 44100
            samples.pts = 0
            file.mux([*audio.encode(samples), *audio.encode(None)])
    return path


def erase_middle(path):
    """Overwrite a tenth of a file, from its middle, with zeros."""
    content = bytearray(path.read_bytes())
    start = len(content) // 2
    length = len(content) // 10
    content[start : start + length] = bytes(length)
    path.write_bytes(content)


@contextmanager
def limit_file_size(size):
    """Make writes beyond `size` bytes fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
