"""The rules that select the people in the page's figures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from lcapose.evaluation.pose_errors import MAX_CORRECT_ERROR
from lcapose.reporting.matches import InstanceMatcher, Match
from lcapose.reporting.papers.content import Tile

Item = TypeVar("Item")


class Comparison(NamedTuple):
    """One instance under `mixture` and under `method`.

    Attributes:
        method: The method that is compared with `mixture`.
        mixture_joints: Shape (joint_count, 2).
        match: The instance, and its prediction by `method`, which is not None.
        stick_gain: The number of correct sticks of `method`, minus that of `mixture`.
    """

    method: str
    mixture_joints: np.ndarray
    match: Match
    stick_gain: int

    def draw_pair(self, matcher: InstanceMatcher, caption_prefix: str = "") -> Tile:
        """Draw both poses side by side, on the same region."""
        figures = [
            matcher.draw_sticks(self.match, self.mixture_joints, "mixture"),
            matcher.draw_sticks(self.match, self.match.step_joints[-1], self.method),
        ]
        change = (
            f"correct sticks {self.stick_gain:+d}" if self.stick_gain else "as many correct sticks"
        )
        return Tile(figures, f"{caption_prefix}{format_image_name(self.match)}: {change}")


def format_image_name(match: Match) -> str:
    """Return the last two components of the image's path, which identify a frame of Buffy."""
    return "/".join(match.image.file.split("/")[-2:])


def count_wrong_sticks(matcher: InstanceMatcher, match: Match, joints: np.ndarray) -> int:
    """Return how many labeled sticks of `match` the pose `joints` misses under strict PCP."""
    return int((matcher.compute_stick_errors(match.instance, joints) > MAX_CORRECT_ERROR).sum())


def compare_with_mixture(matcher: InstanceMatcher, method: str) -> list[Comparison]:
    """Compare the two poses of each instance that both `mixture` and `method` detect."""
    comparisons = []
    matches = zip(matcher.match_instances("mixture"), matcher.match_instances(method), strict=True)
    for baseline, match in matches:
        if baseline.person and match.person:
            wrong_before = count_wrong_sticks(matcher, match, baseline.person.joints)
            wrong_after = count_wrong_sticks(matcher, match, match.person.joints)
            comparisons.append(
                Comparison(method, baseline.person.joints, match, wrong_before - wrong_after)
            )
    return comparisons


def describe_changes(comparisons: Sequence[Comparison]) -> str:
    """Say how many of all `comparisons` gain, keep and lose correct sticks."""
    signs = [np.sign(comparison.stick_gain) for comparison in comparisons]
    return (
        f"Of the {len(signs)} people whom both methods detect, {signs.count(1)} gain correct "
        f"sticks, {signs.count(-1)} lose some, and {signs.count(0)} keep as many."
    )


def select_first_of_each_shot(comparisons: Iterable[Comparison], count: int) -> list[Comparison]:
    """Return the first `count` of `comparisons`, skipping near duplicates of an earlier one."""
    by_shot: dict[str, Comparison] = {}
    for comparison in comparisons:
        by_shot.setdefault(comparison.match.image.group_id, comparison)
    return list(by_shot.values())[:count]


def select_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of `items`, at equal distances from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[index] for index in indices]
