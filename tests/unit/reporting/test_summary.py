"""The report's summary and its table of the papers' claims."""

import pytest

from lcapose.reporting.summary import build_claim_tables, format_summary


def create_metrics(**overrides):
    """Return the entries of `metrics.json` that the summary and the claims read."""
    metrics = {
        "human": False,
        "images": 4,
        "people": 5,
        "training": {"released": False, "images": 18, "people": 20, "person_free_images": 0},
        "default_threshold": {
            "method": "final",
            "recall": 80.0,
            "strict_pcp": 70.0,
            "methods": {"final": {"strict_pcp": {"interval": [60.0, 75.0]}}},
            "person_free_images": 10,
            "with_false_people": 1,
        },
        "pixel_error": {
            "found": 80.0,
            "mean": 2.5,
            "median": 2.0,
            "outlier_percent": 12.5,
            "surplus": 0,
        },
        "against_mixture": {},
        "clothing": {},
        "clothing_photos": {},
    }
    return metrics | overrides


@pytest.mark.parametrize(
    ("category", "human", "noun"),
    [
        ("mouse", False, "mouse instances"),
        ("athlete", True, "athlete instances"),
        ("person", True, "people"),
        ("subject", False, "subjects"),
        (None, True, "people"),
        (None, False, "subjects"),
    ],
)
def test_the_summary_names_subjects_by_their_category(category, human, noun):
    summary = format_summary(create_metrics(human=human), category)
    assert f"trained on 20 {noun} in 18 images." in summary
    assert f"5 {noun} in 4 held-out images" in summary
    assert ("people" in summary or "person" in summary) == (noun == "people")


def test_the_summary_states_the_percentage_of_outliers():
    assert "12.5% of the joints are off by over a tenth" in format_summary(create_metrics())


def test_the_summary_has_no_pixel_error_if_nothing_was_detected():
    summary = format_summary(create_metrics(pixel_error={"found": 0.0, "mean": None}))
    assert "0.0% of the instances have a prediction" in summary
    assert "pixels" not in summary


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [([0.1, 2], "supported"), ([-2, -0.1], "contradicted"), ([0, 2], "no significant difference")],
)
def test_a_claims_verdict_follows_its_confidence_interval(interval, verdict):
    gains = {"adjusted": {"difference": sum(interval) / 2, "interval": interval}}
    (table,) = build_claim_tables(create_metrics(against_mixture=gains))
    assert table.rows[0][1] == verdict


def test_the_clothing_claim_states_the_pool_that_it_depends_on():
    gain = {"difference": 3.4, "interval": [2.3, 4.6]}
    metrics = create_metrics(
        against_mixture={"adjusted": gain, "lca-paper": gain}, pools={"lca-paper": 0.05}
    )
    (table,) = build_claim_tables(metrics)
    assert table.rows[1][0].endswith("(lca-paper with pool 0.05)")
    assert "only with `pool: 0.03`" in table.note
    assert "40 candidates, the method loses 22.6 points" in table.note
    assert "as published" not in table.note


def test_there_is_no_claim_table_without_a_papers_method():
    assert build_claim_tables(create_metrics()) == []
