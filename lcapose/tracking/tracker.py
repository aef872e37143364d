"""Assign a persistent id to each subject of a video.

Distances are in subject sizes: multiples of the longer side of a subject's bounding box.
"""

from dataclasses import dataclass, replace

import numpy as np

from lcapose.structures.geometry import compute_extent, compute_norm
from lcapose.structures.instance import Person
from lcapose.structures.skeleton import Skeleton

TRACK_TIMEOUT = 1.5  # seconds without a match, after which a track ends
_BASE_MAX_DISTANCE = 0.6  # subject sizes between a track's predicted position and its match
_MAX_SPEED = 2  # subject sizes per second; it widens that limit while a track is unmatched
_VELOCITY_WINDOW = 0.2  # seconds over which velocity is averaged
_COLOR_WEIGHT = 2  # the cost of a change from black to white, in subject sizes
_UNMATCHED_COST = _BASE_MAX_DISTANCE + _MAX_SPEED * TRACK_TIMEOUT + _COLOR_WEIGHT  # >= any match
_MAX_COLOR_UPDATE_RATE = 0.1
_MAX_SIZE_UPDATE_RATE = 0.3
_MIN_JOINT_WEIGHT = 0.05
_COLOR_SAMPLE_POSITIONS = np.linspace(0.2, 0.8, 4)  # fractions of a stick's length


@dataclass
class _Track:
    """The state of one subject. A single observation is a track of age 0."""

    joints: np.ndarray  # (joint_count, 2), in pixels
    joint_weights: np.ndarray  # (joint_count,)
    colors: np.ndarray  # (stick_count, 3), from 0 to 1; a running mean
    size: float  # pixels; a running mean
    time: float  # seconds, of the last observation
    velocity: np.ndarray  # (2,), in pixels per second
    age: float = 0  # seconds

    def compute_distance(self, observation: "_Track") -> float:
        """Return the mean distance of `observation` from the predicted joints, in subject sizes."""
        elapsed = min(observation.time - self.time, TRACK_TIMEOUT)
        predicted_joints = self.joints + self.velocity * elapsed
        distance = np.average(
            compute_norm(observation.joints - predicted_joints),
            weights=self.joint_weights * observation.joint_weights,
        )
        return float(2 * distance / (self.size + observation.size))

    def update(self, observation: "_Track") -> None:
        """Move the track to `observation`, and update its running means."""
        elapsed = observation.time - self.time
        self.age += elapsed
        rate = min(elapsed / min(self.age, _VELOCITY_WINDOW), 1)
        weights = self.joint_weights * observation.joint_weights
        velocity = np.average(observation.joints - self.joints, axis=0, weights=weights) / elapsed
        self.velocity += rate * (velocity - self.velocity)
        self.colors += min(rate, _MAX_COLOR_UPDATE_RATE) * (observation.colors - self.colors)
        self.size += min(rate, _MAX_SIZE_UPDATE_RATE) * (observation.size - self.size)
        self.joints = observation.joints
        self.joint_weights = observation.joint_weights
        self.time = observation.time


class Tracker:
    """Matches each frame's subjects to the existing tracks, at minimum total cost.

    Args:
        skeleton: The skeleton of the subjects.
        max_tracks: The number of subjects, if it is known. Then no track ends, and ids do not
            exceed it. A frame must not have more subjects.
    """

    def __init__(self, skeleton: Skeleton, max_tracks: int | None = None) -> None:
        self._skeleton = skeleton
        self._max_tracks = max_tracks
        self._tracks: dict[int, _Track] = {}
        self._last_id = 0
        self._ids_before_cut: set[int] = set()  # not observed since the last scene cut

    def start_scene(self) -> None:
        """End all tracks at a scene cut.

        With `max_tracks`, their ids are reused once all ids have been assigned.
        """
        if self._max_tracks is None:
            self._tracks.clear()
        self._ids_before_cut = set(self._tracks)
        for track in self._tracks.values():
            track.velocity = np.zeros(2)

    def update(self, people: list[Person], pixels: np.ndarray, time: float) -> list[Person]:
        """Return copies of one frame's `people` with their `track`, in the same order.

        Args:
            people: The subjects in the frame.
            pixels: The frame, (height, width, 3) uint8 RGB.
            time: The frame's time in seconds. It must increase from call to call.
        """
        observations = [self._create_observation(person, pixels, time) for person in people]
        costs, is_allowed = self._compute_costs(observations, time)
        track_ids = list(self._tracks)

        assigned_ids = {}  # by index of the observation
        for row, column in _solve_assignment(np.where(is_allowed, costs, _UNMATCHED_COST)):
            if is_allowed[row, column]:
                assigned_ids[column] = track_ids[row]
                self._tracks[track_ids[row]].update(observations[column])

        unmatched_columns = [index for index in range(len(people)) if index not in assigned_ids]
        while unmatched_columns and self._last_id != self._max_tracks:
            self._last_id += 1
            column = unmatched_columns.pop(0)
            assigned_ids[column] = self._last_id
            self._tracks[self._last_id] = observations[column]

        if unmatched_columns:  # all ids exist, so restart the tracks that fit best
            used_ids = set(assigned_ids.values())
            free_rows = [row for row, track_id in enumerate(track_ids) if track_id not in used_ids]
            for row, column in _solve_assignment(costs[np.ix_(free_rows, unmatched_columns)]):
                track_id = track_ids[free_rows[row]]
                assigned_ids[unmatched_columns[column]] = track_id
                self._tracks[track_id] = observations[unmatched_columns[column]]

        self._ids_before_cut.difference_update(assigned_ids.values())
        if self._max_tracks is None:
            self._remove_expired_tracks(time)
        return [replace(person, track=assigned_ids[index]) for index, person in enumerate(people)]

    def _compute_costs(
        self, observations: list[_Track], time: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost of each match and whether it is allowed, both (tracks, observations)."""
        costs = np.zeros((len(self._tracks), len(observations)))
        is_allowed = np.zeros(costs.shape, bool)
        for row, (track_id, track) in enumerate(self._tracks.items()):
            max_distance = _BASE_MAX_DISTANCE + _MAX_SPEED * min(time - track.time, TRACK_TIMEOUT)
            is_active = track_id not in self._ids_before_cut
            for column, observation in enumerate(observations):
                distance = track.compute_distance(observation)
                color_difference = np.abs(track.colors - observation.colors).mean()
                costs[row, column] = distance + _COLOR_WEIGHT * color_difference
                is_allowed[row, column] = is_active and distance < max_distance
        return costs, is_allowed

    def _remove_expired_tracks(self, time: float) -> None:
        self._tracks = {
            track_id: track
            for track_id, track in self._tracks.items()
            if time - track.time <= TRACK_TIMEOUT
        }

    def _create_observation(self, person: Person, pixels: np.ndarray, time: float) -> _Track:
        """Describe `person` by its joints and the mean color along each stick."""
        stick_ends = self._skeleton.compute_stick_ends(person.joints)
        starts = stick_ends[:, :1]
        points = starts + _COLOR_SAMPLE_POSITIONS[:, None] * (stick_ends[:, 1:] - starts)
        height, width = pixels.shape[:2]
        x, y = points.clip(0, (width - 1, height - 1)).astype(int).T
        return _Track(
            joints=person.joints,
            joint_weights=person.confidence + _MIN_JOINT_WEIGHT,
            colors=pixels[y, x].mean(axis=0) / 255,
            size=max(float(compute_extent(person.joints)), 1),
            time=time,
            velocity=np.zeros(2),
        )


def _solve_assignment(costs: np.ndarray) -> list[tuple[int, int]]:
    """Return the (row, column) pairs of a minimum-cost matching."""
    if costs.size == 0:
        return []
    if min(costs.shape) == 1:
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        return [(int(row), int(column))]
    from scipy.optimize import linear_sum_assignment  # its import takes 0.4 s

    rows, columns = linear_sum_assignment(costs)
    return list(zip(rows.tolist(), columns.tolist(), strict=True))
