"""Labeled images, and the data sets and splits that they form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lcapose.structures.instance import Instance
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored, transient

FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class LabeledImage:
    """An image or a video frame with its instances.

    Attributes:
        source: The name of the directory that `file` is relative to, so that artifacts contain no
            absolute path. If it is empty, `file` is a complete path.
        file: The path of the image or video.
        width: In pixels.
        height: In pixels.
        instances: The labeled subjects.
        ignore_boxes: Shape (box_count, 4); crowds and subjects with too few labeled joints.
        group_id: Shared by near duplicates, which stay together in splits and in resampling.
        fold: The index of the cross-validation fold.
        has_unlabeled_instances: True if the image may show unlabeled subjects although the rest of
            its data set is labeled exhaustively.
        frame_index: The index of the frame, if `file` is a video.
        image_id: The image's id in a COCO file, or its position in another label file.
        load_pixels: Returns the (height, width, 3) RGB pixels, if `file` is not an image file.
    """

    source: str = stored("source")
    file: str = stored("file")
    width: int = stored("width")
    height: int = stored("height")
    instances: tuple[Instance, ...] = stored("people", default=())
    ignore_boxes: np.ndarray | None = stored("ignore", default=None)
    group_id: str = stored("shot", default="")
    fold: int = stored("fold", default=0)
    has_unlabeled_instances: bool = stored("bystanders", default=False)
    frame_index: int | None = stored("frame_index", default=None)
    image_id: int | str | None = transient()
    load_pixels: Callable[[], np.ndarray] | None = transient()

    @property
    def key(self) -> str:
        """The image's unique name in a data set."""
        return f"{self.source}/{self.file}"

    def get_path(self, directories: Mapping[str, str] | None = None) -> Path:
        """Return the path of `file`, given the `directories` by source name."""
        if not self.source:
            return Path(self.file)
        return Path((directories or {})[self.source]) / self.file


@dataclass(frozen=True, eq=False)
class DataSource:
    """One published or custom set of labeled images.

    Attributes:
        is_exhaustive: True if an image without instances is known to show no subject.
    """

    skeleton: Skeleton = stored("skeleton")
    train: list[LabeledImage] = stored("train")
    test: list[LabeledImage] = stored("test")
    is_exhaustive: bool = stored("complete", default=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """All images of a data set, from which each split takes a `TrainingSet` and an `EvaluationSet`.

    Attributes:
        train: Training images with instances.
        test: Test images with instances.
        negative_images: Images without subjects, for training.
        calibration_images: Images without subjects, for selecting the detection threshold.
        test_negative_images: Images without subjects, for counting false positives.
        attribute_images: Test images with attribute labels but no joints.
        is_exhaustive: True if every subject in the training images is labeled.
    """

    skeleton: Skeleton = stored("skeleton")
    train: list[LabeledImage] = stored("train")
    test: list[LabeledImage] = stored("test")
    negative_images: list[LabeledImage] = stored("person_free")
    calibration_images: list[LabeledImage] = stored("calibration")
    test_negative_images: list[LabeledImage] = stored("empty")
    attribute_images: list[LabeledImage] = stored("photos")
    is_exhaustive: bool = stored("everyone_labelled")


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The data that training may use. Its instances carry no attribute labels.

    Attributes:
        images: Images with instances.
        negative_images: Images to mine negatives from. Any subject in them is labeled.
        calibration_images: Images without subjects that only select the detection threshold.
    """

    skeleton: Skeleton = stored("skeleton")
    images: list[LabeledImage] = stored("pictures")
    negative_images: list[LabeledImage] = stored("backgrounds")
    calibration_images: list[LabeledImage] = stored("calibration")

    @property
    def instance_count(self) -> int:
        """The number of instances in `images`."""
        return len(self.image_instance_pairs)

    @cached_property
    def image_instance_pairs(self) -> list[tuple[LabeledImage, Instance]]:
        """Every instance of `images`, with its image."""
        return [(image, instance) for image in self.images for instance in image.instances]

    @cached_property
    def last_fold(self) -> int:
        """The highest fold index, which is held out to select a network's threshold."""
        return max(image.fold for image in self.images)


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The ground truth that a model is scored on.

    Attributes:
        images: Images with instances.
        negative_images: Images without subjects, for counting false positives.
        attribute_images: Images with attribute labels but no joints.
    """

    skeleton: Skeleton = stored("skeleton")
    images: list[LabeledImage] = stored("pictures")
    negative_images: list[LabeledImage] = stored("empty")
    attribute_images: list[LabeledImage] = stored("photos")
