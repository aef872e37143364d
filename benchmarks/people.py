"""Score a model of people, by default the shipped one, with default options except for COCO AP.

    python benchmarks/people.py coco inria arms attributes groups --video dance.mp4

$LCAPOSE_DATA must hold the data sets that config/people.yaml downloads.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from common import get_directory, run_lcapose

from lcapose import PoseEstimator
from lcapose.datasets import published
from lcapose.datasets.fashionista import read_fashionista
from lcapose.evaluation.clustering import compute_agreement
from lcapose.evaluation.pose_errors import (
    MAX_CORRECT_ERROR,
    compute_strict_errors,
    get_true_sticks,
    match_poses,
)
from lcapose.io.coco_writer import build_coco_document
from lcapose.io.images import read_image
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box, compute_extent
from lcapose.structures.instance import UNKNOWN_ATTRIBUTE
from lcapose.structures.skeleton import Skeleton

AP_THRESHOLD = 0.02  # average precision needs the low-scoring detections too
INRIA_TEST_COUNT = 218  # the last images, which training never uses


def list_paths(images: list[LabeledImage]) -> list[Path]:
    """Return the paths of `images`, which belong to a published data set."""
    return [get_directory() / image.file for image in images]


def score_coco(model: str, scratch_directory: Path, max_images: int | None) -> None:
    """Print OKS AP on the COCO test images. Every labeled person counts, however few joints."""
    _, test_images = published.read_coco_images(get_directory())
    images = test_images[:max_images]
    entries = ((image.file, image.width, image.height, image.instances) for image in images)
    truth = build_coco_document(PoseEstimator.load(model).skeleton, entries)
    instances = [instance for image in images for instance in image.instances]
    for annotation, instance in zip(truth["annotations"], instances, strict=True):
        annotation["area"] = instance.area
    truth_path = scratch_directory / "truth.json"
    truth_path.write_text(json.dumps(truth))
    predictions_path = scratch_directory / "predictions.json"
    low_threshold = f"--threshold={AP_THRESHOLD}"
    for options in ([], [low_threshold], [low_threshold, "--exhaustive"]):
        paths = list_paths(images)
        run_lcapose(
            "predict", "--model", model, *paths, *options, "--no-attributes", "-o", predictions_path
        )
        output = run_lcapose("evaluate", "--json", "--truth", truth_path, predictions_path)
        print(f"COCO, {len(instances)} people {options}: {json.loads(output)['oks']}", flush=True)


def score_inria(model: str, scratch_directory: Path, max_images: int | None) -> None:
    """Print the number of negative images with a false positive."""
    images = published.read_inria(get_directory())[-INRIA_TEST_COUNT:][:max_images]
    predictions = PoseEstimator.load(model, attributes=False).predict_many(list_paths(images))
    count = sum(bool(people) for people in predictions)
    print(f"INRIA: false positives in {count} of {len(images)} negative images", flush=True)


def measure_lower_arms(
    estimator: PoseEstimator, skeleton: Skeleton, image: LabeledImage, *, crop: bool
) -> np.ndarray:
    """Return whether each lower arm is correct by strict PCP, in the better left/right reading.

    With `crop`, the estimator sees the person's box, with a margin of half its longer side.
    """
    (instance,) = image.instances
    pixels = read_image(get_directory() / image.file)
    origin = np.zeros(2, int)
    if crop:
        margins = compute_extent(instance.joints) / 2 * np.array([-1, -1, 1, 1])
        left, top, right, bottom = (compute_bounding_box(instance.joints) + margins).clip(0)
        pixels = pixels[int(top) : int(bottom), int(left) : int(right)]
        origin = np.array([left, top], int)
    # COCO has no neck or head top, so the nose takes their place in the matching.
    names = estimator.joint_names
    indices = [names.index(name if name in names else "nose") for name in skeleton.joint_names]
    poses = [person.joints[indices] + origin for person in estimator.predict(pixels)]
    (match,) = match_poses(poses, [instance])
    if match is None:
        return np.zeros(2, bool)
    arms = [index for index, stick in enumerate(skeleton.sticks) if stick.group == "lower_arm"]
    true_arms = get_true_sticks(skeleton, instance)[arms]
    predicted_arms = skeleton.compute_stick_ends(poses[match])[arms]
    readings = (predicted_arms, predicted_arms[::-1])
    return max(
        (compute_strict_errors(sticks, true_arms) <= MAX_CORRECT_ERROR for sticks in readings),
        key=sum,
    )


def score_arms(model: str, scratch_directory: Path, max_images: int | None) -> None:
    """Print the strict PCP of lower arms, with the allowances that MediaPipe's figures have."""
    estimator = PoseEstimator.load(model, attributes=False)
    readers = {
        "Buffy": published.read_buffy,
        "PARSE": published.read_parse,
        "Fashionista": read_fashionista,
    }
    for name, read_source in readers.items():
        source = read_source(get_directory())
        is_correct = [
            measure_lower_arms(estimator, source.skeleton, image, crop=name == "Buffy")
            for image in source.test[:max_images]
        ]
        print(f"{name}: strict PCP of lower arms {np.mean(is_correct):.1%}", flush=True)


def predict_attributes(model: str, images: list[LabeledImage]) -> list[dict[str, str]]:
    """Return the attributes of each image's most prominent person; {} if none is detected."""
    predictions = PoseEstimator.load(model, max_people=1).predict_many(list_paths(images))
    return [people[0].attributes if people else {} for people in predictions]


def collect_labeled_values(
    name: str, images: list[LabeledImage], predictions: list[dict[str, str]]
) -> tuple[list[str], list[str]]:
    """Return the labels and the predicted values of attribute `name`, where it is labeled."""
    labels = []
    values = []
    for image, predicted_attributes in zip(images, predictions, strict=True):
        true_attributes = image.instances[0].attributes
        if name in true_attributes:
            labels.append(true_attributes[name])
            values.append(predicted_attributes.get(name, UNKNOWN_ATTRIBUTE))
    return labels, values


def score_attributes(model: str, scratch_directory: Path, max_images: int | None) -> None:
    """Print the accuracy of each named attribute on the Clothing Attributes test images."""
    images = published.read_clothing_images(
        get_directory(), published.CLOTHING_TEST_REMAINDERS, include_extra_attributes=True
    )[:max_images]
    predictions = predict_attributes(model, images)
    for name in PoseEstimator.load(model).attribute_names:
        labels, values = collect_labeled_values(name, images, predictions)
        if labels:
            majority_fraction = max(Counter(labels).values()) / len(labels)
            print(
                f"{name}: accuracy {np.mean(np.equal(labels, values)):.1%} of {len(labels)}, with "
                f"{values.count(UNKNOWN_ATTRIBUTE)} unknown; majority class {majority_fraction:.1%}"
            )
    pairs = [
        published.list_clothing_labels(image.instances[0].attributes, "color") for image in images
    ]
    is_correct = [
        values.get("color") in pair
        for pair, values in zip(pairs, predictions, strict=True)
        if len(pair) == 2
    ]
    print(f"color, of two: one is named in {sum(is_correct)} of {len(is_correct)}")


def score_groups(model: str, scratch_directory: Path, max_images: int | None) -> None:
    """Learn latent groups with `lcapose attributes`, and print their agreement with the labels."""
    train_images, test_images = (
        published.read_clothing_images(get_directory(), remainders)[:max_images]
        for remainders in (published.CLOTHING_TRAIN_REMAINDERS, published.CLOTHING_TEST_REMAINDERS)
    )
    groups_path = scratch_directory / "groups.h5"
    start = time.perf_counter()
    run_lcapose("attributes", "--model", model, *list_paths(train_images), "-o", groups_path)
    print(f"learned groups from {len(train_images)} images in {time.perf_counter() - start:.0f} s")
    predictions = predict_attributes(str(groups_path), test_images)
    for name in ("sleeve", "neckline", "pattern"):
        labels, groups = collect_labeled_values(name, test_images, predictions)
        print(f"{name}: {compute_agreement(labels, groups)}")


BENCHMARKS = {
    "coco": score_coco,
    "inria": score_inria,
    "arms": score_arms,
    "attributes": score_attributes,
    "groups": score_groups,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--model", default="people")
    parser.add_argument("--video", help="count the people in each frame of this video")
    parser.add_argument("--images", type=int, help="maximum number of images per data set")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        for name in arguments.benchmarks:
            BENCHMARKS[name](arguments.model, Path(scratch_directory), arguments.images)
    if arguments.video:
        frames = PoseEstimator.load(arguments.model).predict_video(arguments.video)
        print(f"frame count by number of people: {dict(Counter(map(len, frames)))}")


if __name__ == "__main__":
    main()
