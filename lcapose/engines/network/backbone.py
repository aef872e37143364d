"""The frozen backbone, which maps each 14x14 patch of an image to a token."""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import cv2
import numpy as np

from lcapose import artifacts
from lcapose.engines.network.download import DIGEST, fetch_weights, get_cache_directory
from lcapose.engines.network.onnx_runtime import SessionPool
from lcapose.engines.network.transforms import PATCH_SIZE
from lcapose.errors import InputError
from lcapose.runtime.fingerprint import compute_fingerprint
from lcapose.runtime.parallel import Item, Result, parallel_map
from lcapose.structures.storage import stored

BLOCK_CHANNELS = 384  # of one block's token
BLOCK_COUNT = 12

_POSITION_GRID_SIZE = 37  # patches along each side of the pretraining images
_load_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class BackboneGraph:
    """The quantized backbone, as it is cached on disk.

    Attributes:
        blocks: The blocks, counted from 1, whose tokens it outputs.
        serialized_model: The bytes of an ONNX model, as uint8.
        position_embeddings: Shape (37, 37, 384).
    """

    blocks: tuple[int, ...] = stored("blocks")
    serialized_model: np.ndarray = stored("serialized_model")
    position_embeddings: np.ndarray = stored("position_embeddings")


class Backbone:
    """Runs the graph on one image at a time, so tokens depend on neither batching nor threads.

    Args:
        graph: The graph to run.
        threads: The number of threads for one image.
    """

    def __init__(self, graph: BackboneGraph, threads: int = 1) -> None:
        self.graph = graph
        self.channel_count = BLOCK_CHANNELS * len(graph.blocks)
        self._threads = threads
        self._sessions = SessionPool(graph.serialized_model.tobytes)
        self._get_position_embeddings = lru_cache(16)(self._resize_position_embeddings)

    def compute_tokens(self, pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Run the backbone on an image.

        Args:
            pixels: Shape (14 * rows, 14 * columns, 3); uint8 RGB.
            mask: Shape (rows, columns). If given, only the patches where it is true are input.

        Returns:
            Shape (rows, columns, channel_count), or (mask.sum(), channel_count) with a mask.
        """
        tokens = self._run_graph(pixels, mask)[1:]
        rows = pixels.shape[0] // PATCH_SIZE
        return tokens.reshape(rows, -1, self.channel_count) if mask is None else tokens

    def compute_class_token(self, pixels: np.ndarray) -> np.ndarray:
        """Return the token that describes all `pixels`, of shape (channel_count,)."""
        return self._run_graph(pixels, mask=None)[0]

    def _run_graph(self, pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return the class token, followed by the patches' tokens in row-major order."""
        rows = pixels.shape[0] // PATCH_SIZE
        columns = pixels.shape[1] // PATCH_SIZE
        patches = pixels.reshape(rows, PATCH_SIZE, columns, PATCH_SIZE, 3).swapaxes(1, 2)
        patches = patches.reshape(rows, columns, -1)
        positions = self._get_position_embeddings(rows, columns)
        if mask is not None:
            patches = patches[None, mask]
            positions = positions[mask.ravel()]
        session = self._sessions.get_session(self._threads)
        (output,) = session.run(None, {"patches": patches, "positions": positions})
        return output[0]

    def map_items(
        self, function: Callable[["Backbone", Item], Result], items: Sequence[Item], threads: int
    ) -> list[Result]:
        """Return `function(backbone, item)` for each item, computed on up to `threads` threads.

        Several items run concurrently on one thread each. A single item gets a multithreaded
        backbone instead.
        """
        backbone = self
        if len(items) == 1:
            backbone = copy.copy(self)  # shares the sessions
            backbone._threads = threads
        return parallel_map(partial(function, backbone), items, threads)

    def _resize_position_embeddings(self, rows: int, columns: int) -> np.ndarray:
        """Interpolate the position embeddings bicubically, to shape (rows * columns, 384)."""

        def create_interpolation_matrix(size: int) -> np.ndarray:
            identity = np.eye(_POSITION_GRID_SIZE, dtype=np.float32)
            return cv2.resize(identity, (_POSITION_GRID_SIZE, size), interpolation=cv2.INTER_CUBIC)

        resized = np.tensordot(create_interpolation_matrix(rows), self.graph.position_embeddings, 1)
        return (create_interpolation_matrix(columns) @ resized).reshape(-1, BLOCK_CHANNELS)


def load_backbone(blocks: tuple[int, ...]) -> Backbone:
    """Return the process's backbone for `blocks`, downloading and building it on first use.

    Args:
        blocks: The blocks, counted from 1 and in ascending order, whose tokens are concatenated.
    """
    with _load_lock:
        return _load_cached_backbone(blocks)


@cache
def _load_cached_backbone(blocks: tuple[int, ...]) -> Backbone:
    """Read the graph from the user's cache, or build it and store it there."""
    code_fingerprint = compute_fingerprint("lcapose.engines.network.backbone_graph")
    name = "-".join([DIGEST[:8], code_fingerprint, *map(str, blocks)])
    path = get_cache_directory() / f"{name}.h5"
    with suppress(InputError):  # missing or damaged
        return Backbone(artifacts.read(path, "backbone", BackboneGraph))
    from safetensors.numpy import load_file

    graph = create_backbone_graph(load_file(fetch_weights()), blocks)
    with suppress(OSError):  # the cache only saves time, so it may be read-only
        artifacts.write(path, "backbone", graph)
    return Backbone(graph)


def create_backbone_graph(
    weights: Mapping[str, np.ndarray], blocks: tuple[int, ...]
) -> BackboneGraph:
    """Build the graph that outputs the tokens of `blocks`, from the published `weights`."""
    from lcapose.engines.network.backbone_graph import build_graph  # only on a cache miss

    patch_positions = weights["embeddings.position_embeddings"][0, 1:]
    return BackboneGraph(
        blocks=blocks,
        serialized_model=np.frombuffer(build_graph(weights, blocks), np.uint8),
        position_embeddings=patch_positions.reshape(_POSITION_GRID_SIZE, _POSITION_GRID_SIZE, -1),
    )
