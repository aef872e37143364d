"""Write the same poses in each label format, as the tools do, and read them back."""

import json
import shutil
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import sleap_io
import yaml
from PIL import Image

from lcapose.datasets.custom import LabelLocation, read_custom_dataset
from lcapose.io.coco_writer import build_coco_document
from lcapose.io.images import read_image
from lcapose.io.labels.discovery import resolve_labels_path
from lcapose.structures.dataset import DataSource
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton

WIDTH = 96
HEIGHT = 64
JOINT_NAMES = ["snout", "öra_left", "öra_right", "base"]  # not in alphabetical order
# (frame, animal, joint, coordinate), in lcapose's pixels
POSES = np.random.default_rng(0).uniform(5, 60, (8, 2, 4, 2)).round(2)
POSES[1, 0, 2] = np.nan
DLC_TABLE = "labeled-data/cage/CollectedData_me.csv"
_GRAY_STEP = 8


def render_frame(index):
    """Return a gray image whose level encodes `index`, with a white top left corner."""
    pixels = np.full((HEIGHT, WIDTH, 3), _GRAY_STEP * index, np.uint8)
    pixels[:8, :8] = 255
    return pixels


def decode_frame_index(pixels):
    """Return the `index` that `render_frame` encoded in `pixels`."""
    return round(np.median(pixels) / _GRAY_STEP)


def write_images(directory, first_index=0):
    """Write one image for each of `POSES`, and return their paths."""
    directory.mkdir(parents=True)
    paths = [directory / f"img{index:03d}.png" for index in range(len(POSES))]
    for index, path in enumerate(paths, first_index):
        Image.fromarray(render_frame(index)).save(path)
    return paths


def write_video(path, indices=range(20), *, aspect_ratio=1, rotation=0):
    """Write a lossless video of `render_frame`; `rotation` is in counterclockwise degrees."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "0"})
        stream.codec_context.width = WIDTH
        stream.codec_context.height = HEIGHT
        stream.codec_context.sample_aspect_ratio = Fraction(aspect_ratio)
        if rotation:
            stream.set_display_rotation(rotation)
        for index in indices:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render_frame(index), "rgb24")))
        container.mux(stream.encode())
    return path


def replace_first(path, old, new):
    """Replace the first occurrence of `old`, which must exist, in the text file `path`."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def update_yaml(path, /, **keys):
    """Set `keys` in the YAML file `path`."""
    content = yaml.safe_load(path.read_text()) | keys
    path.write_text(yaml.safe_dump(content, allow_unicode=True))


def update_json(path, modify):
    """Call `modify` on the parsed content of `path`, write it back, and return `path`."""
    content = json.loads(path.read_text())
    modify(content)
    path.write_text(json.dumps(content))
    return path


def create_table(get_row_name=lambda name: ("labeled-data", "cage", name), poses=POSES):
    """Return a multi-animal table of `poses`, followed by one empty row."""
    columns = pd.MultiIndex.from_product(
        [["me"], ["a", "b"], JOINT_NAMES, ["x", "y"]],
        names=["scorer", "individuals", "bodyparts", "coords"],
    )
    values = np.vstack([poses.reshape(len(poses), -1) - 0.5, np.full(len(columns), np.nan)])
    index = pd.Index([get_row_name(f"img{index:03d}.png") for index in range(len(values))])
    return pd.DataFrame(values, index, columns)


def write_deeplabcut(directory, table=None):
    """Write a DeepLabCut project with a CSV table, and return its directory."""
    write_images(directory / "labeled-data/cage")
    (create_table() if table is None else table).to_csv(directory / DLC_TABLE)
    config = {
        "project_path": "D:\\missing",
        "scorer": "me",
        "skeleton": [["snout", "base"], ["x", "y"]],
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    return directory


def write_deeplabcut_hdf5(directory, table=None, layout="fixed"):
    """Write a DeepLabCut project with only an HDF5 table, and return its directory."""
    csv_path = write_deeplabcut(directory) / DLC_TABLE
    table = create_table() if table is None else table
    table.to_hdf(csv_path.with_suffix(".h5"), key="df_with_missing", format=layout)
    csv_path.unlink()
    return directory


def write_lightning_pose(directory):
    """Write a single-view Lightning Pose project, and return its directory."""
    write_images(directory / "labeled-data")
    create_table(lambda name: f"labeled-data/{name}").to_csv(directory / "CollectedData.csv")
    return directory


def create_sleap_frames(video, skeleton=None, poses=POSES):
    """Return a `sleap_io.LabeledFrame` of `video` for each of `poses`."""
    skeleton = skeleton or sleap_io.Skeleton(list(JOINT_NAMES))
    order = [JOINT_NAMES.index(name) for name in skeleton.node_names]
    return [
        sleap_io.LabeledFrame(
            video,
            index,
            [sleap_io.Instance.from_numpy(pose[order] - 0.5, skeleton) for pose in frame_poses],
        )
        for index, frame_poses in enumerate(poses)
    ]


def write_sleap(directory, embed=False):
    """Write a `.slp` with labels and predictions, whose video has moved, and return its path."""
    video_path = write_video(directory / "cage.mp4")
    video = sleap_io.load_video(str(video_path))
    skeleton = sleap_io.Skeleton(list(JOINT_NAMES))
    prediction = sleap_io.PredictedInstance.from_numpy(POSES[0, 0] + 3, skeleton, score=0.5)
    frames = create_sleap_frames(video, skeleton)
    for frame in frames:
        frame.instances.append(prediction)
    labels = sleap_io.Labels([*frames[::-1], sleap_io.LabeledFrame(video, 15, [prediction])])
    if not embed:
        video.replace_filename("C:\\Users\\me\\films\\cage.mp4", open=False)
    labels_path = directory / "labels.slp"
    sleap_io.save_slp(labels, str(labels_path), embed="user" if embed else False, verbose=False)
    (directory / "moved").mkdir()
    shutil.move(video_path, directory / ("deleted.bin" if embed else "moved/cage.mp4"))
    return labels_path


def format_yolo_rows(poses, class_id=0, value_count=3):
    """Return the lines of a label file for (instance_count, point_count, 2) `poses`."""
    flags = 2 * np.isfinite(poses[..., 0])
    points = np.nan_to_num(np.dstack([poses / (WIDTH, HEIGHT), flags]))[..., :value_count]
    rows = ([class_id, 0.5, 0.5, 0.9, 0.9, *pose.ravel()] for pose in points)
    return "".join(" ".join(f"{number:g}" for number in row) + "\n" for row in rows)


def write_yolo_split(directory, value_count=3, first_index=0):
    """Write `images` and `labels` in `directory`."""
    image_paths = write_images(directory / "images", first_index)
    (directory / "labels").mkdir()
    for image_path, poses in zip(image_paths, POSES, strict=True):
        text = format_yolo_rows(poses, value_count=value_count)
        (directory / "labels" / f"{image_path.stem}.txt").write_text(text)


def write_yolo(directory, value_count=3):
    """Write a YOLO-pose data set in Roboflow's layout, and return its YAML file."""
    write_yolo_split(directory / "train", value_count)
    config = {
        "train": "../train/images",
        "val": "../train/images",
        "kpt_shape": [4, value_count],
        "names": ["mouse"],
        "kpt_names": {0: JOINT_NAMES},
        "flip_idx": [0, 2, 1, 3],
    }
    (directory / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True))
    return directory / "data.yaml"


def write_coco_json(path, file_names, poses=POSES, size=(WIDTH, HEIGHT), frame_indices=None):
    """Write `poses` on the images `file_names` as a COCO file, and return `path`."""
    skeleton = create_skeleton(JOINT_NAMES, [("snout", name) for name in JOINT_NAMES[1:]])
    images = [
        (file_name, *size, [Instance(pose) for pose in frame_poses])
        for file_name, frame_poses in zip(file_names, poses, strict=True)
    ]
    document = build_coco_document(skeleton, images)
    for image, frame_index in zip(document["images"], frame_indices or (), strict=False):
        image["frame"] = frame_index
    path.write_text(json.dumps(document))
    return path


def write_coco_project(directory):
    """Write images and `labels.json`, and return their directory."""
    write_coco_json(directory / "labels.json", [path.name for path in write_images(directory)])
    return directory


@dataclass
class LoadedProject:
    """What training reads from a project. `images` are those with instances, sorted by file."""

    source: DataSource
    images: list
    directories: dict
    warnings: list

    @property
    def poses(self):
        return np.array([[each.joints for each in image.instances] for image in self.images])

    def read_pixels(self):
        return [read_image(image.get_path(self.directories)) for image in self.images]


def load_project(path, **options):
    """Read the labels at `path` for training; `options` go to `read_custom_dataset`."""
    path = resolve_labels_path(path)
    image_directory = path if path.is_dir() else path.parent
    frame_directory = image_directory.parent / "frames"
    warnings = []
    source = read_custom_dataset(
        [LabelLocation("own", path, image_directory)],
        frame_directory=frame_directory,
        warn=warnings.append,
        **options,
    )
    images = [image for image in source.train + source.test if image.instances]
    directories = {"own": image_directory, "own-frames": frame_directory / "own"}
    return LoadedProject(
        source, sorted(images, key=lambda image: image.file), directories, warnings
    )
