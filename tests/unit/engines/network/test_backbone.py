"""The real backbone, which the first of these tests downloads if it is not cached."""

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import erf, softmax
from skimage import data

from lcapose.engines.network import backbone_graph, onnx_runtime
from lcapose.engines.network.backbone import Backbone, create_backbone_graph, load_backbone
from lcapose.engines.network.download import fetch_weights


def run_reference_forward_pass(weights, pixels, block_count):
    """Return DINOv2's class and patch tokens after `block_count` blocks, computed in NumPy."""

    def apply_linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_layer_norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    rows = pixels.shape[0] // 14
    columns = pixels.shape[1] // 14
    normalized = ((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype("f4")
    patches = normalized.reshape(rows, 14, columns, 14, 3)
    kernel = weights["embeddings.patch_embeddings.projection.weight"]
    x = np.einsum("ryqxc,dcyx->rqd", patches, kernel, optimize=True)
    class_position, patch_positions = np.split(weights["embeddings.position_embeddings"][0], [1])
    planes = patch_positions.T.reshape(-1, 37, 37).copy()
    x += np.dstack(
        [cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_CUBIC) for plane in planes]
    )
    x = x.reshape(-1, 384) + weights["embeddings.patch_embeddings.projection.bias"]
    x = np.vstack([weights["embeddings.cls_token"][0] + class_position, x])
    for block_index in range(block_count):
        block = f"encoder.layer.{block_index}"
        branch = apply_layer_norm(f"{block}.norm1", x)
        query, key, value = (
            apply_linear(f"{block}.attention.attention.{name}", branch)
            .reshape(-1, 6, 64)
            .swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        branch = softmax(query @ key.swapaxes(1, 2) / 8, -1) @ value
        branch = branch.swapaxes(0, 1).reshape(-1, 384)
        branch = apply_linear(f"{block}.attention.output.dense", branch)
        x += branch * weights[f"{block}.layer_scale1.lambda1"]
        branch = apply_linear(f"{block}.mlp.fc1", apply_layer_norm(f"{block}.norm2", x))
        branch = branch * (1 + erf(branch / 2**0.5)) / 2
        x += apply_linear(f"{block}.mlp.fc2", branch) * weights[f"{block}.layer_scale2.lambda1"]
    x = apply_layer_norm("layernorm", x)
    return x[0], x[1:].reshape(rows, columns, 384)


@pytest.fixture(scope="module")
def weights():
    return load_file(fetch_weights())


@pytest.fixture(scope="module")
def pixels():
    return cv2.resize(data.astronaut(), (14 * 12, 14 * 7), interpolation=cv2.INTER_AREA)


def test_quantized_tokens_are_close_to_the_reference(weights, pixels):
    _, expected = run_reference_forward_pass(weights, pixels, block_count=10)
    tokens = load_backbone((10,)).compute_tokens(pixels)
    norms = np.linalg.norm(tokens, axis=-1) * np.linalg.norm(expected, axis=-1)
    cosine_similarities = (tokens * expected).sum(-1) / norms
    assert cosine_similarities.mean() > 0.985


@pytest.mark.parametrize("blocks", [(10,), (2, 3)])
def test_unquantized_graph_equals_the_reference(weights, pixels, blocks, monkeypatch):
    def add_float_linear(builder, x, weight, bias):
        return builder.add_node("Add", builder.add_node("MatMul", x, weight.T), bias)

    monkeypatch.setattr(backbone_graph._BackboneBuilder, "add_linear", add_float_linear)
    backbone = Backbone(create_backbone_graph(weights, blocks))
    expected = [run_reference_forward_pass(weights, pixels, block) for block in blocks]
    class_tokens, tokens = zip(*expected, strict=True)
    np.testing.assert_allclose(backbone.compute_tokens(pixels), np.dstack(tokens), atol=0.01)
    class_token = backbone.compute_class_token(pixels)
    np.testing.assert_allclose(class_token, np.hstack(class_tokens), atol=0.01)


@pytest.mark.parametrize(("columns", "rows"), [(1, 1), (9, 9), (13, 21), (32, 24)])
def test_tokens_do_not_depend_on_the_thread_count(columns, rows, monkeypatch):
    monkeypatch.setattr(onnx_runtime, "count_usable_cores", lambda: 4)
    pixels = cv2.resize(data.astronaut(), (14 * columns, 14 * rows))
    backbone = load_backbone((2, 3))
    expected = backbone.compute_tokens(pixels)
    for threads in (2, 3, 4):
        tokens = Backbone(backbone.graph, threads).compute_tokens(pixels)
        assert tokens.tobytes() == expected.tobytes()


def test_patches_outside_the_mask_are_not_read():
    pixels = data.astronaut()[: 14 * 4, : 14 * 5].copy()
    backbone = load_backbone((2, 3))
    mask = np.ones((4, 5), bool)
    unmasked_tokens = backbone.compute_tokens(pixels).reshape(20, -1)
    np.testing.assert_array_equal(backbone.compute_tokens(pixels, mask), unmasked_tokens)

    mask[1, 3] = False
    pixels[14:28, 42:56] = 0
    tokens = backbone.compute_tokens(pixels, mask)
    assert len(tokens) == 19
    pixels[14:28, 42:56] = 255
    np.testing.assert_array_equal(backbone.compute_tokens(pixels, mask), tokens)
