"""How the properties of a custom data set reach the hog engine's training."""

from dataclasses import replace

import numpy as np
import pytest

from lcapose.config.mixture import MiningConfig, StructureConfig
from lcapose.config.search import SearchConfig
from lcapose.datasets.published import read_buffy
from lcapose.datasets.splits import assign_folds, split_holdout
from lcapose.datasets.statistics import measure_instance_sizes
from lcapose.engines.hog.clothing.samples import sample_views
from lcapose.engines.hog.mixture import mining
from lcapose.engines.hog.mixture.bone_lengths import append_mirrored_poses
from lcapose.engines.hog.mixture.config import create_search_parameters
from lcapose.engines.hog.mixture.initialization import initialize_mixture
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.mixture import create_random_mixture
from tests.support.synthetic import create_noise_image


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_training_mirrors_only_a_symmetric_skeleton(monkeypatch, is_symmetric):
    rng = np.random.default_rng(0)
    skeleton = replace(create_skeleton("abc", ["ab", "bc"]), is_symmetric=is_symmetric)
    joints = np.array([[20, 20], [40, 25], [45, 45.0]])
    determinants = []
    create_window_level = mining.create_window_level

    def record_window(mixture, image, to_image, *arguments):
        determinants.append(np.linalg.det(to_image[:, :2]))
        return create_window_level(mixture, image, to_image, *arguments)

    monkeypatch.setattr(mining, "create_window_level", record_window)
    structure = StructureConfig(type_count=2, cell_size=4)
    mixture, bone_lengths = initialize_mixture(skeleton, [joints], structure, seed=0)
    miner = mining.ExampleMiner(mixture, bone_lengths, MiningConfig(), round_index=1)
    for _ in range(8):
        list(miner.mine_subject(ImagePyramid(create_noise_image(rng, 64, 64)), joints, rng))
    assert (min(determinants) < 0) == is_symmetric
    assert len(append_mirrored_poses(skeleton, [joints])) == (2 if is_symmetric else 1)
    assert any(view.index % 2 for view in sample_views(None, 4, skeleton, rng)) == is_symmetric


def test_search_covers_the_labeled_sizes():
    def measure_sizes(image_side):
        joints = np.array([[10.5, 5.5], [20.5, 15.5], [8.5, 30.5], [30.5, 25.5]])  # 25 pixels high
        image = LabeledImage("own", "a.png", image_side, image_side, (Instance(joints),) * 12)
        return measure_instance_sizes([image])

    mixture = create_random_mixture(np.random.default_rng(0))  # 8 cells high
    large = measure_sizes(image_side=50)
    small = measure_sizes(image_side=250)
    assert create_search_parameters(mixture, large, SearchConfig()).min_size_fraction == 0.3

    parameters = create_search_parameters(mixture, small, SearchConfig())
    assert parameters.min_size_fraction == 0.085
    assert parameters.min_cell_size == 2.66
    assert not small.describe_undetectable(min_fraction=0.085, min_pixels=21)

    config = SearchConfig(min_size_fraction=0.3)
    assert create_search_parameters(mixture, small, config).min_size_fraction == 0.3
    assert small.describe_undetectable(0.3).startswith("12 of 12 training subjects are too small")


def test_folds_and_splits_keep_a_group_together(data_dir):
    images = assign_folds(read_buffy(data_dir).train, seed=0)
    group_ids = {image.group_id for image in images}
    assert len({(image.group_id, image.fold) for image in images}) == len(group_ids)
    assert np.ptp(np.bincount([image.fold for image in images])) < 10
    train, test = split_holdout(images, fraction=0.2, seed=0)
    assert test
    assert not {image.group_id for image in train} & {image.group_id for image in test}
