"""Compare the `hog` engine's default and exhaustive searches, and test it on truncated people.

    python benchmarks/robustness.py results/buffy/work/fold*

Each argument is the directory of a fold, after the target `validation`. It reads $LCAPOSE_DATA.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import get_directory

from lcapose import Person, PoseEstimator, artifacts
from lcapose.engines.base import MIN_SCORE
from lcapose.evaluation.pose_errors import compute_joint_errors, match_poses
from lcapose.evaluation.scoring import compare_errors, compute_percent_correct, measure_errors
from lcapose.io.images import read_image
from lcapose.model import Model, load_model
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.structures.geometry import compute_bounding_box, compute_extent, compute_norm

MATCH_DISTANCE = 0.25  # the maximum median joint error, as a fraction of a person's extent
VISIBLE_FRACTION = 0.7  # of a truncated person's height


class Sample(NamedTuple):
    """A validation image, with the model of its fold."""

    model: Model
    labels: LabeledImage
    pixels: np.ndarray


class RecallSample(NamedTuple):
    """An image with the joints of its labeled people, and the model to run on it."""

    model: Model
    pixels: np.ndarray
    true_poses: list[np.ndarray]


def read_fold(directory: Path) -> list[Sample]:
    """Return the validation images of the fold in `directory`."""
    model = load_model(directory / "default/model.h5")
    images = artifacts.read(directory / "truth.h5", "truth", EvaluationSet).images
    return [Sample(model, image, read_image(get_directory() / image.file)) for image in images]


def contains_pose(people: list[Person], joints: np.ndarray) -> bool:
    """Return whether one of `people` matches the pose `joints`."""
    max_distance = MATCH_DISTANCE * compute_extent(joints)
    return any(np.median(compute_norm(person.joints - joints)) < max_distance for person in people)


def compare_accuracy(samples: list[Sample]) -> None:
    """Print the strict PCP of both searches, and their paired difference."""
    errors = []
    for exhaustive in (False, True):
        poses = []
        for sample in samples:
            estimator = PoseEstimator(
                sample.model, exhaustive=exhaustive, threshold=MIN_SCORE, max_people=4
            )
            poses.append([person.joints for person in estimator.predict(sample.pixels)])
        images = [sample.labels for sample in samples]
        errors.append(measure_errors(samples[0].model.skeleton, images, poses))
    default_errors, exhaustive_errors = errors
    print(
        f"strict PCP: default {compute_percent_correct(default_errors.strict)}, "
        f"exhaustive {compute_percent_correct(exhaustive_errors.strict)}, "
        f"{compare_errors(default_errors, exhaustive_errors)}"
    )


def compare_recall(name: str, samples: list[RecallSample]) -> None:
    """Print how many of the exhaustive search's detections the default search also makes."""
    labeled_matches = []
    all_matches = []
    for model, pixels, true_poses in samples:
        default_people = PoseEstimator(model).predict(pixels)
        exhaustive_people = PoseEstimator(model, exhaustive=True).predict(pixels)
        for joints in true_poses:
            if contains_pose(exhaustive_people, joints):
                labeled_matches.append(contains_pose(default_people, joints))
        for person in exhaustive_people:
            all_matches.append(contains_pose(default_people, person.joints))
    print(
        f"{name}: relative to the exhaustive search, the default detects {sum(labeled_matches)} of "
        f"{len(labeled_matches)} labeled people, and {sum(all_matches)} of all {len(all_matches)}"
    )


def tile_pair(left: Sample, right: Sample) -> RecallSample:
    """Place two images side by side, and keep the first labeled person of each."""
    height = max(len(left.pixels), len(right.pixels))
    tiles = [
        np.pad(sample.pixels, [(0, height - len(sample.pixels)), (0, 0), (0, 0)])
        for sample in (left, right)
    ]
    left_joints = left.labels.instances[0].joints
    right_joints = right.labels.instances[0].joints + np.array([left.labels.width, 0])
    return RecallSample(left.model, np.hstack(tiles), [left_joints, right_joints])


def score_truncated_people(samples: list[Sample]) -> None:
    """Crop each image through its first person, and print recall, `outside` accuracy and PCK."""
    detected_count = 0
    outside_is_correct = []
    errors = []
    for model, labels, pixels in samples:
        true_joints = labels.instances[0].joints
        _, top, _, bottom = compute_bounding_box(true_joints)
        height = round(top + VISIBLE_FRACTION * (bottom - top))
        people = PoseEstimator(model).predict(pixels[:height])
        (index,) = match_poses([person.joints for person in people], labels.instances[:1])
        if index is not None:
            detected_count += 1
            outside_is_correct.extend(people[index].outside == (true_joints[:, 1] > height))
            joint_errors = compute_joint_errors(model.skeleton, people[index].joints, true_joints)
            errors.extend(joint_errors[true_joints[:, 1] < height])
    print(
        f"lowest 30% of each person cropped: {detected_count} of {len(samples)} detected, "
        f"`outside` is correct for {100 * np.mean(outside_is_correct):.1f}% of their joints, "
        f"PCK {compute_percent_correct(np.array(errors))} on the joints inside"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fold_directories", type=Path, nargs="+")
    folds = [read_fold(directory) for directory in parser.parse_args().fold_directories]
    samples = [sample for fold in folds for sample in fold]
    single_images = [
        RecallSample(model, pixels, [instance.joints for instance in labels.instances])
        for model, labels, pixels in samples
    ]
    tiled_pairs = [
        tile_pair(fold[index], fold[-1 - index])
        for fold in folds
        for index in range(len(fold) // 2)
    ]
    compare_accuracy(samples)
    compare_recall("images", single_images)
    compare_recall("tiled pairs", tiled_pairs)
    score_truncated_people(samples)


if __name__ == "__main__":
    main()
