"""Training data for the compact networks: small square JPEGs, and the people in them.

Every stored image is resized to `STORED_SIZE` squared, whatever its aspect ratio, so that the whole
set fits into one array on the accelerator. Coordinates refer to the image at its true aspect
ratio, scaled to a shorter side of `STORED_SIZE`.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cached_property

import cv2
import numpy as np

from lcapose.engines.network.compact.architecture import PADDING_VALUE
from lcapose.structures.storage import stored

STORED_SIZE = 256
MAX_BOXES_PER_IMAGE = 16

_JPEG_QUALITY = 85
_MIN_KEYPOINT_COUNT = 3
_PERSON_CROP_PADDING = 1.3
_MIN_PERSON_CROP_SIDE = 110  # pixels; a smaller person gains little from a crop of their own
_FULL_WEIGHT_BOX_SIDE = 90  # pixels; smaller people are sampled less often


@dataclass(frozen=True, eq=False)
class Annotations:
    """The labels of some stored images.

    Attributes:
        image_sizes: Shape (image_count, 2); width and height in the coordinates of the labels.
        is_exhaustive: Shape (image_count,); whether every person has a box, as detection needs.
        image_indices: Shape (person_count,), ascending; each person's image.
        boxes: Shape (person_count, 4); left, top, right and bottom.
        keypoints: Shape (person_count, joint_count, 2); NaN where there is no label.
        is_annotated: Shape (person_count, joint_count); whether a NaN means "not visible".
        pose_weights: Shape (person_count,); relative frequency in the pose network's batches.
    """

    image_sizes: np.ndarray = stored("image_sizes")
    is_exhaustive: np.ndarray = stored("is_exhaustive")
    image_indices: np.ndarray = stored("image_indices")
    boxes: np.ndarray = stored("boxes")
    keypoints: np.ndarray = stored("keypoints")
    is_annotated: np.ndarray = stored("is_annotated")
    pose_weights: np.ndarray = stored("pose_weights")

    @cached_property
    def boxes_by_image(self) -> np.ndarray:
        """Shape (image_count, MAX_BOXES_PER_IMAGE, 4), padded with empty boxes."""
        first_indices = np.searchsorted(self.image_indices, self.image_indices)
        slots = np.minimum(np.arange(len(self.boxes)) - first_indices, MAX_BOXES_PER_IMAGE - 1)
        table = np.zeros((len(self.image_sizes), MAX_BOXES_PER_IMAGE, 4), np.float32)
        table[self.image_indices, slots] = self.boxes
        return table


@dataclass(frozen=True, eq=False)
class Shard:
    """Stored images with their labels.

    Attributes:
        jpeg_bytes: The concatenated JPEG files, as uint8.
        jpeg_lengths: Shape (image_count,); each file's size in bytes.
        annotations: The labels.
    """

    jpeg_bytes: np.ndarray = stored("jpeg_bytes")
    jpeg_lengths: np.ndarray = stored("jpeg_lengths")
    annotations: Annotations = stored("annotations")


def concatenate_annotations(parts: Sequence[Annotations]) -> Annotations:
    """Join the labels of consecutive groups of images."""
    offsets = np.cumsum([0, *(len(part.image_sizes) for part in parts[:-1])])
    shifted = [
        replace(part, image_indices=part.image_indices + offset)
        for part, offset in zip(parts, offsets, strict=True)
    ]
    return Annotations(
        *(np.concatenate([getattr(part, f.name) for part in shifted]) for f in fields(Annotations))
    )


def concatenate_shards(shards: Sequence[Shard]) -> Shard:
    """Join `shards`, of which there must be at least one, in order."""
    return Shard(
        np.concatenate([shard.jpeg_bytes for shard in shards]),
        np.concatenate([shard.jpeg_lengths for shard in shards]),
        concatenate_annotations([shard.annotations for shard in shards]),
    )


def decode_images(shard: Shard) -> np.ndarray:
    """Decode to shape (image_count, STORED_SIZE, STORED_SIZE), with one RGBA uint32 a pixel."""
    files = np.split(shard.jpeg_bytes, np.cumsum(shard.jpeg_lengths)[:-1])
    images = np.empty((len(files), STORED_SIZE, STORED_SIZE, 4), np.uint8)

    def decode_image(index: int) -> None:
        pixels = cv2.imdecode(files[index], cv2.IMREAD_COLOR)
        assert pixels is not None
        images[index] = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGBA)

    with ThreadPoolExecutor() as executor:
        list(executor.map(decode_image, range(len(files))))
    return images.view(np.uint32)[..., 0]


@dataclass(frozen=True, eq=False)
class People:
    """The labels of one source image, in its pixels; see `Annotations` for the shapes."""

    boxes: np.ndarray
    keypoints: np.ndarray
    is_annotated: np.ndarray

    def select(self, index: int) -> "People":
        """Return the person at `index` alone."""
        return People(self.boxes[[index]], self.keypoints[[index]], self.is_annotated[[index]])

    def transform(self, origin: np.ndarray | float, scale: float) -> "People":
        """Return the labels in coordinates that start at `origin` and are `scale` times larger."""
        corners = (self.boxes.reshape(-1, 2, 2) - origin) * scale
        return People(corners.reshape(-1, 4), (self.keypoints - origin) * scale, self.is_annotated)


@dataclass(frozen=True, kw_only=True)
class ImagePacker:
    """Turns the images of one source into shards.

    Attributes:
        is_exhaustive: Whether the source labels every person.
        pose_weight: Multiplies the frequency of its people in the pose network's batches.
    """

    is_exhaustive: bool
    pose_weight: float = 1

    def pack_image(self, pixels: np.ndarray, people: People) -> Iterator[Shard]:
        """Yield the whole RGB image, and crops that keep its people's full resolution."""
        height, width = pixels.shape[:2]
        if self.is_exhaustive:
            yield self.pack_whole_image(_encode_jpeg(pixels), (width, height), people)
        for index, box in enumerate(people.boxes):
            person = people.select(index)
            side = _PERSON_CROP_PADDING * (box[2:] - box[:2]).max()
            if self.pose_weight and (side >= _MIN_PERSON_CROP_SIDE or not self.is_exhaustive):
                packer = replace(self, is_exhaustive=False)
                yield packer._pack_crop(pixels, person, (box[:2] + box[2:]) / 2, side)

    def pack_whole_image(self, jpeg: bytes, size: tuple[float, float], people: People) -> Shard:
        """Store `jpeg`, already `STORED_SIZE` squared, with `people` in an image of `size`."""
        scale = STORED_SIZE / min(size)
        people = people.transform(origin=0, scale=scale)
        keypoint_counts = np.isfinite(people.keypoints[..., 0]).sum(axis=1)
        box_sides = (people.boxes[:, 2:] - people.boxes[:, :2]).max(axis=1)
        pose_weights = (box_sides / _FULL_WEIGHT_BOX_SIDE).clip(0.15, 1)
        pose_weights = np.where(keypoint_counts >= _MIN_KEYPOINT_COUNT, pose_weights, 0)
        annotations = Annotations(
            image_sizes=np.array([size], np.float32) * np.float32(scale),
            is_exhaustive=np.array([self.is_exhaustive]),
            image_indices=np.zeros(len(people.boxes), np.int32),
            boxes=people.boxes.astype(np.float32),
            keypoints=people.keypoints.astype(np.float32),
            is_annotated=people.is_annotated,
            pose_weights=(self.pose_weight * pose_weights).astype(np.float32),
        )
        return Shard(np.frombuffer(jpeg, np.uint8), np.array([len(jpeg)]), annotations)

    def _pack_crop(
        self, pixels: np.ndarray, person: People, center: np.ndarray, side: float
    ) -> Shard:
        """Store the square of `side` pixels around `center`."""
        side = max(round(side), 1)
        origin = np.round(center - side / 2)
        translation = np.column_stack([np.eye(2), -origin])
        crop = cv2.warpAffine(pixels, translation, (side, side), borderValue=(PADDING_VALUE,) * 3)
        return self.pack_whole_image(_encode_jpeg(crop), (side, side), person.transform(origin, 1))


def _encode_jpeg(pixels: np.ndarray) -> bytes:
    """Resize RGB `pixels` to `STORED_SIZE` squared, and compress them."""
    is_shrinking = min(pixels.shape[:2]) > STORED_SIZE
    interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
    resized = cv2.resize(pixels, (STORED_SIZE, STORED_SIZE), interpolation=interpolation)
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
    return cv2.imencode(".jpg", cv2.cvtColor(resized, cv2.COLOR_RGB2BGR), options)[1].tobytes()
