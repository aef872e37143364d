"""Measure each track's attributes a few times, and report their vote in every frame."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.runtime.parallel import limit_library_threads
from lcapose.structures.attribute_conflicts import AttributeConflict, select_consistent_values
from lcapose.structures.instance import UNKNOWN_ATTRIBUTE, Person
from lcapose.tracking.tracker import TRACK_TIMEOUT

_MIN_INTERVAL = 0.5  # seconds between a track's measurements; it doubles after each
_MAX_INTERVAL = 4.0
_TIME_TOLERANCE = 1e-3  # seconds, for rounded timestamps
_VOTE_LENGTH = 3  # the number of most recent known measurements that vote

# Returns a copy of a person with the attributes and confidences that it measures in an image.
AttributeFunction = Callable[[ImagePyramid, Person], Person]


class _TrackAttributes:
    """One track's recent measurements, their vote, and the time of its next measurement."""

    def __init__(self, time: float, conflicts: Sequence[AttributeConflict]) -> None:
        self._conflicts = conflicts
        self.last_seen_time = time
        self.next_measurement_time = time
        self.values: dict[str, str] = {}
        self.confidences: dict[str, float] = {}
        self._interval = _MIN_INTERVAL
        self._measurements: dict[str, deque[tuple[str, float]]] = defaultdict(
            lambda: deque(maxlen=_VOTE_LENGTH)
        )

    def add_measurement(self, person: Person, time: float) -> None:
        """Update the vote with the attributes of `person`, and schedule the next measurement."""
        for name, value in person.attributes.items():
            if value != UNKNOWN_ATTRIBUTE:
                self._measurements[name].append((value, person.attribute_confidence[name]))
        votes = {name: _count_votes(self._measurements[name]) for name in person.attributes}
        self.values, self.confidences = select_consistent_values(votes, self._conflicts)
        self.next_measurement_time = time + self._interval
        if any(self._measurements.values()):
            self._interval = min(2 * self._interval, _MAX_INTERVAL)


class AttributeAggregator:
    """Gives the tracked subjects of one scene their attributes.

    A track is measured in its first frame, and then at intervals that double from 0.5 s to 4 s.
    The interval stays 0.5 s until some value is known.

    Args:
        add_attributes: Measures one subject's attributes.
        conflicts: Pairs of values that a vote must not give together.
    """

    def __init__(
        self, add_attributes: AttributeFunction, conflicts: Sequence[AttributeConflict] = ()
    ) -> None:
        self._conflicts = conflicts
        self._add_attributes = add_attributes
        self._tracks: dict[int | None, _TrackAttributes] = {}

    def update(self, people: list[Person], pixels: np.ndarray, time: float) -> list[Person]:
        """Return one frame's `people` with attributes. Those that already have any are unchanged.

        Args:
            people: The subjects in the frame, each with a `track`.
            pixels: The frame, (height, width, 3) uint8 RGB.
            time: The frame's time in seconds. It must increase from call to call.
        """
        image = ImagePyramid(pixels)
        results = [
            person if person.attributes else self._update_track(person, image, time)
            for person in people
        ]
        self._tracks = {
            track_id: track
            for track_id, track in self._tracks.items()
            if time - track.last_seen_time <= TRACK_TIMEOUT
        }
        return results

    def _update_track(self, person: Person, image: ImagePyramid, time: float) -> Person:
        """Measure `person` if its track is due, and return it with the track's vote."""
        if person.track not in self._tracks:
            self._tracks[person.track] = _TrackAttributes(time, self._conflicts)
        track = self._tracks[person.track]
        track.last_seen_time = time
        if time >= track.next_measurement_time - _TIME_TOLERANCE:
            with limit_library_threads():
                track.add_measurement(self._add_attributes(image, person), time)
        return replace(
            person, attributes=dict(track.values), attribute_confidence=dict(track.confidences)
        )


def _count_votes(measurements: Sequence[tuple[str, float]]) -> dict[str, float]:
    """Return each value's total confidence, divided by the number of (value, confidence) pairs."""
    totals: dict[str, float] = defaultdict(float)
    for value, confidence in measurements:
        totals[value] += confidence
    return {value: total / len(measurements) for value, total in totals.items()}
