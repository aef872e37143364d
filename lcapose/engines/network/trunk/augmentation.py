"""Training views for the compact backbone, which also cover a changed camera.

That backbone is cheap, so it gets more views than DINOv2, and more varied ones.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.augmentation import Augmenter, Targets
from lcapose.engines.network.distortions import deform_view, paste_neighbor, reduce_resolution
from lcapose.engines.network.transforms import Window
from lcapose.engines.network.trunk.alignment import estimate_angle
from lcapose.engines.network.trunk.backbone import TRUNK_PATCH_SIZE
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box, compute_extent, is_outside_image
from lcapose.structures.instance import Instance

# The probabilities of a crop's properties.
_DETECTION_BOX_PROBABILITY = 0.25  # placed as by the detection head, and not by an earlier pose
_MIRRORED_PROBABILITY = 0.08
_NEIGHBOR_PROBABILITY = 0.2
_BLUR_PROBABILITY = 0.2
_TRUNCATION_PROBABILITY = 0.08
_CONSTANT_BORDER_PROBABILITY = 0.3  # also of a detection view

_ANGLE_ERROR = 10  # degrees; the standard deviation of an aligned crop's rotation
_BOX_SCALE_ERROR = 0.25  # octaves; the standard deviation of a detected box's size
_MAX_RESOLUTION_FACTOR = 2.5
_MAX_TRUNCATED_FRACTION = 0.4  # of the subject's width or height

# The scales of detection views, in octaves: most are within the narrow range.
_NARROW_OCTAVES = 1
_WIDE_OCTAVES = 1.8
_WIDE_SCALE_PROBABILITY = 0.3
_RANDOM_POSITION_PROBABILITY = 0.3


@dataclass(frozen=True, eq=False)
class TrunkAugmenter(Augmenter):
    """Samples the views for the heads on the compact backbone.

    Attributes:
        mean_pose: Shape (joint_count, 2); if given, most crops are rotated to match it.
        detects_mirroring: Whether some crops are flipped although the joints have no known
            counterparts. Crops then have one more joint, which is visible only in those.
        has_neighbors: Whether subjects may touch each other.
        deformation_probability: The probability that a crop is warped by `deform_view`.
    """

    mean_pose: np.ndarray | None = None
    detects_mirroring: bool = False
    has_neighbors: bool = False
    deformation_probability: float = 0

    def sample_crop(
        self, image: ImagePyramid, instance: Instance, rng: Generator
    ) -> tuple[np.ndarray, Targets]:
        """See `Augmenter.sample_crop`."""
        if rng.random() < _TRUNCATION_PROBABILITY:
            image, instance = _truncate_image(image, instance, rng)
        pixels, targets = super().sample_crop(image, instance, rng)
        if not self.detects_mirroring:
            return pixels, targets
        is_mirrored = rng.random() < _MIRRORED_PROBABILITY and np.nansum(targets["visibility"]) > 0
        keypoints = np.pad(targets["keypoints"], [(0, 1), (0, 0)], constant_values=np.nan)
        visibility = np.pad(targets["visibility"], (0, 1), constant_values=is_mirrored)
        if is_mirrored:
            pixels = np.ascontiguousarray(pixels[:, ::-1])
            keypoints[:] = np.nan
            visibility[:-1] = np.nan
        return pixels, {"keypoints": keypoints, "visibility": visibility}

    def sample_patches(
        self, image: ImagePyramid, instance: Instance, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """See `Augmenter.sample_patches`."""
        patches, joint_indices, positions = super().sample_patches(image, instance, rng)
        if rng.random() < _BLUR_PROBABILITY:
            window = self.geometry.create_crop_window(instance.joints)
            factor = _sample_resolution_factor(window, rng)
            for patch in patches:
                patch[:] = reduce_resolution(patch, factor)
        return patches, joint_indices, positions

    def _render_view(self, window: Window, image: ImagePyramid, rng: Generator) -> np.ndarray:
        border_value = None
        if rng.random() < _CONSTANT_BORDER_PROBABILITY:
            border_value = int(rng.choice([0, 255, int(rng.integers(256))], p=[0.5, 0.15, 0.35]))
        pixels = window.extract_pixels(image, TRUNK_PATCH_SIZE, border_value)
        if rng.random() < _BLUR_PROBABILITY:
            pixels = reduce_resolution(pixels, _sample_resolution_factor(window, rng))
        return pixels

    def _render_crop(
        self, window: Window, image: ImagePyramid, joints: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        pixels = self._render_view(window, image, rng)
        points = TRUNK_PATCH_SIZE * window.to_grid(joints)
        if self.has_neighbors and rng.random() < _NEIGHBOR_PROBABILITY:
            direction = rng.normal(size=2)
            distance = rng.uniform(0.35, 0.9) * compute_extent(joints)
            other_window = replace(
                window,
                center=window.center + distance * direction / np.linalg.norm(direction),
                angle=self._sample_rotation_and_flip(rng)[0],
            )
            other_pixels = other_window.extract_pixels(image, TRUNK_PATCH_SIZE)
            other_points = TRUNK_PATCH_SIZE * other_window.to_grid(joints)
            pixels = paste_neighbor(pixels, points, other_pixels, other_points)
        if rng.random() < self.deformation_probability:
            pixels, points = deform_view(pixels, points, rng)
        return pixels, points / TRUNK_PATCH_SIZE

    def _sample_crop_window(
        self, instance: Instance, rng: Generator, is_final: bool = False
    ) -> tuple[Window, np.ndarray]:
        angle, is_flipped = self._sample_rotation_and_flip(rng)
        joints = instance.joints[self.mirror_indices] if is_flipped else instance.joints
        if not is_final and rng.random() < _DETECTION_BOX_PROBABILITY:
            window = self.geometry.create_crop_window(instance.outline, angle, is_flipped)
            return self._jitter_window(window, _BOX_SCALE_ERROR, rng), joints
        if self.mean_pose is not None:
            mean_pose = self.mean_pose * (-1 if is_flipped else 1, 1)
            angle = estimate_angle(mean_pose, joints, ~np.isnan(joints[:, 0]))
            angle += rng.normal(0, _ANGLE_ERROR)
        window = self.geometry.create_crop_window(joints, angle, is_flipped)
        return self._jitter_window(window, self._scale_error, rng), joints

    def _sample_full_image_window(
        self, image: ImagePyramid, labels: LabeledImage, rng: Generator
    ) -> Window:
        """Return a window at a random scale, with a random subject or position inside."""
        grid = self.geometry.full_image_grid
        is_wide = rng.random() < _WIDE_SCALE_PROBABILITY
        octaves = rng.uniform(-1, 1) * (_WIDE_OCTAVES if is_wide else _NARROW_OCTAVES)
        assert self.geometry.scale is not None
        token_size = self.geometry.scale.get_token_size(image.width, image.height) * 2**octaves
        point = rng.random(2) * (image.width, image.height)
        if labels.instances and rng.random() > _RANDOM_POSITION_PROBABILITY:
            instance = labels.instances[rng.integers(len(labels.instances))]
            point = compute_bounding_box(instance.outline).reshape(2, 2).mean(0)
        angle = self._sample_rotation_and_flip(rng)[0]
        window = Window(grid, point, token_size, angle, is_flipped=rng.random() < 0.5)
        return replace(window, center=window.to_image(grid.size * rng.uniform(0.05, 0.95, 2)))


def _truncate_image(
    image: ImagePyramid, instance: Instance, rng: Generator
) -> tuple[ImagePyramid, Instance]:
    """Crop `image` so that one edge passes through `instance`, unless too little would remain."""
    corners = compute_bounding_box(instance.joints).reshape(2, 2)
    side, axis = rng.integers(2, size=2)
    bounds = np.array([(0, 0), (image.width, image.height)])
    depth = rng.uniform(0, _MAX_TRUNCATED_FRACTION) * (corners[1 - side] - corners[side])
    bounds[side, axis] = np.clip((corners[side] + depth)[axis], *bounds[:, axis])
    (left, top), (right, bottom) = bounds
    joints = instance.joints - (left, top)
    joints[is_outside_image(joints, right - left, bottom - top)] = np.nan
    remaining_count = np.isfinite(joints[:, 0]).sum()
    if remaining_count < 2 or compute_extent(joints) < 0.5 * compute_extent(instance.joints):
        return image, instance
    if right <= left or bottom <= top:
        return image, instance
    truncated = Instance(joints, unannotated_mask=instance.unannotated_mask)
    return ImagePyramid(image.pixels[top:bottom, left:right]), truncated


def _sample_resolution_factor(window: Window, rng: Generator) -> float:
    """Return the size, in pixels of the view, of a pixel of a camera with a lower resolution."""
    return rng.uniform(1, _MAX_RESOLUTION_FACTOR) * TRUNK_PATCH_SIZE / window.token_size
