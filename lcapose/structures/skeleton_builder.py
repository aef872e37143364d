"""Build a skeleton from joint names and edges."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lcapose.errors import InputError
from lcapose.structures.builtin_skeletons import get_default_sigmas
from lcapose.structures.geometry import compute_extent, compute_norm
from lcapose.structures.joint_names import find_mirror_pairs
from lcapose.structures.skeleton import DEFAULT_CATEGORY, Bone, Limb, Skeleton, Stick

# Edge costs for the spanning tree. The distance between two joints costs about 1.
_UNLISTED_EDGE_COST = 1e2
_NEVER_COLABELED_COST = 1e4
_MIN_EDGE_COST = 1e-6  # SciPy takes a cost of 0 as the absence of an edge
_MAX_SAMPLED_POSES = 1000


def create_skeleton(
    joint_names: Sequence[str], edges: Sequence[Sequence[str]], **skeleton_fields: Any
) -> Skeleton:
    """Create a skeleton with a bone and a stick on each edge of a tree.

    A stick is named after the joint that it leads to.

    Args:
        joint_names: The joints, in the order of every array.
        edges: Pairs of joint names, in any order and direction. The first joint of the first edge
            is the root.
        **skeleton_fields: Further fields of `Skeleton`. `mirror_pairs` and `sigmas` default to
            what the joint names imply.

    Raises:
        InputError: If `edges` is not a spanning tree of `joint_names`.
    """
    if not edges:
        raise InputError(f"skeleton: the joints are {list(joint_names)}, expected at least two")
    bones = _orient_edges(edges)
    root = bones[0].start
    first_stick = bones[0].end
    sticks = [Stick(first_stick, root, first_stick, group=first_stick)]
    for bone in bones[1:]:
        parent = first_stick if bone.start == root else bone.start
        sticks.append(Stick(bone.end, bone.start, bone.end, group=bone.end, parent=parent))

    category = skeleton_fields.get("category", DEFAULT_CATEGORY)
    skeleton_fields.setdefault("mirror_pairs", find_mirror_pairs(joint_names))
    skeleton_fields.setdefault("sigmas", get_default_sigmas(joint_names, category))
    return Skeleton(tuple(joint_names), tuple(bones), tuple(sticks), **skeleton_fields)


def add_limbs(skeleton: Skeleton, limbs: Sequence[Sequence[str]]) -> Skeleton:
    """Return `skeleton` with its limbs replaced by `limbs`.

    Args:
        skeleton: Its `mirror_pairs` determine which limbs mirror each other.
        limbs: For each limb, three consecutive joints that lead away from the root.

    Raises:
        InputError: If a limb does not follow two sticks.
    """
    stick_by_ends = {(stick.start, stick.end): stick.name for stick in skeleton.sticks[1:]}
    for top, middle, end in limbs:
        if (top, middle) not in stick_by_ends or (middle, end) not in stick_by_ends:
            raise InputError(
                f"skeleton: the limb {top}, {middle}, {end} must follow two of the edges "
                f"{list(stick_by_ends)}, in their direction"
            )
    mirror_joints = dict(skeleton.mirror_pairs)
    mirror_joints |= {right: left for left, right in skeleton.mirror_pairs}
    lower_stick_by_end = {end: stick_by_ends[middle, end] for _, middle, end in limbs}
    kind_by_lower_stick = {limb.lower: limb.kind for limb in skeleton.limbs}
    new_limbs = tuple(
        Limb(
            upper=stick_by_ends[top, middle],
            lower=lower_stick_by_end[end],
            kind=kind_by_lower_stick.get(lower_stick_by_end[end], "arm"),
            mirror_limb=lower_stick_by_end.get(mirror_joints.get(end, "")),
        )
        for top, middle, end in limbs
    )
    return replace(skeleton, limbs=new_limbs)


def find_spanning_tree(
    joint_names: Sequence[str], edges: Sequence[tuple[str, str]], poses: np.ndarray
) -> list[tuple[str, str]]:
    """Return a spanning tree of `joint_names` that uses as many of `edges` as possible.

    Among the alternatives it prefers joints that are close together at a constant distance, as
    the two ends of a bone are.

    Args:
        joint_names: The nodes of the tree.
        edges: The preferred edges. They may contain cycles and need not connect every joint.
        poses: Shape (pose_count, joint_count, 2); NaN for missing joints.

    Returns:
        `edges` unchanged if they form a spanning tree. Otherwise the edges of the minimum spanning
        tree, the most central one first, because `create_skeleton` makes it the trunk.
    """
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

    is_listed = np.zeros((len(joint_names), len(joint_names)), bool)
    for start, end in edges:
        is_listed[joint_names.index(start), joint_names.index(end)] = True
    is_listed |= is_listed.T
    costs = _compute_distance_costs(poses) + _UNLISTED_EDGE_COST * ~is_listed + _MIN_EDGE_COST
    tree = minimum_spanning_tree(np.triu(costs, k=1))
    index_pairs = list(zip(*tree.nonzero(), strict=True))

    tree_edges = {frozenset((joint_names[start], joint_names[end])) for start, end in index_pairs}
    if len(edges) == len(tree_edges) and set(map(frozenset, edges)) == tree_edges:
        return list(edges)
    total_hop_counts = shortest_path(tree, directed=False, unweighted=True).sum(axis=1)
    index_pairs.sort(key=lambda pair: total_hop_counts[list(pair)].sum())
    return [(joint_names[start], joint_names[end]) for start, end in index_pairs]


def _orient_edges(edges: Sequence[Sequence[str]]) -> list[Bone]:
    """Return a bone for each edge, in breadth-first order from the first edge's first joint."""
    remaining_edges = [tuple(edge) for edge in edges]
    queue = [edges[0][0]]
    bones = []
    for start in queue:
        for edge in [edge for edge in remaining_edges if start in edge]:
            remaining_edges.remove(edge)
            end = edge[1] if edge[0] == start else edge[0]
            bones.append(Bone(start, end))
            if end not in queue:
                queue.append(end)
    # Disconnected edges are kept so that `Skeleton` reports them.
    return bones + [Bone(start, end) for start, end in remaining_edges]


def _compute_distance_costs(poses: np.ndarray) -> np.ndarray:
    """Return the (joint_count, joint_count) mean plus two standard deviations of each distance.

    Distances are relative to the extent of their pose.
    """
    poses = poses[compute_extent(poses) > 0][:_MAX_SAMPLED_POSES]
    distances = compute_norm(poses[:, :, None] - poses[:, None])
    relative_distances = np.ma.masked_invalid(distances / compute_extent(poses)[:, None, None])
    costs = relative_distances.mean(axis=0) + 2 * relative_distances.std(axis=0)
    return np.ma.filled(costs, _NEVER_COLABELED_COST)
