"""Build an ONNX graph of DINOv2's first blocks from its published weights.

Oquab and others, "DINOv2: Learning Robust Visual Features without Supervision", 2023.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from lcapose.engines.network.onnx_builder import CONTRIB_DOMAIN, FLOAT_TYPE, GraphBuilder
from lcapose.engines.network.quantization import quantize_kernel

_PIXEL_MEAN = np.array([0.485, 0.456, 0.406])
_PIXEL_STD = np.array([0.229, 0.224, 0.225])
_ATTENTION_HEAD_COUNT = 6


class _BackboneBuilder(GraphBuilder):
    """Adds DINOv2's layers, whose parameters it looks up in the published `weights`."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.weights = weights

    def get_parameters(self, layer: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight and the bias of a layer of the published model."""
        return self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]

    def add_linear(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """Add a linear layer with per-channel integer weights and dynamically quantized input."""
        return self.add_quantized_linear(x, *quantize_kernel(weight.T), bias)

    def add_layer_norm(self, x: str, layer: str) -> str:
        """Add the layer normalization named `layer`."""
        return self.add_node("LayerNormalization", x, *self.get_parameters(layer), epsilon=1e-6)

    def add_residual_projection(self, x: str, branch: str, layer: str, layer_scale: str) -> str:
        """Add `x` to the projection of `branch` by `layer`, with `layer_scale` folded into it."""
        weight, bias = self.get_parameters(layer)
        scale = self.weights[f"{layer_scale}.lambda1"]
        projection = self.add_linear(branch, weight * scale[:, None], bias * scale)
        return self.add_node("Add", x, projection)

    def add_embedding(self) -> str:
        """Add the patch projection, with the pixel normalization folded in, and the class token."""
        kernel, bias = self.get_parameters("embeddings.patch_embeddings.projection")
        channel_count = len(bias)
        patches = self.add_input("patches", np.uint8, ("rows", "columns", kernel[0].size))
        positions = self.add_input("positions", np.float32, ("token_count", channel_count))
        kernel = kernel.transpose(2, 3, 1, 0) / _PIXEL_STD[:, None]
        bias = bias - np.einsum("yxcd,c->d", kernel, _PIXEL_MEAN)
        x = self.add_node("Cast", patches, to=FLOAT_TYPE)
        x = self.add_node("MatMul", x, kernel.reshape(-1, channel_count) / 255)
        x = self.add_node("Reshape", x, np.array([1, -1, channel_count]))
        x = self.add_node("Add", x, bias)
        x = self.add_node("Add", x, positions)
        class_position = self.weights["embeddings.position_embeddings"][:, :1]
        class_token = self.weights["embeddings.cls_token"] + class_position
        return self.add_node("Concat", class_token, x, axis=1)

    def add_transformer_block(self, x: str, block: str) -> str:
        """Add the attention and the MLP of the encoder layer named `block`."""
        normalized = self.add_layer_norm(x, f"{block}.norm1")
        projections = [
            self.add_linear(normalized, *self.get_parameters(f"{block}.attention.attention.{name}"))
            for name in ("query", "key", "value")
        ]
        attended = self.add_node(
            "MultiHeadAttention",
            *projections,
            num_heads=_ATTENTION_HEAD_COUNT,
            domain=CONTRIB_DOMAIN,
        )
        x = self.add_residual_projection(
            x, attended, f"{block}.attention.output.dense", f"{block}.layer_scale1"
        )
        normalized = self.add_layer_norm(x, f"{block}.norm2")
        hidden = self.add_linear(normalized, *self.get_parameters(f"{block}.mlp.fc1"))
        hidden = self.add_node("Gelu", hidden, domain=CONTRIB_DOMAIN)
        return self.add_residual_projection(x, hidden, f"{block}.mlp.fc2", f"{block}.layer_scale2")


def build_graph(weights: Mapping[str, np.ndarray], blocks: Sequence[int]) -> bytes:
    """Build and serialize the backbone's ONNX model.

    Its inputs are `patches`, uint8 of shape (rows, columns, 588), and their position embeddings
    `positions`, of shape (token_count, 384). Its output has the shape
    (1, 1 + token_count, 384 * len(blocks)): the class token, then the patches in row-major order.

    Args:
        weights: The published parameters, by name.
        blocks: The blocks, counted from 1, whose outputs are concatenated after the final layer
            normalization.
    """
    builder = _BackboneBuilder(weights)
    x = builder.add_embedding()
    block_outputs = []
    for block_index in range(max(blocks)):
        x = builder.add_transformer_block(x, f"encoder.layer.{block_index}")
        if block_index + 1 in blocks:
            block_outputs.append(builder.add_layer_norm(x, "layernorm"))
    return builder.serialize(builder.add_node("Concat", *block_outputs, axis=2))
