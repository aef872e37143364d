"""`lcapose predict --report`, on a model with planted faults."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from lcapose.evaluation.quality import Flag
from lcapose.io.frames import Frame
from lcapose.io.predictions.base import FramePrediction
from lcapose.reporting.quality import episodes, series
from lcapose.reporting.quality.statistics import VideoStatistics
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.media import read_tick, render_static_scene, write_video
from tests.support.predict import JOINTS, PERSON, SKELETON, run_predict

UNSAFE_NAME = "<b>$\\frac$ 尾"
CONFIDENT_PERSON = replace(PERSON, confidence=np.ones(3))


def find_with_faults(pixels):
    """Return two subjects. One has a jump in frame 5, is lost in 10 and 11, and meets the other."""
    tick = read_tick(pixels)
    joints = JOINTS + np.array([40, 0]) * min(abs(tick - 25) / 8, 1)
    if tick == 5:
        joints[0, 0] += 15
    people = [replace(CONFIDENT_PERSON, joints=JOINTS - (10, 0))]
    return people if tick in (10, 11) else [*people, replace(CONFIDENT_PERSON, joints=joints)]


def read_episodes(page, flag):
    table = page.find(id=flag.name.lower()).find_next("table")
    return [[cell.text for cell in row("td")] for row in table("tr")[1:]]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_page_and_the_last_line_locate_each_fault():
    write_video(Path("a.mp4"), range(35), render_static_scene, options={"crf": "0"})
    joint_names = [UNSAFE_NAME, "hip", "foot"]
    skeleton = create_skeleton(joint_names, [(UNSAFE_NAME, "hip"), ("hip", "foot")])
    arguments = ["a.mp4", "--frames=2:", "--report=qc.html"]
    result = run_predict(*arguments, find_people=find_with_faults, skeleton=skeleton)
    assert result.stdout.startswith("{")
    assert result.stderr.splitlines()[-1] == (
        "lcapose: qc.html: 6 of 33 frames flagged (18.2%): missing subject 2, jump 1, "
        f"close encounter 3; tracks: 2; lowest coverage: {UNSAFE_NAME} 97.0%"
    )
    page = BeautifulSoup(Path("qc.html").read_text(), "html.parser")
    assert not page("b")
    assert read_episodes(page, Flag.MISSING) == [["10", "11", "frame 10 (0:00.40)", "1 detected"]]
    assert read_episodes(page, Flag.JUMP) == [
        ["5", "5", "frame 5 (0:00.20)", f"{UNSAFE_NAME} of #2 moved by up to 0.33 sizes"]
    ]
    assert read_episodes(page, Flag.ENCOUNTER) == [
        ["24", "26", "frame 25 (0:01.00)", "#1 and #2 are 0.22 sizes apart"]
    ]
    assert len(page("figure")) == 3


def test_each_video_gets_a_page_even_without_subjects_and_images_share_one():
    write_video(Path("a.mp4"), range(3), lambda tick: np.zeros((64, 96, 3), np.uint8))
    for name in ("b.png", "c.png"):
        Image.new("RGB", (96, 64), (9, 9, 9)).save(name)
    lines = run_predict(".", "-oo.csv", "--report=out/qc.html").stderr.splitlines()
    assert lines[-2].startswith("lcapose: out/a.qc.html: 3 of 3 frames flagged (100.0%): missing")
    assert lines[-1].startswith("lcapose: out/qc.html: 0 of 2 images flagged (0.0%); lowest")


def test_a_report_needs_an_html_name_and_replaces_no_foreign_file():
    Image.new("RGB", (96, 64)).save("a.png")
    assert "must end in .html" in run_predict("a.png", "--report=qc.pdf", status=2).stderr
    Path("qc.html").write_text("<p>The user's page")
    assert "not written by lcapose" in run_predict("a.png", "--report=qc.html", status=2).stderr


def test_the_statistics_do_not_grow_with_the_video_and_keep_exact_totals(monkeypatch):
    monkeypatch.setattr(series, "_MAX_BIN_COUNT", 16)
    monkeypatch.setattr(series, "_MAX_POINT_COUNT", 16)
    monkeypatch.setattr(episodes, "MAX_LISTED_EPISODES", 3)
    monkeypatch.setattr(episodes, "MAX_DRAWN_EPISODES", 1)
    pixels = np.zeros((64, 96, 3), np.uint8)
    sizes = []
    for frame_count in (100, 1000):
        statistics = None
        for index in range(frame_count):
            people = [replace(CONFIDENT_PERSON, track=1)] if index % 20 else []
            prediction = FramePrediction(Frame(Path("a.mp4"), index), pixels, people)
            statistics = statistics or VideoStatistics(
                prediction, SKELETON, subject_count=1, roi=None
            )
            statistics.add(prediction)
        statistics.episodes.finish()
        assert statistics.flag_counts[Flag.MISSING] == frame_count // 20
        assert statistics.episodes.counts[Flag.MISSING] == frame_count // 20
        np.testing.assert_allclose(statistics.joint_coverage, 0.95)
        sizes.append(len(pickle.dumps(statistics)))
    assert sizes[1] - sizes[0] < 300
