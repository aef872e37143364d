import pytest

from lcapose.structures.joint_names import find_mirror_pairs, find_unpaired_joints

NAMES_WITHOUT_SIDE = [
    "lip", "rip", "rear", "leg", "rump", "tail", "heel", "shoulder", "upright", "collar",
]  # fmt: skip
PAIRS = [
    "left_paw right_paw", "L-ear R-ear", "hip_l hip_r", "lknee rknee", "Lelbow Relbow",
    "LBigToe RBigToe", "kneeL kneeR", "wristl wristr", "LF_hoof RF_hoof", "FL FR",
    "leftear rightear", "lear rear", "LEFT.HAND right_hand", "l_hip Right-Hip",
    "left_rear_paw right_rear_paw", "lwhisker2 rwhisker2", "oreille_gauche oreille_droite",
    "left_eye_left_corner right_eye_right_corner", "frontleftpaw frontrightpaw",
    "spalla_sx spalla_dx", "левое_ухо правое_ухо", "tl tr",
]  # fmt: skip


@pytest.mark.parametrize("pair", PAIRS)
def test_only_names_for_opposite_sides_are_paired(pair):
    left, right = pair.split()
    names = list(dict.fromkeys([*NAMES_WITHOUT_SIDE, right, left]))
    assert find_mirror_pairs(names) == ((left, right),)
    assert find_unpaired_joints(names, [(left, right)]) == []
