"""Seeded splits and folds that keep each group of near duplicates together."""

import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lcapose.structures.dataset import FOLD_COUNT, LabeledImage
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Instance, has_enough_joints
from lcapose.structures.skeleton import Skeleton

_NUMBERED_NAME = re.compile(r"(?P<prefix>.*?)(?P<number>\d+)(?P<suffix>\D*(?:\.\w+)?)", re.DOTALL)
_MAX_UNDIVIDED_FRACTION = 0.2  # a video with a larger fraction of the frames is divided
_SEGMENT_COUNT = 15  # for a data set that is a single video
_IMAGE_WEIGHT = 0.01  # relative to an instance, so that empty images also spread over the folds


def group_consecutive_frames(images: list[LabeledImage]) -> list[LabeledImage]:
    """Return `images` with a common `group_id` for consecutive frames of a video.

    Group ids that differ only in their last number are taken to be frames of one video. A video
    becomes one group if that leaves enough other images to hold out, and several segments if not.
    """
    videos = list_video_frames(image.group_id for image in images)
    total_count = sum(map(len, videos))
    merged_ids: dict[str, str] = {}
    for frames in videos:
        group_ids = [group_id for _, group_id in frames]
        segments = [group_ids]
        if len(group_ids) > _MAX_UNDIVIDED_FRACTION * total_count:
            segments = divide_into_segments(group_ids, total_count, total_count // FOLD_COUNT)
        merged_ids |= {group_id: segment[0] for segment in segments for group_id in segment}
    return [replace(image, group_id=merged_ids[image.group_id]) for image in images]


def list_video_frames(group_ids: Iterable[str]) -> list[list[tuple[int, str]]]:
    """Return for each video the (frame number, group id) of its distinct frames, in order."""
    videos: dict[tuple[str, str], set[tuple[int, str]]] = {}
    for group_id in group_ids:
        if match := _NUMBERED_NAME.fullmatch(group_id):
            video_key = (match["prefix"], match["suffix"])
            frame_number = int(match["number"])
        else:
            video_key = (group_id, "")
            frame_number = 0
        videos.setdefault(video_key, set()).add((frame_number, group_id))
    return [sorted(videos[video_key]) for video_key in sorted(videos)]


def divide_into_segments(
    group_ids: list[str], total_count: int, max_length: int
) -> list[list[str]]:
    """Divide the consecutive frames `group_ids` into segments of about equal length.

    Args:
        group_ids: Frames of one video.
        total_count: The number of frames in the data set; a segment has at most a 15th of them.
        max_length: A further limit on a segment's length, which is at least 1.
    """
    if not group_ids:
        return []
    max_length = max(min(math.ceil(total_count / _SEGMENT_COUNT), max_length), 1)
    segments = np.array_split(np.arange(len(group_ids)), math.ceil(len(group_ids) / max_length))
    return [[group_ids[index] for index in segment] for segment in segments]


def split_holdout(
    images: list[LabeledImage], fraction: float, seed: int
) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return the kept and the held-out images, each in their original order.

    About `fraction` of the groups with instances is held out, and of those without. Of the former,
    at least one is held out, provided that two are kept.
    """
    positive_groups = []
    negative_groups = []
    for group in _shuffle_groups(images, seed + 1):
        if any(image.instances for image in group):
            positive_groups.append(group)
        else:
            negative_groups.append(group)
    positive_count = max(round(fraction * len(positive_groups)), 1)
    positive_count = min(positive_count, max(len(positive_groups) - 2, 0))
    negative_count = round(fraction * len(negative_groups))
    held_out_groups = positive_groups[:positive_count] + negative_groups[:negative_count]
    held_out = {image for group in held_out_groups for image in group}
    return (
        [image for image in images if image not in held_out],
        [image for image in images if image in held_out],
    )


def assign_folds(images: list[LabeledImage], seed: int) -> list[LabeledImage]:
    """Return `images` with their `fold` set. Each group, largest first, joins the smallest fold."""
    fold_sizes = np.zeros(FOLD_COUNT)
    folds_by_group = {}
    for group in sorted(_shuffle_groups(images, seed), key=len, reverse=True):
        fold = int(fold_sizes.argmin())
        folds_by_group[group[0].group_id] = fold
        fold_sizes[fold] += sum(len(image.instances) + _IMAGE_WEIGHT for image in group)
    return [replace(image, fold=folds_by_group[image.group_id]) for image in images]


def shuffle_group_ids(group_ids: Iterable[str], seed: int) -> list[str]:
    """Return `group_ids` ordered by a digest of each, so that a new one moves no other."""
    return sorted(group_ids, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest())


def _shuffle_groups(images: list[LabeledImage], seed: int) -> list[list[LabeledImage]]:
    """Return the groups of `images`, in the order of `shuffle_group_ids`."""
    groups: dict[str, list[LabeledImage]] = {}
    for image in images:
        groups.setdefault(image.group_id, []).append(image)
    return [groups[group_id] for group_id in shuffle_group_ids(groups, seed)]


def convert_to_skeleton(
    image: LabeledImage, source_skeleton: Skeleton, target_skeleton: Skeleton
) -> LabeledImage:
    """Return `image` with the joints of `target_skeleton`, matched by name.

    Joints that `source_skeleton` lacks are marked as unannotated. Instances that are left with too
    few joints are dropped.
    """
    if source_skeleton == target_skeleton:
        return image
    source_names = source_skeleton.joint_names
    target_names = target_skeleton.joint_names
    unannotated_mask = np.array([name not in source_names for name in target_names])
    source_indices = [source_names.index(name) for name in target_names if name in source_names]

    def convert_instance(instance: Instance) -> Instance:
        joints = np.full((len(target_names), 2), np.nan)
        joints[~unannotated_mask] = instance.joints[source_indices]
        if not unannotated_mask.any():
            return Instance(joints, instance.attributes, area=instance.area, box=instance.box)
        return Instance(
            joints,
            instance.attributes,
            extent_box=compute_bounding_box(instance.joints),
            unannotated_mask=unannotated_mask,
        )

    instances = map(convert_instance, image.instances)
    return replace(image, instances=tuple(filter(has_enough_joints, instances)))


def remove_attributes(image: LabeledImage) -> LabeledImage:
    """Return `image` without its instances' attribute labels."""
    instances = tuple(replace(instance, attributes={}) for instance in image.instances)
    return replace(image, instances=instances)
