"""The table of model-labelled clothing attributes for Buffy, and its loader."""

from collections import Counter

import pytest

from lcapose.datasets.buffy_clothing import (
    BUFFY_CLOTHING_VALUES,
    get_buffy_clothing_labels,
    read_buffy_clothing_labels,
)
from lcapose.structures.dataset import LabeledImage
from tests.support.project import ROOT


def test_table_covers_the_test_episodes():
    episode_counts = Counter(episode for episode, _ in read_buffy_clothing_labels())
    assert episode_counts == {2: 76, 5: 108, 6: 92}


@pytest.mark.parametrize("name", BUFFY_CLOTHING_VALUES)
def test_values_and_counts_match_the_documentation(name):
    counts = Counter(labels.get(name) for labels in read_buffy_clothing_labels().values())
    values = BUFFY_CLOTHING_VALUES[name]
    assert set(counts) - {None} == set(values)
    cells = ", ".join(f"`{value}` {counts[value]}" for value in values)
    expected_row = f"| `{name}` | {cells} | {counts[None]} |"
    assert expected_row in (ROOT / "docs/buffy-labels.md").read_text()


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (
            "BUFFY/images/buffy_s5e5_original/006963.jpg",
            {"sleeve": "long", "neckline": "collar", "pattern": "plaid"},
        ),
        ("BUFFY/images/buffy_s5e3_original/006963.jpg", {}),
        ("PARSE/im0101.jpg", {}),
    ],
)
def test_labels_are_found_by_episode_and_frame(file, expected):
    assert get_buffy_clothing_labels(LabeledImage("buffy", file, 720, 405, ())) == expected
