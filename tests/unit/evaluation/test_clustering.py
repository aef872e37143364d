import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from lcapose.evaluation.clustering import compare_ari, compute_agreement, compute_pairwise_f1

IMAGE_IDS = [str(index) for index in range(100)]


def test_pairwise_f1_counts_pairs():
    assert compute_pairwise_f1(list("aaab"), list("xxyy")) == 40  # precision 1/2, recall 1/3


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz")), min_size=2))
def test_ari_equals_that_of_scikit_learn(pairs):
    labels, groups = zip(*pairs, strict=True)
    expected = 100 * adjusted_rand_score(labels, groups)
    assert compute_agreement(labels, groups)["ari"] == pytest.approx(expected, abs=0.006)


def test_a_difference_in_ari_has_a_paired_interval():
    labels = list("ab" * 50)
    independent_groups = list("xxyy" * 25)
    gain = compare_ari(labels, labels, independent_groups, IMAGE_IDS)
    assert 90 < gain["interval"][0] < gain["difference"] < 102
    no_gain = compare_ari(labels, independent_groups, independent_groups, IMAGE_IDS)
    assert no_gain == {"difference": 0, "interval": [0, 0]}


def test_near_duplicates_are_resampled_together():
    labels, first, second = (
        [value for value in values for _ in range(10)]
        for values in ("aaaaabbbbb", "xxxxyyyyyx", "xyxyxyxyxy")
    )
    shot_ids = [str(index // 10) for index in range(100)]
    shot_low, shot_high = compare_ari(labels, first, second, shot_ids)["interval"]
    frame_low, frame_high = compare_ari(labels, first, second, IMAGE_IDS)["interval"]
    assert shot_high - shot_low > 2 * (frame_high - frame_low)
