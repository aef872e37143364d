"""DINOv2 in JAX, so that it can label each augmented batch on the accelerator."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from lcapose.engines.network.compact.architecture import Tensor
from lcapose.engines.network.compact.training.layers import (
    Weights,
    get_compute_dtype,
    split_patches,
)

TEACHER_PATCH_SIZE = 14
TEACHER_CHANNELS = 384

_PRETRAINED_GRID_SIZE = 37
_HEAD_COUNT = 6
_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


def compute_teacher_tokens(weights: Weights, pixels: Tensor, blocks: Sequence[int]) -> Tensor:
    """Compute what the backbone's `compute_tokens` gives, for a batch and without quantization.

    Args:
        weights: The published weights of DINOv2-small.
        pixels: Shape (batch, 14 * rows, 14 * columns, 3); RGB from 0 to 255.
        blocks: The blocks whose outputs are returned, counted from 1, in ascending order.

    Returns:
        Shape (batch, rows, columns, 384 * len(blocks)), float32.
    """
    dtype = get_compute_dtype()

    def get_weight(name: str) -> Tensor:
        return weights[name].astype(dtype)

    def apply_linear(name: str, tokens: Tensor) -> Tensor:
        return tokens @ get_weight(f"{name}.weight").T + get_weight(f"{name}.bias")

    def apply_norm(name: str, tokens: Tensor) -> Tensor:
        standardized = jax.nn.standardize(tokens, axis=-1, epsilon=1e-6).astype(dtype)
        return standardized * get_weight(f"{name}.weight") + get_weight(f"{name}.bias")

    normalized = ((pixels - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).astype(dtype)
    patches = split_patches(normalized, TEACHER_PATCH_SIZE)
    batch_size, rows, columns, _ = patches.shape
    projection = "embeddings.patch_embeddings.projection"
    kernel = get_weight(f"{projection}.weight").transpose(2, 3, 1, 0).reshape(-1, TEACHER_CHANNELS)
    positions = weights["embeddings.position_embeddings"][0].astype(jnp.float32)
    position_grid = jax.image.resize(
        positions[1:].reshape(_PRETRAINED_GRID_SIZE, _PRETRAINED_GRID_SIZE, -1),
        (rows, columns, TEACHER_CHANNELS),
        method="cubic",
        antialias=False,
    )
    tokens = patches @ kernel + get_weight(f"{projection}.bias") + position_grid
    class_tokens = jnp.repeat(weights["embeddings.cls_token"] + positions[0], batch_size, axis=0)
    tokens = jnp.hstack([class_tokens, tokens.reshape(batch_size, rows * columns, -1)])

    outputs = []
    for block_index in range(max(blocks)):
        block = f"encoder.layer.{block_index}"
        normed = apply_norm(f"{block}.norm1", tokens)
        head_shape = (*normed.shape[:2], _HEAD_COUNT, -1)
        query, key, value = (
            apply_linear(f"{block}.attention.attention.{part}", normed).reshape(head_shape)
            for part in ("query", "key", "value")
        )
        attended = jax.nn.dot_product_attention(query, key, value).reshape(normed.shape)
        update = apply_linear(f"{block}.attention.output.dense", attended)
        tokens = tokens + update * get_weight(f"{block}.layer_scale1.lambda1")
        hidden = apply_linear(f"{block}.mlp.fc1", apply_norm(f"{block}.norm2", tokens))
        update = apply_linear(f"{block}.mlp.fc2", jax.nn.gelu(hidden))
        tokens = tokens + update * get_weight(f"{block}.layer_scale2.lambda1")
        if block_index + 1 in blocks:
            outputs.append(apply_norm("layernorm", tokens[:, 1:]).astype(jnp.float32))
    return jnp.concatenate(outputs, axis=-1).reshape(batch_size, rows, columns, -1)


def compute_token_loss(student_tokens: Tensor, teacher_tokens: Tensor) -> Tensor:
    """Return the mean squared error against the teacher's tokens, standardized over the batch."""
    targets = jax.nn.standardize(teacher_tokens, axis=(0, 1, 2))
    return jnp.square(student_tokens.astype(jnp.float32) - targets).mean()
