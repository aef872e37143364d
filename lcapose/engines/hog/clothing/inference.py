"""MAP inference over candidates and attribute values: Algorithms 2 to 4, and an exact search."""

from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.clothing.model import Potentials
from lcapose.runtime.jit import kernel

_VECTOR_WIDTH = 16  # float32 lanes; batches are padded to a multiple, so that no scalar loop runs


class Assignment(NamedTuple):
    """A pose with attribute values.

    Attributes:
        choice: Shape (stick_count,); a candidate index for each stick.
        values: Shape (attribute_count,); a value for each attribute.
        score: The model's score of `choice` and `values`.
        subtree_scores: Shape (stick_count, candidate_count); under `values`, the best score of
            each candidate together with all of its descendants.
    """

    choice: np.ndarray
    values: np.ndarray
    score: float
    subtree_scores: np.ndarray


def infer_assignment(potentials: Potentials, *, exact: bool) -> Assignment:
    """Maximize the score with `infer_exactly` if `exact`, and else with `infer_by_alternation`."""
    if exact:
        return infer_exactly(potentials)
    return infer_by_alternation(potentials)


def infer_pose(potentials: Potentials, values: np.ndarray) -> Assignment:
    """Find the best pose for fixed attribute `values` by dynamic programming (Algorithm 4)."""
    pairs = zip(potentials.attributes, values, strict=True)
    subtree_scores = potentials.unary + sum(scores[value] for scores, value in pairs)
    _run_upward_pass(
        potentials.parents, potentials.links, subtree_scores[..., None], np.empty(1, np.float32)
    )
    choice = backtrack_choices(potentials, subtree_scores, subtree_scores[0].argmax())
    return Assignment(choice, values, float(subtree_scores[0, choice[0]]), subtree_scores)


def backtrack_choices(
    potentials: Potentials, subtree_scores: np.ndarray, root_candidates: np.ndarray | np.intp
) -> np.ndarray:
    """Find the best pose for each given candidate of the root stick.

    Args:
        potentials: The factor graph's scores.
        subtree_scores: As in `Assignment`.
        root_candidates: One candidate index, or an array of shape (pose_count,).

    Returns:
        Candidate indices of shape (stick_count,) or (pose_count, stick_count).
    """
    choices = np.empty((len(subtree_scores), *root_candidates.shape), np.int64)
    choices[0] = root_candidates
    for stick, parent in enumerate(potentials.parents[1:], start=1):
        scores = potentials.links[stick].T[choices[parent]] + subtree_scores[stick]
        choices[stick] = scores.argmax(axis=-1)
    return choices.T


def infer_values(potentials: Potentials, choice: np.ndarray) -> np.ndarray:
    """Return the (attribute_count,) best attribute values for the pose `choice` (Algorithm 2)."""
    stick_indices = np.arange(len(choice))
    values = [
        scores[:, stick_indices, choice].sum(axis=1).argmax() for scores in potentials.attributes
    ]
    return np.array(values, np.int64)


def infer_by_alternation(potentials: Potentials) -> Assignment:
    """Alternate `infer_values` and `infer_pose` until the score stops rising (Algorithm 3).

    It starts from the mixture's best pose, and can stop at a local optimum.
    """
    initial_choice = np.zeros(len(potentials.unary), np.int64)
    best = infer_pose(potentials, infer_values(potentials, initial_choice))
    while True:
        assignment = infer_pose(potentials, infer_values(potentials, best.choice))
        if assignment.score <= best.score:
            return best
        best = assignment


def infer_exactly(potentials: Potentials) -> Assignment:
    """Find the global optimum by running Algorithm 4 on all combinations of values as one batch."""
    unary_shape = potentials.unary.shape
    scores = potentials.unary[..., None]
    for attribute_scores in potentials.attributes:
        scores = scores[..., None] + attribute_scores.transpose(1, 2, 0)[:, :, None]
        scores = scores.reshape(*unary_shape, -1)
    combination_count = scores.shape[2]
    batch_size = combination_count + -combination_count % _VECTOR_WIDTH
    batch = np.zeros((*unary_shape, batch_size), np.float32)
    batch[..., :combination_count] = scores
    _run_upward_pass(potentials.parents, potentials.links, batch, np.empty(batch_size, np.float32))
    best_combination = batch[0, :, :combination_count].max(axis=0).argmax()
    value_counts = [len(attribute_scores) for attribute_scores in potentials.attributes]
    values = np.array(np.unravel_index(best_combination, value_counts), np.int64)
    return infer_pose(potentials, values)


@kernel
def _run_upward_pass(
    parents: np.ndarray, links: np.ndarray, scores: np.ndarray, message: np.ndarray
) -> None:
    """Add to each candidate's score the best score of its descendants, in place.

    `scores` has shape (stick_count, candidate_count, batch_size). `message` is scratch space of
    shape (batch_size,).
    """
    for stick in range(len(parents) - 1, 0, -1):
        for parent_candidate in range(links.shape[2]):
            message[:] = -np.inf
            for candidate in range(links.shape[1]):
                link_score = links[stick, candidate, parent_candidate]
                child_scores = scores[stick, candidate]
                for i in range(len(message)):
                    score = child_scores[i] + link_score
                    message[i] = score if score > message[i] else message[i]
            parent_scores = scores[parents[stick], parent_candidate]
            for i in range(len(message)):
                parent_scores[i] += message[i]
