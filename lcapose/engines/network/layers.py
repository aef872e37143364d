"""The layers of the heads, on arrays of shape (batch_size, rows, columns, channels).

Prediction runs them on NumPy arrays. Training runs the same methods on JAX arrays through a
subclass, so each head's architecture is written once.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lcapose.structures.storage import stored

Array = Any  # a NumPy or a JAX array
Weights = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Head:
    """A trained head.

    Attributes:
        weights: Its parameters, by layer name.
        losses: Shape (step_count,); the training loss at each optimizer step.
        is_large: Whether it has the larger of its two architectures.
    """

    weights: Weights = stored("weights")
    losses: np.ndarray = stored("losses")
    is_large: bool = stored("large", default=False)


class Layers:
    """Applies named layers, whose parameters it looks up in `weights`.

    Args:
        weights: The parameters, by layer name.
        rng: If given, a missing parameter is sampled and added to `weights`, so that one forward
            pass initializes a head.
    """

    array_module: Any = np

    def __init__(self, weights: dict[str, Array], rng: np.random.Generator | None = None) -> None:
        self.weights = weights
        self._rng = rng

    def get_weight(self, name: str, shape: tuple[int, ...], initial_std: float = 0) -> Array:
        """Return the parameter `name`. If it is initialized here, it is normally distributed."""
        if self._rng and name not in self.weights:
            self.weights[name] = self._rng.normal(0, initial_std, shape).astype(np.float32)
        return self.weights[name]

    def apply_relu(self, x: Array) -> Array:
        """Return the elementwise maximum of `x` and 0."""
        return self.array_module.maximum(x, 0)

    def apply_softmax(self, x: Array) -> Array:
        """Return the softmax of `x` over its last axis."""
        return compute_softmax(x)

    def apply_rms_norm(self, x: Array) -> Array:
        """Divide `x` by its root mean square over the channels."""
        return x / self.array_module.sqrt((x * x).mean(-1, keepdims=True) + 1e-3)

    def apply_linear(self, name: str, x: Array, channels: int, initial_gain: float = 1) -> Array:
        """Apply a 1x1 convolution to `channels` outputs; `initial_gain` scales initial weights."""
        input_channels = x.shape[-1]
        initial_std = initial_gain / math.sqrt(input_channels)
        kernel = self.get_weight(name, (input_channels, channels), initial_std)
        bias = self.get_weight(f"{name}.bias", (channels,))
        output = x.reshape(-1, input_channels) @ kernel + bias
        return output.reshape(*x.shape[:-1], channels)

    def apply_convolution(self, x: Array, kernel: Array, dilation: int) -> Array:
        """Apply a zero-padded 3x3 convolution.

        Args:
            x: The input.
            kernel: Shape (9 * channels, channels), with the nine taps in row-major order.
            dilation: The distance between neighboring taps.
        """
        rows, columns = x.shape[1:3]
        margin = (dilation, dilation)
        padded = np.pad(x, [(0, 0), margin, margin, (0, 0)])
        offsets = (0, dilation, 2 * dilation)
        taps = [
            padded[:, top : top + rows, left : left + columns]
            for top in offsets
            for left in offsets
        ]
        return (np.concatenate(taps, -1).reshape(-1, len(kernel)) @ kernel).reshape(x.shape)

    def apply_residual_convolution(self, name: str, x: Array, dilation: int = 1) -> Array:
        """Return `x` plus a 3x3 convolution of its ReLU."""
        channels = x.shape[-1]
        kernel = self.get_weight(name, (9 * channels, channels), 0.2 / math.sqrt(channels))
        bias = self.get_weight(f"{name}.bias", (channels,))
        return x + self.apply_convolution(self.apply_relu(x), kernel, dilation) + bias

    def apply_residual_mlp(self, name: str, x: Array) -> Array:
        """Return `x` plus a two-layer perceptron of each of its normalized cells."""
        channels = x.shape[-1]
        hidden = self.apply_relu(self.apply_linear(name, self.apply_rms_norm(x), 2 * channels))
        return x + self.apply_linear(f"{name}.out", hidden, channels, initial_gain=0.3)

    def apply_residual_attention(self, name: str, x: Array, head_count: int = 2) -> Array:
        """Return `x` plus multi-head self-attention over all of its cells."""
        channels = x.shape[-1]
        head_channels = channels // head_count
        projections = self.apply_linear(name, self.apply_rms_norm(x), 3 * channels)
        projections = projections.reshape(len(x), -1, 3, head_count, head_channels)
        query, key, value = projections.transpose(2, 0, 3, 1, 4)
        attention = self.apply_softmax(query / math.sqrt(head_channels) @ key.swapaxes(-1, -2))
        attended = (attention @ value).swapaxes(1, 2).reshape(x.shape)
        return x + self.apply_linear(f"{name}.out", attended, channels, initial_gain=0.3)


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of `logits` over the last axis."""
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def shuffle_pixels(x: Array) -> Array:
    """Rearrange (batch_size, rows, columns, 4 * n) into (batch_size, 2 * rows, 2 * columns, n)."""
    batch_size, rows, columns, _ = x.shape
    blocks = x.reshape(batch_size, rows, columns, 2, 2, -1).swapaxes(2, 3)
    return blocks.reshape(batch_size, 2 * rows, 2 * columns, -1)


def unshuffle_pixels(x: Array) -> Array:
    """Invert `shuffle_pixels`."""
    batch_size, rows, columns, _ = x.shape
    blocks = x.reshape(batch_size, rows // 2, 2, columns // 2, 2, -1).swapaxes(2, 3)
    return blocks.reshape(batch_size, rows // 2, columns // 2, -1)
