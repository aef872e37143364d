"""Lay out the contents of `metrics.json` and `ablation.json` as tables. Empty ones are omitted."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from lcapose.config.methods import METHODS
from lcapose.evaluation.pixel_error import CONFIDENCE_BIN_EDGES
from lcapose.evaluation.results import MISSED_GROUP
from lcapose.reporting.formats import Table, format_interval, format_number
from lcapose.reporting.papers import quoted

Metrics = Mapping[str, Any]

_METRIC_TITLES = {"toolkit_pcp": "Toolkit PCP", "strict_pcp": "Strict PCP", "pck": "PCK"}
_METRIC_DEFINITIONS = {
    "toolkit_pcp": "The Buffy toolkit's more lenient PCP, over the frames with a detection only.",
    "strict_pcp": "The percentage of sticks with both endpoint errors within half their length.",
    "pck": "The percentage of joints with an error within a fixed fraction of the instance's size.",
}
_RECALL_NOTE = "Recall counts the instances that a prediction matches by box overlap."
_UNTHRESHOLDED_NOTE = "Each image's top detections count, including those below the threshold."
_QUOTED_F1_NOTE = (
    "The clothing paper reports these F1 scores for sleeve, neckline and pattern: "
    "55.6, 68.8 and 80.8 on Buffy; 57.2, 60.3 and 74.7 on its own data set, DL."
)


def format_heading(dataset: str, description: str, synthetic: bool) -> str:
    """Return "DATASET: DESCRIPTION", marked if the results are on `synthetic` images."""
    heading = f"{dataset}: {description}"
    return f"{heading} (synthetic images)" if synthetic else heading


def format_method_legend(row_names: Iterable[str]) -> str:
    """Describe the methods among `row_names`, which may be followed by a comma and an ablation."""
    names = dict.fromkeys(row_name.partition(",")[0] for row_name in row_names)
    return " ".join(f"{name}: {METHODS[name].description}." for name in names if name in METHODS)


def _join_sentences(*sentences: str) -> str:
    return " ".join(sentence for sentence in sentences if sentence)


def _format_difference(comparison: Metrics) -> list[str]:
    """Return the cells of a paired difference and of its confidence interval."""
    return [
        format_number(comparison["difference"], "+.1f"),
        format_interval(comparison["interval"], "+.1f"),
    ]


def build_metric_tables(metrics: Metrics, times: Mapping[str, float]) -> Iterator[Table]:
    """Yield all tables of one data set, those at the default threshold first.

    Args:
        metrics: The contents of `metrics.json`.
        times: The median inference time an image in milliseconds, by method.
    """
    default = metrics["default_threshold"]
    pose_tables = [
        table._replace(title=f"{table.title} at the default threshold")
        for table in build_pose_tables(default["methods"])
    ]
    pixel_tables = list(_build_pixel_error_tables(metrics["pixel_error"]))
    if metrics["human"]:
        yield from pose_tables + pixel_tables
    else:
        yield from pixel_tables + pose_tables
    for table in build_pose_tables(metrics.get("by_source", {}), "test set"):
        yield table._replace(title=f"{table.title} of {default['method']} by test set")
    for table in build_pose_tables(metrics["methods"]):
        note = _join_sentences(_UNTHRESHOLDED_NOTE, format_method_legend(metrics["methods"]))
        yield table._replace(title=f"{table.title} without a threshold", note=note)
    if metrics["against_mixture"]:
        yield _build_gain_table(metrics)
    if "ceiling" in metrics:
        yield _build_oracle_table(metrics["ceiling"])
    if metrics["clothing"]:
        yield _build_clothing_table("Clothing groups", metrics["clothing"])
    if metrics["clothing_photos"]:
        title = "Clothing groups on the Clothing Attributes data set (validation images)"
        yield _build_clothing_table(title, metrics["clothing_photos"])
    relabeling_table = _build_relabeling_table(metrics)
    if relabeling_table.rows and metrics["attributes"]:
        yield relabeling_table
    yield Table(
        title="Median inference time per image",
        header=["method", "ms"],
        rows=[[method, format_number(milliseconds)] for method, milliseconds in times.items()],
        note="Measured on one thread, while other jobs were running.",
    )


def build_pose_tables(
    summaries: Mapping[str, Metrics], row_name: str = "method"
) -> Iterator[Table]:
    """Yield a table for each of toolkit PCP, strict PCP and PCK that `summaries` contain.

    Args:
        summaries: The results of `summarize_errors`, one for each row.
        row_name: The header of the first column.
    """
    for key, title in _METRIC_TITLES.items():
        measured = {name: summary for name, summary in summaries.items() if key in summary}
        if not measured:
            continue
        is_toolkit = key == "toolkit_pcp"
        part_names = next(iter(measured.values()))[key]["parts"]
        header = [row_name, "total", "95% CI", "detection rate" if is_toolkit else "recall"]
        header += [name.replace("_", " ") for name in part_names]
        rows = []
        for name, summary in measured.items():
            result = summary[key]
            recall = result["detected"] if is_toolkit else summary["matched"]
            row = [name, format_number(result["total"]), format_interval(result["interval"])]
            rows.append(
                [*row, format_number(recall), *map(format_number, result["parts"].values())]
            )
        if is_toolkit:
            for name in (quoted.YANG_RAMANAN, quoted.CLOTHING_PAPER):
                torso, upper_arms, lower_arms, head, total = quoted.BUFFY_PCP[name]
                parts = map(format_number, (torso, head, upper_arms, lower_arms))
                rows.append([f"{name} (quoted)", format_number(total), "", "", *parts])
        recall_note = "" if is_toolkit else _RECALL_NOTE
        note = _join_sentences(
            _METRIC_DEFINITIONS[key], recall_note, format_method_legend(summaries)
        )
        yield Table(title, header, rows, note)


def _build_pixel_error_tables(pixel_error: Metrics) -> Iterator[Table]:
    """Yield the errors by joint and by confidence bin, unless no instance was detected."""
    if pixel_error["mean"] is None:
        return
    results = [("all joints", pixel_error), *pixel_error["joints"].items()]
    columns = {
        "mean": "mean",
        "median": "median",
        "outlier_percent": "% outliers",
        "confidence": "mean confidence",
    }
    if pixel_error["unlabelled_confidence"] is not None:
        columns["unlabelled_confidence"] = "mean confidence if unlabelled"
    yield Table(
        title="Error in pixels",
        header=["joint", *columns.values()],
        rows=[
            [name, *(format_number(result[key], ".2f") for key in columns)]
            for name, result in results
        ],
        note=f"Over all labelled joints of the {pixel_error['found']:.1f}% of the instances that "
        "have a prediction. An outlier is off by over a tenth of its subject's size.",
    )
    yield Table(
        title="Error in pixels by confidence",
        header=["joint", *(f"{low:g} to {high:g}" for low, high in pairwise(CONFIDENCE_BIN_EDGES))],
        rows=[
            [name, *map(_format_confidence_bin, result["by_confidence"])]
            for name, result in results
        ],
        note="The mean error in each confidence bin, with the number of joints in parentheses.",
    )


def _format_confidence_bin(confidence_bin: Metrics) -> str:
    if not confidence_bin["points"]:
        return ""
    return f"{confidence_bin['mean']:.2f} ({confidence_bin['points']})"


def _build_gain_table(metrics: Metrics) -> Table:
    """Return each method's paired difference in strict PCP from the first method."""
    rows = []
    for method, comparison in metrics["against_mixture"].items():
        oracle = metrics["pool_ceilings"].get(method, {}).get("total")
        rows.append([method, *_format_difference(comparison), format_number(oracle)])
    baseline = next(iter(metrics["methods"]))
    return Table(
        title=f"Strict PCP relative to {baseline}, without a threshold",
        header=["method", "difference", "paired 95% CI", "oracle"],
        rows=rows,
        note=_join_sentences(
            "The oracle is an upper bound: it selects the best candidate in the method's pool.",
            format_method_legend(metrics["methods"]),
        ),
    )


def _build_oracle_table(oracle: Metrics) -> Table:
    """Return the strict PCP of the best of all candidates, in total and by part."""
    values = {"total": oracle["total"], **oracle["parts"]}
    return Table(
        title="Oracle strict PCP over all candidates",
        header=[name.replace("_", " ") for name in values],
        rows=[list(map(format_number, values.values()))],
        note="An upper bound: the best of all candidates around the default method's matches.",
    )


def _build_clothing_table(title: str, results: Mapping[str, Metrics]) -> Table:
    """Return the agreement of groups with labels. `results` is keyed by attribute and grouping."""
    groupings = sorted({grouping for by_grouping in results.values() for grouping in by_grouping})
    rows = []
    for grouping in groupings:
        row = [grouping]
        for by_grouping in results.values():
            row += _format_agreement(by_grouping.get(grouping))
        rows.append(row)
    baseline_row = ["single group (baseline)"]
    for by_grouping in results.values():
        single_group_f1 = next(iter(by_grouping.values()))["one_group_f1"]
        baseline_row += [format_number(single_group_f1), "0.0", ""]

    columns = [f"{attribute} {name}" for attribute in results for name in ("F1", "ARI", "sizes")]
    note = _join_sentences(
        "Pairwise F1 and adjusted Rand index (ARI, 0 at chance) of the groups against labels that "
        "training does not use, and the size of each group.",
        _QUOTED_F1_NOTE if "sleeve" in results else "",
        format_method_legend(groupings),
    )
    return Table(title, ["grouping", *columns], [*rows, baseline_row], note)


def _format_agreement(agreement: Metrics | None) -> list[str]:
    """Return the F1, ARI and group size cells of one grouping of one attribute."""
    if agreement is None:
        return ["", "", ""]
    sizes = [
        f"{size} {MISSED_GROUP}" if group == MISSED_GROUP else str(size)
        for group, size in agreement["sizes"].items()
    ]
    return [format_number(agreement["f1"]), format_number(agreement["ari"]), "/".join(sizes)]


def _build_relabeling_table(metrics: Metrics) -> Table:
    """Return how many latent labels each round changed. The first round changes none."""
    rows = [
        [preset, str(round_index), str(record["people"]), *map(str, record["changed"])]
        for preset, history in metrics["relabelling"].items()
        for round_index, record in enumerate(history[1:], start=1)
    ]
    return Table(
        title="Latent labels changed in each relabelling round",
        header=["method", "round", "training samples", *metrics["attributes"]],
        rows=rows,
        note=format_method_legend(metrics["relabelling"]),
    )


def build_ablation_tables(rows: Mapping[str, Metrics]) -> Iterator[Table]:
    """Yield the tables of `ablation.md` from the `rows` of `ablation.json`."""
    for key in ("strict_pcp", "pck"):
        cells = []
        for name, row in rows.items():
            comparison = ["", "", ""]
            if row["against"] != name:
                comparison = [row["against"], *_format_difference(row[key])]
            cells.append([name, format_number(row[key]["total"]), *comparison])
        yield Table(
            title=_METRIC_TITLES[key],
            header=["method, ablation", "total", "baseline", "difference", "paired 95% CI"],
            rows=cells,
            note=_join_sentences(_UNTHRESHOLDED_NOTE, format_method_legend(rows)),
        )

    clothing_results: dict[str, dict[str, Any]] = {}
    for name, row in rows.items():
        for attribute, agreement in row["clothing"].items():
            clothing_results.setdefault(attribute, {})[name] = agreement
    if clothing_results:
        yield _build_clothing_table("Clothing groups", clothing_results)

    overrides = [
        [name, json.dumps(row["settings"])] for name, row in rows.items() if row["settings"]
    ]
    if overrides:
        yield Table("Settings of each ablation", ["method, ablation", "settings"], overrides)
