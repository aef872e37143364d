"""Quantize weights for ONNX Runtime's 8-bit kernels."""

import numpy as np

MAX_QUANTIZED_WEIGHT = 63  # 7 bits: 8-bit products saturate on x86 processors without VNNI


def quantize_kernel(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantize `kernel`, whose last axis is the output channel, with one scale for each channel.

    Returns:
        integers: int8, with the shape of `kernel`.
        scales: Shape (channel_count,); `integers * scales` approximates `kernel`.
    """
    magnitudes = np.abs(kernel).reshape(-1, kernel.shape[-1]).max(axis=0)
    scales = np.maximum(magnitudes, 1e-12) / MAX_QUANTIZED_WEIGHT
    return np.rint(kernel / scales).astype(np.int8), scales
