"""Measure one shard of the baselines: the oracle over all candidates, and the K-Means groups.

Both reuse the detections of the stage `predict`, so no image is searched again.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcapose.config.methods import get_default_method
from lcapose.engines.base import InitialPose
from lcapose.engines.hog.clothing.groups import predict_groups
from lcapose.engines.hog.clothing.learning import TrainingState
from lcapose.engines.hog.clothing.model import ClothingModel
from lcapose.engines.hog.features.crop import PersonCrop
from lcapose.engines.hog.mixture.candidates import propose_candidates
from lcapose.engines.hog.mixture.local_search import search_locally
from lcapose.engines.hog.model import HogModel
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.evaluation.pose_errors import compute_oracle_errors, match_poses
from lcapose.evaluation.results import Baseline, ImagePrediction, Predictions, format_kmeans_name
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.structures.geometry import compute_extent
from lcapose.structures.instance import Instance


class _Match(NamedTuple):
    """The prediction for a labeled instance: its detection, and its (joint_count, 2) joints."""

    initial_pose: InitialPose
    joints: np.ndarray


def run(job: Job) -> None:
    """Read `truth`, `model`, `predictions` and the initial `clothing`, and write `baselines`."""
    evaluation_set = job.load("truth", EvaluationSet)
    model = job.load("model", HogModel)
    predictions = job.load("predictions", Predictions)
    # The initial weights are zero, so any positive penalty selects the nearest centroid.
    kmeans_models = {
        preset: replace(state.model, centroid_penalty=1.0)
        for preset, state in job.load_by_preset("clothing", TrainingState).items()
    }
    baselines = {}
    for image in (*evaluation_set.images, *evaluation_set.attribute_images):
        if image.key not in predictions:  # it is in another shard
            continue
        pyramid = ImagePyramid(read_image(image.get_path(job.source_paths)))
        baselines[image.key] = [
            _measure_baseline(model, kmeans_models, pyramid, instance, matches)
            for instance, matches in zip(
                image.instances, _match_instances(image, predictions[image.key]), strict=True
            )
        ]
    job.save("baselines", baselines)


def _match_instances(
    image: LabeledImage, predictions: dict[str, ImagePrediction]
) -> list[dict[str, _Match]]:
    """Return each instance's matches by pose source, from the `predictions` by method."""
    methods = {"predicted": get_default_method(predictions), "mixture": "mixture"}
    matches: list[dict[str, _Match]] = [{} for _ in image.instances]
    for pose_source, method in methods.items():
        if method not in predictions:  # attribute images have only the clothing methods
            continue
        people = predictions[method].people
        indices = match_poses([person.joints for person in people], image.instances)
        for instance_matches, index in zip(matches, indices, strict=True):
            if index is not None:
                initial_pose = predictions[method].initial_poses[index]
                instance_matches[pose_source] = _Match(initial_pose, people[index].joints)
    return matches


def _measure_baseline(
    model: HogModel,
    kmeans_models: dict[str, ClothingModel],
    image: ImagePyramid,
    instance: Instance,
    matches: dict[str, _Match],
) -> Baseline:
    """Measure `instance`, given its `matches` by pose source."""
    skeleton = model.skeleton
    candidate_ends = None
    poses = {}  # the parts, the cell size and the joints, by the pose's source
    for pose_source, (initial_pose, joints) in matches.items():
        result = search_locally(model.mixture, image, initial_pose.points, initial_pose.cell_size)
        poses[pose_source] = (result.parts, result.cell_size, joints)
        if pose_source == "predicted":
            candidate_ends = propose_candidates(result, model.candidate_count).ends  # no pruning
    if instance.labeled_mask.all():
        parts = skeleton.compute_part_positions(instance.joints)
        cell_size = float(compute_extent(parts)) / model.mixture.subject_size
        poses["true"] = (parts, cell_size, instance.joints)

    groups = {}
    for pose_source, (parts, cell_size, joints) in poses.items():
        crop = PersonCrop(image, skeleton, parts, cell_size)
        for preset, kmeans_model in kmeans_models.items():
            group_indices = predict_groups(kmeans_model, crop, joints)
            groups[format_kmeans_name(preset, pose_source)] = {
                name: str(index + 1) for name, index in group_indices.items()
            }
    return Baseline(compute_oracle_errors(skeleton, instance, candidate_ends), groups)
