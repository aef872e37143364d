"""The JAX backend of the compact networks, with batch normalization and range calibration."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import Tensor

Weights = dict[str, Any]  # NumPy or JAX arrays, by layer name
Statistics = dict[str, tuple[Tensor, Tensor]]

_EPSILON = 1e-5
_RESTORED_KERNEL_RMS = 0.08  # typical of a trained kernel; it sets the effective learning rate
_RANGE_QUANTILE = 0.9  # of the images' extreme activations


def get_compute_dtype() -> Any:
    """Return bfloat16 on an accelerator, and float32 on a CPU."""
    return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16


def split_patches(pixels: Tensor, size: int) -> Tensor:
    """Rearrange (batch, height, width, 3) to (batch, rows, columns, size * size * 3)."""
    batch_size, height, width, _ = pixels.shape
    patches = pixels.reshape(batch_size, height // size, size, width // size, size * 3)
    return patches.swapaxes(2, 3).reshape(batch_size, height // size, width // size, -1)


class JaxLayers:
    """Computes the operations of `architecture.Layers`.

    A convolution is batch-normalized if `weights` holds its `NAME.gain`.

    Args:
        weights: The parameters, by layer name.
        rng: If given, missing parameters are initialized at random and added to `weights`.

    Attributes:
        batch_statistics: The mean and variance of each batch-normalized convolution.
        activations: The output of each layer that inference quantizes.
    """

    def __init__(self, weights: Weights, rng: np.random.Generator | None = None) -> None:
        self.weights = weights
        self.batch_statistics: Statistics = {}
        self.activations: dict[str, Tensor] = {}
        self._rng = rng
        self._dtype = get_compute_dtype()

    def _get_weight(
        self, name: str, shape: tuple[int, ...], *, mean: float = 0, deviation: float = 0
    ) -> Tensor:
        if self._rng is not None and name not in self.weights:
            self.weights[name] = self._rng.normal(mean, deviation, shape).astype(np.float32)
        return self.weights[name]

    def _record(self, name: str, features: Tensor) -> Tensor:
        self.activations[name] = features
        return features

    def embed_patches(self, name: str, pixels: Tensor, channels: int) -> Tensor:
        normalized = (pixels - float(architecture.PADDING_VALUE)) * architecture.PIXEL_SCALE
        patches = split_patches(normalized.astype(self._dtype), architecture.PATCH_SIZE)
        return self.conv(name, patches, channels, size=1)

    def conv(
        self,
        name: str,
        features: Tensor,
        channels: int,
        *,
        size: int = 3,
        stride: int = 1,
        relu: bool = True,
        gain: float = 1.0,
    ) -> Tensor:
        shape = (size, size, features.shape[-1], channels)
        if name not in self.weights:
            self._get_weight(f"{name}.gain", (channels,), mean=gain)
        kernel = self._get_weight(name, shape, deviation=math.prod(shape[:3]) ** -0.5)
        output = jax.lax.conv_general_dilated(
            features,
            kernel.astype(self._dtype),
            window_strides=(stride, stride),
            padding=[(size // 2, size // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        output = self._normalize(name, output, self._get_weight(f"{name}.bias", (channels,)))
        return self._record(name, jax.nn.relu(output) if relu else output)

    def _normalize(self, name: str, output: Tensor, bias: Tensor) -> Tensor:
        """Add `bias` to a convolution's `output`, after batch normalization if it has any."""
        output = output.astype(jnp.float32)
        if f"{name}.gain" in self.weights:
            mean = output.mean(axis=(0, 1, 2))
            variance = jnp.maximum(jnp.square(output).mean(axis=(0, 1, 2)) - mean**2, 0)
            self.batch_statistics[name] = (mean, variance)
            scale = self.weights[f"{name}.gain"] * jax.lax.rsqrt(variance + _EPSILON)
            output = output * scale
            bias = bias - mean * scale
        return (output + bias).astype(self._dtype)

    def add_relu(self, name: str, first: Tensor, second: Tensor) -> Tensor:
        return self._record(name, jax.nn.relu(first + second))

    def upsample(self, features: Tensor, *, like: Tensor) -> Tensor:
        return architecture.pixel_shuffle(features)

    def to_tokens(self, name: str, features: Tensor) -> Tensor:
        batch_size, rows, columns, channels = features.shape
        positions = jnp.asarray(architecture.encode_positions(rows, columns), self._dtype)
        return features.reshape(batch_size, -1, channels) + self.linear(name, positions, channels)

    def from_tokens(self, name: str, tokens: Tensor, *, like: Tensor) -> Tensor:
        return self._record(name, tokens.reshape(like.shape))

    def linear(self, name: str, features: Tensor, channels: int, *, gain: float = 1.0) -> Tensor:
        input_channels = features.shape[-1]
        deviation = gain / math.sqrt(input_channels)
        kernel = self._get_weight(name, (input_channels, channels), deviation=deviation)
        bias = self._get_weight(f"{name}.bias", (channels,))
        return features @ kernel.astype(self._dtype) + bias.astype(self._dtype)

    def layer_norm(self, tokens: Tensor) -> Tensor:
        standardized = jax.nn.standardize(tokens.astype(jnp.float32), axis=-1, epsilon=_EPSILON)
        return standardized.astype(self._dtype)

    def attend(self, projections: Tensor) -> Tensor:
        batch_size, token_count, _ = projections.shape
        shape = (batch_size, token_count, architecture.ATTENTION_HEAD_COUNT, -1)
        query, key, value = (part.reshape(shape) for part in jnp.split(projections, 3, axis=-1))
        return jax.nn.dot_product_attention(query, key, value).reshape(*shape[:2], -1)

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second

    def relu(self, tokens: Tensor) -> Tensor:
        return jax.nn.relu(tokens)


def fold_batch_norm(weights: Weights, statistics: Statistics) -> dict[str, np.ndarray]:
    """Return `weights` with each batch normalization merged into its kernel and bias."""
    folded = {name: np.asarray(weight) for name, weight in weights.items()}
    for name, (mean, variance) in jax.device_get(statistics).items():
        scale = folded.pop(f"{name}.gain") / np.sqrt(variance + _EPSILON)
        folded[name] = folded[name] * scale
        folded[f"{name}.bias"] = folded[f"{name}.bias"] - mean * scale
    return folded


class _BatchNormRestorer(JaxLayers):
    """Runs folded convolutions, and collects equivalent batch-normalized parameters."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.restored: Weights = {}

    def _normalize(self, name: str, output: Tensor, bias: Tensor) -> Tensor:
        if f"{name}.gain" not in self.weights:
            kernel = self.weights[name]
            kernel_rms = jnp.sqrt(jnp.square(kernel).mean(axis=(0, 1, 2)) + 1e-12)
            values = output.astype(jnp.float32)
            self.restored[name] = kernel * _RESTORED_KERNEL_RMS / kernel_rms
            self.restored[f"{name}.gain"] = values.std(axis=(0, 1, 2))
            self.restored[f"{name}.bias"] = values.mean(axis=(0, 1, 2)) + bias
        return super()._normalize(name, output, bias)


def restore_batch_norm(weights: Weights, run_network: Callable[..., Any], *inputs: Any) -> Weights:
    """Invert `fold_batch_norm`, so that the training of exported weights can continue.

    Args:
        weights: Parameters, of which any convolutions may be folded.
        run_network: Called with a backend and `inputs`, it runs the network on a typical batch.
        inputs: Arrays for `run_network`.

    Returns:
        Batch-normalized parameters that give the same output on that batch.
    """

    @jax.jit
    def collect_parameters(weights: Weights, *inputs: Any) -> Weights:
        layers = _BatchNormRestorer(weights)
        run_network(layers, *inputs)
        return layers.restored

    return weights | collect_parameters(weights, *inputs)


def measure_activation_ranges(
    weights: Weights, run_network: Callable[[JaxLayers, Tensor], Any], pixels: Tensor
) -> dict[str, tuple[float, float]]:
    """Measure the minimum and maximum that quantization gives each layer's output.

    Args:
        weights: Folded parameters.
        run_network: Runs the network on a batch of pixels.
        pixels: Shape (image_count, height, width, 3); typical inputs.
    """

    def measure_image(weights: Weights, image: Tensor) -> dict[str, Tensor]:
        layers = JaxLayers(weights)
        run_network(layers, image[None])
        return {
            name: jnp.stack([-values.min(), values.max()]).astype(jnp.float32)
            for name, values in layers.activations.items()
        }

    extremes = jax.jit(lambda w, images: jax.lax.map(lambda i: measure_image(w, i), images))
    ranges = {}
    for name, magnitudes in extremes(weights, pixels).items():
        negative, positive = np.quantile(magnitudes, _RANGE_QUANTILE, axis=0)
        ranges[name] = (-max(float(negative), 0), max(float(positive), 1e-6))
    return ranges
