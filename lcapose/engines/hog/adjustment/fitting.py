"""Fit the adjustment's weights by minimizing the expected loss under a softmax over options."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from lcapose.engines.hog.adjustment.fitted import Adjuster, Adjustment, get_cue_names
from lcapose.structures.storage import stored

_INVERSE_TEMPERATURE = 4.0  # of the softmax
# L2 penalties, relative to a loss that is summed over decisions. The score's weight is almost
# unpenalized; otherwise the cues' weights would grow only to sharpen the softmax.
_SCORE_PENALTY = 0.01
_CUE_PENALTY = 2.0


@dataclass(frozen=True, eq=False)
class Decision:
    """A training example: the options of one step for one person.

    Attributes:
        step: The step's name, a key of `Adjustment.weights`.
        cues: Shape (option_count, cue_count).
        losses: Shape (option_count,); each option's loss, summed over sticks.
    """

    step: str = stored("step")
    cues: np.ndarray = stored("cues")
    losses: np.ndarray = stored("losses")


def record_decisions(adjuster: Adjuster, candidate_losses: np.ndarray) -> list[Decision]:
    """Run `adjuster` by the clothing model's score alone, and record the options of each step.

    Args:
        adjuster: Prepared for one training person.
        candidate_losses: Shape (stick_count, candidate_count).
    """
    decisions = []
    stick_indices = np.arange(len(candidate_losses))

    def record_and_select(step: str, cues: np.ndarray, choices: np.ndarray) -> int:
        losses = candidate_losses[stick_indices, choices].sum(axis=1)
        decisions.append(Decision(step, cues, losses))
        return int(cues[:, 0].argmax())

    list(adjuster.run_steps(record_and_select))
    return decisions


def fit_adjustment(
    decisions: Sequence[Decision], disabled_cues: Collection[str] = ()
) -> Adjustment:
    """Fit the weights of each step that occurs in `decisions`.

    Args:
        decisions: The results of `record_decisions` for all training people.
        disabled_cues: The names of the cues whose weight is fixed at 0.
    """
    decisions_by_step: dict[str, list[Decision]] = {}
    for decision in decisions:
        decisions_by_step.setdefault(decision.step, []).append(decision)
    return Adjustment(
        {step: _fit_step_weights(group, disabled_cues) for step, group in decisions_by_step.items()}
    )


def _fit_step_weights(decisions: list[Decision], disabled_cues: Collection[str]) -> np.ndarray:
    """Return one step's (cue_count,) weights, normalized so that the score's weight is 1."""
    cues = np.array([decision.cues for decision in decisions], float)
    losses = np.array([decision.losses for decision in decisions])
    initial_weights = np.eye(cues.shape[2])[0]
    penalties = np.where(initial_weights, _SCORE_PENALTY, _CUE_PENALTY)

    def compute_objective_and_gradient(delta: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(_INVERSE_TEMPERATURE * cues @ (initial_weights + delta), axis=1)
        expected_losses = (probabilities * losses).sum(axis=1, keepdims=True)
        logit_gradients = probabilities * (losses - expected_losses)
        gradient = _INVERSE_TEMPERATURE * np.einsum("do,doc->c", logit_gradients, cues)
        return expected_losses.sum() + penalties @ delta**2, gradient + 2 * penalties * delta

    bounds: list[tuple[int | None, int | None]] = [(0, None)]  # the score's weight can only grow
    for name in get_cue_names(decisions[0].step)[1:]:
        bounds.append((0, 0) if name in disabled_cues else (None, None))
    result = minimize(
        compute_objective_and_gradient, np.zeros_like(initial_weights), jac=True, bounds=bounds
    )
    weights = initial_weights + result.x
    return weights / weights[0]
