"""The inputs, outputs and exit statuses of `lcapose predict`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage import data

from lcapose.io import predictions as predictions_package
from lcapose.io.frames import read_frames
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.media import TEST_CARD, limit_file_size, read_tick, write_video
from tests.support.predict import PERSON, read_csv, read_json, run_command, run_predict


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A current directory that contains photo.png."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(TEST_CARD).save("photo.png")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def list_names(directory):
    return {path.name for path in Path(directory).iterdir()}


def test_subjects_and_no_attributes_keep_the_best_pose_of_a_real_model():
    image = data.astronaut()[::2, :400:2]
    Image.fromarray(np.hstack([image, image[:, ::-1]])).save("two.png")
    everyone, best, (plain,) = (
        json.loads(run_command("predict", "two.png", *options).stdout)["annotations"]
        for options in ([], ["--subjects=1"], ["--subjects=1", "--no-attributes"])
    )
    assert len(everyone) >= 2
    assert best == everyone[:1]
    assert best[0]["attributes"]
    assert plain["attributes"] == {}
    assert plain["keypoints"] == best[0]["keypoints"]


def test_unreadable_files_are_named_and_the_rest_is_kept():
    Image.fromarray(TEST_CARD).save("=1+1 фото.JPG")
    content = Path("=1+1 фото.JPG").read_bytes()
    Path("half.jpg").write_bytes(content[: len(content) // 2])
    Path("phone.HEIC").write_bytes(b"ftypheic")
    Path("._half.jpg").write_bytes(b"a resource fork")
    Image.new("1", (9_000, 9_000)).save("huge.png")
    Image.new("RGB", (99, 99)).save("photo.png")
    for _ in range(2):  # the second run must not read the overlays of the first
        result = run_predict(".", "gone.jpg", "-o", "o.json", "-o", "o.csv", "--draw=.", status=1)
        assert result.stderr.count("skipped") == 4
    for expected in (
        "half.jpg: not a readable",
        "phone.HEIC: not a readable",
        "80 megapixels",
        "gone.jpg: no such",
        "ignored 2 (earlier overlay)",
    ):
        assert expected in result.stderr
    coco = read_json("o.json")
    assert [image["file_name"] for image in coco["images"]] == ["=1+1 фото.JPG", "photo.png"]
    rows = read_csv("o.csv")
    assert [(row["file"], row["person"], row["hip_x"], row["sleeve"]) for row in rows] == [
        ("'=1+1 фото.JPG", "1", "50.0", "long"),
        ("photo.png", "", "", ""),
    ]
    (annotation,) = coco["annotations"]
    assert annotation["keypoints"] == [40, 10, 2, 50, 30, 2, 60, 55, 2]
    assert annotation["segmentation"] == []
    assert Path("=1+1 фото.JPG").read_bytes() == content
    assert Image.open("=1+1 фото.JPG.pose.jpg").size == (96, 64)


def test_inputs_of_one_name_in_one_run_get_an_overlay_each():
    for directory in map(Path, "ab"):
        directory.mkdir()
        Image.fromarray(TEST_CARD).save(directory / "x.jpg")
    assert len(json.loads(run_predict("a", "b", "--draw", "out").stdout)["images"]) == 2
    assert list_names("out") == {"x.jpg.pose.jpg", "x-2.jpg.pose.jpg"}


@pytest.mark.parametrize(("suffix", "ending"), [(".jpg", ".pose.jpg"), (".mp4", ".pose.mp4")])
def test_overlay_of_another_input_is_never_replaced(suffix, ending):
    for day in (1, 2):
        path = Path(f"day{day}/cam{suffix}")
        path.parent.mkdir()
        if suffix == ".mp4":
            write_video(path, range(day + 1))
        else:
            Image.fromarray(TEST_CARD // day).save(path)
    run_predict("day1", "--draw", "out")
    first_overlay = Path(f"out/cam{suffix}{ending}").read_bytes()
    run_predict("day2", "--draw", "out", "--force")
    shutil.move("day2", "moved")
    run_predict("moved", "--draw", "out")
    run_predict("moved", "day1", "--draw", "out")
    assert Path(f"out/cam{suffix}{ending}").read_bytes() == first_overlay
    assert list_names("out") == {f"cam{suffix}{ending}", f"cam-2{suffix}{ending}"}


def test_frames_have_their_indices_and_times():
    write_video(Path("мой clip.MP4"), [0, 1, 7], lambda tick: TEST_CARD * (tick != 1))
    for _ in range(2):
        run_predict("мой clip.MP4", "photo.png", "-o", "o.json", "-o", "o.csv", "--draw", "out")
    coco = read_json("o.json")
    rows = read_csv("o.csv")
    positions = [(image.get("frame"), image.get("time")) for image in coco["images"]]
    assert positions == [(0, 0), (1, 0.04), (2, 0.28), (None, None)]
    assert [annotation["image_id"] for annotation in coco["annotations"]] == [1, 3, 4]
    assert [row["time"] for row in rows] == ["0.0", "0.04", "0.28", ""]
    assert list(rows[0])[:6] == ["file", "frame", "person", "score", "sleeve", "head_x"]
    assert len(json.loads(run_predict("out/мой clip.MP4.pose.mp4").stdout)["images"]) == 3


@pytest.mark.parametrize("is_edited_output", [False, True])
@pytest.mark.parametrize(
    "name", ["o.json", "o.results.json", "o.csv", "o.dlc.csv", "photo.png.pose.jpg"]
)
def test_foreign_or_edited_file_is_replaced_only_with_force(name, is_edited_output):
    arguments = ["photo.png", "-o", "new.csv", "--draw=." if "pose" in name else f"-o{name}"]
    content = b"the user's own file"
    if is_edited_output:
        run_predict(*arguments)
        run_predict(*arguments)
        content = Path(name).read_bytes().replace(b"5", b"6", 1)
    Path(name).write_bytes(content)
    files_before = read_all_files()
    assert f"{name}: not written by" in run_predict(*arguments, status=2).stderr
    assert read_all_files() == files_before
    run_predict(*arguments, "--force")
    assert Path(name).read_bytes() != content


def test_empty_file_is_replaced():
    Path("o.json").touch()
    run_predict("photo.png", "-o", "o.json")
    assert len(read_json("o.json")["images"]) == 1


def test_status_2_leaves_every_file_as_it_was():
    arguments = ["photo.png", "-ofirst.csv", "-oo.json", "-olast.csv", "--draw", "out"]
    run_predict(*arguments)
    files_before = read_all_files()
    with limit_file_size(100):
        result = run_predict(*arguments, status=2, find_people=lambda pixels: [])
    assert "File too large" in result.stderr
    assert read_all_files() == files_before


def test_failed_overlay_gives_status_1_and_keeps_the_results():
    Path("out/photo.png.pose.jpg").mkdir(parents=True)
    result = run_predict("photo.png", "-o", "o.csv", "--draw", "out", status=1)
    assert "no overlay for photo.png" in result.stderr
    assert len(read_csv("o.csv")) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "uper-body"], "no such model"),
        (["--smallest", "0"], "smallest"),
        (["--method", "best"], "no method 'best'"),
        (["--subjects", "0"], "--subjects"),
        (["--subjects", "1000000"], "--subjects"),
        (["--output", "photo.jpg"], "must end in .csv, "),
        (["--ids-from", "old.json"], "add --output NAME.results.json"),
        ([], "nothing could be read"),
    ],
)
def test_failed_run_says_why_and_keeps_the_old_output(arguments, message):
    run_predict("photo.png", "-o", "old.json")
    files_before = read_all_files()
    result = run_command("predict", "gone.jpg", "-o", "old.json", *arguments, status=2)
    assert message in result.stderr
    assert read_all_files() == files_before


def write_truth(names, size=(96, 64)):
    """Write labels of PERSON with their own ids, another joint order and an extra joint."""
    keypoints = [60, 55, 2, 0, 0, 0, 40, 10, 2, 50, 30, 2]
    annotation = {"category_id": 7, "keypoints": keypoints, "num_keypoints": 3, "iscrowd": 0}
    annotation |= {"area": 900, "bbox": [40, 10, 20, 45]}
    images = [{"id": image_id, "file_name": name} for image_id, name in enumerate(names, 501)]
    truth = {
        "info": {},
        "images": [image | {"width": size[0], "height": size[1]} for image in images],
        "categories": [{"id": 7, "name": "x", "keypoints": ["Foot", "tail", "head", "hip"]}],
        "annotations": [annotation | {"id": i["id"], "image_id": i["id"]} for i in images],
    }
    Path("truth.json").write_text(json.dumps(truth))


def test_pycocotools_scores_a_results_list():
    for directory in map(Path, "ab"):
        directory.mkdir()
        Image.fromarray(TEST_CARD).save(directory / "x.png")
    write_truth(["b/x.png", "a/x.png"])
    for _ in range(2):
        run_predict(".", "-o", "o.results.json", "--ids-from", "truth.json")
    results = read_json("o.results.json")
    assert [(item["image_id"], item["category_id"]) for item in results] == [(502, 7), (501, 7)]
    assert results[0]["keypoint_scores"] == [1, 0, 0.5, 0.25]
    truth = COCO("truth.json")
    evaluator = COCOeval(truth, truth.loadRes("o.results.json"), "keypoints")
    evaluator.params.kpt_oks_sigmas = np.full(4, 0.05)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    assert evaluator.stats[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("names", "size", "message"),
    [
        (["other.png"], (96, 64), "none of its image"),
        (["a/photo.png", "b/photo.png"], (96, 64), "2 images"),
        (["photo.png"], (48, 32), "is 96x64, but 48x32"),
    ],
)
def test_results_list_takes_no_ambiguous_id(names, size, message):
    write_truth(names, size)
    result = run_predict("photo.png", "-o", "o.results.json", "--ids-from=truth.json", status=2)
    assert message in result.stderr
    assert not Path("o.results.json").exists()


WIDTH_FORMAT_SOURCE = """
from contextlib import contextmanager
from lcapose.io.predictions.base import OutputFormat

@contextmanager
def open_writer(output, context):
    yield lambda prediction: output.temporary_path.write_text(str(prediction.width))

FORMAT = OutputFormat(".widths.csv", open_writer)
"""


def test_format_is_one_new_file(monkeypatch, tmp_path):
    Path("widths.py").write_text(WIDTH_FORMAT_SOURCE)
    search_paths = [*predictions_package.__path__, str(tmp_path)]
    monkeypatch.setattr(predictions_package, "__path__", search_paths)
    for _ in range(2):
        run_predict("photo.png", "-o", "o.widths.csv", "-o", "widths.csv")
    assert Path("o.widths.csv").read_text() == "96"
    assert read_csv("widths.csv")[0]["score"] == "1.5"


@pytest.mark.parametrize(("joint_name", "prefix"), [("foot", "box"), ("box", "subject_box")])
def test_csv_has_the_box_under_unique_names(joint_name, prefix):
    Image.new("RGB", (55, 64), "white").save("white.png")
    Image.new("RGB", (55, 64)).save("black.png")
    skeleton = create_skeleton(["head", "hip", joint_name], [("head", "hip"), ("hip", joint_name)])
    run_predict("white.png", "black.png", "-o", "boxes.csv", skeleton=skeleton)
    names = [f"{prefix}_{column}" for column in ("x", "y", "width", "height")]
    boxes = [[row[name] for name in names] for row in read_csv("boxes.csv")]
    assert boxes == [["40.0", "10.0", "15.0", "45.0"], [""] * 4]


def test_overlay_keeps_the_color_of_a_track(monkeypatch):
    def find_two_in_alternating_order(pixels):
        people = [
            replace(PERSON, joints=np.array([(x, 36), (x, 48), (x, 62.0)])) for x in (45.5, 85.5)
        ]
        return people if read_tick(pixels) % 2 else people[::-1]

    monkeypatch.setattr("lcapose.reporting.drawing.draw_captions", lambda *_: None)
    write_video(Path("b.mp4"), range(4), lambda tick: np.full((64, 96, 3), 4 * tick, "u1"))
    run_predict("b.mp4", "--draw", ".", find_people=find_two_in_alternating_order)
    for frame in read_frames(Path("b.mp4.pose.mp4")):
        left, right = (frame.pixels[53:58, x - 1 : x + 2].mean((0, 1)) for x in (45, 85))
        assert left[2] > left[0] + 20
        assert right[0] > right[2] + 20
