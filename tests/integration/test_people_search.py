"""The shipped model `people` on hard images, and on video in which things change quickly."""

import cv2
import numpy as np
import pytest
from skimage import data

from lcapose import InputError, PoseEstimator
from lcapose.engines.network import backbone
from lcapose.structures.geometry import compute_norm

ASTRONAUT = data.astronaut()
NOSE = np.array([224, 126])
SMALL_ASTRONAUT = cv2.resize(ASTRONAUT, (256, 256), interpolation=cv2.INTER_AREA)
FPS = 30


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load(attributes=False)


def render_scene(*left_edges, width=640):
    """Return a gray image with a small astronaut at each of `left_edges`."""
    pixels = np.full((256, width, 3), 128, np.uint8)
    for left in left_edges:
        pixels[:, left : left + 256] = SMALL_ASTRONAUT
    return pixels


def get_nose_positions(people):
    return sorted(person.joints[0, 0] for person in people)


def test_poses_need_no_backbone_and_attributes_say_how_to_do_without(monkeypatch, tmp_path):
    def fail_to_download():
        raise InputError("offline")

    monkeypatch.setattr(backbone, "fetch_weights", fail_to_download)
    monkeypatch.setattr(backbone, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(
        backbone, "_load_cached_backbone", backbone._load_cached_backbone.__wrapped__
    )
    assert len(PoseEstimator.load(attributes=False).predict(ASTRONAUT)) == 1
    with pytest.raises(InputError, match=r"offline.*--no-attributes"):
        PoseEstimator.load()


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_person_is_found(estimator, quarter_turns):
    marker = np.zeros(ASTRONAUT.shape[:2])
    marker[NOSE[1], NOSE[0]] = 1
    expected = np.argwhere(np.rot90(marker, quarter_turns))[0, ::-1]
    person = estimator.predict(np.rot90(ASTRONAUT, quarter_turns))[0]
    assert compute_norm(person.joints[0] - expected) < 15


def test_person_in_a_grayscale_image_is_found(estimator):
    (person,) = estimator.predict(cv2.cvtColor(ASTRONAUT, cv2.COLOR_RGB2GRAY))
    assert compute_norm(person.joints[0] - NOSE) < 10


def test_everyone_in_a_panorama_is_found_once(estimator):
    left_edges = range(0, 3600, 330)
    people = estimator.predict(render_scene(*left_edges, width=3600))
    assert get_nose_positions(people) == pytest.approx(np.add(left_edges, NOSE[0] / 2), abs=6)


def test_smallest_finds_a_tiny_person(estimator):
    pixels = np.full((3000, 3000, 3), 128, np.uint8)
    pixels[1400:1656, 2100:2356] = SMALL_ASTRONAUT
    (person,) = PoseEstimator(estimator.model, smallest=0.05, attributes=False).predict(pixels)
    assert compute_norm(person.joints[0] - NOSE / 2 - (2100, 1400)) < 6


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 2)])
def test_degenerate_image_has_no_people(estimator, shape):
    assert estimator.predict(np.full(shape, 90, np.uint8)) == []


def test_boxes_give_one_person_each_in_their_order(estimator):
    people = estimator.predict(render_scene(0, 330), boxes=[[340, 5, 175, 250], [10, 5, 175, 250]])
    assert [person.joints[0, 0] for person in people] == pytest.approx([442, 112], abs=6)


@pytest.mark.parametrize("first_frame", [1, 5, 11, 12])
def test_person_in_view_for_a_tenth_of_a_second_is_found_in_all_their_frames(
    estimator, first_frame
):
    is_present = [first_frame <= index < first_frame + 3 for index in range(16)]
    frames = [render_scene(0, 330) if present else render_scene(0) for present in is_present]
    results = estimator.predict_video(frames, fps=FPS)
    assert [len(people) for people in results] == [1 + present for present in is_present]


def test_jump_within_one_frame_is_measured(estimator):
    left_edges = [100, 100, 100, 100, 160, 100, 100, 330, 100, 100]
    results = estimator.predict_video(map(render_scene, left_edges), fps=FPS)
    positions = [person.joints[0, 0] for (person,) in results]
    assert positions == pytest.approx(np.add(left_edges, NOSE[0] / 2), abs=6)


def test_joint_that_is_briefly_covered_loses_its_confidence(estimator):
    covered = ASTRONAUT.copy()
    covered[300:] = 128
    frames = [ASTRONAUT, ASTRONAUT, covered, ASTRONAUT, ASTRONAUT]
    elbow = estimator.joint_names.index("right_elbow")
    confidences = [
        people[0].confidence[elbow] for people in estimator.predict_video(frames, fps=FPS)
    ]
    assert confidences[2] < 0.5 * min(confidences[1], confidences[3])
