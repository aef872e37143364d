"""Pegasos: stochastic subgradient descent on ½|w|² + C Σ_groups max(0, max_i margin_i - w·x_i).

A group of one row is a binary hinge loss. A group of several rows shares one slack variable, as in
a structured SVM.
"""

import numpy as np
from numpy import float32 as f32

from lcapose.runtime.jit import kernel, reduction_helper


def run_pegasos(
    weights: np.ndarray,
    rows: np.ndarray,
    margins: np.ndarray,
    group_ends: np.ndarray,
    c: float,
    pass_count: int,
    completed_passes: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Run Pegasos from `weights`, and return the mean iterate of the second half of the passes.

    Args:
        weights: Shape (feature_count,); the initial weights, which are not modified.
        rows: Shape (row_count, feature_count), float32; the signed feature vectors.
        margins: Shape (row_count,), float32.
        group_ends: Shape (group_count + 1,). Group g is `rows[group_ends[g] : group_ends[g + 1]]`,
            which may be empty.
        c: The weight of the loss.
        pass_count: The number of passes over all groups.
        completed_passes: The number of passes that led to `weights`; it sets the step size.
        rng: Shuffles the groups in each pass.

    Returns:
        Shape (feature_count,), float32.
    """
    group_count = len(group_ends) - 1
    weights = weights.astype(f32)
    mean_weights = np.zeros(len(weights), f32)
    first_averaged_pass = pass_count // 2
    averaged_step_count = (pass_count - first_averaged_pass) * group_count
    for pass_index in range(pass_count):
        is_averaged = pass_index >= first_averaged_pass
        _run_pass(
            weights=weights,
            rows=rows,
            margins=margins,
            group_ends=group_ends,
            order=rng.permutation(group_count),
            inverse_lambda=c * group_count,
            step=(completed_passes + pass_index) * group_count,
            averaging_weight=f32(1 / averaged_step_count if is_averaged else 0),
            mean_weights=mean_weights,
        )
    return mean_weights


@reduction_helper
def _compute_dot_product(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = f32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _run_pass(
    weights: np.ndarray,
    rows: np.ndarray,
    margins: np.ndarray,
    group_ends: np.ndarray,
    order: np.ndarray,
    inverse_lambda: float,
    step: int,
    averaging_weight: np.float32,
    mean_weights: np.ndarray,
) -> None:
    """Take one step for each group in `order`, and update `weights` and `mean_weights` in place."""
    for group in order:
        step += 1
        most_violated_row = 0
        max_slack = f32(0)
        for row in range(group_ends[group], group_ends[group + 1]):
            slack = margins[row] - _compute_dot_product(weights, rows[row])
            if slack > max_slack:
                most_violated_row = row
                max_slack = slack
        decay = f32(1 - 1 / step)
        step_size = f32(inverse_lambda / step if max_slack > 0 else 0.0)
        direction = rows[most_violated_row] if max_slack > 0 else weights
        for i in range(len(weights)):
            weights[i] = decay * weights[i] + step_size * direction[i]
            mean_weights[i] += averaging_weight * weights[i]
