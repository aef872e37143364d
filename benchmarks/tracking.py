"""Score tracks with motmetrics, optionally against an exhaustive search of every frame.

    python benchmarks/tracking.py labelled MODEL LABELS.slp VIDEO --subjects 2 --exhaustive
    python benchmarks/tracking.py crossing

`crossing` is synthetic: people from Fashionista's training images are composited onto an INRIA
image, and pass each other. It reads $LCAPOSE_DATA.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import motmetrics
import numpy as np
import sleap_io
from common import get_directory

from lcapose import PoseEstimator
from lcapose.datasets.fashionista import read_fashionista
from lcapose.datasets.published import read_inria
from lcapose.io.frames import read_transform
from lcapose.io.geometry import PIXEL_CENTER_OFFSET
from lcapose.io.images import read_image
from lcapose.structures.geometry import compute_extent, compute_norm
from lcapose.structures.instance import FramePoses
from lcapose.structures.joint_names import find_joint_indices

TrueTracks = list[dict[object, np.ndarray]]  # for each frame, each subject's joints by identity

MATCH_DISTANCE = 0.25  # the maximum mean joint error of a match, as a fraction of a subject's size
CLIP_SIZE = (960, 540)
CLIP_FRAME_COUNT = 150  # six seconds
CENTER_Y = 300
# Each person's height, first x and last x in pixels, from back to front.
TRAJECTORIES = [(240, 80, 880), (270, 700, 120), (300, 250, 620), (330, 880, 300)]


class Sprite(NamedTuple):
    """A person who moves across the synthetic clip.

    Attributes:
        pixels: The source image, with the person's mask as a fourth channel.
        joints: Shape (joint_count, 2), in the source image and in the model's joint order.
        scale: Clip pixels per source pixel.
        offsets: Shape (frame_count, 2); where the source image's origin lies in each frame.
    """

    pixels: np.ndarray
    joints: np.ndarray
    scale: float
    offsets: np.ndarray


def compute_mean_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean distance between the joints that two poses both have."""
    return np.nanmean(compute_norm(first - second))


def score_tracks(name: str, truth: TrueTracks, predictions: Iterable[FramePoses]) -> None:
    """Print the CLEAR MOT metrics, and the joint error overall and for the fastest subjects."""
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    true_ids: dict[object, int] = {}
    track_ids = set()
    errors = []
    speeds = []
    for frame_index, (true_poses, people) in enumerate(zip(truth, predictions, strict=False)):
        previous_poses = truth[max(frame_index - 1, 0)]
        costs = np.empty((len(true_poses), len(people)))
        for row, (identity, joints) in enumerate(true_poses.items()):
            true_ids.setdefault(identity, len(true_ids))
            if people:
                distances = np.array(
                    [compute_mean_distance(person.joints, joints) for person in people]
                )
                is_match = distances < MATCH_DISTANCE * compute_extent(joints)
                costs[row] = np.where(is_match, distances, np.nan)
                errors.append(distances.min())
                speeds.append(compute_mean_distance(joints, previous_poses.get(identity, joints)))
        frame_track_ids = [person.track for person in people]
        accumulator.update([true_ids[identity] for identity in true_poses], frame_track_ids, costs)
        track_ids.update(frame_track_ids)
    metric_names = ["num_objects", "recall", "num_false_positives", "num_switches", "idf1"]
    metrics = motmetrics.metrics.create().compute(accumulator, metrics=metric_names).iloc[0]
    fastest_errors = np.array(errors)[speeds >= np.quantile(speeds, 0.9)]
    print(
        f"{name}: recall {metrics.recall:.2%} of {metrics.num_objects:.0f}, "
        f"{metrics.num_false_positives:.0f} false positives, {len(track_ids)} tracks, "
        f"{metrics.num_switches:.0f} switches, IDF1 {metrics.idf1:.1%}; "
        f"error {np.mean(errors):.2f} px, and {fastest_errors.mean():.2f} in the fastest tenth",
        flush=True,
    )


def score_labeled_video(arguments: argparse.Namespace) -> None:
    """Score a model on a video in which every frame has SLEAP labels with tracks."""
    labels = sleap_io.load_slp(arguments.labels, open_videos=False)
    frames = sorted(labels, key=lambda frame: frame.frame_idx)[: arguments.frames]
    transform = read_transform(Path(arguments.video))
    truth = [
        {
            instance.track.name: transform.to_display(instance.numpy() + PIXEL_CENTER_OFFSET)
            for instance in frame.user_instances
        }
        for frame in frames
    ]
    searches = ["default", "exhaustive"] if arguments.exhaustive else ["default"]
    for search in searches:
        estimator = PoseEstimator.load(
            arguments.model, max_people=arguments.subjects, exhaustive=search == "exhaustive"
        )
        score_tracks(search, truth, estimator.predict_video(arguments.video))


def create_sprites(joint_names: tuple[str, ...]) -> list[Sprite]:
    """Return a person for each of `TRAJECTORIES`, masked along the labeled sticks."""
    source = read_fashionista(get_directory())
    skeleton = source.skeleton
    joint_indices = find_joint_indices(skeleton.joint_names, joint_names)
    sprites = []
    for image, (height, first_x, last_x) in zip(source.train[10::50], TRAJECTORIES, strict=False):
        pixels = read_image(get_directory() / image.file)
        joints = image.instances[0].joints
        size = compute_extent(joints)
        mask = np.zeros(pixels.shape[:2], np.uint8)
        for ends, stick in zip(skeleton.compute_stick_ends(joints), skeleton.sticks, strict=True):
            thickness = round(0.11 * size * stick.width)
            cv2.line(mask, *ends.astype(int).tolist(), color=1, thickness=thickness)
        centers = np.linspace((first_x, CENTER_Y), (last_x, CENTER_Y), CLIP_FRAME_COUNT)
        model_joints = [(np.nan, np.nan) if i is None else joints[i] for i in joint_indices]
        sprites.append(
            Sprite(
                pixels=np.dstack([pixels, mask]),
                joints=np.array(model_joints),
                scale=height / size,
                offsets=centers - joints.mean(0) * height / size,
            )
        )
    return sprites


def render_frames(sprites: list[Sprite], frame_count: int) -> Iterator[np.ndarray]:
    """Yield the first `frame_count` RGB frames of the synthetic clip."""
    data_directory = get_directory()
    background = read_image(data_directory / read_inria(data_directory)[0].file)
    background = cv2.resize(background, CLIP_SIZE)
    for frame_index in range(frame_count):
        pixels = background
        for sprite in sprites:
            affine = np.c_[sprite.scale * np.eye(2), sprite.offsets[frame_index]]
            layer = cv2.warpAffine(sprite.pixels, affine, CLIP_SIZE)
            pixels = np.where(layer[..., 3:], layer[..., :3], pixels)
        yield pixels


def score_crossing_clip(arguments: argparse.Namespace) -> None:
    """Score `people` on the synthetic clip, without and with the number of subjects."""
    frame_count = arguments.frames or CLIP_FRAME_COUNT
    sprites = create_sprites(PoseEstimator.load().joint_names)
    truth = [
        {
            identity: sprite.joints * sprite.scale + sprite.offsets[frame_index]
            for identity, sprite in enumerate(sprites)
        }
        for frame_index in range(frame_count)
    ]
    for subject_count in (None, len(sprites)):
        estimator = PoseEstimator.load(max_people=subject_count)
        predictions = estimator.predict_video(render_frames(sprites, frame_count), fps=25)
        score_tracks(f"subjects {subject_count}", truth, predictions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, help="maximum number of frames")
    subparsers = parser.add_subparsers(required=True)
    subparsers.add_parser("crossing").set_defaults(run=score_crossing_clip)
    labeled_parser = subparsers.add_parser("labelled")
    labeled_parser.set_defaults(run=score_labeled_video)
    for name in ("model", "labels", "video"):
        labeled_parser.add_argument(name)
    labeled_parser.add_argument("--subjects", type=int)
    labeled_parser.add_argument("--exhaustive", action="store_true", help="also score that search")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
