"""Statistics of a data set: the sizes of its instances, and a summary for the user."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lcapose.structures.dataset import Dataset, LabeledImage
from lcapose.structures.geometry import compute_extent
from lcapose.structures.instance import get_min_joint_count
from lcapose.structures.joint_names import find_unpaired_joints
from lcapose.structures.skeleton import Skeleton

_MIN_LABELED_FRACTION = 0.7  # of the joints; a box around fewer underestimates the size
_OUTLIER_FRACTION = 0.02  # of the instances; search time is inversely quadratic in the minimum size
_SIZE_MARGIN = 0.85
_MIN_FRACTION_RANGE = (0.05, 0.3)


class InstanceSizes(NamedTuple):
    """The longer side of each instance's joint box.

    Attributes:
        pixels: Shape (instance_count,); in pixels.
        fractions: Shape (instance_count,); as fractions of the image's shorter side.
    """

    pixels: np.ndarray
    fractions: np.ndarray

    def get_min_fraction(self) -> float:
        """Return the value of `search.smallest` that covers these instances, outliers aside."""
        return round(float(np.clip(_get_lower_bound(self.fractions), *_MIN_FRACTION_RANGE)), 3)

    def get_min_pixels(self) -> float:
        """Return the minimum size in pixels that covers these instances, outliers aside."""
        return _get_lower_bound(self.pixels)

    def describe_undetectable(self, min_fraction: float, min_pixels: float = 0) -> str:
        """Return a warning about the instances below a search's size range, or "" if none is."""
        is_too_small = self.fractions < _SIZE_MARGIN * min_fraction
        is_too_small |= self.pixels < _SIZE_MARGIN * min_pixels
        if not is_too_small.any():
            return ""
        message = (
            f"{is_too_small.sum()} of {len(is_too_small)} training subjects are too small to be "
            f"found, since the search starts at {min_fraction:g} of an image's shorter side "
            "(`search.smallest`)"
        )
        if min_pixels:
            message += f" and at {min_pixels:.0f} pixels"
        return message


def _get_lower_bound(sizes: np.ndarray) -> float:
    return _SIZE_MARGIN * float(np.quantile(sizes, _OUTLIER_FRACTION, method="lower"))


def measure_instance_sizes(images: Sequence[LabeledImage]) -> InstanceSizes:
    """Return the sizes of the mostly labeled instances in `images`, or of all if there are none."""
    pairs = [(image, instance) for image in images for instance in image.instances]
    mostly_labeled = [
        (image, instance)
        for image, instance in pairs
        if instance.labeled_mask.mean() >= _MIN_LABELED_FRACTION
    ]
    pairs = mostly_labeled or pairs
    pixels = np.array([compute_extent(instance.joints) for _, instance in pairs])
    shorter_sides = [min(image.width, image.height) for image, _ in pairs]
    return InstanceSizes(pixels, pixels / shorter_sides)


def summarize_dataset(dataset: Dataset) -> list[str]:
    """Return lines with which a user can verify that `dataset` was read as intended."""
    return [
        *_summarize_counts(dataset),
        *_summarize_sizes(dataset),
        _summarize_missing_joints(dataset),
        *_summarize_skeleton(dataset.skeleton),
    ]


def _summarize_counts(dataset: Dataset) -> list[str]:
    lines = []
    for split_name, images in (("training", dataset.train), ("test", dataset.test)):
        instance_count = sum(len(image.instances) for image in images)
        lines.append(f"{split_name}: {len(images)} images with {instance_count} subjects")
    if dataset.negative_images or dataset.calibration_images or dataset.test_negative_images:
        lines.append(
            f"negative images: {len(dataset.negative_images)} for training, "
            f"{len(dataset.calibration_images)} for the threshold, "
            f"{len(dataset.test_negative_images)} for testing"
        )
    ignored_count = sum(
        len(image.ignore_boxes)
        for image in dataset.train + dataset.test
        if image.ignore_boxes is not None
    )
    if ignored_count:
        min_count = get_min_joint_count(dataset.skeleton.joint_count)
        lines.append(f"ignored: {ignored_count} crowds and subjects with under {min_count} joints")
    return lines


def _summarize_sizes(dataset: Dataset) -> list[str]:
    pixels, fractions = measure_instance_sizes(dataset.train + dataset.test)
    min_fraction = measure_instance_sizes(dataset.train).get_min_fraction()
    return [
        f"subject sizes: {pixels.min():.0f} to {pixels.max():.0f} pixels, median "
        f"{np.median(pixels):.0f}; {fractions.min():.2f} to {fractions.max():.2f} of the image's "
        "shorter side",
        f"default search.smallest for the hog engine: {min_fraction:g}",
    ]


def _summarize_missing_joints(dataset: Dataset) -> str:
    images = dataset.train + dataset.test
    is_missing = np.array([~each.labeled_mask for image in images for each in image.instances])
    line = f"missing joints: {is_missing.sum()} of {is_missing.size}"
    if is_missing.any():
        counts = zip(dataset.skeleton.joint_names, is_missing.sum(axis=0), strict=True)
        line += f" ({', '.join(f'{name} {count}' for name, count in counts if count)})"
    return line


def _summarize_skeleton(skeleton: Skeleton) -> list[str]:
    sticks = ", ".join(f"{stick.name} ({stick.start} to {stick.end})" for stick in skeleton.sticks)
    mirror_pairs = ", ".join("/".join(pair) for pair in skeleton.mirror_pairs)
    lines = [f"sticks: {sticks}", f"mirror pairs: {mirror_pairs or 'none'}"]
    if not skeleton.is_symmetric:
        unpaired = ", ".join(find_unpaired_joints(skeleton.joint_names, skeleton.mirror_pairs))
        lines.append(
            f"no horizontal flips, because these joints have no mirror pair: {unpaired}; "
            "`skeleton.mirror` sets the pairs"
        )
    return lines
