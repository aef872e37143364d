"""SLEAP files, and the videos and images that they refer to."""

import shutil

import h5py
import numpy as np
import pytest
import sleap_io
from PIL import ExifTags, Image

from lcapose import InputError
from lcapose.evaluation.label_files import score_files
from lcapose.io.frames import read_frames
from lcapose.io.labels.loading import load_ground_truth, load_predictions
from lcapose.io.predictions.base import FramePrediction, PredictionContext
from lcapose.io.predictions.formats import write_predictions
from lcapose.structures.instance import Person
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.labels import (
    HEIGHT,
    JOINT_NAMES,
    POSES,
    WIDTH,
    create_sleap_frames,
    decode_frame_index,
    load_project,
    render_frame,
    write_coco_json,
    write_sleap,
    write_video,
)

FRAME_INDICES = list(range(len(POSES)))
POSES_ROTATED_CLOCKWISE = np.stack([HEIGHT - POSES[..., 1], POSES[..., 0]], axis=-1)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def open_video(path, **options):
    return sleap_io.load_video(str(write_video(path, **options)))


def create_closed_video(written_path, shape=None):
    metadata = {"type": "MediaVideo", "filename": written_path, "shape": shape, "grayscale": False}
    return sleap_io.Video(written_path, open_backend=False, backend_metadata=metadata)


def save_frames(path, frames, embed=False):
    sleap_io.save_slp(
        sleap_io.Labels(frames), str(path), embed, restore_original_videos=False, verbose=False
    )
    return path


def decode_frame_indices(project):
    return [decode_frame_index(pixels) for pixels in project.read_pixels()]


def compute_pixel_error(truth_path, predictions_path):
    truth = load_ground_truth(truth_path)
    return score_files(truth, load_predictions(predictions_path, truth))["pixel_error"]


def write_rotated_images(directory):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # displayed rotated 90 degrees clockwise
    paths = [directory / f"img{index}.jpg" for index in FRAME_INDICES]
    for index, path in enumerate(paths):
        Image.fromarray(render_frame(index)).save(path, exif=exif)
    return paths


# Finding videos


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / "moved/cage.mp4").unlink(), r"cage\.mp4' was not found"),
        (lambda root: shutil.copytree(root / "moved", root / "copy"), "be .*copy.* or .*moved"),
        (lambda root: (root / "labels.slp").write_text("?"), "not a readable SLEAP file"),
    ],
)
def test_missing_or_ambiguous_input_is_rejected(directory, damage, message):
    write_sleap(directory)
    damage(directory)
    with pytest.raises(InputError, match=message):
        load_project(directory)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([20, 90, 90, 3], "is 96x64, expected 90x90"),
        ([900, HEIGHT, WIDTH, 3], "has 20 frames, expected 900"),
    ],
)
def test_video_with_another_shape_is_no_substitute(directory, shape, message):
    write_video(directory / "copy/cam.mp4")
    frames = create_sleap_frames(create_closed_video("D:/rig/day2/cam.mp4", shape))
    with pytest.raises(InputError, match=rf"day2/cam\.mp4' was not found.*copy/cam\.mp4 {message}"):
        load_project(save_frames(directory / "labels.slp", frames))


def test_video_of_another_day_is_no_substitute(directory):
    write_video(directory / "day1/cam.mp4")
    frames = create_sleap_frames(create_closed_video("D:/rig/day2/cam.mp4"))
    with pytest.raises(InputError, match=r"day1/cam\.mp4 is in the directory of another recording"):
        load_project(save_frames(directory / "labels.slp", frames))


def test_recorded_shape_selects_among_videos_of_one_name(directory):
    write_video(directory / "cam.mp4", range(10, 30))
    write_video(directory / "backup/cam.mp4", range(12))
    video = create_closed_video("D:/rig/day2/cam.mp4", [12, HEIGHT, WIDTH, 3])
    project = load_project(save_frames(directory / "labels.slp", create_sleap_frames(video)))
    assert decode_frame_indices(project) == FRAME_INDICES
    assert "backup/cam.mp4 for 'D:/rig/day2/cam.mp4'" in project.warnings[0]


def test_two_videos_cannot_resolve_to_one_file(directory):
    write_video(directory / "cam.mp4")
    skeleton = sleap_io.Skeleton(list(JOINT_NAMES))
    frames = create_sleap_frames(create_closed_video("D:/day1/cam.mp4"), skeleton)
    frames += create_sleap_frames(create_closed_video("D:/day2/cam.mp4"), skeleton)
    with pytest.raises(InputError, match="could both be"):
        load_project(save_frames(directory / "labels.slp", frames))


def test_label_beyond_the_end_of_the_video_is_rejected(directory):
    write_video(directory / "cam.mp4", range(5))
    frames = create_sleap_frames(create_closed_video("cam.mp4"))
    with pytest.raises(InputError, match="the labeled frame 5 is missing"):
        load_project(save_frames(directory / "labels.slp", frames))


def test_two_videos_in_one_hdf5_file(directory):
    video_path = directory / "cameras.h5"
    with h5py.File(video_path, "w") as file:
        file["side"] = np.stack([render_frame(index) for index in FRAME_INDICES])
        file["top"] = np.stack([render_frame(index + len(POSES)) for index in FRAME_INDICES])
    frames = []
    for dataset in ("side", "top"):
        frames += create_sleap_frames(
            sleap_io.Video.from_filename(str(video_path), dataset=dataset)
        )
    project = load_project(save_frames(directory / "labels.slp", frames))
    assert decode_frame_indices(project) == list(range(2 * len(POSES)))


# Skeletons


def test_skeleton_is_kept_as_given(directory):
    edges = [("base", "snout"), ("snout", "öra_left"), ("öra_left", "base"), ("base", "öra_right")]
    skeleton = sleap_io.Skeleton(JOINT_NAMES[::-1], list(edges), name="mouse")
    frames = create_sleap_frames(open_video(directory / "cage.mp4"), skeleton)
    actual = load_project(save_frames(directory / "labels.slp", frames)).source.skeleton
    assert actual.joint_names == tuple(JOINT_NAMES[::-1])
    assert actual.label_edges == tuple(edges)
    assert actual.label_symmetries == ()
    assert actual.category == "mouse"


@pytest.mark.parametrize("node_names", [JOINT_NAMES[::-1], JOINT_NAMES[:0:-1]])
def test_skeletons_of_one_animal_merge_by_node_name(directory, node_names):
    frames = create_sleap_frames(open_video(directory / "a.mp4"))
    second_video = open_video(directory / "b.mp4", indices=range(10, 20))
    frames += create_sleap_frames(second_video, sleap_io.Skeleton(list(node_names)))
    project = load_project(save_frames(directory / "labels.slp", frames))
    is_absent = np.array([name not in node_names for name in JOINT_NAMES])
    expected = np.concatenate([POSES, np.where(is_absent[:, None], np.nan, POSES)])
    np.testing.assert_allclose(project.poses, expected)
    unannotated_mask = project.images[-1].instances[0].unannotated_mask
    np.testing.assert_equal(unannotated_mask, is_absent if is_absent.any() else None)


def test_skeletons_of_different_animals_are_categories(directory):
    video = open_video(directory / "cage.mp4")
    frames = create_sleap_frames(video, sleap_io.Skeleton(list(JOINT_NAMES), name="mouse"))
    cricket = sleap_io.Skeleton(["head", "abdomen"], name="cricket")
    for frame in frames:
        frame.instances.append(sleap_io.Instance.from_numpy(np.array([[5, 5], [9, 9]]), cricket))
    path = save_frames(directory / "labels.slp", frames)
    with pytest.raises(InputError, match=r"\['mouse', 'cricket'\] have different joints"):
        load_project(path)
    np.testing.assert_allclose(load_project(path, category="mouse").poses, POSES)


# Coordinates


@pytest.mark.parametrize("embed", [False, "user"])
def test_training_sees_the_pixels_that_prediction_sees(directory, embed):
    video = open_video(directory / "cage.mp4", aspect_ratio=1.5)
    project = load_project(save_frames(directory / "labels.slp", create_sleap_frames(video), embed))
    predicted_pixels = next(read_frames(directory / "cage.mp4")).read_pixels()
    assert predicted_pixels.shape == (HEIGHT, 144, 3)
    assert np.abs(project.read_pixels()[0].astype(int) - predicted_pixels).mean() < 1
    np.testing.assert_allclose(project.poses, POSES * (1.5, 1))


def test_package_without_its_video_is_scored_in_stored_pixels(directory):
    video = open_video(directory / "cage.mp4", aspect_ratio=1.5)
    truth_path = save_frames(directory / "labels.pkg.slp", create_sleap_frames(video), "user")
    (directory / "cage.mp4").unlink()
    predictions_path = write_coco_json(
        directory / "poses.json",
        ["cage.mp4"] * len(POSES),
        POSES * (1.5, 1),
        size=(144, HEIGHT),
        frame_indices=FRAME_INDICES,
    )
    assert compute_pixel_error(truth_path, predictions_path)["mean"] < 0.01


@pytest.mark.parametrize(
    ("shape", "expected"),
    [([20, WIDTH, HEIGHT, 3], POSES), ([20, HEIGHT, WIDTH, 3], POSES_ROTATED_CLOCKWISE)],
    ids=["labeled-rotated", "labeled-unrotated"],
)
def test_video_with_rotation_metadata(directory, shape, expected):
    video = create_closed_video(str(write_video(directory / "cage.mp4", rotation=-90)), shape)
    project = load_project(save_frames(directory / "labels.slp", create_sleap_frames(video)))
    assert project.read_pixels()[0][0, -1, 0] > 250  # the white corner is at the top right
    np.testing.assert_allclose(project.poses, expected)


@pytest.mark.parametrize("embed", [False, "user"])
def test_labels_on_exif_rotated_images_are_in_stored_pixels(directory, embed):
    video = sleap_io.load_video(list(map(str, write_rotated_images(directory))))
    project = load_project(save_frames(directory / "labels.slp", create_sleap_frames(video), embed))
    assert project.read_pixels()[0].shape == (WIDTH, HEIGHT, 3)
    np.testing.assert_allclose(project.poses, POSES_ROTATED_CLOCKWISE)


@pytest.mark.parametrize("embed", [False, "user"])
def test_crops_are_placed_in_the_full_frame(directory, embed):
    video = open_video(directory / "cage.mp4")
    skeleton = sleap_io.Skeleton(list(JOINT_NAMES))
    frames = []
    for animal_index, crop in enumerate([(2, 3, 62, 64), (4, 3, 70, 64)]):
        poses = POSES[:, [animal_index]] - crop[:2]
        frames += create_sleap_frames(video.crop(crop), skeleton, poses)
    project = load_project(save_frames(directory / "labels.slp", frames, embed))
    np.testing.assert_allclose(project.poses, POSES)
    assert project.read_pixels()[0].shape == (HEIGHT, WIDTH, 3)
    boxes = project.images[0].ignore_boxes
    assert (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() == WIDTH * HEIGHT - 68 * 61


# Scoring


def test_predicted_instances_are_scored_against_user_instances(directory):
    path = write_sleap(directory)
    assert compute_pixel_error(path, path)["found"] == 50


@pytest.mark.parametrize("media", ["videos", "package", "images-package"])
def test_predictions_on_extracted_frames_match_their_labels(directory, media):
    skeleton = sleap_io.Skeleton(list(JOINT_NAMES))
    if media == "images-package":
        video = sleap_io.load_video(list(map(str, write_rotated_images(directory))))
        frames = create_sleap_frames(video, skeleton)
    else:
        first_video = open_video(directory / "day1/cam.mp4", aspect_ratio=1.5)
        second_video = open_video(
            directory / "day2/cam.mp4", indices=range(9, 20), aspect_ratio=1.5
        )
        frames = create_sleap_frames(first_video, skeleton)
        frames += create_sleap_frames(second_video, skeleton, POSES[::-1])
    path = save_frames(directory / "labels.slp", frames, media != "videos" and "user")
    project = load_project(path)
    predictions_path = write_coco_json(
        directory / "predictions.json",
        [image.file for image in project.images],
        project.poses,
        size=(project.images[0].width, project.images[0].height),
    )
    pixel_error = compute_pixel_error(path, predictions_path)
    assert pixel_error["mean"] < 0.01
    assert pixel_error["found"] == 100


@pytest.mark.parametrize("media", ["rotated-images", "cage.mp4", "cage.ts"])
def test_own_slp_output_reads_back_in_displayed_pixels(directory, media):
    if media == "rotated-images":
        paths = write_rotated_images(directory)
    else:
        paths = [write_video(directory / media, FRAME_INDICES, aspect_ratio=1.5)]
    poses = np.nan_to_num(POSES, nan=9)
    frames = [frame for path in paths for frame in read_frames(path)]
    predictions = [
        FramePrediction(
            frame,
            frame.read_pixels(),
            [Person(pose, np.ones(4), np.zeros(4, bool), score=1) for pose in frame_poses],
        )
        for frame, frame_poses in zip(frames, poses, strict=True)
    ]
    skeleton = create_skeleton(JOINT_NAMES, [("snout", name) for name in JOINT_NAMES[1:]])
    write_predictions(directory / "poses.slp", PredictionContext(skeleton), predictions)
    truth_path = write_coco_json(
        directory / "truth.json",
        [frame.path.name for frame in frames],
        poses,
        size=(predictions[0].width, predictions[0].height),
        frame_indices=[frame.index for frame in frames],
    )
    pixel_error = compute_pixel_error(truth_path, directory / "poses.slp")
    assert pixel_error["mean"] < 0.01
    assert pixel_error["found"] == 100
