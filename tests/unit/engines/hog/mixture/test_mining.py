"""The sides, signs and images of the training examples."""

import numpy as np

from lcapose.config.mixture import MiningConfig, StructureConfig
from lcapose.engines.hog.mixture.initialization import initialize_mixture
from lcapose.engines.hog.mixture.mining import ExampleMiner
from lcapose.engines.hog.mixture.training import TrainingState, exclude_half, get_held_out_mixtures
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton_builder import create_skeleton
from tests.support.synthetic import create_noise_image

SKELETON = create_skeleton(
    ["head", "left_paw", "right_paw"], [["head", "left_paw"], ["head", "right_paw"]]
)
JOINTS = np.array([[32, 15], [47, 45], [17, 45.0]])


def create_miner():
    config = StructureConfig(type_count=2, cell_size=4)
    mixture, bone_lengths = initialize_mixture(SKELETON, [JOINTS], config, seed=0)
    return ExampleMiner(mixture, bone_lengths, MiningConfig(max_rotation=0), round_index=1)


def test_left_joint_stays_on_the_same_side_in_a_mirrored_view(monkeypatch):
    is_mirrored_by_view = []
    find_correct_pose = ExampleMiner._find_correct_pose

    def check_sides(self, level, scores, true_parts, errors):
        head_x, left_x, right_x = level.project_to_grid(true_parts)[SKELETON.joint_parts, 0]
        assert right_x < head_x < left_x
        is_mirrored_by_view.append(level.to_image[0, 0] < 0)
        return find_correct_pose(self, level, scores, true_parts, errors)

    monkeypatch.setattr(ExampleMiner, "_find_correct_pose", check_sides)
    rng = np.random.default_rng(0)
    miner = create_miner()
    for _ in range(8):
        list(miner.mine_subject(ImagePyramid(create_noise_image(rng, 64, 64)), JOINTS, rng))
    assert set(is_mirrored_by_view) == {False, True}


def test_subjects_give_positives_and_negative_images_give_negatives():
    rng = np.random.default_rng(0)
    image = ImagePyramid(create_noise_image(rng, 90, 90))
    miner = create_miner()
    positives = next(miner.mine_subject(image, JOINTS, rng))
    negatives = next(miner.mine_negative_image(image, np.empty((0, 4)), rng))
    assert positives.blocks.min() >= 0
    assert positives.blocks.max() > 0
    assert negatives.blocks.max() <= 0
    assert negatives.blocks.min() < 0
    assert (positives.margins == 1).all()
    assert (negatives.margins == 1).all()


def test_held_out_model_was_not_trained_on_the_group_of_an_image():
    instances = (Instance(JOINTS),)
    images = [
        LabeledImage("custom", str(index), 64, 64, instances, group_id=str(index // 2))
        for index in range(12)
    ]
    training_set = TrainingSet(SKELETON, images, negative_images=[], calibration_images=[])
    # Each model is replaced by the set of the groups that it would be trained on.
    states = [
        TrainingState({image.group_id for image in subset.images}, bone_lengths=None, history=[])
        for subset in (training_set, exclude_half(training_set, 0), exclude_half(training_set, 1))
    ]
    trained_groups = get_held_out_mixtures(training_set, states)
    for image in images:
        assert len(trained_groups[image.key]) == 3
        assert image.group_id not in trained_groups[image.key]
