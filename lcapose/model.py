"""The public `Model`: a trained model of any engine, as `model.h5` stores it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from lcapose import artifacts
from lcapose.engines.base import EngineModel
from lcapose.errors import InputError

SHIPPED_MODEL_DIRECTORY = Path(__file__).parent / "models"
SHIPPED_MODEL_NAMES = ("people", "upper-body", "full-body")


def _import_hog_model() -> type[EngineModel]:
    from lcapose.engines.hog.model import HogModel

    return HogModel


def _import_network_model() -> type[EngineModel]:
    from lcapose.engines.network.model import NetworkModel

    return NetworkModel


def _import_compact_model() -> type[EngineModel]:
    from lcapose.engines.network.compact.model import CompactModel

    return CompactModel


# The model type for each stored `engine`. Only the one that a file needs is imported, since the
# `hog` engine loads Numba. Code fingerprints follow import statements, but not module names.
_MODEL_TYPE_IMPORTERS: dict[str, Callable[[], type[EngineModel]]] = {
    "hog": _import_hog_model,
    "network": _import_network_model,
    "compact": _import_compact_model,
}


class Model:
    """A trained model of any engine.

    It exposes the attributes of `engine_model`: those of the `EngineModel` protocol, such as
    `skeleton`, `threshold` and `methods`, and the engine's parameters, such as `mixture`.

    Args:
        engine_model: The engine's own model type, such as a `HogModel`.
    """

    def __init__(self, engine_model: EngineModel) -> None:
        self.engine_model = engine_model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` and `pickle` look these up before `engine_model` is set
            raise AttributeError(name)
        return getattr(self.engine_model, name)

    @classmethod
    def from_stored(cls, tree: Mapping[str, Any], decode: Callable[[Any], Any]) -> Self:
        """Decode a file's `tree` as the type that its `engine` selects, for `artifacts.read`."""
        engine = tree["engine"]
        if engine not in _MODEL_TYPE_IMPORTERS:
            raise InputError(
                f"unknown engine {engine!r}, expected one of {', '.join(_MODEL_TYPE_IMPORTERS)}; "
                "upgrade lcapose"
            )
        return cls(decode(_MODEL_TYPE_IMPORTERS[engine]()))

    def to_stored(self) -> EngineModel:
        """Return the dataclass that `artifacts.write` stores."""
        return self.engine_model


def resolve_model_path(name: str | Path) -> Path:
    """Return the file of a shipped model's name, a file, or a directory with a `model.h5`.

    Raises:
        InputError: If there is no such file.
    """
    if name in SHIPPED_MODEL_NAMES:
        path = SHIPPED_MODEL_DIRECTORY / f"{name}.h5"
    else:
        path = Path(name).expanduser()
    if path.is_dir():
        path = path / "model.h5"
    if not path.is_file():
        raise InputError(
            f"{name}: no such model; expected a file or one of {', '.join(SHIPPED_MODEL_NAMES)}"
        )
    return path


def load_model(name: str | Path) -> Model:
    """Load a shipped model by name, a trained `model.h5`, or Yang and Ramanan's released `.mat`.

    Raises:
        InputError: If the file is missing, damaged or inconsistent.
    """
    path = resolve_model_path(name)
    if path.suffix.lower() == ".mat":
        from lcapose.engines.hog.model import load_matlab_model

        return Model(load_matlab_model(path))
    return artifacts.read(path, "model", Model)
