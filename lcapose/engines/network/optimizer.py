"""Gradient descent on a head's weights, with JAX. Prediction never imports this module."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lcapose.engines.network.layers import Array, Layers, Weights
from lcapose.errors import InputError

_WEIGHT_DECAY = 0.05
_WARMUP_FRACTION = 0.05  # of the steps


class JaxLayers(Layers):
    """The heads' layers on JAX arrays, which makes them differentiable."""

    array_module = jnp

    def apply_convolution(self, x: Array, kernel: Array, dilation: int) -> Array:
        """See `Layers.apply_convolution`."""
        return jax.lax.conv_general_dilated(
            x,
            kernel.reshape(3, 3, -1, kernel.shape[1]),
            window_strides=(1, 1),
            padding="SAME",
            rhs_dilation=(dilation, dilation),
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )

    def apply_softmax(self, x: Array) -> Array:
        """See `Layers.apply_softmax`."""
        return jax.nn.softmax(x)


class Optimizer:
    """Muon for the matrices and Adam for all other parameters.

    Args:
        compute_loss: The function to minimize, called as `compute_loss(layers, *batch)`.
    """

    def __init__(self, compute_loss: Callable[..., Array]) -> None:
        # Its learning rate is 1, and `run_step` scales the updates, so one compilation serves
        # every schedule.
        muon = optax.contrib.muon(
            learning_rate=1, beta=0.9, weight_decay=_WEIGHT_DECAY, consistent_rms=0.2, adam_b2=0.99
        )

        def compute_batch_loss(weights: Any, batch: tuple) -> Array:
            return compute_loss(JaxLayers(weights), *batch)

        def run_step(
            weights: Any, state: Any, batch: tuple, learning_rate: Array
        ) -> tuple[Any, Any, Array]:
            loss, gradients = jax.value_and_grad(compute_batch_loss)(weights, batch)
            updates, state = muon.update(gradients, state, weights)
            weights = jax.tree.map(
                lambda weight, update: weight + learning_rate * update, weights, updates
            )
            return weights, state, loss

        self._initialize_state = jax.jit(muon.init)
        self._run_step = jax.jit(run_step)

    def run_cycle(
        self,
        weights: Weights,
        batches: Iterator[tuple],
        *,
        step_count: int,
        peak_learning_rate: float,
    ) -> tuple[Weights, np.ndarray]:
        """Train with a linear warmup and a cosine decay, from a fresh optimizer state.

        Args:
            weights: The initial parameters.
            batches: The training batches, of which `step_count` are consumed.
            step_count: The number of optimizer steps.
            peak_learning_rate: The learning rate at the end of the warmup.

        Returns:
            The trained parameters, and the loss at each step, of shape (step_count,).

        Raises:
            InputError: If a loss is not finite.
        """
        progress = (np.arange(step_count, dtype=np.float32) + 0.5) / step_count
        schedule = np.minimum(progress / _WARMUP_FRACTION, (1 + np.cos(np.pi * progress)) / 2)
        learning_rates = peak_learning_rate * schedule
        state = self._initialize_state(weights)
        losses = np.empty(step_count, np.float32)
        for step_index, batch in zip(range(step_count), islice(batches, step_count), strict=True):
            weights, state, loss = self._run_step(weights, state, batch, learning_rates[step_index])
            losses[step_index] = float(loss)
        if not np.isfinite(losses).all():
            step_index = int(np.isfinite(losses).argmin())
            raise InputError(
                f"training diverged: the loss is {losses[step_index]} at step {step_index + 1} of "
                f"{step_count}; check the labels, or try another `seed`"
            )
        return {name: np.asarray(weight) for name, weight in weights.items()}, losses
