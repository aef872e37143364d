"""The workflow's report: one self-contained HTML page with a section for each data set."""

import csv
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lcapose.evaluation.metrics import measure_method_errors
from lcapose.evaluation.results import Predictions
from lcapose.reporting import charts
from lcapose.reporting.drawing import draw_hog_templates
from lcapose.reporting.formats import Table
from lcapose.reporting.galleries import GalleryBuilder
from lcapose.reporting.html import (
    Figure,
    Gallery,
    encode_data_uri,
    encode_image_uri,
    render_template,
)
from lcapose.reporting.label_errors import LabelCheck
from lcapose.reporting.summary import build_claim_tables, format_instance_count, format_summary
from lcapose.reporting.tables import Metrics, build_metric_tables, format_heading
from lcapose.structures.dataset import EvaluationSet


@dataclass
class TrainingRecord:
    """What a model's training left to plot. The report shows the fields that are not empty.

    Attributes:
        losses: Arrays of shape (step_count,) by network head.
        mixture_history: The mixture's SVM statistics for each round.
        clothing_history: The clothing model's statistics for each round.
        filters: The mixture's templates, of shape (part_count, type_count, 5, 5, channel_count).
    """

    losses: Mapping[str, np.ndarray] = field(default_factory=dict)
    mixture_history: Sequence[Mapping] = ()
    clothing_history: Sequence[Mapping] = ()
    filters: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class Section:
    """The content for one data set, as `templates/report.html` lays it out."""

    name: str
    summary_heading: str
    summary: str
    claim_tables: list[Table]
    heading: str
    tables: list[Table]
    charts: list[Figure]
    gallery_legend: str
    galleries: list[Gallery]
    templates_uri: str | None
    label_check: LabelCheck | None


def build_section(
    name: str,
    *,
    metrics: Metrics,
    times: Mapping[str, float],
    evaluation_set: EvaluationSet,
    predictions: Predictions,
    directories: Mapping[str, str],
    training: TrainingRecord,
    label_check: LabelCheck | None = None,
) -> Section:
    """Build the tables, charts and galleries of one data set.

    Args:
        name: The data set's name.
        metrics: The contents of its `metrics.json`.
        times: The median inference time an image in milliseconds, by method.
        evaluation_set: Its test split.
        predictions: The predictions on `evaluation_set`.
        directories: The image directories by source name.
        training: The training history of its model.
        label_check: The comparison of a custom data set's training labels with the model.
    """
    default_method = metrics["default_threshold"]["method"]
    builder = GalleryBuilder(evaluation_set, predictions, directories, default_method)
    if metrics["human"]:
        galleries = builder.build_stick_error_galleries()
        legend = "Green boxes are correct sticks under strict PCP, and red boxes incorrect ones."
    else:
        galleries = builder.build_pixel_error_galleries()
        legend = "A line joins each label (green circle) to its prediction (red dot)."
    galleries += builder.build_step_galleries()
    galleries += builder.build_attribute_galleries()

    templates_uri = None
    if training.filters is not None:
        templates_uri = encode_image_uri(draw_hog_templates(training.filters))
    category = evaluation_set.skeleton.category
    test_size = format_instance_count(metrics["people"], category)
    return Section(
        name=name,
        summary_heading=format_heading(name, "summary", metrics["synthetic"]),
        summary=format_summary(metrics, category),
        claim_tables=build_claim_tables(metrics),
        heading=format_heading(name, f"test results on {test_size}", metrics["synthetic"]),
        tables=list(build_metric_tables(metrics, times)),
        charts=_build_charts(metrics, evaluation_set, predictions, training),
        gallery_legend=legend,
        galleries=galleries,
        templates_uri=templates_uri,
        label_check=label_check,
    )


def _build_charts(
    metrics: Metrics,
    evaluation_set: EvaluationSet,
    predictions: Predictions,
    training: TrainingRecord,
) -> list[Figure]:
    """Plot the accuracy curves, and each training curve that `training` has data for."""
    errors_by_method = {
        method: measure_method_errors(evaluation_set, predictions, method).strict
        for method in metrics["methods"]
    }
    svg_by_caption = {"Strict PCP by tolerance.": charts.plot_pcp_curves(errors_by_method)}
    if metrics["pixel_error"]["mean"] is not None:
        caption = "Joint error by confidence."
        svg_by_caption[caption] = charts.plot_error_by_confidence(metrics["pixel_error"])
    if training.mixture_history:
        caption = "Mixture training. Each round adds examples, so the objective can rise."
        svg_by_caption[caption] = charts.plot_mixture_objective(training.mixture_history)
    if training.clothing_history:
        caption = "Clothing model training. Each round adds negatives, so the objective can rise."
        svg_by_caption[caption] = charts.plot_clothing_objective(training.clothing_history)
    if training.losses:
        caption = "Training loss by head. The targets are Gaussian heatmaps, so it cannot reach 0."
        svg_by_caption[caption] = charts.plot_training_losses(training.losses)
    return [
        Figure(encode_data_uri(svg, "image/svg+xml"), caption)
        for caption, svg in svg_by_caption.items()
    ]


def build_job_table(results_directory: Path) -> Table:
    """Sum the wall time and take the peak memory of each rule's jobs.

    Only the Snakemake benchmark files that `work/jobs.json` lists are read. Any others are left
    over from earlier settings.
    """
    index_path = results_directory / "work/jobs.json"
    jobs = json.loads(index_path.read_bytes()) if index_path.is_file() else []
    seconds_by_rule = defaultdict(list)
    megabytes_by_rule = defaultdict(list)
    for rule, benchmark_file in jobs:
        benchmark_path = results_directory / benchmark_file
        if not benchmark_path.is_file():
            continue
        for row in csv.DictReader(benchmark_path.read_text().splitlines(), delimiter="\t"):
            has_memory_sample = row["max_rss"][0].isdigit()
            seconds_by_rule[rule].append(float(row["s"]))
            megabytes_by_rule[rule].append(float(row["max_rss"]) if has_memory_sample else 0)
    return Table(
        title="Time and memory by rule",
        header=["rule", "jobs", "total wall time (s)", "peak RSS (MB)"],
        rows=[
            [rule, str(len(seconds)), f"{sum(seconds):.1f}", f"{max(megabytes_by_rule[rule]):.0f}"]
            for rule, seconds in seconds_by_rule.items()
        ],
        note="Memory is sampled, so short peaks can be missed.",
    )


def render_report(sections: Sequence[Section], job_table: Table) -> str:
    """Return the HTML page with `sections`, followed by the result of `build_job_table`."""
    return render_template("report.html", sections=sections, job_table=job_table)
