import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose.datasets.holdout import select_test_groups
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance


def select_held_out_files(files, seed=0, recorded_splits=None, fraction=0.2):
    instances = (Instance(np.zeros((4, 2))),)
    images = [LabeledImage("custom", file, 9, 9, instances, group_id=file) for file in files]
    splits = [(recorded_splits or {}).get(file) for file in files]
    return sorted(select_test_groups(images, splits, fraction=fraction, seed=seed))


@pytest.mark.parametrize("pattern", ["m4s1/img{:04d}.png", "Frame_{}.jp2", "clip2_mp4-{}_jpg"])
@pytest.mark.parametrize("seed", range(3))
def test_a_single_video_is_held_out_in_segments(pattern, seed):
    files = [pattern.format(index) for index in range(150)]
    frame_indices = sorted(map(files.index, select_held_out_files(sorted(files), seed)))
    assert len(frame_indices) == 30
    assert np.count_nonzero(np.diff(frame_indices) > 1) <= 2


@pytest.mark.parametrize("pattern", ["video{}/img{}.png", "mouse{}_frame{}.png"])
def test_every_video_has_a_run_of_test_frames(pattern):
    files = [pattern.format(video, frame) for video in range(10) for frame in range(20)]
    indices = np.reshape(sorted(map(files.index, select_held_out_files(files))), (10, 4))
    np.testing.assert_array_equal(indices[:, 0] // 20, range(10))
    assert (np.diff(indices) == 1).all()


@pytest.mark.parametrize(
    ("frame_counts", "expected_count"),
    [([20, 3, 3], 6), ([2] * 10, 4), ([1] * 20, 4), ([4, 1], 1), ([2, 2, 1], 1)],
)
def test_short_videos_keep_a_training_frame(frame_counts, expected_count):
    videos = [{f"{v}/{i}.png" for i in range(count)} for v, count in enumerate(frame_counts)]
    held_out = set(select_held_out_files(sorted(set().union(*videos))))
    assert len(held_out) == expected_count
    assert all(video - held_out for video in videos if len(video) > 1)
    assert all(video & held_out for video in videos if len(video) > 2)


@given(st.lists(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 999)), min_size=5), min_size=2))
def test_frames_stay_in_their_split_when_others_are_added(additions):
    splits = {}
    for addition in additions:
        files = sorted({*splits, *(f"{video}/{frame}.png" for video, frame in addition)})
        held_out = select_held_out_files(files, recorded_splits=splits)
        new_splits = {file: "test" if file in held_out else "train" for file in files}
        assert splits.items() <= new_splits.items()
        assert abs(len(held_out) - 0.2 * len(files)) <= 4
        splits = new_splits


def test_new_frame_next_to_a_test_frame_is_held_out_first():
    splits = {f"{number}.png": "train" for number in range(0, 400, 100)} | {"400.png": "test"}
    new_files = [f"{number}.png" for number in (1, 101, 201, 301, 401)]
    held_out = select_held_out_files([*splits, *new_files], recorded_splits=splits)
    assert held_out == ["400.png", "401.png"]


def test_record_without_test_frames_is_disregarded():
    splits = {f"{number}.png": "train" for number in range(10)}
    assert len(select_held_out_files(list(splits), recorded_splits=splits)) == 2


@pytest.mark.parametrize("stems", ["01234", "abcde"])
def test_five_images_leave_one_to_hold_out(stems):
    assert len(select_held_out_files([f"{stem}.png" for stem in stems])) == 1
