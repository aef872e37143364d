"""YOLO-pose data sets, as Ultralytics, Roboflow and CVAT write them.

Each image has a text file with a line per instance: the class, the center and size of the box, and
two or three values per point. Coordinates are fractions of the image size. An optional YAML file
names the splits, the classes and the points.
"""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lcapose.errors import InputError
from lcapose.io.images import read_image_transform
from lcapose.io.labels.base import (
    YAML_SUFFIXES,
    Category,
    LabelSet,
    ReadOptions,
    select_categories,
)
from lcapose.io.labels.yolo_splits import find_splits
from lcapose.io.text_files import read_text, read_yaml_mapping
from lcapose.runtime.files import IMAGE_SUFFIXES
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance

_FIRST_POINT_COLUMN = 5  # after the class and the box
_COCO_FLIP_INDICES = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
_MAX_BOX_FRACTION = 1.5
_BOX_AREA_FRACTION = 0.53  # of its box that a subject covers, as Ultralytics assumes for OKS
_MIN_INSTANCES_FOR_PADDING = 10  # with fewer, a point may be unlabeled in a class by chance


class _Row(NamedTuple):
    class_id: int
    box: np.ndarray  # (2, 2) the center and the size
    points: np.ndarray  # (point_count, 2) NaN where there is no label


def find_labels(directory: Path) -> list[Path]:
    """Return the pose YAML files in `directory`, or else `directory` if it has label files."""
    config_paths = [
        path
        for path in sorted(directory.glob("[!.]*.y*ml"))
        # Removing NUL bytes finds the key in UTF-16 too.
        if b"kpt_shape" in path.read_bytes().replace(b"\0", b"")
    ]
    if config_paths:
        return config_paths
    return [directory] if matches_path(directory) else []


def matches_path(path: Path) -> bool:
    """Return whether `path` is a YAML file, or a directory with text files under `labels`."""
    if path.is_dir():
        patterns = ("labels/*.txt", "labels/*/*.txt", "*/labels/*.txt")
        return any(any(path.glob(pattern)) for pattern in patterns)
    return path.suffix.lower() in YAML_SUFFIXES


def list_dependencies(path: Path, image_directory: Path) -> list[Path]:
    """Return `path`, the images of both splits and their label files."""
    splits = find_splits(path)
    image_paths = splits.train + splits.test
    return [path, *image_paths, *map(_get_label_path, image_paths)]


def read_labels(path: Path, options: ReadOptions) -> LabelSet:
    """Read the data set of a YAML file or directory. An image without labels shows no subject."""
    config = {} if path.is_dir() else read_yaml_mapping(path)
    splits = find_splits(path)
    _check_orphan_labels(splits.train + splits.test)
    rows_by_image = _read_rows(path, config, splits.train + splits.test)
    all_rows = [row for rows in rows_by_image.values() for row in rows]

    flip_indices = _get_flip_indices(path, config, point_count=len(all_rows[0].points))
    categories, point_indices = _select_classes(path, config, all_rows, flip_indices, options)
    names_by_id = {category.id: category.name for category in categories}
    joint_names = dict(zip(point_indices, categories[0].joint_names, strict=True))
    symmetries = [
        (name, joint_names[flip_indices[index]])
        for index, name in joint_names.items()
        if index < flip_indices[index] and flip_indices[index] in joint_names
    ]

    def create_image(image_path: Path) -> LabeledImage:
        rows = [row for row in rows_by_image[image_path] if row.class_id in names_by_id]
        instances = []
        if rows:
            transform = read_image_transform(image_path)
            is_stored = options.label_orientation == "stored"
            size = np.array(transform.stored_size if is_stored else transform.display_size)
            for row in rows:
                center, box_size = row.box * size
                instance = Instance(
                    joints=row.points[point_indices] * size,
                    area=float(_BOX_AREA_FRACTION * box_size.prod()) or None,
                    category=names_by_id[row.class_id],
                    box=np.concatenate([center - box_size / 2, center + box_size / 2]),
                )
                instances.append(instance)
        return LabeledImage("", image_path.as_posix(), 0, 0, tuple(instances))

    return LabelSet(
        path=path,
        joint_names=list(joint_names.values()),
        images=[create_image(image_path) for image_path in splits.train],
        test_images=[create_image(image_path) for image_path in splits.test],
        category_ids={category.name: category.id for category in categories},
        other_category_ids=frozenset(row.class_id for row in all_rows).difference(names_by_id),
        symmetries=symmetries or None,
        is_exhaustive=True,
        warnings=splits.warnings,
    )


# Label files


def _get_label_path(image_path: Path) -> Path:
    """Return the text file of an image: its innermost directory `images` becomes `labels`."""
    parts = list(image_path.with_suffix(".txt").parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _check_orphan_labels(image_paths: list[Path]) -> None:
    """Raise `InputError` for a label file beside those of `image_paths` that has no image."""
    label_paths = set(map(_get_label_path, image_paths))
    for directory in sorted({image_path.parent for image_path in image_paths}):
        stems = {path.stem for path in directory.glob("*") if path.suffix.lower() in IMAGE_SUFFIXES}
        label_directory = _get_label_path(directory / "image").parent
        for label_path in sorted(label_directory.glob("[!.]*.txt")):
            has_image = label_path in label_paths or label_path.stem in stems
            if not has_image and label_path.stem != "classes" and _read_numbers(label_path):
                raise InputError(f"{label_path}: its image is missing from {directory}")


def _read_numbers(label_path: Path) -> dict[str, list[float]]:
    """Return the numbers of each non-empty line, by its location. A missing file has none."""
    if not label_path.exists():
        return {}
    numbers_by_location = {}
    for line_number, line in enumerate(read_text(label_path).splitlines(), 1):
        location = f"{label_path}: line {line_number}"
        try:
            numbers = [float(word.replace(",", ".")) for word in line.split()]
        except ValueError:
            raise InputError(f"{location}: expected numbers separated by spaces") from None
        if numbers:
            numbers_by_location[location] = numbers
    return numbers_by_location


def _read_rows(
    path: Path, config: dict[str, Any], image_paths: list[Path]
) -> dict[Path, list[_Row]]:
    """Read and validate the label file of each of `image_paths`."""
    lines_by_image = {image: _read_numbers(_get_label_path(image)) for image in image_paths}
    all_lines = [numbers for lines in lines_by_image.values() for numbers in lines.values()]
    if not all_lines:
        raise InputError(f"{path}: none of its images has labels in a directory `labels`")
    point_count, value_count = _get_keypoint_shape(path, config, all_lines)

    def parse_row(location: str, numbers: list[float]) -> _Row:
        if len(numbers) != _FIRST_POINT_COLUMN + point_count * value_count:
            raise InputError(
                f"{location}: has {len(numbers)} numbers, expected a class, a box and "
                f"{point_count} points of {value_count}"
            )
        box = np.reshape(numbers[1:_FIRST_POINT_COLUMN], (2, 2))
        if not numbers[0].is_integer() or not (np.abs(box) <= _MAX_BOX_FRACTION).all():
            raise InputError(
                f"{location}: starts with {numbers[:_FIRST_POINT_COLUMN]}, expected an integer "
                "class and a box in fractions from 0 to 1"
            )
        values = np.reshape(numbers[_FIRST_POINT_COLUMN:], (point_count, value_count))
        points = values[:, :2]
        is_placeholder = ~points.any(axis=1) | (points <= -1).any(axis=1)
        is_labeled = (values[:, 2:] > 0).all(axis=1) & np.isfinite(points).all(axis=1)
        return _Row(
            int(numbers[0]), box, np.where((is_labeled & ~is_placeholder)[:, None], points, np.nan)
        )

    return {
        image_path: [parse_row(location, numbers) for location, numbers in lines.items()]
        for image_path, lines in lines_by_image.items()
    }


def _get_keypoint_shape(
    path: Path, config: dict[str, Any], lines: list[list[float]]
) -> tuple[int, int]:
    """Return `kpt_shape`: the point count, and 2 or 3 values. Without it, `lines` decide."""
    if "kpt_shape" in config:
        shape = _parse_indices(config["kpt_shape"])
    else:
        number_count = len(lines[0]) - _FIRST_POINT_COLUMN
        has_flags = all(set(line[_FIRST_POINT_COLUMN + 2 :: 3]) <= {0, 1, 2} for line in lines)
        value_count = 3 if has_flags and number_count % 3 == 0 else 2
        shape = [number_count // value_count, value_count]
    if len(shape) != 2 or shape[0] <= 0 or shape[1] not in (2, 3):
        raise InputError(
            f"{path}: has no points; `kpt_shape` is {config.get('kpt_shape', shape)}, expected "
            "their count, and 2 or 3"
        )
    return shape[0], shape[1]


# Classes and points


def _parse_indices(value: Any) -> list[int]:
    """Return a YAML sequence of non-negative integers as a list, or [] if `value` is not one."""
    if isinstance(value, list) and all(str(item).isdecimal() for item in value):
        return [int(item) for item in value]
    return []


def _get_flip_indices(path: Path, config: dict[str, Any], point_count: int) -> list[int]:
    """Return `flip_idx`: for each point, the point that it becomes in a mirrored image."""
    identity = list(range(point_count))
    if not config.get("flip_idx"):
        return identity
    indices = _parse_indices(config["flip_idx"])
    if sorted(indices) != identity or [indices[index] for index in indices] != identity:
        raise InputError(
            f"{path}: `flip_idx` is {config['flip_idx']}, expected the numbers from 0 to "
            f"{point_count - 1} with pairs exchanged"
        )
    return indices


def _select_classes(
    path: Path,
    config: dict[str, Any],
    rows: list[_Row],
    flip_indices: list[int],
    options: ReadOptions,
) -> tuple[list[Category], list[int]]:
    """Return the classes to read, and the indices of the points that they use.

    All classes share one `kpt_shape`, so a class with fewer points is padded with zeros.
    """
    names = config.get("names") or {}
    class_names = dict(enumerate(names)) if isinstance(names, list) else {}
    if isinstance(names, dict):
        class_names = {int(key): name for key, name in names.items() if key.isdecimal()}

    posed_rows = [row for row in rows if np.isfinite(row.points).any()]
    if not posed_rows:
        raise InputError(f"{path}: no image has labels")
    instance_counts = Counter(row.class_id for row in posed_rows)
    used_masks = {class_id: np.zeros(len(flip_indices), bool) for class_id in instance_counts}
    for row in posed_rows:
        used_masks[row.class_id] |= np.isfinite(row.points[:, 0])
    used_by_any = np.any(list(used_masks.values()), axis=0)

    categories = []
    indices_by_id = {}
    for class_id, instance_count in sorted(instance_counts.items()):
        name = str(class_names.get(class_id, class_id))
        point_names = _get_point_names(config, class_id, name, flip_indices)
        used_mask = used_masks[class_id]
        if len(point_names) not in (0, len(flip_indices)):
            indices = _find_named_points(path, name, point_names, used_mask)
        else:
            if options.category is None and instance_count < _MIN_INSTANCES_FOR_PADDING:
                used_mask = used_by_any
            # A point that no class labels is padding only if it is unnamed and classes are several.
            if point_names or max(len(class_names), len(instance_counts)) == 1:
                used_mask = used_mask | ~used_by_any
            indices = np.flatnonzero(used_mask).tolist()
            point_names = [point_names[i] if point_names else f"point{i}" for i in indices]
        if len(set(point_names)) < len(point_names):
            raise InputError(f"{path}: `kpt_names` of '{name}' repeats a name: {point_names}")
        categories.append(Category(class_id, name, point_names, instance_count))
        indices_by_id[class_id] = indices

    selected = select_categories(path, categories, options)
    return selected, indices_by_id[int(selected[0].id)]


def _find_named_points(
    path: Path, class_name: str, point_names: list[str], used_mask: np.ndarray
) -> list[int]:
    """Return the indices of the points of a class that has fewer names than `kpt_shape` points.

    They are the first points, or else exactly those in the (point_count,) `used_mask`.
    """
    used_indices = np.flatnonzero(used_mask).tolist()
    if used_indices[-1] < len(point_names) < len(used_mask):
        return list(range(len(point_names)))
    if len(used_indices) != len(point_names):
        raise InputError(
            f"{path}: `kpt_names` lists {len(point_names)} names for '{class_name}', expected "
            f"{len(used_mask)}, or one for each of the {len(used_indices)} points that it uses"
        )
    return used_indices


def _get_point_names(
    config: dict[str, Any], class_id: int, class_name: str, flip_indices: list[int]
) -> list[str]:
    """Return the `kpt_names` of one class, COCO's if `flip_idx` is COCO's, or else []."""
    names = config.get("kpt_names")
    if isinstance(names, dict):
        names = names.get(str(class_id), names.get(class_name))
    elif isinstance(names, list) and names and isinstance(names[0], list):
        names = names[class_id] if 0 <= class_id < len(names) else None
    if names and isinstance(names, list):
        return list(map(str, names))
    if flip_indices == _COCO_FLIP_INDICES:
        return list(BUILTIN_SKELETONS["coco"].joint_names)
    return []
