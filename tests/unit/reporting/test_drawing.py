"""Drawing poses on images."""

from dataclasses import replace

import numpy as np

from lcapose.reporting.drawing import draw_overlay, get_bgr_color
from tests.support.predict import PERSON, SKELETON


def test_caption_is_below_a_person_with_no_room_beside():
    person = replace(PERSON, joints=np.array([(15.0, 5), (50, 40), (85, 80)]))
    canvas = draw_overlay(np.zeros((130, 100, 3), np.uint8), SKELETON, [person])
    assert canvas[88:].any()
    assert not canvas[:30, 50:].any()
    assert not canvas[50:84, :45].any()


def test_caption_is_the_same_on_any_background_and_has_its_persons_color():
    people = [replace(PERSON, joints=PERSON.joints + np.array([x, 20])) for x in (110, 330)]
    dark, light = (
        draw_overlay(np.full((120, 480, 3), level, np.uint8), SKELETON, people)
        for level in (0, 255)
    )
    for index, columns in enumerate([slice(0, 140), slice(220, 360)]):  # left of each person
        is_opaque = (dark[:, columns] == light[:, columns]).all(axis=-1)
        panel = dark[:, columns][is_opaque]
        assert len(panel) > 1500
        assert (panel == get_bgr_color(index)).all(axis=-1).mean() > 0.25
        assert (panel.min(axis=-1) > 200).any()  # white text


def test_captions_leave_most_of_a_crowd_visible():
    attributes = {f"attribute {index}": "a long value" for index in range(8)}
    people = [
        replace(PERSON, joints=PERSON.joints + np.array([x, 150]), attributes=attributes)
        for x in range(0, 540, 45)
    ]
    canvas = draw_overlay(np.full((400, 600, 3), 128, np.uint8), SKELETON, people)
    assert (canvas == 128).all(axis=-1).mean() > 0.6
