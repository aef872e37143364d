"""Train one compact network from its task to quantized weights."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from lcapose.engines.network.compact.architecture import Tensor
from lcapose.engines.network.compact.training.layers import Weights, measure_activation_ranges
from lcapose.engines.network.compact.training.shards import Annotations, Shard, decode_images
from lcapose.engines.network.compact.training.trainer import (
    Task,
    Trainer,
    get_augmentation_strength,
)
from lcapose.engines.network.compact.weights import QuantizedWeights
from lcapose.runtime.seeding import create_rng

_PREFETCHED_BATCH_COUNT = 4
_LOG_LINE_COUNT = 50
_CALIBRATION_IMAGE_COUNT = 128
_MAX_CALIBRATION_BATCH_COUNT = 16

logger = logging.getLogger(__name__)


def train_network(
    task: Task,
    shard: Shard,
    initial_weights: Weights,
    *,
    step_count: int,
    learning_rate: float,
    seed: int,
    track_progress: Callable[[Iterable[int], int], Iterable[int]] = lambda steps, _: steps,
) -> QuantizedWeights:
    """Train on JAX's default device, which holds all images: 256 kB for each.

    Args:
        task: The network and its loss.
        shard: The whole training set.
        initial_weights: Folded weights to continue from; may be empty.
        step_count: The number of optimizer steps.
        learning_rate: The peak learning rate.
        seed: Seeds the initialization and the augmentation.
        track_progress: Wraps the step indices, given with their count.

    Returns:
        The quantized weights for inference.
    """
    images = jax.device_put(decode_images(shard))

    def sample_batch(step_index: int) -> Any:
        strength = get_augmentation_strength(step_index / step_count)
        return task.sample_batch(shard.annotations, create_rng(seed, step_index), strength)

    trainer = Trainer(
        task, initial_weights, images, sample_batch(0), learning_rate=learning_rate, seed=seed
    )
    with ThreadPoolExecutor(_PREFETCHED_BATCH_COUNT) as executor:
        batches = deque(executor.submit(sample_batch, i) for i in range(_PREFETCHED_BATCH_COUNT))
        for step_index in track_progress(range(step_count), step_count):
            batches.append(executor.submit(sample_batch, step_index + _PREFETCHED_BATCH_COUNT))
            losses = trainer.step(images, batches.popleft().result(), step_index / step_count)
            if step_index % max(step_count // _LOG_LINE_COUNT, 1) == 0:
                terms = ", ".join(f"{name} {float(loss):.3f}" for name, loss in losses.items())
                logger.info("step %d on %s: %s", step_index, jax.default_backend(), terms)
    weights = trainer.export_weights()
    return quantize_network(task, weights, images, shard.annotations, seed=seed)


def quantize_network(
    task: Task, weights: Weights, images: Tensor, annotations: Annotations, *, seed: int
) -> QuantizedWeights:
    """Quantize folded `weights`, with activation ranges from weakly augmented training images."""
    rng = create_rng(seed, "calibration")
    render_batch = jax.jit(task.render_batch)
    pixels: list[np.ndarray] = []
    for key in jax.random.split(jax.random.key(seed), _MAX_CALIBRATION_BATCH_COUNT):
        if len(pixels) < _CALIBRATION_IMAGE_COUNT:
            batch = task.sample_batch(annotations, rng, strength=0)
            pixels.extend(np.asarray(render_batch(images, batch, key)))
    calibration_pixels = np.array(pixels[:_CALIBRATION_IMAGE_COUNT])
    ranges = measure_activation_ranges(weights, task.run_network, calibration_pixels)
    return QuantizedWeights.quantize(weights, ranges)
