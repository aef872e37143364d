"""Restrict the input to a range of frames and a region of interest, and undo that in the output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from lcapose.errors import InputError
from lcapose.io.frames import Frame, read_frames
from lcapose.io.predictions.base import FramePrediction
from lcapose.structures.geometry import is_outside_image
from lcapose.structures.instance import Person
from lcapose.structures.selection import Roi, create_frame_range, create_roi, format_frame_range


@dataclass(frozen=True, eq=False, kw_only=True)
class _CroppedFrame(Frame):
    """A frame whose `read_pixels` returns only the region `roi` of the frame `source`."""

    source: Frame
    roi: Roi

    @cached_property
    def source_pixels(self) -> np.ndarray:
        return self.source.read_pixels()

    @cached_property
    def _cropped_pixels(self) -> np.ndarray:
        x, y, width, height = self.roi
        frame_height, frame_width = self.source_pixels.shape[:2]
        if x + width > frame_width or y + height > frame_height:
            name = self.path if self.path.name else "the video"
            raise InputError(
                f"{name}: the roi {self.roi} (x, y, width, height) must lie within its "
                f"{frame_width}x{frame_height} displayed pixels"
            )
        return np.ascontiguousarray(self.source_pixels[y : y + height, x : x + width])

    def read_pixels(self) -> np.ndarray:
        return self._cropped_pixels


@dataclass(frozen=True)
class FrameSelection:
    """The part of each input that is analysed.

    Attributes:
        frame_range: The frame indices, with step 1; None for all. A single image has index 0.
        roi: The region of each frame; None for the whole frame.
    """

    frame_range: range | None = None
    roi: Roi | None = None

    @classmethod
    def from_arguments(cls, frames: Any, roi: Any) -> Self:
        """Validate a (start, stop) pair and x, y, width and height, either of which may be None.

        Raises:
            InputError: If `frames` or `roi` is invalid.
        """
        return cls(
            frame_range=None if frames is None else create_frame_range(frames),
            roi=None if roi is None else create_roi(roi),
        )

    def list_indices(self, frame_count: int) -> range:
        """Return the selected indices of an input with `frame_count` frames."""
        if self.frame_range is None:
            return range(frame_count)
        return range(self.frame_range.start, min(self.frame_range.stop, frame_count))

    def read_frames(
        self, source: Path | Iterable[Frame | InputError]
    ) -> Iterator[Frame | InputError]:
        """Yield the selected frames, cropped. Pass their predictions to `restore_predictions`.

        Args:
            source: A file, or all frames of one video.

        Yields:
            As `frames.read_frames`. An input that has no frame in the range, or that does not
            contain the region, ends with an `InputError`.
        """
        if isinstance(source, Path):
            source_name = str(source)
            frames = read_frames(source, self.frame_range)
        else:
            source_name = "the video"
            bounds = (self.frame_range.start, self.frame_range.stop) if self.frame_range else [None]
            frames = islice(source, *bounds)
        is_empty = True
        for frame in frames:
            is_empty = False
            if self.roi is None or isinstance(frame, InputError):
                yield frame
                continue
            values = {field.name: getattr(frame, field.name) for field in fields(Frame)}
            cropped = _CroppedFrame(**values, source=frame, roi=self.roi)
            if frame.pixels is not None:  # a single image is decoded and checked by a worker
                try:
                    cropped.read_pixels()
                except InputError as error:
                    yield error
                    return
            yield cropped
        if is_empty and self.frame_range:
            yield InputError(
                f"{source_name}: it ends before the frames {format_frame_range(self.frame_range)}"
            )


def restore_predictions(
    predictions: Iterable[FramePrediction | InputError],
) -> Iterator[FramePrediction | InputError]:
    """Give the predictions of cropped frames the pixels and the coordinates of the whole frame."""
    for prediction in predictions:
        if isinstance(prediction, FramePrediction) and isinstance(prediction.frame, _CroppedFrame):
            frame = prediction.frame
            people = [_translate_person(person, frame) for person in prediction.people]
            yield FramePrediction(frame.source, frame.source_pixels, people)
        else:
            yield prediction


def _translate_person(person: Person, frame: _CroppedFrame) -> Person:
    """Move `person` from the region to the frame. Confidences stay 0 outside the region."""
    height, width = frame.source_pixels.shape[:2]
    offset = np.array([frame.roi.x, frame.roi.y])
    joints = person.joints + offset
    box = None if person.box is None else person.box + np.pad(offset, (0, 2))
    return replace(person, joints=joints, outside=is_outside_image(joints, width, height), box=box)
