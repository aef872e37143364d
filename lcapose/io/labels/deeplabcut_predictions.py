"""DeepLabCut's tables of predictions, for scoring: those of a video, and those of images."""

import unicodedata
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np

from lcapose.errors import InputError
from lcapose.io.dlc_table import read_table
from lcapose.io.frames import read_transform
from lcapose.io.labels.base import LabelSet, format_examples
from lcapose.io.labels.keypoint_table import parse_keypoints
from lcapose.io.labels.matching import find_video_frame, pair_images, rename_extracted_frames
from lcapose.io.labels.table_project import arrange_by_individual, find_landmark_individual
from lcapose.io.text_files import split_path
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton import DEFAULT_CATEGORY

# DeepLabCut appends its scorer to the video's stem.
_SCORER_PREFIXES = ("DLC_", "DeepCut_")


def read_predictions(path: Path, truth: LabelSet) -> LabelSet:
    """Read the rows of the table `path` that may be images of `truth`.

    An instance's score is the mean likelihood of its points. No point is dropped for a low one.

    Raises:
        InputError: If the table is malformed.
    """
    truth_frames = list(filter(None, map(find_video_frame, truth.images)))
    frame_indices = {index for _, index in truth_frames}
    raw_table = read_table(path, frame_indices.__contains__)
    table = parse_keypoints(path, raw_table)
    table.points[table.likelihoods < 0] = np.nan  # DeepLabCut 3 pads with -1
    landmark_individual = find_landmark_individual(table.keypoints)
    joint_names = list(
        dict.fromkeys(p for name, p in table.keypoints if name != landmark_individual)
    )
    all_poses = arrange_by_individual(table, joint_names, landmark_individual)

    warnings: list[str] = []
    video = None
    if all(name.isdecimal() for name in table.image_names):
        video = _find_video(path, sorted({video for video, _ in truth_frames}), warnings)
    images = []
    for name, poses in zip(table.image_names, all_poses, strict=True):
        instances = tuple(map(_create_instance, poses[np.isfinite(poses[..., 0]).any(axis=1)]))
        if not name.isdecimal():
            images.append(LabeledImage("", "/".join(split_path(name)), 0, 0, instances))
        elif video:
            file = (path.absolute().parent / video.name).as_posix()
            images.append(LabeledImage("", file, 0, 0, instances, frame_index=int(name)))
    return LabelSet(
        path=path,
        joint_names=joint_names,
        images=_set_stored_sizes(rename_extracted_frames(images, truth), truth),
        category_ids={DEFAULT_CATEGORY: 0},
        warnings=warnings,
    )


def _create_instance(pose: np.ndarray) -> Instance:
    """Convert a (joint_count, 3) `pose` of x, y and likelihood."""
    likelihoods = np.nan_to_num(pose[np.isfinite(pose[:, 0]), 2], nan=1)
    return Instance(pose[:, :2], category=DEFAULT_CATEGORY, score=float(likelihoods.mean()))


def _find_video(
    path: Path, videos: list[PurePosixPath], warnings: list[str]
) -> PurePosixPath | None:
    """Return the one of the truth's `videos` that the table `path` is named after.

    A table records no video. One whose name has no scorer is taken to be of the only video.
    """
    name = unicodedata.normalize("NFC", path.name)
    separators = (".", *_SCORER_PREFIXES)
    matches = [v for v in videos if name.startswith(tuple(v.stem + each for each in separators))]
    if matches:
        return max(matches, key=lambda video: len(video.stem))
    if len(videos) == 1 and not any(prefix in name for prefix in _SCORER_PREFIXES):
        warnings.append(f"{path}: taken to be predictions for {videos[0].stem}, the only video")
        return videos[0]
    stems = format_examples(video.stem for video in videos) or "none"
    warnings.append(
        f"{path}: its rows are frames of a video, so its name must start with the stem of a "
        f"labeled video ({stems}), followed by a dot or DLC_"
    )
    return None


def _set_stored_sizes(images: list[LabeledImage], truth: LabelSet) -> list[LabeledImage]:
    """Give each image the stored size of its match, whose labels may be in resampled pixels."""
    read_cached_transform = cache(read_transform)
    sizes = {}
    for truth_image, image in zip(truth.images, pair_images(truth, images, "")[0], strict=True):
        if image and truth_image.load_pixels:
            with suppress(InputError):  # without the video, its labels are in stored pixels too
                sizes[image] = read_cached_transform(Path(truth_image.file)).stored_size
    return [
        replace(image, width=sizes[image][0], height=sizes[image][1]) if image in sizes else image
        for image in images
    ]
