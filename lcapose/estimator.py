"""The Python API: `PoseEstimator` runs a trained model on images and videos."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lcapose.engines.base import BoxedPerson, Detection, Engine, EngineModel, EngineOptions, Result
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.errors import InputError
from lcapose.io.frames import DEFAULT_FPS, Frame
from lcapose.io.pixels import convert_to_rgb
from lcapose.io.predictions.base import FramePrediction
from lcapose.io.selection import FrameSelection, restore_predictions
from lcapose.model import Model, load_model
from lcapose.runtime.parallel import count_usable_cores, limit_library_threads, parallel_map
from lcapose.streaming import create_task_planner, predict_frames, track_people
from lcapose.structures.instance import FramePoses, Person, attach_box
from lcapose.structures.skeleton import Skeleton
from lcapose.tracking import MAX_SUBJECTS

_DEFAULT_MAX_DETECTIONS = 100
_MIN_BOX_SIDE = 2  # pixels; smaller values are probably normalized coordinates
_BOX_FORMAT = "boxes must be rows of four numbers: x, y, width and height in pixels"

ImageInput = np.ndarray | str | os.PathLike[str]


class PoseEstimator:
    """Detects subjects and estimates their poses and attributes.

    Args:
        model: A trained model. `PoseEstimator.load` takes its name or path instead.
        method: One of the model's methods. The default is its most accurate.
        threshold: The minimum score of a detection. The default is the model's.
        smallest: The minimum size of a subject, as a fraction of the image's shorter side, from
            0.05 to 2. The default is the model's.
        exhaustive: Disable approximations: search every frame in full, at every scale.
        max_people: The maximum number of subjects in an image and of tracks in a video, up to
            1000. By default an image has at most 100 subjects, and tracks are not limited.
            A compact model keeps the most prominent people; any other, the highest scores.
        threads: The number of threads. The default is one for each core.
        attributes: If False, attributes are neither computed nor reported.

    Raises:
        InputError: If an argument is invalid.
    """

    def __init__(
        self,
        model: Model | EngineModel,
        *,
        method: str | None = None,
        threshold: float | None = None,
        smallest: float | None = None,
        exhaustive: bool = False,
        max_people: int | None = None,
        threads: int | None = None,
        attributes: bool = True,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model(model)
        self.method: str = method or model.methods[-1]
        if self.method not in model.methods:
            raise InputError(
                f"this model has no method '{method}'; expected one of {', '.join(model.methods)}"
            )
        self.threshold: float = model.threshold if threshold is None else threshold
        _validate_number("threshold", self.threshold)
        _validate_number("smallest", smallest)
        if smallest is not None and not 0.05 <= smallest <= 2:
            raise InputError(
                "smallest must be a fraction of the image's shorter side, from 0.05 to 2, "
                f"not {smallest!r}"
            )
        validate_count("threads", threads)
        validate_count("max_people", max_people)
        if max_people is not None and max_people > MAX_SUBJECTS:
            raise InputError(f"max_people must be at most {MAX_SUBJECTS}, not {max_people!r}")
        if not isinstance(attributes, bool | np.bool_):
            raise InputError(f"attributes must be True or False, not {attributes!r}")

        self.max_people = max_people
        self.threads = threads or count_usable_cores()
        self._options = EngineOptions(
            min_size_fraction=smallest, exhaustive=exhaustive, attributes=bool(attributes)
        )
        self.engine: Engine = model.create_engine(self._options)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = "people",
        *,
        method: str | None = None,
        threshold: float | None = None,
        smallest: float | None = None,
        exhaustive: bool = False,
        max_people: int | None = None,
        threads: int | None = None,
        attributes: bool = True,
    ) -> Self:
        """Create an estimator for a stored model. The keywords are those of the class.

        Args:
            model: "people", "upper-body", "full-body", or the path of a trained `model.h5` or of
                a `.mat` that Yang and Ramanan released.
        """
        return cls(
            load_model(os.fspath(model)),
            method=method,
            threshold=threshold,
            smallest=smallest,
            exhaustive=exhaustive,
            max_people=max_people,
            threads=threads,
            attributes=attributes,
        )

    @property
    def skeleton(self) -> Skeleton:
        """The model's joints and their connections."""
        return self.model.engine_model.skeleton

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The name of each row of `Person.joints`."""
        return self.skeleton.joint_names

    @property
    def attribute_names(self) -> list[str]:
        """The keys of `Person.attributes`."""
        if not self._options.attributes:
            return []
        return self.model.engine_model.get_attribute_names(self.method)

    @property
    def has_attribute_confidence(self) -> bool:
        """Whether `Person.attribute_confidence` is filled."""
        return self._options.attributes and self.model.engine_model.has_attribute_confidence

    @property
    def _max_detections(self) -> int:
        return self.max_people or _DEFAULT_MAX_DETECTIONS

    def predict(self, image: ImageInput, boxes: ArrayLike | None = None) -> list[Person]:
        """Return the subjects in one image, in descending order of score.

        Args:
            image: A path, or an array of shape (height, width, 3) in RGB order (OpenCV's is
                BGR) or of shape (height, width).
            boxes: Shape (box_count, 4); x, y, width and height in pixels. If given, detection
                is skipped, and the result has a subject for each box, in the same order and
                regardless of its score.

        Raises:
            InputError: If `image` cannot be read or `boxes` is invalid.
        """
        pyramid = ImagePyramid(create_frame(image).read_pixels())
        subjects = self._predict_image(pyramid, threads=self.threads, boxes=boxes)
        return [attach_box(person, box, pyramid.width, pyramid.height) for box, person in subjects]

    def predict_many(self, images: Iterable[ImageInput]) -> Iterator[list[Person]]:
        """Yield the result of `predict` for each of `images`: lazily, in order, one on each thread.

        Raises:
            InputError: When the iteration reaches an image that cannot be read.
        """
        if isinstance(images, str | os.PathLike):
            raise InputError(
                f"images must be several images, such as a list of paths, not {images!r}"
            )
        predictions = _raise_errors(self.stream_predictions(_create_frames(images)))
        return (prediction.people for prediction in predictions)

    def predict_video(
        self,
        video: str | os.PathLike[str] | Iterable[np.ndarray],
        *,
        fps: float | None = None,
        smooth: bool = False,
        frames: tuple[int | None, int | None] | range | slice | None = None,
        roi: Sequence[int] | None = None,
    ) -> Iterator[FramePoses]:
        """Yield the tracked subjects of each frame: lazily, in order, and using all threads.

        Args:
            video: A path, or an iterable of frames as arrays.
            fps: The frame rate of an iterable, in frames per second. Without it, results have
                no `time`, and tracking assumes 25.
            smooth: Filter each track's joints over time.
            frames: (start, stop); the indices of the first frame and of the one after the last.
                A stop of None is the end. Results keep the indices and times of the whole video.
            roi: The x, y, width and height in pixels of the only region that is analysed. Results
                have the coordinates of the whole frame.

        Raises:
            InputError: If `frames` or `roi` is invalid, or when the iteration reaches a frame that
                cannot be read.
        """
        _validate_number("fps", fps)
        if fps is not None and fps <= 0:
            raise InputError(f"fps must be a number above 0, not {fps!r}")
        selection = FrameSelection.from_arguments(frames, roi)
        source = (
            Path(video)
            if isinstance(video, str | os.PathLike)
            else _create_video_frames(video, fps)
        )
        predictions = self.stream_predictions(selection.read_frames(source), smooth=smooth)
        return (
            FramePoses(prediction.people, prediction.frame.index, prediction.frame.time)
            for prediction in _raise_errors(restore_predictions(predictions))
        )

    def stream_predictions(
        self,
        frames: Iterable[Frame | InputError],
        *,
        smooth: bool = False,
        is_stopped: Callable[[], bool] = lambda: False,
        is_single_image: bool = False,
    ) -> Iterator[FramePrediction | InputError]:
        """Yield a prediction for each of `frames`, or an error in place of an unreadable one.

        Args:
            frames: The frames of any number of files.
            smooth: Filter each track's joints over time.
            is_stopped: Polled; once it returns True, the stream ends early.
            is_single_image: Use all threads within the image, not one thread for each frame.
        """
        search = partial(self._predict_image, threads=self.threads if is_single_image else 1)
        measurer = self.engine.frame_measurer
        plan_tasks = create_task_planner(
            search,
            measurer,
            threshold=self.threshold,
            max_detections=self._max_detections,
        )
        stream = predict_frames(frames, plan_tasks, workers=self.threads, is_stopped=is_stopped)
        return track_people(
            stream,
            self.skeleton,
            max_tracks=self.max_people,
            smooth=smooth,
            add_attributes=measurer.add_attributes if measurer and self.attribute_names else None,
            conflicts=measurer.attribute_conflicts if measurer else (),
        )

    def map_detections(
        self,
        image: ImagePyramid,
        on_detection: Callable[[Detection], Result],
        *,
        boxes: ArrayLike | None = None,
        threads: int = 1,
    ) -> list[Result]:
        """Apply `on_detection` to each subject that is detected in `image`, or to each of `boxes`.

        Every prediction, including the workflow's evaluation, passes through this method.
        """
        with limit_library_threads():
            if boxes is not None:
                return parallel_map(on_detection, _convert_boxes(boxes, image), threads)
            return self.engine.detect(
                image,
                on_detection,
                threshold=self.threshold,
                max_detections=self._max_detections,
                threads=threads,
            )

    def _predict_image(
        self, image: ImagePyramid, *, threads: int, boxes: ArrayLike | None = None
    ) -> list[BoxedPerson]:
        """Return the detection box and the pose of each subject in `image`."""

        def estimate_pose(detection: Detection) -> BoxedPerson:
            pose = self.engine.estimate_pose(image, detection, method=self.method, threads=threads)
            return BoxedPerson(detection.box, pose.person)

        return self.map_detections(image, estimate_pose, boxes=boxes, threads=threads)


def _validate_number(name: str, value: object) -> None:
    """Raise `InputError` unless `value` is None or a finite number."""
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"{name} must be a number, not {value!r}")


def validate_count(name: str, value: object) -> None:
    """Raise `InputError` unless `value` is None or a positive integer."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise InputError(f"{name} must be a positive integer, not {value!r}")


def create_frame(image: ImageInput) -> Frame:
    if isinstance(image, np.ndarray):
        return Frame(Path(), pixels=convert_to_rgb(image))
    if isinstance(image, str | os.PathLike):
        return Frame(Path(image))
    raise InputError(f"image must be a path or a numpy array, not {type(image).__name__}")


def _create_frames(images: Iterable[ImageInput]) -> Iterator[Frame | InputError]:
    """Wrap `images`. Arrays are copied: they are read ahead, and a camera may reuse its buffer."""
    for image in images:
        try:
            yield create_frame(image.copy() if isinstance(image, np.ndarray) else image)
        except InputError as error:
            yield error


def _create_video_frames(
    images: Iterable[ImageInput], fps: float | None
) -> Iterator[Frame | InputError]:
    """Wrap `images` as the consecutive frames of one video."""
    for frame_index, frame in enumerate(_create_frames(images)):
        if isinstance(frame, InputError):
            yield frame
            continue
        yield Frame(
            Path(),
            index=frame_index,
            time=None if fps is None else frame_index / fps,
            pixels=frame.read_pixels(),
            duration=1 / (fps or DEFAULT_FPS),
        )


def _raise_errors(stream: Iterable[FramePrediction | InputError]) -> Iterator[FramePrediction]:
    for item in stream:
        if isinstance(item, InputError):
            raise item
        yield item


def _convert_boxes(boxes: ArrayLike, image: ImagePyramid) -> list[Detection]:
    """Convert rows of x, y, width and height to detections that are clipped to `image`."""
    try:
        rows = np.array(boxes, float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_BOX_FORMAT} ({error})") from None
    if rows.size and rows.shape[1:] != (4,):
        raise InputError(f"{_BOX_FORMAT}; their shape is {rows.shape}")
    detections = []
    for row in rows.reshape(-1, 4):
        if not np.isfinite(row).all():
            raise InputError(f"the box {row.tolist()} is not finite; {_BOX_FORMAT}")
        corners = np.array([row[:2], row[:2] + row[2:]]).clip(0, (image.width, image.height))
        if (corners[1] - corners[0]).min() < _MIN_BOX_SIDE:
            raise InputError(
                f"the box {row.tolist()} has a side under {_MIN_BOX_SIDE} pixels within the "
                f"{image.width}x{image.height} image; {_BOX_FORMAT}"
            )
        detections.append(Detection(corners.ravel()))
    return detections
