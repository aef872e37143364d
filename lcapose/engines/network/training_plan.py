"""Derive the input sizes, the augmentation and the number of views from the labels and settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lcapose.config.network import AugmentationConfig, OptimizerConfig
from lcapose.datasets.statistics import measure_instance_sizes
from lcapose.engines.network.augmentation import FULL_ROTATION, Augmenter
from lcapose.engines.network.symmetries import infer_max_rotation, is_flip_valid
from lcapose.engines.network.transforms import (
    CROP_PADDING,
    DetectionScale,
    InputGeometry,
    TokenGrid,
    Window,
)
from lcapose.engines.network.trunk.alignment import compute_mean_pose
from lcapose.engines.network.trunk.augmentation import TrunkAugmenter
from lcapose.engines.network.trunk.backbone import (
    ENCODER_CHANNELS,
    TRUNK_CHANNELS,
    TRUNK_PATCH_SIZE,
)
from lcapose.errors import InputError
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.storage import stored

# The default number of crops.
_CROPS_PER_INSTANCE = 16
_MIN_CROP_COUNT = 500
_MAX_CROP_COUNT = 2000

# The number of full-image views.
_FULL_IMAGE_TOKEN_RATIO = 0.3  # their total tokens divided by those of the crops
_MIN_FULL_IMAGES_PER_CROP = 0.15
_MIN_FULL_IMAGE_COUNT = 4
_NEGATIVES_PER_FULL_IMAGE = 0.25

# The default grids.
_TOKENS_ALONG_SMALL_SUBJECT = 2
_MIN_DETECTION_TOKENS = 256
_MAX_DETECTION_TOKENS = 1024
_MAX_CROP_ELONGATION = 2.5
_CROP_TOKENS = 256

# The defaults that differ for the compact backbone.
_TRUNK_VIEW_FACTOR = 3
_TRUNK_DETECTION_VIEWS_PER_CROP = 0.35
_TRUNK_DETECTION_GRID_SIDE = 12  # tokens, at most
_TRUNK_SUBJECT_TOKENS = (2.5, 5)  # the range, along a typical subject in a detection view
_TRUNK_MIN_CROP_TOKENS = 144
_TRUNK_MAX_MAGNIFICATION = 1.2  # of a crop that has more than the minimum of tokens

# Optimizer steps of the pose head for each of its views. Smaller crops afford more of them.
_STEPS_PER_VIEW = 0.8
_TRUNK_STEPS_PER_VIEW = (0.3, 0.4)

# The probability of a deformed crop. Many labels need fewer, as they have more poses of their own.
_DEFORMATION_PROBABILITIES = (0.15, 0.6)
_DEFORMED_INSTANCE_COUNT = 120  # that probability times the number of instances

_BYTES_PER_TOKEN = 768  # one block's channels in float16


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """The views on which the heads are trained.

    Attributes:
        augmenter: Samples the views.
        blocks: The backbone's blocks, counted from 1, whose tokens are cached.
        crop_count: The number of views for the pose head.
        full_image_count: The number of views of labeled images for the detection head.
        negative_count: The number of views of negative images for the detection head.
        mean_pose: See `TrunkAugmenter`.
        has_neighbors: See `TrunkAugmenter`.
        deformation_probability: See `TrunkAugmenter`.
    """

    augmenter: Augmenter = stored("augmenter")
    blocks: tuple[int, ...] = stored("blocks")
    crop_count: int = stored("crop_count")
    full_image_count: int = stored("full_image_count")
    negative_count: int = stored("negative_count")
    mean_pose: np.ndarray | None = stored("mean_pose", default=None)
    has_neighbors: bool = stored("has_neighbors", default=False)
    deformation_probability: float = stored("deformation_probability", default=0)

    @property
    def uses_trunk(self) -> bool:
        """Whether the backbone is the compact one, and not DINOv2."""
        return self.geometry.scale is not None

    @property
    def backbone_name(self) -> str:
        """The value of `network.backbone` that selects the plan's backbone."""
        return "compact" if self.uses_trunk else "dinov2"

    @property
    def detects_mirroring(self) -> bool:
        """Whether the pose head learns to recognize a subject that faces the other way.

        A subject that lies at any angle is seen from above, and looks the same in a mirror.
        """
        return self.uses_trunk and not self.uses_flips and self.mean_pose is None

    def create_sampler(self) -> Augmenter:
        """Return `augmenter`, extended for the compact backbone if the plan uses that."""
        if not self.uses_trunk:
            return self.augmenter
        return TrunkAugmenter(
            **vars(self.augmenter),
            mean_pose=self.mean_pose,
            detects_mirroring=self.detects_mirroring,
            has_neighbors=self.has_neighbors,
            deformation_probability=self.deformation_probability,
        )

    def get_pose_step_count(self, config: OptimizerConfig) -> int:
        """Return the number of optimizer steps of the pose head."""
        steps_per_view = _STEPS_PER_VIEW
        if self.uses_trunk:
            low, high = _TRUNK_STEPS_PER_VIEW
            size_factor = max(_CROP_TOKENS / self.geometry.crop_grid.token_count, 1)
            steps_per_view = min(low * size_factor, high)
        return config.step_count or round(steps_per_view * self.crop_count)

    def get_base_step_count(self, config: OptimizerConfig) -> int:
        """Return the number to which the steps of the other two heads are proportional."""
        if config.step_count or not self.uses_trunk:
            return self.get_pose_step_count(config)
        return math.ceil(_STEPS_PER_VIEW * self.crop_count / _TRUNK_VIEW_FACTOR)

    @property
    def geometry(self) -> InputGeometry:
        """The sizes of the backbone's inputs."""
        return self.augmenter.geometry

    @property
    def uses_flips(self) -> bool:
        """Whether views may be flipped horizontally."""
        return self.augmenter.mirror_indices is not None

    @property
    def detection_token_count(self) -> int:
        """The number of tokens with which a typical training image is searched."""
        scale = self.geometry.scale
        if scale is None:
            return self.geometry.full_image_grid.token_count
        return round((scale.image_size / scale.token_size) ** 2)

    @property
    def cache_megabytes(self) -> int:
        """The size of the token cache on disk."""
        detection_view_count = self.full_image_count + self.negative_count
        detection_tokens = detection_view_count * self.geometry.full_image_grid.token_count
        crop_tokens = self.crop_count * self.geometry.crop_grid.token_count
        if self.uses_trunk:
            return round((crop_tokens * TRUNK_CHANNELS + detection_tokens * ENCODER_CHANNELS) / 1e6)
        return round((crop_tokens + detection_tokens) * len(self.blocks) * _BYTES_PER_TOKEN / 1e6)

    def get_resolved_settings(self) -> dict[str, float | str]:
        """Return the values of the `network` settings that default to the data, by YAML key."""
        return {
            "backbone": self.backbone_name,
            "views": self.crop_count,
            "rotation": self.augmenter.max_rotation,
            "mirror": self.uses_flips,
            "finder_tokens": self.detection_token_count,
        }

    def format_summary(self) -> list[str]:
        """Return lines that describe the plan to the user."""
        crop_grid = self.geometry.crop_grid
        image_grid = self.geometry.full_image_grid
        flips = "with horizontal flips" if self.uses_flips else "without flips"
        return [
            f"backbone: {self.backbone_name}",
            f"augmentation: rotation by up to {self.augmenter.max_rotation:g} degrees, {flips}",
            f"views: {self.crop_count} crops of {crop_grid.columns}x{crop_grid.rows} tokens, "
            f"{self.full_image_count + self.negative_count} full images of "
            f"{image_grid.columns}x{image_grid.rows} tokens",
            f"token cache: {self.cache_megabytes} MB on disk",
        ]


def create_training_plan(
    training_set: TrainingSet, config: AugmentationConfig, *, uses_trunk: bool = False
) -> TrainingPlan:
    """Plan the training on `training_set`, deriving each setting of `config` that is None from it.

    `uses_trunk` selects the compact backbone in place of DINOv2.

    Raises:
        InputError: If `config.early_block` is not before the last block.
    """
    blocks: tuple[int, ...] = (config.block_count,)
    if config.early_block is not None:
        if config.early_block >= config.block_count:
            raise InputError(
                f"`network.early_block` is {config.early_block}, expected less than "
                f"`network.blocks`, which is {config.block_count}"
            )
        blocks = (config.early_block, config.block_count)
    augmenter = _create_augmenter(training_set, config)
    geometry = augmenter.geometry
    default_crop_count = _CROPS_PER_INSTANCE * training_set.instance_count
    default_crop_count = int(np.clip(default_crop_count, _MIN_CROP_COUNT, _MAX_CROP_COUNT))
    token_ratio = geometry.crop_grid.token_count / geometry.full_image_grid.token_count
    full_images_per_crop = max(_FULL_IMAGE_TOKEN_RATIO * token_ratio, _MIN_FULL_IMAGES_PER_CROP)
    mean_pose = None
    if uses_trunk:
        augmenter = replace(
            augmenter, geometry=_adapt_geometry_to_trunk(geometry, training_set.images, config)
        )
        default_crop_count *= _TRUNK_VIEW_FACTOR
        full_images_per_crop = _TRUNK_DETECTION_VIEWS_PER_CROP
        if augmenter.max_rotation >= FULL_ROTATION:
            mean_pose = compute_mean_pose(_get_joints(training_set))
    crop_count = config.view_count or default_crop_count
    full_image_count = max(round(full_images_per_crop * crop_count), _MIN_FULL_IMAGE_COUNT)
    negative_count = 0
    if any(not image.instances for image in training_set.negative_images):
        negative_count = round(_NEGATIVES_PER_FULL_IMAGE * full_image_count)
    return TrainingPlan(
        augmenter=augmenter,
        blocks=blocks,
        crop_count=crop_count,
        full_image_count=full_image_count,
        negative_count=negative_count,
        mean_pose=mean_pose,
        has_neighbors=mean_pose is not None
        or training_set.instance_count > len(training_set.images),
        deformation_probability=float(
            np.clip(
                _DEFORMED_INSTANCE_COUNT / training_set.instance_count, *_DEFORMATION_PROBABILITIES
            )
        ),
    )


def _get_joints(training_set: TrainingSet) -> np.ndarray:
    """Return all labeled poses, of shape (instance_count, joint_count, 2)."""
    return np.array([instance.joints for _, instance in training_set.image_instance_pairs])


def _create_augmenter(training_set: TrainingSet, config: AugmentationConfig) -> Augmenter:
    """Return the augmenter for `config`, with the rotation and flips that the labels allow."""
    skeleton = training_set.skeleton
    joints = _get_joints(training_set)
    max_rotation = config.max_rotation
    if max_rotation is None:
        max_rotation = infer_max_rotation(skeleton, joints)
    has_full_rotation = max_rotation >= FULL_ROTATION
    uses_flips = config.horizontal_flip
    if uses_flips is None:
        uses_flips = is_flip_valid(skeleton, joints, allow_rotation=has_full_rotation)
    size_fractions = measure_instance_sizes(training_set.images).fractions
    return Augmenter(
        geometry=_select_geometry(training_set.images, size_fractions, has_full_rotation, config),
        max_rotation=max_rotation,
        mirror_indices=skeleton.mirror_indices if uses_flips else None,
        scale_std=float(np.log2(size_fractions).std()),
        full_rotation_probability=config.full_rotation_probability,
    )


def _select_geometry(
    images: Sequence[LabeledImage],
    size_fractions: np.ndarray,
    has_full_rotation: bool,
    config: AugmentationConfig,
) -> InputGeometry:
    """Fit the grids to `images`; `size_fractions` are subject sizes over the shorter image side."""
    images = [image for image in images if not image.has_unlabeled_instances] or images
    image_aspect_ratio = float(np.median([image.width / image.height for image in images]))
    min_size_fraction = float(np.quantile(size_fractions, 0.05))
    elongation = max(image_aspect_ratio, 1 / image_aspect_ratio)
    required_tokens = (_TOKENS_ALONG_SMALL_SUBJECT / min_size_fraction) ** 2 * elongation
    default_tokens = float(np.clip(required_tokens, _MIN_DETECTION_TOKENS, _MAX_DETECTION_TOKENS))
    detection_tokens = config.detection_tokens or default_tokens
    crop_aspect_ratio = 1.0 if has_full_rotation else _estimate_crop_aspect_ratio(images)
    return InputGeometry(
        full_image_grid=TokenGrid.from_token_count(detection_tokens, image_aspect_ratio),
        crop_grid=TokenGrid.from_token_count(config.crop_tokens or _CROP_TOKENS, crop_aspect_ratio),
        min_size_fraction=min_size_fraction,
        fine_token_count=config.high_resolution_tokens,
    )


def _adapt_geometry_to_trunk(
    geometry: InputGeometry, images: Sequence[LabeledImage], config: AugmentationConfig
) -> InputGeometry:
    """Return `geometry` with a detection scale, and with grids that the compact backbone takes."""
    width, height = np.median([(image.width, image.height) for image in images], axis=0).tolist()
    subject_size = max(float(np.median(measure_instance_sizes(images).pixels)), 1)
    token_size = Window.cover_image(width, height, geometry.full_image_grid.token_count).token_size
    if config.detection_tokens is None:
        subject_tokens = float(np.clip(subject_size / token_size, *_TRUNK_SUBJECT_TOKENS))
        min_token_size = math.sqrt(width * height / _MAX_DETECTION_TOKENS)
        token_size = max(subject_size / subject_tokens, min_token_size)
    detection_side = _TRUNK_DETECTION_GRID_SIDE
    if config.detection_tokens is not None:
        detection_side = min(detection_side, round(math.sqrt(config.detection_tokens)))

    crop_size = geometry.crop_grid.size.astype(float)
    if config.crop_tokens is None:
        native_side = CROP_PADDING * subject_size / TRUNK_PATCH_SIZE
        factor = _TRUNK_MAX_MAGNIFICATION * native_side / crop_size.max()
        crop_size *= np.clip(factor, math.sqrt(_TRUNK_MIN_CROP_TOKENS / _CROP_TOKENS), 1)
    columns, rows = (2 * max(round(side / 2), 1) for side in crop_size)
    return replace(
        geometry,
        full_image_grid=TokenGrid(columns=detection_side, rows=detection_side),
        crop_grid=TokenGrid(columns=columns, rows=rows),
        fine_token_count=None,
        scale=DetectionScale(
            image_size=math.sqrt(width * height), token_size=token_size, subject_size=subject_size
        ),
    )


def _estimate_crop_aspect_ratio(images: Sequence[LabeledImage]) -> float:
    """Return the subjects' median width / height, moved towards 1 to allow for rotation."""
    boxes = np.array(
        [compute_bounding_box(instance.outline) for image in images for instance in image.instances]
    )
    widths, heights = np.maximum(boxes[:, 2:] - boxes[:, :2], 1).T
    aspect_ratio = math.exp(0.8 * np.median(np.log(widths / heights)))
    return float(np.clip(aspect_ratio, 1 / _MAX_CROP_ELONGATION, _MAX_CROP_ELONGATION))


def spread_indices(*, sample_count: int, item_count: int) -> np.ndarray:
    """Return `sample_count` evenly spaced, ascending indices below `item_count`; may repeat."""
    return (2 * np.arange(sample_count) + 1) * item_count // (2 * sample_count)


def subsample_images(images: Sequence[LabeledImage], max_count: int) -> list[LabeledImage]:
    """Return at most `max_count` evenly spaced images."""
    indices = spread_indices(sample_count=min(len(images), max_count), item_count=len(images))
    return [images[index] for index in indices]


def spread_indices_with_quota(
    is_limited: Sequence[bool], *, sample_count: int, max_limited_fraction: float
) -> np.ndarray:
    """Like `spread_indices`, but limit the fraction of the samples that some items get.

    Args:
        is_limited: For each item, whether it counts towards the limit.
        sample_count: The number of indices to return.
        max_limited_fraction: The limit. It does not apply if every item is limited.
    """
    limited_indices = np.flatnonzero(is_limited)
    other_indices = np.flatnonzero(np.logical_not(is_limited))
    limited_fraction = len(limited_indices) / len(is_limited)
    if len(other_indices):
        limited_fraction = min(limited_fraction, max_limited_fraction)
    limited_count = round(sample_count * limited_fraction)
    groups = ((other_indices, sample_count - limited_count), (limited_indices, limited_count))
    samples = [
        indices[spread_indices(sample_count=count, item_count=len(indices))]
        for indices, count in groups
    ]
    return np.sort(np.concatenate(samples))
