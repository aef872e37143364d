"""The charts of the quality report, as SVG."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lcapose.evaluation.quality import Flag
from lcapose.reporting.charts import render_svg
from lcapose.reporting.drawing import get_bgr_color
from lcapose.reporting.quality.statistics import VideoStatistics

_WIDTH = 12.5  # inches
_LEFT = 0.13  # of the width; the same in every chart over time, so that their axes align
_RIGHT = 0.93
_ROW_HEIGHT = 0.2  # inches
_MAX_LEGEND_TRACKS = 6  # the number of track colours
_COLOR_DIVISOR = 320  # over 255, since the overlays' colours are too light for a white page
_MAX_NAME_LENGTH = 22  # characters of a joint's name on an axis


def plot_flags(statistics: VideoStatistics) -> bytes:
    """Plot the mean subject count, and a mark for each bin of frames that has a flag."""
    series = statistics.series
    figure, (count_axes, flag_axes) = _create_time_axes(statistics, heights=[0.8, 1.1])
    counts = series.compute_ratios("subjects", "frames")[:, 0]
    count_axes.stairs(counts, series.edges, baseline=None, color="#1c2330")
    count_axes.set(ylabel="subjects", ylim=(-0.2, max(np.nanmax(counts), 1) + 0.5))
    count_axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    fractions = series.compute_ratios("flags", "frames")
    # One flagged frame in a long bin must still be visible.
    shades = np.where(fractions > 0, 0.5 + fractions / 2, fractions)
    _plot_rows(flag_axes, series.edges, shades, list(Flag), "Reds")
    return render_svg(figure)


def plot_joints(statistics: VideoStatistics, numerator: str, denominator: str) -> bytes:
    """Plot the ratio of two sums of `statistics.series`, with a row for each joint."""
    names = statistics.skeleton.joint_names
    figure, (axes,) = _create_time_axes(statistics, heights=[max(_ROW_HEIGHT * len(names), 1)])
    ratios = statistics.series.compute_ratios(numerator, denominator)
    _plot_rows(axes, statistics.series.edges, ratios, list(names), "viridis")
    figure.colorbar(axes.images[0], axes.inset_axes((1.015, 0, 0.015, 1)))
    return render_svg(figure)


def plot_positions(statistics: VideoStatistics) -> bytes:
    """Plot x and y of each track's centroid against the frame index."""
    figure, all_axes = _create_time_axes(statistics, heights=[1.4, 1.4])
    lines = statistics.trajectories.get_lines()
    for column, (axes, name) in enumerate(zip(all_axes, "xy", strict=True), 1):
        _plot_tracks(axes, {track: line[:, [0, column]] for track, line in lines.items()})
        axes.set_ylabel(f"{name} (pixels)")
    return render_svg(figure)


def plot_trajectories(statistics: VideoStatistics) -> bytes:
    """Plot the path of each track's centroid over the first frame."""
    x, y, width, height = statistics.region
    scale = min((_WIDTH - 1) / width, 5.5 / height)  # inches a pixel
    figure = Figure(figsize=(max(width * scale, 2) + 1, height * scale + 1), layout="constrained")
    axes = figure.subplots()
    axes.imshow(statistics.background, extent=(x, x + width, y + height, y), interpolation="none")
    axes.autoscale(False)
    lines = statistics.trajectories.get_lines()
    _plot_tracks(axes, {track: line[:, 1:] for track, line in lines.items()})
    axes.set(xlabel="x (pixels)", ylabel="y (pixels)")
    if 0 < len(lines) <= _MAX_LEGEND_TRACKS:
        axes.legend(fontsize=8)
    return render_svg(figure)


def _create_time_axes(
    statistics: VideoStatistics, heights: list[float]
) -> tuple[Figure, list[Axes]]:
    """Return a figure with axes of `heights`, in inches, that share the frame index as x."""
    height = sum(heights) + 0.7
    figure = Figure(figsize=(_WIDTH, height))
    figure.subplots_adjust(_LEFT, 0.5 / height, _RIGHT, 1 - 0.1 / height, hspace=0.1)
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    axes[-1].set_xlim(statistics.first_index, statistics.last_index + 1)
    axes[-1].set_xlabel("frame" if statistics.is_video else "image, from 0")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[-1].ticklabel_format(axis="x", style="plain", useOffset=False)
    return figure, list(axes)


def _plot_rows(
    axes: Axes, edges: np.ndarray, values: np.ndarray, names: list[str], colormap: str
) -> None:
    """Show (bin_count, row_count) `values` from 0 to 1 as coloured rows. NaN is grey."""
    axes.set_facecolor("#c8ccd3")
    extent = (edges[0], edges[-1], len(names) - 0.5, -0.5)
    axes.imshow(
        values.T, colormap, vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="none"
    )
    labels = [n if len(n) <= _MAX_NAME_LENGTH else f"…{n[1 - _MAX_NAME_LENGTH :]}" for n in names]
    axes.set_yticks(range(len(names)), labels, parse_math=False, fontsize=9)


def _plot_tracks(axes: Axes, lines: dict[int, np.ndarray]) -> None:
    """Plot each track's (n, 2) points, as one artist for each colour."""
    tracks_by_color: dict[tuple[int, ...], list[int]] = {}
    for track in lines:
        tracks_by_color.setdefault(get_bgr_color(track - 1)[::-1], []).append(track)
    separator = np.full((1, 2), np.nan)
    for color, tracks in tracks_by_color.items():
        points = np.concatenate([part for track in tracks for part in (lines[track], separator)])
        axes.plot(
            *points.T,
            color=np.divide(color, _COLOR_DIVISOR),
            linewidth=1,
            label=f"track {tracks[0]}",
        )
