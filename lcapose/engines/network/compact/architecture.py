"""The compact networks, each defined once for training and for inference.

A network is a function of a `Layers` backend: `training.layers` computes it in JAX, and
`onnx_graph` records it as a quantized ONNX graph. Feature maps have the shape
(batch, rows, columns, channels). The sides of an input image are multiples of `MAX_STRIDE`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

Tensor = Any  # a backend's tensor; only `shape[-1]` is read here

PATCH_SIZE = 4
MAX_STRIDE = 32
PADDING_VALUE = 114  # the gray that surrounds an image; also the input's zero point
PIXEL_SCALE = 1 / 64

POSE_INPUT_SIZE = np.array([192, 256])  # width, height
POSE_BOX_PADDING = 1.2  # the pose crop's side divided by the box's
HEATMAP_STRIDE = 4
HEATMAP_LOGIT_OFFSET = -8

DETECTION_STRIDE = 8
_SCORE_LOGIT_OFFSET = -5
_BOX_DISTANCE_UNIT = 24  # pixels from a cell to a box's edge when the network outputs 0

ATTENTION_HEAD_COUNT = 8
_TRANSFORMER_BLOCK_COUNT = 6
_POSITION_FREQUENCIES = np.array([1, 2, 3, 5])
POSITION_CHANNELS = 4 * len(_POSITION_FREQUENCIES)


class Layers(Protocol):
    """The operations of a backend. `name` is the key of a layer's weights.

    `gain` scales a layer's random initialization and has no other effect.
    """

    def embed_patches(self, name: str, pixels: Tensor, channels: int) -> Tensor:
        """Normalize RGB values from 0 to 255, project each 4x4 patch, and apply ReLU."""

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
        """Apply a zero-padded convolution, followed by ReLU if `relu`."""

    def add_relu(self, name: str, first: Tensor, second: Tensor) -> Tensor:
        """Return ReLU of the sum of two feature maps."""

    def upsample(self, features: Tensor, *, like: Tensor) -> Tensor:
        """Rearrange `features` to the shape of `like`, as `pixel_shuffle` does."""

    def to_tokens(self, name: str, features: Tensor) -> Tensor:
        """Add a projection of `encode_positions`, and flatten to (batch, cells, channels)."""

    def from_tokens(self, name: str, tokens: Tensor, *, like: Tensor) -> Tensor:
        """Restore `tokens` to the shape of the feature map `like`."""

    def linear(self, name: str, features: Tensor, channels: int, *, gain: float = 1.0) -> Tensor:
        """Apply an affine map to the last axis."""

    def layer_norm(self, tokens: Tensor) -> Tensor:
        """Standardize the last axis, with no learned scale or offset."""

    def attend(self, projections: Tensor) -> Tensor:
        """Apply multi-head self-attention to concatenated queries, keys and values."""

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the sum of two token sequences."""

    def relu(self, tokens: Tensor) -> Tensor:
        """Return the positive part of `tokens`."""


NetworkFunction = Callable[[Layers, Tensor], Tensor]  # from pixels to a network's output


def run_detector(layers: Layers, pixels: Tensor) -> Tensor:
    """Run the small convolutional detector, whose output `decode_boxes` reads."""
    features = layers.embed_patches("stem", pixels, channels=16)
    stride8 = _run_stage(layers, "stage8", features, channels=32, block_count=1)
    stride16 = _run_stage(layers, "stage16", stride8, channels=96, block_count=2)
    stride32 = _run_stage(layers, "stage32", stride16, channels=160, block_count=2)
    decoded = _run_decoder(layers, stride=16, coarse=stride32, fine=stride16)
    return layers.linear("boxes", decoded, channels=4 * 5, gain=0.1)


def run_pose_network(layers: Layers, pixels: Tensor, *, joint_count: int) -> Tensor:
    """Run the pose network, whose output `decode_heatmap_logits` reads."""
    stride8, stride16 = run_trunk(layers, pixels)
    return run_heatmap_head(layers, stride8, stride16, joint_count)


def run_trunk(layers: Layers, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Run convolutions down to stride 32, transformer blocks, and a decoder back to stride 16.

    Returns:
        stride8: The encoder's 64 channels at stride 8.
        stride16: The decoder's 160 channels at stride 16.
    """
    stride8, stride16 = run_encoder(layers, pixels)
    return stride8, run_context(layers, stride16)


def run_encoder(layers: Layers, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Run the trunk's convolutions to 64 channels at stride 8, and 160 at stride 16."""
    patches = layers.embed_patches("stem", pixels, channels=32)
    mixed = layers.conv("stem.mix", patches, channels=32, relu=False, gain=0.5)
    features = layers.add_relu("stem.sum", patches, mixed)
    stride8 = _run_stage(layers, "stage8", features, channels=64, block_count=1)
    return stride8, _run_stage(layers, "stage16", stride8, channels=160, block_count=2)


def run_context(layers: Layers, stride16: Tensor) -> Tensor:
    """Run the trunk's transformer blocks on the encoder's `stride16`, and decode to that shape."""
    stride32 = layers.conv("stage32.down", stride16, channels=256, stride=2, relu=False)
    tokens = layers.to_tokens("position", stride32)
    for block_index in range(_TRANSFORMER_BLOCK_COUNT):
        tokens = _run_transformer_block(layers, f"transformer{block_index}", tokens)
    context = layers.from_tokens("context", layers.layer_norm(tokens), like=stride32)
    return _run_decoder(layers, stride=16, coarse=context, fine=stride16)


def run_heatmap_head(layers: Layers, stride8: Tensor, stride16: Tensor, joint_count: int) -> Tensor:
    """Map the outputs of `run_trunk` to the array that `decode_heatmap_logits` reads."""
    decoded = _run_decoder(layers, stride=8, coarse=stride16, fine=stride8)
    return layers.linear("heatmaps", decoded, channels=4 * joint_count, gain=0.1)


def run_token_head(layers: Layers, stride16: Tensor, channels: int) -> Tensor:
    """Estimate a teacher's standardized tokens at stride 16. Only training uses it."""
    hidden = layers.relu(layers.linear("tokens.hidden", stride16, channels=384))
    return layers.linear("tokens.out", hidden, channels=channels)


def _run_stage(
    layers: Layers, name: str, features: Tensor, *, channels: int, block_count: int
) -> Tensor:
    """Halve the resolution, then apply `block_count` residual blocks."""
    features = layers.conv(f"{name}.down", features, channels, stride=2)
    for block_index in range(block_count):
        features = _run_residual_block(layers, f"{name}.{block_index}", features)
    return features


def _run_residual_block(layers: Layers, name: str, features: Tensor) -> Tensor:
    """Apply ResNet's basic block: two 3x3 convolutions and a skip connection."""
    channels = features.shape[-1]
    hidden = layers.conv(f"{name}.a", features, channels)
    update = layers.conv(f"{name}.b", hidden, channels, relu=False, gain=0.2)
    return layers.add_relu(f"{name}.sum", features, update)


def _run_decoder(layers: Layers, *, stride: int, coarse: Tensor, fine: Tensor) -> Tensor:
    """Upsample `coarse`, add it to `fine`, which has `stride`, and apply a residual block."""
    expanded = layers.conv(f"merge{stride}", coarse, 4 * fine.shape[-1], size=1, relu=False)
    merged = layers.add_relu(f"merge{stride}.sum", fine, layers.upsample(expanded, like=fine))
    return _run_residual_block(layers, f"decoder{stride}", merged)


def _run_transformer_block(layers: Layers, name: str, tokens: Tensor) -> Tensor:
    """Apply pre-norm self-attention and a two-layer perceptron."""
    channels = tokens.shape[-1]
    projections = layers.linear(f"{name}.qkv", layers.layer_norm(tokens), 3 * channels)
    attended = layers.attend(projections)
    tokens = layers.add(tokens, layers.linear(f"{name}.out", attended, channels, gain=0.2))
    hidden = layers.relu(layers.linear(f"{name}.fc1", layers.layer_norm(tokens), 3 * channels))
    return layers.add(tokens, layers.linear(f"{name}.fc2", hidden, channels, gain=0.2))


@lru_cache(maxsize=32)
def get_cell_centers(rows: int, columns: int, stride: float = 1) -> np.ndarray:
    """Return the x and y of each cell's center in pixels, of shape (rows, columns, 2)."""
    x, y = np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5)
    return (np.stack([x, y], axis=-1) * stride).astype(np.float32)


@lru_cache(maxsize=32)
def encode_positions(rows: int, columns: int) -> np.ndarray:
    """Return sinusoids of the cells' relative coordinates: (rows * columns, POSITION_CHANNELS)."""
    coordinates = get_cell_centers(rows, columns) / (columns, rows)
    angles = (np.pi * coordinates[..., None] * _POSITION_FREQUENCIES).reshape(rows * columns, -1)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


def pixel_shuffle(features: Tensor) -> Tensor:
    """Rearrange (batch, rows, columns, 4 * n) to (batch, 2 * rows, 2 * columns, n)."""
    batch_size, rows, columns, _ = features.shape
    blocks = features.reshape(batch_size, rows, columns, 2, -1)
    return blocks.swapaxes(2, 3).reshape(batch_size, 2 * rows, 2 * columns, -1)


def decode_boxes(output: Tensor) -> tuple[Tensor, Tensor]:
    """Read the detector's `output`, a NumPy or JAX array, with one box for each cell of stride 8.

    Returns:
        logits: Shape (batch, cell_count); the log-odds of each box.
        boxes: Shape (batch, cell_count, 4); left, top, right and bottom in input pixels.
    """
    xp = output.__array_namespace__()
    cells = pixel_shuffle(output)
    batch_size, rows, columns, _ = cells.shape
    cells = cells.reshape(batch_size, rows * columns, 5)
    centers = get_cell_centers(rows, columns, DETECTION_STRIDE).reshape(-1, 2)
    distances = _BOX_DISTANCE_UNIT * xp.exp(cells[..., 1:].clip(-4, 4))
    boxes = xp.concatenate([centers - distances[..., :2], centers + distances[..., 2:]], axis=-1)
    return cells[..., 0] + _SCORE_LOGIT_OFFSET, boxes


def decode_heatmap_logits(output: Tensor) -> Tensor:
    """Read the heatmap head's `output`, a NumPy or JAX array.

    Returns:
        Shape (batch, rows, columns, joint_count) at `HEATMAP_STRIDE`: the log-odds that a joint
        lies in a cell, against its being invisible.
    """
    return pixel_shuffle(output) + HEATMAP_LOGIT_OFFSET
