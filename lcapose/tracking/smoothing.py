"""Smooth each track's joints with the 1€ filter (Casiez, Roussel and Vogel, 2012).

It is a causal low-pass filter whose cutoff frequency rises with speed, so it removes jitter at
rest and adds little lag to fast motion.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcapose.structures.geometry import compute_extent, compute_norm, is_outside_image
from lcapose.structures.instance import Person

_MIN_CUTOFF = 1.5  # hertz, for a joint at rest
_VELOCITY_CUTOFF = 2  # hertz
_SPEED_COEFFICIENT = 15  # hertz of cutoff for each subject size per second
_STATE_TIMEOUT = 0.5  # seconds without an observation, after which a track's filter restarts


class _FilterState(NamedTuple):
    time: float  # seconds
    joints: np.ndarray  # (joint_count, 2), in pixels
    velocity: np.ndarray  # (joint_count, 2), in pixels per second


class OneEuroFilter:
    """A 1€ filter for each joint of each track."""

    def __init__(self) -> None:
        self._states: dict[int | None, _FilterState] = {}

    def smooth_people(
        self, people: list[Person], *, width: int, height: int, time: float
    ) -> list[Person]:
        """Return copies of one frame's tracked `people` with filtered joints.

        Args:
            people: The subjects in the frame, each with a `track`.
            width: The frame's width in pixels, for `Person.outside`.
            height: The frame's height in pixels.
            time: The frame's time in seconds. It must increase from call to call.
        """
        self._states = {
            track_id: state
            for track_id, state in self._states.items()
            if time - state.time <= _STATE_TIMEOUT
        }
        smoothed_people = []
        for person in people:
            state = _update_state(self._states.get(person.track), person.joints, time)
            self._states[person.track] = state
            outside = is_outside_image(state.joints, width, height)
            smoothed_people.append(replace(person, joints=state.joints, outside=outside))
        return smoothed_people


def _update_state(previous: _FilterState | None, joints: np.ndarray, time: float) -> _FilterState:
    """Return the filter's state after it observes `joints` at `time`."""
    if previous is None:
        return _FilterState(time, joints, np.zeros_like(joints))
    elapsed = time - previous.time
    displacement = joints - previous.joints
    velocity_factor = _compute_smoothing_factor(_VELOCITY_CUTOFF, elapsed)
    velocity = previous.velocity + velocity_factor * (displacement / elapsed - previous.velocity)
    speeds = compute_norm(velocity)[:, None] / max(float(compute_extent(joints)), 1)
    joint_factors = _compute_smoothing_factor(_MIN_CUTOFF + _SPEED_COEFFICIENT * speeds, elapsed)
    return _FilterState(time, previous.joints + joint_factors * displacement, velocity)


def _compute_smoothing_factor(cutoff: np.ndarray | float, elapsed: float) -> np.ndarray | float:
    """Return a new sample's weight in a low-pass filter, for `cutoff` in Hz and `elapsed` in s."""
    return 1 / (1 + 1 / (2 * np.pi * cutoff * elapsed))
