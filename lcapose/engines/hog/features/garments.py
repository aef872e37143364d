"""Descriptors of sleeves, necklines and patterns that do not depend on the garment's color.

Each value saturates at 0 and at 1, so that garments of one class map to one point and K-Means
separates the classes rather than the variation within them.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy import float32 as f32

from lcapose.engines.hog.features.crop import (
    SKIN_CHANNEL,
    OrientedBoxes,
    PersonCrop,
    quantize_to_bytes,
    remap,
)
from lcapose.runtime.jit import kernel, reduction_helper

_GradientFilter = Callable[[np.ndarray, np.ndarray], np.ndarray]
_NECKLINE_PIXELS_PER_CELL = 8
_PATTERN_PIXELS_PER_CELL = 16
_MAX_EDGE_STRENGTH = 96  # of the Sobel filter, which gives 8 for one gray level per pixel


def describe_bare_skin(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Measure whether each third of a box has the color of the face rather than of the torso.

    Returns:
        Shape (box_count, 3), uint8; the thirds in order from the box's start.
    """

    def sample_boxes(source: np.ndarray) -> np.ndarray:
        return crop.sample_patches(source, boxes, along=(0.15, 0.75), across=0.4, rows=9, columns=4)

    skin_similarity = sample_boxes(crop.color_similarity)[..., SKIN_CHANNEL] / f32(255)
    torso = crop.get_stick_boxes(crop.stick_ends[:, None], [0])
    torso_colors = crop.sample_patches(
        crop.color_features, torso, along=(0.3, 0.9), across=0.9, rows=8, columns=6
    ).reshape(-1, 3)
    colors = sample_boxes(crop.color_features).reshape(-1, 3)
    torso_similarity = np.empty(skin_similarity.shape, f32)
    _estimate_densities(colors, torso_colors.T.copy(), torso_similarity.reshape(-1))
    skin_probability = skin_similarity / (skin_similarity + 2 * torso_similarity + f32(0.15))
    mean_by_third = skin_probability.reshape(3, 3, -1, 4).mean((1, 3)).T
    return quantize_to_bytes(_apply_ramp(mean_by_third, low=0.35, high=0.6))


@reduction_helper
def _estimate_density(color: np.ndarray, samples: np.ndarray) -> np.float32:
    """Return the mean similarity of `color` to `samples`, of shape (3, sample_count)."""
    total = f32(0)
    for i in range(samples.shape[1]):
        squared_distance = (samples[0, i] - color[0]) ** 2 + (samples[1, i] - color[1]) ** 2
        squared_distance += (samples[2, i] - color[2]) ** 2
        total += (
            max(f32(1) - squared_distance / f32(4), f32(0)) ** 4
        )  # about exp(-squared_distance)
    return total / f32(samples.shape[1])


@kernel
def _estimate_densities(colors: np.ndarray, samples: np.ndarray, output: np.ndarray) -> None:
    """Write `_estimate_density` of each of `colors`, of shape (color_count, 3)."""
    for i in range(len(colors)):
        output[i] = _estimate_density(colors[i], samples)


def describe_neckline(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Describe the neckline at the start of each torso box.

    Returns:
        Shape (box_count, 3), uint8: whether the edges form a V, whether skin shows far down, and
        whether it shows far to the sides.
    """
    points = boxes.create_sampling_grid(along=(0, 0.4), across=0.6, rows=4, columns=4)
    xx, yy, xy = _sample_gradient_map(
        crop, points, _compute_structure_tensor, _NECKLINE_PIXELS_PER_CELL, columns=4
    )
    v_response = xx - yy + 2 * xy * (-1, -1, 1, 1)
    v_score = v_response.mean((1, 2)) / ((xx + yy).mean((1, 2)) + 0.4)
    similarity = crop.sample_patches(
        crop.color_similarity, boxes, along=(0.05, 0.36), across=0.75, rows=4, columns=6
    )
    skin = similarity[..., SKIN_CHANNEL] / f32(255)
    is_deep = _apply_ramp(skin[2:, :, 2:4].mean((0, 2)), low=0.38, high=0.58)
    is_wide = _apply_ramp(skin[:2][..., [0, 1, 4, 5]].mean((0, 2)), low=0.38, high=0.58)
    is_v = (1 - np.maximum(is_deep, is_wide)) * _apply_ramp(v_score, low=0, high=0.25)
    return quantize_to_bytes(np.stack([is_v, is_deep, is_wide], 1))


def describe_pattern(crop: PersonCrop, boxes: OrientedBoxes) -> np.ndarray:
    """Describe the fabric's pattern in each box.

    Edge strengths are clipped, so that many weak edges outweigh a lapel's few strong ones. Folds
    and lapels are vertical, so only horizontal edges indicate a pattern over the whole box.

    Returns:
        Shape (box_count, 4), uint8: whether the box is patterned everywhere, in one region, with
        horizontal stripes, and with vertical stripes.
    """
    points = boxes.create_sampling_grid(along=(0.2, 0.8), across=1.1, rows=5, columns=5)
    density = _sample_gradient_map(
        crop, points, _compute_edge_density, _PATTERN_PIXELS_PER_CELL, columns=5
    )
    # Order statistics of the 25 samples: index 12 is the median.
    dx, dy = np.sort(density.reshape(2, -1, 25)) / 8
    is_global = _apply_ramp(dy[:, 12], low=4.5, high=5.5)
    is_local = 0.3 * _apply_ramp(np.minimum(dy, dx)[:, 22], low=9.5, high=11)
    log_ratio = np.log((dy[:, 12] + 1) / (dx[:, 12] + 1))
    is_horizontal = 0.7 * is_global * _apply_ramp(log_ratio, low=0.2, high=0.5)
    is_vertical = 0.7 * _apply_ramp(dx[:, 8], low=5, high=7)
    is_vertical = is_vertical * _apply_ramp(-log_ratio, low=0.3, high=0.6)
    return quantize_to_bytes(np.stack([is_global, is_local, is_horizontal, is_vertical], 1))


def _apply_ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1 linearly, and clip to that range."""
    return np.minimum(np.maximum((values - low) / (high - low), 0), 1)


def _sample_gradient_map(
    crop: PersonCrop,
    points: np.ndarray,
    gradient_filter: _GradientFilter,
    pixels_per_cell: int,
    columns: int,
) -> np.ndarray:
    """Sample `gradient_filter(dx, dy)` of the gray image at a sampling grid's `points`.

    The filtered map is cached, since the final pose usually lies among the candidates.

    Returns:
        Shape (channel_count, box_count, rows, columns), float32.
    """
    pixel_size = crop.cell_size / pixels_per_cell
    flat_points = points.reshape(2, -1)
    low = flat_points.min(1) - 0.5 * crop.cell_size
    high = flat_points.max(1) + 0.5 * crop.cell_size
    map_low, map_high, gradient_map = crop.gradient_map_cache.get(
        gradient_filter, (high, low, None)
    )
    if (low < map_low).any() or (high > map_high).any():
        map_low = low - 0.3 * crop.cell_size
        map_high = high + 0.3 * crop.cell_size
        to_image = np.array([[pixel_size, 0, map_low[0]], [0, pixel_size, map_low[1]]])
        width, height = ((map_high - map_low) / pixel_size).astype(int).tolist()
        gray = cv2.cvtColor(crop.image.warp_affine(to_image, width, height), cv2.COLOR_RGB2GRAY)
        gradient_map = gradient_filter(*cv2.spatialGradient(gray))
        crop.gradient_map_cache[gradient_filter] = map_low, map_high, gradient_map
    x, y = ((points + 0.5 - map_low[:, None, None]) / pixel_size - 0.5).astype(f32)
    samples = remap(gradient_map, x, y, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT)
    samples = samples.reshape(len(samples), -1, columns, samples.shape[2])
    return samples.transpose(3, 1, 0, 2).astype(f32)


def _compute_structure_tensor(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Return the local means of dx², dy² and dx·dy, attenuated where the gradient is strong."""
    dx = dx.astype(f32)
    dy = dy.astype(f32)
    scale = 1 / (cv2.magnitude(dx, dy) + 24)
    return cv2.blur(cv2.merge([dx * dx * scale, dy * dy * scale, dx * dy * scale]), (6, 6))


def _compute_edge_density(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Return the means of the clipped |dx| and |dy| over one cell."""
    clipped = np.minimum(cv2.convertScaleAbs(cv2.merge([dx, dy])), _MAX_EDGE_STRENGTH)
    return cv2.blur(clipped, (_PATTERN_PIXELS_PER_CELL, _PATTERN_PIXELS_PER_CELL))
