"""Time each prediction writer, each label reader and `lcapose evaluate`, at several sizes.

    python benchmarks/files_speed.py 1000 10000

Each argument is a frame count. Every frame has two synthetic subjects with COCO's 17 joints.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import sleap_io
from PIL import Image
from timing import time_call, time_command

from lcapose import Person
from lcapose.io.frames import Frame
from lcapose.io.geometry import DisplayTransform
from lcapose.io.labels.loading import load_ground_truth
from lcapose.io.predictions.base import FramePrediction, PredictionContext
from lcapose.io.predictions.formats import load_formats, write_predictions
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS

SKELETON = BUILTIN_SKELETONS["coco"]
IMAGE_SIZE = 256
SUBJECT_COUNT = 2
FPS = 25
PIXELS = np.zeros((IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
TRANSFORM = DisplayTransform((IMAGE_SIZE, IMAGE_SIZE), (IMAGE_SIZE, IMAGE_SIZE))


def create_people(frame_poses: np.ndarray) -> list[Person]:
    """Return a tracked person for each pose in `frame_poses`, of shape (subjects, joints, 2)."""
    confidence = np.ones(SKELETON.joint_count)
    outside = np.zeros(SKELETON.joint_count, bool)
    return [
        Person(joints, confidence, outside, score=1.0, track=track)
        for track, joints in enumerate(frame_poses, 1)
    ]


def write_poses(path: Path, frames: list[Frame], poses: np.ndarray) -> None:
    """Write `poses`, of shape (frames, subjects, joints, 2), in the format of `path`."""
    input_paths = list(dict.fromkeys(frame.path for frame in frames))
    context = PredictionContext(SKELETON, input_paths=input_paths, subject_count=SUBJECT_COUNT)
    predictions = (
        FramePrediction(frame, PIXELS, create_people(frame_poses))
        for frame, frame_poses in zip(frames, poses, strict=True)
    )
    write_predictions(path, context, predictions)


def write_coco_labels(directory: Path, image_paths: list[Path], poses: np.ndarray) -> Path:
    """Write a COCO file, and return its path."""
    path = directory / "labels.json"
    write_poses(path, [Frame(image_path) for image_path in image_paths], poses)
    return path


def write_deeplabcut_labels(directory: Path, image_paths: list[Path], poses: np.ndarray) -> Path:
    """Write a multi-animal DeepLabCut table, and return its path."""
    columns = [
        ("me", individual, joint, axis)
        for individual in "ab"
        for joint in SKELETON.joint_names
        for axis in "xy"
    ]
    header = np.c_[["scorer", "individuals", "bodyparts", "coords"], np.transpose(columns)]
    names = [str(image_path.relative_to(directory)) for image_path in image_paths]
    rows = np.c_[names, poses.reshape(len(poses), -1)]
    path = image_paths[0].with_name("CollectedData_me.csv")
    np.savetxt(path, np.r_[header, rows], fmt="%s", delimiter=",")
    return path


def write_sleap_labels(directory: Path, image_paths: list[Path], poses: np.ndarray) -> Path:
    """Write a SLEAP project, and return its path."""
    video = sleap_io.Video(list(map(str, image_paths)))
    skeleton = sleap_io.Skeleton(list(SKELETON.joint_names))
    frames = []
    for frame_index, frame_poses in enumerate(poses):
        instances = [sleap_io.Instance.from_numpy(joints, skeleton) for joints in frame_poses]
        frames.append(sleap_io.LabeledFrame(video, frame_index, instances))
    path = directory / "labels.slp"
    sleap_io.Labels(frames).save(str(path), embed=False)
    return path


def write_yolo_labels(directory: Path, image_paths: list[Path], poses: np.ndarray) -> Path:
    """Write a YOLO data set, and return the path of its YAML file."""
    (directory / "images").mkdir()
    (directory / "labels").mkdir()
    classes_and_boxes = np.tile([0, 0.5, 0.5, 1, 1], (SUBJECT_COUNT, 1))
    for image_path, frame_poses in zip(image_paths, poses, strict=True):
        os.link(image_path, directory / "images" / image_path.name)
        rows = np.c_[classes_and_boxes, frame_poses.reshape(SUBJECT_COUNT, -1) / IMAGE_SIZE]
        np.savetxt(directory / f"labels/{image_path.stem}.txt", rows, fmt="%.5g")
    path = directory / "data.yaml"
    path.write_text(f"train: images\nkpt_shape: [{SKELETON.joint_count}, 2]\nnames: [a]\n")
    return path


LABEL_WRITERS = {
    "COCO": write_coco_labels,
    "DeepLabCut": write_deeplabcut_labels,
    "SLEAP": write_sleap_labels,
    "YOLO": write_yolo_labels,
}


def measure_times(directory: Path, frame_count: int) -> dict[str, float]:
    """Return the seconds of each operation, by name, using the empty `directory` for files."""
    shape = (frame_count, SUBJECT_COUNT, SKELETON.joint_count, 2)
    poses = np.random.default_rng(0).uniform(1, IMAGE_SIZE - 1, shape).round(2)
    image_directory = directory / "labeled-data/a"
    image_directory.mkdir(parents=True)
    image_paths = [image_directory / f"{index:06d}.png" for index in range(frame_count)]
    for image_path in image_paths:
        Image.new("L", (IMAGE_SIZE, IMAGE_SIZE)).save(image_path)
    label_paths = {
        name: write_labels(directory, image_paths, poses)
        for name, write_labels in LABEL_WRITERS.items()
    }
    video_path = directory / "a.mp4"
    video_path.touch()
    frames = [
        Frame(video_path, index, time=index / FPS, duration=1 / FPS, transform=TRANSFORM)
        for index in range(frame_count)
    ]

    times = {}
    for suffix in load_formats():
        output_path = directory / f"predictions{suffix}"
        times[f"write {suffix}"] = time_call(write_poses, output_path, frames, poses)
    for name, path in label_paths.items():
        times[f"read {name}"] = time_call(load_ground_truth, path)
    coco_path = label_paths["COCO"]
    times["evaluate"] = time_command("evaluate", "--truth", coco_path, coco_path).seconds
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame_counts", type=int, nargs="+")
    for frame_count in parser.parse_args().frame_counts:
        with tempfile.TemporaryDirectory() as directory:
            times = measure_times(Path(directory), frame_count)
        results = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
        print(f"{frame_count} frames: {results}", flush=True)


if __name__ == "__main__":
    main()
