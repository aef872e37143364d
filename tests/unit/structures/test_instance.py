import numpy as np
import pytest

from lcapose.structures.instance import Instance, has_enough_joints


@pytest.mark.parametrize(("joint_count", "min_count"), [(2, 2), (4, 2), (5, 3), (10, 4), (17, 4)])
def test_a_small_skeleton_needs_fewer_labeled_joints(joint_count, min_count):
    def create_instance(labeled_count):
        joints = 9.0 * np.arange(2 * joint_count).reshape(-1, 2)
        joints[labeled_count:] = np.nan
        return Instance(joints)

    assert has_enough_joints(create_instance(min_count))
    assert not has_enough_joints(create_instance(min_count - 1))
