"""Features for attributes: the backbone's tokens, averaged over regions along a pose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.color_histogram import compute_color_histogram
from lcapose.engines.network.backbone import BLOCK_CHANNELS, Backbone
from lcapose.engines.network.transforms import TokenGrid, Window
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import (
    compute_bounding_box,
    compute_box_area,
    compute_extent,
    compute_norm,
    is_outside_image,
)
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

_TORSO_REFERENCE = "trunk"  # stored in models
_NECK_REFERENCE = "neck"
COLOR_SOURCE = "colors"
_COLOR_SAMPLE_COUNT = 20  # along each axis of a region
_BODY_CROP = "body"
_NECK_CROP = "neck"
_NECK_GRID = TokenGrid(columns=9, rows=9)
_NECK_CROP_SIZE = 1.4  # in shoulder widths
_BODY_TOKEN_COUNT = 256  # of the crop that is used when the caller has no token map
_MAX_BODY_ELONGATION = 2.5
_MIN_VISIBILITY = 0.1  # of a region
_MIN_SUBJECT_PIXELS = 16  # a person's shoulder width, or the extent of any other subject
_MIN_MAIN_SUBJECT_SCORE = 0.2


@dataclass(frozen=True)
class PoolingRegion:
    """A strip of a body over which tokens are averaged.

    Attributes:
        reference: A stick group of the skeleton, "trunk" or "neck". Along a stick, positions run
            from 0 at its start to 1 at its end. For "trunk" and "neck" they are in shoulder
            widths below the shoulders. "neck" is read from a separate close-up crop, and only if
            the person faces the camera.
        start: The position at which the strip starts.
        end: The position at which it ends.
        half_width: In shoulder widths; 0 for a strip along a stick.
        source: "colors" for a histogram of the pixels, or None for the tokens.
    """

    reference: str = stored("on")
    start: float = stored("start")
    end: float = stored("end")
    half_width: float = stored("half_width", default=0)
    source: str | None = stored("source", default=None)


BodyPart = tuple[PoolingRegion, ...]

ARMS: BodyPart = (
    PoolingRegion("upper_arm", start=0, end=0.4),
    PoolingRegion("upper_arm", start=0.5, end=1),
    PoolingRegion("lower_arm", start=0.1, end=0.6),
)
NECK: BodyPart = (
    PoolingRegion(_NECK_REFERENCE, start=-0.35, end=-0.15, half_width=0.2),
    PoolingRegion(_NECK_REFERENCE, start=-0.15, end=0.05, half_width=0.15),
    PoolingRegion(_NECK_REFERENCE, start=0.05, end=0.3, half_width=0.08),
    PoolingRegion(_NECK_REFERENCE, start=-0.2, end=0.1, half_width=0.4),
)
CHEST: BodyPart = (PoolingRegion(_TORSO_REFERENCE, start=0.2, end=1.1, half_width=0.35),)
SHOULDERS: BodyPart = (PoolingRegion(_TORSO_REFERENCE, start=-0.3, end=0.3, half_width=0.3),)
TORSO_COLORS: BodyPart = (
    PoolingRegion(_TORSO_REFERENCE, start=0.1, end=1.1, half_width=0.5, source=COLOR_SOURCE),
)
SLEEVE_COLORS: BodyPart = (PoolingRegion("upper_arm", start=0, end=0.8, source=COLOR_SOURCE),)
HEAD: BodyPart = (PoolingRegion("head", start=0.7, end=1.9),)
LEGS: BodyPart = (
    PoolingRegion("upper_leg", start=0, end=1),
    PoolingRegion("lower_leg", start=0.2, end=1.1),
)


def is_human(skeleton: Skeleton) -> bool:
    """Return whether `skeleton` has the sticks of a person's upper body."""
    return {"torso", "head", "upper_arm", "lower_arm"} <= set(skeleton.stick_and_group_names)


def list_body_parts(skeleton: Skeleton) -> list[BodyPart]:
    """Return the body parts that an attribute may belong to; for animals, one per stick group."""
    if not is_human(skeleton):
        groups = dict.fromkeys(stick.group for stick in skeleton.sticks)
        return [(PoolingRegion(group, start=0, end=1),) for group in groups]
    body_parts = [CHEST, ARMS, NECK, HEAD, TORSO_COLORS]
    if "upper_leg" in skeleton.stick_and_group_names:
        body_parts.append(LEGS)
    return body_parts


def merge_regions(body_parts: Iterable[BodyPart]) -> BodyPart:
    """Concatenate the regions of `body_parts`, without duplicates."""
    return tuple(dict.fromkeys(region for body_part in body_parts for region in body_part))


def select_main_subject(boxes: np.ndarray, scores: np.ndarray) -> int | None:
    """Return the index of the confident detection whose size times score is greatest.

    Args:
        boxes: Shape (n, 4); left, top, right and bottom.
        scores: Shape (n,), from 0 to 1.

    Returns:
        The index, or None if no detection is confident.
    """
    is_confident = scores >= _MIN_MAIN_SUBJECT_SCORE
    if not is_confident.any():
        return None
    return int((is_confident * scores * np.sqrt(compute_box_area(boxes))).argmax())


def has_visible_region(features: np.ndarray) -> np.ndarray:
    """Return whether any region is visible, for `features` of shape (..., regions, channels)."""
    return np.asarray(~np.isnan(features[..., 0]).all(-1))


class TokenMap(NamedTuple):
    """The backbone's `tokens`, of shape (rows, columns, channels), in a `window` of an image."""

    window: Window
    tokens: np.ndarray


class TorsoFrame(NamedTuple):
    """A coordinate frame on a person's torso, in image pixels.

    Attributes:
        origin: The midpoint of the shoulders.
        down: A vector of one shoulder width towards the hips.
        across: Perpendicular to `down`, towards the left side of a person who faces the camera.
        is_frontal: Whether the person faces the camera.
        visibility: That of the more visible shoulder.
    """

    origin: np.ndarray
    down: np.ndarray
    across: np.ndarray
    is_frontal: bool
    visibility: float


class RegionGeometry:
    """Locates pooling regions on one subject, and decides which of them are visible.

    Args:
        skeleton: The skeleton of `keypoints`.
        image: The image that shows the subject.
        keypoints: Shape (joint_count, 2), in pixels, from any model.
        visibility: Shape (joint_count,); each joint's visibility or confidence, from 0 to 1.
    """

    def __init__(
        self, skeleton: Skeleton, image: ImagePyramid, keypoints: np.ndarray, visibility: np.ndarray
    ) -> None:
        self.skeleton = skeleton
        self.image = image
        self.keypoints = keypoints
        self.visibility = visibility

    @cached_property
    def stick_ends(self) -> np.ndarray:
        """Shape (stick_count, 2, 2); the start and end of each stick, in pixels."""
        return self.skeleton.compute_stick_ends(self.keypoints)

    @cached_property
    def stick_visibility(self) -> np.ndarray:
        """Shape (stick_count, 2); the visibility of the start and end of each stick."""
        return self.skeleton.stick_end_weights @ self.visibility

    def find_sticks(self, group: str) -> list[int]:
        """Return the indices of the skeleton's sticks in `group`."""
        return [index for index, stick in enumerate(self.skeleton.sticks) if stick.group == group]

    @cached_property
    def torso(self) -> TorsoFrame:
        """The torso's frame; only for a human skeleton.

        The shoulder width is at least 0.6 of the torso's length, since people turn sideways.
        """
        upper_arms = self.find_sticks("upper_arm")
        right_shoulder, left_shoulder = self.stick_ends[upper_arms, 0]
        origin = (left_shoulder + right_shoulder) / 2
        axis = self.stick_ends[0, 1] - origin  # the first stick is the torso
        shoulder_vector = left_shoulder - right_shoulder
        shoulder_width = max(compute_norm(shoulder_vector), 0.6 * compute_norm(axis))
        down = axis * shoulder_width / (compute_norm(axis) + 1e-6)
        across = down[::-1] * (1, -1)
        return TorsoFrame(
            origin=origin,
            down=down,
            across=across,
            is_frontal=shoulder_vector @ across > 0,
            visibility=self.stick_visibility[upper_arms, 0].max(),
        )

    @cached_property
    def is_too_small(self) -> bool:
        """Whether the subject has too few pixels for any attribute."""
        if is_human(self.skeleton):
            return bool(compute_norm(self.torso.down) < _MIN_SUBJECT_PIXELS)
        return bool(compute_extent(self.keypoints) < _MIN_SUBJECT_PIXELS)

    def is_region_visible(self, region: PoolingRegion) -> bool:
        """Return whether enough of `region` is inside the image and not occluded."""
        return self.sample_visible_region(region) is not None

    def compute_region_boxes(self, regions: Sequence[PoolingRegion]) -> np.ndarray:
        """Return each region's left, top, right and bottom in pixels; NaN if it is not visible."""
        boxes = np.full((len(regions), 4), np.nan)
        for region_index, region in enumerate(regions):
            if samples := self.sample_visible_region(region):
                points, weights = samples
                boxes[region_index] = compute_bounding_box(points[weights > _MIN_VISIBILITY])
        return boxes

    def sample_visible_region(self, region: PoolingRegion) -> tuple[np.ndarray, np.ndarray] | None:
        """Return points in `region`, of shape (n, 2) in pixels, and their (n,) visibility.

        The result is None if the region is not visible, or if the subject is too small.
        """
        if self.is_too_small:
            return None
        points, weights = self._sample_region(region)
        weights = weights * ~is_outside_image(points, self.image.width, self.image.height)
        if weights.mean(1).max() > _MIN_VISIBILITY:
            return points.reshape(-1, 2), weights.ravel()
        return None

    def _sample_region(self, region: PoolingRegion) -> tuple[np.ndarray, np.ndarray]:
        """Return points of shape (strips, n, 2) in `region`, and the (strips, 1) visibility.

        A stick group has a strip for each of its sticks; the torso and the neck have one.
        """
        is_dense = region.source == COLOR_SOURCE
        along = np.linspace(region.start, region.end, _COLOR_SAMPLE_COUNT if is_dense else 4)[
            :, None
        ]
        sticks = [] if region.half_width else self.find_sticks(region.reference)
        if sticks:
            starts = self.stick_ends[sticks, :1]
            ends = self.stick_ends[sticks, 1:]
            visibility = self.stick_visibility[sticks].min(1, keepdims=True)
            return starts + along * (ends - starts), visibility
        torso = self.torso
        sideways = (
            np.linspace(-1, 1, _COLOR_SAMPLE_COUNT if is_dense else 5)[:, None] * region.half_width
        )
        points = torso.origin + along[:, None] * torso.down + sideways * torso.across
        is_hidden = region.reference == _NECK_REFERENCE and not torso.is_frontal
        return points.reshape(1, -1, 2), np.array([[0.0 if is_hidden else torso.visibility]])


class RegionPooler(RegionGeometry):
    """Pools the backbone's tokens over regions of one subject.

    A classifier must be applied to features that were pooled as in its training: with the same
    backbone blocks, and with the same source of `token_map`.

    Args:
        backbone: Computes the tokens that `token_map` does not provide.
        token_map: Tokens of a crop around the subject that were computed already. If None, the
            backbone runs on a crop around `keypoints` when they are first needed.

    `RegionGeometry` describes the other parameters.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        backbone: Backbone,
        image: ImagePyramid,
        keypoints: np.ndarray,
        visibility: np.ndarray,
        token_map: TokenMap | None = None,
    ) -> None:
        super().__init__(skeleton, image, keypoints, visibility)
        self.backbone = backbone
        # Not `cached_property`, whose lock in Python 3.11 is shared by all instances and threads.
        self._token_maps = {} if token_map is None else {_BODY_CROP: token_map}

    def pool_features(self, regions: Sequence[PoolingRegion], threads: int = 1) -> np.ndarray:
        """Average the tokens over each of `regions`, running at most `threads` crops at a time.

        Returns:
            Shape (len(regions), channel_count). Each block's channels have unit L2 norm; a color
            histogram is repeated for each block. The row of a region that is not visible is NaN,
            as are all rows of a very small subject.
        """
        visible_samples = {
            index: samples
            for index, region in enumerate(regions)
            if (samples := self.sample_visible_region(region))
        }
        crop_names = {
            index: self._select_crop(regions[index])
            for index in visible_samples
            if regions[index].source != COLOR_SOURCE
        }
        missing_names = sorted(set(crop_names.values()) - self._token_maps.keys(), reverse=True)
        token_maps = parallel_map(self._compute_token_map, missing_names, threads)
        self._token_maps.update(zip(missing_names, token_maps, strict=True))

        features = np.full((len(regions), self.backbone.channel_count), np.nan, np.float32)
        for index, (points, weights) in visible_samples.items():
            by_block = features[index].reshape(-1, BLOCK_CHANNELS)
            if index in crop_names:
                window, tokens = self._token_maps[crop_names[index]]
                total = _sum_bilinear_samples(tokens, window.to_grid(points), weights)
                by_block[:] = total.reshape(by_block.shape)
                by_block /= np.linalg.norm(by_block, axis=1, keepdims=True)
            else:
                x, y = points.clip(0, (self.image.width - 1, self.image.height - 1)).astype(int).T
                by_block[:] = compute_color_histogram(self.image.pixels[y, x], weights)
        return features

    def _select_crop(self, region: PoolingRegion) -> str:
        """Return the name of the crop from which `region` is read."""
        return _NECK_CROP if region.reference == _NECK_REFERENCE else _BODY_CROP

    def _compute_token_map(self, crop_name: str) -> TokenMap:
        """Run the backbone on the crop that `_select_crop` named."""
        window = (
            self._create_neck_window() if crop_name == _NECK_CROP else self._create_body_window()
        )
        return TokenMap(window, self.backbone.compute_tokens(window.extract_pixels(self.image)))

    def _create_body_window(self) -> Window:
        low, high = compute_bounding_box(self.keypoints).reshape(2, 2)
        width, height = np.maximum(high - low, 1)
        aspect_ratio = np.clip(width / height, 1 / _MAX_BODY_ELONGATION, _MAX_BODY_ELONGATION)
        grid = TokenGrid.from_token_count(_BODY_TOKEN_COUNT, float(aspect_ratio))
        return Window.cover_points(self.keypoints, grid)

    def _create_neck_window(self) -> Window:
        token_size = _NECK_CROP_SIZE * float(compute_norm(self.torso.down)) / _NECK_GRID.rows
        return Window(_NECK_GRID, self.torso.origin + 0.05 * self.torso.down, token_size)


def _sum_bilinear_samples(
    tokens: np.ndarray, grid_points: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weighted sum, of shape (channels,), of `tokens` sampled at (n, 2) points."""

    def create_interpolation_matrix(positions: np.ndarray, size: int) -> np.ndarray:
        clamped = (positions[:, None] - 0.5).clip(0, size - 1)
        return np.maximum(1 - np.abs(clamped - np.arange(size)), 0)

    rows, columns = tokens.shape[:2]
    along_x = create_interpolation_matrix(grid_points[:, 0], columns)
    along_y = create_interpolation_matrix(grid_points[:, 1], rows)
    token_weights = (along_y.T * weights @ along_x).astype(np.float32)
    return token_weights.ravel() @ tokens.reshape(rows * columns, -1)


@dataclass(frozen=True, eq=False)
class RegionFeatures:
    """The pooled features of several subjects.

    Attributes:
        regions: The regions that were pooled.
        features: Shape (subject_count, len(regions), channels); NaN where a region is not visible.
    """

    regions: BodyPart
    features: np.ndarray

    def select_regions(self, regions: Sequence[PoolingRegion]) -> np.ndarray:
        """Return the features of `regions`, of shape (subject_count, len(regions), channels)."""
        return self.features[:, [self.regions.index(region) for region in regions]]

    def select_subjects(self, selection: np.ndarray) -> "RegionFeatures":
        """Return the subjects in `selection`, an array of indices or a boolean mask."""
        return RegionFeatures(self.regions, self.features[selection])
