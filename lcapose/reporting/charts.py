"""The report's line charts, as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lcapose.evaluation.pixel_error import CONFIDENCE_BIN_EDGES

_MAX_LOSS_POINTS = 50


def _plot_lines(
    lines: Mapping[str, Sequence[float]],
    *,
    x_label: str,
    y_label: str,
    x_values: np.ndarray | None = None,
    marker: str = "",
    has_log_x: bool = False,
) -> bytes:
    """Plot each of `lines` against `x_values`, or against 1, 2, ..."""
    figure = Figure(figsize=(4.2, 3))
    figure.subplots_adjust(left=0.15, bottom=0.16, right=0.97, top=0.97)
    axes = figure.subplots()
    for name, y_values in lines.items():
        line_x = np.arange(1, len(y_values) + 1) if x_values is None else x_values
        axes.plot(line_x, y_values, label=name, marker=marker)
    if has_log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=x_values is None))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    return render_svg(figure)


def render_svg(figure: Figure) -> bytes:
    """Return `figure` as an SVG document that is identical in every run."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "lcapose", "svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def plot_pcp_curves(errors_by_method: Mapping[str, np.ndarray]) -> bytes:
    """Plot strict PCP against its tolerance, from stick errors in stick lengths (NaN: no label)."""
    tolerances = np.linspace(0.05, 0.5, 19)
    lines = {}
    for method, errors in errors_by_method.items():
        labeled_errors = errors[~np.isnan(errors)]
        lines[method] = [100 * np.mean(labeled_errors <= tolerance) for tolerance in tolerances]
    return _plot_lines(
        lines, x_values=tolerances, x_label="tolerance (stick lengths)", y_label="strict PCP (%)"
    )


def plot_by_option_count(
    option_counts: Sequence[int], lines: Mapping[str, Sequence[float]], y_label: str
) -> bytes:
    """Plot each of `lines`, which has a value for each of the adjustment's `option_counts`."""
    return _plot_lines(
        lines,
        x_values=np.array(option_counts),
        x_label="N",
        y_label=y_label,
        marker="o",
        has_log_x=True,
    )


def plot_error_by_confidence(pixel_error: Mapping[str, Any]) -> bytes:
    """Plot the mean error in each confidence bin, from the `pixel_error` of `metrics.json`."""
    mean_errors = [
        np.nan if confidence_bin["mean"] is None else confidence_bin["mean"]
        for confidence_bin in pixel_error["by_confidence"]
    ]
    edges = np.array(CONFIDENCE_BIN_EDGES)
    return _plot_lines(
        {"all joints": mean_errors},
        x_values=(edges[:-1] + edges[1:]) / 2,
        x_label="confidence",
        y_label="mean error (pixels)",
        marker="o",
    )


def plot_mixture_objective(history: Sequence[Mapping[str, Any]]) -> bytes:
    """Plot the SVM's objective and its lower bound for each round of the mixture's `history`."""
    lines = {
        "primal objective": [record["objective"] for record in history],
        "dual lower bound": [record["lower_bound"] for record in history],
    }
    return _plot_lines(lines, x_label="training round", y_label="mixture SVM objective")


def plot_clothing_objective(history: Sequence[Mapping[str, Any]]) -> bytes:
    """Plot the objective after each mining round in the clothing model's `history`."""
    objectives = [objective for record in history for objective in record["objectives"]]
    return _plot_lines(
        {"primal objective": objectives}, x_label="mining round", y_label="latent SVM objective"
    )


def plot_training_losses(losses_by_head: Mapping[str, np.ndarray]) -> bytes:
    """Plot each head's (step_count,) losses, averaged in equal windows, over its training."""
    point_count = min(_MAX_LOSS_POINTS, *map(len, losses_by_head.values()))
    lines = {
        head: [window.mean() for window in np.array_split(losses, point_count)]
        for head, losses in losses_by_head.items()
    }
    return _plot_lines(
        lines,
        x_values=np.linspace(0, 100, point_count),
        x_label="training progress (%)",
        y_label="loss",
    )
