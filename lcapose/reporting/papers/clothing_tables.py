"""The clothing paper's Tables 2 to 5 with lcapose's rows, and the ablations of its method."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from lcapose.evaluation.papers import UPPER_BODY_GROUPS
from lcapose.evaluation.results import format_kmeans_name
from lcapose.reporting.formats import Table, format_interval, format_number
from lcapose.reporting.papers.content import DatasetResults, format_difference

QuotedRows = Mapping[str, Sequence[float]]

_ATTRIBUTES = ("sleeve", "neckline", "pattern")
_POSE_METHODS = ("mixture", "lca-paper", "final")
# Each row's title, and its key in the `clothing` of papers.json.
_GROUPINGS = {
    "Yang and Ramanan + K-Means": format_kmeans_name("lca-paper", "mixture"),
    "ground truth + K-Means": format_kmeans_name("lca-paper", "true"),
    "lca-paper": "lca-paper",
    "final": "final",
}
_NOT_LABELED = "not labelled"


def build_pcp_table(
    title: str, quoted_name: str, quoted: QuotedRows, datasets: Sequence[DatasetResults], note: str
) -> Table:
    """Return Table 2 or 3: the `quoted` rows on the set `quoted_name`, then those of `datasets`."""
    rows = [
        [method, f"{quoted_name}, quoted", *map(format_number, values), "", ""]
        for method, values in quoted.items()
    ]
    for dataset in datasets:
        for method in _POSE_METHODS:
            pcp = dataset.scores["methods"][method]["toolkit_pcp"]
            values = [*(pcp["parts"][group] for group in UPPER_BODY_GROUPS), pcp["total"]]
            interval = format_interval(pcp["interval"])
            detected = format_number(pcp["detected"])
            rows.append([method, dataset.label, *map(format_number, values), interval, detected])
    header = ["Method", "Data", "Torso", "Upper arms", "Lower arms", "Head", "Total"]
    return Table(title, [*header, "95% CI", "Detected"], rows, note)


def build_f1_table(
    title: str, quoted_name: str, quoted: QuotedRows, datasets: Sequence[DatasetResults], note: str
) -> Table:
    """Return Table 4 or 5, with the arguments of `build_pcp_table`, and with ARI beside F1."""
    rows = [
        [method, f"{quoted_name}, quoted", *(cell for f1 in values for cell in (f"{f1:.1f}", ""))]
        for method, values in quoted.items()
    ]
    for dataset in datasets:
        clothing = dataset.scores["clothing"]
        for row_title, grouping in _GROUPINGS.items():
            agreements = [clothing.get(attribute, {}).get(grouping) for attribute in _ATTRIBUTES]
            rows.append([row_title, dataset.label, *_format_agreements(agreements)])
        agreements = [clothing.get(name, {}).get("lca-paper") for name in _ATTRIBUTES]
        single_group = [each and {"f1": each["one_group_f1"], "ari": 0} for each in agreements]
        rows.append(["everyone in one group", dataset.label, *_format_agreements(single_group)])
    columns = [
        cell for name in (*_ATTRIBUTES, "total") for cell in (f"{name.capitalize()} F1", "ARI")
    ]
    return Table(title, ["Method", "Data", *columns], rows, note)


def _format_agreements(agreements: Sequence[Mapping[str, Any] | None]) -> list[str]:
    """Return F1 and ARI for each attribute, then their means if every attribute has labels."""
    measured = [agreement for agreement in agreements if agreement]
    cells = []
    for agreement in agreements:
        if agreement:
            cells += [format_number(agreement["f1"]), format_number(agreement["ari"])]
        else:
            cells += [_NOT_LABELED, ""]
    if len(measured) < len(agreements):
        return [*cells, _NOT_LABELED, ""]
    return cells + [format_number(fmean(each[key] for each in measured)) for key in ("f1", "ari")]


def build_gain_table(datasets: Sequence[DatasetResults]) -> Table:
    """Return the paired gains over `mixture` that Tables 2 and 3 imply, for every data set."""
    rows = []
    for dataset in datasets:
        for method in _POSE_METHODS[1:]:
            gains = dataset.scores["against_mixture"][method]
            cells = [
                format_difference(gains[key]) for key in ("toolkit_pcp", "lower_arm", "strict_pcp")
            ]
            rows.append([method, dataset.label, *cells])
    return Table(
        "Paired gains over mixture",
        ["Method", "Data", "Toolkit PCP", "Its lower arms", "Strict PCP"],
        rows,
    )


def build_ablation_table(datasets: Sequence[DatasetResults]) -> Table:
    """Return each ablation of `lca-paper` on the test split, against it and against `mixture`."""
    rows = []
    descriptions = {}
    for dataset in datasets:
        for name, ablation in dataset.scores["ablations"].items():
            descriptions[name] = f"{name}: `{json.dumps(ablation['settings'])}`."
            against_default = ablation["against_default"]
            rows.append(
                [
                    name,
                    dataset.label,
                    format_number(against_default["strict_pcp"]["total"]),
                    format_difference(ablation["against_mixture"]["strict_pcp"]),
                    format_difference(against_default["strict_pcp"]),
                    format_difference(against_default["toolkit_pcp"]),
                ]
            )
    header = ["Ablation", "Data", "Strict PCP", "Minus mixture", "Minus lca-paper"]
    note = (
        "The paper has no ablation. Each row trains `lca-paper` again with one change, and scores "
        "it on the test split, where the paper measures its gain."
    )
    return Table(
        "Ablations of lca-paper",
        [*header, "Toolkit PCP minus lca-paper"],
        rows,
        " ".join([note, *descriptions.values()]),
    )
