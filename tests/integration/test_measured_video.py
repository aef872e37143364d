"""Video through `PoseEstimator`, with a fake engine that has a `FrameMeasurer`."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

from lcapose import Person, PoseEstimator
from lcapose.engines.base import BoxedPerson, Detection, PoseEstimate
from lcapose.structures.skeleton_builder import create_skeleton

JOINTS = np.array([[1, 1], [5, 2], [3, 6.0]])
BOX = np.array([1, 1, 5, 6.0])


def get_frame_index(image):
    return int(image.pixels[0, 0, 0])


def create_subjects(image):
    """Return one subject whose score is the frame's index."""
    return [BoxedPerson(BOX, Person(JOINTS, np.ones(3), np.zeros(3, bool), get_frame_index(image)))]


class FakeModel:
    """A model, its engine and its measurer, which records its calls."""

    skeleton = create_skeleton("abc", ["ab", "bc"])
    methods = ("fake",)
    threshold = 0.25
    attribute_conflicts = ()

    def __init__(self):
        self.frame_measurer = self
        self.searched_indices = []
        self.segments = []
        self.attribute_indices = []

    def get_attribute_names(self, method):
        return ["frame"]

    def create_engine(self, options):
        return self

    def detect(self, image, on_detection, **options):
        return [on_detection(Detection(BOX))]

    def estimate_pose(self, image, detection, **options):
        person = replace(create_subjects(image)[0].person, attributes={"frame": "single"})
        return PoseEstimate(person, {}, None, None)

    def search_frame(self, image, *, threshold, max_detections):
        self.searched_indices.append(get_frame_index(image))
        return create_subjects(image)

    def measure_frames(self, images, people_before, last_people, **options):
        indices = list(map(get_frame_index, images))
        assert people_before[0].person.score == indices[0] - 1
        assert last_people[0].person.score == indices[-1]
        self.segments.append(indices)
        self.options = options
        return list(map(create_subjects, images))

    def add_attributes(self, image, person):
        self.attribute_indices.append(get_frame_index(image))
        attributes = {"frame": str(get_frame_index(image))}
        return replace(person, attributes=attributes, attribute_confidence={"frame": 1.0})


def generate_frames(frame_count, get_pixels=lambda _: np.zeros((8, 8, 3), np.uint8)):
    for frame_index in range(frame_count):
        pixels = get_pixels(frame_index)
        pixels[0, 0] = frame_index
        yield pixels


@pytest.mark.parametrize(
    ("fps", "segment_length", "detection_interval"),
    [(5, 2, 1), (25, 10, 2), (30, 12, 3), (120, 12, 12)],
)
def test_every_frame_is_measured_once_in_segments(fps, segment_length, detection_interval):
    model = FakeModel()
    estimator = PoseEstimator(model, threads=2, max_people=3)
    frames = list(estimator.predict_video(generate_frames(30), fps=fps))
    assert [person.score for (person,) in frames] == list(range(30))
    assert sorted(model.searched_indices) == [*range(0, 29, segment_length), 29]
    assert sorted(index for segment in model.segments for index in segment) == list(range(1, 30))
    assert model.options == {
        "detection_interval": detection_interval,
        "threshold": 0.25,
        "max_detections": 3,
    }


def test_each_4k_frame_is_a_segment():
    model = FakeModel()
    frames = generate_frames(3, lambda _: np.zeros((2160, 3840, 3), np.uint8))
    list(PoseEstimator(model, threads=1).predict_video(frames, fps=30))
    assert model.segments == [[1], [2]]


def test_attributes_are_measured_again_after_a_scene_cut():
    scenes = [cv2.resize(image, (160, 120)) for image in (data.astronaut(), data.coffee())]
    model = FakeModel()
    frames = generate_frames(8, lambda frame_index: scenes[frame_index // 4].copy())
    results = PoseEstimator(model, max_people=1).predict_video(frames, fps=30)
    assert [person.attributes["frame"] for (person,) in results] == ["0"] * 4 + ["4"] * 4
    assert model.attribute_indices == [0, 4]


def test_disabled_attributes_are_not_measured():
    model = FakeModel()
    results = PoseEstimator(model, attributes=False).predict_video(generate_frames(3), fps=30)
    assert [person.attributes for (person,) in results] == [{}] * 3
    assert model.attribute_indices == []


def test_single_images_bypass_the_measurer():
    model = FakeModel()
    results = PoseEstimator(model).predict_many(generate_frames(2))
    assert [person.attributes for (person,) in results] == [{"frame": "single"}] * 2
    assert model.searched_indices == []
