"""Reading, validating and splitting a user's data set."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from lcapose import InputError
from lcapose.datasets.custom import LabelLocation, read_custom_dataset, read_negative_images
from lcapose.io.images import read_image
from lcapose.structures.attribute_labels import get_attribute_label
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.labels import update_json
from tests.support.synthetic import create_noise_image, write_coco

SKELETON = create_skeleton("abcd", ["ab", "bc", "bd"], category="mouse")
JOINTS = np.array([[10.5, 5.5], [20.5, 15.5], [8.5, 30.5], [30.5, 25.5]])


def write_labels(directory, image_count=5, instance_count=3, shape=(40, 60), seed=0):
    rng = np.random.default_rng(seed)
    instances = [Instance(JOINTS + offset) for offset in range(instance_count)]
    images = [(create_noise_image(rng, *shape), instances) for _ in range(image_count)]
    return write_coco(directory, SKELETON, images)


def read_dataset(labels_path, test_path=None, **options):
    test = test_path and LabelLocation("test", test_path, test_path.parent)
    return read_custom_dataset(
        [LabelLocation("own", labels_path, labels_path.parent)], test, **options
    )


def list_instances(source):
    images = sorted(source.train + source.test, key=lambda image: image.file)
    return [instance for image in images for instance in image.instances]


@pytest.mark.parametrize(
    ("instance_count", "test_fraction"), [(2, 0.2), (3, 0.2), (3, 0.01), (3, 0.99)]
)
def test_ten_instances_in_five_images_suffice(tmp_path, instance_count, test_fraction):
    labels_path = write_labels(tmp_path, instance_count=instance_count)
    source = read_dataset(labels_path, test_fraction=test_fraction)
    assert len(source.train) >= 2
    assert source.test
    assert len(list_instances(source)) == 5 * instance_count


def test_four_images_are_too_few(tmp_path):
    with pytest.raises(InputError, match=r"12 in 4 different images\. Label at least 10 in 5"):
        read_dataset(write_labels(tmp_path, image_count=4))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("shape", [(40, 60), (40, 40)])
def test_exif_rotated_image_needs_a_known_label_orientation(tmp_path, orientation, shape):
    labels_path = write_labels(tmp_path, shape=shape)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = read_image(tmp_path / "0.jpg")
    Image.fromarray(stored).save(tmp_path / "0.jpg", "PNG", exif=exif)
    displayed = read_image(tmp_path / "0.jpg")
    with pytest.raises(InputError, match=r"^[^\n]*'0\.jpg': its EXIF[^\n]*`labelled_on`[^\n]*$"):
        read_dataset(labels_path)

    source = read_dataset(labels_path, label_orientation="stored")
    x, y = list_instances(source)[0].joints.astype(int).T
    stored_x, stored_y = JOINTS.astype(int).T
    np.testing.assert_array_equal(displayed[y, x], stored[stored_y, stored_x])

    height, width = displayed.shape[:2]
    update_json(
        labels_path, lambda document: document["images"][0].update(width=width, height=height)
    )
    label_orientation = "displayed" if displayed.shape == stored.shape else None
    source = read_dataset(labels_path, label_orientation=label_orientation)
    np.testing.assert_array_equal(list_instances(source)[0].joints, JOINTS)


def test_copy_of_a_training_image_is_rejected_as_test_image_or_negative(tmp_path):
    train_path = write_labels(tmp_path / "train")
    test_path = write_labels(tmp_path / "test", seed=1)
    assert len(read_dataset(train_path, test_path).test) == 5
    Image.open(tmp_path / "train/3.jpg").save(tmp_path / "test/1.jpg", "PNG")
    with pytest.raises(InputError, match=r"'1\.jpg' is a training image too, as '3\.jpg'"):
        read_dataset(train_path, test_path)
    with pytest.raises(InputError, match=r"'3\.jpg' has labeled subjects, but is in the `negat"):
        read_dataset(train_path, negatives=read_negative_images(tmp_path / "test"))


def test_identical_images_stay_in_one_split(tmp_path):
    labels_path = write_labels(tmp_path, image_count=10)
    for index in range(5):
        shutil.copy(tmp_path / f"{index}.jpg", tmp_path / f"{index + 5}.jpg")
    for seed in range(5):
        first, second = (int(image.file[0]) for image in read_dataset(labels_path, seed=seed).test)
        assert abs(first - second) == 5


def test_skipped_images_are_reported(tmp_path):
    def modify(document):
        del document["annotations"][0]
        document["annotations"][0]["keypoints"] = []
        document["annotations"][1]["keypoints"][3:] = [0] * 9

    labels_path = update_json(write_labels(tmp_path, image_count=13, instance_count=1), modify)
    warnings = []
    read_dataset(labels_path, warn=warnings.append)
    assert "skipped 2 images with no keypoints: 0.jpg, 1.jpg" in warnings[0]
    assert warnings[1].endswith("no subject has 2 keypoints: 2.jpg")

    warnings.clear()
    read_dataset(labels_path, is_exhaustive=True, warn=warnings.append)
    assert warnings[0].endswith("skipped 1 image with no keypoints: 1.jpg")


@pytest.mark.parametrize(
    ("raw_labels", "expected"),
    [
        (["Long", "long ", "long", " LONG", "short"], ["long"] * 4 + ["short"]),
        (["v-neck", "V neck", "v-neck", "v_neck", "crew"], ["v-neck"] * 4 + ["crew"]),
        (["__undefined__", "", None, float("nan"), "none"], [None] * 4 + ["none"]),
        (["NA", "?", "Unknown", [], ["long"]], [None] * 4 + ["long"]),
        ([1, "1", 1.0, 0, "-1"], ["1", "1", "1", "0", "-1"]),
    ],
)
def test_attribute_labels_are_normalized(tmp_path, raw_labels, expected):
    def modify(document):
        for index, annotation in enumerate(document["annotations"]):
            name = "cut " if index % 2 else "Cut"
            annotation["attributes"] = {name: raw_labels[index % 5], "occluded": False}

    instances = list_instances(read_dataset(update_json(write_labels(tmp_path), modify)))
    assert [get_attribute_label("cut", each.attributes) for each in instances] == expected * 3
    assert all(len(instance.attributes) <= 1 for instance in instances)


def test_category_is_selected_by_name_or_by_its_joints(tmp_path):
    def modify(document):
        document["categories"] += [
            {"id": 2, "name": "kite", "keypoints": list("wxyz")},
            {"id": 3, "name": "ball", "keypoints": None, "skeleton": None},
        ]
        document["annotations"] += [
            annotation | {"category_id": category_id}
            for annotation in document["annotations"]
            for category_id in (2, 3)
        ]

    labels_path = update_json(write_labels(tmp_path), modify)
    with pytest.raises(InputError, match=r"\['mouse', 'kite'\] have different joints.*`category`"):
        read_dataset(labels_path)
    with pytest.raises(InputError, match="no keypoints of 'ball'"):
        read_dataset(labels_path, category="ball")

    kites = read_dataset(labels_path, category="kite")
    assert len(list_instances(kites)) == 15
    assert kites.skeleton.joint_names == tuple("wxyz")
    mice = read_dataset(labels_path, skeleton_config={"edges": [("a", "b"), ("b", "c")]})
    assert len(list_instances(mice)) == 15
    assert mice.skeleton.category == "mouse"


EQUIVALENT_EDITS = {
    "numeric-names": lambda document: document["categories"][0].update(keypoints=[1, 2, 3, 4]),
    "edges-by-name": lambda document: document["categories"][0].update(
        skeleton=[["a", "b"], ["b", "c"], ["b", "d"]]
    ),
    "empty-attribute-list": lambda document: document["annotations"][0].update(attributes=[]),
    "repeats": lambda document: document["annotations"].extend(document["annotations"][:4]),
}


@pytest.mark.parametrize("edit_name", EQUIVALENT_EDITS)
def test_conventions_of_other_tools_change_nothing(tmp_path, edit_name):
    labels_path = write_labels(tmp_path)
    expected = read_dataset(labels_path)
    actual = read_dataset(update_json(labels_path, EQUIVALENT_EDITS[edit_name]))
    np.testing.assert_equal(
        [instance.joints for instance in list_instances(actual)],
        [instance.joints for instance in list_instances(expected)],
    )
    np.testing.assert_equal(actual.skeleton.part_parents, expected.skeleton.part_parents)
