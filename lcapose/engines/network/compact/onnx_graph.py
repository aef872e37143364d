"""The ONNX backend of the compact networks: 8-bit convolutions in channels-last layout."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import NetworkFunction
from lcapose.engines.network.compact.weights import QuantizedLayer, QuantizedWeights
from lcapose.engines.network.onnx_builder import CONTRIB_DOMAIN, GraphBuilder
from lcapose.engines.network.onnx_runtime import SessionPool
from lcapose.errors import InputError

_KEEP = 0  # in a Reshape's shape: copy the input's dimension


class _Tensor(NamedTuple):
    """A graph's tensor. It is uint8 if it has `quantization`, its scale and zero point."""

    name: str
    shape: tuple[int]  # only the channel count is static
    quantization: tuple[np.ndarray, ...] = ()


def _create_quantization(scale: float, zero_point: int) -> tuple[np.ndarray, np.ndarray]:
    return np.array(scale, np.float32), np.array(zero_point, np.uint8)


class _OnnxLayers:
    """Records the operations of `architecture.Layers` as graph nodes."""

    def __init__(self, weights: QuantizedWeights) -> None:
        self.builder = GraphBuilder()
        self._weights = weights

    def _get_layer(self, name: str, kernel_shape: tuple[int, ...]) -> QuantizedLayer:
        """Return a layer's parameters, or raise `InputError` if they do not fit the network."""
        layer = self._weights.layers.get(name)
        expected = [("int8", kernel_shape), *[("float32", kernel_shape[-1:])] * 2]
        arrays = (layer.kernel, layer.scales, layer.bias) if layer else ()
        actual = [(array.dtype.name, array.shape) for array in arrays]
        if layer is None or actual != expected:
            raise InputError(f"the model's layer '{name}' has arrays {actual}, expected {expected}")
        return layer

    def _get_quantization(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the scale and zero point of an output. A zero point of 0 also applies ReLU."""
        bounds = self._weights.activation_ranges.get(name, ())
        if len(bounds) != 2 or not bounds[0] <= 0 < bounds[1] < np.inf:
            raise InputError(
                f"the model's layer '{name}' has the range {bounds}, expected low <= 0 < high"
            )
        scale = (bounds[1] - bounds[0]) / 255
        return _create_quantization(scale, round(-bounds[0] / scale))

    def _add_conv(
        self, name: str, features: _Tensor, layer: QuantizedLayer, *, stride: int, padding: int
    ) -> _Tensor:
        quantization = self._get_quantization(name)
        integer_bias = np.rint(layer.bias / (features.quantization[0] * layer.scales))
        output = self.builder.add_node(
            "QLinearConv",
            features.name,
            *features.quantization,
            layer.kernel.transpose(3, 2, 0, 1),
            layer.scales,
            np.zeros(len(layer.scales), np.int8),
            *quantization,
            integer_bias.clip(-(2**30), 2**30).astype(np.int32),
            strides=[stride] * 2,
            pads=[padding] * 4,
            channels_last=1,
            domain=CONTRIB_DOMAIN,
        )
        return _Tensor(output, layer.bias.shape, quantization)

    def embed_patches(self, name: str, pixels: _Tensor, channels: int) -> _Tensor:
        size = architecture.PATCH_SIZE
        layer = self._get_layer(name, (1, 1, size * size * 3, channels))
        layer = QuantizedLayer(layer.kernel.reshape(size, size, 3, -1), layer.scales, layer.bias)
        return self._add_conv(name, pixels, layer, stride=size, padding=0)

    def conv(
        self,
        name: str,
        features: _Tensor,
        channels: int,
        *,
        size: int = 3,
        stride: int = 1,
        relu: bool = True,
        gain: float = 1.0,
    ) -> _Tensor:
        layer = self._get_layer(name, (size, size, features.shape[-1], channels))
        return self._add_conv(name, features, layer, stride=stride, padding=size // 2)

    def add_relu(self, name: str, first: _Tensor, second: _Tensor) -> _Tensor:
        quantization = self._get_quantization(name)
        output = self.builder.add_node(
            "QLinearAdd",
            first.name,
            *first.quantization,
            second.name,
            *second.quantization,
            *quantization,
            domain=CONTRIB_DOMAIN,
        )
        return _Tensor(output, first.shape, quantization)

    def _reshape_like(self, name: str, like: _Tensor) -> str:
        return self.builder.add_node("Reshape", name, self.builder.add_node("Shape", like.name))

    def upsample(self, features: _Tensor, *, like: _Tensor) -> _Tensor:
        block_shape = np.array([_KEEP, _KEEP, _KEEP, 2, 2 * like.shape[-1]])
        blocks = self.builder.add_node("Reshape", features.name, block_shape)
        rows = self.builder.add_node("Transpose", blocks, perm=[0, 1, 3, 2, 4])
        return _Tensor(self._reshape_like(rows, like), like.shape, features.quantization)

    def to_tokens(self, name: str, features: _Tensor) -> _Tensor:
        channels = features.shape[-1]
        input_shape = ("tokens", architecture.POSITION_CHANNELS)
        encoding = self.builder.add_input("positions", np.float32, input_shape)
        positions = self.linear(name, _Tensor(encoding, input_shape[1:]), channels)
        values = self.builder.add_node("DequantizeLinear", features.name, *features.quantization)
        tokens = self.builder.add_node("Reshape", values, np.array([1, -1, channels]))
        return self.add(_Tensor(tokens, features.shape), positions)

    def from_tokens(self, name: str, tokens: _Tensor, *, like: _Tensor) -> _Tensor:
        quantization = self._get_quantization(name)
        integers = self.builder.add_node("QuantizeLinear", tokens.name, *quantization)
        return _Tensor(self._reshape_like(integers, like), like.shape, quantization)

    def linear(self, name: str, features: _Tensor, channels: int, *, gain: float = 1.0) -> _Tensor:
        layer = self._get_layer(name, (features.shape[-1], channels))
        if features.quantization:
            scale, zero_point = features.quantization
            inputs = (features.name, layer.kernel, scale, layer.scales, zero_point, "", layer.bias)
            output = self.builder.add_node("MatMulIntegerToFloat", *inputs, domain=CONTRIB_DOMAIN)
        else:
            output = self.builder.add_quantized_linear(
                features.name, layer.kernel, layer.scales, layer.bias
            )
        return _Tensor(output, (channels,))

    def layer_norm(self, tokens: _Tensor) -> _Tensor:
        output = self.builder.add_node("LayerNormalization", tokens.name, np.ones(tokens.shape))
        return _Tensor(output, tokens.shape)

    def attend(self, projections: _Tensor) -> _Tensor:
        inputs = self.builder.add_multi_output_node("Split", 3, projections.name, axis=2)
        output = self.builder.add_node(
            "MultiHeadAttention",
            *inputs,
            num_heads=architecture.ATTENTION_HEAD_COUNT,
            domain=CONTRIB_DOMAIN,
        )
        return _Tensor(output, (projections.shape[-1] // 3,))

    def add(self, first: _Tensor, second: _Tensor) -> _Tensor:
        return _Tensor(self.builder.add_node("Add", first.name, second.name), first.shape)

    def relu(self, tokens: _Tensor) -> _Tensor:
        return _Tensor(self.builder.add_node("Relu", tokens.name), tokens.shape)


def build_graph(weights: QuantizedWeights, run_network: NetworkFunction) -> bytes:
    """Record `run_network` as an ONNX model, and serialize it.

    Its input `pixels` is uint8 of shape (1, height, width, 3). A network with transformer blocks
    also has the input `positions`: `architecture.encode_positions` of the coarsest feature map.
    `run_network` returns one float tensor, or a list of quantized feature maps.

    Raises:
        InputError: If `weights` do not fit the network.
    """
    layers = _OnnxLayers(weights)
    pixels = layers.builder.add_input("pixels", np.uint8, (1, "height", "width", 3))
    quantization = _create_quantization(architecture.PIXEL_SCALE, architecture.PADDING_VALUE)
    output = run_network(layers, _Tensor(pixels, (3,), quantization))
    if isinstance(output, list):
        return layers.builder.serialize(*(tensor.name for tensor in output), dtype=np.uint8)
    return layers.builder.serialize(output.name)


class InferenceNetwork:
    """Runs one network on one image at a time. Its graph is built on first use."""

    def __init__(self, weights: QuantizedWeights, run_network: NetworkFunction) -> None:
        self._sessions = SessionPool(partial(build_graph, weights, run_network))
        self._has_transformer = "position" in weights.layers

    def run(self, pixels: np.ndarray, threads: int = 1) -> np.ndarray:
        """Return the output, with a batch axis, for uint8 RGB `pixels` of shape (height, width, 3).

        The result does not depend on `threads`.
        """
        return self.compute_outputs(pixels, threads)[0]

    def compute_outputs(self, pixels: np.ndarray, threads: int = 1) -> list[np.ndarray]:
        """Like `run`, for a network that returns a list of feature maps."""
        inputs = {"pixels": pixels[None]}
        if self._has_transformer:
            rows, columns = (side // architecture.MAX_STRIDE for side in pixels.shape[:2])
            inputs["positions"] = architecture.encode_positions(rows, columns)
        return self._sessions.get_session(threads).run(None, inputs)
