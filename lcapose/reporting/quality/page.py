"""The quality report's HTML page, and its summary in one line."""

import warnings
from typing import NamedTuple

from lcapose.evaluation.quality import (
    MAX_JOINT_STEP,
    MIN_CONFIDENCE,
    MIN_SEPARATION,
    Finding,
    Flag,
)
from lcapose.reporting.formats import Table
from lcapose.reporting.html import Figure, encode_data_uri, render_template
from lcapose.reporting.quality import plots
from lcapose.reporting.quality.statistics import MAX_LISTED_TRACKS, VideoStatistics

_MAX_NAMED_JOINTS = 3


class _FlagSection(NamedTuple):
    flag: Flag
    definition: str
    figures: list[Figure]
    table: Table


def summarize_quality(statistics: VideoStatistics) -> str:
    """Return one line with the counts of flagged frames and of tracks, and the weakest joint."""
    unit = "frames" if statistics.is_video else "images"
    summary = (
        f"{statistics.flagged_count} of {statistics.frame_count} {unit} flagged "
        f"({_format_percent(statistics.flagged_count / statistics.frame_count)})"
    )
    if statistics.flagged_count:
        counts = statistics.flag_counts.items()
        summary += ": " + ", ".join(f"{flag} {count}" for flag, count in counts if count)
    unreadable_count = statistics.last_index + 1 - statistics.first_index - statistics.frame_count
    if unreadable_count:
        summary += f"; unreadable frames: {unreadable_count}"
    if statistics.is_video:
        summary += f"; tracks: {statistics.track_count}"
    coverage = statistics.joint_coverage
    joint_name = statistics.skeleton.joint_names[coverage.argmin()]
    return f"{summary}; lowest coverage: {joint_name} {_format_percent(coverage.min())}"


def render_quality_page(statistics: VideoStatistics, model_name: str) -> str:
    """Return the self-contained page of `statistics`, which the model `model_name` predicted."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the SVGs' text
        svgs = _plot_charts(statistics)
    flags = [flag for flag, count in statistics.flag_counts.items() if count]
    return render_template(
        "quality.html",
        input_name=str(statistics.path) if statistics.is_video else "single images",
        model_name=model_name,
        statistics=statistics,
        summary=summarize_quality(statistics),
        min_confidence=MIN_CONFIDENCE,
        charts={name: encode_data_uri(svg, "image/svg+xml") for name, svg in svgs.items()},
        flag_table=_build_flag_table(statistics),
        joint_table=_build_joint_table(statistics),
        track_table=_build_track_table(statistics),
        sections=[_build_flag_section(statistics, flag) for flag in flags],
    )


def _plot_charts(statistics: VideoStatistics) -> dict[str, bytes]:
    svgs = {
        "flags": plots.plot_flags(statistics),
        "coverage": plots.plot_joints(statistics, "confident", "expected"),
        "confidence": plots.plot_joints(statistics, "confidence", "subjects"),
    }
    if statistics.track_count:
        svgs["trajectories"] = plots.plot_trajectories(statistics)
        svgs["positions"] = plots.plot_positions(statistics)
    return svgs


def _format_percent(fraction: float) -> str:
    """Format with one decimal, but never round to 0% or 100%."""
    return f"{min(max(fraction, 0.001), 0.999) if 0 < fraction < 1 else fraction:.1%}"


def _define_flag(statistics: VideoStatistics, flag: Flag) -> str:
    expected = f"the expected {statistics.check.expected_count}"
    return {
        Flag.MISSING: f"Fewer subjects than {expected}.",
        Flag.EXTRA: f"More subjects than {expected}.",
        Flag.LOW_CONFIDENCE: f"A subject's mean confidence is below {MIN_CONFIDENCE}.",
        Flag.JUMP: f"A confident joint moves abruptly by over {MAX_JOINT_STEP} subject sizes.",
        Flag.ENCOUNTER: f"Two subjects are within {MIN_SEPARATION} subject sizes, or one is lost "
        "next to another. Their tracks may have swapped.",
    }[flag]


def _build_flag_table(statistics: VideoStatistics) -> Table:
    rows = [
        [
            flag.value,
            str(count),
            _format_percent(count / statistics.frame_count),
            str(statistics.episodes.counts[flag]),
            _define_flag(statistics, flag),
        ]
        for flag, count in statistics.flag_counts.items()
    ]
    note = (
        "A flag is a reason to look, not a measured error. A subject's size is the longer side of "
        "the box around its joints. Without `--subjects`, the expected number of subjects is the "
        "most frequent one up to each frame."
    )
    return Table("Flags", ["flag", "frames", "fraction", "episodes", "meaning"], rows, note)


def _build_joint_table(statistics: VideoStatistics) -> Table:
    rows = [
        [
            name,
            _format_percent(statistics.joint_coverage[index]),
            f"{statistics.joint_confidence[index]:.2f}",
            str(statistics.jump_counts[index]),
        ]
        for index, name in enumerate(statistics.skeleton.joint_names)
    ]
    return Table("All frames", ["joint", "coverage", "mean confidence", "jumps"], rows)


def _build_track_table(statistics: VideoStatistics) -> Table:
    title = "Frames of each track"
    if statistics.track_count > MAX_LISTED_TRACKS:
        title += f" (the first {MAX_LISTED_TRACKS} of {statistics.track_count})"
    rows = [
        list(map(str, (track, span.first_index, span.last_index, span.frame_count)))
        for track, span in sorted(statistics.track_spans.items())
    ]
    return Table(title, ["track", "first frame", "last frame", "frames present"], rows)


def _build_flag_section(statistics: VideoStatistics, flag: Flag) -> _FlagSection:
    """Draw the worst episodes of `flag`, and list them in order of time."""
    episodes = statistics.episodes.worst_episodes[flag]
    figures = [
        Figure(
            episode.image_uri,
            f"{episode.location}: {_describe_finding(statistics, episode.finding)}",
        )
        for episode in episodes
        if episode.image_uri
    ]
    rows = [
        [
            str(episode.first_index),
            str(episode.last_index),
            episode.location,
            _describe_finding(statistics, episode.finding),
        ]
        for episode in sorted(episodes, key=lambda episode: episode.first_index)
    ]
    episode_count = statistics.episodes.counts[flag]
    title = f"All episodes ({episode_count})"
    if len(episodes) < episode_count:
        title = f"The {len(episodes)} worst of {episode_count} episodes"
    table = Table(title, ["first frame", "last frame", "worst frame", "finding"], rows)
    return _FlagSection(flag, _define_flag(statistics, flag), figures, table)


def _describe_finding(statistics: VideoStatistics, finding: Finding) -> str:
    subjects = " and ".join(f"#{track}" for track in finding.tracks)
    if finding.flag == Flag.LOW_CONFIDENCE:
        return f"{subjects} has a mean confidence of {finding.value:.2f}"
    if finding.lost_track:
        return f"{subjects} were {finding.value:.2f} sizes apart, and #{finding.lost_track} is lost"
    if finding.flag == Flag.ENCOUNTER:
        return f"{subjects} are {finding.value:.2f} sizes apart"
    if finding.flag == Flag.JUMP:
        names = [statistics.skeleton.joint_names[index] for index in finding.joint_indices]
        joints = ", ".join(names) if len(names) <= _MAX_NAMED_JOINTS else f"{len(names)} joints"
        return f"{joints} of {subjects} moved by up to {finding.value:.2f} sizes"
    return f"{finding.value:g} detected"
