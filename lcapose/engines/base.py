"""The interface between an engine, its model type and the rest of the package.

An engine detects subjects in an image and estimates a pose for each. Its model type holds the
trained parameters, validates them and creates the engine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from lcapose.structures.attribute_conflicts import AttributeConflict
from lcapose.structures.instance import Person
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

if TYPE_CHECKING:
    from lcapose.engines.image_pyramid import ImagePyramid

Result = TypeVar("Result")

MIN_SCORE = -3.0  # a threshold that rejects no subject, for any engine


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    """The caller's choices that affect how an engine runs.

    Attributes:
        min_size_fraction: The smallest subject to detect, as a fraction of the image's shorter
            side. None selects the model's value.
        exhaustive: Disable every approximation: search all scales and every video frame.
        attributes: If false, the engine computes no attributes and leaves `Person.attributes`
            and `Person.attribute_confidence` empty. Joints are not affected.
    """

    min_size_fraction: float | None = None
    exhaustive: bool = False
    attributes: bool = True


@dataclass(frozen=True, eq=False)
class Detection:
    """A subject whose pose is to be estimated: detected by an engine, or a caller's box.

    Attributes:
        box: Shape (4,); left, top, right and bottom in pixels.
        state: Intermediate results of `Engine.detect` that the same engine's `estimate_pose`
            reuses. None for a caller's box.
    """

    box: np.ndarray
    state: Any = None


@dataclass(frozen=True, eq=False)
class InitialPose:
    """The coarse pose from which `Engine.estimate_pose` started; enough to repeat the estimate.

    Attributes:
        points: Shape (point_count, 2); x and y in pixels.
        cell_size: The side of a cell of the engine's grid, in pixels.
    """

    points: np.ndarray = stored("points")
    cell_size: float = stored("step")


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """One subject's pose under one method, with the intermediate results that reports show.

    Attributes:
        person: The final result.
        step_joints: The joints, of shape (joint_count, 2), initially and after each step of the
            method, keyed by the step's caption.
        candidate_sticks: Shape (stick_count, candidate_count, 2, 2); the endpoints of the sticks
            that the method selected among. None if the engine has no candidates.
        initial_pose: Where the estimate started.
    """

    person: Person
    step_joints: dict[str, np.ndarray]
    candidate_sticks: np.ndarray | None
    initial_pose: InitialPose


class BoxedPerson(NamedTuple):
    """A subject with its detection box: shape (4,); left, top, right and bottom in pixels."""

    box: np.ndarray
    person: Person


class FrameMeasurer(Protocol):
    """Measures every video frame, cropping around the poses in a neighboring frame."""

    @property
    def attribute_conflicts(self) -> Sequence[AttributeConflict]:
        """The pairs of values that `add_attributes` never gives together."""

    def search_frame(
        self, image: "ImagePyramid", *, threshold: float, max_detections: int
    ) -> list[BoxedPerson]:
        """Detect the subjects in one frame, without attributes, in descending order of score.

        Args:
            image: The frame.
            threshold: The minimum score of a subject.
            max_detections: The maximum number of subjects.
        """

    def measure_frames(
        self,
        images: Sequence["ImagePyramid"],
        people_before: list[BoxedPerson],
        last_people: list[BoxedPerson],
        *,
        detection_interval: int,
        threshold: float,
        max_detections: int,
    ) -> list[list[BoxedPerson]]:
        """Return the subjects in each of `images`, including the last, without attributes.

        Args:
            images: One or more consecutive frames of one scene.
            people_before: The result of `search_frame` on the frame before the first.
            last_people: The result of `search_frame` on the last frame.
            detection_interval: The maximum number of frames between two runs of the detector.
            threshold: The minimum score of a subject.
            max_detections: The maximum number of subjects in a frame.
        """

    def add_attributes(self, image: "ImagePyramid", person: Person) -> Person:
        """Return a copy of `person` with the attributes and confidences measured in `image`."""


class Engine(Protocol):
    """Detection and pose estimation for one model. Its methods are thread-safe."""

    @property
    def prunes_by_threshold(self) -> bool:
        """Whether the threshold can change which subjects are detected above it."""

    @property
    def frame_measurer(self) -> FrameMeasurer | None:
        """What measures consecutive video frames, if any.

        Without it, every frame is searched like a single image.
        """

    def detect(
        self,
        image: "ImagePyramid",
        on_detection: Callable[[Detection], Result],
        *,
        threshold: float,
        max_detections: int,
        threads: int,
    ) -> list[Result]:
        """Detect subjects and apply `on_detection` to each.

        Args:
            image: The image to search.
            on_detection: Called as soon as a subject is detected, so that its state can be
                freed; possibly also for one that non-maximum suppression later removes.
            threshold: The minimum score of a detection.
            max_detections: The maximum number of detections.
            threads: The number of threads to use.

        Returns:
            The results of `on_detection`, in descending order of detection score.
        """

    def estimate_pose(
        self, image: "ImagePyramid", detection: Detection, *, method: str, threads: int
    ) -> PoseEstimate:
        """Estimate the pose of `detection` with `method`, one of the model's `methods`."""


class EngineModel(Protocol):
    """An engine's trained parameters: a frozen dataclass that `model.h5` stores.

    It validates its fields in `__post_init__` and raises `InputError`. `lcapose.model` maps the
    stored `engine` to the class.
    """

    @property
    def engine(self) -> str:
        """The stored name that selects this model type."""

    @property
    def threshold(self) -> float:
        """The default minimum score of a detection."""

    @property
    def threshold_note(self) -> str | None:
        """A sentence that describes the data on which `threshold` was selected."""

    @property
    def skeleton(self) -> Skeleton:
        """The joints that the model predicts."""

    @property
    def methods(self) -> list[str]:
        """The names of the methods that the model can run. The last is the default."""

    @property
    def has_attribute_confidence(self) -> bool:
        """Whether predictions fill `Person.attribute_confidence`."""

    @property
    def predicts_visibility(self) -> bool:
        """Whether `Person.confidence` is the probability that a joint is visible."""

    @property
    def training_losses(self) -> dict[str, np.ndarray]:
        """The loss at each gradient step, by head name. Empty if the model records none."""

    def get_attribute_names(self, method: str) -> list[str]:
        """Return the keys of `Person.attributes` under `method`."""

    def create_engine(self, options: EngineOptions) -> Engine:
        """Create an engine that runs this model."""
