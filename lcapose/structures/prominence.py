"""Rank the people in an image by prominence, so that a small bystander is not the main person."""

from collections.abc import Sequence

from lcapose.structures.instance import Person

_MIN_PROMINENT_SCORE = 0.2  # about the threshold of `people`


def compute_prominence(score: float, box_area: float) -> float:
    """Return a person's rank key, which increases with `score`; the greatest is the main person.

    People below a score of 0.2 rank last, and by score alone. So a low threshold adds no large
    false detection ahead of a real person, and keeps the order that average precision needs.

    Args:
        score: From 0 to 1.
        box_area: In square pixels.
    """
    if score < _MIN_PROMINENT_SCORE:
        return score
    return 1 + score * box_area


def select_main_person(people: Sequence[Person]) -> int | None:
    """Return the index of the most prominent of an image's predictions, or None if it has none."""

    def get_prominence(index: int) -> float:
        person = people[index]
        assert person.box is not None
        return compute_prominence(person.score, float(person.box[2:].prod()))

    return max(range(len(people)), key=get_prominence, default=None)
