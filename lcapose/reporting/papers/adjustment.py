"""The adjustment paper's Figures 3 and 4 and its Table 1, and the effect of its N."""

from collections.abc import Sequence

import numpy as np

from lcapose.reporting.charts import plot_by_option_count
from lcapose.reporting.formats import Table, format_number
from lcapose.reporting.html import Figure, encode_data_uri
from lcapose.reporting.matches import compute_relative_displacement
from lcapose.reporting.papers import selection
from lcapose.reporting.papers.content import (
    DatasetResults,
    Panel,
    Tile,
    TileRow,
    format_difference,
)

_PICTURE_COUNT = 12
_SEQUENCE_COUNT = 3


def build_picture_blocks(dataset: DatasetResults) -> list[Table | Panel]:
    """Return Figure 3, Figure 4 and Table 1, which share twelve pictures of `dataset`."""
    comparisons = selection.compare_with_mixture(dataset.matcher, "adjusted")
    ranked = sorted(
        comparisons, key=lambda each: -compute_relative_displacement(each.match.step_joints)
    )
    pictures = dict(enumerate(selection.select_first_of_each_shot(ranked, _PICTURE_COUNT), 1))
    note = (
        "`mixture` is on the left and `adjusted` on the right. These are the people whose joints "
        "the adjustment moves farthest relative to their size, whether for better or worse. The "
        "paper does not say how it chose its twelve, of which it finds the last one worse. "
    )
    tiles = [
        picture.draw_pair(dataset.matcher, f"{number}. ") for number, picture in pictures.items()
    ]
    pairs = Panel(
        "Figure 3: mixture beside adjusted",
        note + selection.describe_changes(comparisons),
        [TileRow(dataset.label, tiles)],
    )
    return [pairs, _build_step_panel(dataset, pictures), _build_time_table(dataset, pictures)]


def _build_step_panel(dataset: DatasetResults, pictures: dict[int, selection.Comparison]) -> Panel:
    """Return Figure 4, for those of the numbered `pictures` whose limbs move most."""

    def measure_limb_displacement(number: int) -> float:
        return compute_relative_displacement(pictures[number].match.step_joints[1:])

    rows = []
    for number in sorted(sorted(pictures, key=measure_limb_displacement)[-_SEQUENCE_COUNT:]):
        match = pictures[number].match
        steps = zip(match.step_joints, match.step_captions, strict=True)
        tiles = [
            Tile([dataset.matcher.draw_sticks(match, joints, "")], caption)
            for joints, caption in steps
        ]
        rows.append(TileRow(f"{dataset.label}: `adjusted` on picture {number}", tiles))
    note = (
        f"The {_SEQUENCE_COUNT} pictures of Figure 3 whose limbs move farthest in steps 2 and 3. "
        "The paper's three columns are the last three."
    )
    return Panel("Figure 4: the steps of adjusted", note, rows)


def _build_time_table(dataset: DatasetResults, pictures: dict[int, selection.Comparison]) -> Table:
    """Return Table 1: the CPU times for the numbered `pictures`."""
    times = [
        dataset.scores["image_milliseconds"][each.match.image.key] for each in pictures.values()
    ]
    rows = [
        ["mixture", *(f"{mixture:.0f}" for mixture, _ in times), "3,000 to 6,000"],
        ["adjusted", *(f"{sum(both):.0f}" for both in times), ""],
        ["difference", *(f"{adjustment:.0f}" for _, adjustment in times), "8,000 to 11,000"],
    ]
    note = (
        f"CPU time on one thread, on {dataset.label}. The quoted ranges are those of the paper's "
        "text, for its own pictures on a 3.2 GHz processor."
    )
    header = ["Picture", *map(str, pictures), "Quoted"]
    return Table("Table 1: milliseconds for the pictures of Figure 3", header, rows, note)


def build_option_count_blocks(datasets: Sequence[DatasetResults]) -> list[Table | Panel]:
    """Return a table and two charts of the adjustment's time and strict PCP against N."""
    rows = []
    gains = {}
    times = {}
    for dataset in datasets:
        sweep = dataset.scores["sweep"]
        mixture_pcp = format_number(dataset.scores["methods"]["mixture"]["strict_pcp"]["total"])
        mixture_time = format_number(sweep["mixture_milliseconds"])
        rows.append(["mixture", dataset.label, mixture_pcp, "", mixture_time])
        rows += [
            [
                f"adjusted, N = {row['option_count']}",
                dataset.label,
                format_number(row["strict_pcp"]["total"]),
                format_difference(row["strict_pcp"]),
                format_number(row["milliseconds"], "+.1f"),
            ]
            for row in sweep["rows"]
        ]
        gains[dataset.label] = {
            row["option_count"]: row["strict_pcp"]["difference"] for row in sweep["rows"]
        }
        times[dataset.label] = {
            row["option_count"]: row["milliseconds"] or np.nan for row in sweep["rows"]
        }
    note = (
        "The paper says that a smaller N saves much time, and measures neither that nor the "
        "accuracy. Times are median CPU times: of `mixture` for an image, and of the adjustment "
        "for a person."
    )
    charts = [
        _plot_tile(gains, "strict PCP minus mixture", "Gain of adjusted against N"),
        _plot_tile(times, "ms per person", "Time of the adjustment against N"),
    ]
    header = ["Method", "Data", "Strict PCP", "Minus mixture", "Milliseconds"]
    return [
        Table("Time and PCP against N", header, rows, note),
        Panel("The same as charts", "", [TileRow("", charts)]),
    ]


def _plot_tile(lines: dict[str, dict[int, float]], y_label: str, caption: str) -> Tile:
    """Plot each data set's values by N, at the values of N that all of `lines` have."""
    option_counts = sorted(set.intersection(*map(set, lines.values())))
    values = {name: [line[count] for count in option_counts] for name, line in lines.items()}
    svg = plot_by_option_count(option_counts, values, y_label)
    return Tile([Figure(encode_data_uri(svg, "image/svg+xml"), "")], caption)
