"""Compare a retrained model with the previous one, on frames that neither was trained on.

The workflow replaces `model.h5`, possibly in a run that is then interrupted. Each completed
`lcapose train` therefore saves a snapshot of its model and of the images that it trained on.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lcapose import artifacts
from lcapose.config.files import read_config_file
from lcapose.datasets.holdout import SPLIT_RECORD_NAME, read_split_record, write_split_record
from lcapose.datasets.image_validation import ValidatedImage, compute_pixel_digest
from lcapose.errors import InputError
from lcapose.estimator import PoseEstimator
from lcapose.evaluation.pixel_error import summarize_pixel_errors
from lcapose.evaluation.pose_errors import match_poses
from lcapose.io.generated_files import back_up_unless_replaceable
from lcapose.io.images import read_image
from lcapose.pipeline.planning.planner import create_plan
from lcapose.runtime.atomic_write import copy_file
from lcapose.runtime.files import compute_file_digest
from lcapose.structures.builtin_skeletons import find_builtin_skeleton
from lcapose.structures.dataset import EvaluationSet, LabeledImage, TrainingSet
from lcapose.structures.joint_names import find_joint_indices

_PREVIOUS_MODEL_NAME = "previous-model.h5"
_SNAPSHOT_MODEL_PATH = "work/last-training/model.h5"
_TRAINING_SET_PATH = "work/test/training.h5"
_TEST_SET_PATH = "work/test/truth.h5"

logger = logging.getLogger(__name__)


def format_pixel_error(pixel_error: Mapping[str, Any], subject_count: int) -> str:
    """Return one line for a result of `summarize_pixel_errors` on `subject_count` subjects."""
    text = "not measured"
    if pixel_error["mean"] is not None:
        text = f"mean {pixel_error['mean']:.2f} px, median {pixel_error['median']:.2f} px"
    if (outlier_percent := pixel_error.get("outlier_percent")) is not None:
        text += f", {outlier_percent:.1f}% of joints off by over a tenth of the subject's size"
    return f"{text}; found {pixel_error['found']:g}% of {subject_count} subjects"


def compare_with_previous_model(model_directory: Path, threads: int) -> list[str]:
    """Compare the model in `model_directory` with the snapshot, and make it the new snapshot.

    The snapshot's model is kept as `previous-model.h5`.

    Returns:
        The lines of the comparison; [] if there is no previous model, or the model is unchanged.
    """
    model_path = model_directory / "model.h5"
    snapshot_path = model_directory / _SNAPSHOT_MODEL_PATH
    required_names = (SPLIT_RECORD_NAME, _TRAINING_SET_PATH, _TEST_SET_PATH)
    if not all((model_directory / name).exists() for name in required_names):
        return []
    record_path = _get_record_path(model_directory, model_path)
    lines = []
    if snapshot_path.exists():
        if record_path == _get_record_path(model_directory, snapshot_path):
            return []
        previous_path = model_directory / _PREVIOUS_MODEL_NAME
        back_up_unless_replaceable(previous_path)
        copy_file(snapshot_path, previous_path)
        try:
            lines = _compare_models(model_directory, previous_path, threads)
        except InputError as error:
            logger.warning("no comparison with %s: %s", previous_path, error)

    training_set = artifacts.read(model_directory / _TRAINING_SET_PATH, "training", TrainingSet)
    keys = {image.key for image in (*training_set.images, *training_set.negative_images)}
    record = read_split_record(model_directory / SPLIT_RECORD_NAME)
    record.images = {digest: image for digest, image in record.images.items() if image.key in keys}
    write_split_record(record_path, record)
    copy_file(model_path, snapshot_path)
    for stale_path in set(record_path.parent.glob("*.json")) - {record_path}:
        stale_path.unlink()
    return lines


def _get_record_path(model_directory: Path, model_path: Path) -> Path:
    """Return the file of a model's training images. Its name ties it to that model's content."""
    digest = compute_file_digest(model_path)
    return (model_directory / _SNAPSHOT_MODEL_PATH).with_name(f"{digest}.json")


def _compare_models(model_directory: Path, previous_path: Path, threads: int) -> list[str]:
    """Score both models on the test images that the previous one did not train on."""
    record_path = _get_record_path(model_directory, previous_path)
    if not record_path.exists():
        raise InputError("its training images are unknown")
    test_set = artifacts.read(model_directory / _TEST_SET_PATH, "truth", EvaluationSet)
    plan = create_plan(read_config_file(model_directory / "config.yaml"))
    directories = {
        source: str(path) for source, path in plan.get_source_paths(model_directory.name).items()
    }
    validated_images = [
        ValidatedImage(image, compute_pixel_digest(read_image(image.get_path(directories))))
        for image in test_set.images
    ]
    matches = read_split_record(record_path).find_splits(validated_images)
    images = [image for image, match in zip(test_set.images, matches, strict=True) if not match]
    if not images:
        raise InputError("it trained on every frame that is now held out")

    estimators = {
        name: PoseEstimator.load(path, threads=threads, attributes=False)
        for name, path in (("previous", previous_path), ("new", model_directory / "model.h5"))
    }
    all_names = test_set.skeleton.joint_names
    previous_indices = find_joint_indices(estimators["previous"].joint_names, all_names)
    joint_names = [
        name for name, i in zip(all_names, previous_indices, strict=True) if i is not None
    ]
    if not joint_names:
        raise InputError(f"it has none of the joints {', '.join(all_names)}")

    title = f"On the {len(images)} held-out frames that neither model trained on"
    if len(joint_names) < len(all_names):
        title += f", and the {len(joint_names)} joints that both have"
    lines = [f"{title}:"]
    subject_count = sum(len(image.instances) for image in images)
    for name, estimator in estimators.items():
        pixel_error = _measure_pixel_error(estimator, images, directories, all_names, joint_names)
        lines.append(f"  {name + ':':9} {format_pixel_error(pixel_error, subject_count)}")
    return [*lines, f"Previous model: {previous_path}"]


def _measure_pixel_error(
    estimator: PoseEstimator,
    images: Sequence[LabeledImage],
    directories: Mapping[str, str],
    label_names: Sequence[str],
    joint_names: Sequence[str],
) -> dict[str, Any]:
    """Return the errors on `joint_names`, a subset of the `label_names` of `images`.

    As in metrics.json, a person is matched as for strict PCP first, since others may be unlabeled.
    """
    label_indices = [label_names.index(name) for name in joint_names]
    model_indices = np.array(find_joint_indices(estimator.joint_names, joint_names), int)
    is_human = find_builtin_skeleton(label_names) is not None
    true_poses = []
    predicted_poses = []
    predictions = estimator.predict_many([image.get_path(directories) for image in images])
    for image, people in zip(images, predictions, strict=True):
        if is_human:
            matches = match_poses([person.joints for person in people], image.instances)
            people = [people[index] for index in matches if index is not None]
        true_poses.append([instance.joints[label_indices] for instance in image.instances])
        predicted_poses.append(
            [np.column_stack([each.joints, each.confidence])[model_indices] for each in people]
        )
    return summarize_pixel_errors(joint_names, true_poses, predicted_poses)
