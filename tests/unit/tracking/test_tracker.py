import motmetrics
import numpy as np
import pytest

from lcapose.structures.geometry import compute_norm
from lcapose.structures.instance import Person
from lcapose.structures.skeleton_builder import create_skeleton
from lcapose.tracking.smoothing import OneEuroFilter
from lcapose.tracking.tracker import Tracker

SKELETON = create_skeleton("abc", ["ab", "bc"])
JOINT_OFFSETS = np.array([[0, -20], [4, 0], [0, 20.0]])
BLACK_FRAME = np.zeros((9, 9, 3), np.uint8)
FPS = 25
SCENE_CUT = None  # in place of a frame


def create_person(x, y=0):
    return Person(JOINT_OFFSETS + np.array([x, y]), np.ones(3), np.zeros(3, bool), 1.0)


def assign_track_ids(frames, max_tracks=None):
    """Return the track ids of each frame that has people."""
    tracker = Tracker(SKELETON, max_tracks)
    track_ids = []
    for frame_index, people in enumerate(frames):
        if people is SCENE_CUT:
            tracker.start_scene()
        elif tracked_people := tracker.update(people, BLACK_FRAME, frame_index / FPS):
            track_ids.append([person.track for person in tracked_people])
    return track_ids


@pytest.mark.parametrize("max_tracks", [None, 2])
def test_crossing_subjects_keep_their_ids_through_occlusion_and_reordering(max_tracks):
    rng = np.random.default_rng(0)
    true_ids = []
    frames = []
    for frame_index in range(60):
        positions = [4 * frame_index, 240 - 4 * frame_index]
        visible_ids = rng.permutation([0] if abs(frame_index - 30) < 5 else [0, 1]).tolist()
        true_ids.append(visible_ids)
        frames.append(
            [create_person(positions[index] + rng.normal(), rng.normal()) for index in visible_ids]
        )
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for expected_ids, track_ids in zip(true_ids, assign_track_ids(frames, max_tracks), strict=True):
        accumulator.update(expected_ids, track_ids, np.where(np.eye(len(expected_ids)), 0, np.nan))
    metrics = motmetrics.metrics.create().compute(accumulator, metrics=["num_switches", "idf1"])
    assert metrics.iloc[0].tolist() == [0, 1]


def test_unmatched_subject_gets_a_new_id_unless_the_count_is_known():
    frames = [
        [create_person(0), create_person(300)],
        [create_person(0)],
        [create_person(0), create_person(900)],
        *[[]] * 50,
        [create_person(0)],
    ]
    assert assign_track_ids(frames) == [[1, 2], [1], [1, 3], [4]]
    assert assign_track_ids(frames, max_tracks=2) == [[1, 2], [1], [1, 2], [1]]


@pytest.mark.parametrize(("max_tracks", "expected_ids"), [(None, [3, 4]), (2, [2, 1]), (4, [3, 4])])
def test_scene_cut_starts_new_tracks_within_max_tracks(max_tracks, expected_ids):
    first_scene = [create_person(0), create_person(300)]
    second_scene = [create_person(295), create_person(5)]
    frames = [first_scene, SCENE_CUT, second_scene, second_scene]
    assert assign_track_ids(frames, max_tracks) == [[1, 2], expected_ids, expected_ids]


def test_color_separates_subjects_that_meet_and_reverse():
    tracker = Tracker(SKELETON)
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[:, 101:] = 255
    for frame_index in range(21):
        offset = 3 + 2 * abs(frame_index - 10)
        people = [create_person(98 - offset, 50), create_person(98 + offset, 50)]
        tracked_people = tracker.update(people, pixels, frame_index / FPS)
        assert [person.track for person in tracked_people] == [1, 2]


def measure_smoothing_errors(speed):
    """Return the mean error of the raw and of the smoothed joints, at `speed` pixels per frame."""
    rng = np.random.default_rng(0)
    smoother = OneEuroFilter()
    tracker = Tracker(SKELETON, max_tracks=1)
    errors = []
    for frame_index in range(100):
        time = frame_index / FPS
        true_joints = create_person(speed * frame_index).joints
        noisy_person = create_person(*rng.normal((speed * frame_index, 0), 0.3))
        people = tracker.update([noisy_person], BLACK_FRAME, time)
        people += smoother.smooth_people(people, width=9, height=9, time=time)
        errors.append([compute_norm(person.joints - true_joints).mean() for person in people])
    return np.mean(errors[10:], axis=0)


def test_smoothing_reduces_jitter_at_rest():
    raw_error, smoothed_error = measure_smoothing_errors(speed=0)
    assert smoothed_error < 0.7 * raw_error


def test_smoothing_lags_little_behind_fast_motion():
    _, smoothed_error = measure_smoothing_errors(speed=8)
    assert smoothed_error < 1
