"""The untrained mixture: each part's types and their anchors, by K-Means on the labels."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from lcapose.config.mixture import StructureConfig
from lcapose.engines.hog.features.cells import COLOR_CHANNEL_COUNT, HOG_CHANNEL_COUNT
from lcapose.engines.hog.mixture.bone_lengths import (
    append_mirrored_poses,
    estimate_cell_size,
    estimate_typical_bone_lengths,
)
from lcapose.engines.hog.mixture.model import MAX_ANCHOR, TEMPLATE_SIZE, Mixture
from lcapose.engines.hog.mixture.weights import MIN_STIFFNESS
from lcapose.structures.geometry import compute_extent
from lcapose.structures.skeleton import Skeleton


def initialize_mixture(
    skeleton: Skeleton, labeled_joints: Sequence[np.ndarray], config: StructureConfig, seed: int
) -> tuple[Mixture, np.ndarray]:
    """Create a mixture with anchors from the labels and small random filters.

    Args:
        skeleton: Defines the tree of parts.
        labeled_joints: Poses of shape (joint_count, 2) in pixels; NaN if unlabeled.
        config: The model's structure.
        seed: Seeds K-Means and the filters.

    Returns:
        mixture: The untrained model.
        bone_lengths: Shape (bone_count,); each bone's typical length in cells.
    """
    bone_lengths = estimate_typical_bone_lengths(skeleton, labeled_joints, config.part_spacing)
    parts = np.array(
        [
            skeleton.compute_part_positions(joints)
            / estimate_cell_size(skeleton, bone_lengths, joints)
            for joints in append_mirrored_poses(skeleton, labeled_joints)
        ]
    )
    offsets = parts - parts[:, skeleton.part_parents]
    part_count = parts.shape[1]
    type_count = config.type_count
    anchors = np.zeros((part_count, type_count, 2), np.int64)
    for part in range(1, part_count):
        anchors[part] = _cluster_offsets(offsets[:, part], type_count, seed)

    channel_count = HOG_CHANNEL_COUNT
    if config.use_color_channels:
        channel_count += COLOR_CHANNEL_COUNT
    filter_shape = (part_count, type_count, TEMPLATE_SIZE, TEMPLATE_SIZE, channel_count)
    weakest_spring = np.array([MIN_STIFFNESS, 0, MIN_STIFFNESS, 0], np.float32)
    subject_size = float(np.clip(np.nanmedian(compute_extent(parts)), 2, 200))
    mixture = Mixture(
        skeleton=skeleton,
        cell_size=config.cell_size,
        filters=np.random.default_rng(seed).normal(0, 0.01, filter_shape).astype(np.float32),
        root_bias=0.0,
        child_types=np.tile(np.arange(type_count), (part_count, 1)),
        anchors=anchors,
        springs=np.tile(weakest_spring, (part_count, type_count, 1)),
        bias=np.zeros((part_count, type_count, type_count), np.float32),
        max_displacement=config.max_displacement,
        subject_size=subject_size,
        overhang=round(config.max_overhang * subject_size),
    )
    return mixture, bone_lengths


def _cluster_offsets(offsets: np.ndarray, type_count: int, seed: int) -> np.ndarray:
    """Return the rounded centroids, (type_count, 2), of one part's `offsets` from its parent."""
    offsets = offsets[~np.isnan(offsets[:, 0])].clip(-MAX_ANCHOR, MAX_ANCHOR)
    offsets = np.resize(offsets, (max(len(offsets), type_count), 2))
    with warnings.catch_warnings(action="ignore"):  # about fewer distinct offsets than types
        kmeans = KMeans(type_count, n_init=3, random_state=seed).fit(offsets)
    return np.rint(kmeans.cluster_centers_)
