"""Read labels of any format, for training or for scoring."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.io.images import read_image
from lcapose.io.labels import coco, deeplabcut_predictions
from lcapose.io.labels.base import LabelSet, ReadOptions
from lcapose.io.labels.discovery import detect_label_format, make_absolute, resolve_labels_path
from lcapose.io.labels.matching import get_extracted_file_name, pair_images, rename_extracted_frames
from lcapose.runtime.atomic_write import write_atomically
from lcapose.structures.dataset import LabeledImage

_PREDICTION_FORMATS = "a COCO .json, a .slp, or DeepLabCut's .csv or .h5"

logger = logging.getLogger(__name__)


def load_training_labels(
    path: Path, options: ReadOptions, frame_directory: Path
) -> tuple[LabelSet, bool]:
    """Read labels so that every image is a file.

    If any image is not a file, such as a frame of a video, all are saved as PNG files.

    Args:
        path: The labels' file or project directory.
        options: What to read.
        frame_directory: Where frames are saved.

    Returns:
        label_set: The labels. `LabeledImage.file` is a relative path.
        is_extracted: Whether it is relative to `frame_directory`, and not to
            `options.image_directory`.
    """
    label_set = _read_labels(path, options)
    if detect_label_format(path) is coco:
        return label_set, False

    def make_relative(absolute_path: str) -> str:
        return Path(os.path.relpath(absolute_path, options.image_directory)).as_posix()

    images = label_set.images + label_set.test_images
    is_extracted = label_set.has_frames
    if is_extracted:
        files = _extract_frames(images, frame_directory)
    else:
        files = [make_relative(image.file) for image in images]
    images = [
        replace(
            image,
            file=file,
            group_id=image.group_id and make_relative(image.group_id),
            frame_index=None,
            load_pixels=None,
        )
        for image, file in zip(images, files, strict=True)
    ]
    train_count = len(label_set.images)
    label_set = replace(label_set, images=images[:train_count], test_images=images[train_count:])
    return label_set, is_extracted


def load_ground_truth(path: Path, category: str | None = None) -> LabelSet:
    """Read the labels to score against. Of a project with splits, that is its test split.

    Args:
        path: The labels' file, or a directory with one set of labels.
        category: The name of the category to read; None reads all that have the same joints.
    """
    path = resolve_labels_path(path)
    return _load_for_scoring(path, ReadOptions(_get_image_directory(path), category=category))


def load_predictions(path: Path, truth: LabelSet) -> LabelSet:
    """Read predictions for `truth`, with its category names and in its coordinates.

    Instances without any joint are dropped.

    Args:
        path: The predictions' file, or a directory with one such file.
        truth: The result of `load_ground_truth`.
    """
    path = resolve_labels_path(path)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".nwb":
        raise InputError(f"{path}: expected predictions as {_PREDICTION_FORMATS}")
    if suffix in (".csv", ".h5"):
        try:
            predictions = deeplabcut_predictions.read_predictions(path, truth)
        except InputError as error:
            raise InputError(f"{error}\nExpected predictions as {_PREDICTION_FORMATS}") from None
        _log_warnings(predictions)
    else:
        options = ReadOptions(
            _get_image_directory(path), preferred_joint_names=truth.joint_names, truth=truth
        )
        predictions = _load_for_scoring(path, options)

    category_names = _match_categories(predictions, truth)
    images = [
        replace(
            image,
            instances=tuple(
                replace(instance, category=category_names[instance.category or ""])
                for instance in image.instances
                if instance.labeled_mask.any()
            ),
        )
        for image in rename_extracted_frames(predictions.images, truth)
    ]
    if truth.has_frames or predictions.has_frames:
        images = _convert_pixel_aspect_ratios(images, truth)
    return replace(predictions, images=images)


def merge_predictions(prediction_sets: Sequence[LabelSet]) -> LabelSet:
    """Combine results of `load_predictions` for different images, such as one for each video.

    Raises:
        InputError: If they are not one model's: their joints differ, or they share an image.
    """
    first_set, *other_sets = prediction_sets
    if not other_sets:
        return first_set
    hint = "score each model's predictions separately"
    paths_by_image: dict[tuple[str, int | None], Path] = {}
    images = []
    for predictions in prediction_sets:
        if predictions.joint_names != first_set.joint_names:
            raise InputError(f"{first_set.path} and {predictions.path} differ in joints; {hint}")
        for image in predictions.images:
            path = paths_by_image.setdefault((image.file, image.frame_index), predictions.path)
            if path != predictions.path:
                raise InputError(f"{path} and {predictions.path} both have '{image.file}'; {hint}")
        images += predictions.images
    return replace(first_set, images=images)


def _log_warnings(label_set: LabelSet) -> None:
    for warning in label_set.warnings:
        logger.warning("%s", warning)


def _get_image_directory(labels_path: Path) -> Path:
    """Return the default directory in which the images of `labels_path` are searched."""
    return (labels_path if labels_path.is_dir() else labels_path.parent).resolve()


def _read_labels(path: Path, options: ReadOptions) -> LabelSet:
    """Read `path` with the reader of its format."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    label_format = detect_label_format(path)
    if label_format is coco:
        return coco.read_labels(path, options)
    label_set = label_format.read_labels(make_absolute(path), options)
    if not any(image.instances for image in label_set.images):
        raise InputError("\n".join([f"{path}: no image has labels", *label_set.warnings]))
    return replace(label_set, path=path)


def _load_for_scoring(path: Path, options: ReadOptions) -> LabelSet:
    """Read the test split of `path`, or else all images, and give each image an id."""
    label_set = _read_labels(path, options)
    _log_warnings(label_set)
    images = [
        replace(image, image_id=index if image.image_id is None else image.image_id)
        for index, image in enumerate(label_set.test_images or label_set.images)
    ]
    return replace(label_set, images=images, test_images=[])


def _match_categories(predictions: LabelSet, truth: LabelSet) -> dict[str, str]:
    """Map each predicted category name to the truth's: by name, or else by id."""
    truth_names = {category_id: name for name, category_id in truth.category_ids.items()}
    if len(truth_names) == 1:
        return dict.fromkeys(predictions.category_ids, next(iter(truth.category_ids)))
    return {
        name: name if name in truth.category_ids else truth_names.get(category_id, name)
        for name, category_id in predictions.category_ids.items()
    }


def _convert_pixel_aspect_ratios(images: list[LabeledImage], truth: LabelSet) -> list[LabeledImage]:
    """Rescale each predicted frame whose size differs from the truth's along only one axis.

    The pixel aspect ratio is in the video, so a file whose video is missing keeps stored pixels.
    """
    matches, _ = pair_images(truth, images, predictions_name="")
    converted = {}
    for truth_image, image in zip(truth.images, matches, strict=True):
        if image is None or not (image.width and image.height and truth_image.width):
            continue
        truth_size = np.array([truth_image.width, truth_image.height])
        size = np.array([image.width, image.height])
        # A proxy video is padded by up to one pixel, which moves no point.
        scale = np.where(np.abs(truth_size - size) > 1, truth_size / size, 1)
        if (truth_size != size).any() and (scale == 1).any():
            converted[image] = replace(
                image,
                width=truth_image.width,
                height=truth_image.height,
                instances=tuple(
                    replace(each, joints=each.joints * scale) for each in image.instances
                ),
            )
    return [converted.get(image, image) for image in images]


def _extract_frames(images: list[LabeledImage], frame_directory: Path) -> list[str]:
    """Save `images` as PNG files, with a directory per video, and return their relative paths."""
    import cv2

    def get_container(image: LabeledImage) -> Path:
        return Path(image.file).parent if image.frame_index is None else Path(image.file)

    directory_names = _shorten_paths(map(get_container, images))
    files = []
    for image in images:
        name = directory_names[get_container(image)]
        if image.frame_index is None:
            name = f"{name}/{Path(image.file).name}"
        files.append(get_extracted_file_name(name, image.frame_index))
        pixels = image.load_pixels() if image.load_pixels else read_image(Path(image.file))
        is_grayscale = (pixels == pixels[..., :1]).all()
        _, encoded = cv2.imencode(".png", pixels[..., 0] if is_grayscale else pixels[..., ::-1])
        with write_atomically(frame_directory / files[-1]) as temporary_path:
            temporary_path.write_bytes(encoded.data)
    return files


def _shorten_paths(paths: Iterable[Path]) -> dict[Path, str]:
    """Return for each absolute path its shortest suffix that is unique and names a file.

    An HDF5 video is named FILE/DATASET, and keeps both.
    """
    parts_by_path = {path: path.parts[1:] or ("images",) for path in paths}
    short_names = {}
    for path, parts in parts_by_path.items():
        hdf5_depths = [
            depth
            for depth, part in enumerate(reversed(parts), 1)
            if part.lower().endswith((".h5", ".hdf5", ".slp"))
        ]
        depth = min(hdf5_depths, default=1)
        others = [other for other in parts_by_path.values() if other != parts]
        while depth < len(parts) and any(other[-depth:] == parts[-depth:] for other in others):
            depth += 1
        short_names[path] = "/".join(parts[-depth:])
    return short_names
