"""Flag the video frames whose predictions are probably wrong, without labels.

Distances are in subject sizes: multiples of the longer side of the box around a subject's joints.
"""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from itertools import combinations
from math import dist
from typing import NamedTuple

import numpy as np

from lcapose.structures.geometry import compute_extent, compute_norm
from lcapose.structures.instance import Person

MIN_CONFIDENCE = 0.5  # of a joint that counts as measured, and of a subject's mean
MAX_JOINT_STEP = 0.2  # subject sizes between a joint and its nearest expected position
MIN_SEPARATION = 0.4  # subject sizes between the centroids of two subjects
MIN_FLAGGED_SEVERITY = 0.5
_OCCLUSION_SEPARATION = 1  # subject sizes; a subject that is lost within it may be behind the other
_EXTRA_SEVERITY = 0.75


class Flag(StrEnum):
    """A reason to doubt a frame's predictions. The value is its name in messages."""

    MISSING = "missing subject"
    EXTRA = "extra subject"
    LOW_CONFIDENCE = "low confidence"
    JUMP = "jump"
    ENCOUNTER = "close encounter"


class Finding(NamedTuple):
    """One suspect part of a frame.

    Attributes:
        flag: Its type.
        severity: From `MIN_FLAGGED_SEVERITY` to 1.
        value: The subject count, the mean confidence, or the distance in subject sizes.
        tracks: The subjects concerned, by track id or, without tracks, by rank from 1. It is empty
            for a wrong subject count.
        joint_indices: The joints that jumped, the farthest first.
        lost_track: In an encounter, the track that this frame lacks, if any.
    """

    flag: Flag
    severity: float
    value: float
    tracks: tuple[int, ...] = ()
    joint_indices: tuple[int, ...] = ()
    lost_track: int | None = None


class FrameQuality(NamedTuple):
    """The result of the check for one frame.

    Attributes:
        findings: Empty if nothing is suspect.
        severity: From 0 to 1. With findings it is their highest severity. Otherwise it is below
            `MIN_FLAGGED_SEVERITY`, and rises as the least confident subject's confidence falls.
    """

    findings: list[Finding]
    severity: float

    @property
    def flags(self) -> frozenset[Flag]:
        """The types of `findings`."""
        return frozenset(finding.flag for finding in self.findings)


class _Subject(NamedTuple):
    person: Person
    centroid: list[float]  # x and y
    size: float  # pixels
    mean_confidence: float  # of the joints inside the image
    earlier_joints: np.ndarray | None  # (joint_count, 2), in the preceding frame


class QualityCheck:
    """Assesses the frames of one video in order, in constant memory.

    Args:
        subject_count: The number of subjects, if it is known. By default the expected number is
            the most frequent nonzero one so far.
    """

    def __init__(self, subject_count: int | None = None) -> None:
        self._subject_count = subject_count
        self._count_histogram: Counter[int] = Counter()
        self._previous_index: int | None = None
        self._previous_subjects: dict[int, _Subject] = {}  # by track

    @property
    def expected_count(self) -> int:
        """The number of subjects that a frame should have."""
        histogram = self._count_histogram
        return self._subject_count or max(histogram, key=histogram.__getitem__, default=1)

    def assess_frame(self, frame_index: int | None, people: Sequence[Person]) -> FrameQuality:
        """Check one frame.

        Args:
            frame_index: None for a single image. Jumps are found only if the previous call had
                the preceding index.
            people: The frame's subjects. Jumps are found only in those that have a track.
        """
        is_consecutive = frame_index is not None and self._previous_index == frame_index - 1
        previous = self._previous_subjects if is_consecutive else {}
        subjects = {
            person.track or rank: _describe_subject(person, previous.get(person.track or 0))
            for rank, person in enumerate(people, 1)
        }
        findings = [
            *self._check_count(len(people)),
            *_find_low_confidence(subjects),
            *_find_jumps(subjects, previous),
            *_find_encounters(subjects, previous),
        ]
        self._previous_index = frame_index
        self._previous_subjects = subjects if all(person.track for person in people) else {}
        if findings:
            return FrameQuality(findings, max(finding.severity for finding in findings))
        lowest_confidence = min(subject.mean_confidence for subject in subjects.values())
        return FrameQuality([], (1 - lowest_confidence) * MIN_FLAGGED_SEVERITY)

    def _check_count(self, count: int) -> list[Finding]:
        if count:
            self._count_histogram[count] += 1
        if count < self.expected_count:
            return [Finding(Flag.MISSING, severity=1, value=count)]
        if count > self.expected_count:
            return [Finding(Flag.EXTRA, severity=_EXTRA_SEVERITY, value=count)]
        return []


def _describe_subject(person: Person, previous: _Subject | None) -> _Subject:
    confidences = person.confidence[~person.outside].tolist()
    return _Subject(
        person,
        centroid=person.joints.mean(axis=0).tolist(),
        size=max(float(compute_extent(person.joints)), 1),
        mean_confidence=sum(confidences) / max(len(confidences), 1),
        earlier_joints=previous.person.joints if previous else None,
    )


def _scale_severity(fraction: float) -> float:
    """Map `fraction`, clipped to 0 to 1, to the severities of flagged frames."""
    return MIN_FLAGGED_SEVERITY + (1 - MIN_FLAGGED_SEVERITY) * min(max(fraction, 0), 1)


def _find_low_confidence(subjects: dict[int, _Subject]) -> list[Finding]:
    return [
        Finding(
            Flag.LOW_CONFIDENCE,
            severity=_scale_severity(1 - subject.mean_confidence / MIN_CONFIDENCE),
            value=subject.mean_confidence,
            tracks=(track,),
        )
        for track, subject in subjects.items()
        if subject.mean_confidence < MIN_CONFIDENCE
    ]


def _find_jumps(subjects: dict[int, _Subject], previous: dict[int, _Subject]) -> list[Finding]:
    """Find the confident joints that neither stay, nor keep their velocity, nor move back.

    So steady fast motion is no jump, and an error in one frame flags that frame and not the next.
    """
    findings = []
    for track, subject in subjects.items():
        last = previous.get(track)
        if last is None or subject.person.track is None:
            continue
        step = subject.person.joints - last.person.joints
        distances = compute_norm(step) / last.size
        if distances.max() <= MAX_JOINT_STEP:
            continue
        if last.earlier_joints is not None:
            velocity = last.person.joints - last.earlier_joints
            deviations = np.minimum(compute_norm(step - velocity), compute_norm(step + velocity))
            distances = np.minimum(distances, deviations / last.size)
        distances[subject.person.confidence < MIN_CONFIDENCE] = 0
        distances[last.person.confidence < MIN_CONFIDENCE] = 0
        jump_count = np.count_nonzero(distances > MAX_JOINT_STEP)
        if jump_count:
            distance = float(distances.max())
            joint_indices = tuple(np.argsort(-distances)[:jump_count].tolist())
            severity = _scale_severity(distance / (1 + distance))
            findings.append(Finding(Flag.JUMP, severity, distance, (track,), joint_indices))
    return findings


def _find_encounters(subjects: dict[int, _Subject], previous: dict[int, _Subject]) -> list[Finding]:
    """Find the pairs that are close, and those of which one has just been lost near the other."""
    findings = []
    for pair in combinations(sorted(subjects), 2):
        separation = _compute_separation(subjects[pair[0]], subjects[pair[1]])
        if separation < MIN_SEPARATION:
            severity = _scale_severity((1 - separation / MIN_SEPARATION) / 2)
            findings.append(Finding(Flag.ENCOUNTER, severity, separation, pair))
    for lost_track in sorted(previous.keys() - subjects.keys()):
        for track in sorted(previous.keys() & subjects.keys()):
            separation = _compute_separation(previous[lost_track], previous[track])
            if separation < _OCCLUSION_SEPARATION:
                severity = _scale_severity(1 - separation / _OCCLUSION_SEPARATION / 2)
                pair = (min(track, lost_track), max(track, lost_track))
                findings.append(
                    Finding(Flag.ENCOUNTER, severity, separation, pair, lost_track=lost_track)
                )
    return findings


def _compute_separation(first: _Subject, second: _Subject) -> float:
    return 2 * dist(first.centroid, second.centroid) / (first.size + second.size)
