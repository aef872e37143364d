"""Pooling of DINOv2's tokens along a compact pose, for the attribute classifiers."""

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.region_features import RegionPooler
from lcapose.engines.network.attributes.upper_body import UpperBodyPooler
from lcapose.engines.network.backbone import load_backbone
from lcapose.engines.network.compact.keypoints import MIN_VISIBLE_CONFIDENCE
from lcapose.engines.network.compact.torso import (
    TORSO_LENGTH_PER_UNIT,
    compute_torso_frame,
    find_side_indices,
)
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.instance import Person
from lcapose.structures.skeleton import Skeleton

BACKBONE_BLOCKS = (7, 12)  # whose tokens the classifiers read


def create_region_pooler(skeleton: Skeleton, image: ImagePyramid, person: Person) -> RegionPooler:
    """Return a pooler of DINOv2's tokens along `person`, downloading the backbone if necessary."""
    keypoints = _complete_keypoints(skeleton, person)
    return UpperBodyPooler(
        skeleton, load_backbone(BACKBONE_BLOCKS), image, keypoints, person.confidence
    )


def _complete_keypoints(skeleton: Skeleton, person: Person) -> np.ndarray:
    """Return joints that have plausible positions even where invisible.

    Invisible hips are placed below the shoulders. Other invisible joints are moved into the box of
    the visible ones, so that they do not enlarge a crop.
    """
    is_visible = person.confidence > MIN_VISIBLE_CONFIDENCE
    frame = compute_torso_frame(person.joints, is_visible, skeleton.joint_names)
    keypoints = person.joints.copy()
    hips = find_side_indices(skeleton.joint_names, "hip")
    if not is_visible[hips].all():
        keypoints[hips] = frame.neck + TORSO_LENGTH_PER_UNIT * frame.down
    is_visible[[*hips, *find_side_indices(skeleton.joint_names, "shoulder")]] = True
    start, end = compute_bounding_box(keypoints[is_visible]).reshape(2, 2)
    return keypoints.clip(start, end)
