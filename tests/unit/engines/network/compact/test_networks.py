"""The two backends of the compact networks, and their stored weights."""

from dataclasses import replace
from functools import partial

import cv2
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file
from skimage import data

from lcapose import InputError
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.onnx_graph import InferenceNetwork
from lcapose.engines.network.compact.training import layers
from lcapose.engines.network.compact.training.teacher import compute_teacher_tokens
from lcapose.engines.network.download import fetch_weights
from lcapose.model import load_model

PIXELS = cv2.resize(data.astronaut()[:, :384], (96, 128), interpolation=cv2.INTER_AREA)
NETWORK_FUNCTIONS = {
    "detector": architecture.run_detector,
    "pose": partial(architecture.run_pose_network, joint_count=17),
}


@pytest.fixture(scope="module")
def networks():
    return load_model("people").networks


def run_in_jax(run_network, weights):
    def compute_output(weights):
        jax_layers = layers.JaxLayers(weights)
        return run_network(jax_layers, PIXELS[None]), jax_layers.batch_statistics

    return jax.jit(compute_output)(weights)


@pytest.mark.parametrize("name", NETWORK_FUNCTIONS)
def test_quantized_graph_matches_the_float_network(networks, name):
    weights = getattr(networks, name)
    expected, _ = run_in_jax(NETWORK_FUNCTIONS[name], weights.dequantize())
    network = InferenceNetwork(weights, NETWORK_FUNCTIONS[name])
    actual = network.run(PIXELS)
    assert np.abs(actual - expected).mean() < 0.08 * np.std(expected)
    np.testing.assert_array_equal(network.run(PIXELS, threads=2), actual)


def test_restoring_and_folding_batch_norm_preserve_the_output(networks):
    run_network = architecture.run_detector
    weights = networks.detector.dequantize()
    expected, _ = run_in_jax(run_network, weights)
    restored = layers.restore_batch_norm(weights, run_network, PIXELS[None])
    normalized_output, statistics = run_in_jax(run_network, restored)
    assert "stem" in statistics
    folded_output, _ = run_in_jax(run_network, layers.fold_batch_norm(restored, statistics))
    np.testing.assert_allclose(normalized_output, expected, atol=0.1)
    np.testing.assert_allclose(folded_output, expected, atol=0.1)


def test_weights_of_another_network_are_rejected(networks):
    with pytest.raises(InputError, match=r"layer 'stem' has arrays .*48, 32.* expected .*48, 16"):
        InferenceNetwork(networks.pose, architecture.run_detector).run(PIXELS)


def test_missing_activation_range_is_rejected(networks):
    weights = replace(networks.detector, activation_ranges={})
    with pytest.raises(InputError, match="layer 'stem' has the range"):
        InferenceNetwork(weights, architecture.run_detector).run(PIXELS)


def test_teacher_matches_the_backbone():
    pixels = np.ascontiguousarray(PIXELS[:70, :84])
    expected = load_backbone((2,)).compute_tokens(pixels).ravel()
    compute_tokens = jax.jit(partial(compute_teacher_tokens, blocks=(2,)))
    actual = np.ravel(compute_tokens(load_file(fetch_weights()), pixels[None]))
    assert np.corrcoef(actual, expected)[0, 1] > 0.98
