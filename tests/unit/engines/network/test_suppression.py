"""Suppression of duplicate poses."""

import numpy as np

from lcapose.engines.network.compact.keypoints import Pose
from lcapose.engines.network.suppression import suppress_duplicate_poses


def test_pose_with_swapped_sides_is_a_duplicate_only_given_the_mirror_indices():
    mirror_indices = np.array([1, 0, 3, 2])
    keypoints = np.array([(10.0, 10), (40, 10), (10, 90), (40, 90)])
    best = Pose(np.array([0, 0, 50, 100]), 0.9, keypoints, np.ones(4))
    swapped = best._replace(detection_score=0.5, keypoints=keypoints[mirror_indices])
    assert len(suppress_duplicate_poses([swapped, best])) == 2
    (kept,) = suppress_duplicate_poses([swapped, best], mirror_indices)
    assert kept is best
