"""Predict on a stream of images and video frames: concurrently, in order and with tracks.

The stream is divided into runs of consecutive frames of one scene. A `TaskPlanner` turns each run
into tasks for the worker threads; it is the only part that depends on the engine.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from lcapose.engines.base import FrameMeasurer
from lcapose.errors import InputError
from lcapose.io.frames import DEFAULT_FPS, Frame
from lcapose.io.predictions.base import FramePrediction
from lcapose.runtime.parallel import limit_library_threads, map_in_order
from lcapose.structures.attribute_conflicts import AttributeConflict
from lcapose.structures.skeleton import Skeleton
from lcapose.tracking.attributes import AttributeAggregator, AttributeFunction
from lcapose.tracking.keyframes import (
    SearchFunction,
    Task,
    plan_measured_segments,
    plan_single_frames,
)
from lcapose.tracking.scene_cuts import SceneCutDetector
from lcapose.tracking.smoothing import OneEuroFilter
from lcapose.tracking.tracker import Tracker

_LARGE_FRAME_BYTES = 2 * 10**7  # such as 4K; fewer of these are read ahead, to save memory
_MIN_FRAME_INTERVAL = 1e-4  # seconds; an animation's frames can have no duration
_MAX_FRAME_DURATION = 1 / 3 + 1e-3  # seconds; frames that last longer are processed separately

# Lazily divides one run into tasks that cover each frame once, in order. A run is a single image,
# or consecutive video frames of one file, size and scene, less than 1/3 s apart.
TaskPlanner = Callable[[Iterable[Frame]], Iterator[Task]]


class ScenePrediction(NamedTuple):
    """A frame's prediction, with an index that increases at every scene cut."""

    prediction: FramePrediction
    scene_index: int


class _Run(NamedTuple):
    """What the frames of one run have in common. An unreadable frame is a run with an `error`."""

    run_index: int
    scene_index: int
    error: InputError | None = None


def create_task_planner(
    search: SearchFunction,
    measurer: FrameMeasurer | None,
    *,
    threshold: float,
    max_detections: int,
) -> TaskPlanner:
    """Select how runs are processed, from what the engine offers for video.

    Args:
        search: Processes a single image.
        measurer: The engine's `frame_measurer`.
        threshold: The minimum score of a subject.
        max_detections: The maximum number of subjects in a frame.
    """
    if measurer is not None:
        return partial(
            plan_measured_segments,
            search=search,
            measurer=measurer,
            threshold=threshold,
            max_detections=max_detections,
        )
    return partial(plan_single_frames, search=search)


def predict_frames(
    frames: Iterable[Frame | InputError],
    plan_tasks: TaskPlanner,
    *,
    workers: int,
    is_stopped: Callable[[], bool] = lambda: False,
) -> Iterator[ScenePrediction | InputError]:
    """Yield a prediction for each of `frames`, in order.

    Args:
        frames: The frames of any number of files, with an error in place of each unreadable one.
        plan_tasks: Divides each run of frames into tasks.
        workers: The number of threads that run tasks.
        is_stopped: Polled; once it returns True, the stream ends at the first unfinished task.

    Yields:
        The predictions, without tracks. An `InputError` is yielded, not raised.
    """

    frame_bytes = 0

    def record_frame_size(pair: tuple[_Run, Any]) -> Frame:
        nonlocal frame_bytes
        _, frame = pair
        frame_bytes = 0 if frame.pixels is None else frame.pixels.nbytes
        return frame

    def generate_tasks() -> Iterator[tuple[Task | InputError, int]]:
        for run, pairs in groupby(_assign_runs(frames), key=itemgetter(0)):
            if run.error is not None:
                yield run.error, run.scene_index
            else:
                for task in plan_tasks(map(record_frame_size, pairs)):
                    yield task, run.scene_index

    for results in map_in_order(
        _run_task, generate_tasks(), workers, is_stopped, lambda: frame_bytes > _LARGE_FRAME_BYTES
    ):
        yield from results


def _run_task(indexed_task: tuple[Task | InputError, int]) -> list[ScenePrediction | InputError]:
    """Return the predictions of a (task, scene index) pair, or its error."""
    task, scene_index = indexed_task
    if isinstance(task, InputError):
        return [task]
    try:
        with limit_library_threads():
            return [ScenePrediction(prediction, scene_index) for prediction in task()]
    except InputError as error:
        return [error]


def _assign_runs(frames: Iterable[Frame | InputError]) -> Iterator[tuple[_Run, Frame | InputError]]:
    """Pair each of `frames` with its run."""
    cut_detector = SceneCutDetector()
    previous: Frame | InputError | None = None
    run = _Run(run_index=0, scene_index=0)
    for frame in frames:
        if isinstance(frame, InputError):
            run = _Run(run.run_index + 1, run.scene_index, error=frame)
        elif frame.index is not None and cut_detector.detect_cut(frame.read_pixels()):
            run = _Run(run.run_index + 1, run.scene_index + 1)
        elif not (isinstance(previous, Frame) and _are_consecutive(previous, frame)):
            run = _Run(run.run_index + 1, run.scene_index)
        yield run, frame
        previous = frame


def _are_consecutive(previous: Frame, frame: Frame) -> bool:
    """Return whether `frame` directly follows `previous` in a video, at the same size."""
    if not (previous.duration and 0 < frame.duration < _MAX_FRAME_DURATION):
        return False
    return (
        frame.path == previous.path
        and frame.index == (previous.index or 0) + 1
        and frame.read_pixels().shape == previous.read_pixels().shape
    )


def track_people(
    stream: Iterable[ScenePrediction | InputError],
    skeleton: Skeleton,
    *,
    max_tracks: int | None,
    smooth: bool,
    add_attributes: AttributeFunction | None = None,
    conflicts: Sequence[AttributeConflict] = (),
) -> Iterator[FramePrediction | InputError]:
    """Assign tracks in every file that has several frames. Track ids restart at 1 in each file.

    Args:
        stream: The results of `predict_frames`. Errors and single images pass through.
        skeleton: The skeleton of the predictions.
        max_tracks: The number of subjects, if it is known; see `Tracker`.
        smooth: Whether to filter each track's joints over time, within each scene.
        add_attributes: If given, it measures the attributes of tracked subjects that have none, a
            few times for each track; see `AttributeAggregator`.
        conflicts: Pairs of attribute values that a track must not have together.
    """
    current_path = None
    current_scene_index = None
    for item in stream:
        if isinstance(item, InputError):
            yield item
            continue
        prediction, scene_index = item
        frame = prediction.frame
        if frame.index is None:
            yield prediction
            continue
        if frame.path != current_path:
            tracker = Tracker(skeleton, max_tracks)
            time = -1.0
        if frame.path != current_path or scene_index != current_scene_index:
            tracker.start_scene()
            smoother = OneEuroFilter()
            aggregator = AttributeAggregator(add_attributes, conflicts) if add_attributes else None
        current_path = frame.path
        current_scene_index = scene_index

        frame_time = frame.index / DEFAULT_FPS if frame.time is None else frame.time
        time = max(frame_time, time + _MIN_FRAME_INTERVAL)
        people = tracker.update(prediction.people, prediction.pixels, time)
        if aggregator is not None:
            people = aggregator.update(people, prediction.pixels, time)
        if smooth:
            people = smoother.smooth_people(
                people, width=prediction.width, height=prediction.height, time=time
            )
        yield replace(prediction, people=people)
