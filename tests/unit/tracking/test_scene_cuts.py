from itertools import permutations

import cv2
import numpy as np
import pytest
from skimage import data

from lcapose.tracking.scene_cuts import SceneCutDetector

SCENES = [
    cv2.resize(image, (480, 360), interpolation=cv2.INTER_AREA)
    for image in (data.astronaut(), data.coffee(), data.chelsea(), data.rocket())
]
BLACK = np.zeros_like(SCENES[0])


def find_cuts(frames):
    detector = SceneCutDetector()
    return [index for index, frame in enumerate(frames) if detector.detect_cut(frame)]


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda image: image, id="color"),
        pytest.param(lambda image: np.dstack([image[..., 1]] * 3), id="gray"),
        pytest.param(lambda image: np.pad(image, [(0, 0), (480, 480), (0, 0)]), id="pillarbox"),
        pytest.param(lambda image: np.pad(image, [(60, 60), (0, 0), (0, 0)]), id="letterbox"),
    ],
)
def test_change_of_scene_is_a_cut(transform):
    for first, second in permutations(map(transform, SCENES), 2):
        assert find_cuts([first, first, second, second]) == [2]


@pytest.mark.parametrize(("gain", "offset"), [(3, 0), (1, 150), (0.15, 0), (1, 255), (0, 0)])
def test_flash_or_blackout_is_no_cut(gain, offset):
    for scene in SCENES:
        flash = cv2.convertScaleAbs(scene, alpha=gain, beta=offset)
        assert find_cuts([scene, flash, scene]) == []


def test_cut_through_black_frames_is_detected():
    assert find_cuts([BLACK, SCENES[0], BLACK, BLACK, SCENES[1]]) == [4]


@pytest.mark.parametrize("step", [5, 30, 60])  # pixels per frame, of 300
def test_pan_is_no_cut(step):
    for scene in SCENES:
        assert find_cuts(scene[:, x : x + 300] for x in range(0, 181, step)) == []


def test_zoom_is_no_cut():
    for scene in SCENES:
        margins = range(1, 100, 8)
        assert find_cuts(scene[margin:-margin, margin:-margin] for margin in margins) == []


@pytest.mark.parametrize("background_level", [0, 200])
def test_subject_that_jumps_before_a_static_camera_is_no_cut(background_level):
    rng = np.random.default_rng(0)
    frames = []
    for x, y in rng.integers(0, 200, (20, 2)):
        frame = background_level + rng.integers(0, 12, BLACK.shape, np.uint8)
        frame[y : y + 150, x : x + 150] = SCENES[2][100:250, 150:300]
        frames.append(frame)
    assert find_cuts(frames) == []


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 3, 3)])
def test_any_frame_size_is_accepted(shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert find_cuts([frame, frame]) == []
