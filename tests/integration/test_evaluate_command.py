"""`lcapose evaluate`."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lcapose import InputError
from lcapose.cli.evaluate import evaluate_files
from lcapose.cli.main import main
from lcapose.datasets.synthetic import SKELETON
from lcapose.io.labels.base import LabelSet
from lcapose.io.labels.matching import match_images
from lcapose.model import load_model
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import LabeledImage
from tests.support.predict import run_command
from tests.support.synthetic import write_synthetic_coco


@pytest.fixture(scope="module")
def truth_path(tmp_path_factory):
    return write_synthetic_coco(tmp_path_factory.mktemp("truth"), 8)


@pytest.fixture
def document(truth_path):
    """A copy of the ground truth, to be edited into predictions."""
    return json.loads(truth_path.read_text())


@pytest.fixture
def evaluate(truth_path, tmp_path):
    def evaluate_document(predictions):
        predictions_path = tmp_path / "predictions.json"
        predictions_path.write_text(json.dumps(predictions))
        return json.loads(evaluate_files(truth_path, [predictions_path], as_json=True))

    return evaluate_document


def reorder_keypoints(document, joint_indices):
    for annotation in document["annotations"]:
        keypoints = np.reshape(annotation["keypoints"], (-1, 3))
        annotation["keypoints"] = keypoints[joint_indices].ravel().tolist()


def test_joints_match_by_name_and_images_by_path_suffix(document, evaluate):
    joint_indices = list(range(13, 1, -1))
    reorder_keypoints(document, joint_indices)
    document["categories"][0]["keypoints"] = [SKELETON.joint_names[i] for i in joint_indices]
    for image in document["images"]:
        image["file_name"] = "C:\\photos\\" + image["file_name"]
    metrics = evaluate(document)
    assert metrics["strict_pcp"]["total"] == 100
    assert metrics["pck"]["total"] == 100
    assert metrics["oks"]["AP"] == 100
    assert metrics["unscored_joints"] == ["right_ankle", "right_knee"]


def test_joint_names_match_in_any_spelling(document, evaluate):
    category = document["categories"][0]
    category["keypoints"] = [
        name.title().replace("Left_", "L").replace("Right_", "R") for name in category["keypoints"]
    ]
    metrics = evaluate(document)
    assert metrics["oks"]["AP"] == 100
    assert metrics["unscored_joints"] == []


def test_absent_images_are_counted(document, evaluate):
    del document["images"][6:]
    del document["annotations"][6:]
    metrics = evaluate(document)
    assert metrics["absent_images"] == 2
    assert metrics["pck"]["total"] == 75


def test_image_without_predictions_counts_as_incorrect(document, evaluate):
    assert evaluate(document["annotations"][:4])["pck"]["total"] == 50


@pytest.mark.parametrize(
    ("edit_document", "message"),
    [
        (lambda document: reorder_keypoints(document, SKELETON.mirror_indices), "fit better"),
        (lambda document: document["categories"][0].update(sides="own"), "left and right differ"),
        (
            lambda document: document["categories"][0].update(keypoints=list("abcdefghijklmn")),
            "too few",
        ),
        (lambda document: document["images"][0].update(width=5), "size"),
    ],
)
def test_incompatible_predictions_are_rejected(document, evaluate, edit_document, message):
    edit_document(document)
    with pytest.raises(InputError, match=message):
        evaluate(document)


def generate_annotations(rng, category_count):
    """Return random COCO annotations with 0 to 17 labeled joints, and noisy results for them."""
    annotations = []
    results = []
    for annotation_id, labeled_count in enumerate([17, 9, 3, 2, 1, 0, 0, 17, 5, 1], 1):
        center = rng.uniform(100, 400, 2)
        image_id = int(rng.integers(3))
        joints = center + rng.normal(0, 30, (17, 2))
        keypoints = np.column_stack([joints, np.full(17, 2)])
        keypoints[rng.permutation(17) >= labeled_count] = 0
        annotations.append(
            {
                "id": annotation_id,
                "image_id": image_id,
                "category_id": annotation_id % category_count + 1,
                "iscrowd": int(annotation_id == 7),
                "keypoints": keypoints.ravel().tolist(),
                "num_keypoints": labeled_count,
                "area": 6000,
                "bbox": [*(center - 50), 100, 100],
            }
        )
        for sigma in rng.uniform(1, 15, rng.integers(3)):
            keypoints = np.column_stack([joints + rng.normal(0, sigma, (17, 2)), np.ones(17)])
            results.append(
                {
                    "image_id": image_id,
                    "category_id": int(rng.integers(category_count)) + 1,
                    "score": round(rng.random(), 1),
                    "keypoints": keypoints.ravel().tolist(),
                }
            )
    return annotations, results


@pytest.mark.parametrize(("separator", "category_count"), [("_", 1), ("-", 2)])
@given(st.integers(0, 999))
def test_oks_equals_pycocotools_for_any_labeled_joint_count(
    tmp_path_factory, separator, category_count, seed
):
    annotations, results = generate_annotations(np.random.default_rng(seed), category_count)
    joint_names = [name.replace("_", separator) for name in BUILTIN_SKELETONS["coco"].joint_names]
    document = {
        "info": {},
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in (2, 0, 1)],
        "categories": [
            {"id": index + 1, "name": str(index), "keypoints": joint_names}
            for index in range(category_count)
        ],
        "annotations": annotations,
    }
    directory = tmp_path_factory.mktemp("oks")
    (directory / "truth.json").write_text(json.dumps(document))
    (directory / "results.json").write_text(json.dumps(results))
    labels = COCO(directory / "truth.json")
    oracle = COCOeval(labels, labels.loadRes(results), "keypoints")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    output = evaluate_files(directory / "truth.json", [directory / "results.json"], as_json=True)
    expected = 100 * oracle.stats[[0, 1, 2, 5]]
    assert list(json.loads(output)["oks"].values()) == pytest.approx(expected, abs=0.01)


def test_default_output_is_markdown(truth_path):
    result = CliRunner().invoke(main, ["evaluate", f"--truth={truth_path}", str(truth_path)])
    assert result.exit_code == 0
    assert "Scored against labels.json" in result.stdout
    assert "Error in pixels" in result.stdout
    assert "8 subjects in 8 images. All 8 predictions in them count" in result.stdout


def test_workflow_predictions_score_as_in_the_workflow_metrics(hog_run):
    directory = hog_run.path / "results/drawn"
    arguments = [f"--truth={directory}/truth.json", f"{directory}/predictions/final.json"]
    expected = hog_run.read_metrics()
    default = json.loads(run_command("evaluate", "--json", *arguments).stdout)
    assert default["strict_pcp"] == expected["default_threshold"]["methods"]["final"]["strict_pcp"]
    assert default["threshold"] == load_model(directory).threshold
    assert default["counts"]["below_threshold"] > 0
    every = json.loads(run_command("evaluate", "--json", "--threshold=-inf", *arguments).stdout)
    assert every["strict_pcp"] == expected["methods"]["final"]["strict_pcp"]
    assert every["counts"]["below_threshold"] == 0


def test_predictions_below_the_recorded_threshold_do_not_count(document, evaluate):
    for index, annotation in enumerate(document["annotations"]):
        annotation["score"] = index / 10
    assert evaluate(document)["pixel_error"]["found"] == 100
    metrics = evaluate(document | {"score_threshold": 0.2})
    assert metrics["pixel_error"]["found"] == 75
    assert metrics["pck"]["total"] == 75
    assert metrics["counts"]["predictions"] == 6
    assert metrics["counts"]["below_threshold"] == 2


def match_image_indices(true_names, predicted_names):
    """Return for each true image the index of the predicted image that it is paired with."""
    true_images, predicted_images = (
        [LabeledImage("", name, width=0, height=0) for name in names]
        for names in (true_names, predicted_names)
    )
    truth = LabelSet(path=Path("truth.json"), joint_names=[], images=true_images, category_ids={})
    matches = match_images(truth, predicted_images, "predictions.json")
    return [None if match is None else predicted_names.index(match.file) for match in matches]


@pytest.mark.parametrize(
    ("true_names", "predicted_names", "expected"),
    [
        (["train/a.jpg", "train/b.jpg"], ["/copy/b.jpg", "/copy/a.jpg"], [1, 0]),
        (["x/day1/a.jpg", "x/day2/a.jpg"], ["y/day2/a.jpg", "y/day1/a.jpg"], [1, 0]),
        (["day1/a.jpg", "day2/a.jpg"], ["copy/day2/a.jpg"], [None, 0]),
    ],
)
def test_images_in_another_directory_match_by_unique_suffix(true_names, predicted_names, expected):
    assert match_image_indices(true_names, predicted_names) == expected


@pytest.mark.parametrize(
    ("true_names", "predicted_names"), [(["1/a", "2/a"], ["copy/a"]), (["1/a"], ["x/a", "y/a"])]
)
def test_ambiguous_image_names_are_rejected(true_names, predicted_names):
    with pytest.raises(InputError, match="2 images"):
        match_image_indices(true_names, predicted_names)
