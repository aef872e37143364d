"""The optimizer and the training step, which all compact networks share."""

import math
from collections import defaultdict
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lcapose.engines.network.compact.architecture import Tensor
from lcapose.engines.network.compact.training.layers import (
    JaxLayers,
    Statistics,
    Weights,
    fold_batch_norm,
    get_compute_dtype,
    restore_batch_norm,
)
from lcapose.engines.network.compact.training.shards import Annotations

_WARMUP_STEP_COUNT = 200
_DECAY_FRACTION = 0.8  # of the training, at its end, over which the learning rate falls linearly
_WEAK_AUGMENTATION_FRACTION = 0.15  # of the training, at its end
_MIN_AUGMENTATION_STRENGTH = 0.2
_MAX_GRADIENT_NORM = 10
_WEIGHT_DECAY = 0.05
_STATISTICS_MOMENTUM = 0.98
_ADAM_LAYERS = ("heatmaps", "boxes", "position")
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # Jordan and others, "Muon", 2024
_NEWTON_SCHULZ_STEP_COUNT = 5


class Task(Protocol):
    """One network's batches and loss."""

    @property
    def constants(self) -> Any:
        """Arrays that the loss reads and that are not trained, such as a teacher's weights."""

    def sample_batch(
        self, annotations: Annotations, rng: np.random.Generator, strength: float
    ) -> Any:
        """Draw a batch's geometry and targets. `strength`, from 0 to 1, scales the augmentation."""

    def render_batch(self, images: Tensor, batch: Any, key: Tensor) -> Tensor:
        """Compute the batch's pixels on the device, from the array that `decode_images` gives."""

    def run_network(self, layers: JaxLayers, pixels: Tensor) -> Any:
        """Run the layers that inference uses."""

    def compute_losses(
        self, layers: JaxLayers, pixels: Tensor, batch: Any, constants: Any
    ) -> dict[str, Tensor]:
        """Return the named, weighted terms of the loss."""


def get_augmentation_strength(progress: float) -> float:
    """Return 1, falling at the end of the training. `progress` runs from 0 to 1."""
    strength = (1 - progress) / _WEAK_AUGMENTATION_FRACTION
    return min(max(strength, _MIN_AUGMENTATION_STRENGTH), 1)


class Trainer:
    """Holds a network's parameters and optimizer state, and takes one step at a time.

    Args:
        task: The network and its loss.
        initial_weights: Folded weights to continue from. Missing layers start at random, and
            layers that the network lacks are dropped.
        images: The decoded training images, on the device.
        batch: A batch of `task`, which initializes the batch normalization.
        learning_rate: The peak learning rate.
        seed: Seeds the initialization and the color augmentation.
    """

    def __init__(
        self,
        task: Task,
        initial_weights: Weights,
        images: Tensor,
        batch: Any,
        *,
        learning_rate: float,
        seed: int,
    ) -> None:
        self.task = task
        self.step_count = 0
        self._learning_rate = learning_rate
        self._key = jax.random.key(seed)
        self._optimizer = _create_optimizer()
        self._jitted_step = jax.jit(self._compute_step, donate_argnums=(0, 1, 2))

        def run_on_batch(layers: JaxLayers, images: Tensor, batch: Any) -> Any:
            return task.run_network(layers, task.render_batch(images, batch, self._key))

        def create_parameters(images: Tensor, batch: Any, constants: Any) -> None:
            layers = JaxLayers(weights, np.random.default_rng(seed))
            task.compute_losses(
                layers, task.render_batch(images, batch, self._key), batch, constants
            )

        weights: Weights = {}
        jax.eval_shape(create_parameters, images, batch, task.constants)
        for name in weights.keys() & initial_weights.keys():
            weights[name] = np.asarray(initial_weights[name], np.float32)
            weights.pop(f"{name}.gain", None)
        self._weights = jax.device_put(restore_batch_norm(weights, run_on_batch, images, batch))
        self._optimizer_state = jax.jit(self._optimizer.init)(self._weights)
        self._statistics: Statistics = {
            name.removesuffix(".gain"): (jnp.zeros(gain.shape), jnp.ones(gain.shape))
            for name, gain in self._weights.items()
            if name.endswith(".gain")
        }

    def step(self, images: Tensor, batch: Any, progress: float) -> dict[str, Tensor]:
        """Update the weights on `batch`, and return the loss terms without waiting for them.

        `progress`, from 0 to 1, is the completed fraction of the training.
        """
        self.step_count += 1
        warmup = min(self.step_count / _WARMUP_STEP_COUNT, 1)
        decay = min(max((1 - progress) / _DECAY_FRACTION, 0.002), 1)
        self._weights, self._optimizer_state, self._statistics, losses = self._jitted_step(
            self._weights,
            self._optimizer_state,
            self._statistics,
            np.float32(self._learning_rate * warmup * decay),
            np.int32(self.step_count),
            images,
            batch,
            self.task.constants,
        )
        return losses

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the current weights, with batch normalization folded in."""
        return fold_batch_norm(self._weights, self._statistics)

    def _compute_step(
        self,
        weights: Weights,
        optimizer_state: Any,
        statistics: Statistics,
        learning_rate: Tensor,
        step_count: Tensor,
        images: Tensor,
        batch: Any,
        constants: Any,
    ) -> tuple[Weights, Any, Statistics, dict[str, Tensor]]:
        pixels = self.task.render_batch(images, batch, jax.random.fold_in(self._key, step_count))

        def compute_total_loss(weights: Weights) -> tuple[Tensor, Any]:
            layers = JaxLayers(weights)
            losses = self.task.compute_losses(layers, pixels, batch, constants)
            return sum(losses.values()), (losses, layers.batch_statistics)

        gradients, (losses, batch_statistics) = jax.grad(compute_total_loss, has_aux=True)(weights)
        updates, optimizer_state = self._optimizer.update(gradients, optimizer_state, weights)
        weights = {name: weights[name] - learning_rate * updates[name] for name in weights}
        update_rate = jnp.maximum(1 / step_count, 1 - _STATISTICS_MOMENTUM)
        statistics = optax.incremental_update(batch_statistics, statistics, update_rate)
        return weights, optimizer_state, statistics, losses


def _create_optimizer() -> optax.GradientTransformation:
    """Combine Muon for the hidden matrices with Adam for the other parameters."""

    def label_parameters(weights: Weights) -> dict[str, str]:
        return {
            name: "muon" if weight.ndim > 1 and not name.startswith(_ADAM_LAYERS) else "adam"
            for name, weight in weights.items()
        }

    muon = optax.chain(
        optax.trace(decay=0.95, nesterov=True),
        optax.stateless(lambda updates, _: _orthogonalize_updates(updates)),
        optax.add_decayed_weights(_WEIGHT_DECAY),
    )
    return optax.chain(
        optax.clip_by_global_norm(_MAX_GRADIENT_NORM),
        optax.zero_nans(),
        optax.partition({"muon": muon, "adam": optax.scale_by_adam(b2=0.99)}, label_parameters),
    )


def _orthogonalize_updates(updates: Any) -> Any:
    """Replace each update by a nearby orthogonal matrix, scaled to the size of Adam's updates.

    Updates of equal shape are processed as one batch, which is why optax's Muon is not used.
    """
    leaves, tree = jax.tree.flatten(updates)
    indices_by_shape = defaultdict(list)
    for index, leaf in enumerate(leaves):
        indices_by_shape[leaf.shape].append(index)
    for shape, indices in indices_by_shape.items():
        matrices = jnp.stack([leaves[index].reshape(-1, shape[-1]) for index in indices])
        orthogonal = 0.2 * math.sqrt(max(matrices.shape[1:])) * _run_newton_schulz(matrices)
        for index, matrix in zip(indices, orthogonal, strict=True):
            leaves[index] = matrix.reshape(shape)
    return jax.tree.unflatten(tree, leaves)


def _run_newton_schulz(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices`, of shape (count, rows, columns), close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _run_newton_schulz(matrices.mT).mT
    norms = jnp.linalg.norm(matrices, axis=(1, 2), keepdims=True)
    matrices = (matrices / (norms + 1e-12)).astype(get_compute_dtype())
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = matrices @ matrices.mT
        matrices = linear * matrices + (cubic * gram + quintic * gram @ gram) @ matrices
    return matrices.astype(jnp.float32)
