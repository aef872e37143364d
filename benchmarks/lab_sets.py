"""Export the lab data sets of docs/results.md as COCO files, in their training and test splits.

    python benchmarks/lab_sets.py DIRECTORY NAME=PATH...
    lcapose train DIRECTORY/NAME/train.json --test DIRECTORY/NAME/test.json --name NAME

NAME is openfield, mirror-mouse, treadmill, tiger or flies, and PATH is its published directory.
train-10.json, train-20.json and train-50.json hold that many evenly spaced training frames.

The labels are parsed here, independently of lcapose's readers, so that the splits never change.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image

from lcapose.io.frames import read_frames
from lcapose.io.geometry import PIXEL_CENTER_OFFSET

SUBSET_SIZES = (10, 20, 50)


class LabeledFrame(NamedTuple):
    """An image's relative path, and its (subjects, joints, 2) poses, NaN where unlabeled."""

    file_name: str
    poses: np.ndarray


class SplitDataset(NamedTuple):
    """A data set's joint names, training frames and test frames."""

    joint_names: list[str]
    train: list[LabeledFrame]
    test: list[LabeledFrame]


def split_deeplabcut(source: Path, output_directory: Path) -> SplitDataset:
    """Read a single-animal project. Every fifth labeled row is a test frame."""
    frames = []
    for path in sorted(source.rglob("CollectedData*.csv")):
        _, body_parts, coordinate_names, *rows = csv.reader(path.read_text().splitlines())
        first_column = coordinate_names.index("x")
        for row in rows:
            poses = np.array([float(cell or "nan") for cell in row[first_column:]])
            if np.isfinite(poses).any():
                file_name = "/".join(["images", *row[:first_column]]).replace("\\", "/")
                poses = poses.reshape(1, -1, 2) + PIXEL_CENTER_OFFSET
                frames.append(LabeledFrame(file_name, poses))
    (output_directory / "images").symlink_to(source)
    train = [frame for index, frame in enumerate(frames) if index % 5 < 4]
    return SplitDataset(body_parts[first_column::2], train, test=frames[4::5])


def split_yolo(source: Path, output_directory: Path) -> SplitDataset:
    """Read a data set with one subject per image, in its published splits."""

    def read_split(split: str) -> list[LabeledFrame]:
        frames = []
        paths = (source / split).glob("images/*")
        for path in sorted(paths, key=lambda path: (len(path.name), path)):  # numeric order
            normalized = np.loadtxt(source / split / f"labels/{path.stem}.txt")[5:]
            with Image.open(path) as image:
                poses = normalized.reshape(1, -1, 2) * image.size
            frames.append(LabeledFrame(f"images/{path.relative_to(source)}", poses))
        return frames

    (output_directory / "images").symlink_to(source)
    train = read_split("train")
    joint_names = [f"point{index}" for index in range(train[0].poses.shape[1])]
    return SplitDataset(joint_names, train, test=read_split("val"))


def split_sleap(source: Path, output_directory: Path) -> SplitDataset:
    """Read SLEAP's fly clip. Every tenth of the first 1,000 frames trains; all later ones test."""
    with h5py.File(source / "clip.slp") as file:
        metadata = json.loads(file["metadata"].attrs["json"])
        frame_table = file["frames"][()]
        instance_table = file["instances"][()]
        point_table = file["points"][()]
    nodes = metadata["skeletons"][0]["nodes"]
    joint_names = [metadata["nodes"][node["id"]]["name"] for node in nodes]
    points = np.where(point_table["visible"], [point_table["x"], point_table["y"]], np.nan).T
    points += PIXEL_CENTER_OFFSET
    poses_by_frame = {}
    for row in frame_table:
        instances = instance_table[row["instance_id_start"] : row["instance_id_end"]]
        user_instances = instances[instances["instance_type"] == 0]
        poses_by_frame[int(row["frame_idx"])] = np.array(
            [points[item["point_id_start"] : item["point_id_end"]] for item in user_instances]
        )
    (output_directory / "images").mkdir()
    frames = []
    for index, frame in enumerate(read_frames(source / "clip.mp4")):
        if index >= 1000 or index % 10 == 0:
            file_name = f"images/{index:04d}.png"
            image = Image.fromarray(frame.read_pixels())
            image.save(output_directory / file_name, compress_level=1)
            poses = frame.read_transform().to_display(poses_by_frame[index])
            frames.append(LabeledFrame(file_name, poses))
    return SplitDataset(joint_names, train=frames[:100], test=frames[100:])


def write_coco(path: Path, joint_names: list[str], frames: list[LabeledFrame]) -> None:
    """Write `frames` to `path`, with the name of its directory as the category."""
    images = []
    annotations = []
    for image_id, frame in enumerate(frames):
        images.append({"id": image_id, "file_name": frame.file_name})
        for joints in frame.poses:
            visibility = 2 * np.isfinite(joints[:, 0])
            keypoints = np.c_[np.nan_to_num(joints), visibility].ravel().tolist()
            annotations.append({"image_id": image_id, "category_id": 1, "keypoints": keypoints})
    categories = [{"id": 1, "name": path.parent.name, "keypoints": joint_names}]
    document = {"images": images, "categories": categories, "annotations": annotations}
    path.write_text(json.dumps(document))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the output directory")
    parser.add_argument("datasets", nargs="+", metavar="NAME=PATH")
    arguments = parser.parse_args()
    for argument in arguments.datasets:
        name, _, source = argument.partition("=")
        directory = arguments.directory / name
        directory.mkdir(parents=True)
        split_dataset = {"tiger": split_yolo, "flies": split_sleap}.get(name, split_deeplabcut)
        joint_names, train, test = split_dataset(Path(source).absolute(), directory)
        write_coco(directory / "train.json", joint_names, train)
        write_coco(directory / "test.json", joint_names, test)
        for size in SUBSET_SIZES:
            indices = np.linspace(0, len(train) - 1, size).round().astype(int)
            subset = [train[index] for index in indices]
            write_coco(directory / f"train-{size}.json", joint_names, subset)
        print(f"{name}: {len(train)} training and {len(test)} test frames")


if __name__ == "__main__":
    main()
