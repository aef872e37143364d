"""Test whether latent clothing groups improve a network's poses.

    python benchmarks/latent_groups.py

Groups are learned without labels on Fashionista's training images, at the poses of `--model`. Pairs
of small pose heads then train on the same views and seeds, and one of each pair gets each person's
groups as extra input channels. Both are tested on ground-truth boxes. It reads $LCAPOSE_DATA.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import get_directory

from lcapose.config.network import AugmentationConfig
from lcapose.datasets.fashionista import read_fashionista
from lcapose.engines.garment_descriptors import compute_garment_descriptors
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network import heads
from lcapose.engines.network.attributes.garments import LATENT_ATTRIBUTES
from lcapose.engines.network.attributes.learning import fit_latent_groups
from lcapose.engines.network.attributes.region_features import RegionFeatures, merge_regions
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.engine import find_main_subject
from lcapose.engines.network.keypoints import find_heatmap_peaks, normalize_heatmaps
from lcapose.engines.network.layers import Head, Layers
from lcapose.engines.network.token_cache import View
from lcapose.engines.network.training import train_pose_head
from lcapose.engines.network.training_plan import TrainingPlan, create_training_plan
from lcapose.engines.network.transforms import Window
from lcapose.evaluation.scoring import PoseErrors, compare_errors, measure_errors, summarize_errors
from lcapose.io.images import read_image
from lcapose.model import load_model
from lcapose.structures.dataset import LabeledImage, TrainingSet

CROPS_PER_IMAGE = 3
DEFAULT_MODEL_PATH = Path(__file__).parents[1] / "tests/fixtures/people-v2.h5"


@dataclass
class ConditionedViews:
    """An in-memory `TokenCache` that appends the code of a view's image to each of its tokens."""

    views: list[View]
    codes: np.ndarray  # (image_count, code_size)

    def __len__(self) -> int:
        return len(self.views)

    def read_batch(self, name: str, view_indices: Iterable[int]) -> np.ndarray:
        """See `TokenCache.read_batch`."""
        views = [self.views[index] for index in view_indices]
        batch = np.array([view[name] for view in views])
        if name != "tokens":
            return batch
        codes = self.codes[[view["image_index"] for view in views], None, None]
        return np.concatenate([batch, np.tile(codes, (1, *batch.shape[1:3], 1))], axis=3)


def load_image(labels: LabeledImage) -> ImagePyramid:
    """Read a Fashionista image."""
    return ImagePyramid(read_image(get_directory() / labels.file))


def compute_group_codes(
    images: list[LabeledImage], train_count: int, model_path: str
) -> np.ndarray:
    """Learn groups on the first `train_count` images, and return all images' one-hot groups."""
    network = load_model(model_path).network
    all_regions = merge_regions(attribute.regions for attribute in LATENT_ATTRIBUTES.values())
    subject_features = []
    subject_descriptors = []
    for labels in images:
        pooler = find_main_subject(network, load_image(labels))
        subject_features.append(pooler.pool_features(all_regions))
        subject_descriptors.append(compute_garment_descriptors(pooler))
    features = RegionFeatures(all_regions, np.array(subject_features))
    train_features = features.select_subjects(np.arange(train_count))
    codes = []
    for name, attribute in LATENT_ATTRIBUTES.items():
        descriptors = np.array([subject[name] for subject in subject_descriptors[:train_count]])
        classifier = fit_latent_groups(name, attribute, train_features, descriptors)
        groups = classifier.compute_logits(features.select_regions(attribute.regions)).argmax(1)
        codes.append(np.eye(attribute.group_count, dtype=np.float16)[groups])
    return np.hstack(codes)


def compute_training_views(plan: TrainingPlan, images: list[LabeledImage]) -> list[View]:
    """Return augmented crops of the person in each of `images`."""
    backbone = load_backbone(plan.blocks)
    rng = np.random.default_rng(0)
    views = []
    for image_index, labels in enumerate(images):
        image = load_image(labels)
        for _ in range(CROPS_PER_IMAGE):
            pixels, targets = plan.augmenter.sample_crop(image, labels.instances[0], rng)
            tokens = backbone.compute_tokens(pixels).astype(np.float16)
            views.append({"tokens": tokens, "image_index": image_index, **targets})
    return views


def compute_test_views(
    plan: TrainingPlan, images: list[LabeledImage], windows: list[Window]
) -> list[View]:
    """Return the tokens of each of `images` in its window."""
    backbone = load_backbone(plan.blocks)
    views = []
    for image_index, (labels, window) in enumerate(zip(images, windows, strict=True)):
        tokens = backbone.compute_tokens(window.extract_pixels(load_image(labels)))
        views.append({"tokens": tokens.astype(np.float16), "image_index": image_index})
    return views


def predict_joints(head: Head, tokens: np.ndarray, window: Window, joint_count: int) -> np.ndarray:
    """Return the (joint_count, 2) heatmap peaks, in pixels, for a batch of one crop's `tokens`."""
    logits = heads.run_pose_head(Layers(head.weights), tokens.astype(np.float32), joint_count)[0]
    peaks, _ = find_heatmap_peaks(normalize_heatmaps(logits)[0])
    return window.to_image(peaks / heads.CELLS_PER_TOKEN)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, help="maximum number of images per split")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--model",
        default=str(DEFAULT_MODEL_PATH),
        help="a model for people with the engine `network`, as from config/people-dinov2.yaml",
    )
    arguments = parser.parse_args()
    source = read_fashionista(get_directory())
    skeleton = source.skeleton
    train_images = source.train[: arguments.images]
    test_images = source.test[: arguments.images]
    training_set = TrainingSet(skeleton, train_images, negative_images=[], calibration_images=[])
    plan = create_training_plan(training_set, AugmentationConfig())
    windows = [plan.geometry.create_crop_window(image.instances[0].joints) for image in test_images]
    train_views = compute_training_views(plan, train_images)
    test_views = compute_test_views(plan, test_images, windows)
    group_codes = compute_group_codes(
        train_images + test_images, len(train_images), arguments.model
    )

    def train_and_measure(codes: np.ndarray) -> PoseErrors:
        """Pool all seeds. The poses of one image are resampled together in the intervals."""
        test_cache = ConditionedViews(test_views, codes[len(train_images) :])
        poses = []
        for seed in range(arguments.seeds):
            head = train_pose_head(
                ConditionedViews(train_views, codes),
                is_large=False,
                step_count=arguments.steps,
                rng=np.random.default_rng(seed),
                track_progress=lambda batches, _: batches,
            )
            for index, window in enumerate(windows):
                tokens = test_cache.read_batch("tokens", [index])
                poses.append([predict_joints(head, tokens, window, skeleton.joint_count)])
        repeated_images = [replace(image) for image in test_images * arguments.seeds]
        return measure_errors(skeleton, repeated_images, poses)

    with_groups = train_and_measure(group_codes)
    without_groups = train_and_measure(np.zeros_like(group_codes))
    for name, errors in (("without groups", without_groups), ("with groups", with_groups)):
        print(f"{name}: strict PCP {summarize_errors(skeleton, errors)['strict_pcp']['total']}")
    print(f"paired difference: {compare_errors(with_groups, without_groups)}")


if __name__ == "__main__":
    main()
