"""Train the heads: their batches, token-level augmentation and schedules."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from lcapose.engines.network import heads, losses
from lcapose.engines.network.augmentation import REFINEMENT_PATCH_MARGIN
from lcapose.engines.network.heads import REFINEMENT_PATCH_SIZE
from lcapose.engines.network.layers import Array, Head, Layers, Weights
from lcapose.engines.network.optimizer import Optimizer
from lcapose.engines.network.token_cache import TokenCache

# Called with the batches and their number; it yields them again while reporting progress.
ProgressTracker = Callable[[Iterable[tuple], int], Iterator[tuple]]

_POSE_BATCH_SIZE = 8
_DETECTION_BATCH_TOKENS = 1024
_REFINEMENT_BATCH_SIZE = 32

# Step counts, relative to `TrainingPlan.get_base_step_count`.
_HOLDOUT_STEP_RATIO = 0.6
_FINETUNE_STEP_RATIO = 0.25
_REFINEMENT_STEP_RATIO = 1.5

_LEARNING_RATE = 0.005
_REFINEMENT_LEARNING_RATE = 0.01
_MAX_STEPS_AT_FULL_RATE = 1600
_CHANNEL_DROPOUT = 0.15
_STATISTICS_VIEW_COUNT = 100  # views from which the tokens' mean and deviation are estimated


class _TokenStandardizer:
    """Per-channel statistics. Heads train on standardized tokens, but are stored for raw ones."""

    def __init__(self, cache: TokenCache) -> None:
        stride = 1 + len(cache) // _STATISTICS_VIEW_COUNT
        tokens = cache.read_batch("tokens", range(0, len(cache), stride))
        self.example_batch = tokens[:1].astype(np.float32)
        self.mean = tokens.mean((0, 1, 2), np.float32)
        variance = ((tokens - self.mean) ** 2).mean((0, 1, 2), np.float64)
        self.std = np.sqrt(variance).astype(np.float32) + 1e-2

    def sample_scales(self, batch_size: int, rng: Generator) -> np.ndarray:
        """Return 1 / std with channel dropout, of shape (batch_size, 1, 1, channels)."""
        is_kept = rng.random((batch_size, 1, 1, len(self.mean))) > _CHANNEL_DROPOUT
        return is_kept / (self.std * np.float32(1 - _CHANNEL_DROPOUT))

    def fold_into(self, weights: Weights) -> Weights:
        """Return `weights` with the standardization folded into the first layer."""
        kernel = weights["embed"] / self.std[:, None]
        return weights | {"embed": kernel, "embed.bias": weights["embed.bias"] - self.mean @ kernel}


def train_detection_head(
    cache: TokenCache,
    *,
    holdout_fold: int,
    is_large: bool,
    base_step_count: int,
    rng: Generator,
    track_progress: ProgressTracker,
) -> tuple[Head, Head]:
    """Train the detection head without one fold, and then fine-tune it on all views.

    Args:
        cache: Views from `Augmenter.sample_full_image`, with their tokens.
        holdout_fold: The fold that the first phase omits, unless it is the only one.
        is_large: Selects the wider architecture.
        base_step_count: The number to which both phases are proportional.
        rng: The source of the initial weights, the batch order and the dropout.
        track_progress: Reports progress.

    Returns:
        The head after the first phase, on which the threshold is selected, and the final head.
    """
    standardizer = _TokenStandardizer(cache)
    weights: Weights = {}
    heads.run_detection_head(Layers(weights, rng), standardizer.example_batch, is_large)
    tokens_per_view = standardizer.example_batch[..., 0].size
    batch_size = max(round(_DETECTION_BATCH_TOKENS / tokens_per_view), 2)
    all_indices = np.arange(len(cache))
    train_indices = all_indices[cache.read_batch("fold", all_indices) != holdout_fold]
    if not len(train_indices):
        train_indices = all_indices
    holdout_steps = 1 + round(_HOLDOUT_STEP_RATIO * base_step_count)
    finetune_steps = 1 + round(_FINETUNE_STEP_RATIO * base_step_count)

    def generate_batches(view_indices: np.ndarray, step_count: int) -> Iterator[tuple]:
        for batch in islice(_generate_index_batches(view_indices, batch_size, rng), step_count):
            scales = standardizer.sample_scales(batch_size, rng)
            yield cache.read_batch("tokens", batch), scales, cache.read_batch("targets", batch)

    def compute_loss(layers: Layers, tokens: Array, scales: Array, targets: Array) -> Array:
        output = heads.run_detection_head(layers, (tokens - standardizer.mean) * scales, is_large)
        return losses.compute_detection_loss(output, targets)

    both_phases = chain(
        generate_batches(train_indices, holdout_steps),
        generate_batches(all_indices, finetune_steps),
    )
    batches = track_progress(both_phases, holdout_steps + finetune_steps)
    optimizer = Optimizer(compute_loss)
    learning_rate = _get_learning_rate(base_step_count)
    holdout_weights, holdout_losses = optimizer.run_cycle(
        weights, batches, step_count=holdout_steps, peak_learning_rate=learning_rate
    )
    final_weights, finetune_losses = optimizer.run_cycle(
        holdout_weights, batches, step_count=finetune_steps, peak_learning_rate=learning_rate / 2
    )
    all_losses = np.concatenate([holdout_losses, finetune_losses])
    holdout_head = Head(standardizer.fold_into(holdout_weights), holdout_losses, is_large)
    final_head = Head(standardizer.fold_into(final_weights), all_losses, is_large)
    return holdout_head, final_head


def train_pose_head(
    cache: TokenCache,
    *,
    is_large: bool,
    step_count: int,
    rng: Generator,
    track_progress: ProgressTracker,
) -> Head:
    """Train the pose head.

    Args:
        cache: Views from `Augmenter.sample_crop`, with their tokens.
        is_large: Selects the wider and deeper architecture.
        step_count: The number of optimizer steps.
        rng: The source of the initial weights, the batch order, the shifts and the dropout.
        track_progress: Reports progress.
    """
    standardizer = _TokenStandardizer(cache)
    joint_count = cache.read_batch("visibility", [0]).size
    weights: Weights = {}
    heads.run_pose_head(Layers(weights, rng), standardizer.example_batch, joint_count, is_large)
    rows, columns = standardizer.example_batch.shape[1:3]

    def generate_batches() -> Iterator[tuple]:
        """Shift each batch by up to one token, which augments it without running the backbone."""
        for batch in _generate_index_batches(np.arange(len(cache)), _POSE_BATCH_SIZE, rng):
            shift_x, shift_y = rng.integers(-1, 2, 2).tolist()
            tokens = cache.read_batch("tokens", batch)
            tokens = tokens.take(np.arange(rows) - shift_y, axis=1, mode="clip")
            tokens = tokens.take(np.arange(columns) - shift_x, axis=2, mode="clip")
            keypoints = cache.read_batch("keypoints", batch)
            keypoints += np.array([shift_x, shift_y], np.float32)
            is_outside = ((keypoints < 0) | (keypoints > (columns, rows))).any(-1)
            keypoints[is_outside] = np.nan
            visibility = cache.read_batch("visibility", batch) * ~is_outside
            yield tokens, standardizer.sample_scales(_POSE_BATCH_SIZE, rng), keypoints, visibility

    def compute_loss(
        layers: Layers, tokens: Array, scales: Array, keypoints: Array, visibility: Array
    ) -> Array:
        standardized = (tokens - standardizer.mean) * scales
        logits = heads.run_pose_head(layers, standardized, joint_count, is_large)
        return losses.compute_pose_loss(logits, keypoints, visibility)

    weights, step_losses = Optimizer(compute_loss).run_cycle(
        weights,
        track_progress(generate_batches(), step_count),
        step_count=step_count,
        peak_learning_rate=_get_learning_rate(step_count),
    )
    return Head(standardizer.fold_into(weights), step_losses, is_large)


def train_refinement_head(
    patches: np.ndarray,
    joint_indices: np.ndarray,
    keypoints: np.ndarray,
    *,
    joint_count: int,
    base_step_count: int,
    rng: Generator,
    track_progress: ProgressTracker,
) -> Head:
    """Train the refinement head on random crops of `patches`.

    Args:
        patches: Shape (n, 44, 44, 3), from `Augmenter.sample_patches`.
        joint_indices: Shape (n,); the joint that each patch shows.
        keypoints: Shape (n, 2); that joint's position in its patch, in pixels.
        joint_count: The number of joints in the skeleton.
        base_step_count: The number to which this head's step count is proportional.
        rng: The source of the initial weights, the batch order and the crops.
        track_progress: Reports progress.
    """
    size = REFINEMENT_PATCH_SIZE
    step_count = round(_REFINEMENT_STEP_RATIO * base_step_count)
    weights: Weights = {}
    example_batch = patches[:1, :size, :size]
    heads.run_refinement_head(Layers(weights, rng), example_batch, joint_indices[:1], joint_count)
    all_crops = sliding_window_view(patches, (size, size, 3), axis=(1, 2, 3))  # type: ignore[call-overload]

    def generate_batches() -> Iterator[tuple]:
        for batch in _generate_index_batches(np.arange(len(patches)), _REFINEMENT_BATCH_SIZE, rng):
            corners = rng.integers(2 * REFINEMENT_PATCH_MARGIN + 1, size=(len(batch), 2))
            crops = all_crops[batch, corners[:, 1], corners[:, 0], 0]
            yield crops, joint_indices[batch], (keypoints[batch] - corners).astype(np.float32)

    def compute_loss(layers: Layers, crops: Array, joint_indices: Array, keypoints: Array) -> Array:
        logits = heads.run_refinement_head(layers, crops, joint_indices, joint_count)
        return losses.compute_refinement_loss(logits, keypoints)

    weights, step_losses = Optimizer(compute_loss).run_cycle(
        weights,
        track_progress(generate_batches(), step_count),
        step_count=step_count,
        peak_learning_rate=_REFINEMENT_LEARNING_RATE,
    )
    return Head(weights, step_losses)


def _get_learning_rate(step_count: int) -> float:
    """Return the peak learning rate, which is proportional to 1 / sqrt(steps) in long runs."""
    return _LEARNING_RATE * min(1, math.sqrt(_MAX_STEPS_AT_FULL_RATE / step_count))


def _generate_index_batches(
    indices: np.ndarray, batch_size: int, rng: Generator
) -> Iterator[np.ndarray]:
    """Yield batches of `indices` indefinitely, reshuffling them for each epoch."""
    stream = chain.from_iterable(map(rng.permutation, repeat(indices)))
    while True:
        yield np.fromiter(stream, int, batch_size)
