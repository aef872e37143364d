"""`lcapose evaluate`: score any tool's predictions against labels."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lcapose.errors import InputError
from lcapose.evaluation.label_files import score_files
from lcapose.io.labels.base import format_examples
from lcapose.io.labels.loading import load_ground_truth, load_predictions, merge_predictions
from lcapose.reporting.formats import Table, format_markdown
from lcapose.reporting.tables import build_pose_tables


def evaluate_files(
    truth_path: Path,
    predictions_paths: Sequence[Path],
    as_json: bool,
    category: str | None = None,
    threshold: float | None = None,
) -> str:
    """Return the metrics of one model's predictions as text.

    Args:
        truth_path: The labels, in any format that `lcapose train` reads.
        predictions_paths: COCO `.json` files, `.slp` files or DeepLabCut's tables, of different
            images or videos.
        as_json: Return JSON instead of Markdown tables.
        category: The name of the category to score, if several have keypoints.
        threshold: The minimum score of a prediction that counts; see `score_files`.
    """
    if threshold is not None and not threshold < math.inf:
        raise InputError(f"--threshold is {threshold}, expected a number or -inf")
    truth = load_ground_truth(truth_path, category)
    predictions = merge_predictions([load_predictions(path, truth) for path in predictions_paths])
    metrics = score_files(truth, predictions, threshold)
    if as_json:
        return json.dumps(metrics, indent=1)
    name = format_examples(path.name for path in predictions_paths)
    tables = [
        *build_pose_tables({name: metrics}, "file"),
        _build_oks_table(metrics),
        _build_pixel_error_table(metrics),
    ]
    return format_markdown(f"Scored against {truth_path.name}", tables, _describe_counts(metrics))


def _describe_counts(metrics: dict[str, Any]) -> str:
    """Return a paragraph on which images and predictions the metrics count."""
    counts = metrics["counts"]
    text = f"The truth has {counts['subjects']} subjects in {counts['images']} images. "
    if metrics["absent_images"]:
        text += f"The predictions lack {metrics['absent_images']} of those, which count as missed. "
    if metrics["threshold"] is None:
        return text + f"All {counts['predictions']} predictions in them count, at any score."
    return text + (
        f"The {counts['predictions']} predictions with a score of at least "
        f"{metrics['threshold']:.3g} count, and the {counts['below_threshold']} below it do not."
    )


def _build_oks_table(metrics: dict[str, Any]) -> Table:
    note = ""
    if metrics["unscored_joints"]:
        note = f"Not predicted, so not scored: {', '.join(metrics['unscored_joints'])}"
    cells = [f"{value:.1f}" for value in metrics["oks"].values()]
    return Table("OKS", list(metrics["oks"]), [cells], note)


def _build_pixel_error_table(metrics: dict[str, Any]) -> Table:
    header = ["mean", "median", "% outliers", "% of subjects detected", "unmatched predictions"]
    cells = ["" if value is None else f"{value:g}" for value in metrics["pixel_error"].values()]
    counts = metrics["counts"]
    note = (
        f"Over the {counts['measured_joints']} of {counts['joints']} labeled joints that have a "
        "prediction, at any confidence. An outlier is a joint that is off by over a tenth of its "
        "subject's size."
    )
    return Table("Error in pixels", header, [cells], note)
