"""Select attribute values that do not contradict each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lcapose.structures.instance import UNKNOWN_ATTRIBUTE
from lcapose.structures.storage import stored

_MIN_SCORE = 1e-12  # keeps logarithms finite; also the score of "unknown"

# By attribute name, a score from 0 to 1 for each candidate value.
AttributeScores = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class AttributeConflict:
    """Two attribute values that one subject cannot have together."""

    name: str = stored("name")
    value: str = stored("value")
    other_name: str = stored("other_name")
    other_value: str = stored("other_value")


def select_consistent_values(
    scores: AttributeScores, conflicts: Sequence[AttributeConflict]
) -> tuple[dict[str, str], dict[str, float]]:
    """Return the combination of values with the greatest product of `scores` and no conflict.

    Returns:
        Each attribute's value, and that value's score, both keyed by its name. An attribute with
        no possible value is "unknown", with a score of 0.
    """
    values = {
        name: max(candidates, key=candidates.__getitem__, default=UNKNOWN_ATTRIBUTE)
        for name, candidates in scores.items()
    }
    for conflict in conflicts:
        pair = [(conflict.name, conflict.value), (conflict.other_name, conflict.other_value)]
        if all(values.get(name) == value for name, value in pair):
            alternatives = [
                select_consistent_values(_remove_candidate(scores, name, value), conflicts)
                for name, value in pair
            ]
            return max(alternatives, key=lambda selection: _sum_logarithms(selection[1]))
    return values, {name: scores[name].get(value, 0.0) for name, value in values.items()}


def _remove_candidate(scores: AttributeScores, name: str, value: str) -> AttributeScores:
    remaining = {other: score for other, score in scores[name].items() if other != value}
    return {**scores, name: remaining}


def _sum_logarithms(scores: Mapping[str, float]) -> float:
    return sum(math.log(max(score, _MIN_SCORE)) for score in scores.values())
