"""Accumulate what the quality report shows, in memory that does not grow with the video."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lcapose.evaluation.quality import MIN_CONFIDENCE, Finding, Flag, QualityCheck
from lcapose.io.predictions.base import FramePrediction
from lcapose.reporting.html import encode_image_uri
from lcapose.reporting.quality.episodes import EpisodeCollector
from lcapose.reporting.quality.series import BinnedSeries, Trajectories
from lcapose.reporting.quality.thumbnails import draw_finding, resample_region
from lcapose.structures.instance import Person
from lcapose.structures.selection import Roi
from lcapose.structures.skeleton import Skeleton

MAX_LISTED_TRACKS = 100
_MAX_EPISODE_GAP = 5  # frames
_BACKGROUND_SIDE = 640  # pixels


@dataclass
class TrackSpan:
    """The first and last frame index of a track, and the number of frames in which it appears."""

    first_index: int
    last_index: int
    frame_count: int = 0


class VideoStatistics:
    """The statistics of one video, or of single images, which are numbered from 0.

    Call `add` for each prediction, starting with `first_prediction`, and then `episodes.finish`.

    Args:
        first_prediction: That of the first frame.
        skeleton: The model's skeleton.
        subject_count: The number of subjects, if it is known.
        roi: The region that is analysed; None for the whole frame.

    Attributes:
        path: The first frame's file.
        is_video: False for single images.
        first_index: The index of the first frame.
        last_index: The index of the last frame.
        frame_count: The number of predictions.
        flagged_count: The number of those with any flag.
        region: The analysed region of the first frame.
        background: Shape (height, width, 3); a reduced copy of that region.
        series: The sums of `frames`, `subjects`, `expected` subjects, `flags` (by `Flag`), and,
            by joint, of `confidence` and of the `confident` subjects.
        jump_counts: The number of jumps, by joint index.
        track_count: The highest track id.
        track_spans: By track id, up to `MAX_LISTED_TRACKS`.
    """

    def __init__(
        self,
        first_prediction: FramePrediction,
        skeleton: Skeleton,
        *,
        subject_count: int | None,
        roi: Roi | None,
    ) -> None:
        self.skeleton = skeleton
        self.path = first_prediction.frame.path
        self.is_video = first_prediction.frame.index is not None
        self.first_index = first_prediction.frame.index or 0
        self.last_index = self.first_index
        self.frame_count = 0
        self.flagged_count = 0
        self.roi = roi
        self.region = _get_region(first_prediction, roi)
        origin, size = np.reshape(self.region, (2, 2))
        self.background, _ = resample_region(
            first_prediction.pixels, origin, size, _BACKGROUND_SIDE
        )
        self.series = BinnedSeries(
            self.first_index,
            frames=1,
            subjects=1,
            expected=1,
            flags=len(Flag),
            confidence=skeleton.joint_count,
            confident=skeleton.joint_count,
        )
        self.jump_counts: Counter[int] = Counter()
        self.track_count = 0
        self.track_spans: dict[int, TrackSpan] = {}
        self.trajectories = Trajectories()
        self.episodes = EpisodeCollector(_MAX_EPISODE_GAP if self.is_video else 0)
        self.check = QualityCheck(subject_count)
        self._previous_people: list[Person] = []

    def add(self, prediction: FramePrediction) -> None:
        """Add the next frame."""
        people = prediction.people
        index = self.frame_count if prediction.frame.index is None else prediction.frame.index
        quality = self.check.assess_frame(prediction.frame.index, people)
        flags = quality.flags
        self.last_index = index
        self.frame_count += 1
        self.flagged_count += bool(flags)
        confidences = np.reshape([p.confidence for p in people], (-1, self.skeleton.joint_count))
        self.series.add(
            index,
            frames=1,
            subjects=len(people),
            expected=max(len(people), self.check.expected_count),
            flags=[flag in flags for flag in Flag],
            confidence=confidences.sum(axis=0),
            confident=(confidences >= MIN_CONFIDENCE).sum(axis=0),
        )
        self.trajectories.add(index, people)
        self._add_tracks(index, people)
        if quality.findings:
            self._add_findings(index, prediction, quality.findings)
        self._previous_people = people

    @property
    def flag_counts(self) -> dict[Flag, int]:
        """The number of frames with each flag."""
        counts = self.series.get_sums("flags").sum(axis=0)
        return dict(zip(Flag, counts.astype(int).tolist(), strict=True))

    @property
    def joint_coverage(self) -> np.ndarray:
        """Shape (joint_count,); the fraction of expected subjects in which a joint is confident."""
        return (
            self.series.get_sums("confident").sum(axis=0) / self.series.get_sums("expected").sum()
        )

    @property
    def joint_confidence(self) -> np.ndarray:
        """Shape (joint_count,); the mean confidence of each joint, and 0 without subjects."""
        subject_count = max(self.series.get_sums("subjects").sum(), 1)
        return self.series.get_sums("confidence").sum(axis=0) / subject_count

    def _add_tracks(self, index: int, people: list[Person]) -> None:
        for track in filter(None, (person.track for person in people)):
            self.track_count = max(self.track_count, track)
            if track <= MAX_LISTED_TRACKS:
                span = self.track_spans.setdefault(track, TrackSpan(index, index))
                span.last_index = index
                span.frame_count += 1

    def _add_findings(
        self, index: int, prediction: FramePrediction, findings: list[Finding]
    ) -> None:
        def draw_uri(finding: Finding) -> str:
            thumbnail = draw_finding(
                finding,
                prediction,
                previous_people=self._previous_people,
                skeleton=self.skeleton,
                region=_get_region(prediction, self.roi),
            )
            return encode_image_uri(thumbnail)

        for finding in findings:
            self.jump_counts.update(finding.joint_indices)
        frame = prediction.frame
        location = f"frame {index}" if self.is_video else str(frame.path)
        if frame.time is not None:
            minutes, seconds = divmod(round(frame.time, 2), 60)
            location += f" ({minutes:.0f}:{seconds:05.2f})"
        self.episodes.add(index, findings, location, draw_uri)


def _get_region(prediction: FramePrediction, roi: Roi | None) -> Roi:
    return roi or Roi(0, 0, prediction.width, prediction.height)
