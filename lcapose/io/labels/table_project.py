"""Combine keypoint tables into labeled images, for DeepLabCut and Lightning Pose projects."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.io.file_types import is_video
from lcapose.io.frames import read_transform
from lcapose.io.geometry import PIXEL_CENTER_OFFSET, DisplayTransform
from lcapose.io.images import read_image, read_image_transform
from lcapose.io.labels.base import LabelSet, ReadOptions, describe_images_without_keypoints
from lcapose.io.labels.keypoint_table import LABEL_FILE_PREFIX, KeypointTable
from lcapose.io.labels.selection import check_joints_inside_images
from lcapose.io.text_files import split_path
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import is_outside_image
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton import DEFAULT_CATEGORY

LABELED_DATA = "labeled-data"
UNIQUE_INDIVIDUAL = "single"  # holds the landmarks of a multi-animal project

_FRAME_NAME_PATTERN = re.compile(r"img(?P<index>\d+)\.(png|jpe?g)")
_DUPLICATE_TOLERANCE = 1e-3  # pixels; a CSV may round what an HDF5 file stores exactly


@dataclass(frozen=True)
class ProjectMetadata:
    """What a project records besides its tables.

    Attributes:
        body_parts: The body parts to read, in order; empty for all of the tables'.
        edges: The skeleton, or None if the project has none.
        video_paths: Where the videos that the images were extracted from may be.
        group_paths: For an image that shows the same instant as another, that image's path.
        warnings: Messages about tables that were skipped.
    """

    body_parts: Sequence[str] = ()
    edges: Sequence[tuple[str, str]] | None = None
    video_paths: Sequence[Path] = ()
    group_paths: Mapping[Path, Path] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def find_tables(directory: Path) -> list[Path]:
    """Return each `CollectedData` CSV in `directory`, and each HDF5 file that has no CSV."""
    paths = {
        path.stem: path
        for suffix in ("h5", "csv")
        for path in directory.glob(f"{LABEL_FILE_PREFIX}*.{suffix}")
    }
    return sorted(paths.values())


def parse_frame_index(file_name: str) -> int | None:
    """Return the index in the name that DeepLabCut gives an extracted frame, or else None."""
    match = _FRAME_NAME_PATTERN.fullmatch(file_name)
    return int(match["index"]) if match else None


def get_project_root(table_path: Path) -> Path:
    """Return the directory that the image paths in the table `table_path` are relative to."""
    if table_path.parent.parent.name == LABELED_DATA:
        return table_path.parents[2]
    return table_path.parent


def resolve_image_paths(table: KeypointTable, image_directory: Path) -> list[Path]:
    """Return the image of each row of `table`, which may not exist.

    The path in the row is tried in `image_directory` and in the project. Then the file name is
    tried beside the table, because directories get renamed. A bare file name is beside the table.
    """
    root = get_project_root(table.path)
    is_in_video_directory = root != table.path.parent
    image_paths = []
    for image_name in table.image_names:
        parts = split_path(image_name)
        if LABELED_DATA in parts:
            parts = parts[parts.index(LABELED_DATA) :]
        elif is_in_video_directory and len(parts) == 1:
            parts = [LABELED_DATA, table.path.parent.name, *parts]
        candidates = [image_directory.joinpath(*parts), root.joinpath(*parts), root / image_name]
        if is_in_video_directory or len(parts) > 2:
            candidates.append(table.path.parent.joinpath(*parts[-1:]))
        image_paths.append(next(filter(os.path.isfile, candidates), candidates[1]))
    return image_paths


def list_table_dependencies(tables: Iterable[KeypointTable], image_directory: Path) -> list[Path]:
    """Return the files of `tables` and their images."""
    return [
        path
        for table in tables
        for path in (table.path, *resolve_image_paths(table, image_directory))
    ]


def combine_tables(
    path: Path, tables: Sequence[KeypointTable], metadata: ProjectMetadata, options: ReadOptions
) -> LabelSet:
    """Convert the `tables` of the project at `path` to labeled images.

    As in DeepLabCut, points outside their image are not labels. Rows without labels are skipped,
    and identical rows for one image count once.

    Raises:
        InputError: If two rows give one image different labels, or the images appear resized.
    """
    warnings = list(metadata.warnings)
    keypoints = [keypoint for table in tables for keypoint in table.keypoints]
    landmark_individual = find_landmark_individual(keypoints)
    table_parts = [part for individual, part in keypoints if individual != landmark_individual]
    if landmarks := sorted({part for _, part in keypoints} - set(table_parts)):
        warnings.append(
            f"{path}: skipped the unique body parts {', '.join(landmarks)}, which belong to no "
            "animal"
        )
    joint_names = _select_body_parts(
        path, list(dict.fromkeys(table_parts)), list(metadata.body_parts), warnings
    )

    poses_by_image = _collect_poses(tables, joint_names, landmark_individual, options)
    images = [
        LabeledImage(
            "",
            image_path.as_posix(),
            *_read_labeled_size(image_path, options),
            instances=tuple(Instance(pose, category=DEFAULT_CATEGORY) for pose in poses),
            group_id=metadata.group_paths.get(image_path, image_path).as_posix(),
        )
        for image_path, poses in poses_by_image.items()
    ]
    images = _drop_outside_points(path, images, warnings)
    if empty_names := [Path(image.file).name for image in images if not image.instances]:
        warnings.append(describe_images_without_keypoints(path, empty_names))

    edges = metadata.edges
    if edges is not None:
        edges = [edge for edge in edges if set(edge) <= set(joint_names)]
    return LabelSet(
        path=path,
        joint_names=joint_names,
        images=_apply_pixel_aspect_ratios(
            [image for image in images if image.instances], metadata.video_paths
        ),
        category_ids={DEFAULT_CATEGORY: 0},
        edges=edges,
        is_exhaustive=True,
        warnings=warnings,
    )


def find_landmark_individual(keypoints: Iterable[tuple[str, str]]) -> str | None:
    """Return the individual that holds unique body parts, or None if it is the only animal."""
    has_animals = any(individual != UNIQUE_INDIVIDUAL for individual, _ in keypoints)
    return UNIQUE_INDIVIDUAL if has_animals else None


def _select_body_parts(
    path: Path, table_parts: list[str], config_parts: list[str], warnings: list[str]
) -> list[str]:
    """Return the `config_parts` that the tables have, and append a warning for each difference.

    A part that only the tables have is skipped, unless it is at the index of a part that only the
    configuration has. It was then renamed in one of them, and keeps its labels.
    """
    if not set(config_parts) & set(table_parts):
        return table_parts
    selected_parts = []
    for index, part in enumerate(dict.fromkeys(config_parts)):
        if part in table_parts:
            selected_parts.append(part)
        elif len(config_parts) == len(table_parts) and table_parts[index] not in config_parts:
            selected_parts.append(table_parts[index])
            warnings.append(
                f"{path}: the labels have the body part '{table_parts[index]}' where config.yaml "
                f"has '{part}'; using the labels' name"
            )
        else:
            warnings.append(f"{path}: skipped the body part '{part}', which no table of labels has")
    if unlisted_parts := [part for part in table_parts if part not in selected_parts]:
        warnings.append(
            f"{path}: skipped the body parts {', '.join(unlisted_parts)}, which config.yaml does "
            "not list"
        )
    return selected_parts


def _collect_poses(
    tables: Sequence[KeypointTable],
    joint_names: list[str],
    landmark_individual: str | None,
    options: ReadOptions,
) -> dict[Path, np.ndarray]:
    """Return the (instance_count, joint_count, 2) poses of each image, in lcapose's pixels."""
    poses_by_image: dict[Path, np.ndarray] = {}
    table_by_image: dict[Path, Path] = {}
    for table in tables:
        image_paths = resolve_image_paths(table, options.image_directory)
        all_poses = arrange_by_individual(table, joint_names, landmark_individual)[..., :2]
        for image_path, row_poses in zip(image_paths, all_poses, strict=True):
            poses = row_poses[np.isfinite(row_poses).any(axis=(1, 2))]
            previous_poses = poses_by_image.get(image_path)
            if previous_poses is None or not len(previous_poses):
                poses_by_image[image_path] = poses
                table_by_image[image_path] = table.path
            elif len(poses) and not _are_poses_equal(poses, previous_poses):
                raise InputError(
                    f"{table.path}: the image '{image_path.name}' is used twice, with different "
                    f"labels; its other row is in {table_by_image[image_path]}"
                )
    return poses_by_image


def arrange_by_individual(
    table: KeypointTable, joint_names: list[str], landmark_individual: str | None
) -> np.ndarray:
    """Return the points of `table` as (row_count, individual_count, joint_count, 3).

    The last axis holds x and y in lcapose's pixels, and the likelihood.
    """
    joint_indices = {name: index for index, name in enumerate(joint_names)}
    individuals = dict.fromkeys(individual for individual, _ in table.keypoints)
    individual_indices = {name: index for index, name in enumerate(individuals)}
    poses = np.full((len(table.points), len(individuals), len(joint_names), 3), np.nan)
    values = np.dstack([table.points, table.likelihoods])
    for keypoint_index, (individual, part) in enumerate(table.keypoints):
        if individual != landmark_individual and part in joint_indices:
            points = values[:, keypoint_index]
            poses[:, individual_indices[individual], joint_indices[part]] = points
    poses[(poses[..., :2] == 0).all(axis=3)] = np.nan  # a placeholder, which DeepLabCut drops too
    poses[..., :2] += PIXEL_CENTER_OFFSET
    return poses


def _are_poses_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two arrays of poses are equal up to rounding."""
    if first.shape != second.shape:
        return False
    return np.allclose(first, second, rtol=0, atol=_DUPLICATE_TOLERANCE, equal_nan=True)


def _read_labeled_size(image_path: Path, options: ReadOptions) -> tuple[int, int]:
    """Return the (width, height) that an image was labeled at, or (0, 0) if that is unknown.

    Scoring needs no images, and training reports unreadable and ambiguously rotated ones later.
    """
    try:
        transform = read_image_transform(image_path)
    except InputError:
        return 0, 0
    if transform.is_identity or options.label_orientation == "displayed":
        return transform.display_size
    return transform.stored_size if options.label_orientation == "stored" else (0, 0)


def _drop_outside_points(
    path: Path, images: list[LabeledImage], warnings: list[str]
) -> list[LabeledImage]:
    """Remove the points outside `images`, and append a warning with their count.

    Raises:
        InputError: If so many lie beyond the right or bottom edge that the images appear resized.
    """

    def drop_points(image: LabeledImage, width: float, height: float) -> LabeledImage:
        instances = []
        for instance in image.instances:
            is_outside = is_outside_image(instance.joints, width, height)  # type: ignore[arg-type]
            joints = np.where(is_outside[:, None], np.nan, instance.joints)
            if np.isfinite(joints).any():
                instances.append(replace(instance, joints=joints))
        return replace(image, instances=tuple(instances))

    def count_points(images: list[LabeledImage]) -> int:
        return sum(int(each.labeled_mask.sum()) for image in images for each in image.instances)

    point_count = count_points(images)
    images = [drop_points(image, np.inf, np.inf) for image in images]
    check_joints_inside_images([image for image in images if image.width], path)
    images = [drop_points(image, image.width or np.inf, image.height or np.inf) for image in images]
    if dropped_count := point_count - count_points(images):
        warnings.append(f"{path}: skipped {dropped_count} points that lie outside their image")
    return images


def _apply_pixel_aspect_ratios(
    images: list[LabeledImage], video_paths: Sequence[Path]
) -> list[LabeledImage]:
    """Resample the images of each video with non-square pixels, as prediction resamples it.

    An image belongs to the video whose stem is the name of its directory.
    """
    directory_names = {Path(image.file).parent.name for image in images}
    scales: dict[str, np.ndarray] = {}
    for video_path in video_paths:
        if video_path.stem in directory_names - scales.keys() and is_video(video_path):
            try:
                transform = read_transform(video_path)
            except InputError:
                continue  # a project needs no videos for training
            scales[video_path.stem] = np.divide(transform.display_size, transform.stored_size)

    resampled_images = []
    for image in images:
        scale = scales.get(Path(image.file).parent.name)
        if scale is not None and (scale != 1).any() and image.width:
            image = _resample_image(image, scale)
        resampled_images.append(image)
    return resampled_images


def _resample_image(image: LabeledImage, scale: np.ndarray) -> LabeledImage:
    """Return `image` and its joints scaled by the (2,) factors `scale` for x and y."""
    width, height = np.round(scale * (image.width, image.height)).astype(int).tolist()
    transform = DisplayTransform((image.width, image.height), (width, height))
    return replace(
        image,
        width=width,
        height=height,
        instances=tuple(
            replace(instance, joints=transform.to_display(instance.joints))
            for instance in image.instances
        ),
        load_pixels=partial(_read_resampled_pixels, Path(image.file), transform),
    )


def _read_resampled_pixels(image_path: Path, transform: DisplayTransform) -> np.ndarray:
    """Return the RGB pixels of `image_path` at the display size of `transform`."""
    return transform.to_display_pixels(read_image(image_path))
