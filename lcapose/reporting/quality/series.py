"""Time series that lower their resolution as they grow, so that their size is bounded."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lcapose.structures.instance import Person

_MAX_BIN_COUNT = 1024  # even
_MAX_POINT_COUNT = 8000  # of all tracks together


class BinnedSeries:
    """Sums of per-frame values in equal bins of consecutive frames.

    Args:
        first_index: The frame index at which the first bin starts.
        widths: The number of values for each frame, by name.
    """

    def __init__(self, first_index: int, **widths: int) -> None:
        self._first_index = first_index
        self._bin_size = 1  # frames
        self._bin_count = 0
        self._sums = {name: np.zeros((_MAX_BIN_COUNT, width)) for name, width in widths.items()}

    def add(self, frame_index: int, **values: np.ndarray | Sequence[float] | float) -> None:
        """Add `values` to the bin of `frame_index`, which must not decrease from call to call."""
        while (bin_index := (frame_index - self._first_index) // self._bin_size) >= _MAX_BIN_COUNT:
            for sums in self._sums.values():
                sums[: _MAX_BIN_COUNT // 2] = sums[::2] + sums[1::2]
                sums[_MAX_BIN_COUNT // 2 :] = 0
            self._bin_size *= 2
        self._bin_count = bin_index + 1
        for name, value in values.items():
            self._sums[name][bin_index] += value

    @property
    def edges(self) -> np.ndarray:
        """Shape (bin_count + 1,); the first frame index of each bin, and the end of the last."""
        return self._first_index + self._bin_size * np.arange(self._bin_count + 1)

    def get_sums(self, name: str) -> np.ndarray:
        """Return the (bin_count, width) sums of the values `name`."""
        return self._sums[name][: self._bin_count]

    def compute_ratios(self, numerator: str, denominator: str) -> np.ndarray:
        """Return the (bin_count, width) ratios of two sums; NaN where the denominator is 0."""
        denominators = self.get_sums(denominator)
        return self.get_sums(numerator) / np.where(denominators, denominators, np.nan)


class Trajectories:
    """The centroid of each track, in evenly spaced frames."""

    def __init__(self) -> None:
        self._stride = 1  # frames
        self._points: list[tuple[int, int, float, float]] = []  # track, frame index, x and y

    def add(self, frame_index: int, people: Sequence[Person]) -> None:
        """Record the tracked `people` of a frame, if it is one of the sampled frames."""
        if frame_index % self._stride:
            return
        for person in people:
            if person.track:
                x, y = person.joints.mean(axis=0).tolist()
                self._points.append((person.track, frame_index, x, y))
        while len(self._points) > _MAX_POINT_COUNT:
            self._stride *= 2
            self._points = [point for point in self._points if point[1] % self._stride == 0]

    def get_lines(self) -> dict[int, np.ndarray]:
        """Return for each track (n, 3) frame index, x and y, with a row of NaN for each absence."""
        rows_by_track = defaultdict(list)
        for track, *row in self._points:
            rows_by_track[track].append(row)
        lines = {}
        for track, rows in sorted(rows_by_track.items()):
            line = np.array(rows)
            gap_indices = np.flatnonzero(np.diff(line[:, 0]) > self._stride) + 1
            lines[track] = np.insert(line, gap_indices, np.nan, axis=0)
        return lines
