"""`lcapose suggest`, with the real backbone."""

from pathlib import Path

import numpy as np
import pytest
import sleap_io
from skimage import data

from lcapose.engines.network.frame_selection import select_diverse_frames
from lcapose.io.images import read_image
from tests.support.media import read_tick, write_video
from tests.support.predict import read_json, run_command

SCENES = [image[:192, 100:356] for image in (data.coffee(), data.astronaut(), data.chelsea())]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_scene_index(tick):
    """Nearly all frames show the first scene."""
    return {4: 1, 9: 2}.get(tick, 0)


def test_rare_frames_are_suggested_and_labels_are_never_replaced():
    write_video(
        Path("a.mp4"), range(12), lambda tick: np.roll(SCENES[get_scene_index(tick)], tick, axis=1)
    )
    arguments = ("suggest", "a.mp4", "--count", 3, "-o", "frames.slp")
    run_command(*arguments)
    labels = sleap_io.load_slp("frames.slp")
    assert sorted(get_scene_index(item.frame_idx) for item in labels.suggestions) == [0, 1, 2]
    assert labels.video.shape[0] == 12
    assert not any(frame.instances for frame in labels)
    assert "may hold labels" in run_command(*arguments, status=2).stderr


def test_frames_of_a_container_that_sleap_cannot_open_become_images():
    write_video(Path("a.MTS"), range(4))
    run_command("suggest", "a.MTS", "--count", 2, "-o", "frames.slp")
    suggestions = sleap_io.load_slp("frames.slp").suggestions
    assert len(suggestions) == 2
    for suggestion in suggestions:
        path = Path(suggestion.video.filename[suggestion.frame_idx])
        assert path.parent == Path("frames.slp.media/a.MTS").absolute()
        assert read_tick(suggestion.video[suggestion.frame_idx]) == int(path.stem)


def test_model_adds_its_poses_and_json_gets_the_frames_as_files():
    person = data.astronaut()[::2, ::2]
    background = data.coffee()[:256, :256]
    write_video(Path("a.mp4"), range(3), lambda tick: person if tick == 1 else background)
    for name in ("frames.slp", "out/frames.json"):
        run_command("suggest", "a.mp4", "--count", 2, "--model", "people", "-o", name)
    (frame,) = (frame for frame in sleap_io.load_slp("frames.slp") if frame.instances)
    coco = read_json("out/frames.json")
    (annotation,) = coco["annotations"]
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    assert frame.frame_idx == 1
    assert names[annotation["image_id"]] == "frames/a.mp4/000001.png"
    nose = frame.predicted_instances[0].numpy()[0]
    np.testing.assert_allclose(nose + 0.5, annotation["keypoints"][:2], atol=0.01)
    assert all(read_image(Path("out", name)).shape == (256, 256, 3) for name in names.values())


def test_uncertain_frames_are_preferred_and_duplicates_count_once():
    descriptors = np.repeat(np.eye(3), 10, 0) + np.random.default_rng(0).normal(0, 0.01, (30, 3))
    uncertainties = np.where(np.isin(np.arange(30), (3, 17, 21)), 0.9, 0.1)
    assert select_diverse_frames(descriptors, 3, 0, uncertainties) == [3, 17, 21]
    assert select_diverse_frames(np.repeat(np.eye(2), 5, 0), 4, 0) == [0, 5]
