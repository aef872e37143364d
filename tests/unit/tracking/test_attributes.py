from dataclasses import replace

import numpy as np
import pytest

from lcapose.structures.attribute_conflicts import AttributeConflict
from lcapose.structures.instance import Person
from lcapose.tracking.attributes import AttributeAggregator

PIXELS = np.zeros((4, 4, 3), np.uint8)
PERSON = Person(np.zeros((3, 2)), np.ones(3), np.zeros(3, bool), score=1.0, track=1)
FPS = 10


def aggregate(get_measurement, frames):
    """Return the times of the measurements, and each frame's people."""
    measurement_times = []

    def add_attributes(image, person):
        value, confidence = get_measurement(len(measurement_times))
        measurement_times.append(len(results) / FPS)
        return replace(person, attributes={"top": value}, attribute_confidence={"top": confidence})

    aggregator = AttributeAggregator(add_attributes)
    results = []
    for frame_index, people in enumerate(frames):
        results.append(aggregator.update(people, PIXELS, frame_index / FPS))
    return measurement_times, results


def test_measurement_interval_doubles_up_to_four_seconds():
    times, _ = aggregate(lambda _: ("long", 0.9), [[PERSON]] * 120)
    assert times == [0, 0.5, 1.5, 3.5, 7.5, 11.5]


def test_unknown_track_is_measured_every_half_second():
    times, results = aggregate(
        lambda index: ("unknown", 0.0) if index < 3 else ("long", 0.9), [[PERSON]] * 35
    )
    assert times == [0, 0.5, 1, 1.5, 2, 3]
    assert results[14][0].attributes == {"top": "unknown"}
    assert results[14][0].attribute_confidence == {"top": 0}
    assert results[15][0].attributes == {"top": "long"}


def test_last_three_known_measurements_vote_by_confidence():
    measurements = [("long", 0.9), ("short", 0.4), ("unknown", 0), ("short", 0.4), ("long", 0.3)]
    _, results = aggregate(measurements.__getitem__, [[PERSON]] * 80)
    assert results[40][0].attributes == {"top": "long"}
    assert results[40][0].attribute_confidence["top"] == pytest.approx(0.9 / 3)
    assert results[79][0].attributes == {"top": "short"}


def test_track_is_forgotten_after_its_timeout():
    measurements = [("long", 0.9), ("short", 0.4)]
    _, results = aggregate(measurements.__getitem__, [[PERSON], *[[]] * 20, [PERSON]])
    assert results[-1][0].attributes == {"top": "short"}


def test_existing_attributes_are_kept():
    person = replace(PERSON, attributes={"top": "short"})
    times, results = aggregate(lambda _: ("long", 0.9), [[person]])
    assert times == []
    assert results == [[person]]


def test_vote_of_consistent_measurements_has_no_conflict():
    """Separate votes would give a tank top with long sleeves."""
    measurements = iter(
        [
            {"sleeve": ("sleeveless", 0.6), "category": ("tank top", 0.8)},
            {"sleeve": ("long", 0.9), "category": ("shirt", 0.7)},
        ]
    )

    def add_attributes(image, person):
        labels = next(measurements).items()
        return replace(
            person,
            attributes={name: value for name, (value, _) in labels},
            attribute_confidence={name: confidence for name, (_, confidence) in labels},
        )

    conflict = AttributeConflict("category", "tank top", "sleeve", "long")
    aggregator = AttributeAggregator(add_attributes, [conflict])
    aggregator.update([PERSON], PIXELS, time=0)
    (person,) = aggregator.update([PERSON], PIXELS, time=0.5)
    assert person.attributes == {"sleeve": "long", "category": "shirt"}
