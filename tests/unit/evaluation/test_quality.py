"""The flags of the quality check, on poses with planted faults."""

import numpy as np
import pytest

from lcapose.evaluation.quality import MIN_FLAGGED_SEVERITY, Flag, QualityCheck
from lcapose.structures.instance import Person

JOINTS = np.array([(0.0, 0), (50, 20), (100, 0)])  # its size is 100


def create_person(x=0, *, track=1, confidence=0.9, head_offset=0):
    joints = JOINTS + np.array([x, 0])
    joints[0, 1] += head_offset
    return Person(joints, np.broadcast_to(confidence, 3), np.zeros(3, bool), 1, track=track)


def find_flags(frames, *, subject_count=None, index_step=1):
    """Return the flags of each flagged frame, by its position in `frames`."""
    check = QualityCheck(subject_count)
    results = [check.assess_frame(index_step * i, people) for i, people in enumerate(frames)]
    for result in results:
        assert (result.severity >= MIN_FLAGGED_SEVERITY) == bool(result.flags)
    return {index: result.flags for index, result in enumerate(results) if result.flags}


def test_an_error_in_one_frame_flags_only_that_frame_and_joint():
    check = QualityCheck()
    offsets = [0, 0, 0, 40, 0, 0]
    results = [check.assess_frame(i, [create_person(head_offset=y)]) for i, y in enumerate(offsets)]
    assert [len(result.findings) for result in results] == [0, 0, 0, 1, 0, 0]
    (finding,) = results[3].findings
    assert finding.flag == Flag.JUMP
    assert finding.joint_indices == (0,)
    assert finding.value == pytest.approx(0.4)


def test_steady_fast_motion_is_no_jump():
    positions = np.cumsum([0, 15, 30, 45, 60, 60, 60])
    assert find_flags([[create_person(x)] for x in positions]) == {}


@pytest.mark.parametrize(
    ("options", "index_step"), [({"confidence": (0.2, 1, 1)}, 1), ({"track": None}, 1), ({}, 2)]
)
def test_a_jump_needs_confidence_tracks_and_consecutive_frames(options, index_step):
    frames = [[create_person(head_offset=y, **options)] for y in (0, 0, 40, 0)]
    assert find_flags(frames, index_step=index_step) == {}


def test_the_subject_count_is_compared_with_the_given_or_most_frequent_one():
    people = [create_person(500 * track, track=track) for track in (1, 2, 3)]
    frames = [people[:count] for count in (0, 2, 2, 2, 1, 3)]
    assert find_flags(frames) == {0: {Flag.MISSING}, 4: {Flag.MISSING}, 5: {Flag.EXTRA}}
    assert find_flags(frames, subject_count=3) == {index: {Flag.MISSING} for index in range(5)}


def test_low_confidence_is_flagged_and_ranks_unflagged_frames():
    check = QualityCheck()
    results = [check.assess_frame(None, [create_person(confidence=c)]) for c in (0.9, 0.5, 0.3)]
    assert [result.flags for result in results] == [set(), set(), {Flag.LOW_CONFIDENCE}]
    assert results[0].severity < results[1].severity < MIN_FLAGGED_SEVERITY


def test_close_subjects_and_a_subject_lost_near_another_are_encounters():
    approach = [[create_person(), create_person(x, track=2)] for x in (75, 60, 45, 30)]
    assert find_flags(approach) == {3: {Flag.ENCOUNTER}}
    assert find_flags([*approach[:2], [create_person()]]) == {2: {Flag.MISSING, Flag.ENCOUNTER}}
    check = QualityCheck()
    check.assess_frame(0, approach[0])
    assert check.assess_frame(1, [create_person()]).findings[-1].lost_track == 2
    distant = [create_person(), create_person(300, track=2)]
    assert find_flags([distant, distant, distant[:1]]) == {2: {Flag.MISSING}}
