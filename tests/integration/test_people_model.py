"""The Python API, with the shipped model `people`."""

import json
from itertools import count, islice

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from lcapose import InputError, PoseEstimator
from lcapose.engines.network.attributes.garments import NAMED_ATTRIBUTE_CONFLICTS, NAMED_ATTRIBUTES
from lcapose.structures.geometry import compute_norm
from lcapose.structures.prominence import select_main_person
from tests.support.media import write_video
from tests.support.project import FIXTURES

ASTRONAUT = data.astronaut()
FACE_JOINT_NAMES = ("nose", "left_eye", "right_eye")
EXPECTED_FACE = np.array([(224, 126), (246, 102), (203, 100)])


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load()


def get_face_joints(estimator, person):
    return person.joints[[estimator.joint_names.index(name) for name in FACE_JOINT_NAMES]]


def serialize_people(people):
    return [
        (person.joints.tobytes(), person.score, person.attribute_confidence, person.track)
        for person in people
    ]


def get_pan_offset(frame_index):
    return round(20 + 2 * frame_index + 6 * np.sin(frame_index))


def render_pan_frame(frame_index):
    offset = get_pan_offset(frame_index)
    return np.ascontiguousarray(ASTRONAUT[:448, offset : offset + 384])


@pytest.mark.parametrize("side", [160, 512, 3000])
def test_face_is_located_at_any_image_size(estimator, side):
    (person,) = estimator.predict(cv2.resize(ASTRONAUT, (side, side), interpolation=cv2.INTER_AREA))
    assert compute_norm(get_face_joints(estimator, person) * 512 / side - EXPECTED_FACE).max() < 12
    assert len(estimator.joint_names) == 17
    assert estimator.skeleton.sides == "own"
    assert person.confidence[0] > 0.5
    assert person.confidence[-4:].max() < 0.1  # the legs are outside the image


def test_left_and_right_are_anatomical_in_a_rotated_image(estimator):
    person = estimator.predict(ASTRONAUT[::-1, ::-1])[0]
    assert compute_norm(512 - get_face_joints(estimator, person) - EXPECTED_FACE).max() < 18


def test_images_without_people_have_no_detections(estimator):
    assert list(estimator.predict_many([data.coffee(), data.rocket(), data.brick()])) == [[]] * 3


def test_attributes_have_confidences_or_are_unknown(estimator):
    (person,) = estimator.predict(ASTRONAUT)
    assert list(person.attributes) == estimator.attribute_names
    assert list(person.attribute_confidence) == estimator.attribute_names
    assert person.attributes["sleeve"] == "long"
    assert person.attribute_confidence["sleeve"] > 0.5
    (head,) = estimator.predict(ASTRONAUT[:185, 110:340], boxes=[[30, 10, 170, 175]])
    assert head.attributes["sleeve"] == "unknown"
    assert head.attribute_confidence["sleeve"] == 0
    (tiny_person,) = estimator.predict(ASTRONAUT[::24, ::24], boxes=[[0, 0, 16, 21]])
    assert set(tiny_person.attributes.values()) == {"unknown"}


def test_predict_many_equals_predict_for_any_thread_count(estimator, tmp_path):
    Image.fromarray(ASTRONAUT).save(tmp_path / "a.png")
    images = [np.hstack([ASTRONAUT, ASTRONAUT[:, ::-1]]), tmp_path / "a.png", data.coffee()]
    serial_estimator = PoseEstimator(estimator.model, threads=1)
    expected = [serialize_people(serial_estimator.predict(image)) for image in images]
    assert list(map(len, expected)) == [2, 1, 0]
    assert list(map(serialize_people, estimator.predict_many(images))) == expected
    assert serialize_people(estimator.predict(images[0])) == expected[0]


def test_predict_many_is_lazy(estimator):
    endless_images = (np.zeros((9, 9), np.uint8) for _ in count())
    assert list(islice(estimator.predict_many(endless_images), 2)) == [[], []]


@pytest.mark.parametrize(
    ("invalid_image", "message"), [("missing.jpg", "missing.jpg"), (np.zeros(3), "height, width")]
)
def test_predict_many_raises_at_the_index_of_an_invalid_image(estimator, invalid_image, message):
    results = estimator.predict_many([data.brick(), invalid_image])
    assert next(results) == []
    with pytest.raises(InputError, match=message):
        next(results)


def test_video_has_times_one_track_and_a_measured_pose_in_every_frame(estimator, tmp_path):
    video_path = write_video(tmp_path / "a.mp4", range(12), render_pan_frame)
    frames = list(estimator.predict_video(video_path))
    assert [frame.frame for frame in frames] == list(range(12))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 25)
    nose_positions = np.array([person.joints[0, 0] for (person,) in frames])
    assert np.ptp(nose_positions + list(map(get_pan_offset, range(12)))) < 4
    assert {person.track for (person,) in frames} == {1}
    serial_frames = PoseEstimator(estimator.model, threads=1).predict_video(video_path)
    assert list(map(serialize_people, serial_frames)) == list(map(serialize_people, frames))


def test_network_of_format_version_2_measures_every_video_frame():
    estimator = PoseEstimator.load(FIXTURES / "network-v2.h5")
    pixels = np.array(Image.open(FIXTURES / "network-v2.png").convert("RGB"))
    images = [np.roll(pixels, shift, axis=1) for shift in (0, 1, 9, 3, 4)]
    for frame, image in zip(estimator.predict_video(images, fps=30), images, strict=True):
        expected = [person.joints for person in estimator.predict(image)]
        assert len(expected) == 2
        np.testing.assert_array_equal([person.joints for person in frame], expected)


def test_frames_from_a_reused_buffer_are_copied(estimator):
    def capture_frames(buffer):
        for frame_index in range(5):
            buffer[:] = render_pan_frame(frame_index)
            yield buffer

    expected = estimator.predict_video(map(render_pan_frame, range(5)), fps=25)
    frames = estimator.predict_video(capture_frames(render_pan_frame(0)), fps=25)
    assert list(map(serialize_people, frames)) == list(map(serialize_people, expected))


def test_network_of_format_version_2_reproduces_its_predictions():
    expected = json.loads((FIXTURES / "network-v2.json").read_text())
    estimator = PoseEstimator.load(FIXTURES / "network-v2.h5", exhaustive=True)
    people = estimator.predict(FIXTURES / "network-v2.png")
    people.sort(key=lambda person: person.joints[0, 0])
    np.testing.assert_allclose([person.joints for person in people], expected["joints"], atol=0.5)
    assert [person.attributes for person in people] == expected["attributes"]


def test_people_of_format_version_2_reproduces_its_predictions():
    expected = json.loads((FIXTURES / "people-v2.json").read_text())
    (person,) = PoseEstimator.load(FIXTURES / "people-v2.h5").predict(ASTRONAUT)
    np.testing.assert_allclose(person.joints[:13], expected["joints"][:13], atol=2)
    assert person.attributes == expected["attributes"]


def test_shipped_attributes_have_every_conflict(estimator):
    assert estimator.attribute_names == list(NAMED_ATTRIBUTES)
    assert set(estimator.engine.attribute_conflicts) == set(NAMED_ATTRIBUTE_CONFLICTS)


def test_color_follows_the_garment(estimator):
    recolored = ASTRONAUT.copy()
    recolored[220:] = recolored[220:, :, [1, 0, 2]]
    assert estimator.predict(recolored)[0].attributes["color"] == "green"
    assert estimator.predict(ASTRONAUT)[0].attributes["color"] != "green"


def test_one_subject_is_the_prominent_person_in_images_and_videos():
    """The large person is blurred, so that the small one has the higher score."""
    image = np.zeros((512, 812, 3), np.uint8)
    image[:, :512] = cv2.GaussianBlur(ASTRONAUT, None, 5)
    image[212:, 512:] = cv2.resize(ASTRONAUT, (300, 300), interpolation=cv2.INTER_AREA)
    people = PoseEstimator.load(attributes=False).predict(image)
    assert [person.box[0] > 400 for person in people] == [True, False]
    assert select_main_person(people) == 1

    single_estimator = PoseEstimator.load(attributes=False, max_people=1)
    (person,) = single_estimator.predict(image)
    np.testing.assert_array_equal(person.box, people[1].box)
    frames = single_estimator.predict_video([image] * 6, fps=30)
    assert [person.box[0] < 400 for (person,) in frames] == [True] * 6


def test_box_is_the_callers_clipped_to_the_image(estimator):
    (person,) = estimator.predict(ASTRONAUT, boxes=[[20, 10, 360, 600]])
    assert person.box.tolist() == [20, 10, 360, 502]
