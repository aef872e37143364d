"""Training views: randomly transformed windows on the labeled images, with their targets."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.distortions import apply_color_jitter
from lcapose.engines.network.heads import REFINEMENT_PATCH_SIZE
from lcapose.engines.network.transforms import PATCH_SIZE, InputGeometry, TokenGrid, Window
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Instance
from lcapose.structures.storage import stored

Targets = dict[str, np.ndarray]

FULL_ROTATION = 180  # degrees in either direction
REFINEMENT_PATCH_MARGIN = 6  # pixels by which a refinement patch may be shifted in any direction

_OCCLUSION_PROBABILITY = 0.25  # that a rectangle is painted over a joint of a crop
_BACKGROUND_CROP_PROBABILITY = 0.02  # that a crop is moved away from its subject
_MIN_BOX_ASPECT_RATIO = 0.15  # a target box's shorter side divided by its longer side
_CENTER_SIGMA_FRACTION = 0.15  # of a box's side: the standard deviation of its center's Gaussian
_MIN_CENTER_SIGMA = 0.6  # tokens


@dataclass(frozen=True, eq=False)
class Augmenter:
    """Samples training views for the three heads.

    Attributes:
        geometry: The sizes of the views.
        max_rotation: In degrees, in either direction.
        mirror_indices: Shape (joint_count,); the joint that each becomes in a flipped view. None
            disables flips.
        scale_std: The standard deviation of the subjects' sizes, in octaves. It sets the amount
            of scale jitter, and is small for a fixed camera.
        full_rotation_probability: The probability of a rotation by an arbitrary angle.
    """

    geometry: InputGeometry = stored("geometry")
    max_rotation: float = stored("max_rotation")
    mirror_indices: np.ndarray | None = stored("mirror_indices")
    scale_std: float = stored("scale_std")
    full_rotation_probability: float = stored("full_rotation_probability", default=0)

    def sample_full_image(
        self, image: ImagePyramid, labels: LabeledImage, rng: Generator
    ) -> tuple[np.ndarray, Targets]:
        """Sample a view for the detection head: most of `image`, with one of its subjects in view.

        Returns:
            The view's pixels, and two arrays: "targets" from `create_detection_targets`, and the
            image's "fold", which is -1 for a negative image.
        """
        window = self._sample_full_image_window(image, labels, rng)
        boxes = [
            compute_bounding_box(window.to_grid(instance.outline)) for instance in labels.instances
        ]
        ignore_boxes = np.empty((0, 4)) if labels.ignore_boxes is None else labels.ignore_boxes
        ignore_corners = ignore_boxes.reshape(-1, 4)[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
        targets = create_detection_targets(
            np.reshape(boxes, (-1, 4)),
            compute_bounding_box(window.to_grid(ignore_corners)),
            window.grid,
            labels.has_unlabeled_instances,
        )
        fold = np.array(labels.fold if labels.instances else -1)
        pixels = apply_color_jitter(self._render_view(window, image, rng), rng)
        return pixels, {"targets": targets, "fold": fold}

    def sample_crop(
        self, image: ImagePyramid, instance: Instance, rng: Generator
    ) -> tuple[np.ndarray, Targets]:
        """Sample a view of `instance` for the pose head.

        Returns:
            The view's pixels, and two arrays. "keypoints", of shape (joint_count, 2), is in tokens,
            and NaN for a joint that is unlabeled or outside the view. "visibility", of shape
            (joint_count,), is 0 for those joints and for occluded ones, NaN for joints that the
            data set never annotates, and otherwise 1.
        """
        window, joints = self._sample_crop_window(instance, rng)
        grid_size = window.grid.size
        image_size = np.array([image.width, image.height])
        if rng.random() < _BACKGROUND_CROP_PROBABILITY:
            background_window = replace(window, center=rng.random(2) * image_size)
            if not _is_inside(background_window.to_grid(joints), grid_size).any():
                window = background_window
        pixels, keypoints = self._render_crop(window, image, joints, rng)
        keypoints[~_is_inside(keypoints, grid_size)] = np.nan
        is_visible = _is_inside(keypoints, grid_size) & _is_inside(joints, image_size)
        if is_visible.any() and rng.random() < _OCCLUSION_PROBABILITY:
            joint_index = rng.choice(np.flatnonzero(is_visible))
            is_visible &= ~_paint_occluder(pixels, window.grid, keypoints, joint_index, rng)
        visibility = is_visible.astype(np.float32)
        if instance.unannotated_mask is not None:
            visibility[instance.unannotated_mask] = np.nan
        targets = {"keypoints": keypoints.astype(np.float32), "visibility": visibility}
        return apply_color_jitter(pixels, rng), targets

    def sample_patches(
        self, image: ImagePyramid, instance: Instance, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample a patch for the refinement head around each labeled joint of `instance`.

        Returns:
            The patches with their margin, of shape (n, 44, 44, 3); the index of each patch's
            joint, of shape (n,); and the joint's position in its patch, of shape (n, 2).
        """
        window, joints = self._sample_crop_window(instance, rng, is_final=True)
        joint_indices = np.flatnonzero(_is_inside(joints, np.array([image.width, image.height])))
        size = REFINEMENT_PATCH_SIZE + 2 * REFINEMENT_PATCH_MARGIN
        subpixel_shifts = rng.uniform(-0.5, 0.5, (len(joint_indices), 2))
        centers = joints[joint_indices] - subpixel_shifts @ window.axes.T / PATCH_SIZE
        patches = apply_color_jitter(window.extract_patches(image, centers, size), rng)
        return patches, joint_indices, size / 2 + subpixel_shifts

    @property
    def _scale_error(self) -> float:
        """The standard deviation of a crop's size, in octaves."""
        return float(np.clip(0.1 + self.scale_std / 3, 0.13, 0.22))

    def _render_view(self, window: Window, image: ImagePyramid, rng: Generator) -> np.ndarray:
        """Return the backbone's input for `window`."""
        return window.extract_pixels(image)

    def _render_crop(
        self, window: Window, image: ImagePyramid, joints: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the backbone's input for `window`, and the image's `joints` in its tokens."""
        return self._render_view(window, image, rng), window.to_grid(joints)

    def _sample_rotation_and_flip(self, rng: Generator) -> tuple[float, bool]:
        """Return an angle in degrees, with small angles likelier unless all are allowed."""
        probability = self.full_rotation_probability
        if self.max_rotation >= FULL_ROTATION or (probability and rng.random() < probability):
            angle = FULL_ROTATION * rng.uniform(-1, 1)
        else:
            angle = self.max_rotation * rng.triangular(-1, 0, 1)
        is_flipped = self.mirror_indices is not None and rng.random() < 0.5
        return angle, is_flipped

    def _sample_full_image_window(
        self, image: ImagePyramid, labels: LabeledImage, rng: Generator
    ) -> Window:
        """Jitter the detection window, and shift it until a random subject's center is inside."""
        grid = self.geometry.full_image_grid
        fine_token_count = self.geometry.fine_token_count
        base_window = Window.cover_image(image.width, image.height, grid.token_count)
        max_octaves = np.clip(0.2 + self.scale_std, 0.3, 0.7)
        token_size = base_window.token_size * 2 ** (rng.uniform(-1, 1) * max_octaves)
        if fine_token_count and not labels.has_unlabeled_instances and rng.random() < 0.5:
            token_size *= (grid.token_count / fine_token_count) ** 0.5
        center = base_window.center * (1 + rng.uniform(-0.3, 0.3, 2))
        window = Window(grid, center, token_size, *self._sample_rotation_and_flip(rng))
        if not labels.instances:
            return window
        instance = labels.instances[rng.integers(len(labels.instances))]
        position = window.to_grid(compute_bounding_box(instance.outline).reshape(2, 2).mean(0))
        clamped_position = position.clip(0.1 * grid.size, 0.9 * grid.size)
        return replace(window, center=window.to_image(grid.size / 2 + position - clamped_position))

    def _sample_crop_window(
        self, instance: Instance, rng: Generator, is_final: bool = False
    ) -> tuple[Window, np.ndarray]:
        """Return a crop with the errors of inference, and the joints in that crop's order.

        With `is_final`, it is like the crop whose joints the refinement head corrects.
        """
        angle, is_flipped = self._sample_rotation_and_flip(rng)
        window = self.geometry.create_crop_window(instance.outline, angle, is_flipped)
        joints = instance.joints[self.mirror_indices] if is_flipped else instance.joints
        return self._jitter_window(window, self._scale_error, rng), joints

    @staticmethod
    def _jitter_window(window: Window, scale_error: float, rng: Generator) -> Window:
        """Scale `window` by a standard deviation of `scale_error` octaves, and shift it."""
        center = window.to_image(window.grid.size * (0.5 + rng.normal(0, scale_error / 4, 2)))
        token_size = window.token_size * 2 ** rng.normal(0, scale_error)
        return replace(window, center=center, token_size=token_size)


def create_detection_targets(
    boxes: np.ndarray,
    ignore_boxes: np.ndarray,
    grid: TokenGrid,
    has_unlabeled_instances: bool = False,
) -> np.ndarray:
    """Return the detection head's targets and loss weights for one view.

    Args:
        boxes: Shape (n, 4); the subjects' boxes, in tokens.
        ignore_boxes: Shape (m, 4); crowds and unlabeled subjects, which give no loss.
        grid: The view's size.
        has_unlabeled_instances: If true, tokens far from every subject give no loss either.

    Returns:
        Shape (rows, columns, 7). The channels are the center heatmap, the x and y offset to the
        center, the log width and log height, the heatmap's loss weight and the box's loss weight.
    """
    cell_centers = grid.compute_cell_centers()
    targets = np.zeros((grid.rows, grid.columns, 7), np.float32)
    heatmap = targets[..., 0]
    heatmap_weights = targets[..., 5]
    box_weights = targets[..., 6]
    heatmap_weights[:] = not has_unlabeled_instances
    for low, high in ignore_boxes.reshape(-1, 2, 2):
        heatmap_weights[((cell_centers > low - 0.5) & (cell_centers < high + 0.5)).all(-1)] = 0
    for low, high in boxes.reshape(-1, 2, 2):
        size = np.maximum(high - low, _MIN_BOX_ASPECT_RATIO * (high - low).max())
        offsets = (low + high) / 2 - cell_centers
        sigmas = np.maximum(_CENTER_SIGMA_FRACTION * size, _MIN_CENTER_SIGMA)
        gaussian = np.exp(-0.5 * ((offsets / sigmas) ** 2).sum(-1))
        gaussian /= max(gaussian.max(), 0.5)  # so that a center between tokens also peaks at 1
        is_assigned = gaussian > np.maximum(heatmap, 0.02)
        heatmap[is_assigned] = gaussian[is_assigned]
        heatmap_weights[is_assigned] = 1
        targets[is_assigned, 1:3] = offsets[is_assigned]
        targets[is_assigned, 3:5] = np.log(size)
        box_weights[is_assigned] = gaussian[is_assigned] / max(gaussian.sum(), 1)
    return targets


def _is_inside(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return whether each of the (n, 2) points lies between 0 and `size`; false for NaN."""
    return np.asarray(((points >= 0) & (points <= size)).all(-1))


def _paint_occluder(
    pixels: np.ndarray, grid: TokenGrid, keypoints: np.ndarray, joint_index: int, rng: Generator
) -> np.ndarray:
    """Paint a rectangle over one joint, in place, and return the mask of the joints it covers.

    The rectangle is either uniformly gray or a copy of the view's top left corner.
    """
    half_size = rng.uniform(1, 2.2, 2)  # tokens
    center = keypoints[joint_index] + half_size * rng.uniform(-0.4, 0.4, 2)
    corners = len(pixels) // grid.rows * np.array([center - half_size, center + half_size])
    (left, top), (right, bottom) = corners.clip(0, np.array(pixels.shape[1::-1])).astype(int)
    if rng.random() < 0.5:
        pixels[top:bottom, left:right] = pixels[: bottom - top, : right - left].copy()
    else:
        pixels[top:bottom, left:right] = rng.uniform(0, 255)
    return (np.abs(keypoints - center) < half_size - 0.2).all(1)
