"""Hold out test frames from every video, and keep each frame in its split when labels are added.

No function of the present labels alone can do both, so the assignments are recorded in a file.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from lcapose.datasets.image_validation import ValidatedImage
from lcapose.datasets.splits import divide_into_segments, list_video_frames, shuffle_group_ids
from lcapose.errors import InputError
from lcapose.runtime.atomic_write import write_text
from lcapose.structures.dataset import LabeledImage

SPLIT_RECORD_NAME = "split.json"

SplitName = Literal["train", "test"]

_MIN_TRAINING_FRAME_COUNT = 2


class RecordedImage(BaseModel):
    """One image of a `SplitRecord`. `key` is its `LabeledImage.key`."""

    key: str
    split: SplitName


class SplitRecord(BaseModel):
    """The split of every image that a data set has contained.

    Attributes:
        seed: The seed that the splits were drawn with.
        test_fraction: The fraction that was held out; None if the user gave a test set.
        images: By `ValidatedImage.digest`.
    """

    seed: int
    test_fraction: float | None
    images: dict[str, RecordedImage] = {}

    def find_splits(self, images: Sequence[ValidatedImage]) -> list[SplitName | None]:
        """Return the split of each of `images`, or None for a new one.

        An image is recognized by its pixels, as after renaming, or else by its key, as after
        encoding it again.
        """
        digests = {digest for _, digest in images}
        unmatched_by_key = {
            recorded.key: recorded
            for digest, recorded in self.images.items()
            if digest not in digests
        }
        matches = (self.images.get(digest, unmatched_by_key.get(i.key)) for i, digest in images)
        return [match.split if match else None for match in matches]

    def add(self, images: Iterable[ValidatedImage], split: SplitName) -> None:
        """Record that `images` are in `split`."""
        for image, digest in images:
            self.images[digest] = RecordedImage(key=image.key, split=split)


def read_split_record(path: Path) -> SplitRecord:
    """Read the record at the existing `path`, or raise `InputError`."""
    try:
        return SplitRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path}: not a record of splits ({error.errors()[0]['msg']}); restore it, or delete "
            "it to draw new splits"
        ) from None


def write_split_record(path: Path, record: SplitRecord) -> None:
    """Write `record` to `path` atomically."""
    write_text(path, record.model_dump_json(indent=1))


class _Frame(NamedTuple):
    """A group of identical images, or of the views of one instant."""

    number: int  # the last number in its name
    group_id: str
    recorded_split: SplitName | None


def select_test_groups(
    images: Sequence[LabeledImage],
    recorded_splits: Sequence[SplitName | None],
    *,
    fraction: float,
    seed: int,
) -> set[str]:
    """Return the `group_id`s to hold out: about `fraction` of each video's labeled frames.

    Args:
        images: Their group ids are file paths, as before `group_consecutive_frames`.
        recorded_splits: The split that each image must stay in, or None. They are disregarded only
            if they leave nothing to test on, or too little to train on.
        fraction: From 0 to 1.
        seed: Selects among the segments of a video.
    """
    splits: dict[str, SplitName | None] = {}
    for image, split in zip(images, recorded_splits, strict=True):
        if splits.get(image.group_id) != "train":
            splits[image.group_id] = split or splits.get(image.group_id)
    positive_splits = {each.group_id: splits[each.group_id] for each in images if each.instances}
    negative_splits = {key: split for key, split in splits.items() if key not in positive_splits}

    max_count = len(positive_splits) - _MIN_TRAINING_FRAME_COUNT
    test_ids = _select_in_videos(positive_splits, fraction, seed, min_count=1, max_count=max_count)
    if any(recorded_splits) and not 1 <= len(test_ids) <= max_count:
        return select_test_groups(images, [None] * len(images), fraction=fraction, seed=seed)
    return test_ids | _select_in_videos(
        negative_splits, fraction, seed, min_count=0, max_count=len(negative_splits)
    )


def _select_in_videos(
    splits: Mapping[str, SplitName | None],
    fraction: float,
    seed: int,
    *,
    min_count: int,
    max_count: int,
) -> set[str]:
    """Return the test groups among the keys of `splits`, adding to those that are recorded."""
    test_ids = {group_id for group_id, split in splits.items() if split == "test"}

    def hold_out(frames: list[_Frame], segments: Iterable[list[str]], is_required: bool) -> None:
        """Add `segments` in order, while that brings `frames` closer to `fraction`."""
        test_count = sum(frame.group_id in test_ids for frame in frames)
        for segment in segments:
            is_closer = test_count + len(segment) / 2 < fraction * len(frames)
            if not is_closer and (test_count or not is_required):
                return
            if (
                test_count + len(segment) < len(frames)
                and len(test_ids) + len(segment) <= max_count
            ):
                test_ids.update(segment)
                test_count += len(segment)

    # Videos with too few frames for one test frame each share a quota. Single images do too.
    pooled_frames = []
    pooled_ids = []
    for numbered_ids in list_video_frames(splits):
        frames = [_Frame(number, group_id, splits[group_id]) for number, group_id in numbered_ids]
        if len(frames) > 1 and fraction * len(frames) > 0.5:
            hold_out(frames, _rank_segments(frames, len(splits), fraction, seed), is_required=True)
            continue
        pooled_frames += frames
        # One frame of each such video is kept for training.
        candidates = [frame for frame in frames if frame.recorded_split is None]
        if len(frames) > 1 and all(frame.recorded_split != "train" for frame in frames):
            candidates = candidates[:-1]
        pooled_ids += [frame.group_id for frame in candidates]
    pooled_segments = [[group_id] for group_id in shuffle_group_ids(pooled_ids, seed + 1)]
    hold_out(pooled_frames, pooled_segments, is_required=len(test_ids) < min_count)
    return test_ids


def _rank_segments(
    frames: list[_Frame], total_count: int, fraction: float, seed: int
) -> list[list[str]]:
    """Return segments of the new `frames` of one video, in the order in which they are held out.

    Neighboring frames are near duplicates. New frames that are closest to a test frame therefore
    come first, and a video without test frames is divided into runs of consecutive frames.
    """
    new_frames = [frame for frame in frames if frame.recorded_split is None]
    if test_numbers := [frame.number for frame in frames if frame.recorded_split == "test"]:
        new_frames.sort(key=lambda frame: min(abs(frame.number - each) for each in test_numbers))
        return [[frame.group_id] for frame in new_frames]
    segments = divide_into_segments(
        [frame.group_id for frame in new_frames],
        total_count,
        max_length=math.floor(fraction * len(frames)),
    )
    segments_by_id = {segment[0]: segment for segment in segments}
    return [segments_by_id[group_id] for group_id in shuffle_group_ids(segments_by_id, seed + 1)]
