"""Validation of the arrays in a trained model."""

import numpy as np

from lcapose.errors import InputError


def validate_array(
    name: str, array: np.ndarray, *, shape: tuple[int, ...], dtype: type | None = None
) -> None:
    """Check that `array` has the expected shape and type, and only finite values.

    Args:
        name: The model field that holds `array`, for the error message.
        array: The array to check.
        shape: The expected shape.
        dtype: The expected type, or None to accept any.

    Raises:
        InputError: The message names the field, the actual value and the expected one.
    """
    if array.shape != shape:
        raise InputError(f"{name}.shape is {array.shape}, expected {shape}")
    if dtype is not None and array.dtype != dtype:
        raise InputError(f"{name}.dtype is {array.dtype}, expected {np.dtype(dtype)}")
    if not (is_finite := np.isfinite(array)).all():
        raise InputError(f"{name} contains {array[~is_finite][0]}, expected only finite values")
