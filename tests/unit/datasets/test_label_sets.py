"""A data set of several sets of labels, and the record that keeps its splits."""

import numpy as np
import pytest
from PIL import Image

from lcapose import InputError
from lcapose.datasets.custom import LabelLocation, read_custom_dataset
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.synthetic import create_noise_image, write_coco

JOINTS = {"a": (10, 5), "b": (20, 15), "c": (8, 30), "d": (30, 25), "e": (5, 5)}


def write_labels(directory, seeds, joint_names="abcd", offset=0):
    """Write one noise image for each of `seeds`, and return the path of their labels."""
    skeleton = create_skeleton(joint_names, [joint_names[0] + name for name in joint_names[1:]])
    instances = [Instance(np.array([JOINTS[name] for name in joint_names], float) + offset)]
    images = [(create_noise_image(np.random.default_rng(s), 40, 60), instances) for s in seeds]
    return write_coco(directory, skeleton, images)


def read_dataset(*labels_paths, **options):
    locations = [LabelLocation(path.parent.name, path, path.parent) for path in labels_paths]
    return read_custom_dataset(locations, **options)


def test_sets_are_merged_by_joint_name_and_the_last_labels_of_an_image_count(tmp_path):
    first_path = write_labels(tmp_path / "first", range(10))
    second_path = write_labels(tmp_path / "second", range(8, 18), "edcba", offset=1)
    warnings = []
    source = read_dataset(first_path, second_path, warn=warnings.append)
    images = source.train + source.test
    assert sorted(image.source for image in images) == ["first"] * 8 + ["second"] * 10
    assert {image.source for image in source.test} == {"first", "second"}
    for image in images:
        expected = np.array([JOINTS[name] for name in "abcd"]) + (image.source == "second")
        np.testing.assert_array_equal(image.instances[0].joints, expected)
    assert "skipped the joints e, which" in warnings[0]
    assert warnings[1].endswith("another set labels too: 8.jpg, 9.jpg")


def test_set_that_lacks_a_joint_is_rejected(tmp_path):
    first_path = write_labels(tmp_path / "first", range(10))
    with pytest.raises(InputError, match=r"second/labels\.json: has no joint 'd'"):
        read_dataset(first_path, write_labels(tmp_path / "second", range(10, 20), "abc"))


def test_images_keep_their_split_after_renaming_encoding_and_additions(tmp_path):
    def read_test_seeds(seeds):
        source = read_dataset(labels_path, record_path=tmp_path / "split.json")
        return {seeds[int(image.file.removesuffix(".jpg"))] for image in source.test}

    labels_path = write_labels(tmp_path / "set", range(20))
    expected = read_test_seeds(range(20))
    seeds = range(39, -1, -1)  # every image gets another name
    write_labels(tmp_path / "set", seeds)
    test_seeds = read_test_seeds(seeds)
    assert len(test_seeds) == 8
    assert {seed for seed in test_seeds if seed < 20} == expected
    for path in labels_path.parent.glob("*.jpg"):
        Image.open(path).save(path, quality=50)
    assert read_test_seeds(seeds) == test_seeds


def test_another_seed_draws_new_splits_and_a_damaged_record_is_rejected(tmp_path):
    labels_path = write_labels(tmp_path / "set", range(30))
    record_path = tmp_path / "split.json"
    first = read_dataset(labels_path, record_path=record_path)
    warnings = []
    second = read_dataset(labels_path, record_path=record_path, seed=1, warn=warnings.append)
    assert {image.file for image in first.test} != {image.file for image in second.test}
    assert "the splits are new" in warnings[0]
    record_path.write_text("{")
    with pytest.raises(InputError, match=r"split\.json: not a record of splits"):
        read_dataset(labels_path, record_path=record_path)
