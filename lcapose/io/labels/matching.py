"""Pair the images of ground truth and predictions by their paths."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath

from lcapose.errors import InputError
from lcapose.io.labels.base import LabelSet, raise_if_errors
from lcapose.io.labels.table_project import parse_frame_index
from lcapose.runtime.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from lcapose.structures.dataset import LabeledImage

_EXTRACTED_FRAME_PATTERN = re.compile(r"(?P<video>.+)/(?P<index>\d{6,})\.png")
_FRAME_CONTAINER_SUFFIXES = VIDEO_SUFFIXES | {".h5", ".hdf5", ".slp", ".tif", ".tiff"}

# The file name with the frame index, then the directories from the innermost.
_PathKey = tuple[str, ...]


def get_extracted_file_name(file: str, frame_index: int | None) -> str:
    """Return the PNG file under which training saves a frame of `file`, or the image `file`."""
    return f"{file}.png" if frame_index is None else f"{file}/{frame_index:06d}.png"


def match_images(
    truth: LabelSet, predicted_images: Sequence[LabeledImage], predictions_name: object
) -> list[LabeledImage | None]:
    """Return the predicted image for each of `truth.images`, or None where there is none.

    Images match by file name and frame index, in any directory. Among equal names, the path that
    agrees furthest from its end wins. A frame that training extracted matches its original.

    Args:
        truth: The ground truth.
        predicted_images: The images to search.
        predictions_name: Where they come from, for messages.

    Raises:
        InputError: If a match is ambiguous or has another size, or if no image matches.
    """
    matches, errors = pair_images(truth, predicted_images, predictions_name)
    for image, match in zip(truth.images, matches, strict=True):
        if match is None or not (match.width and image.width):
            continue
        if (match.width, match.height) != (image.width, image.height):
            errors.append(
                f"{predictions_name}: '{match.file}' is {match.width}x{match.height}, but has "
                f"another size in the truth: {image.width}x{image.height}"
            )
    if not any(matches):
        errors.append(f"{predictions_name}: none of its images' names is in {truth.path}")
    raise_if_errors(list(dict.fromkeys(errors)))
    return matches


def pair_images(
    truth: LabelSet, predicted_images: Sequence[LabeledImage], predictions_name: object
) -> tuple[list[LabeledImage | None], list[str]]:
    """Return the matches of `match_images` unchecked, and a message for each ambiguous one."""
    truth_keys = [_get_path_key(image) for image in truth.images]
    predicted_keys = [_get_path_key(image) for image in predicted_images]
    truth_keys_by_name = _group_by_name(truth_keys)
    predicted_keys_by_name = _group_by_name(predicted_keys)
    predicted_by_key = dict(zip(predicted_keys, predicted_images, strict=True))

    matches: list[LabeledImage | None] = []
    errors = []
    for truth_index, key in enumerate(truth_keys):
        if key in predicted_by_key:
            matches.append(predicted_by_key[key])
            continue
        mutual_matches = []
        for predicted_index in _find_closest(key, predicted_keys_by_name[key[0]]):
            candidate = predicted_images[predicted_index]
            claimants = _find_closest(predicted_keys[predicted_index], truth_keys_by_name[key[0]])
            if truth_index in claimants:
                mutual_matches.append(candidate)
                if len(claimants) > 1:
                    errors.append(
                        f"{truth.path}: {len(claimants)} images could be '{candidate.file}'"
                    )
        if len(mutual_matches) > 1:
            file = truth.images[truth_index].file
            errors.append(f"{predictions_name}: {len(mutual_matches)} images could be '{file}'")
        matches.append(mutual_matches[0] if mutual_matches else None)
    return matches, errors


def find_video_frame(image: LabeledImage) -> tuple[PurePosixPath, int] | None:
    """Return the video and the frame index of `image`, or None if it is no known frame.

    DeepLabCut extracts a frame as `VIDEO_STEM/imgINDEX.png`; the video's suffix is then a guess.
    """
    file, frame_index = _find_original(image)
    path = PurePosixPath(file)
    if frame_index is not None:
        return path, frame_index
    frame_index = parse_frame_index(path.name)
    if frame_index is None or not path.parent.name:
        return None
    return PurePosixPath(f"{path.parent}.mp4"), frame_index


def rename_extracted_frames(images: Sequence[LabeledImage], truth: LabelSet) -> list[LabeledImage]:
    """Name each video frame among `images` as `truth` does, if DeepLabCut extracted it there.

    Raises:
        InputError: If several videos have the stem of one directory of extracted frames.
    """
    files_by_frame = {}
    for image in truth.images:
        if _find_original(image)[1] is None and (frame := find_video_frame(image)):
            files_by_frame[frame[0].stem, frame[1]] = image.file
    if not files_by_frame:
        return list(images)
    renamed_images = []
    videos_by_stem: dict[str, PurePosixPath] = {}
    for image in images:
        file, frame_index = _find_original(image)
        video = PurePosixPath(file)
        if frame_index is not None and (video.stem, frame_index) in files_by_frame:
            if videos_by_stem.setdefault(video.stem, video) != video:
                raise InputError(
                    f"{truth.path}: its frames of '{video.stem}' could be those of {video} or of "
                    f"{videos_by_stem[video.stem]}"
                )
            image = replace(image, file=files_by_frame[video.stem, frame_index], frame_index=None)
        renamed_images.append(image)
    return renamed_images


def _get_path_key(image: LabeledImage) -> _PathKey:
    """Return the key of `image`, or of its original if it is a copy."""
    file, frame_index = _find_original(image)
    name, *directories = reversed(file.split("/"))
    return (f"{name}/{frame_index}", *directories)


def _find_original(image: LabeledImage) -> tuple[str, int | None]:
    """Return the file and the frame index of `image`, or of its original if it is a copy.

    A copy is named by `get_extracted_file_name`, or is a proxy video such as `NAME.mts.mp4`.
    """
    file = posixpath.normpath(unicodedata.normalize("NFC", image.file))
    frame_index = image.frame_index
    if frame_index is None:
        extracted = _EXTRACTED_FRAME_PATTERN.fullmatch(file)
        # An HDF5 video is named FILE/DATASET, so the container may be any component.
        parts = PurePosixPath(extracted["video"]).parts if extracted else ()
        if extracted and any(_get_suffix(part) in _FRAME_CONTAINER_SUFFIXES for part in parts):
            file = extracted["video"]
            frame_index = int(extracted["index"])
        elif _get_suffix(file.removesuffix(".png")) in IMAGE_SUFFIXES:
            file = file.removesuffix(".png")
    if _get_suffix(file.removesuffix(".mp4")) in VIDEO_SUFFIXES:
        file = file.removesuffix(".mp4")
    return file, frame_index


def _get_suffix(path: str) -> str:
    """Return the lower-case suffix of `path`, with its dot."""
    return posixpath.splitext(path)[1].lower()


def _group_by_name(keys: list[_PathKey]) -> dict[str, dict[int, _PathKey]]:
    """Return `keys` by their index, grouped by their first component."""
    groups: dict[str, dict[int, _PathKey]] = defaultdict(dict)
    for index, key in enumerate(keys):
        groups[key[0]][index] = key
    return groups


def _find_closest(key: _PathKey, candidates: dict[int, _PathKey]) -> list[int]:
    """Return the indices of the `candidates` that share the longest prefix with `key`."""

    def compute_similarity(other: _PathKey) -> tuple[int, bool]:
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(key, other, strict=False))
        return len(list(shared)), key == other

    similarities = {index: compute_similarity(other) for index, other in candidates.items()}
    best_similarity = max(similarities.values(), default=None)
    return [index for index, similarity in similarities.items() if similarity == best_similarity]
