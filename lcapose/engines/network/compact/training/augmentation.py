"""Augmentation: random affine views are drawn on the host and rendered on the accelerator."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lcapose.engines.network.compact.architecture import PADDING_VALUE, Tensor, get_cell_centers
from lcapose.engines.network.compact.training.shards import STORED_SIZE, Annotations

_GRAYSCALE_PROBABILITY = 0.06
_OCCLUSION_PROBABILITY = 0.5


class Views(NamedTuple):
    """Affine maps from output pixels to stored pixels, with any leading shape.

    Attributes:
        image_indices: Shape (...,); the stored image of each view.
        origins: Shape (..., 2); the stored coordinates of the output's top left corner.
        axes: Shape (..., 2, 2); in its columns, the stored offsets of a pixel right and down.
    """

    image_indices: Tensor
    origins: Tensor
    axes: Tensor


def create_axes(scales: np.ndarray, angles: np.ndarray, is_flipped: np.ndarray) -> np.ndarray:
    """Return (..., 2, 2) similarity matrices. `angles` are in radians."""
    right = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    down = np.stack([-np.sin(angles), np.cos(angles)], axis=-1)
    right = np.where(is_flipped[..., None], -right, right)
    return np.stack([right, down], axis=-1) * scales[..., None, None]


def create_views(
    annotations: Annotations, image_indices: np.ndarray, origins: np.ndarray, axes: np.ndarray
) -> Views:
    """Convert `origins` and `axes` from the labels' coordinates to stored pixels."""
    to_stored = STORED_SIZE / annotations.image_sizes[image_indices]
    return Views(
        image_indices.astype(np.int32),
        (origins * to_stored).astype(np.float32),
        (axes * to_stored[..., None]).astype(np.float32),
    )


def get_origins(centers: np.ndarray, axes: np.ndarray, output_centers: np.ndarray) -> np.ndarray:
    """Return the origins of views that show the image's `centers` at `output_centers`."""
    return centers - (axes @ output_centers[..., None])[..., 0]


def project_points(points: np.ndarray, origins: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Map (..., point_count, 2) `points` from the labels' coordinates to output pixels."""
    return (points - origins[..., None, :]) @ np.linalg.inv(axes).swapaxes(-1, -2)


def sample_weighted(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` indices with probabilities in proportion to `weights`."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")


def render_views(images: Tensor, views: Views, *, width: int, height: int) -> Tensor:
    """Sample `images` bilinearly, with `PADDING_VALUE` outside them.

    Args:
        images: The array that `decode_images` gives.
        views: With the leading shape (batch, height, width), or one that broadcasts to it.
        width: The output's width.
        height: The output's height.

    Returns:
        Shape (batch, height, width, 3); float32 RGB from 0 to 255.
    """
    grid = get_cell_centers(height, width)
    x, y = (
        views.origins[..., axis]
        + views.axes[..., axis, 0] * grid[..., 0]
        + views.axes[..., axis, 1] * grid[..., 1]
        - 0.5
        for axis in range(2)
    )
    pixels = jnp.zeros(())
    for row in (jnp.floor(y), jnp.floor(y) + 1):
        for column in (jnp.floor(x), jnp.floor(x) + 1):
            clipped_row = row.clip(0, STORED_SIZE - 1)
            clipped_column = column.clip(0, STORED_SIZE - 1)
            words = images[views.image_indices, clipped_row.astype(int), clipped_column.astype(int)]
            rgb = (words[..., None] >> np.array([0, 8, 16], np.uint32)) & 255
            is_inside = (row == clipped_row) & (column == clipped_column)
            rgb = jnp.where(is_inside[..., None], rgb.astype(jnp.float32), PADDING_VALUE)
            weight = (1 - jnp.abs(y - row)) * (1 - jnp.abs(x - column))
            pixels = pixels + weight[..., None] * rgb
    return pixels


def render_crops(images: Tensor, views: Views, *, width: int, height: int) -> Tensor:
    """Call `render_views` with one view for each output image."""
    broadcast = Views(*(array[:, None, None] for array in views))
    return render_views(images, broadcast, width=width, height=height)


def jitter_colors(pixels: Tensor, key: Tensor, strength: float = 1) -> Tensor:
    """Randomize each image's saturation, gamma, exposure, white balance and black level."""
    noise_key, gray_key = jax.random.split(key)
    noise = strength * jax.random.uniform(noise_key, (7, len(pixels), 1, 1, 1), minval=-1)
    is_gray = jax.random.bernoulli(gray_key, _GRAYSCALE_PROBABILITY * strength, noise.shape[1:])
    luminance = pixels.mean(axis=-1, keepdims=True)
    saturation = jnp.where(is_gray, 0, 2 ** (0.6 * noise[0]))
    pixels = luminance + saturation * (pixels - luminance)
    pixels = 255 * (pixels.clip(1, 255) / 255) ** (2 ** (0.5 * noise[1]))
    white_balance = jnp.where(is_gray, 0, 0.12 * jnp.concatenate(noise[2:5], axis=-1))
    gains = 2 ** (0.45 * noise[5] - 0.1 * strength + white_balance)
    return (pixels * gains + 12 * noise[6]).clip(0, 255)


def occlude_rectangles(pixels: Tensor, key: Tensor) -> Tensor:
    """Cover a random rectangle of some images with the batch's previous image, upside down."""
    batch_size, height, width, _ = pixels.shape
    center_key, size_key, selection_key = jax.random.split(key, 3)
    centers = jax.random.uniform(center_key, (batch_size, 1, 1, 2))
    radii = jax.random.uniform(size_key, (batch_size, 1, 1, 2), minval=0.06, maxval=0.19)
    is_selected = jax.random.bernoulli(selection_key, _OCCLUSION_PROBABILITY, (batch_size, 1, 1))
    grid = get_cell_centers(height, width) / np.array([width, height], np.float32)
    is_covered = (jnp.abs(grid - centers) < radii).all(axis=-1) & is_selected
    return jnp.where(is_covered[..., None], jnp.roll(pixels, 1, axis=0)[:, ::-1], pixels)
