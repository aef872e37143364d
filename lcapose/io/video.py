"""Decode a video's frames as they are displayed, each with its index and time."""

import math
from collections.abc import Container, Iterable, Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from lcapose.errors import InputError
from lcapose.io.containers import PacketReader, get_fps, get_video_stream, open_video
from lcapose.io.frames import Frame, get_index_bounds
from lcapose.io.geometry import DisplayTransform, get_orientation, orient_pixels, orient_size
from lcapose.io.pixels import convert_to_rgb
from lcapose.io.seeking import SeekPoint, find_seek_point

# A timestamp gap is attributed to damage within this many frames of an error. The demultiplexer
# runs ahead of the decoder's output by the reordering delay.
_DAMAGE_WINDOW = 32
_MAX_LOST_SECONDS = 600  # a longer gap is a timestamp discontinuity, not a count of lost frames
_MIN_FRAME_INTERVAL = 1e-4  # seconds
_UNSPECIFIED, _YCGCO = 2, 8  # matrix coefficients of ITU-T H.273
_YCGCO_TO_RGB = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]], np.float32)


def estimate_video_frame_count(path: Path) -> int:
    """Return the number of frames according to the header, and at least 1."""
    with open_video(path) as container:
        stream = get_video_stream(container)
        duration = (container.duration or 0) / av.time_base
        return max(stream.frames or round(duration * get_fps(stream)), 1)


def read_video_frames(
    path: Path, frame_indices: Container[int] | None = None
) -> Iterator[Frame | InputError]:
    """Decode a video lazily. Damaged and lost frames keep their indices, so later ones do too.

    Args:
        path: The video file.
        frame_indices: The frames to convert and yield; see `frames.read_frames`.

    Yields:
        The frames in order, and an `InputError` for each run of unreadable frames and for a
        truncated end.

    Raises:
        InputError: If the file cannot be opened or its pixels cannot be converted.
    """
    start, stop = get_index_bounds(frame_indices)
    seek_point = find_seek_point(path, start) if start else None
    with open_video(path) as container:
        stream = get_video_stream(container)
        packets = PacketReader(path, container, stream)
        timeline = _Timeline(stream, packets)
        converter = _DisplayConverter(path, stream)
        decoded_frames = _decode_packets(stream, packets)
        readable_count = 0
        if seek_point:
            converter.convert(seek_point.first_frame)
            timeline.skip_to(seek_point)
            decoded_frames = dropwhile(  # frames that are displayed before the key frame
                lambda frame: frame is None or not frame.key_frame,
                _decode_packets(stream, islice(packets, seek_point.packet_index, None)),
            )
            readable_count = seek_point.frame_index
        expected_index = start
        for decoded in decoded_frames:
            timeline.advance(decoded)
            if decoded is None or decoded.is_corrupt:
                continue
            yield from _report_unreadable(path, range(expected_index, min(timeline.index, stop)))
            if timeline.index >= stop:
                return
            if frame_indices is None or timeline.index in frame_indices:
                pixels, transform = converter.convert(decoded)
                yield Frame(
                    path,
                    index=timeline.index,
                    time=timeline.time,
                    pixels=pixels,
                    duration=timeline.duration,
                    start_time=timeline.start_time,
                    transform=transform,
                    fps=timeline.fps,
                    origin_index=timeline.origin_index,
                )
            readable_count += 1
            expected_index = max(timeline.index + 1, start)
        if damage := packets.describe_damage(readable_count):
            yield InputError(f"{path}: {damage}")
        else:
            yield from _report_unreadable(
                path, range(expected_index, min(timeline.index + 1, stop))
            )


def _report_unreadable(path: Path, indices: range) -> Iterator[InputError]:
    """Yield one error that names the frames `indices`, unless there are none."""
    if len(indices) == 1:
        yield InputError(f"{path}: frame {indices[0]} is unreadable")
    elif indices:
        yield InputError(f"{path}: frames {indices[0]} to {indices[-1]} are unreadable")


def _decode_packets(
    stream: av.VideoStream, packets: Iterable[av.Packet]
) -> Iterator[av.VideoFrame | None]:
    """Yield the frames in display order, with None for each packet that fails to decode."""
    failed_timestamps: list[int] = []
    for packet in chain(packets, [None]):  # None flushes the decoder
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            frames = []
            failed_timestamps.append((packet.pts if packet else None) or 0)
        for frame in frames:
            later = [pts for pts in failed_timestamps if frame.pts is not None and pts > frame.pts]
            yield from [None] * (len(failed_timestamps) - len(later))
            yield frame
            failed_timestamps = later
    yield from [None] * len(failed_timestamps)


class _Timeline:
    """Assigns an index and a strictly increasing time to each successive frame.

    Attributes:
        fps: The nominal frame rate.
        index: Of the current frame, from 0.
        time: Of the last decoded frame, in seconds since the first one.
        duration: Of the last decoded frame, in seconds.
        start_time: The first frame's timestamp, in seconds.
        origin_index: The index of the frame at time 0.
    """

    def __init__(self, stream: av.VideoStream, packets: PacketReader) -> None:
        self.fps = get_fps(stream)
        self.index = -1
        self.time = 0.0
        self.duration = 0.0
        self.start_time = 0.0
        self.origin_index = 0
        self._packets = packets
        self._time_base = float(stream.time_base or 0)
        self._uses_dts = packets.format_name == "avi"  # AVI stores no presentation timestamps
        self._time_offset = 0.0  # seconds, added to each timestamp
        self._last_decoded_index: int | None = None
        self._error_count = 0
        self._last_error_index = -math.inf

    def skip_to(self, seek_point: SeekPoint) -> None:
        """Make the key frame `seek_point` the next frame. Call it before `advance`."""
        self.advance(seek_point.first_frame)
        self.index = seek_point.frame_index - 1
        self._last_decoded_index = self.index

    def advance(self, frame: av.VideoFrame | None) -> None:
        """Move to the next frame, which is None if it failed to decode."""
        self.index += 1
        has_new_error = frame is None or self._packets.error_count > self._error_count
        if has_new_error or (frame is not None and frame.is_corrupt):
            self._error_count = self._packets.error_count
            self._last_error_index = self.index
        if frame is None:
            return
        previous_time = self.time
        self._update_time(frame)
        if self._last_decoded_index is not None and self._may_have_lost_packets():
            gap = self.time - previous_time
            if gap <= _MAX_LOST_SECONDS:
                self.index = max(self.index, self._last_decoded_index + round(gap * self.fps))
                self._last_error_index += self.index - self._last_decoded_index - 1
        self._last_decoded_index = self.index

    def _may_have_lost_packets(self) -> bool:
        """Return whether a timestamp gap here means lost frames rather than a variable rate."""
        if self._packets.format_name == "mov":  # its sample table lists even destroyed packets
            return False
        return self.index - self._last_error_index <= _DAMAGE_WINDOW

    def _update_time(self, frame: av.VideoFrame) -> None:
        """Set `time` and `duration`. A frame without a timestamp follows its predecessor."""
        timestamp = frame.dts if self._uses_dts else frame.pts
        if self._last_decoded_index is None:
            self.origin_index = self.index
            self._time_offset = -(timestamp or 0) * self._time_base
            self.start_time = 0.0 if self._uses_dts else -self._time_offset
        else:
            expected_time = self.time + self.duration
            time = expected_time
            if timestamp is not None:
                time = timestamp * self._time_base + self._time_offset
            if time < self.time - 1:  # timestamps restart where recordings were concatenated
                self._time_offset += expected_time - time
                time = expected_time
            self.time = max(time, self.time + _MIN_FRAME_INTERVAL)
        self.duration = (frame.duration or 0) * self._time_base or 1 / self.fps


class _DisplayConverter:
    """Converts frames to RGB with square pixels, rotated and mirrored by the display matrix."""

    def __init__(self, path: Path, stream: av.VideoStream) -> None:
        self._path = path
        self._sample_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        self._reformatter = VideoReformatter()
        self._orientation = 0  # read from the first frame
        self._mirror_orientation = 0

    def convert(self, frame: av.VideoFrame) -> tuple[np.ndarray, DisplayTransform]:
        """Return the displayed (height, width, 3) uint8 pixels and the transform that gave them."""
        if not self._orientation:
            self._orientation, self._mirror_orientation = _read_orientations(frame)
        width = max(round(frame.width * self._sample_aspect_ratio), 1)
        try:
            pixels = convert_to_rgb(orient_pixels(self._to_rgb(frame, width), self._orientation))
        except (av.FFmpegError, InputError) as error:
            raise InputError(
                f"{self._path}: cannot convert its {frame.width}x{frame.height} frames in "
                f"{frame.format.name} with colour matrix {frame.colorspace} to RGB ({error})"
            ) from None
        transform = DisplayTransform(
            stored_size=orient_size((frame.width, frame.height), self._orientation),
            display_size=(pixels.shape[1], pixels.shape[0]),
            orientation=self._mirror_orientation,
        )
        return pixels, transform

    def _to_rgb(self, frame: av.VideoFrame, width: int) -> np.ndarray:
        if frame.colorspace != _YCGCO:
            return self._reformatter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
        # libswscale lacks this matrix, so it only resamples the planes.
        frame.colorspace = _UNSPECIFIED
        resampled = self._reformatter.reformat(frame, width, frame.height, "yuv444p")
        ycgco = resampled.to_ndarray().transpose(1, 2, 0) - np.array([0, 128, 128], np.float32)
        if resampled.color_range != ColorRange.JPEG:
            ycgco = (ycgco - np.array([16, 0, 0], np.float32)) * (255 / 219)
        return (ycgco @ _YCGCO_TO_RGB.T).round().clip(0, 255).astype(np.uint8)


def _read_orientations(frame: av.VideoFrame) -> tuple[int, int]:
    """Return two EXIF orientations: the display matrix, and what remains of it after OpenCV.

    OpenCV applies the matrix's rotation angle and ignores its mirroring.
    """
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if not side_data:
        return 1, 1
    # The pixel (x, y) is displayed at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    x_scale, y_scale = (c, b) if transpose else (a, d)
    is_mirrored = a * d - b * c < 0
    return (
        get_orientation(transpose=transpose, flip_x=x_scale < 0, flip_y=y_scale < 0),
        get_orientation(
            transpose=False, flip_x=is_mirrored and transpose, flip_y=is_mirrored and not transpose
        ),
    )
