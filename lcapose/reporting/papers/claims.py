"""The papers' claims, each with the verdict of a paired comparison."""

from collections.abc import Iterator, Sequence
from typing import Any

from lcapose.config.methods import ADJUSTMENT_PAPER_METHOD, CLOTHING_PAPER_METHOD, METHODS
from lcapose.reporting.formats import Table
from lcapose.reporting.papers.content import DatasetResults
from lcapose.reporting.summary import format_claim

# The claim that each ablation tests, by removing what the claim credits.
_ABLATION_CLAIMS = {
    "paper-one-group": "Its latent groups improve the poses (against one group)",
    "paper-no-attributes": "Its clothing features improve the poses (against none)",
}


def build_claim_table(datasets: Sequence[DatasetResults]) -> Table:
    """Return a row for each claim and data set, the clothing paper's claims first."""
    rows_by_claim: dict[str, list[list[str]]] = {}
    for dataset in datasets:
        for claim, metric_name, comparison in _iterate_comparisons(dataset.scores):
            _, *result = format_claim(claim, metric_name, comparison)
            rows = rows_by_claim.setdefault(claim, [])
            rows.append(["" if rows else claim, dataset.label, *result])
    rows_by_claim[METHODS["adjusted"].claim] = rows_by_claim.pop(METHODS["adjusted"].claim)
    return Table(
        "The papers' claims",
        ["Claim", "Data", "Result", "Gain (paired 95% CI)"],
        [row for rows in rows_by_claim.values() for row in rows],
        "A claim is supported if its interval lies above 0, and contradicted if it lies below. The "
        "intervals are not corrected for multiple comparisons.",
    )


def _iterate_comparisons(scores: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each claim that a papers.json tests, the metric's name, and the claimed gain."""
    for method in (CLOTHING_PAPER_METHOD, ADJUSTMENT_PAPER_METHOD):
        yield METHODS[method].claim, "strict PCP", scores["against_mixture"][method]["strict_pcp"]
    for name, claim in _ABLATION_CLAIMS.items():
        if name in scores["ablations"]:
            loss = scores["ablations"][name]["against_default"]["strict_pcp"]
            low, high = loss["interval"]
            # Subtracting from 0 avoids a negative zero.
            gain = {"difference": 0 - loss["difference"], "interval": [0 - high, 0 - low]}
            yield claim, "strict PCP", gain
    for attribute, groupings in scores["clothing"].items():
        if gain := groupings.get("lca-paper", {}).get("against_kmeans"):
            yield (
                f"Relabelling clusters {attribute} better than ground truth + K-Means",
                "ARI",
                gain,
            )
