"""Validate labeled images against their files, and find duplicates among them."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose.errors import InputError
from lcapose.io.geometry import DisplayTransform
from lcapose.io.images import read_image, read_image_transform
from lcapose.io.labels.base import LabelOrientation, raise_if_errors
from lcapose.io.labels.selection import check_joints_inside_images
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box


class ValidatedImage(NamedTuple):
    """An image that was decoded.

    Attributes:
        image: With its size, and its labels in displayed pixels.
        digest: Of its pixels, so identical images share it.
    """

    image: LabeledImage
    digest: str


def validate_images(
    images: list[LabeledImage],
    directory: Path,
    labels_path: Path,
    label_orientation: LabelOrientation = None,
) -> list[ValidatedImage]:
    """Decode every image, and convert its labels to displayed pixels.

    Args:
        images: Their recorded size may be 0, for unknown.
        directory: The directory that their files are relative to.
        labels_path: The file that lists them, for messages.
        label_orientation: Whether the labeling tool applied the EXIF orientation.

    Raises:
        InputError: With every image that is unreadable or does not fit its labels.
    """
    validated_images = []
    errors = []
    readable_count = 0
    for image in images:
        try:
            pixels = read_image(directory / image.file)
            readable_count += 1
            transform = read_image_transform(directory / image.file)
            image = _convert_to_display(image, transform, label_orientation)
        except InputError as error:
            errors.append(f"{labels_path}: image '{image.file}': {error}")
            continue
        validated_images.append(ValidatedImage(image, compute_pixel_digest(pixels)))
    if images and not readable_count:
        errors.insert(0, f"{labels_path}: none of its images is in {directory}; set `images`")
    raise_if_errors(errors)
    check_joints_inside_images([image for image, _ in validated_images], labels_path)
    return validated_images


def compute_pixel_digest(pixels: np.ndarray) -> str:
    """Return the hexadecimal digest of the shape and the values of an image's `pixels`."""
    digest = hashlib.sha1(str(pixels.shape).encode(), usedforsecurity=False)
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def merge_duplicate_groups(validated_images: list[ValidatedImage]) -> list[LabeledImage]:
    """Return the images with the groups of identical ones merged, so that no split parts them."""
    parent_ids: dict[str, str] = {}

    def find_root(group_id: str) -> str:
        while group_id in parent_ids:
            group_id = parent_ids[group_id]
        return group_id

    first_group_ids: dict[str, str] = {}
    for image, digest in validated_images:
        root = find_root(image.group_id)
        first_root = find_root(first_group_ids.setdefault(digest, image.group_id))
        if root != first_root:
            parent_ids[root] = first_root
    return [replace(image, group_id=find_root(image.group_id)) for image, _ in validated_images]


def find_duplicates(
    first: list[ValidatedImage], second: list[ValidatedImage]
) -> list[tuple[str, str]]:
    """Return the file in `first` and the file in `second` of each image that is in both."""
    first_files = {digest: image.file for image, digest in first}
    return [(first_files[digest], image.file) for image, digest in second if digest in first_files]


def _convert_to_display(
    image: LabeledImage, transform: DisplayTransform, label_orientation: LabelOrientation
) -> LabeledImage:
    """Return `image` with its displayed size, and its labels in displayed pixels.

    Raises:
        InputError: If the orientation of the labels is unknown, or their recorded size is wrong.
    """
    recorded_size = (image.width, image.height) if image.width else None
    has_labels = bool(image.instances) or image.ignore_boxes is not None
    size_implies_displayed = recorded_size == transform.display_size != transform.stored_size
    is_orientation_known = label_orientation is not None or size_implies_displayed
    if has_labels and not transform.is_identity and not is_orientation_known:
        raise InputError(
            f"its EXIF orientation ({transform.orientation}) rotates or mirrors it, which some "
            "labeling tools ignore. Set the data set's `labelled_on` to `displayed` if yours "
            "showed it as image viewers do, or else to `stored`"
        )

    is_stored = label_orientation == "stored"
    expected_size = transform.stored_size if is_stored else transform.display_size
    is_unlabeled_at_stored_size = not has_labels and recorded_size == transform.stored_size
    if recorded_size not in (None, expected_size) and not is_unlabeled_at_stored_size:
        raise InputError(
            f"it is {expected_size[0]}x{expected_size[1]} as {label_orientation or 'displayed'}, "
            f"but was labeled as {image.width}x{image.height}; export images and labels together"
        )

    width, height = transform.display_size
    image = replace(image, width=width, height=height)
    if not is_stored:
        return image
    ignore_boxes = image.ignore_boxes
    if ignore_boxes is not None:
        ignore_boxes = compute_bounding_box(transform.to_display(ignore_boxes.reshape(-1, 2, 2)))
    instances = []
    for instance in image.instances:
        box = instance.box
        if box is not None:
            box = compute_bounding_box(transform.to_display(box.reshape(2, 2)))
        instances.append(replace(instance, joints=transform.to_display(instance.joints), box=box))
    return replace(image, instances=tuple(instances), ignore_boxes=ignore_boxes)
