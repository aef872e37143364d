"""Encode frames as an MP4 that browsers play: H.264 video, and optionally AAC audio."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import VideoReformatter

from lcapose.io.containers import open_video

_TICKS_PER_SECOND = 90_000  # a multiple of the common frame rates
_TIME_BASE = Fraction(1, _TICKS_PER_SECOND)
_BT709 = 1  # FFmpeg's AVCOL_SPC_BT709
_LIMITED_RANGE = 1  # FFmpeg's AVCOL_RANGE_MPEG
_AUDIO_SAMPLE_RATE = 48_000


class VideoEncoder:
    """Writes an MP4 file. Call `finish` to complete it, and `close` in any case.

    Encoding and writing failures are raised as `OSError`.

    Args:
        path: The file to write.
        size: (width, height), both even. Frames of another size are scaled to it.
        fps: The nominal frame rate.
        comment: The file's `comment` metadata.
        keyframe_interval: The maximum number of frames from one keyframe to the next.
        audio_path: A video whose first audio stream is transcoded, if it has one.
        audio_start_time: The timestamp in `audio_path`, in seconds, that becomes time 0.
    """

    def __init__(
        self,
        path: Path,
        *,
        size: tuple[int, int],
        fps: float,
        comment: str,
        keyframe_interval: int = 250,
        audio_path: Path | None = None,
        audio_start_time: float = 0,
    ) -> None:
        with _convert_to_os_error(), ExitStack() as stack:
            self._output = av.open(
                f"file:{path.absolute()}", "w", "mp4", container_options={"movflags": "faststart"}
            )
            stack.callback(_close_ignoring_errors, self._output)
            self._output.metadata["comment"] = comment
            # Without B-frames, frames of a variable-rate video keep their durations.
            options = {"preset": "veryfast", "crf": "20", "bf": "0", "g": str(keyframe_interval)}
            rate = Fraction(fps).limit_denominator(1001)
            self._stream = self._output.add_stream("libx264", rate, options)
            self._stream.time_base = _TIME_BASE
            codec = self._stream.codec_context
            codec.width, codec.height = size
            codec.pix_fmt = "yuv420p"
            codec.colorspace = _BT709
            codec.color_range = _LIMITED_RANGE
            codec.time_base = _TIME_BASE
            self._audio_frames: Iterator[av.AudioFrame] = iter(())
            if audio_path:
                source = stack.enter_context(open_video(audio_path))
                self._audio_frames = _add_audio_stream(source, self._output, audio_start_time)
            self._open_files = stack.pop_all()
        self._reformatter = VideoReformatter()
        self._pending_durations: dict[int | None, int] = {}  # ticks, by presentation timestamp
        self._audio_time = 0.0  # seconds written

    def write(self, bgr: np.ndarray, *, time: float, duration: float) -> None:
        """Append (height, width, 3) uint8 `bgr` at `time` for `duration`, both in seconds."""
        codec = self._stream.codec_context
        with _convert_to_os_error():
            frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(bgr), "bgr24"),
                width=codec.width,
                height=codec.height,
                format="yuv420p",
                dst_colorspace="ITU709",
                dst_color_range=_LIMITED_RANGE,
            )
            frame.pts = round(time * _TICKS_PER_SECOND)
            frame.time_base = _TIME_BASE
            self._pending_durations[frame.pts] = round(duration * _TICKS_PER_SECOND)
            self._encode_video(frame)
            self._encode_audio(end_time=time + duration)

    def finish(self, keep_trailing_audio: bool = False) -> None:
        """Complete the file, with the audio after the last frame if `keep_trailing_audio`."""
        with _convert_to_os_error():
            self._encode_video(None)
            if keep_trailing_audio:
                self._encode_audio(end_time=np.inf)
            for stream in self._output.streams.audio:
                self._output.mux(stream.encode(None))
            self._output.close()

    def close(self) -> None:
        """Release the files. An unfinished output is left for the caller to delete."""
        self._open_files.close()

    def _encode_video(self, frame: av.VideoFrame | None) -> None:
        """Encode one frame, or flush the encoder if `frame` is None."""
        for packet in self._stream.encode(frame):
            packet.duration = self._pending_durations.pop(packet.pts)
            self._output.mux(packet)

    def _encode_audio(self, end_time: float) -> None:
        while self._audio_time < end_time and (frame := next(self._audio_frames, None)):
            self._audio_time += frame.samples / frame.sample_rate
            self._output.mux(self._output.streams.audio[0].encode(frame))


def _add_audio_stream(
    source: InputContainer, output: OutputContainer, start_time: float
) -> Iterator[av.AudioFrame]:
    """Add a stream to `output` if `source` has audio, and return its frames from `start_time`."""
    streams = [s for s in source.streams.audio if s.codec_context and s.codec_context.sample_rate]
    if not streams:
        return iter(())
    layout = "mono" if streams[0].codec_context.channels == 1 else "stereo"
    output.add_stream("aac", _AUDIO_SAMPLE_RATE, layout=layout)
    return _resample_audio(_decode_audio(source, streams[0]), start_time, layout)


def _decode_audio(source: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    with suppress(av.FFmpegError):  # decoding the video has already reported the file's damage
        for packet in source.demux(stream):
            with suppress(av.FFmpegError):
                yield from packet.decode()


def _resample_audio(
    frames: Iterator[av.AudioFrame], start_time: float, layout: str
) -> Iterator[av.AudioFrame]:
    """Resample to `layout`, dropping what precedes `start_time` and filling gaps with silence."""
    graph = av.filter.Graph()
    graph_format = None
    sample_count = 0
    for frame in frames:
        frame_format = (frame.sample_rate, frame.format.name, frame.layout.name)
        if frame_format != graph_format:  # broadcasts switch between stereo and surround
            graph_format = frame_format
            offset = start_time + sample_count / _AUDIO_SAMPLE_RATE
            graph = av.filter.Graph()
            graph.link_nodes(
                graph.add_abuffer(None, *frame_format, time_base=frame.time_base),
                graph.add("asetpts", f"PTS-({offset:f})/TB"),
                graph.add("aresample", f"{_AUDIO_SAMPLE_RATE}:async=1:first_pts=0"),
                graph.add("aformat", f"sample_fmts=fltp:channel_layouts={layout}"),
                graph.add("abuffersink"),
            ).configure()
        graph.push(frame)
        with suppress(BlockingIOError):  # the graph needs more input
            while isinstance(resampled := graph.pull(), av.AudioFrame):
                resampled.pts = sample_count
                sample_count += resampled.samples
                yield resampled


def _close_ignoring_errors(output: OutputContainer) -> None:
    with suppress(av.FFmpegError):  # only an unfinished file is still open, and it is deleted
        output.close()


@contextmanager
def _convert_to_os_error() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise OSError(error.strerror) from None
