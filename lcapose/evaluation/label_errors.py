"""Find the training labels that disagree with the model that was trained on them.

A model fits the labels that are consistent with each other first, so these are often mistakes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_extent, compute_norm
from lcapose.structures.instance import Instance, Person

MIN_RELATIVE_DISTANCE = 0.1  # subject sizes
MIN_MEDIAN_MULTIPLE = 4  # of the median distance of the same joint in all instances
_MAX_CENTROID_DISTANCE = 0.5  # subject sizes between an instance and its prediction
_MAX_SWAP_RATIO = 0.3  # of a label's distance to another predicted joint, to that to its own


class Disagreement(NamedTuple):
    """A labeled instance that the model does not reproduce.

    Attributes:
        image: The training image.
        instance: The labels.
        person: The nearest prediction; None if there is none near the labels.
        joint_indices: The joints that disagree, the farthest first; empty without `person`.
        relative_distance: That of the farthest joint in subject sizes; 0 without `person`.
    """

    image: LabeledImage
    instance: Instance
    person: Person | None
    joint_indices: tuple[int, ...] = ()
    relative_distance: float = 0

    def find_confused_joint(self, joint_index: int) -> int | None:
        """Return the other predicted joint on which the label `joint_index` lies, if any."""
        assert self.person
        distances = compute_norm(self.person.joints - self.instance.joints[joint_index])
        is_confused = distances.min() < _MAX_SWAP_RATIO * distances[joint_index]
        return int(distances.argmin()) if is_confused else None


def find_disagreements(
    images: Sequence[LabeledImage], predictions: Mapping[str, Sequence[Person]]
) -> list[Disagreement]:
    """Return the suspect instances of `images`: the farthest first, and the undetected ones last.

    A joint disagrees if its distance exceeds both `MIN_RELATIVE_DISTANCE`, and
    `MIN_MEDIAN_MULTIPLE` times that joint's median, which is high if it is hard to label.

    Args:
        images: The training images.
        predictions: The model's subjects, by image key.
    """
    matches = [
        Disagreement(image, instance, _find_nearest(instance, predictions[image.key]))
        for image in images
        for instance in image.instances
    ]
    undetected = [match for match in matches if match.person is None]
    detected = [match for match in matches if match.person is not None]
    if not detected:
        return undetected
    distances = np.ma.masked_invalid([_compute_relative_distances(match) for match in detected])
    medians = np.ma.median(distances, axis=0).filled(0)
    thresholds = np.maximum(MIN_RELATIVE_DISTANCE, MIN_MEDIAN_MULTIPLE * medians)
    disagreements = []
    for match, row in zip(detected, distances.filled(0), strict=True):
        indices = [int(index) for index in np.argsort(-row) if row[index] > thresholds[index]]
        if indices:
            distance = float(row[indices[0]])
            disagreements.append(
                match._replace(joint_indices=tuple(indices), relative_distance=distance)
            )
    return sorted(disagreements, key=lambda match: -match.relative_distance) + undetected


def _find_nearest(instance: Instance, people: Sequence[Person]) -> Person | None:
    """Return the prediction with the least mean distance, among those at the labels' position."""
    labels = instance.joints[instance.labeled_mask]
    max_distance = _MAX_CENTROID_DISTANCE * compute_extent(labels)
    offsets = {person: person.joints[instance.labeled_mask] - labels for person in people}
    nearby = [p for p in people if compute_norm(offsets[p].mean(axis=0)) <= max_distance]
    return min(nearby, key=lambda person: compute_norm(offsets[person]).mean(), default=None)


def _compute_relative_distances(match: Disagreement) -> np.ndarray:
    """Return (joint_count,) distances in subject sizes, with NaN where a joint has no label.

    The size is the prediction's, which a misplaced label cannot inflate.
    """
    assert match.person
    size = max(float(compute_extent(match.person.joints[match.instance.labeled_mask])), 1)
    return compute_norm(match.person.joints - match.instance.joints) / size
