"""What the page is built from, and the blocks that it consists of."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lcapose.reporting.formats import Table, format_interval, format_number
from lcapose.reporting.html import Figure
from lcapose.reporting.matches import InstanceMatcher


class DatasetResults(NamedTuple):
    """One data set's name, the contents of its papers.json, and its test predictions."""

    name: str
    scores: dict[str, Any]
    matcher: InstanceMatcher

    @property
    def label(self) -> str:
        """The name for tables and captions, which says whether the images are synthetic."""
        return f"{self.name} (synthetic)" if self.scores["synthetic"] else self.name


class Tile(NamedTuple):
    """Adjacent figures of one person. An incorrect member of a cluster `is_marked`."""

    figures: list[Figure]
    caption: str = ""
    is_marked: bool = False


class TileRow(NamedTuple):
    """Tiles under a heading, in which backticks mark code."""

    heading: str
    tiles: list[Tile]


class Panel(NamedTuple):
    """One of the papers' figures. Its `note` states how the examples were selected."""

    title: str
    note: str
    rows: list[TileRow]


class Section(NamedTuple):
    """A part of the page. Backticks in its `paragraphs` mark code."""

    title: str
    paragraphs: list[str]
    blocks: Sequence[Table | Panel]


def format_difference(comparison: dict[str, Any]) -> str:
    """Format a paired comparison as "+DIFFERENCE (LOW to HIGH)"."""
    difference = format_number(comparison["difference"], "+.1f")
    return f"{difference} ({format_interval(comparison['interval'], '+.1f')})"
