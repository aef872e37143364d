"""Count how often a model finds the largest person of a COCO test image under hard conditions.

    python benchmarks/people_conditions.py --model people --images 50

A person is found if a prediction has an OKS of 0.5 on their visible joints. Reads $LCAPOSE_DATA.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from common import get_directory

from lcapose import PoseEstimator
from lcapose.datasets.published import read_coco_images
from lcapose.io.images import read_image
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_extent, is_outside_image

SKELETON = BUILTIN_SKELETONS["coco"]
SHOULDERS = [SKELETON.joint_names.index(f"{side}_shoulder") for side in ("left", "right")]
HIPS = [SKELETON.joint_names.index(f"{side}_hip") for side in ("left", "right")]
CANVAS_SIZE = (2400, 1800)
TINY_FRACTION = 0.06  # of the canvas's height

# Maps an image's pixels and a person's joints to the transformed pixels and a (2, 3) affine map.
Transform = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def rotate_image(pixels: np.ndarray, joints: np.ndarray, turns: int) -> tuple[np.ndarray, ...]:
    """Rotate counterclockwise by `turns` quarter turns."""
    affine = np.eye(3)
    for _ in range(turns):
        affine = np.array([[0, 1, 0], [-1, 0, pixels.shape[1]], [0, 0, 1]]) @ affine
        pixels = np.rot90(pixels)
    return pixels, affine[:2]


def remove_color(pixels: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, ...]:
    """Convert to grayscale."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.eye(2, 3)


def cut_at_chest(pixels: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, ...]:
    """Remove the rows below 40% of the way from the shoulders to the hips."""
    bottom = 0.6 * joints[SHOULDERS, 1].mean() + 0.4 * joints[HIPS, 1].mean()
    return pixels[: round(bottom)], np.eye(2, 3)


def shrink_onto_canvas(pixels: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, ...]:
    """Paste the image onto a gray canvas, with the person at `TINY_FRACTION` of its height."""
    scale = TINY_FRACTION * CANVAS_SIZE[1] / compute_extent(joints)
    small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    translation = np.array([[1.0, 0, 900], [0, 1, 600]])
    canvas = cv2.warpAffine(small, translation, CANVAS_SIZE, borderValue=(128,) * 3)
    return canvas, translation * (scale, scale, 1)


CONDITIONS: dict[str, tuple[Transform, float | None]] = {  # with the value of `smallest`
    "upright": (partial(rotate_image, turns=0), None),
    "lying": (partial(rotate_image, turns=1), None),
    "upside down": (partial(rotate_image, turns=2), None),
    "gray": (remove_color, None),
    "cut at the chest": (cut_at_chest, None),
    "tiny": (shrink_onto_canvas, 0.05),
}


def select_subjects(images: Sequence[LabeledImage]) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Return the pixels, joints and area of each largest person who is big and upright."""
    subjects = []
    for image in images:
        instance = max(image.instances, key=lambda instance: instance.area)
        joints = instance.joints
        is_upright = joints[HIPS, 1].mean() > joints[SHOULDERS, 1].mean() + 30  # False for NaN
        if is_upright and compute_extent(joints) > 0.35 * min(image.width, image.height):
            subjects.append((read_image(get_directory() / image.file), joints, instance.area))
    return subjects


def count_found(estimator: PoseEstimator, subjects: list, transform: Transform) -> int:
    """Return the number of `subjects` that `estimator` finds after `transform`."""
    found_count = 0
    for pixels, joints, area in subjects:
        transformed, affine = transform(pixels, joints)
        expected = joints @ affine[:, :2].T + affine[:, 2]
        is_visible = np.isfinite(expected[:, 0])
        is_visible &= ~is_outside_image(expected, transformed.shape[1], transformed.shape[0])
        variances = 8 * area * abs(np.linalg.det(affine[:, :2])) * np.square(SKELETON.sigmas)
        similarities = [
            np.exp(-np.square(person.joints - expected).sum(axis=1) / variances)[is_visible].mean()
            for person in estimator.predict(transformed)
        ]
        found_count += max(similarities, default=0) >= 0.5
    return found_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="people")
    parser.add_argument("--images", type=int, default=50, help="maximum number of images")
    arguments = parser.parse_args()
    subjects = select_subjects(read_coco_images(get_directory())[1])[: arguments.images]
    for name, (transform, smallest) in CONDITIONS.items():
        estimator = PoseEstimator.load(arguments.model, smallest=smallest, attributes=False)
        print(
            f"{name}: {count_found(estimator, subjects, transform)} of {len(subjects)}", flush=True
        )


if __name__ == "__main__":
    main()
