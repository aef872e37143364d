"""Naming the latent groups after their members' labels."""

from lcapose.engines.hog.clothing.groups import name_groups


def name_single_view_groups(groups, labels, group_count):
    return name_groups(enumerate(groups), dict(enumerate(labels)), group_count)


def test_only_a_clear_majority_names_a_group():
    groups = [0] * 5 + [1] * 6 + [2] * 4
    labels = ["long"] * 5 + ["short", "none"] * 3 + ["long"] * 3 + [None]
    assert name_single_view_groups(groups, labels, group_count=4) == ["long", "2", "3", "4"]


def test_numeric_labels_do_not_collide_with_group_numbers():
    names = name_single_view_groups([0] * 3 + [1] * 3, ["2"] * 3 + ["3"] * 3, group_count=3)
    assert names == ["2", "3", "group 3"]


def test_a_person_counts_once_regardless_of_view_count():
    assignments = [("ann", 0)] * 8 + [(name, group) for name in "xyz" for group in (1, 1, 0)]
    labels = {"ann": "long"} | dict.fromkeys("xyz", "short")
    assert name_groups(assignments, labels, group_count=2) == ["1", "short"]
