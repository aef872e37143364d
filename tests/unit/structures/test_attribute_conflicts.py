"""Selecting attribute values that do not contradict each other."""

import itertools
import math

import numpy as np

from lcapose.structures.attribute_conflicts import AttributeConflict, select_consistent_values


def test_selection_equals_that_of_an_exhaustive_search():
    rng = np.random.default_rng(0)
    conflicts = [
        AttributeConflict("a", "x", "b", "x"),
        AttributeConflict("a", "x", "b", "y"),
        AttributeConflict("c", "y", "b", "z"),
        AttributeConflict("c", "y", "a", "y"),
    ]
    combinations = [
        dict(zip("abc", row, strict=True)) for row in itertools.product("xyz", repeat=3)
    ]
    allowed = [
        values
        for values in combinations
        if not any(
            (values[item.name], values[item.other_name]) == (item.value, item.other_value)
            for item in conflicts
        )
    ]
    for _ in range(100):
        scores = {name: dict(zip("xyz", rng.dirichlet([1] * 3), strict=True)) for name in "abc"}
        products = [math.prod(scores[name][row[name]] for name in row) for row in allowed]
        values, confidences = select_consistent_values(scores, conflicts)
        assert values == allowed[np.argmax(products)]
        assert confidences == {name: scores[name][value] for name, value in values.items()}


def test_less_confident_attribute_without_an_alternative_becomes_unknown():
    scores = {"a": {"x": 0.4}, "b": {"x": 0.9}, "c": {}}
    values, confidences = select_consistent_values(scores, [AttributeConflict("a", "x", "b", "x")])
    assert values == {"a": "unknown", "b": "x", "c": "unknown"}
    assert confidences == {"a": 0, "b": 0.9, "c": 0}
