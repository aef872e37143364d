"""The clothing paper's Figures 4 to 6, drawn from the test predictions of `lca-paper`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from lcapose.reporting.matches import Match
from lcapose.reporting.papers import selection
from lcapose.reporting.papers.content import DatasetResults, Panel, Tile, TileRow
from lcapose.structures.attribute_labels import get_attribute_label

_PAIR_COUNT = 3
_ROW_LENGTH = 8


def build_comparison_panel(datasets: Sequence[DatasetResults]) -> Panel:
    """Return Figure 4: `mixture` beside `lca-paper`, for the largest gains and losses."""
    rows = []
    notes = [
        f"`mixture` is on the left and `lca-paper` on the right. The rows show the {_PAIR_COUNT} "
        "people who gain the most correct sticks and those who lose the most, at most one from a "
        "shot, with ties in the order of the test split. The paper shows only gains."
    ]
    for dataset in datasets:
        comparisons = selection.compare_with_mixture(dataset.matcher, "lca-paper")
        notes.append(f"{dataset.label}: {selection.describe_changes(comparisons)}")
        for heading, sign in (("largest gains", 1), ("largest losses", -1)):
            changed = [each for each in comparisons if sign * each.stick_gain > 0]
            changed.sort(key=lambda comparison: -abs(comparison.stick_gain))
            selected = selection.select_first_of_each_shot(changed, _PAIR_COUNT)
            tiles = [comparison.draw_pair(dataset.matcher) for comparison in selected]
            rows.append(TileRow(f"{dataset.label}: {heading} of `lca-paper`", tiles))
    return Panel("Figure 4: mixture beside lca-paper", " ".join(notes), rows)


def build_group_panel(attributes: Sequence[tuple[DatasetResults, str]]) -> Panel:
    """Return Figure 5: the groups of `lca-paper`, for each data set's attribute in `attributes`."""
    note = (
        f"A row is one latent group of `lca-paper`, with up to {_ROW_LENGTH} of its labelled "
        "members, evenly spaced in the order of the test split. The captions are their labels. A "
        "member whose label is not the group's most frequent one is incorrect, and comes last."
    )
    rows = [
        row for dataset, attribute in attributes for row in _build_group_rows(dataset, attribute)
    ]
    return Panel("Figure 5: people grouped by lca-paper", note, rows)


def _build_group_rows(dataset: DatasetResults, attribute: str) -> Iterator[TileRow]:
    members_by_group: dict[str, list[tuple[Match, str]]] = defaultdict(list)
    for match in dataset.matcher.match_instances("lca-paper"):
        label = get_attribute_label(attribute, match.instance.attributes)
        if label and match.person and attribute in match.person.attributes:
            members_by_group[match.person.attributes[attribute]].append((match, label))
    for number, members in enumerate(sorted(members_by_group.values(), key=len, reverse=True), 1):
        majority_label, majority_count = Counter(label for _, label in members).most_common(1)[0]
        tiles = [
            Tile([dataset.matcher.draw_sticks(match, None, "")], label, label != majority_label)
            for match, label in selection.select_evenly(members, _ROW_LENGTH)
        ]
        heading = (
            f"{dataset.label}: {attribute} group {number} of `lca-paper`, in which "
            f"{majority_count} of {len(members)} are labelled {majority_label}"
        )
        yield TileRow(heading, sorted(tiles, key=lambda tile: tile.is_marked))


def build_pose_panel(datasets: Sequence[DatasetResults]) -> Panel:
    """Return Figure 6: a row of correct and a row of incorrect poses for each data set."""
    rows = []
    for dataset in datasets:
        matcher = dataset.matcher
        matches = [each for each in matcher.match_instances("lca-paper") if each.person]
        by_heading: dict[str, list[Match]] = {"no incorrect stick": [], "an incorrect stick": []}
        for match in matches:
            has_error = selection.count_wrong_sticks(matcher, match, match.step_joints[-1]) > 0
            by_heading["an incorrect stick" if has_error else "no incorrect stick"].append(match)
        for heading, members in by_heading.items():
            tiles = [
                Tile(
                    [matcher.draw_sticks(match, match.step_joints[-1], "")],
                    selection.format_image_name(match),
                )
                for match in selection.select_evenly(members, _ROW_LENGTH)
            ]
            count = f"{len(members)} of {len(matches)} poses of `lca-paper`"
            rows.append(TileRow(f"{dataset.label}: {count} have {heading}", tiles))
    note = f"Up to {_ROW_LENGTH} poses of each kind, evenly spaced in the order of the test split."
    return Panel("Figure 6: poses of lca-paper", note, rows)
