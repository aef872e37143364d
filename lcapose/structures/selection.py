"""The part of a video that is analysed: a range of frames and a region of interest."""

import operator
import sys
from typing import Any, NamedTuple

from lcapose.errors import InputError

UNBOUNDED_STOP = sys.maxsize  # the stop of a range that extends to the end of the video
MIN_ROI_SIDE = 16  # pixels


class Roi(NamedTuple):
    """A rectangle in displayed pixels. `x` and `y` are its first column and row, from 0."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))


def create_roi(values: Any) -> Roi:
    """Convert the four integers x, y, width and height, or raise `InputError`."""
    try:
        roi = Roi(*map(operator.index, values))
    except TypeError:
        raise InputError(
            f"roi must be four integers: x, y, width and height in pixels, not {values!r}"
        ) from None
    if min(roi.x, roi.y) < 0 or min(roi.width, roi.height) < MIN_ROI_SIDE:
        raise InputError(
            f"roi must have an x and y of at least 0, and a width and height of at least "
            f"{MIN_ROI_SIDE} pixels, not {roi}"
        )
    return roi


def create_frame_range(bounds: Any) -> range:
    """Convert a (start, stop) pair, or a range or slice of step 1, or raise `InputError`.

    The stop is excluded. None is the first frame as a start, and the video's end as a stop.
    """
    is_slice = isinstance(bounds, range | slice) and bounds.step in (None, 1)
    try:
        if isinstance(bounds, range) and not is_slice:
            raise TypeError
        start, stop = (bounds.start, bounds.stop) if is_slice else bounds
        frame_range = range(0 if start is None else start, UNBOUNDED_STOP if stop is None else stop)
    except (TypeError, ValueError):
        raise InputError(
            f"frames must be two frame indices, start and stop, not {bounds!r}"
        ) from None
    if not 0 <= frame_range.start < frame_range.stop:
        raise InputError(
            "frames must have a start of at least 0 and a higher stop, not "
            f"{format_frame_range(frame_range)}"
        )
    return frame_range


def format_frame_range(frame_range: range) -> str:
    """Return `START:STOP`, or `START:` for a range that extends to the end."""
    stop = "" if frame_range.stop == UNBOUNDED_STOP else frame_range.stop
    return f"{frame_range.start}:{stop}"
