"""The report's list of the training labels that disagree with the model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lcapose.evaluation.label_errors import (
    MIN_MEDIAN_MULTIPLE,
    MIN_RELATIVE_DISTANCE,
    Disagreement,
    find_disagreements,
)
from lcapose.io.images import read_image
from lcapose.reporting.drawing import draw_keypoint_errors
from lcapose.reporting.formats import Table
from lcapose.reporting.html import Figure, encode_image_uri
from lcapose.structures.dataset import TrainingSet
from lcapose.structures.geometry import compute_norm
from lcapose.structures.instance import Person

_MAX_LISTED_COUNT = 200
_MAX_DRAWN_COUNT = 24
_MAX_DESCRIBED_JOINTS = 3


class LabelCheck(NamedTuple):
    """A sentence, a table with a row for each suspect instance, and the first ones drawn."""

    summary: str
    table: Table
    figures: list[Figure]


def build_label_check(
    training_set: TrainingSet,
    predictions: Mapping[str, Sequence[Person]],
    directories: Mapping[str, str],
) -> LabelCheck:
    """Compare `training_set` with `predictions`, by image key. `directories` locate its images."""
    disagreements = find_disagreements(training_set.images, predictions)
    names = training_set.skeleton.joint_names
    listed = disagreements[:_MAX_LISTED_COUNT]
    title = "Training labels that disagree with the model"
    if len(listed) < len(disagreements):
        title += f" (the first {len(listed)} of {len(disagreements)})"
    rows = [[each.image.file, _locate(each), _describe(each, names)] for each in listed]
    note = (
        "These are often mislabelled, and otherwise hard for the model. A joint is listed if it is "
        f"off by over {MIN_RELATIVE_DISTANCE} times its subject's size, and by over "
        f"{MIN_MEDIAN_MULTIPLE} times that joint's median. A mistake that the model has learned is "
        "not found. Below, a line joins each label (green circle) to its prediction (red dot)."
    )
    return LabelCheck(
        summary=f"The labels of {len(disagreements)} of the {training_set.instance_count} training "
        "instances disagree with the model.",
        table=Table(title, ["image", "position", "disagreement"], rows, note),
        figures=[_draw(each, names, directories) for each in listed[:_MAX_DRAWN_COUNT]],
    )


def _locate(disagreement: Disagreement) -> str:
    """Return the position of the worst label, or the centroid of an undetected instance."""
    instance = disagreement.instance
    x, y = instance.joints[instance.labeled_mask].mean(axis=0)
    if disagreement.joint_indices:
        x, y = instance.joints[disagreement.joint_indices[0]]
    return f"{x:.0f}, {y:.0f}"


def _describe(disagreement: Disagreement, names: Sequence[str]) -> str:
    person = disagreement.person
    if person is None:
        return "no subject is detected there"
    distances = compute_norm(person.joints - disagreement.instance.joints)
    parts = []
    for index in disagreement.joint_indices[:_MAX_DESCRIBED_JOINTS]:
        confused_index = disagreement.find_confused_joint(index)
        confusion = "" if confused_index is None else f", on the predicted {names[confused_index]}"
        parts.append(
            f"{names[index]} is {distances[index]:.0f} px off{confusion} "
            f"(confidence {person.confidence[index]:.2f})"
        )
    if omitted_count := len(disagreement.joint_indices) - len(parts):
        parts.append(f"{omitted_count} more")
    return "; ".join(parts)


def _draw(
    disagreement: Disagreement, names: Sequence[str], directories: Mapping[str, str]
) -> Figure:
    labels = disagreement.instance.joints
    pixels = read_image(disagreement.image.get_path(directories))
    joints = disagreement.person.joints if disagreement.person else labels
    suspects = [names[index] for index in disagreement.joint_indices[:_MAX_DESCRIBED_JOINTS]]
    caption = f"{disagreement.image.file}: {', '.join(suspects) or 'not detected'}"
    return Figure(encode_image_uri(draw_keypoint_errors(pixels, labels, joints)), caption)
