"""The `hog` engine's garment descriptors at a pose, which initialize latent attribute groups.

K-Means on these descriptors defines what the groups mean; the network's features then relabel
them. This module is outside both engines because they do not import each other.
"""

import numpy as np

from lcapose.engines.hog.features.crop import PersonCrop
from lcapose.engines.hog.features.garments import (
    describe_bare_skin,
    describe_neckline,
    describe_pattern,
)
from lcapose.engines.network.attributes.region_features import RegionGeometry
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.geometry import compute_norm

_UPPER_BODY = BUILTIN_SKELETONS["upper-body"]  # the skeleton that the descriptors are defined on
_TORSO_STICKS = [0]
_ARM_STICKS = [2, 3, 4, 5]
_CELLS_PER_SHOULDER_WIDTH = 5
_TORSO_LENGTH = 1.45  # in shoulder widths
# Positions on a head stick that runs from the shoulders (0) to the nose (1).
_CHIN_POSITION = 0.3
_HEAD_TOP_POSITION = 1.8


def compute_garment_descriptors(subject: RegionGeometry) -> dict[str, np.ndarray]:
    """Return a descriptor vector for each of `LATENT_ATTRIBUTES`, keyed by its name.

    Args:
        subject: The image and the pose of a person.
    """
    upper_arms = subject.find_sticks("upper_arm")
    sticks = _convert_to_upper_body_sticks(subject)
    end_weights = _UPPER_BODY.stick_end_weights.reshape(2 * len(sticks), -1)
    joints = np.linalg.lstsq(end_weights, sticks.reshape(-1, 2))[0]
    cell_size = float(compute_norm(subject.torso.down)) / _CELLS_PER_SHOULDER_WIDTH
    parts = _UPPER_BODY.compute_part_positions(joints)
    crop = PersonCrop(subject.image, _UPPER_BODY, parts, cell_size)
    torso_boxes = crop.get_stick_boxes(sticks[:, None], _TORSO_STICKS)
    arm_boxes = crop.get_stick_boxes(sticks[:, None], _ARM_STICKS)
    arm_weights = subject.stick_visibility[upper_arms].min(1) + 0.02
    bare_skin = describe_bare_skin(crop, arm_boxes).reshape(len(upper_arms), -1)
    return {
        "sleeve": np.average(bare_skin, axis=0, weights=arm_weights) / 255,
        "neckline": describe_neckline(crop, torso_boxes)[0] / 255,
        "pattern": describe_pattern(crop, torso_boxes)[0] / 255,
    }


def _convert_to_upper_body_sticks(subject: RegionGeometry) -> np.ndarray:
    """Return the (6, 2, 2) ends of the torso, the head, and each arm's upper and lower stick."""
    (head_index,) = subject.find_sticks("head")
    neck, head_top = subject.stick_ends[head_index]
    if "head_top" not in subject.skeleton.joint_names:
        head_axis = head_top - neck
        head_top = neck + _HEAD_TOP_POSITION * head_axis
        neck = neck + _CHIN_POSITION * head_axis
    hips = subject.torso.origin + _TORSO_LENGTH * subject.torso.down
    arm_indices = np.c_[subject.find_sticks("upper_arm"), subject.find_sticks("lower_arm")].ravel()
    return np.array([[neck, hips], [neck, head_top], *subject.stick_ends[arm_indices]])
