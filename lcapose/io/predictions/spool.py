"""Buffer predictions on disk, for formats whose header depends on the last frame."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from lcapose.io.geometry import PIXEL_CENTER_OFFSET, DisplayTransform
from lcapose.io.predictions.base import FramePrediction


@dataclass(frozen=True, eq=False)
class SpooledFrame:
    """A prediction without its pixels, in the coordinates of SLEAP, DeepLabCut and NWB.

    Attributes:
        path: The input file.
        index: The frame index; None for a single image.
        time: Seconds since the first frame, if known.
        track_ids: Of each subject, from 1.
        scores: Of each subject.
        keypoints: For each subject, shape (joint_count, 3): x and y in stored pixels with the
            first pixel's centre at 0, and the confidence.
    """

    path: Path
    index: int | None
    time: float | None
    track_ids: list[int]
    scores: list[float]
    keypoints: list[np.ndarray]


class Spool:
    """A sequence of `SpooledFrame`s in a temporary file. Add all of them before iterating.

    Attributes:
        max_track_id: The highest track id so far; 0 if there was no subject.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.max_track_id = 0
        self._file = file
        self._frame_count = 0

    def add(self, prediction: FramePrediction, transform: DisplayTransform | None = None) -> None:
        """Append `prediction`, in the stored pixels of `transform`, by default the frame's own."""
        frame = prediction.frame
        transform = transform or frame.read_transform()
        keypoints = [
            np.c_[transform.to_stored(person.joints) - PIXEL_CENTER_OFFSET, person.confidence]
            for person in prediction.people
        ]
        scores = [person.score for person in prediction.people]
        track_ids = prediction.track_ids
        spooled = SpooledFrame(frame.path, frame.index, frame.time, track_ids, scores, keypoints)
        pickle.dump(spooled, self._file)
        self._frame_count += 1
        self.max_track_id = max([self.max_track_id, *track_ids])

    def __iter__(self) -> Iterator[SpooledFrame]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._frame_count))

    def iterate_without_gaps(self) -> Iterator[SpooledFrame]:
        """Iterate over one video, with an entry without subjects for each absent frame.

        Frames are absent if they are unreadable or precede the selected range. The time of such an
        entry is interpolated, and is None before the first frame that is present.
        """
        previous = None
        for frame in self:
            next_index = 0 if previous is None else (previous.index or 0) + 1
            for index in range(next_index, frame.index or 0):
                time = None
                if previous and previous.time is not None and frame.time is not None:
                    fraction = (index - next_index + 1) / ((frame.index or 0) - next_index + 1)
                    time = previous.time + fraction * (frame.time - previous.time)
                yield SpooledFrame(frame.path, index, time, [], [], [])
            yield frame
            previous = frame


@contextmanager
def open_spool(directory: Path) -> Iterator[Spool]:
    """Yield an empty spool, whose unnamed file is in `directory`."""
    with tempfile.TemporaryFile(dir=directory) as file:
        yield Spool(file)
