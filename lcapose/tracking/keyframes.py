"""Split consecutive video frames into segments that can be processed concurrently.

A segment ends in a key frame, which is searched in full, and starts after the previous segment's
key frame. Its other frames are measured on crops around the subjects in their neighbors. The
boundaries depend only on the frames, so the results do not depend on the number of threads.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from lcapose.engines.base import BoxedPerson, FrameMeasurer
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.io.frames import Frame
from lcapose.io.predictions.base import FramePrediction
from lcapose.structures.instance import attach_box

_TOLERANCE = 1e-3  # for rounded frame durations

_MAX_SEGMENT_SECONDS = 0.4
_MAX_SEGMENT_FRAMES = 12
_MAX_SEGMENT_BYTES = 4 * 10**7  # of pixels, with the key frame's
_DETECTION_PERIOD = 0.1  # seconds between runs of the detector in a segment

# Detects the subjects in one image and estimates their poses.
SearchFunction = Callable[[ImagePyramid], list[BoxedPerson]]

# Returns the predictions for some consecutive frames. Tasks run concurrently, in any order.
Task = Callable[[], list[FramePrediction]]


class _Keyframe:
    """A frame that is searched once, by whichever of its two segments needs it first."""

    def __init__(self, frame: Frame, search: SearchFunction) -> None:
        self.image = ImagePyramid(frame.read_pixels())
        self.duration = frame.duration
        self._search = search
        self._lock = threading.Lock()
        self._subjects: list[BoxedPerson] | None = None

    def get_subjects(self) -> list[BoxedPerson]:
        """Return the frame's subjects, searching it on the first call."""
        with self._lock:
            if self._subjects is None:
                self._subjects = self._search(self.image)
            return self._subjects


def plan_single_frames(frames: Iterable[Frame], search: SearchFunction) -> Iterator[Task]:
    """Yield a task for each of `frames` that decodes it, if necessary, and searches it in full."""

    def search_frame(frame: Frame) -> list[FramePrediction]:
        image = ImagePyramid(frame.read_pixels())
        return [_create_prediction(frame, image, search(image))]

    for frame in frames:
        yield partial(search_frame, frame)


def plan_measured_segments(
    frames: Iterable[Frame],
    search: SearchFunction,
    measurer: FrameMeasurer,
    *,
    threshold: float,
    max_detections: int,
) -> Iterator[Task]:
    """Yield tasks that measure every frame. Subjects in video frames get no attributes.

    Args:
        frames: A single image, or consecutive frames of one scene and size. Read lazily.
        search: Searches a single image.
        measurer: Searches key frames and measures segments.
        threshold: The minimum score of a subject.
        max_detections: The maximum number of subjects in a frame.
    """

    def process_segment(
        start: _Keyframe | None, segment: list[Frame], end: _Keyframe
    ) -> list[FramePrediction]:
        images = [*(ImagePyramid(frame.read_pixels()) for frame in segment[:-1]), end.image]
        subjects = [end.get_subjects()]  # first, while another thread may be searching `start`
        if start is not None:
            subjects = measurer.measure_frames(
                images,
                start.get_subjects(),
                subjects[0],
                detection_interval=max(
                    1, math.floor(_DETECTION_PERIOD / end.duration + _TOLERANCE)
                ),
                threshold=threshold,
                max_detections=max_detections,
            )
        return [_create_prediction(*items) for items in zip(segment, images, subjects, strict=True)]

    remaining_frames = iter(frames)
    first_frame = next(remaining_frames)
    if not first_frame.duration:  # an image, or a page of a stack
        yield from plan_single_frames(chain([first_frame], remaining_frames), search)
        return
    search_keyframe = partial(
        measurer.search_frame, threshold=threshold, max_detections=max_detections
    )
    max_length = min(_MAX_SEGMENT_FRAMES, _MAX_SEGMENT_BYTES // first_frame.read_pixels().nbytes)
    previous_keyframe = None
    for segment in chain([[first_frame]], _split_frames(remaining_frames, max_length)):
        keyframe = _Keyframe(segment[-1], search_keyframe)
        yield partial(process_segment, previous_keyframe, segment, keyframe)
        previous_keyframe = keyframe


def _split_frames(frames: Iterable[Frame], max_length: int) -> Iterator[list[Frame]]:
    """Yield non-empty segments, each ended as soon as one more frame would exceed a limit."""
    segment = []
    for frame in frames:
        segment.append(frame)
        seconds_with_next_frame = sum(member.duration for member in segment) + frame.duration
        if (
            seconds_with_next_frame > _MAX_SEGMENT_SECONDS + _TOLERANCE
            or len(segment) >= max_length
        ):
            yield segment
            segment = []
    if segment:
        yield segment


def _create_prediction(
    frame: Frame, image: ImagePyramid, subjects: list[BoxedPerson]
) -> FramePrediction:
    people = [attach_box(person, box, image.width, image.height) for box, person in subjects]
    return FramePrediction(frame, image.pixels, people)
