"""Which episodes the quality report keeps and draws."""

from lcapose.evaluation.quality import Finding, Flag
from lcapose.reporting.quality.episodes import MAX_DRAWN_EPISODES, EpisodeCollector


def test_of_equally_severe_episodes_only_the_longest_are_drawn():
    collector = EpisodeCollector(max_gap=1)
    drawn_findings = []

    def draw_finding(finding):
        drawn_findings.append(finding)
        return "image"

    for index in [*range(0, 500, 10), 500, 501, 502]:
        collector.add(index, [Finding(Flag.MISSING, 1, 0)], f"frame {index}", draw_finding)
    collector.finish()
    worst = collector.worst_episodes[Flag.MISSING][0]
    assert (worst.first_index, worst.last_index, worst.image_uri) == (500, 502, "image")
    assert collector.counts[Flag.MISSING] == 51
    assert len(drawn_findings) == MAX_DRAWN_EPISODES + 1
