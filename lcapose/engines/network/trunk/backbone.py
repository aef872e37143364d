"""The compact backbone: the frozen trunk of a compact pose network, with 16x16 pixels a token."""

from functools import cache
from pathlib import Path

import numpy as np

from lcapose import artifacts
from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import Layers, Tensor
from lcapose.engines.network.compact.onnx_graph import InferenceNetwork
from lcapose.engines.network.compact.weights import QuantizedWeights
from lcapose.engines.network.layers import unshuffle_pixels

# Trained models name these weights by their SHA-256, so the file must never change.
TRUNK_PATH = Path(__file__).parents[3] / "models" / "trunk.h5"
TRUNK_DIGEST = "783f0b797e87c0c44b3f3f2b6fb7bae7561792959e5003f3e41a8dd3019222b5"

TRUNK_PATCH_SIZE = 16  # pixels along a token's side
ENCODER_CHANNELS = 4 * 64 + 160  # four cells of stride 8, and one of stride 16
TRUNK_CHANNELS = ENCODER_CHANNELS + 160  # with the decoder's cell of stride 16


def _run_encoder(layers: Layers, pixels: Tensor) -> list[Tensor]:
    return list(architecture.run_encoder(layers, pixels))


def _run_trunk(layers: Layers, pixels: Tensor) -> list[Tensor]:
    stride8, stride16 = architecture.run_encoder(layers, pixels)
    return [stride8, stride16, architecture.run_context(layers, stride16)]


class Trunk:
    """Computes uint8 tokens for one image at a time. It is thread-safe.

    Args:
        weights: The parameters of `architecture.run_trunk`.
    """

    def __init__(self, weights: QuantizedWeights) -> None:
        self._trunk = InferenceNetwork(weights, _run_trunk)
        convolutions = {name: layer for name, layer in weights.layers.items() if name != "position"}
        encoder_weights = QuantizedWeights(convolutions, weights.activation_ranges)
        self._encoder = InferenceNetwork(encoder_weights, _run_encoder)

    def compute_crop_tokens(self, pixels: np.ndarray) -> np.ndarray:
        """Run the whole trunk.

        Args:
            pixels: Shape (16 * rows, 16 * columns, 3), uint8 RGB; rows and columns are even.

        Returns:
            Shape (rows, columns, TRUNK_CHANNELS).
        """
        return _concatenate_maps(*self._trunk.compute_outputs(pixels))

    def compute_detection_tokens(self, pixels: np.ndarray) -> np.ndarray:
        """Run only the convolutions, whose output does not depend on the image's size.

        Args:
            pixels: Shape (16 * rows, 16 * columns, 3), uint8 RGB.

        Returns:
            Shape (rows, columns, ENCODER_CHANNELS).
        """
        return _concatenate_maps(*self._encoder.compute_outputs(pixels))


def _concatenate_maps(stride8: np.ndarray, *stride16: np.ndarray) -> np.ndarray:
    return np.concatenate([unshuffle_pixels(stride8), *stride16], axis=-1)[0]


@cache
def load_trunk() -> Trunk:
    """Return the process's trunk, with the shipped weights."""
    return Trunk(artifacts.read(TRUNK_PATH, "trunk", QuantizedWeights))
