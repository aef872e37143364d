"""Add frames and machine labels to a DeepLabCut project, as its `extract_outlier_frames` does.

No file that holds a person's labels is written, and no image is replaced.
"""

import logging
import math
import os
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lcapose.errors import InputError
from lcapose.io.dlc_table import (
    PREDICTED_COORDINATES,
    SCORER,
    Column,
    Table,
    write_csv_table,
    write_hdf5_table,
)
from lcapose.io.frames import estimate_frame_count, read_transform
from lcapose.io.generated_files import compute_source_id
from lcapose.io.geometry import PIXEL_CENTER_OFFSET, DisplayTransform
from lcapose.io.images import read_image_transform
from lcapose.io.labels.deeplabcut import get_body_parts, list_written_videos
from lcapose.io.labels.machine_labels import MACHINE_LABEL_PREFIX, merge_machine_labels
from lcapose.io.labels.table_project import (
    LABELED_DATA,
    UNIQUE_INDIVIDUAL,
    find_tables,
    parse_frame_index,
)
from lcapose.io.predictions.base import FramePrediction
from lcapose.io.text_files import read_yaml_mapping
from lcapose.io.yaml_editing import add_mapping_entries
from lcapose.runtime.atomic_write import AtomicWriteBatch
from lcapose.runtime.files import IMAGE_SUFFIXES, find_files
from lcapose.structures.geometry import is_outside_image
from lcapose.structures.joint_names import find_joint_indices

# napari opens every image in a directory, including those that a killed process has left.
_TEMPORARY_SUFFIX = ".tmp"
_CROP_PATTERN = re.compile(r"\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*")  # x1, x2, y1, y2

logger = logging.getLogger(__name__)


class DeepLabCutProject:
    """A project that receives suggested frames.

    Args:
        path: Its directory or its `config.yaml`.

    Raises:
        InputError: If `path` is not a DeepLabCut project.
    """

    def __init__(self, path: Path) -> None:
        self._config_path = path / "config.yaml" if path.is_dir() else path
        self.data_directory = self._config_path.parent / LABELED_DATA
        self._config = read_yaml_mapping(self._config_path)
        self._body_parts = get_body_parts(self._config)
        if "scorer" not in self._config or not self._body_parts:
            raise InputError(
                f"{self._config_path}: expected a DeepLabCut configuration, with `scorer` and a "
                "list of `bodyparts` or `multianimalbodyparts`"
            )
        self._iteration = str(self._config.get("iteration", 0))
        if not self._iteration.isdecimal():
            raise InputError(
                f"{self._config_path}: `iteration` is '{self._iteration}', expected an integer"
            )
        self._individuals = [""]
        self._unique_parts = []
        if _is_true(self._config.get("multianimalproject")):
            self._individuals = _get_names(self._config, "individuals")
            self._unique_parts = _get_names(self._config, "uniquebodyparts")
        if not self._individuals:
            raise InputError(f"{self._config_path}: a multi-animal project needs `individuals`")

    def check_joint_names(self, joint_names: Sequence[str]) -> None:
        """Raise `InputError` if a model's joints include no body part, and warn if not all."""
        indices = find_joint_indices(joint_names, self._body_parts)
        missing = [part for part, i in zip(self._body_parts, indices, strict=True) if i is None]
        if missing == self._body_parts:
            raise InputError(
                f"{self._config_path}: its body parts are {', '.join(missing)}, but the model's "
                f"joints are {', '.join(joint_names)}"
            )
        if missing:
            logger.warning("the model lacks %s, which get no machine labels", ", ".join(missing))

    def check_videos(self, video_paths: Iterable[Path]) -> None:
        """Raise `InputError` if two different videos would share a directory of `labeled-data`."""
        root = self._config_path.parent
        known_paths: dict[str, Path] = {}
        for written_path in list_written_videos(self._config):
            for path in filter(
                os.path.isfile, [root / "videos" / written_path.name, root / written_path]
            ):
                known_paths[written_path.stem] = path
        for path in filter(os.path.isfile, video_paths):
            known_path = known_paths.setdefault(path.stem, path)
            if compute_source_id(known_path) != compute_source_id(path):
                raise InputError(
                    f"{path} and {known_path} are different videos, but DeepLabCut keeps the "
                    f"frames of both in {self.data_directory / path.stem}; rename one"
                )

    def list_frame_indices(self, video_path: Path) -> set[int]:
        """Return the indices of the frames of a video that the project has."""
        names = (path.name for path in (self.data_directory / video_path.stem).glob("*"))
        return {index for index in map(parse_frame_index, names) if index is not None}

    def add_frames(
        self, predictions: Iterable[FramePrediction], joint_names: Sequence[str] | None
    ) -> list[Path]:
        """Save the frames of `predictions`, and list their videos in the configuration.

        Each file appears atomically, and after the files that it refers to.

        Args:
            predictions: Frames that the project lacks, grouped by video.
            joint_names: The model's joints. If None, no machine labels are written.

        Returns:
            The directories that received frames.
        """
        video_paths = []
        with AtomicWriteBatch() as config_batch, AtomicWriteBatch() as batch:
            for video_path, frames in groupby(predictions, lambda each: each.frame.path):
                self._add_video_frames(batch, video_path, frames, joint_names)
                video_paths.append(video_path)
            # A video is listed first: DeepLabCut ignores the labels of one that is not.
            if content := self._edit_config(video_paths):
                config_batch.add(self._config_path).write_bytes(content)
            config_batch.commit()
            batch.commit()
        return [self.data_directory / path.stem for path in video_paths]

    def _add_video_frames(
        self,
        batch: AtomicWriteBatch,
        video_path: Path,
        predictions: Iterable[FramePrediction],
        joint_names: Sequence[str] | None,
    ) -> None:
        directory = self.data_directory / video_path.stem
        digit_count = math.ceil(math.log10(estimate_frame_count(video_path)))
        file_names = []
        rows = []
        for prediction in predictions:
            transform = prediction.frame.read_transform()
            left, right, top, bottom = self._get_crop(video_path, transform)
            pixels = _convert_to_stored(prediction.pixels, transform)[top:bottom, left:right]
            file_names.append(f"img{prediction.frame.index:0{digit_count}d}.png")
            image_path = batch.add(directory / file_names[-1], _TEMPORARY_SUFFIX)
            Image.fromarray(pixels).save(image_path, "PNG", compress_level=1)
            if joint_names:
                poses = [
                    np.column_stack([transform.to_stored(p.joints) - (left, top), p.confidence])
                    for p in sorted(prediction.people, key=lambda person: -person.score)
                ]
                rows.append(self._arrange_row(poses, joint_names, *pixels.shape[1::-1]))
        if not rows:
            return

        path = directory / f"{MACHINE_LABEL_PREFIX}-iter{self._iteration}.h5"
        table = merge_machine_labels(path, Table(self._list_columns(), file_names, np.array(rows)))
        indices = [(LABELED_DATA, directory.name, name) for name in table.row_names]
        indexed_rows = list(zip(indices, table.values, strict=True))
        write_hdf5_table(batch.add(path, _TEMPORARY_SUFFIX), table.columns, indexed_rows)
        csv_path = batch.add(directory / f"{MACHINE_LABEL_PREFIX}.csv")
        write_csv_table(csv_path, table.columns, indexed_rows, index_length=len(indices[0]))

    def _list_columns(self) -> list[Column]:
        keypoints = [(name, part) for name in self._individuals for part in self._body_parts]
        keypoints += [(UNIQUE_INDIVIDUAL, part) for part in self._unique_parts]
        return [Column(SCORER, *each, axis) for each in keypoints for axis in PREDICTED_COORDINATES]

    def _arrange_row(
        self, poses: list[np.ndarray], joint_names: Sequence[str], width: int, height: int
    ) -> np.ndarray:
        """Return a value for each column, from (joint_count, 3) `poses` by descending score.

        A joint outside the image is missing. The best poses fill the project's individuals.
        """
        joint_indices = find_joint_indices(joint_names, self._body_parts)
        keypoints = []
        for pose in poses:
            is_inside = ~is_outside_image(pose[:, :2], width, height)
            if is_inside.any():
                pose = pose - (PIXEL_CENTER_OFFSET, PIXEL_CENTER_OFFSET, 0)
                keypoints += [
                    pose[index] if index is not None and is_inside[index] else np.full(3, np.nan)
                    for index in joint_indices
                ]
        row = np.full(len(self._list_columns()), np.nan)
        values = np.ravel(keypoints[: len(self._individuals) * len(self._body_parts)]).round(3)
        row[: len(values)] = values
        return row

    def _get_crop(self, video_path: Path, transform: DisplayTransform) -> list[int]:
        """Return x1, x2, y1 and y2 of the part of a video that the project labels."""
        width, height = transform.stored_size
        entry = _get_video_entries(self._config).get(video_path.stem)
        if not _is_true(self._config.get("cropping")) or not isinstance(entry, dict):
            return [0, width, 0, height]
        match = _CROP_PATTERN.fullmatch(str(entry.get("crop")))
        left, right, top, bottom = map(int, match.groups()) if match else (0, 0, 0, 0)
        if not (left < min(right, width) and top < min(bottom, height)):
            raise InputError(
                f"{self._config_path}: the `crop` of {video_path.name} is '{entry.get('crop')}', "
                f"expected x1, x2, y1, y2 within its {width}x{height} pixels"
            )
        return [left, right, top, bottom]

    def _edit_config(self, video_paths: list[Path]) -> bytes | None:
        """Return the configuration with the videos that it lacks, or None if it lacks none."""
        config = read_yaml_mapping(self._config_path)  # it may have been edited meanwhile
        listed_names = _get_video_entries(config).keys()
        sizes = {
            os.path.abspath(path): read_transform(path).stored_size
            for path in video_paths
            if path.stem not in listed_names
        }
        # While no listed video has labels, all directories are read. Labeling these frames would
        # end that, so the directories with labels are listed too.
        names = [path.name for path in self.data_directory.glob("[!.]*/") if find_tables(path)]
        if video_paths and not listed_names & names:
            for name in sorted(set(names) - {path.stem for path in video_paths}):
                for image_path in find_files(self.data_directory / name, IMAGE_SUFFIXES)[:1]:
                    path = os.path.abspath(self._config_path.parent / "videos" / f"{name}.mp4")
                    sizes[path] = read_image_transform(image_path).stored_size
        if not sizes:
            return None
        key = "video_sets_original" if "video_sets_original" in config else "video_sets"
        entries = {path: {"crop": f"0, {size[0]}, 0, {size[1]}"} for path, size in sizes.items()}
        content = add_mapping_entries(self._config_path, key, entries)
        names = [Path(path).stem for path in entries]
        logger.info("adding %s to `%s` in %s", ", ".join(names), key, self._config_path)
        return content


def _convert_to_stored(pixels: np.ndarray, transform: DisplayTransform) -> np.ndarray:
    """Return a displayed (height, width, 3) frame as OpenCV, and so DeepLabCut, decodes it."""
    inverse_orientation = {6: 8, 8: 6}.get(transform.orientation, transform.orientation)
    inverse = DisplayTransform(transform.display_size, transform.stored_size, inverse_orientation)
    return inverse.to_display_pixels(pixels)


def _get_video_entries(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of each listed video, by its stem."""
    return {path.stem: entry for path, entry in list_written_videos(config).items()}


def _get_names(config: dict[str, Any], key: str) -> list[str]:
    names = config.get(key)
    return list(map(str, names)) if isinstance(names, list) else []


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on")
