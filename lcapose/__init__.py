"""Trainable, CPU-only pose estimation with latent clothing attributes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lcapose.errors import InputError
    from lcapose.estimator import PoseEstimator
    from lcapose.retrieval.indexing import update_index
    from lcapose.retrieval.search import ClothingIndex
    from lcapose.structures.instance import Person

__all__ = ["ClothingIndex", "InputError", "Person", "PoseEstimator", "update_index"]

_DEFINING_MODULES = {
    "ClothingIndex": "lcapose.retrieval.search",
    "InputError": "lcapose.errors",
    "Person": "lcapose.structures.instance",
    "PoseEstimator": "lcapose.estimator",
    "update_index": "lcapose.retrieval.indexing",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `--help` and the Snakefile start quickly."""
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'lcapose' has no attribute {name!r}")
    return getattr(import_module(_DEFINING_MODULES[name]), name)
