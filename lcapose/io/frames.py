"""Read any input file as a sequence of frames: an image, a stack, an animation or a video."""

import os
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.io.file_types import is_video
from lcapose.io.geometry import DisplayTransform, orient_size
from lcapose.io.images import (
    count_pages,
    read_exif_orientation,
    read_image,
    read_image_transform,
    read_pages,
)
from lcapose.structures.selection import UNBOUNDED_STOP

__all__ = [
    "DEFAULT_FPS",
    "Frame",
    "estimate_frame_count",
    "get_index_bounds",
    "is_video",
    "read_frames",
    "read_transform",
]

DEFAULT_FPS = 25  # assumed where the input records no frame rate


@dataclass(frozen=True, eq=False)
class Frame:
    """A single image, a page of a stack, or a frame of a video or an animation.

    Attributes:
        path: The input file.
        index: From 0. None for a single image.
        time: Seconds since the first frame, in a video or an animation.
        pixels: (height, width, 3) uint8 RGB, as displayed. None for a single image that is not
            decoded yet, so that worker threads can decode it.
        duration: Seconds, in a video.
        start_time: The first frame's timestamp in seconds, on the clock that the audio shares.
        transform: From stored to displayed pixels. Use `read_transform`, which is never None.
        fps: The video's nominal frame rate.
        origin_index: The index of the frame at time 0, which is the first that can be decoded.
    """

    path: Path
    index: int | None = None
    time: float | None = None
    pixels: np.ndarray | None = None
    duration: float = 0
    start_time: float = 0
    transform: DisplayTransform | None = None
    fps: float | None = None
    origin_index: int = 0

    def read_pixels(self) -> np.ndarray:
        """Return (height, width, 3) uint8 RGB, as displayed."""
        return read_image(self.path) if self.pixels is None else self.pixels

    def read_transform(self) -> DisplayTransform:
        """Return the mapping from stored to displayed pixels; the identity for a bare array."""
        if self.transform:
            return self.transform
        if self.pixels is None:
            return read_image_transform(self.path)
        height, width = self.pixels.shape[:2]
        return DisplayTransform.from_orientation((width, height))


def read_frames(
    path: Path, frame_indices: Container[int] | None = None
) -> Iterator[Frame | InputError]:
    """Read a file's frames lazily and in order.

    Args:
        path: An image or a video.
        frame_indices: The frames to yield; by default all. A single image has index 0 here.
            For a `range` of step 1, little else is decoded, and only its own frames are reported
            as unreadable.

    Yields:
        The frames, and an `InputError` (not raised) for each unreadable part of the file.
    """
    try:
        if not os.path.isfile(path):
            raise InputError(f"{path}: no such file")
        if is_video(path):
            from lcapose.io.video import read_video_frames

            yield from read_video_frames(path, frame_indices)
        elif count_pages(path) > 1:
            yield from _read_stack_frames(path, frame_indices)
        elif frame_indices is None or 0 in frame_indices:
            yield Frame(path)
    except InputError as error:
        yield error


def get_index_bounds(frame_indices: Container[int] | None) -> tuple[int, int]:
    """Return the start and the stop of the part of a file that `read_frames` must read."""
    if isinstance(frame_indices, range) and frame_indices.step == 1:
        return frame_indices.start, frame_indices.stop
    return 0, UNBOUNDED_STOP


def read_transform(path: Path) -> DisplayTransform:
    """Return the mapping from stored to displayed pixels of a file's first readable frame.

    Raises:
        InputError: If no frame is readable.
    """
    errors = []
    for frame in read_frames(path):
        if isinstance(frame, Frame):
            return frame.read_transform()
        errors.append(frame)
    raise errors[0]


def estimate_frame_count(path: Path) -> int:
    """Return the number of frames according to the header; 1 for an unreadable file."""
    if not os.path.isfile(path):
        return 1
    try:
        if not is_video(path):
            return count_pages(path)
        from lcapose.io.video import estimate_video_frame_count

        return estimate_video_frame_count(path)
    except InputError:
        return 1


def _read_stack_frames(
    path: Path, frame_indices: Container[int] | None
) -> Iterator[Frame | InputError]:
    """Yield the requested pages of a stack or an animation."""
    orientation = read_exif_orientation(path)
    _, stop = get_index_bounds(frame_indices)
    for index, (pixels, time) in enumerate(islice(read_pages(path), stop)):
        if frame_indices is not None and index not in frame_indices:
            continue
        if isinstance(pixels, InputError):
            yield pixels
            continue
        stored_size = orient_size((pixels.shape[1], pixels.shape[0]), orientation)
        transform = DisplayTransform.from_orientation(stored_size, orientation)
        yield Frame(path, index, time, pixels, transform=transform)
