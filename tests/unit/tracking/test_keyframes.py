"""Segments of video frames, on textured squares whose positions a fake engine knows."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from lcapose import InputError
from lcapose.engines.base import BoxedPerson
from lcapose.io.frames import Frame
from lcapose.streaming import predict_frames, track_people
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Person
from lcapose.structures.skeleton_builder import create_skeleton
from lcapose.tracking.keyframes import plan_measured_segments

SQUARE_JOINTS = np.array([[10, 10], [50, 12], [30, 50.0]])
SKELETON = create_skeleton("abc", ["ab", "bc"])


def create_texture(seed, height, width, sigma):
    noise = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return cv2.GaussianBlur(noise, (0, 0), sigma)


SQUARE_TEXTURE = create_texture(seed=0, height=60, width=60, sigma=1.5)


class FakeVideo:
    """A video, and an engine that knows its ground truth.

    `get_corners(frame_index)` gives the squares of a frame, whose first pixel holds that index.
    """

    def __init__(self, get_corners, frame_count=31, fps=30, get_background=lambda _: 128):
        self.get_corners = get_corners
        self.searched_indices = []
        self.frames = []
        for index in range(frame_count):
            pixels = np.full((160, 400, 3), get_background(index), np.uint8)
            for x, y in get_corners(index):
                pixels[y : y + 60, x : x + 60] = SQUARE_TEXTURE
            pixels[0, 0] = index
            frame = Frame(Path("clip"), index, time=index / fps, pixels=pixels, duration=1 / fps)
            self.frames.append(frame)

    def get_true_joints(self, frame_index):
        return [SQUARE_JOINTS + corner for corner in self.get_corners(frame_index)]

    def search_frame(self, image, **options):
        self.searched_indices.append(int(image.pixels[0, 0, 0]))
        return self.measure_frame(image)

    def measure_frames(self, images, people_before, last_people, **options):
        return list(map(self.measure_frame, images))

    def measure_frame(self, image):
        frame_index = int(image.pixels[0, 0, 0])
        return [
            BoxedPerson(
                compute_bounding_box(joints), Person(joints, np.ones(3), np.zeros(3, bool), 1.0)
            )
            for joints in self.get_true_joints(frame_index)
        ]

    def predict(self, frames, workers=2, max_tracks=None, smooth=False):
        plan_tasks = partial(
            plan_measured_segments, search=None, measurer=self, threshold=0, max_detections=2
        )
        stream = predict_frames(frames, plan_tasks, workers=workers)
        return list(track_people(stream, SKELETON, max_tracks=max_tracks, smooth=smooth))

    def check_predictions(self, **options):
        """Assert that every frame has its true poses, and return the predictions."""
        predictions = self.predict(self.frames, **options)
        assert [prediction.frame for prediction in predictions] == self.frames
        for frame_index, prediction in enumerate(predictions):
            poses = [person.joints for person in prediction.people]
            poses.sort(key=lambda joints: joints[0, 1])
            np.testing.assert_allclose(poses, self.get_true_joints(frame_index), atol=0.5)
        return predictions


def get_moving_corners(frame_index):
    return [(20 + 2 * frame_index + round(3 * np.sin(frame_index)), 10), (300 - frame_index, 90)]


def serialize_joints(predictions):
    return [[person.joints.tobytes() for person in frame.people] for frame in predictions]


def test_segments_do_not_depend_on_the_worker_count():
    video = FakeVideo(get_moving_corners)
    serial_predictions = video.check_predictions(workers=1)
    parallel_predictions = FakeVideo(get_moving_corners).check_predictions(workers=3)
    assert serialize_joints(serial_predictions) == serialize_joints(parallel_predictions)
    assert sorted(video.searched_indices) == [0, 12, 24, 30]


def test_unreadable_frame_keeps_its_index_and_splits_the_segment():
    video = FakeVideo(get_moving_corners, frame_count=12)
    frames = [*video.frames[:5], InputError("damaged"), *video.frames[6:]]
    results = video.predict(frames)
    assert [getattr(result, "frame", result) for result in results] == frames
    assert sorted(video.searched_indices) == [0, 4, 6, 11]


@pytest.mark.parametrize(("max_tracks", "expected_id"), [(None, 2), (1, 1)])
def test_nothing_is_measured_smoothed_or_tracked_across_a_scene_cut(max_tracks, expected_id):
    backgrounds = [
        cv2.normalize(create_texture(seed, 160, 400, sigma=6), None, 0, 255, cv2.NORM_MINMAX)
        for seed in (1, 2)
    ]
    video = FakeVideo(
        lambda index: [(100 if index < 5 else 110, 40)],
        frame_count=10,
        get_background=lambda index: backgrounds[index // 5],
    )
    predictions = video.check_predictions(max_tracks=max_tracks, smooth=True)
    assert sorted(video.searched_indices) == [0, 4, 5, 9]
    assert [frame.people[0].track for frame in predictions] == [1] * 5 + [expected_id] * 5
