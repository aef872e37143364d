"""The built-in human skeletons, and the default OKS sigmas of any skeleton."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from lcapose.structures.joint_names import find_mirror_pairs, normalize_joint_names
from lcapose.structures.skeleton import (
    DEFAULT_SIGMA,
    PERSON_CATEGORY,
    Bone,
    Limb,
    Skeleton,
    Stick,
)

SIDES = ("right", "left")

# COCO's published sigmas. The shoulder's equals DEFAULT_SIGMA.
_HUMAN_SIGMAS = {
    "nose": 0.026,
    "eye": 0.025,
    "ear": 0.035,
    "elbow": 0.072,
    "wrist": 0.062,
    "hip": 0.107,
    "knee": 0.087,
    "ankle": 0.089,
}
_LIMB_JOINTS = {"arm": ("shoulder", "elbow", "wrist"), "leg": ("hip", "knee", "ankle")}
_LIMB_WIDTHS = {"arm": 1.0, "leg": 1.2}
_HUMAN_CATEGORIES = {PERSON_CATEGORY, "people", "human", "pedestrian"}
_ANIMAL_PART_PATTERN = re.compile("tail|paw|snout|hoof|whisker|beak|wing")


def get_default_sigmas(joint_names: Sequence[str], category: str) -> tuple[float, ...]:
    """Return the OKS sigma of each of `joint_names`, for subjects of the class `category`.

    COCO's sigmas were measured on people, so every joint of another subject gets `DEFAULT_SIGMA`.
    A subject is a person if it has no animal part such as a tail, and either `category` says so
    or it has both shoulders, elbows and wrists.
    """
    names = normalize_joint_names(joint_names)
    has_animal_part = any(_ANIMAL_PART_PATTERN.search(name) for name in names)
    has_arms = all(f"{side}_{part}" in names for side in SIDES for part in _LIMB_JOINTS["arm"])
    if has_animal_part or not (has_arms or category.casefold() in _HUMAN_CATEGORIES):
        return (DEFAULT_SIGMA,) * len(names)
    return tuple(_HUMAN_SIGMAS.get(name.split("_")[-1], DEFAULT_SIGMA) for name in names)


def _create_human_skeleton(
    joint_names: str, head_bones: list[Bone], torso_top: str, **skeleton_fields: Any
) -> Skeleton:
    """Create a skeleton with a head, a torso, arms and, if it has knees, legs.

    Args:
        joint_names: Separated by spaces.
        head_bones: The bones above the shoulders, starting at the root.
        torso_top: The upper end of the torso: a joint, or a name for the shoulders' midpoint.
        **skeleton_fields: Further fields of `Skeleton`.
    """
    names = tuple(joint_names.split())
    limb_kinds: list[Literal["arm", "leg"]] = ["arm", "leg"] if "left_knee" in names else ["arm"]
    bones = list(head_bones)
    sticks = [
        Stick("torso", torso_top, "mid_hip", group="torso", width=2.2),
        Stick("head", "neck", head_bones[0].start, group="head", parent="torso", width=1.5),
    ]
    limbs = []
    for side, opposite_side in (SIDES, SIDES[::-1]):
        bones.append(Bone("neck", f"{side}_shoulder", part_count=1))
        for kind in limb_kinds:
            top, middle, end = (f"{side}_{part}" for part in _LIMB_JOINTS[kind])
            bones += [Bone(top, middle), Bone(middle, end)]
            if kind == "arm":
                bones.append(Bone(top, f"{side}_hip", part_count=3))
            upper = f"{side}_upper_{kind}"
            lower = f"{side}_lower_{kind}"
            width = _LIMB_WIDTHS[kind]
            sticks.append(Stick(upper, top, middle, f"upper_{kind}", parent="torso", width=width))
            sticks.append(Stick(lower, middle, end, f"lower_{kind}", parent=upper, width=width))
            limbs.append(Limb(upper, lower, kind, mirror_limb=f"{opposite_side}_lower_{kind}"))

    derived_points: dict[str, tuple[str, ...]] = {"mid_hip": ("right_hip", "left_hip")}
    if torso_top not in names:
        derived_points[torso_top] = ("right_shoulder", "left_shoulder")
    return Skeleton(
        joint_names=names,
        bones=tuple(bones),
        sticks=tuple(sticks),
        limbs=tuple(limbs),
        derived_points=derived_points,
        mirror_pairs=find_mirror_pairs(names),
        skin_stick="head",
        sigmas=get_default_sigmas(names, PERSON_CATEGORY),
        category=PERSON_CATEGORY,
        **skeleton_fields,
    )


_HEAD_BONES = [Bone("head_top", "neck", part_count=1)]
_FACE_BONES = [
    Bone("nose", "neck", part_count=1),
    Bone("nose", "right_eye", part_count=1),
    Bone("right_eye", "right_ear", part_count=1),
    Bone("nose", "left_eye", part_count=1),
    Bone("left_eye", "left_ear", part_count=1),
]
BUILTIN_SKELETONS = {
    "upper-body": _create_human_skeleton(
        "head_top neck right_shoulder right_elbow left_shoulder left_elbow "
        "right_wrist left_wrist right_hip left_hip",
        _HEAD_BONES,
        torso_top="neck",
        sides="facing",
        pck_radius=0.2,
    ),
    "full-body": _create_human_skeleton(
        "right_ankle right_knee right_hip left_hip left_knee left_ankle right_wrist right_elbow "
        "right_shoulder left_shoulder left_elbow left_wrist neck head_top",
        _HEAD_BONES,
        torso_top="mid_shoulder",
        sides="facing",
    ),
    "coco": _create_human_skeleton(
        "nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow "
        "right_elbow left_wrist right_wrist left_hip right_hip left_knee right_knee "
        "left_ankle right_ankle",
        _FACE_BONES,
        torso_top="neck",
        sides="own",
    ),
}


def find_builtin_skeleton(joint_names: Sequence[str]) -> Skeleton | None:
    """Return the built-in skeleton that has exactly these joints, or None.

    `joint_names` may be in any order and spelling, and the result adopts both.
    """
    normalized_names = set(normalize_joint_names(joint_names))
    for skeleton in BUILTIN_SKELETONS.values():
        if set(normalize_joint_names(skeleton.joint_names)) == normalized_names:
            return _adopt_joint_names(skeleton, joint_names)
    return None


def _adopt_joint_names(skeleton: Skeleton, joint_names: Sequence[str]) -> Skeleton:
    """Return `skeleton` with its joints in the order and spelling of `joint_names`."""
    builtin_names = normalize_joint_names(skeleton.joint_names)
    builtin_indices = [builtin_names.index(name) for name in normalize_joint_names(joint_names)]
    new_names = {
        skeleton.joint_names[index]: name
        for index, name in zip(builtin_indices, joint_names, strict=True)
    }

    def rename_point(name: str) -> str:
        return new_names.get(name, name)

    return replace(
        skeleton,
        joint_names=tuple(joint_names),
        sigmas=tuple(skeleton.sigmas[index] for index in builtin_indices),
        bones=tuple(
            replace(bone, start=rename_point(bone.start), end=rename_point(bone.end))
            for bone in skeleton.bones
        ),
        sticks=tuple(
            replace(stick, start=rename_point(stick.start), end=rename_point(stick.end))
            for stick in skeleton.sticks
        ),
        derived_points={
            point: tuple(map(rename_point, sources))
            for point, sources in skeleton.derived_points.items()
        },
        mirror_pairs=tuple(
            (rename_point(left), rename_point(right)) for left, right in skeleton.mirror_pairs
        ),
    )
