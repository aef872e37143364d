"""Skeletons that are derived from labels and from the `skeleton` setting."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcapose import InputError
from lcapose.io.labels.base import LabelSet
from lcapose.io.labels.skeleton_inference import infer_skeleton
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import LabeledImage
from lcapose.structures.instance import Instance
from lcapose.structures.skeleton import DEFAULT_SIGMA
from lcapose.structures.skeleton_builder import create_skeleton

COCO_SKELETON = BUILTIN_SKELETONS["coco"]
DOG_LEGS = [
    ["neck", "lf_knee", "lf_paw"],
    ["hips", "lh_knee", "lh_paw"],
    ["neck", "rf_knee", "rf_paw"],
    ["hips", "rh_knee", "rh_paw"],
]


def create_labels(joint_names, poses=(), category="", **fields):
    image = LabeledImage("", "a.png", 0, 0, tuple(Instance(pose) for pose in poses))
    return LabelSet(Path("labels.json"), list(joint_names), [image], {category: 1}, **fields)


def get_bone_names(skeleton):
    return {"".join(sorted(bone.start + bone.end)) for bone in skeleton.bones}


@pytest.mark.parametrize(
    "name", ["left_paw", "rknee", "Lelbow", "paw1LH_top", "earR", "hindleftknee", "shoulder1"]
)
def test_sided_name_without_a_partner_disables_mirroring(name):
    labels = create_labels(["nose", "tail", name, "paw"])
    assert not infer_skeleton(labels).is_symmetric
    assert infer_skeleton(labels, {"mirror": [[name, "paw"]]}).is_symmetric


def test_limbs_are_paired_with_their_mirror_images():
    edges = [("hips", "neck"), *(edge for leg in DOG_LEGS for edge in pairwise(leg))]
    labels = create_labels(dict.fromkeys(name for leg in DOG_LEGS for name in leg))
    four_legs = infer_skeleton(labels, {"edges": edges, "limbs": DOG_LEGS})
    three_legs = infer_skeleton(labels, {"edges": edges, "limbs": DOG_LEGS[:3]})
    assert four_legs.mirror_limb_indices == [2, 3, 0, 1]
    assert three_legs.mirror_limb_indices == [2, None, 0]


def test_limbs_replace_those_of_a_builtin_skeleton():
    labels = create_labels(COCO_SKELETON.joint_names)
    leg = ["left_hip", "left_knee", "left_ankle"]
    assert infer_skeleton(labels).mirror_limb_indices == [2, 3, 0, 1]
    assert infer_skeleton(labels, {"limbs": []}).limbs == ()
    (limb,) = infer_skeleton(labels, {"limbs": [leg]}).limbs
    assert (limb.upper, limb.lower, limb.kind) == ("left_upper_leg", "left_lower_leg", "leg")
    with pytest.raises(InputError, match="must follow two of the edges"):
        infer_skeleton(labels, {"limbs": [leg[::-1]]})


@pytest.mark.parametrize(
    "respell",
    [
        lambda name: name.replace("_", "-"),
        lambda name: name.title().replace("_", " "),
        lambda name: name.replace("eft_", "").replace("ight_", ""),
    ],
)
def test_coco_joints_are_recognized_in_any_spelling_and_keep_their_order(respell):
    coco_names = list(map(respell, COCO_SKELETON.joint_names))
    skeleton = infer_skeleton(create_labels(sorted(coco_names)))
    assert skeleton.joint_names == tuple(sorted(coco_names))
    assert skeleton.stick_names == COCO_SKELETON.stick_names
    assert skeleton.category == "person"

    order = np.array([skeleton.joint_names.index(name) for name in coco_names])
    sigmas = tuple(np.array(skeleton.sigmas)[order])
    assert sigmas == COCO_SKELETON.sigmas
    assert sigmas[:4] == (0.026, 0.025, 0.025, 0.035)
    np.testing.assert_array_equal(
        skeleton.mirror_indices[order], order[COCO_SKELETON.mirror_indices]
    )


@pytest.mark.parametrize(
    ("joint_names", "category", "expected"),
    [
        (["nose", "left_ear", "right_ear", "neck"], "mouse", DEFAULT_SIGMA),
        (["nose", "left_ear", "right_ear", "neck"], "", DEFAULT_SIGMA),
        (["nose", "left_ear", "right_ear", "tail_base"], "person", DEFAULT_SIGMA),
        (["nose", "left_ear", "right_ear", "neck"], "Person", 0.026),
        ([*COCO_SKELETON.joint_names, "neck"], "athlete", 0.026),
    ],
)
def test_only_people_get_the_sigmas_of_coco(joint_names, category, expected):
    assert infer_skeleton(create_labels(joint_names, category=category)).sigmas[0] == expected


def test_edges_symmetries_and_category_are_kept_as_given():
    edges = (("b", "a"), ("b", "c"), ("c", "a"), ("d", "a"))
    labels = create_labels("abcd", category="mouse", edges=edges, symmetries=[("d", "c")])
    skeleton = infer_skeleton(labels)
    assert skeleton.label_edges == edges
    assert skeleton.label_symmetries == (("d", "c"),)
    assert skeleton.mirror_pairs == (("d", "c"),)
    assert skeleton.category == "mouse"
    assert infer_skeleton(labels, {"edges": [("a", "b"), ("b", "c")]}).label_edges == edges[:3]


def test_tree_connects_the_joints_at_a_constant_distance():
    angles = np.random.default_rng(0).uniform(-1, 1, (30, 5))
    chains = 10 * np.stack([np.cos(angles), np.sin(angles)], axis=2).cumsum(axis=1)
    skeleton = infer_skeleton(create_labels("caebd", chains[:, [2, 0, 4, 1, 3]]))
    assert get_bone_names(skeleton) == {"ab", "bc", "cd", "de"}


@given(
    st.lists(st.permutations("abcdef").map(lambda names: names[:2]), max_size=12),
    st.integers(0, 99),
)
def test_tree_keeps_as_many_edges_as_possible(edges, seed):
    poses = np.random.default_rng(seed).uniform(0, 99, (4, 6, 2))
    skeleton = infer_skeleton(create_labels("abcdef", poses, edges=edges))
    incidence = np.zeros((len(edges) + 1, 6))
    for row_index, (start, end) in enumerate(edges):
        incidence[row_index, ["abcdef".index(start), "abcdef".index(end)]] = (1, -1)
    kept_edges = get_bone_names(skeleton) & {"".join(sorted(edge)) for edge in edges}
    assert len(skeleton.bones) == 5
    assert len(kept_edges) == np.linalg.matrix_rank(incidence)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (["ab", "bc", "ca"], "loop|cycle"),
        (["ab"], "no bone reaches 'c'"),
        (["ab", "bx"], "unknown joint 'x'"),
    ],
)
def test_edges_must_form_a_spanning_tree(edges, message):
    with pytest.raises(InputError, match=message):
        create_skeleton("abc", edges)
