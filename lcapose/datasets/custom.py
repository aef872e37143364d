"""Read a user's data set from labels and directories of images."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lcapose.datasets.holdout import (
    SplitRecord,
    read_split_record,
    select_test_groups,
    write_split_record,
)
from lcapose.datasets.image_validation import (
    ValidatedImage,
    find_duplicates,
    merge_duplicate_groups,
    validate_images,
)
from lcapose.datasets.splits import group_consecutive_frames
from lcapose.errors import InputError
from lcapose.io.labels.base import (
    EXTRACTED_FRAMES_SUFFIX,
    LabelOrientation,
    LabelSet,
    ReadOptions,
    describe_images_without_keypoints,
    format_examples,
    raise_if_errors,
)
from lcapose.io.labels.loading import load_training_labels
from lcapose.io.labels.selection import select_usable_instances
from lcapose.io.labels.skeleton_inference import (
    SkeletonSetting,
    infer_skeleton,
    list_configured_joints,
)
from lcapose.runtime.files import IMAGE_SUFFIXES, find_files
from lcapose.structures.attribute_labels import unify_spellings
from lcapose.structures.dataset import DataSource, LabeledImage
from lcapose.structures.instance import get_min_joint_count
from lcapose.structures.joint_names import find_joint_indices
from lcapose.structures.skeleton import Skeleton

logger = logging.getLogger(__name__)

MIN_INSTANCE_COUNT = 10
MIN_IMAGE_COUNT = 5


class LabelLocation(NamedTuple):
    """Where one set of labels is.

    Attributes:
        source: The value of `LabeledImage.source` for its images.
        labels_path: The labels' file or project directory.
        image_directory: The directory that `source` stands for.
    """

    source: str
    labels_path: Path
    image_directory: Path


class _Split(NamedTuple):
    label_set: LabelSet
    source: str
    directory: Path  # that the images' files are relative to


def read_custom_dataset(
    train: Sequence[LabelLocation],
    test: LabelLocation | None = None,
    *,
    negatives: Sequence[ValidatedImage] = (),
    category: str | None = None,
    skeleton_config: SkeletonSetting = None,
    label_orientation: LabelOrientation = None,
    is_exhaustive: bool = False,
    test_fraction: float = 0.2,
    seed: int = 0,
    frame_directory: Path = Path(),
    record_path: Path | None = None,
    warn: Callable[[str], None] = logger.warning,
) -> DataSource:
    """Read and validate the training and test images of a data set.

    Args:
        train: The sets of training labels. The first defines the skeleton. For an image that is
            in several, the last one's labels count.
        test: The test labels. By default each set's own test split is used, or else a part of it
            is held out.
        negatives: Images without subjects. No labeled image may be among them.
        category: The name of the category to read; None reads all that have the same joints.
        skeleton_config: The data set's `skeleton` setting.
        label_orientation: Whether the labeling tool applied the EXIF orientation.
        is_exhaustive: Whether the user declares that images without labels show no subject.
        test_fraction: The fraction of `train` to hold out.
        seed: Selects the held-out images.
        frame_directory: Frames of videos are saved in its subdirectory `LabelLocation.source`.
            Their source name gets the suffix `EXTRACTED_FRAMES_SUFFIX`.
        record_path: The `SplitRecord` that keeps images in their splits. It is created or updated.
        warn: Receives a message for each part of the labels that is skipped or substituted.

    Raises:
        InputError: If the labels or images are invalid, too few, or in more than one split.
    """

    def load_split(location: LabelLocation) -> _Split:
        options = ReadOptions(
            image_directory=location.image_directory.resolve(),
            category=category,
            preferred_joint_names=list_configured_joints(skeleton_config),
            label_orientation=label_orientation,
        )
        directory = frame_directory / location.source
        label_set, is_extracted = load_training_labels(location.labels_path, options, directory)
        for warning in label_set.warnings:
            warn(warning)
        if is_extracted:
            return _Split(label_set, location.source + EXTRACTED_FRAMES_SUFFIX, directory)
        return _Split(label_set, location.source, location.image_directory)

    def validate_split(split: _Split, images: list[LabeledImage]) -> list[ValidatedImage]:
        label_set = replace(split.label_set, images=images)
        validated_images = validate_images(
            select_usable_instances(label_set, skeleton, split.source),
            split.directory,
            label_set.path,
            "displayed" if label_set.is_in_display_coordinates else label_orientation,
        )
        _check_not_negatives(validated_images, list(negatives))
        has_negatives = is_exhaustive or (
            label_set.is_exhaustive if split in train_splits else has_exhaustive_set
        )
        for warning in _describe_skipped_images(
            label_set, validated_images, skeleton, has_negatives
        ):
            warn(warning)
        if has_exhaustive_set and not has_negatives:  # another set's empty images are negatives
            return [each for each in validated_images if each.image.instances]
        return validated_images

    train_splits = list(map(load_split, train))
    label_sets = [split.label_set for split in train_splits]
    has_exhaustive_set = any(label_set.is_exhaustive for label_set in label_sets)
    skeleton = infer_skeleton(label_sets[0], skeleton_config)
    for warning in _describe_merged_and_skipped_names(label_sets):
        warn(warning)
    validated_train = _remove_relabeled_images(
        [validate_split(split, split.label_set.images) for split in train_splits], label_sets, warn
    )

    test_splits = [split for split in train_splits if split.label_set.test_images]
    divided_sources = {split.source for split in train_splits if split not in test_splits}
    if test:
        test_splits = [load_split(test)]
        divided_sources = set()
    validated_test = [
        validated
        for split in test_splits
        for validated in validate_split(
            split, split.label_set.test_images or split.label_set.images
        )
    ]
    raise_if_errors(
        [
            f"the test image '{test_file}' is a training image too, as '{train_file}'; keep it in "
            "one split"
            for train_file, test_file in find_duplicates(validated_train, validated_test)
        ]
    )

    images = merge_duplicate_groups(validated_train) + merge_duplicate_groups(validated_test)
    images = _unify_attribute_spellings(images)
    train_images = images[: len(validated_train)]
    test_images = images[len(validated_train) :]
    min_joint_count = get_min_joint_count(skeleton.joint_count)
    _check_instance_count(train_images, [each.labels_path for each in train], min_joint_count)
    if test_images and not any(image.instances for image in test_images):
        raise InputError(
            f"{test_splits[0].label_set.path}: no subject has {min_joint_count} labeled joints, so "
            "there is none to test on"
        )

    record = _load_split_record(record_path, seed, None if test else test_fraction, warn)
    recorded_splits = record.find_splits(validated_train)
    indices = [index for index, image in enumerate(train_images) if image.source in divided_sources]
    test_group_ids = select_test_groups(
        [train_images[index] for index in indices],
        [recorded_splits[index] for index in indices],
        fraction=test_fraction,
        seed=seed,
    )
    kept_images: list[LabeledImage] = []
    test_images = group_consecutive_frames(test_images)
    for validated, image, grouped_image in zip(
        validated_train, train_images, group_consecutive_frames(train_images), strict=True
    ):
        is_held_out = image.group_id in test_group_ids
        record.add([validated], "test" if is_held_out else "train")
        (test_images if is_held_out else kept_images).append(grouped_image)
    record.add(validated_test, "test")
    if record_path:
        write_split_record(record_path, record)
    return DataSource(skeleton, kept_images, test_images, has_exhaustive_set)


def read_negative_images(directory: Path) -> list[ValidatedImage]:
    """Decode the images under `directory`, which show no subject.

    Raises:
        InputError: If there are none, or one is unreadable.
    """
    files = [
        path.relative_to(directory).as_posix() for path in find_files(directory, IMAGE_SUFFIXES)
    ]
    if not files:
        raise InputError(
            f"{directory}: no images; `negatives` is a directory of images without subjects, or "
            "`inria`"
        )
    images = [LabeledImage("negatives", file, width=0, height=0, group_id=file) for file in files]
    return validate_images(images, directory, labels_path=directory)


def _load_split_record(
    path: Path | None, seed: int, test_fraction: float | None, warn: Callable[[str], None]
) -> SplitRecord:
    """Return the record at `path`, or an empty one if it is missing or has other settings."""
    if path and path.exists():
        record = read_split_record(path)
        if (record.seed, record.test_fraction) == (seed, test_fraction):
            return record
        if test_fraction is not None:
            warn(f"{path}: `seed`, `test_share` or the test set changed, so the splits are new")
    return SplitRecord(seed=seed, test_fraction=test_fraction)


def _describe_merged_and_skipped_names(label_sets: Sequence[LabelSet]) -> list[str]:
    """Return warnings for categories that train as one, and joints that the first set lacks."""
    warnings = []
    first_set = label_sets[0]
    for label_set in label_sets:
        if len(category_names := list(label_set.category_ids)) > 1:
            warnings.append(
                f"{', '.join(category_names)} have the same joints, and train as one; "
                "`category` selects one"
            )
        indices = find_joint_indices(label_set.joint_names, first_set.joint_names)
        if names := [name for i, name in enumerate(label_set.joint_names) if i not in indices]:
            warnings.append(
                f"{label_set.path}: skipped the joints {', '.join(names)}, which "
                f"{first_set.path} lacks"
            )
    return warnings


def _remove_relabeled_images(
    image_lists: Sequence[list[ValidatedImage]],
    label_sets: Sequence[LabelSet],
    warn: Callable[[str], None],
) -> list[ValidatedImage]:
    """Concatenate the images of `label_sets`, keeping one set's labels for each distinct image.

    That is the last set in which the image has instances.
    """
    ranks: dict[str, tuple[bool, int]] = {}
    for set_index, images in enumerate(image_lists):
        for image, digest in images:
            ranks[digest] = max(ranks.get(digest, (False, 0)), (bool(image.instances), set_index))
    kept_images = []
    for set_index, images in enumerate(image_lists):
        kept_images += [each for each in images if ranks[each.digest][1] == set_index]
        if files := [each.image.file for each in images if ranks[each.digest][1] != set_index]:
            warn(
                f"{label_sets[set_index].path}: skipped {len(files)} of its images, which another "
                f"set labels too: {format_examples(files)}"
            )
    return kept_images


def _check_not_negatives(images: list[ValidatedImage], negatives: list[ValidatedImage]) -> None:
    """Raise `InputError` for each image with instances that is also among `negatives`."""
    labeled_images = [validated for validated in images if validated.image.instances]
    raise_if_errors(
        [
            f"'{file}' has labeled subjects, but is in the `negatives` directory as '{copy}'"
            for file, copy in find_duplicates(labeled_images, negatives)
        ]
    )


def _describe_skipped_images(
    label_set: LabelSet, images: list[ValidatedImage], skeleton: Skeleton, has_negatives: bool
) -> list[str]:
    """Return a warning for each reason why some of `images` are not used at all.

    With `has_negatives`, an image without any annotation is used, as a negative.
    """
    unlabeled_files = []
    sparse_files = []
    for original, (image, _) in zip(label_set.images, images, strict=True):
        if image.instances:
            continue
        if any(instance.labeled_mask.any() for instance in original.instances):
            sparse_files.append(image.file)
        elif image.ignore_boxes is not None or not has_negatives:
            unlabeled_files.append(image.file)

    warnings = []
    if unlabeled_files:
        warning = describe_images_without_keypoints(label_set.path, unlabeled_files)
        if not has_negatives:
            warning += ". If images without annotations show no subject, set `everyone_labelled`"
        warnings.append(warning)
    if sparse_files:
        warnings.append(
            f"{label_set.path}: skipped {len(sparse_files)} of its images, in which no subject has "
            f"{get_min_joint_count(skeleton.joint_count)} keypoints: "
            f"{format_examples(sparse_files)}"
        )
    return warnings


def _unify_attribute_spellings(images: list[LabeledImage]) -> list[LabeledImage]:
    """Return `images` with one spelling for each attribute name and label."""
    all_labels = [instance.attributes for image in images for instance in image.instances]
    unified_labels = iter(unify_spellings(all_labels))
    return [
        replace(
            image,
            instances=tuple(
                replace(instance, attributes=next(unified_labels)) for instance in image.instances
            ),
        )
        for image in images
    ]


def _check_instance_count(
    images: list[LabeledImage], labels_paths: Sequence[Path], min_joint_count: int
) -> None:
    """Raise `InputError` if `images` have too few instances, or too few distinct images."""
    instance_count = sum(len(image.instances) for image in images)
    image_count = len({image.group_id for image in images if image.instances})
    if instance_count < MIN_INSTANCE_COUNT or image_count < MIN_IMAGE_COUNT:
        raise InputError(
            f"{', '.join(map(str, labels_paths))}: too few people: {instance_count} in "
            f"{image_count} different images. "
            f"Label at least {MIN_INSTANCE_COUNT} in {MIN_IMAGE_COUNT}, each with "
            f"{min_joint_count} or more joints"
        )
