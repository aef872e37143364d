"""The stored parameters of one compact network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lcapose.engines.network.quantization import quantize_kernel
from lcapose.structures.storage import stored

_TRAINING_ONLY_LAYERS = "tokens."


@dataclass(frozen=True, eq=False)
class QuantizedLayer:
    """A convolution or a linear layer.

    Attributes:
        kernel: int8, of shape (height, width, inputs, outputs) or (inputs, outputs).
        scales: Shape (outputs,); the real value of one unit of `kernel`.
        bias: Shape (outputs,).
    """

    kernel: np.ndarray = stored("kernel")
    scales: np.ndarray = stored("scales")
    bias: np.ndarray = stored("bias")


@dataclass(frozen=True, eq=False)
class QuantizedWeights:
    """A network with static 8-bit quantization.

    Attributes:
        layers: The parameters, by layer name.
        activation_ranges: The minimum and maximum of each quantized feature map, by layer name.
    """

    layers: dict[str, QuantizedLayer] = stored("layers")
    activation_ranges: dict[str, tuple[float, ...]] = stored("activation_ranges")

    @classmethod
    def quantize(
        cls, weights: Mapping[str, np.ndarray], activation_ranges: Mapping[str, tuple[float, ...]]
    ) -> "QuantizedWeights":
        """Quantize the float `weights` that training exports, except those that only it uses."""
        layers = {
            name: QuantizedLayer(
                *quantize_kernel(kernel.astype(np.float32)),
                bias=weights[f"{name}.bias"].astype(np.float32),
            )
            for name, kernel in sorted(weights.items())
            if kernel.ndim > 1 and not name.startswith(_TRAINING_ONLY_LAYERS)
        }
        return cls(layers, dict(activation_ranges))

    def dequantize(self) -> dict[str, np.ndarray]:
        """Return float weights, from which training can continue."""
        weights = {}
        for name, layer in self.layers.items():
            weights[name] = layer.kernel * layer.scales
            weights[f"{name}.bias"] = layer.bias
        return weights
