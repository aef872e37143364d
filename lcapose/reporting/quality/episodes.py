"""Group the findings of nearby frames into episodes, and keep the worst of them."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lcapose.evaluation.quality import Finding, Flag

MAX_LISTED_EPISODES = 200  # for each flag
MAX_DRAWN_EPISODES = 8  # for each flag


@dataclass
class Episode:
    """Nearby frames with findings of one flag for the same tracks.

    Attributes:
        first_index: The first frame with a finding.
        last_index: The last one.
        finding: A finding with the highest severity.
        location: Its frame, as the page names it.
        image_uri: A drawing of that frame; None if the episode cannot be among those drawn.
    """

    first_index: int
    last_index: int
    finding: Finding
    location: str
    image_uri: str | None = None

    @property
    def sort_key(self) -> tuple[float, int]:
        """Orders episodes from the most severe, and then from the longest."""
        return -self.finding.severity, self.first_index - self.last_index


class EpisodeCollector:
    """Receives the findings of successive frames. Call `finish` before reading the attributes.

    Args:
        max_gap: An episode continues in a frame up to this many indices after its last.

    Attributes:
        counts: The number of episodes of each flag.
        worst_episodes: For each flag, up to `MAX_LISTED_EPISODES` episodes, the worst first.
    """

    def __init__(self, max_gap: int) -> None:
        self.counts: Counter[Flag] = Counter()
        self.worst_episodes: dict[Flag, list[Episode]] = {flag: [] for flag in Flag}
        self._max_gap = max_gap
        self._open_episodes: dict[tuple[Flag, tuple[int, ...]], Episode] = {}

    def add(
        self,
        frame_index: int,
        findings: Iterable[Finding],
        location: str,
        draw_finding: Callable[[Finding], str],
    ) -> None:
        """Add one frame's `findings`. `draw_finding` returns an image URI, and is rarely called."""
        self._close_episodes(before_index=frame_index - self._max_gap)
        for finding in findings:
            key = (finding.flag, finding.tracks)
            episode = self._open_episodes.setdefault(
                key, Episode(frame_index, frame_index, finding, location)
            )
            episode.last_index = frame_index
            if finding.severity > episode.finding.severity:
                episode.finding = finding
                episode.location = location
                episode.image_uri = None
            is_worst = finding.severity == episode.finding.severity
            if is_worst and episode.image_uri is None and self._ranks_among_drawn(episode):
                episode.finding = finding
                episode.location = location
                episode.image_uri = draw_finding(finding)

    def finish(self) -> None:
        """End the episodes that last until the last frame."""
        self._close_episodes(before_index=float("inf"))

    def _ranks_among_drawn(self, episode: Episode) -> bool:
        episodes = self.worst_episodes[episode.finding.flag]
        if len(episodes) < MAX_DRAWN_EPISODES:
            return True
        return episode.sort_key < episodes[MAX_DRAWN_EPISODES - 1].sort_key

    def _close_episodes(self, before_index: float) -> None:
        for key, episode in list(self._open_episodes.items()):
            if episode.last_index >= before_index:
                continue
            del self._open_episodes[key]
            self.counts[episode.finding.flag] += 1
            episodes = self.worst_episodes[episode.finding.flag]
            insort(episodes, episode, key=lambda other: other.sort_key)
            del episodes[MAX_LISTED_EPISODES:]
            for undrawn in episodes[MAX_DRAWN_EPISODES:]:
                undrawn.image_uri = None
