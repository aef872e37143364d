"""COCO's average precision over object keypoint similarity (OKS), computed by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lcapose.errors import InputError
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Instance

_STATISTIC_INDICES = {"AP": 0, "AP50": 1, "AP75": 2, "AR": 5}  # in COCOeval.stats


def compute_average_precision(
    true_instances: Sequence[Sequence[Instance]],
    predicted_instances: Sequence[Sequence[Instance]],
    sigmas: np.ndarray,
) -> dict[str, float]:
    """Return AP, AP50, AP75 and AR in percent, averaged over the instances' categories.

    As in pycocotools, every label counts however few joints it has. One without `box` or `area`
    uses the box of its joints.

    Args:
        true_instances: The labels of each image. The order of images breaks ties between scores.
        predicted_instances: The predictions for each image.
        sigmas: Shape (joint_count,); the OKS sigma of each joint.

    Raises:
        InputError: All labels are to be ignored.
    """
    labels = [
        _convert_instance(instance, image_id) | _get_label_fields(instance)
        for image_id, instances in enumerate(true_instances, start=1)
        for instance in instances
        if instance.box is not None or instance.labeled_mask.any()
    ]
    predictions = [
        _convert_instance(instance, image_id) | {"score": instance.score or 0, "area": 1}
        for image_id, instances in enumerate(predicted_instances, start=1)
        for instance in instances
    ]
    image_count = len(true_instances)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = COCOeval(
            _create_index(labels, image_count), _create_index(predictions, image_count), "keypoints"
        )
        evaluator.params.kpt_oks_sigmas = sigmas
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    if evaluator.stats[0] < 0:
        raise InputError("every label is a crowd or has `num_keypoints` 0, so OKS scores none")
    return {
        name: round(100 * float(evaluator.stats[index]), 2)
        for name, index in _STATISTIC_INDICES.items()
    }


def _convert_instance(instance: Instance, image_id: int) -> dict[str, Any]:
    """Return the COCO fields that labels and predictions share. A NaN joint becomes 0, 0, 0."""
    triples = np.column_stack([np.nan_to_num(instance.joints), instance.labeled_mask])
    return {
        "image_id": image_id,
        "category_id": str(instance.category),
        "keypoints": triples.ravel().tolist(),
    }


def _get_label_fields(instance: Instance) -> dict[str, Any]:
    """Return the COCO fields that only labels have."""
    labeled_joints = instance.joints[instance.labeled_mask]
    box = compute_bounding_box(labeled_joints) if instance.box is None else instance.box
    box_size = box[2:] - box[:2]
    extent = np.ptp(labeled_joints, axis=0) if len(labeled_joints) else box_size
    return {
        "num_keypoints": 0 if instance.ignore_in_oks else len(labeled_joints),
        "bbox": [*box[:2], *box_size],
        "area": instance.area or extent.prod(),
        "iscrowd": int(bool(instance.is_crowd)),
    }


def _create_index(annotations: list[dict[str, Any]], image_count: int) -> COCO:
    category_ids = {annotation["category_id"] for annotation in annotations}
    index = COCO()
    index.dataset = {
        "images": [{"id": image_id} for image_id in range(1, image_count + 1)],
        "categories": [{"id": category_id} for category_id in category_ids],
        "annotations": [
            annotation | {"id": annotation_id}
            for annotation_id, annotation in enumerate(annotations, start=1)
        ],
    }
    index.createIndex()
    return index
