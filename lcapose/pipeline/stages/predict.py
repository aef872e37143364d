"""Predict on one shard of the test set, with the estimator that `lcapose predict` uses."""

import time
from dataclasses import replace

import numpy as np

from lcapose.config.detection import EvaluationConfig
from lcapose.config.methods import ENGINES, METHODS
from lcapose.engines.base import MIN_SCORE, Detection, PoseEstimate
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.estimator import PoseEstimator
from lcapose.evaluation.pose_errors import compute_oracle_errors, match_poses
from lcapose.evaluation.results import ImagePrediction
from lcapose.io.images import read_image
from lcapose.model import Model
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.tracking import MAX_SUBJECTS


def run(job: Job) -> None:
    """Write `predictions`: for each of the shard's images, an `ImagePrediction` by method."""
    model = job.load("model", Model)
    test_set = job.load("truth", EvaluationSet)
    extra_detection_count = job.get_config(EvaluationConfig).extra_detection_count
    default_estimator = PoseEstimator(model, threads=1)
    labeled_images = job.get_shuffled_shard(
        [*test_set.images, *test_set.negative_images, *test_set.attribute_images]
    )
    predictions = {}
    for labeled_image in job.track_progress(labeled_images, len(labeled_images)):
        image = ImagePyramid(read_image(labeled_image.get_path(job.source_paths)))
        if not labeled_image.instances:  # all methods share their detections
            by_method = _predict(default_estimator, image, labeled_image, job.methods[:1])
        elif labeled_image in test_set.attribute_images:  # the labels describe the best detection
            estimator = PoseEstimator(model, threshold=MIN_SCORE, max_people=1, threads=1)
            clothing_methods = [method for method in job.methods if METHODS[method].preset]
            by_method = _predict(estimator, image, labeled_image, clothing_methods)
        else:
            by_method = _predict_with_and_without_threshold(
                default_estimator, image, labeled_image, job.methods, extra_detection_count
            )
        predictions[labeled_image.key] = by_method
    job.save("predictions", predictions)


def _predict_with_and_without_threshold(
    default_estimator: PoseEstimator,
    image: ImagePyramid,
    labeled_image: LabeledImage,
    methods: list[str],
    extra_detection_count: int,
) -> dict[str, ImagePrediction]:
    """Predict the best few subjects of any score, and those that the default threshold gives."""
    max_people = len(labeled_image.instances) + extra_detection_count
    if labeled_image.ignore_boxes is not None:
        max_people += len(labeled_image.ignore_boxes)
    max_people = min(max_people, MAX_SUBJECTS)
    estimator = PoseEstimator(
        default_estimator.model, threshold=MIN_SCORE, max_people=max_people, threads=1
    )
    predictions = _predict(estimator, image, labeled_image, methods)

    is_truncated = len(predictions[methods[0]].thresholded_people) == max_people
    if not estimator.engine.prunes_by_threshold and not is_truncated:
        return predictions
    default_predictions = _predict(default_estimator, image, labeled_image, methods)
    return {
        method: replace(
            predictions[method], seconds=prediction.seconds, thresholded_people=prediction.people
        )
        for method, prediction in default_predictions.items()
    }


def _predict(
    estimator: PoseEstimator, image: ImagePyramid, labeled_image: LabeledImage, methods: list[str]
) -> dict[str, ImagePrediction]:
    """Detect once, and estimate each detection's pose with each of `methods`.

    A method's time is that of the detection, plus that of its own estimates for the subjects above
    the model's threshold.
    """
    threshold = estimator.model.threshold
    method_seconds = dict.fromkeys(methods, 0.0)
    total_estimation_seconds = 0.0

    def estimate_poses(detection: Detection) -> dict[str, PoseEstimate]:
        nonlocal total_estimation_seconds
        poses = {}
        for method in methods:
            start_time = time.perf_counter()
            poses[method] = estimator.engine.estimate_pose(
                image, detection, method=method, threads=1
            )
            elapsed = time.perf_counter() - start_time
            total_estimation_seconds += elapsed
            if poses[method].person.score >= threshold:
                method_seconds[method] += elapsed
        return poses

    start_time = time.perf_counter()
    subjects = estimator.map_detections(image, estimate_poses)
    detection_seconds = time.perf_counter() - start_time - total_estimation_seconds

    predictions = {}
    for method in methods:
        poses = [subject[method] for subject in subjects]
        predictions[method] = ImagePrediction(
            people=[pose.person for pose in poses],
            steps=[np.array(list(pose.step_joints.values())) for pose in poses],
            seconds=detection_seconds + method_seconds[method],
            threshold=threshold,
            thresholded_people=[pose.person for pose in poses if pose.person.score >= threshold],
            step_captions=list(poses[0].step_joints) if poses else [],
            initial_poses=[pose.initial_pose for pose in poses],
            oracle_errors=_compute_oracle_errors(estimator, labeled_image, poses),
        )
    return predictions


def _compute_oracle_errors(
    estimator: PoseEstimator, labeled_image: LabeledImage, poses: list[PoseEstimate]
) -> list[np.ndarray]:
    """Return for each labeled instance the error of each stick's best candidate.

    The list is empty for an engine that has no candidates.
    """
    if not ENGINES[METHODS[estimator.method].engine].has_baselines:
        return []
    matches = match_poses([pose.person.joints for pose in poses], labeled_image.instances)
    errors = []
    for instance, pose_index in zip(labeled_image.instances, matches, strict=True):
        candidates = None if pose_index is None else poses[pose_index].candidate_sticks
        errors.append(compute_oracle_errors(estimator.skeleton, instance, candidates))
    return errors
