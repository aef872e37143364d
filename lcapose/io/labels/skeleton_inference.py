"""Derive the skeleton of a data set from its labels and its `skeleton` setting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lcapose.errors import InputError
from lcapose.io.labels.base import LabelSet
from lcapose.io.labels.selection import remove_placeholders
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS, find_builtin_skeleton
from lcapose.structures.joint_names import find_unpaired_joints
from lcapose.structures.skeleton import DEFAULT_CATEGORY, NamePairs, Skeleton
from lcapose.structures.skeleton_builder import add_limbs, create_skeleton, find_spanning_tree

# The `skeleton` setting: the name of a built-in skeleton, or overrides by their YAML keys.
SkeletonSetting = str | Mapping[str, Any] | None


def list_configured_joints(skeleton_config: SkeletonSetting) -> list[str]:
    """Return the joints that `skeleton_config` requires the labels to have."""
    if isinstance(skeleton_config, str):
        return list(BUILTIN_SKELETONS[skeleton_config].joint_names)
    edges = (skeleton_config or {}).get("edges") or ()
    return sorted({name for edge in edges for name in edge})


def infer_skeleton(label_set: LabelSet, skeleton_config: SkeletonSetting = None) -> Skeleton:
    """Return the skeleton for `label_set`.

    It keeps the labels' joint order, edges, symmetries and category name for output files. Its
    bones are a built-in skeleton's if the joints are, and otherwise a spanning tree.

    Args:
        label_set: The labels.
        skeleton_config: The name of a built-in skeleton to use instead, or overrides with the keys
            `edges`, `limbs`, `mirror`, `skin`, `sides` and `sigmas`.

    Raises:
        InputError: If the labels and the overrides do not define a valid skeleton.
    """
    category = _get_category_name(label_set)
    if isinstance(skeleton_config, str):
        skeleton = BUILTIN_SKELETONS[skeleton_config]
        return replace(skeleton, category=category or skeleton.category)

    overrides = {key: value for key, value in (skeleton_config or {}).items() if value is not None}
    try:
        skeleton = _create_base_skeleton(label_set, overrides.get("edges"), category)
        label_edges = _filter_pairs(label_set.edges, skeleton.joint_names)
        label_symmetries = _filter_pairs(label_set.symmetries, skeleton.joint_names)
        if "edges" in overrides and not label_edges:
            label_edges = _filter_pairs(overrides["edges"], skeleton.joint_names)
        skeleton = replace(
            skeleton,
            category=category or skeleton.category,
            label_edges=label_edges,
            label_symmetries=label_symmetries,
        )
        if label_set.sides:
            overrides.setdefault("sides", label_set.sides)
        if label_symmetries:
            overrides.setdefault("mirror", label_symmetries)
        return _apply_overrides(skeleton, overrides)
    except InputError as error:
        hint = "set the data set's `skeleton` in the configuration"
        raise InputError(f"{label_set.path}: {error} ({hint})") from None


def _get_category_name(label_set: LabelSet) -> str | None:
    """Return the name of the only category, or None if there are several or it has no name."""
    name, *other_names = label_set.category_ids
    if other_names or name in ("", DEFAULT_CATEGORY) or name.isdecimal():
        return None
    return name


def _filter_pairs(
    pairs: Sequence[Sequence[str]] | None, joint_names: Sequence[str]
) -> NamePairs | None:
    """Return the `pairs` of which both names are in `joint_names`."""
    if pairs is None:
        return None
    return tuple((first, second) for first, second in pairs if {first, second} <= set(joint_names))


def _create_base_skeleton(
    label_set: LabelSet, configured_edges: Sequence[tuple[str, str]] | None, category: str | None
) -> Skeleton:
    """Create a skeleton on the joints of `configured_edges`, or else on all of the labels'."""
    all_names = label_set.joint_names
    joint_names = all_names
    if configured_edges:
        configured_names = {name for edge in configured_edges for name in edge}
        if unknown_names := sorted(configured_names - set(all_names)):
            raise InputError(
                f"skeleton: unknown joint '{unknown_names[0]}'; the joints are {all_names}"
            )
        joint_names = [name for name in all_names if name in configured_names]
    elif builtin_skeleton := find_builtin_skeleton(all_names):
        return builtin_skeleton

    poses = [remove_placeholders(instance.joints) for instance in label_set.iterate_instances()]
    joint_indices = [all_names.index(name) for name in joint_names]
    tree = find_spanning_tree(
        joint_names,
        configured_edges or label_set.edges or (),
        np.reshape(poses, (-1, len(all_names), 2))[:, joint_indices],
    )
    return create_skeleton(joint_names, tree, category=category or DEFAULT_CATEGORY)


def _apply_overrides(skeleton: Skeleton, overrides: Mapping[str, Any]) -> Skeleton:
    """Apply every key of the `skeleton` setting except `edges`."""
    joint_names = list(skeleton.joint_names)
    sigmas = overrides.get("sigmas", {})
    if unknown_names := sorted(set(sigmas) - set(joint_names)):
        raise InputError(f"skeleton: sigmas names {unknown_names}; the joints are {joint_names}")

    mirror_pairs = tuple((a, b) for a, b in overrides.get("mirror", skeleton.mirror_pairs))
    partners: dict[str, str] = {}
    for name, partner in [*mirror_pairs, *((b, a) for a, b in mirror_pairs)]:
        if partners.setdefault(name, partner) != partner:
            raise InputError(f"skeleton: '{name}' is in several mirror pairs, expected only one")

    skeleton = replace(
        skeleton,
        mirror_pairs=mirror_pairs,
        is_symmetric=not find_unpaired_joints(joint_names, mirror_pairs),
        sigmas=tuple(map(sigmas.get, joint_names, skeleton.sigmas)),
        skin_stick=overrides.get("skin", skeleton.skin_stick),
        sides=overrides.get("sides", skeleton.sides),
    )
    return add_limbs(skeleton, overrides["limbs"]) if "limbs" in overrides else skeleton
