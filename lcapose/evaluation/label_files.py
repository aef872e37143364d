"""Score a file of predictions against a file of labels, on the joints and images they share."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lcapose.errors import InputError
from lcapose.evaluation import scoring
from lcapose.evaluation.oks import compute_average_precision
from lcapose.evaluation.pixel_error import match_by_distance, summarize_pixel_errors
from lcapose.evaluation.pose_errors import match_poses
from lcapose.io.labels.base import LabelSet
from lcapose.io.labels.matching import match_images
from lcapose.io.labels.selection import select_usable_instances
from lcapose.io.labels.skeleton_inference import infer_skeleton
from lcapose.structures.builtin_skeletons import find_builtin_skeleton
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_norm
from lcapose.structures.instance import Instance, has_enough_joints
from lcapose.structures.joint_names import find_joint_indices
from lcapose.structures.skeleton import Skeleton

logger = logging.getLogger(__name__)

_MIN_SHARED_JOINT_COUNT = 4
# Left and right count as swapped if more than this fraction of the matches fits better that way.
_MAX_SWAPPED_FRACTION = 0.7
_MIN_MATCH_COUNT_FOR_SWAP = 5

_InstancesByImage = list[list[Instance]]


def score_files(
    truth: LabelSet, predicted: LabelSet, threshold: float | None = None
) -> dict[str, Any]:
    """Return the metrics of `lcapose evaluate`.

    OKS and pixel errors cover all instances; strict PCP and PCK cover those with enough joints.
    An image that `predicted` lacks counts as having no detections.

    Args:
        truth: The labels.
        predicted: The predictions.
        threshold: The minimum score of a prediction that counts. The default is the file's
            `score_threshold`; without one, every prediction counts.

    Raises:
        InputError: The files share too few joints, or disagree about left and right.
    """
    skeleton = infer_skeleton(truth, {"sides": "own"})
    _check_declared_sides(truth, predicted)
    true_indices = find_joint_indices(truth.joint_names, skeleton.joint_names)
    predicted_indices = find_joint_indices(predicted.joint_names, skeleton.joint_names)
    shared_mask = np.array([index is not None for index in predicted_indices])
    if shared_mask.sum() < min(_MIN_SHARED_JOINT_COUNT, skeleton.joint_count):
        raise InputError(
            f"{predicted.path}: its joints {predicted.joint_names} share too few names with "
            f"{list(skeleton.joint_names)}; rename them in one file"
        )
    usable_images = [
        _mask_joints(image, shared_mask)
        for image in select_usable_instances(truth, skeleton, "truth")
    ]
    matched_images = match_images(truth, predicted.images, predicted.path)
    absent_count = sum(image is None for image in matched_images)
    if absent_count:
        logger.warning(
            "%d of the truth's %d images are not in %s, and count as wrong",
            absent_count,
            len(matched_images),
            predicted.path,
        )

    labels = [_reorder_joints(image.instances, true_indices, shared_mask) for image in truth.images]
    if not any(instance.labeled_mask.any() for instances in labels for instance in instances):
        raise InputError(
            f"{truth.path}: no shared joint has a flag above 0, so there is none to score"
        )
    if threshold is None:
        threshold = -np.inf if predicted.score_threshold is None else predicted.score_threshold
    predictions = []
    for image in matched_images:
        instances = sorted(image.instances if image else (), key=lambda each: -(each.score or 0))
        instances = [each for each in instances if each.score is None or each.score >= threshold]
        predictions.append(_reorder_joints(instances, predicted_indices, shared_mask))
    prediction_count = sum(map(len, predictions))
    file_prediction_count = sum(len(image.instances) for image in matched_images if image)

    sigmas = np.array(skeleton.sigmas)
    if len(truth.sigmas) == skeleton.joint_count:
        sigmas = np.array(truth.sigmas)[np.array(true_indices)]
    return _score_pcp_and_pck(skeleton, usable_images, predictions, predicted.path) | {
        "oks": _score_oks(truth.images, labels, predictions, sigmas, shared_mask),
        "pixel_error": _score_pixel_error(skeleton, labels, predictions),
        "unscored_joints": np.array(skeleton.joint_names)[~shared_mask].tolist(),
        "absent_images": absent_count,
        "threshold": threshold if threshold > -np.inf else None,
        "counts": {
            "images": len(truth.images),
            "predictions": prediction_count,
            "below_threshold": file_prediction_count - prediction_count,
            **_count_labels(labels, predictions),
        },
    }


def _count_labels(labels: _InstancesByImage, predictions: _InstancesByImage) -> dict[str, int]:
    """Count the labeled subjects and joints, and the joints that the pixel error covers."""
    counts = {"subjects": 0, "joints": 0, "measured_joints": 0}
    for image_labels, image_predictions in zip(labels, predictions, strict=True):
        if instances := [instance for instance in image_labels if instance.labeled_mask.any()]:
            errors = match_by_distance(
                [instance.joints for instance in instances],
                [instance.joints for instance in image_predictions],
            )
            counts["subjects"] += len(instances)
            counts["joints"] += sum(int(instance.labeled_mask.sum()) for instance in instances)
            counts["measured_joints"] += int(np.isfinite(errors.pixels).sum())
    return counts


def _reorder_joints(
    instances: Sequence[Instance], joint_indices: list[int | None], shared_mask: np.ndarray
) -> list[Instance]:
    """Return `instances` with the joints at `joint_indices`, and NaN outside `shared_mask`."""
    order = [index or 0 for index in joint_indices]
    return [
        replace(instance, joints=np.where(shared_mask[:, None], instance.joints[order], np.nan))
        for instance in instances
    ]


def _mask_joints(image: LabeledImage, shared_mask: np.ndarray) -> LabeledImage:
    """Return `image` with only the shared joints, and only instances that still have enough."""
    instances = _reorder_joints(image.instances, list(range(len(shared_mask))), shared_mask)
    return replace(image, instances=tuple(filter(has_enough_joints, instances)))


def _score_pcp_and_pck(
    skeleton: Skeleton, images: list[LabeledImage], predictions: _InstancesByImage, path: Path
) -> dict[str, Any]:
    if not any(image.instances for image in images):
        return {}
    poses = [[instance.joints for instance in instances] for instances in predictions]
    _check_observed_sides(skeleton, images, poses, path)
    return scoring.summarize_errors(skeleton, scoring.measure_errors(skeleton, images, poses))


def _score_oks(
    images: list[LabeledImage],
    labels: _InstancesByImage,
    predictions: _InstancesByImage,
    sigmas: np.ndarray,
    shared_mask: np.ndarray,
) -> dict[str, float]:
    # pycocotools breaks ties between scores by image id. A file may mix integer and string ids.
    sort_keys: list[Any] = [(isinstance(each.image_id, str), each.image_id) for each in images]
    image_order = sorted(range(len(images)), key=sort_keys.__getitem__)

    def select_shared(instances_by_image: _InstancesByImage) -> _InstancesByImage:
        return [
            [replace(each, joints=each.joints[shared_mask]) for each in instances_by_image[index]]
            for index in image_order
        ]

    return compute_average_precision(
        select_shared(labels), select_shared(predictions), sigmas[shared_mask]
    )


def _score_pixel_error(
    skeleton: Skeleton, labels: _InstancesByImage, predictions: _InstancesByImage
) -> dict[str, Any]:
    """Summarize all instances with a labeled joint. Joints that were not predicted do not count."""
    true_poses = [
        [instance.joints for instance in instances if instance.labeled_mask.any()]
        for instances in labels
    ]
    predicted_poses = [
        [np.column_stack([instance.joints, instance.labeled_mask]) for instance in instances]
        for instances in predictions
    ]
    summary = summarize_pixel_errors(skeleton.joint_names, true_poses, predicted_poses)
    return {key: summary[key] for key in ("mean", "median", "outlier_percent", "found", "surplus")}


def _get_declared_sides(label_set: LabelSet) -> str | None:
    """Return the file's `sides`, or else that of the built-in skeleton with its joints."""
    if label_set.sides:
        return label_set.sides
    skeleton = find_builtin_skeleton(label_set.joint_names)
    return skeleton.sides if skeleton else None


def _check_declared_sides(truth: LabelSet, predicted: LabelSet) -> None:
    """Raise InputError if the files declare different conventions for left and right."""
    true_sides = _get_declared_sides(truth)
    predicted_sides = _get_declared_sides(predicted)
    if true_sides and predicted_sides and true_sides != predicted_sides:
        raise InputError(
            f"left and right differ: '{true_sides}' in {truth.path} and '{predicted_sides}' in "
            f"{predicted.path} ('own' is the person's own side; 'facing' is as if everyone faced "
            "the camera). They agree on people who face the camera; to score anyway, give both "
            'files\' category the same "sides"'
        )


def _check_observed_sides(
    skeleton: Skeleton, images: list[LabeledImage], poses: list[list[np.ndarray]], path: Path
) -> None:
    """Raise InputError if most `poses` fit their labels better with left and right swapped."""
    match_count = 0
    swapped_count = 0
    for image, image_poses in zip(images, poses, strict=True):
        matches = match_poses(image_poses, image.instances)
        for instance, pose_index in zip(image.instances, matches, strict=True):
            if pose_index is None:
                continue
            joints = image_poses[pose_index]
            errors = compute_norm(joints - instance.joints)
            swapped_errors = compute_norm(joints[skeleton.mirror_indices] - instance.joints)
            is_comparable = ~np.isnan(errors + swapped_errors)
            match_count += 1
            if swapped_errors[is_comparable].sum() < errors[is_comparable].sum():
                swapped_count += 1
    if match_count < _MIN_MATCH_COUNT_FOR_SWAP:
        return
    if swapped_count / match_count > _MAX_SWAPPED_FRACTION:
        raise InputError(
            f"{path}: left and right differ from the truth's: {swapped_count} of {match_count} "
            "subjects fit better with the sides swapped. Swap the joints' names in one file"
        )
