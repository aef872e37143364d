"""Random changes to the pixels of a training view, which are uint8 RGB."""

import cv2
import numpy as np
from numpy.random import Generator

from lcapose.structures.geometry import compute_extent, compute_norm

_GRAYSCALE_PROBABILITY = 0.05

# The deformation is a sum of Gaussian bumps: one at each joint, and some wide ones.
_JOINT_BUMP_RADIUS = 0.6  # of the distance to the nearest other joint
_MAX_JOINT_BUMP_RADIUS = 0.15  # of the subject's size
_JOINT_BUMP_SHIFT = 0.45  # of the radius; a standard deviation
_WIDE_BUMP_COUNT = 4
_WIDE_BUMP_RADIUS = 0.25  # of the subject's size
_WIDE_BUMP_SHIFT = 0.15
_INVERSION_ITERATIONS = 12

_MASK_MARGIN = 0.06  # of the subject's size, around the convex hull of its joints


def apply_color_jitter(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Return `pixels` with a random gamma, gain, tint and offset; rarely in grayscale."""
    gamma = 2 ** rng.uniform(-0.4, 0.4)
    channel_gains = 2 ** (rng.uniform(-0.3, 0.2) + rng.normal(0, 0.04, 3))
    offset = rng.uniform(-10, 10)
    levels = 255 * np.linspace(0, 1, 256)[:, None] ** gamma
    lookup_table = (levels * channel_gains + offset).clip(0, 255).astype(np.uint8)
    jittered = pixels.copy()
    if pixels.size:
        jittered = cv2.LUT(pixels.reshape(1, -1, 3), lookup_table[None]).reshape(pixels.shape)
    if rng.random() < _GRAYSCALE_PROBABILITY:
        jittered[:] = jittered.mean(-1, keepdims=True)
    return jittered


def deform_view(
    pixels: np.ndarray, joints: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Warp a view smoothly, so that isolated joints such as leg tips move on their own.

    Args:
        pixels: Shape (height, width, 3).
        joints: Shape (joint_count, 2), in pixels; NaN for an unlabeled joint.
        rng: The source of the warp.

    Returns:
        The warped pixels and joints.
    """
    height, width = pixels.shape[:2]
    labeled = joints[~np.isnan(joints[:, 0])]
    size = max(float(compute_extent(labeled)), 1)
    distances = compute_norm(labeled[:, None] - labeled) + size * np.eye(len(labeled))
    joint_radii = (_JOINT_BUMP_RADIUS * distances.min(1)).clip(1, 1 + _MAX_JOINT_BUMP_RADIUS * size)
    centers = np.vstack([labeled, rng.random((_WIDE_BUMP_COUNT, 2)) * (width, height)])
    radii = np.r_[joint_radii, np.full(_WIDE_BUMP_COUNT, _WIDE_BUMP_RADIUS * size)][:, None]
    deviations = np.repeat([_JOINT_BUMP_SHIFT, _WIDE_BUMP_SHIFT], [len(labeled), _WIDE_BUMP_COUNT])
    shifts = radii * rng.normal(0, deviations[:, None], centers.shape).clip(-0.7, 0.7)

    def compute_profiles(positions: np.ndarray, axis: int) -> np.ndarray:
        """Return each bump's factor at `positions` along `axis`: (bump_count, position_count)."""
        return np.exp(-0.5 * np.minimum(((positions - centers[:, [axis]]) / radii) ** 2, 40))

    along_x = compute_profiles(np.arange(width) + 0.5, axis=0).astype(np.float32)
    along_y = compute_profiles(np.arange(height) + 0.5, axis=1).astype(np.float32)
    shift_x, shift_y = shifts.T.astype(np.float32)
    source_x = (along_y.T * shift_x) @ along_x + np.arange(width, dtype=np.float32)
    source_y = (along_y.T * shift_y) @ along_x + np.arange(height, dtype=np.float32)[:, None]
    warped = cv2.remap(
        pixels, source_x, source_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    moved = joints
    for _ in range(_INVERSION_ITERATIONS):  # solves moved + shift(moved) = joints
        weights = compute_profiles(moved[:, 0], axis=0) * compute_profiles(moved[:, 1], axis=1)
        moved = moved + 0.7 * (joints - weights.T @ shifts - moved)
    return warped, moved


def paste_neighbor(
    pixels: np.ndarray, joints: np.ndarray, other_pixels: np.ndarray, other_joints: np.ndarray
) -> np.ndarray:
    """Return `pixels` with the subject of a view of the same shape pasted behind its own.

    Both subjects are cut out around their joints, of shape (joint_count, 2), in pixels.
    """
    shape = pixels.shape[:2]
    opacity = _create_subject_mask(other_joints, shape) * (1 - _create_subject_mask(joints, shape))
    return cv2.blendLinear(other_pixels, pixels, opacity, 1 - opacity)


def _create_subject_mask(joints: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a float32 mask with soft edges that is 1 around the labeled `joints`."""
    points = joints[~np.isnan(joints[:, 0])]
    margin = 1 + round(_MASK_MARGIN * float(compute_extent(points)))
    mask = np.zeros(shape, np.uint8)
    hull = cv2.convexHull(points.astype(np.int32))
    cv2.fillConvexPoly(mask, hull, color=255)
    cv2.polylines(mask, [hull], isClosed=True, color=255, thickness=3 * margin)
    return cv2.blur(mask, (margin, margin)).astype(np.float32) / 255


def reduce_resolution(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Return `pixels` blurred as by a camera with `factor` times fewer pixels along each side."""
    if factor <= 1:
        return pixels
    return cv2.GaussianBlur(pixels, (0, 0), 0.45 * np.sqrt(factor**2 - 1))
