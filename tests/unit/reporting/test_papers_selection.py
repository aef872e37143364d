"""The rules that select and mark the people in the papers' figures."""

from types import SimpleNamespace

from lcapose.reporting.papers.clothing_figures import build_group_panel
from lcapose.reporting.papers.content import DatasetResults
from lcapose.reporting.papers.selection import (
    Comparison,
    describe_changes,
    select_evenly,
    select_first_of_each_shot,
)


def create_comparison(shot, stick_gain):
    match = SimpleNamespace(image=SimpleNamespace(group_id=shot))
    return Comparison("lca-paper", None, match, stick_gain)


def test_near_duplicates_are_shown_once_and_counted_each():
    comparisons = list(map(create_comparison, "aabcd", (3, 2, 1, 0, -1)))
    assert [each.stick_gain for each in select_first_of_each_shot(comparisons, 3)] == [3, 1, 0]
    assert "3 gain correct sticks, 1 lose some, and 1 keep" in describe_changes(comparisons)


def test_an_even_selection_spans_all_items_and_repeats_none():
    assert select_evenly(range(9), 3) == [0, 4, 8]
    assert select_evenly("ab", 3) == ["a", "b"]
    assert select_evenly([], 3) == []


def test_members_without_the_groups_most_frequent_label_are_marked():
    matches = [
        SimpleNamespace(
            instance=SimpleNamespace(attributes=labels),
            person=SimpleNamespace(attributes={"sleeve": "1"}),
        )
        for labels in ({"sleeve": "short"}, {"sleeve": "long"}, {}, {"sleeve": "long"})
    ]
    matcher = SimpleNamespace(match_instances=lambda _: matches, draw_sticks=lambda *_: None)
    (row,) = build_group_panel(
        [(DatasetResults("a", {"synthetic": False}, matcher), "sleeve")]
    ).rows
    expected = [("long", False), ("long", False), ("short", True)]
    assert [(tile.caption, tile.is_marked) for tile in row.tiles] == expected
    assert row.heading.endswith("2 of 3 are labelled long")
