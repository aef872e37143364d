"""Score a trained model on its test frames as other cameras would show them.

    python benchmarks/changed_camera.py MODEL DIRECTORY/NAME/test.json

lab_sets.py writes the test frames. The changes are synthetic: affine warps of those frames, with a
black border. Errors are in pixels of the original frame, and exclude joints that left the image.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose import PoseEstimator
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.evaluation.pixel_error import OUTLIER_SIZE_FRACTION, match_by_distance
from lcapose.io.images import read_image
from lcapose.structures.geometry import compute_bounding_box, compute_extent, is_outside_image

MIN_CONFIDENCE = 0.5  # docs/lab.md's cutoff


class Camera(NamedTuple):
    """A changed view.

    Attributes:
        scale: Output pixels per original pixel.
        frame_factor: The output's sides divided by the original's. None selects a crop whose sides
            are 1.5 times those of the box around all subjects, within the original.
        is_mirrored: Whether the view is flipped horizontally.
    """

    scale: float = 1
    frame_factor: float | None = 1
    is_mirrored: bool = False


CAMERAS = {
    "unchanged": Camera(),
    "half size": Camera(scale=0.5, frame_factor=0.5),
    "triple size": Camera(scale=3, frame_factor=3),
    "cropped": Camera(frame_factor=None),
    "padded": Camera(frame_factor=2),
    "half size, padded": Camera(scale=0.5),
    "triple size, cropped": Camera(scale=3, frame_factor=None),
    "mirrored": Camera(is_mirrored=True),
}


def read_frames(labels_path: Path, max_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield evenly spaced frames as pixels and (subjects, joints, 2) poses, NaN if unlabeled."""
    document = json.loads(labels_path.read_text())
    images = document["images"]
    for image in images[:: -(-len(images) // max_count)]:
        keypoints = np.array(
            [
                np.reshape(annotation["keypoints"], (-1, 3))
                for annotation in document["annotations"]
                if annotation["image_id"] == image["id"]
            ]
        )
        poses = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan)
        yield read_image(labels_path.parent / image["file_name"]), poses


def apply_camera(
    camera: Camera, pixels: np.ndarray, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a frame and its poses as `camera` shows them."""
    size = np.array(pixels.shape[1::-1])
    if camera.frame_factor is None:
        low, high = compute_bounding_box(poses.reshape(-1, 2)).reshape(2, 2)
        margin = (high - low).max() / 4
        low, high = np.clip([low - margin, high + margin], 0, size).round()
        center = (low + high) / 2
        output_size = np.rint(camera.scale * (high - low))
    else:
        center = size / 2
        output_size = np.rint(camera.frame_factor * size)
    steps = np.array([-1 if camera.is_mirrored else 1, 1]) / camera.scale
    origin = center - steps * output_size / 2
    width, height = output_size.astype(int).tolist()
    border_value = 0 if (output_size > camera.scale * size + 1).any() else None
    view = ImagePyramid(pixels).warp_affine(
        np.c_[np.diag(steps), origin], width, height, border_value
    )
    view_poses = (poses - origin) / steps
    view_poses[is_outside_image(view_poses, width, height)] = np.nan
    return view, view_poses


def score_camera(
    estimator: PoseEstimator, camera: Camera, frames: list[tuple[np.ndarray, np.ndarray]]
) -> str:
    """Return the cells of a table row for `camera`."""
    rows = []  # each joint's error, its subject's size and its confidence
    subject_count = 0
    surplus_count = 0
    for pixels, poses in frames:
        view, view_poses = apply_camera(camera, pixels, poses)
        if camera.is_mirrored:
            view_poses = view_poses[:, estimator.skeleton.mirror_indices]
        people = estimator.predict(view)
        subject_count += len(poses)
        surplus_count += max(len(people) - len(poses), 0)
        errors, matches = match_by_distance(view_poses, [person.joints for person in people])
        for pose, pose_errors, match in zip(poses, errors / camera.scale, matches, strict=True):
            if match is not None:
                sizes = np.full(len(pose), compute_extent(pose))
                rows.append([pose_errors, sizes, people[match].confidence])
    if not rows:
        return f"0 | {surplus_count} | | | |"
    errors, sizes, confidences = np.concatenate(rows, axis=1)
    is_labeled = ~np.isnan(errors)
    is_confident = confidences[is_labeled] > MIN_CONFIDENCE
    is_outlier = (errors > OUTLIER_SIZE_FRACTION * sizes)[is_labeled]
    return (
        f"{100 * len(rows) / subject_count:.0f} | {surplus_count} | {np.nanmean(errors):.2f} | "
        f"{np.nanmedian(errors):.2f} | {100 * is_confident.mean():.0f} | "
        f"{100 * (is_confident & is_outlier).mean():.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--frames", type=int, default=25, help="the maximum number of frames")
    arguments = parser.parse_args()
    estimator = PoseEstimator.load(arguments.model)
    frames = list(read_frames(arguments.labels, arguments.frames))
    print(
        "| camera | found, % | surplus subjects | mean error, px | median | confident joints, % | "
        "confident outliers, % |\n|---|---|---|---|---|---|---|"
    )
    for name, camera in CAMERAS.items():
        print(f"| {name} | {score_camera(estimator, camera, frames)} |", flush=True)


if __name__ == "__main__":
    main()
