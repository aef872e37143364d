"""A linear SVM solved by dual coordinate descent, for sparse examples made of int8 blocks.

It minimizes ½|w|² + Σ cost_i max(0, margin_i - w·x_i), subject to lower bounds on w.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from lcapose.runtime.jit import kernel, kernel_helper, reduction_helper
from lcapose.structures.storage import stored

_FULL_PASS_INTERVAL = 4  # the passes in between skip inactive examples
_INACTIVE_SLACK = -0.05  # an example with no dual and at most this slack is inactive
_COPY_CHUNK_ROWS = 512


@dataclass(frozen=True, eq=False)
class Examples:
    """Training examples. Each is the sum of its rows: an int8 block and a few float entries.

    Attributes:
        row_counts: Shape (example_count,); the number of consecutive rows in each example.
        margins: Shape (example_count,), float32.
        costs: Shape (example_count,), float32.
        duals: Shape (example_count,), float32; the solver starts from them and updates them.
        block_starts: Shape (row_count,); the index of the weight at which each block begins.
        blocks: Shape (row_count, block_size), int8.
        indices: Shape (row_count, entry_count), int32; the weight index of each float entry.
        values: Shape (row_count, entry_count), float32.
    """

    row_counts: np.ndarray = stored("row_counts")
    margins: np.ndarray = stored("margins")
    costs: np.ndarray = stored("costs")
    duals: np.ndarray = stored("duals")
    block_starts: np.ndarray = stored("block_starts")
    blocks: np.ndarray = stored("blocks")
    indices: np.ndarray = stored("indices")
    values: np.ndarray = stored("values")

    def __len__(self) -> int:
        return len(self.row_counts)

    def select_in_place(self, mask: np.ndarray) -> "Examples":
        """Return the examples where `mask` is true, and invalidate this object.

        The result reuses the memory of `blocks`, which is too large to copy.
        """
        row_indices = np.flatnonzero(np.repeat(mask, self.row_counts))
        for start in range(0, len(row_indices), _COPY_CHUNK_ROWS):
            chunk = self.blocks[row_indices[start : start + _COPY_CHUNK_ROWS]]
            self.blocks[start : start + len(chunk)] = chunk
        return Examples(
            row_counts=self.row_counts[mask],
            margins=self.margins[mask],
            costs=self.costs[mask],
            duals=self.duals[mask],
            block_starts=self.block_starts[row_indices],
            blocks=self.blocks[: len(row_indices)],
            indices=self.indices[row_indices],
            values=self.values[row_indices],
        )

    @staticmethod
    def concatenate(batches: Sequence["Examples"]) -> "Examples":
        """Join one or more `batches` in order."""
        arrays = {
            field.name: np.concatenate([getattr(batch, field.name) for batch in batches])
            for field in fields(Examples)
        }
        return Examples(**arrays)


class _SparseMatrix(NamedTuple):
    """The rows of `Examples` for kernels. Example i has rows `row_ends[i] : row_ends[i + 1]`."""

    row_ends: np.ndarray
    block_starts: np.ndarray
    blocks: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    block_scale: np.float32


class Solution(NamedTuple):
    """The weights, the primal and dual objectives, and each example's margin less its score."""

    weights: np.ndarray
    objective: float
    lower_bound: float
    slack: np.ndarray


def solve_dual(
    examples: Examples,
    block_scale: float,
    min_weights: np.ndarray,
    pass_count: int,
    rng: np.random.Generator,
) -> Solution:
    """Solve the SVM, starting from `examples.duals` and updating them in place.

    Args:
        examples: The training examples.
        block_scale: The feature value of a block entry of 1.
        min_weights: Shape (weight_count,), float32; lower bounds, which must be -inf for the
            weights that blocks cover.
        pass_count: The number of passes over the examples.
        rng: Shuffles the examples in each pass.
    """
    matrix = _SparseMatrix(
        row_ends=np.concatenate([[0], np.cumsum(examples.row_counts)]),
        block_starts=examples.block_starts,
        blocks=examples.blocks,
        indices=examples.indices,
        values=examples.values,
        block_scale=f32(block_scale),
    )
    margins = examples.margins
    costs = examples.costs
    duals = examples.duals
    np.minimum(duals, costs, out=duals)
    unclipped_weights = np.zeros(len(min_weights), f32)
    squared_norms = np.zeros(len(examples), f32)
    slack = np.zeros(len(examples), f32)
    _initialize(matrix, duals, unclipped_weights, np.zeros_like(unclipped_weights), squared_norms)

    state = (margins, costs, squared_norms, min_weights, unclipped_weights, duals, slack)
    for pass_index in range(pass_count):
        is_full_pass = pass_index % _FULL_PASS_INTERVAL == 0
        is_active = (duals > 0) | (slack > _INACTIVE_SLACK) | is_full_pass
        order = rng.permutation(np.flatnonzero(is_active & (costs > 0)))
        _run_pass(matrix, order, *state, update_duals=True)
    _run_pass(matrix, np.arange(len(duals)), *state, update_duals=False)

    weights = np.maximum(unclipped_weights, min_weights)
    regularizer = float(np.square(weights, dtype=float).sum()) / 2
    objective = regularizer + float((costs * np.maximum(slack, 0)).sum())
    lower_bound = float((duals * margins).sum()) + regularizer
    lower_bound -= float((weights * unclipped_weights).sum(dtype=float))
    return Solution(weights, objective, lower_bound, slack)


@reduction_helper
def _score_example(
    matrix: _SparseMatrix, example: int, weights: np.ndarray, min_weights: np.ndarray
) -> np.float32:
    """Return the dot product of an example with `weights` clipped at `min_weights`."""
    block_sum = f32(0)
    entry_sum = f32(0)
    for row in range(matrix.row_ends[example], matrix.row_ends[example + 1]):
        block = matrix.blocks[row]
        block_weights = weights[matrix.block_starts[row] :]
        for i in range(len(block)):
            block_sum += f32(block[i]) * block_weights[i]
        for entry in range(matrix.indices.shape[1]):
            i = matrix.indices[row, entry]
            entry_sum += matrix.values[row, entry] * max(weights[i], min_weights[i])
    return block_sum * matrix.block_scale + entry_sum


@kernel_helper
def _add_example(
    matrix: _SparseMatrix, example: int, factor: np.float32, weights: np.ndarray
) -> None:
    """Add `factor` times an example to `weights`."""
    block_factor = factor * matrix.block_scale
    for row in range(matrix.row_ends[example], matrix.row_ends[example + 1]):
        block = matrix.blocks[row]
        block_weights = weights[matrix.block_starts[row] :]
        for i in range(len(block)):
            block_weights[i] += block_factor * f32(block[i])
        for entry in range(matrix.indices.shape[1]):
            weights[matrix.indices[row, entry]] += factor * matrix.values[row, entry]


@kernel
def _initialize(
    matrix: _SparseMatrix,
    duals: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    squared_norms: np.ndarray,
) -> None:
    """Compute `weights` from `duals`, and `squared_norms` via `scratch`, as rows may overlap."""
    for example in range(len(duals)):
        _add_example(matrix, example, f32(1), scratch)
        squared_norms[example] = max(_score_example(matrix, example, scratch, scratch), 1e-6)
        _add_example(matrix, example, f32(-1), scratch)
        if duals[example] > 0:
            _add_example(matrix, example, duals[example], weights)


@kernel
def _run_pass(
    matrix: _SparseMatrix,
    order: np.ndarray,
    margins: np.ndarray,
    costs: np.ndarray,
    squared_norms: np.ndarray,
    min_weights: np.ndarray,
    weights: np.ndarray,
    duals: np.ndarray,
    slack: np.ndarray,
    update_duals: bool,
) -> None:
    """Write the slack of each example in `order`, and optionally optimize its dual variable."""
    for example in order:
        slack[example] = margins[example] - _score_example(matrix, example, weights, min_weights)
        unconstrained_dual = duals[example] + slack[example] / squared_norms[example]
        dual = f32(min(max(unconstrained_dual, 0), costs[example]))
        if update_duals and dual != duals[example]:
            _add_example(matrix, example, dual - duals[example], weights)
            duals[example] = dual
