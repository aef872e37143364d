"""Detect frames that a camera dropped, from the timestamps of the frames that it kept."""

from dataclasses import dataclass
from pathlib import Path

from lcapose.io.frames import Frame

_MAX_INTERVAL_RATIO = 1.5  # of the longest frame interval to the shortest, at a constant rate
TIMESTAMP_TOLERANCE = 0.0011  # seconds; Matroska rounds timestamps to milliseconds


@dataclass
class _Intervals:
    """The extreme intervals between consecutive frames of one file, in seconds."""

    last_index: int
    last_time: float
    shortest: float = float("inf")
    longest: float = 0
    index_after_longest: int = 0


class FrameRateMonitor:
    """Finds the files in which a frame's time is not proportional to its index."""

    def __init__(self) -> None:
        self._intervals: dict[Path, _Intervals] = {}

    def add(self, frame: Frame) -> None:
        """Observe the next frame of its file. One without a time is ignored."""
        if frame.index is None or frame.time is None:
            return
        intervals = self._intervals.setdefault(frame.path, _Intervals(frame.index, frame.time))
        if frame.index > intervals.last_index:
            interval = (frame.time - intervals.last_time) / (frame.index - intervals.last_index)
            intervals.shortest = min(intervals.shortest, interval)
            if interval > intervals.longest:
                intervals.longest = interval
                intervals.index_after_longest = frame.index
        intervals.last_index = frame.index
        intervals.last_time = frame.time

    def describe_irregular_files(self) -> list[str]:
        """Return a message for each file with dropped frames or a variable frame rate."""
        return [
            f"{path} has dropped frames or a variable frame rate: frame "
            f"{intervals.index_after_longest} follows its predecessor by "
            f"{intervals.longest:.4g} s, and others by {intervals.shortest:.4g} s. Rows are the "
            "file's frames, so row / fps is not their time; use the times in a .csv, .json or .nwb"
            for path, intervals in self._intervals.items()
            if intervals.longest > _MAX_INTERVAL_RATIO * intervals.shortest + TIMESTAMP_TOLERANCE
        ]
