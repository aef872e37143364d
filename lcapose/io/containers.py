"""Open video files with PyAV, demultiplex their packets, and detect missing ones."""

from collections.abc import Iterator
from pathlib import Path

import av
import av.logging
from av.container import InputContainer

from lcapose.errors import InputError
from lcapose.io.frames import DEFAULT_FPS

_TRANSPORT_PACKET_SIZES = (188, 192, 204)  # bytes; a complete stream is a multiple of one of them
_DURATION_TOLERANCE = 0.5  # seconds by which a header's duration may exceed that of the packets


def open_video(path: Path) -> InputContainer:
    """Open a local file that has a video stream.

    Neither the file's name nor a playlist in it can make FFmpeg open a network address.

    Raises:
        InputError: If the file is unreadable or has no decodable video stream.
    """
    try:
        container = av.open(
            f"file:{path.absolute()}", container_options={"protocol_whitelist": "file"}
        )
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: not a readable video; it may be truncated ({error.strerror})"
        ) from None
    if not any(stream.codec_context for stream in container.streams.video):
        container.close()
        raise InputError(f"{path}: has no video stream that can be decoded")
    return container


def get_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the main video stream, as opposed to cover art or a preview."""
    best_stream = container.streams.best("video")
    decodable_streams = [stream for stream in container.streams.video if stream.codec_context]
    return next((s for s in decodable_streams if s is best_stream), decodable_streams[0])


def get_fps(stream: av.VideoStream) -> float:
    """Return the nominal frame rate of `stream`."""
    return float(stream.guessed_rate or DEFAULT_FPS)


class PacketReader:
    """An iterable of the packets of one video stream, which records signs of damage.

    Attributes:
        format_name: FFmpeg's short name of the container format, such as "mov".
        error_count: The number of corrupt packets and demultiplexer errors so far.
    """

    def __init__(self, path: Path, container: InputContainer, stream: av.VideoStream) -> None:
        self.format_name = container.format.name.split(",")[0]
        self.error_count = 0
        self._path = path
        self._container = container
        self._stream = stream
        self._packet_count = 0
        self._video_end_time = 0.0  # seconds
        self._end_time = 0.0  # seconds, of the longest stream

    def __iter__(self) -> Iterator[av.Packet]:
        packets = self._container.demux()
        while (packet := self._read_packet(packets)) is not None:
            if not packet.size:
                continue
            if packet.is_corrupt:
                self.error_count += 1
            timestamp = packet.dts if packet.pts is None else packet.pts
            end_time = float(((timestamp or 0) + (packet.duration or 0)) * (packet.time_base or 0))
            self._end_time = max(self._end_time, end_time)
            if packet.stream_index == self._stream.index:
                self._packet_count += 1
                self._video_end_time = max(self._video_end_time, end_time)
                yield packet

    def describe_damage(self, readable_count: int) -> str | None:
        """Describe what the file lacks, or return None. Call it after reading every packet.

        Args:
            readable_count: The number of frames that were decoded.
        """
        duration = (self._container.duration or 0) / av.time_base
        if self._lacks_indexed_frames():
            return f"only {readable_count} of its {self._stream.frames} frames are readable"
        has_header_duration = self.format_name in ("matroska", "flv", "asf", "mxf")
        if has_header_duration and self._end_time + _DURATION_TOLERANCE < duration:
            return f"it is truncated: {self._end_time:.1f} of its {duration:.1f} seconds are there"
        if self._has_invalid_size() or self.error_count or not readable_count:
            return f"it is damaged or truncated; {readable_count} frames are readable"
        return None

    def _read_packet(self, packets: Iterator[av.Packet]) -> av.Packet | None:
        """Read one packet. Some demultiplexers skip damage and report it only in FFmpeg's log."""
        previous_level = av.logging.get_level()
        previous_skip_repeated = av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as log:
                packet = next(packets, None)
        except av.FFmpegError:
            self.error_count += 1
            return None
        finally:
            av.logging.set_level(previous_level)
            av.logging.set_skip_repeated(previous_skip_repeated)
        self.error_count += sum(source == self._container.format.name for _, source, _ in log)
        return packet

    def _lacks_indexed_frames(self) -> bool:
        """Return whether an MP4 or AVI ends before the last frame that its header lists."""
        stream = self._stream
        if self.format_name not in ("mov", "avi") or self._packet_count >= stream.frames:
            return False
        # An edit list or dropped frames also reduce the packet count, but not the duration.
        duration_ticks = stream.frames if self.format_name == "avi" else stream.duration or 0
        expected_end = ((stream.start_time or 0) + duration_ticks) * float(stream.time_base or 0)
        return self._video_end_time + 1.5 / get_fps(stream) < expected_end

    def _has_invalid_size(self) -> bool:
        """Return whether the file size shows that a transport stream or an ASF is truncated."""
        if self.format_name == "mpegts":
            file_size = self._path.stat().st_size
            return all(file_size % packet_size for packet_size in _TRANSPORT_PACKET_SIZES)
        # FFmpeg omits an ASF's duration if its header records another file size.
        return self.format_name == "asf" and not self._container.duration
