"""Find a key frame from which decoding gives the same frames and indices as from the start.

A timestamp does not determine a frame's index if the frame rate varies, so the packets before the
key frame are counted. That reads them, but does not decode them.
"""

from array import array
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from lcapose.io.containers import PacketReader, get_video_stream, open_video

# In progressive video of these codecs, each packet is exactly one frame.
_COUNTABLE_CODECS = frozenset(
    ["av1", "ffv1", "h264", "hevc", "jpeg2000", "mjpeg", "mpeg4", "prores", "rawvideo", "vp9"]
)
_MIN_MPEG4_PACKET_SIZE = 9  # bytes; a smaller packet can be a placeholder that gives no frame
_MAX_REORDER_DISTANCE = 32  # packets between a frame's positions in decoding and display order


class SeekPoint(NamedTuple):
    """A key frame at which decoding can start.

    Attributes:
        packet_index: Its position among the packets of a `PacketReader`.
        frame_index: Its position in display order.
        first_frame: The video's frame 0, which defines time 0.
    """

    packet_index: int
    frame_index: int
    first_frame: av.VideoFrame


def find_seek_point(path: Path, frame_index: int) -> SeekPoint | None:
    """Return the last key frame up to `frame_index`.

    The result is None if decoding must start at frame 0: there is no such key frame, or damage,
    the codec or the timestamps make its index uncertain.
    """
    with open_video(path) as container:
        stream = get_video_stream(container)
        try:
            return _scan_packets(PacketReader(path, container, stream), stream, frame_index)
        except av.FFmpegError:  # decoding from frame 0 reports the damage
            return None


def _scan_packets(
    packets: PacketReader, stream: av.VideoStream, frame_index: int
) -> SeekPoint | None:
    decoder = stream.codec_context
    codec_name = decoder.codec.canonical_name
    is_avi = packets.format_name == "avi"  # it stores no presentation timestamps
    if codec_name not in _COUNTABLE_CODECS or (is_avi and decoder.has_b_frames):
        return None
    first_frame = None
    timestamps = array("q")  # of the packets that are displayed
    key_packets: list[tuple[int, av.Packet]] = []  # with their indices; only the last few
    for packet_index, packet in enumerate(packets):
        timestamp = packet.dts if is_avi else packet.pts
        is_placeholder = codec_name == "mpeg4" and packet.size < _MIN_MPEG4_PACKET_SIZE
        if timestamp is None or is_placeholder or packets.error_count:
            return None
        if first_frame is None:
            first_frame = next(iter(decoder.decode(packet)), None)
        if packet.is_discard:  # an edit list hides it
            continue
        if packet.is_keyframe and len(timestamps) <= frame_index:
            key_packets = [*key_packets[-1:], (packet_index, packet)]
        timestamps.append(timestamp)
        if len(timestamps) > frame_index + _MAX_REORDER_DISTANCE:
            break
    if first_frame is None or first_frame.interlaced_frame or first_frame.is_corrupt:
        return None
    display_times = _sort_timestamps(np.array(timestamps))
    if display_times is None or not (is_avi or display_times[0] == first_frame.pts):
        return None
    for packet_index, packet in reversed(key_packets):
        key_index = int(np.searchsorted(display_times, (packet.dts if is_avi else packet.pts) or 0))
        if 0 < key_index <= frame_index and _is_self_contained(decoder, packet):
            return SeekPoint(packet_index, key_index, first_frame)
    return None


def _sort_timestamps(timestamps: np.ndarray) -> np.ndarray | None:
    """Return `timestamps` in display order, or None if they repeat or restart."""
    order = np.argsort(timestamps, kind="stable")
    displacement = np.abs(order - np.arange(len(order))).max()
    if displacement > _MAX_REORDER_DISTANCE or not np.diff(timestamps[order]).all():
        return None
    return timestamps[order]


def _is_self_contained(decoder: av.VideoCodecContext, packet: av.Packet) -> bool:
    """Return whether `packet` alone gives a whole frame, which a gradual refresh does not."""
    decoder.flush_buffers()
    frames = decoder.decode(packet) + decoder.decode(None)
    if len(frames) != 1 or frames[0].is_corrupt:
        return False
    return frames[0].key_frame and frames[0].pict_type == av.video.frame.PictureType.I
