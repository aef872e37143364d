"""The Python API, with the shipped `hog` models."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from lcapose import InputError, PoseEstimator, artifacts
from lcapose.model import Model, load_model
from lcapose.structures.geometry import compute_norm
from lcapose.tracking import MAX_SUBJECTS
from tests.support.synthetic import create_noise_image

ASTRONAUT = data.astronaut()
EXPECTED_NECK = np.array([222, 175])
NECK_INDEX = 1
TOLERANCE = 35  # pixels
ATTRIBUTE_NAMES = {"sleeve", "neckline", "pattern"}


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load("upper-body")


@pytest.fixture(scope="module")
def full_body_model():
    return load_model("full-body")


def measure_neck_error(person, x_offset=0, scale=1):
    return compute_norm(person.joints[NECK_INDEX] / scale - (x_offset, 0) - EXPECTED_NECK)


@pytest.mark.parametrize("side", [200, 512, 3000])
def test_pose_is_independent_of_image_size(estimator, side):
    person = estimator.predict(cv2.resize(ASTRONAUT, (side, side), interpolation=cv2.INTER_AREA))[0]
    assert estimator.joint_names[NECK_INDEX] == "neck"
    assert measure_neck_error(person, scale=side / 512) < TOLERANCE
    assert set(person.attributes) == ATTRIBUTE_NAMES
    assert person.confidence.min() >= 0
    assert person.confidence.max() <= 1


def test_all_people_are_detected(estimator):
    people = estimator.predict(np.hstack([ASTRONAUT] * 3))
    for x_offset in (0, 512, 1024):
        assert min(measure_neck_error(person, x_offset) for person in people) < TOLERANCE


@pytest.mark.parametrize("height", [250, 300])
def test_joints_below_the_image_are_marked_outside(estimator, height):
    person = estimator.predict(ASTRONAUT[:height])[0]
    is_outside = dict(zip(estimator.joint_names, person.outside, strict=True))
    assert measure_neck_error(person) < TOLERANCE
    assert is_outside["left_hip"]
    assert is_outside["right_hip"]
    assert not is_outside["neck"]
    np.testing.assert_array_equal(person.outside, person.joints[:, 1] > height)
    assert not person.confidence[person.outside].any()
    assert person.confidence[NECK_INDEX] > 0


@pytest.mark.parametrize(
    "image", [np.zeros((300, 400, 3), np.uint8), data.brick(), data.grass(), data.coffee()]
)
def test_image_without_people_has_no_detections(estimator, image):
    assert estimator.predict(image) == []
    assert PoseEstimator(estimator.model, threshold=-9, max_people=1).predict(image)


@pytest.mark.slow
def test_false_positive_rate_on_held_out_negative_images(estimator, data_dir):
    paths = sorted(data_dir.glob("INRIA/*.jpg"))[-218:]
    assert np.mean([bool(estimator.predict(path)) for path in paths]) < 0.1


@pytest.mark.parametrize("smallest", [0.3, 0.6, 1])  # the people move into the finest levels
def test_result_is_independent_of_thread_count(smallest):
    image = np.hstack([ASTRONAUT] * 2)
    serial_people, parallel_people = (
        PoseEstimator.load(threads=threads, smallest=smallest, threshold=0, max_people=6).predict(
            image
        )
        for threads in (1, 2)
    )
    assert len(serial_people) > 1
    np.testing.assert_array_equal(
        [person.joints for person in serial_people], [person.joints for person in parallel_people]
    )


@pytest.mark.parametrize("method", ["mixture", "adjusted", "lca-paper", "final"])
@given(st.sampled_from([1, 2, 7, 23, 60, 300]), st.sampled_from([1, 3, 19, 45, 900]), st.booleans())
def test_any_image_size_gives_finite_joints(full_body_model, method, height, width, is_black):
    estimator = PoseEstimator(full_body_model, method=method, threshold=-99, max_people=2)
    image = create_noise_image(np.random.default_rng(0), height, width)
    if is_black:
        image[:] = 0
    people = estimator.predict(image)
    assert all(np.isfinite(person.joints).all() for person in people)
    if min(height, width) >= 45:
        assert people


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((9, 9, 3)), "uint8"),
        (np.zeros((3, 9, 9), "u1"), "height, width"),
        ("no.jpg", "no such"),
        (None, "not NoneType"),
    ],
)
def test_invalid_image_raises_input_error(estimator, image, message):
    with pytest.raises(InputError, match=message):
        estimator.predict(image)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threads", "2"),
        ("threads", 0),
        ("max_people", 2.5),
        ("max_people", MAX_SUBJECTS + 1),
        ("threshold", "1"),
        ("smallest", "x"),
        ("smallest", 3),
        ("attributes", "no"),
        ("method", "network"),
    ],
)
def test_invalid_option_error_names_the_option_and_its_value(estimator, name, value):
    with pytest.raises(InputError, match=f"{name}.*{value}"):
        PoseEstimator(estimator.model, **{name: value})


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_16_bit_arrays_are_read_in_either_byte_order(estimator, dtype):
    image = (ASTRONAUT * np.uint16(257)).astype(dtype)
    assert estimator.predict(image)[0].score == estimator.predict(ASTRONAUT)[0].score


def test_max_people_keeps_the_highest_score(estimator):
    single_estimator = PoseEstimator(estimator.model, max_people=1)
    for shift in range(0, 24, 2):  # near duplicates, which the coarse search may rank either way
        image = np.hstack([ASTRONAUT[:, shift:], ASTRONAUT])
        (person,) = single_estimator.predict(image)
        assert person.score == estimator.predict(image)[0].score


def test_boxes_skip_detection_and_give_one_person_each_in_order(estimator, monkeypatch):
    image = np.hstack([ASTRONAUT, ASTRONAUT, np.zeros_like(ASTRONAUT)])
    monkeypatch.setattr(type(estimator.engine), "detect", None)
    boxes = [[532, 10, 360, 500], [1100, 50, 200, 300], [20, 10, 360, 500]]
    middle_person, background_person, left_person = estimator.predict(image, boxes=boxes)
    assert measure_neck_error(left_person) < TOLERANCE
    assert measure_neck_error(middle_person, x_offset=512) < TOLERANCE
    assert background_person.score < estimator.threshold < left_person.score
    assert 1100 < background_person.joints[0, 0] < 1300
    assert set(left_person.attributes) == ATTRIBUTE_NAMES
    assert estimator.predict(image, boxes=[]) == []


@given(st.floats(-50, 300), st.floats(-50, 300), st.floats(55, 900), st.floats(55, 900))
def test_any_box_that_overlaps_the_image_gives_a_person(estimator, x, y, width, height):
    (person,) = estimator.predict(ASTRONAUT, boxes=(x, y, width, height))
    assert np.isfinite(person.joints).all()


@pytest.mark.parametrize(
    "boxes", [[[1, 2, 3]], [[0.1, 0.1, 0.5, 0.5]], [[600, 0, 50, 50]], [[0, 0, np.nan, 9]], "box"]
)
def test_invalid_boxes_raise_input_error(estimator, boxes):
    with pytest.raises(InputError, match="x, y, width and height in pixels"):
        estimator.predict(ASTRONAUT, boxes=boxes)


def test_threshold_is_the_minimum_score(estimator):
    score = PoseEstimator(estimator.model, exhaustive=True).predict(ASTRONAUT)[0].score
    for offset, expected_count in ((-0.01, 1), (0.01, 0)):
        thresholded = PoseEstimator(estimator.model, exhaustive=True, threshold=score + offset)
        assert len(thresholded.predict(ASTRONAUT)) == expected_count


def test_size_prior_raises_the_threshold_only_for_small_people(estimator):
    def predict_scores(image, threshold, size_prior):
        search = replace(estimator.model.search, size_prior=size_prior)
        model = replace(estimator.model.engine_model, search=search)
        people = PoseEstimator(model, exhaustive=True, threshold=threshold).predict(image)
        return [person.score for person in people]

    large_person_image = ASTRONAUT[:340, 80:340]
    small_person_image = np.pad(ASTRONAUT, [(300, 300), (300, 300), (0, 0)])
    for image, penalty in ((large_person_image, 0), (small_person_image, 0.5)):
        score = predict_scores(image, threshold=0, size_prior=0)[0]
        assert predict_scores(image, threshold=score - penalty - 0.1, size_prior=0.5)[0] == score
        assert score not in predict_scores(image, threshold=score - penalty + 0.1, size_prior=0.5)


@pytest.mark.parametrize("model_name", ["upper-body", "people"])
def test_disabling_attributes_keeps_the_pose(model_name):
    default_estimator = PoseEstimator.load(model_name)
    estimator = PoseEstimator.load(model_name, attributes=False)
    expected = default_estimator.predict(ASTRONAUT)[0]
    person = estimator.predict(ASTRONAUT)[0]
    assert expected.attributes
    assert person.attributes == {}
    assert person.attribute_confidence == {}
    assert estimator.attribute_names == []
    assert not estimator.has_attribute_confidence
    np.testing.assert_array_equal(person.joints, expected.joints)


def test_model_exposes_its_parameters_after_a_round_trip(estimator, tmp_path):
    artifacts.write(tmp_path / "model.h5", "model", estimator.model)
    stored_model = artifacts.read(tmp_path / "model.h5", "model", Model)
    for model in (stored_model, load_model(tmp_path), pickle.loads(pickle.dumps(stored_model))):
        np.testing.assert_array_equal(model.mixture.filters, estimator.model.mixture.filters)
        assert model.adjustment.weights.keys() == estimator.model.adjustment.weights.keys()


def test_model_of_an_unknown_engine_asks_for_an_upgrade(tmp_path):
    artifacts.write(tmp_path / "model.h5", "model", {"engine": "transformer"})
    with pytest.raises(InputError, match=r"model\.h5: unknown engine 'transformer'.*upgrade"):
        load_model(tmp_path / "model.h5")
