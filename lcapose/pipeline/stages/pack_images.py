"""Resize and crop one shard of the training images, for the compact networks."""

from collections.abc import Sequence

import numpy as np

from lcapose.config.compact import PackingConfig
from lcapose.engines.network.compact.training.shards import (
    ImagePacker,
    People,
    Shard,
    concatenate_shards,
)
from lcapose.engines.network.training_plan import spread_indices
from lcapose.io.images import read_image
from lcapose.io.labels.base import EXTRACTED_FRAMES_SUFFIX
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.geometry import compute_bounding_box

_BOX_MARGIN_FRACTION = 0.05  # of the longer side, around the joints of a person without a box


def run(job: Job) -> None:
    """Write `packed`: a list with one `Shard`, or an empty list if this shard has no image."""
    training_set = job.load("training", TrainingSet)
    config = job.get_config(PackingConfig)
    pose_weights = config.to_dict()["pose_weights"]
    # An exhaustively labeled data set also lists its labeled images as negatives.
    negatives = [image for image in training_set.negative_images if not image.instances]
    images = training_set.images + subsample_images(negatives, config.max_negative_count)
    indices = job.get_shard_indices(len(images))
    parts: list[Shard] = []
    for index in job.track_progress(indices, len(indices)):
        image = images[index]
        source = image.source.removesuffix(EXTRACTED_FRAMES_SUFFIX)
        packer = ImagePacker(
            is_exhaustive=not image.has_unlabeled_instances,
            pose_weight=pose_weights.get(source, 1),
        )
        people = _collect_people(image, training_set.skeleton.joint_count)
        parts.extend(packer.pack_image(read_image(image.get_path(job.source_paths)), people))
    job.save("packed", [concatenate_shards(parts)] if parts else [])


def subsample_images(images: Sequence[LabeledImage], max_count: int) -> list[LabeledImage]:
    """Return at most `max_count` evenly spaced images."""
    indices = spread_indices(sample_count=min(len(images), max_count), item_count=len(images))
    return [images[index] for index in indices]


def _collect_people(image: LabeledImage, joint_count: int) -> People:
    """Return the instances of `image`. One without a labeled box gets a box around its joints."""
    count = len(image.instances)
    people = People(
        boxes=np.empty((count, 4)),
        keypoints=np.empty((count, joint_count, 2)),
        is_annotated=np.ones((count, joint_count), bool),
    )
    for index, instance in enumerate(image.instances):
        box = instance.box
        if box is None or (box[2:] <= box[:2]).any():
            box = compute_bounding_box(instance.outline)
            margin = _BOX_MARGIN_FRACTION * (box[2:] - box[:2]).max()
            box = box + margin * np.array([-1, -1, 1, 1])
        people.boxes[index] = box.clip(0, (image.width, image.height) * 2)
        people.keypoints[index] = instance.joints
        if instance.unannotated_mask is not None:
            people.is_annotated[index] = ~instance.unannotated_mask
    return people
