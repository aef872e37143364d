import numpy as np
import pytest

from lcapose.retrieval.embedding import EMBEDDED_REGIONS
from lcapose.retrieval.ranking import compute_similarities


def test_hidden_region_counts_as_the_mean_and_a_row_without_any_is_not_ranked():
    rows = np.array(
        [([127, 0], [127, 0]), ([127, 0], [0, 127]), ([127, 0], [0, 0]), ([0, 0], [0, 0])],
        [("torso", "i1", (2,)), ("legs", "i1", (2,))],
    )
    torso_weight = EMBEDDED_REGIONS["torso"].total_weight
    torso_fraction = torso_weight / (torso_weight + EMBEDDED_REGIONS["legs"].total_weight)
    expected = [1, torso_fraction, (1 + torso_fraction) / 2, np.nan]
    similarities = compute_similarities(rows, rows[0], ["torso", "legs"])
    assert similarities == pytest.approx(expected, nan_ok=True)
    similarities = compute_similarities(rows, rows[0], ["legs"])
    assert similarities == pytest.approx([1, 0, np.nan, np.nan], nan_ok=True)


def test_duplicate_ranks_first_and_an_uncertain_match_last():
    rows = np.array([([60, 40],), ([127, 0],), ([70, 0],)], [("torso", "i1", (2,))])
    expected = [1, 60 / 127, 60 * 70 / 127**2]
    assert compute_similarities(rows, rows[0], ["torso"]) == pytest.approx(expected)
