"""Select the instances of a `LabelSet` that can be trained on or scored by body part."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.io.labels.base import LabelSet, raise_if_errors
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box, is_outside_image
from lcapose.structures.instance import Instance, has_enough_joints
from lcapose.structures.joint_names import find_joint_indices
from lcapose.structures.skeleton import Skeleton

_PLACEHOLDER_COORDINATES = (0, -1)  # some tools write (0, 0) or (-1, -1) for a missing joint
_ROBOFLOW_COPY_PATTERN = re.compile(r"\.rf\..*")  # augmented copies are named NAME.rf.DIGEST.jpg
_MAX_OUTSIDE_IMAGE_FRACTION = 0.2  # a few subjects may well be mostly outside their image


def remove_placeholders(joints: np.ndarray) -> np.ndarray:
    """Return (joint_count, 2) `joints` with NaN in place of (0, 0) and (-1, -1)."""
    x, y = joints.T
    is_placeholder = (x == y) & np.isin(x, _PLACEHOLDER_COORDINATES)
    return np.where(is_placeholder[:, None], np.nan, joints)


def select_usable_instances(
    label_set: LabelSet, skeleton: Skeleton, source: str
) -> list[LabeledImage]:
    """Return each of `label_set.images` with its usable instances, on the joints of `skeleton`.

    Crowds and instances with too few joints become ignore boxes. A repeated instance counts once.

    Args:
        label_set: The labels. They must have every joint of `skeleton`, in any spelling.
        skeleton: Defines the joints and their order.
        source: The value of `LabeledImage.source`, which also prefixes the group ids.

    Raises:
        InputError: If the labels lack a joint of `skeleton`, or have no instances.
    """
    joint_indices = find_joint_indices(label_set.joint_names, skeleton.joint_names)
    raise_if_errors(
        [
            f"{label_set.path}: has no joint '{name}'; its joints are {label_set.joint_names}"
            for name, index in zip(skeleton.joint_names, joint_indices, strict=True)
            if index is None
        ]
    )
    if not any(image.instances for image in label_set.images):
        raise InputError(f"{label_set.path}: no annotations; export it again with its keypoints")
    return [_select_in_image(image, np.array(joint_indices), source) for image in label_set.images]


def check_joints_inside_images(images: list[LabeledImage], labels_path: Path) -> None:
    """Raise `InputError` if the joints lie mostly outside too many of `images`."""

    def is_mostly_outside(instance: Instance, image: LabeledImage) -> bool:
        joints = instance.joints[instance.labeled_mask]
        return bool(is_outside_image(joints, image.width, image.height).mean() > 0.5)

    labeled_images = [image for image in images if image.instances]
    outside_images = [
        image
        for image in labeled_images
        if any(is_mostly_outside(instance, image) for instance in image.instances)
    ]
    if len(outside_images) > _MAX_OUTSIDE_IMAGE_FRACTION * len(labeled_images):
        raise InputError(
            f"{labels_path}: the joints lie mostly outside {len(outside_images)} of "
            f"{len(labeled_images)} images, such as '{outside_images[0].file}'; were the images "
            "resized after labeling?"
        )


def _select_in_image(image: LabeledImage, joint_indices: np.ndarray, source: str) -> LabeledImage:
    """Apply `select_usable_instances` to one image."""
    instances: dict[bytes, Instance] = {}
    ignore_boxes = [] if image.ignore_boxes is None else list(image.ignore_boxes)
    for labeled in image.instances:
        mask = labeled.unannotated_mask
        instance = Instance(
            joints=remove_placeholders(labeled.joints)[joint_indices],
            attributes=labeled.attributes,
            area=labeled.area,
            unannotated_mask=None if mask is None else mask[joint_indices],
            box=labeled.box,
        )
        if has_enough_joints(instance) and not labeled.is_crowd:
            instances.setdefault(instance.joints.tobytes(), instance)
        elif labeled.box is not None:
            ignore_boxes.append(labeled.box)
        elif instance.labeled_mask.any():
            ignore_boxes.append(compute_bounding_box(instance.joints))
    return replace(
        image,
        source=source,
        instances=tuple(instances.values()),
        ignore_boxes=np.array(ignore_boxes, float) if ignore_boxes else None,
        group_id=f"{source}/{_ROBOFLOW_COPY_PATTERN.sub('', image.group_id or image.file)}",
    )
