"""Compute the content of a data set's metrics.json."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lcapose.config.methods import METHODS, get_default_method
from lcapose.errors import InputError
from lcapose.evaluation import clustering, scoring
from lcapose.evaluation.pixel_error import summarize_pixel_errors
from lcapose.evaluation.pose_errors import match_poses
from lcapose.evaluation.results import MISSED_GROUP, Baselines, Predictions, format_kmeans_name
from lcapose.structures.attribute_labels import get_attribute_label
from lcapose.structures.builtin_skeletons import find_builtin_skeleton
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.structures.skeleton import Skeleton

# One instance's groups: by method or baseline name, then by attribute.
_GroupAssignments = dict[str, dict[str, str]]


def pool_folds(evaluation_sets: Sequence[EvaluationSet]) -> EvaluationSet:
    """Return the images of all `evaluation_sets` as one set.

    Raises:
        InputError: They contain no images.
    """
    images = [image for evaluation_set in evaluation_sets for image in evaluation_set.images]
    if not images:
        raise InputError(
            "the selected validation folds are empty; add folds to `validation_folds`, or label "
            "more images"
        )
    return replace(evaluation_sets[0], images=images)


def is_synthetic(evaluation_set: EvaluationSet) -> bool:
    """Return whether `evaluation_set` consists of images that lcapose rendered."""
    return evaluation_set.images[0].source == "drawn"


def measure_method_errors(
    evaluation_set: EvaluationSet, predictions: Predictions, method: str, thresholded: bool = False
) -> scoring.PoseErrors:
    """Return the errors of `method`'s best few detections at any score.

    If `thresholded`, only the detections that reach the model's threshold count.
    """
    poses = []
    for image in evaluation_set.images:
        prediction = predictions[image.key][method]
        people = prediction.thresholded_people if thresholded else prediction.people
        poses.append([person.joints for person in people])
    return scoring.measure_errors(evaluation_set.skeleton, evaluation_set.images, poses)


def compute_metrics(
    evaluation_set: EvaluationSet, predictions: Predictions, baselines: Baselines
) -> dict[str, Any]:
    """Return the metrics of every method in `predictions`, under the keys of metrics.json.

    The first method is the reference for paired comparisons. `baselines` may be empty.
    """
    skeleton = evaluation_set.skeleton
    images = evaluation_set.images
    methods = list(predictions[images[0].key])
    default_method = get_default_method(methods)
    errors = {name: measure_method_errors(evaluation_set, predictions, name) for name in methods}
    reference_errors = errors[methods[0]]
    is_human = find_builtin_skeleton(skeleton.joint_names) is not None
    metrics: dict[str, Any] = {
        "synthetic": is_synthetic(evaluation_set),
        "human": is_human,
        "images": len(images),
        "people": len(reference_errors.matches),
        "default_threshold": _summarize_default_threshold(evaluation_set, predictions, methods),
        "methods": {name: scoring.summarize_errors(skeleton, errors[name]) for name in methods},
        "against_mixture": {
            name: scoring.compare_errors(errors[name], reference_errors) for name in methods[1:]
        },
        "pixel_error": _compute_pixel_error(evaluation_set, predictions, default_method, is_human),
        "pool_ceilings": _summarize_candidate_pools(evaluation_set, predictions, methods),
        "clothing": compute_clothing_metrics(images, predictions, baselines),
        "clothing_photos": compute_clothing_metrics(
            evaluation_set.attribute_images, predictions, baselines
        ),
    }
    if baselines:
        oracle_errors = [each.oracle_errors for image in images for each in baselines[image.key]]
        metrics["ceiling"] = _summarize_oracle_errors(skeleton, oracle_errors)
    if len({image.source for image in images}) > 1:
        metrics["by_source"] = _summarize_by_source(evaluation_set, predictions, default_method)
    return metrics


def _summarize_default_threshold(
    evaluation_set: EvaluationSet, predictions: Predictions, methods: list[str]
) -> dict[str, Any]:
    """Summarize what a user gets by default. False positives are None without negative images."""
    summaries = {}
    for method in methods:
        errors = measure_method_errors(evaluation_set, predictions, method, thresholded=True)
        summaries[method] = scoring.summarize_errors(evaluation_set.skeleton, errors)
    default_method = get_default_method(methods)
    detection_counts = [
        len(predictions[image.key][methods[0]].people) for image in evaluation_set.negative_images
    ]
    return {
        "method": default_method,
        "threshold": predictions[evaluation_set.images[0].key][default_method].threshold,
        "recall": summaries[default_method]["matched"],
        "strict_pcp": summaries[default_method]["strict_pcp"]["total"],
        "person_free_images": len(detection_counts),
        "with_false_people": int(np.count_nonzero(detection_counts)) if detection_counts else None,
        "false_people": sum(detection_counts) if detection_counts else None,
        "methods": summaries,
    }


def _compute_pixel_error(
    evaluation_set: EvaluationSet, predictions: Predictions, method: str, is_human: bool
) -> dict[str, Any]:
    """Summarize pixel errors at the model's threshold.

    Images of people often show unlabeled ones, so for them only strict PCP's matches count.
    """
    true_poses = []
    predicted_poses = []
    for image in evaluation_set.images:
        people = predictions[image.key][method].thresholded_people
        if is_human:
            matches = match_poses([person.joints for person in people], image.instances)
            people = [people[index] for index in matches if index is not None]
        true_poses.append([instance.joints for instance in image.instances])
        predicted_poses.append([np.column_stack([p.joints, p.confidence]) for p in people])
    joint_names = evaluation_set.skeleton.joint_names
    summary = summarize_pixel_errors(joint_names, true_poses, predicted_poses)
    if is_human:
        summary["surplus"] = None
    return summary


def _summarize_candidate_pools(
    evaluation_set: EvaluationSet, predictions: Predictions, methods: list[str]
) -> dict[str, dict[str, Any]]:
    """Return the oracle strict PCP of each method that re-ranks candidates."""
    summaries = {}
    for method in methods:
        if METHODS[method].preset:
            oracle_errors = [
                errors
                for image in evaluation_set.images
                for errors in predictions[image.key][method].oracle_errors
            ]
            summaries[method] = _summarize_oracle_errors(evaluation_set.skeleton, oracle_errors)
    return summaries


def _summarize_oracle_errors(skeleton: Skeleton, oracle_errors: list[np.ndarray]) -> dict[str, Any]:
    errors = np.reshape(oracle_errors, (-1, len(skeleton.sticks)))
    stick_groups = [stick.group for stick in skeleton.sticks]
    return {
        "total": scoring.compute_percent_correct(errors),
        "parts": scoring.compute_percent_by_group(errors, stick_groups),
    }


def _summarize_by_source(
    evaluation_set: EvaluationSet, predictions: Predictions, method: str
) -> dict[str, dict[str, Any]]:
    summaries = {}
    for source in dict.fromkeys(image.source for image in evaluation_set.images):
        images = [image for image in evaluation_set.images if image.source == source]
        subset = replace(evaluation_set, images=images)
        errors = measure_method_errors(subset, predictions, method, thresholded=True)
        summaries[source] = scoring.summarize_errors(subset.skeleton, errors)
    return summaries


def compute_clothing_metrics(
    images: Sequence[LabeledImage],
    predictions: Predictions,
    baselines: Baselines | None,
    kmeans_pose_source: str = "predicted",
) -> dict[str, dict[str, Any]]:
    """Return the agreement of predicted groups with the attribute labels of `images`.

    The result is keyed by attribute, then by method or baseline. An attribute with fewer than two
    labels is omitted. A method's `against_kmeans` compares it with K-Means at the poses of
    `kmeans_pose_source`; see `format_kmeans_name`.
    """
    instances = [(image.group_id, instance) for image in images for instance in image.instances]
    assignments = [
        assignment
        for image in images
        for assignment in _collect_group_assignments(image, predictions, baselines)
    ]
    available = {
        (attribute, method)
        for assignment in assignments
        for method, groups in assignment.items()
        for attribute in groups
    }
    metrics: dict[str, dict[str, Any]] = {}
    for attribute, method in sorted(available):
        labels = []
        image_group_ids = []
        labeled_assignments = []
        for (image_group_id, instance), assignment in zip(instances, assignments, strict=True):
            if label := get_attribute_label(attribute, instance.attributes):
                labels.append(label)
                image_group_ids.append(image_group_id)
                labeled_assignments.append(assignment)
        if len(labels) < 2:
            continue
        groups = _select_groups(labeled_assignments, method, attribute)
        agreement = clustering.compute_agreement(labels, groups)
        if method in METHODS and (preset := METHODS[method].preset):
            baseline = format_kmeans_name(preset, kmeans_pose_source)
            if (attribute, baseline) in available:
                kmeans_groups = _select_groups(labeled_assignments, baseline, attribute)
                agreement["against_kmeans"] = clustering.compare_ari(
                    labels, groups, kmeans_groups, image_group_ids
                )
        metrics.setdefault(attribute, {})[method] = agreement
    return metrics


def _collect_group_assignments(
    image: LabeledImage, predictions: Predictions, baselines: Baselines | None
) -> list[_GroupAssignments]:
    """Return the groups of each instance of `image`, from the baselines and its matched poses."""
    assignments: list[_GroupAssignments] = [{} for _ in image.instances]
    if baselines:
        assignments = [dict(baseline.groups) for baseline in baselines[image.key]]
    for method, prediction in predictions[image.key].items():
        matches = match_poses([person.joints for person in prediction.people], image.instances)
        for assignment, index in zip(assignments, matches, strict=True):
            assignment[method] = {} if index is None else prediction.people[index].attributes
    return assignments


def _select_groups(assignments: list[_GroupAssignments], method: str, attribute: str) -> list[str]:
    return [assignment.get(method, {}).get(attribute, MISSED_GROUP) for assignment in assignments]


def compute_median_times(
    evaluation_set: EvaluationSet, predictions: Predictions
) -> dict[str, float]:
    """Return the median inference time per image in milliseconds, by method."""
    image_predictions = [predictions[image.key] for image in evaluation_set.images]
    times = {}
    for method in image_predictions[0]:
        median_seconds = np.median([by_method[method].seconds for by_method in image_predictions])
        times[method] = round(1e3 * float(median_seconds), 1)
    return times
