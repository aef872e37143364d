"""COCO keypoint files."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcapose import InputError
from lcapose.datasets.image_validation import validate_images
from lcapose.io.labels.loading import load_ground_truth, load_predictions
from lcapose.io.labels.selection import select_usable_instances
from lcapose.io.labels.skeleton_inference import infer_skeleton
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.labels import update_json
from tests.support.synthetic import write_synthetic_coco

MISSING_JOINT_TRIPLES = [
    [0, 0, 0],
    [7, 9, 0],
    [float("nan"), float("nan"), 0],
    [None, None, 0],
    [float("nan")] * 3,
    [0, 0, 2],
    [-1, -1, 1],
]


@pytest.fixture
def labels_path(tmp_path):
    return write_synthetic_coco(tmp_path, 2)


def read_images(path):
    labels = load_ground_truth(path)
    images = select_usable_instances(labels, infer_skeleton(labels), "own")
    return [image for image, _ in validate_images(images, path.parent, path)]


def scale_keypoints(document, factor):
    for annotation in document["annotations"]:
        annotation["keypoints"] = [factor * number for number in annotation["keypoints"]]


@pytest.mark.parametrize(
    ("section", "key", "value", "message"),
    [
        ("images", "file_name", "missing.jpg", r"image 'missing\.jpg'.*no such file"),
        ("images", "file_name", "./0.jpg", r"file_name '\./0\.jpg' is used twice"),
        ("images", "width", 99, r"image '1\.jpg': it is 280x320.*labeled as 99x320"),
        ("images", "id", 1, "image id 1 is used twice"),
        ("annotations", "keypoints", [1, 1, 2] * 15, "annotation 2: has 15 joints"),
        ("annotations", "keypoints", ["x"], "annotations/1/keypoints/0"),
        ("annotations", "image_id", 7, "annotation 2: unknown image_id 7"),
        ("categories", "keypoints", None, "one category that names its keypoints"),
    ],
)
def test_error_names_the_file_and_the_record(labels_path, section, key, value, message):
    update_json(labels_path, lambda document: document[section][-1].update({key: value}))
    with pytest.raises(InputError, match=rf"labels\.json: .*{message}"):
        read_images(labels_path)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda document: document["annotations"].clear(), "no annotations"),
        (lambda document: scale_keypoints(document, 1 / 320), "give them in pixels"),
        (lambda document: scale_keypoints(document, 9), "were the images resized"),
    ],
)
def test_unusable_annotations_are_rejected(labels_path, modify, message):
    with pytest.raises(InputError, match=rf"labels\.json: .*{message}"):
        read_images(update_json(labels_path, modify))


def test_missing_joint_is_not_the_origin_and_crowd_is_ignored(labels_path):
    def modify(document):
        document["annotations"][0]["keypoints"][:3] = [0, 0, 0]
        document["annotations"][1]["iscrowd"] = 1

    first, second = read_images(update_json(labels_path, modify))
    assert first.instances[0].labeled_mask.tolist() == [False] + [True] * 13
    assert not second.instances
    assert second.ignore_boxes.shape == (1, 4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_roboflow_export_saved_on_windows(labels_path, encoding):
    expected_images = read_images(labels_path)
    document = json.loads(labels_path.read_text())
    document["categories"].insert(0, {"id": 0, "name": "people", "supercategory": "none"})
    document["images"][0] |= {"file_name": ".\\0.jpg", "id": "1"}
    labels_path.write_text(json.dumps(document, indent=1), encoding, newline="\r\n")
    for actual, expected in zip(read_images(labels_path), expected_images, strict=True):
        np.testing.assert_array_equal(actual.instances[0].joints, expected.instances[0].joints)


def test_edge_to_an_unknown_joint_is_reported(labels_path):
    update_json(labels_path, lambda document: document["categories"][0].update(skeleton=[[1, 99]]))
    labels = load_ground_truth(labels_path)
    assert labels.edges is None
    assert "there is no joint 99" in labels.warnings[0]


def test_bare_results_use_the_ids_of_the_truth(labels_path):
    update_json(labels_path, lambda document: document["categories"].append({"id": 5}))
    truth = load_ground_truth(labels_path)
    results_path = labels_path.with_name("results.json")
    result = {"image_id": 2, "category_id": 1, "keypoints": [4, 6, 0] * 14, "score": 0.5}
    results_path.write_text(json.dumps([result, result | {"category_id": 5}]))
    first, second = load_predictions(results_path, truth).images
    assert not first.instances
    np.testing.assert_array_equal([each.joints for each in second.instances], [[[4, 6]] * 14])

    results_path.write_text(json.dumps([result | {"category_id": 6}]))
    with pytest.raises(InputError, match="unknown category_id 6"):
        load_predictions(results_path, truth)


@settings(max_examples=150)
@given(st.data())
def test_any_value_in_any_field_is_read_or_rejected(labels_path, data):
    document = json.loads(labels_path.read_text())
    record = document[data.draw(st.sampled_from(["annotations", "categories", "images"]))][0]
    scalars = st.none() | st.integers() | st.floats() | st.text(max_size=3)
    record[data.draw(st.sampled_from(sorted(record)))] = data.draw(scalars | st.lists(scalars))
    modified_path = labels_path.with_name("modified.json")
    modified_path.write_text(json.dumps(document))
    with contextlib.suppress(InputError):
        assert len(read_images(modified_path)) == 2


@given(
    order=st.permutations(range(4)),
    missing_triple=st.sampled_from(MISSING_JOINT_TRIPLES),
    id_type=st.sampled_from([int, str]),
    coordinates=st.lists(st.floats(2, 999), min_size=4, max_size=4),
    flags=st.lists(st.sampled_from([1, 2, 2.0, 0.3]), min_size=4, max_size=4),
)
def test_equivalent_encodings_give_the_same_joints(
    tmp_path, order, missing_triple, id_type, coordinates, flags
):
    joints = np.reshape([2, 2, 50, 50, *coordinates], (4, 2)).tolist()
    keypoints = list(missing_triple)
    for index in order:
        keypoints += [*joints[index], flags[index]]
    document = {
        "images": [{"id": id_type(7), "file_name": "a.jpg"}],
        "categories": [{"id": 1, "keypoints": ["e", *("abcd"[index] for index in order)]}],
        "annotations": [{"image_id": 7, "category_id": id_type(1), "keypoints": keypoints}],
    }
    path = tmp_path / "labels.json"
    path.write_text(json.dumps(document))
    labels = load_ground_truth(path)
    assert set(infer_skeleton(labels).joint_names) == set("abcde")
    skeleton = create_skeleton("abcde", ["ab", "bc", "cd", "de"])
    (image,) = select_usable_instances(labels, skeleton, "own")
    np.testing.assert_array_equal(image.instances[0].joints, [*joints, [np.nan, np.nan]])


def test_coco_sample_has_its_known_instances(data_dir):
    labels = load_ground_truth(data_dir / "coco-sample/annotations/person_keypoints_train2017.json")
    skeleton = infer_skeleton(labels)
    images = select_usable_instances(labels, skeleton, "coco")
    instance_count = sum(len(image.instances) for image in images)
    ignored_count = sum(len(each.ignore_boxes) for each in images if each.ignore_boxes is not None)
    assert skeleton.sides == "own"
    assert instance_count + ignored_count == 172
    assert 75 < instance_count <= 86
