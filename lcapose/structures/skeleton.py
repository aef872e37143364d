"""A skeleton: its joints, the tree of parts over them, and the sticks between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from lcapose.errors import InputError
from lcapose.structures.storage import stored

DEFAULT_CATEGORY = "subject"
PERSON_CATEGORY = "person"
DEFAULT_SIGMA = 0.079  # the OKS sigma of a joint for which none is published
MAX_PARTS_PER_BONE = 8

NamePairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Bone:
    """An edge of the tree, divided into `part_count` equal segments that each end in a part."""

    start: str = stored("start")
    end: str = stored("end")
    part_count: int = stored("parts", default=2)


@dataclass(frozen=True)
class Stick:
    """An oriented box from the point `start` to the point `end`.

    Attributes:
        group: The name under which metrics pool it with other sticks, such as `upper_arm`.
        parent: The name of the stick that it is attached to; None for the first stick.
        width: Relative to the width of an arm.
    """

    name: str = stored("name")
    start: str = stored("start")
    end: str = stored("end")
    group: str = stored("group")
    parent: str | None = stored("parent", default=None)
    width: float = stored("width", default=1.0)


@dataclass(frozen=True)
class Limb:
    """Two sticks, by name, that the local adjustment moves together.

    Attributes:
        mirror_limb: The name of the lower stick of the limb on the other side.
    """

    upper: str = stored("upper")
    lower: str = stored("lower")
    kind: Literal["arm", "leg"] = stored("kind", default="arm")
    mirror_limb: str | None = stored("twin", default=None)


class _PartTree(NamedTuple):
    joint_weights: np.ndarray  # (part_count, joint_count) each part as a weighted mean of joints
    parents: np.ndarray  # (part_count,)
    index_by_point: dict[str, int]  # the part at each end of a bone


@dataclass(frozen=True)
class Skeleton:
    """The joints of a subject and how they are connected.

    Attributes:
        joint_names: The order of the joints in every array.
        bones: A spanning tree of the joints, parents first.
        sticks: Parents first.
        limbs: The pairs of sticks for the local adjustment.
        derived_points: Additional points, each the mean of the named joints.
        mirror_pairs: The joints that a horizontal flip exchanges.
        skin_stick: The stick whose center shows bare skin.
        sides: Whether `left_*` is the subject's "own" left, or that of a subject "facing" the
            camera.
        pck_radius: The PCK tolerance, as a fraction of the longer side of the joints' box.
        sigmas: The OKS sigma of each joint, or empty.
        is_symmetric: Whether training may flip images horizontally.
        category: The name of the subjects' category in output files.
        label_edges: The edges exactly as the labels gave them, cycles included, for output files.
            None if the skeleton did not come from labels.
        label_symmetries: The same for the labels' symmetries.
    """

    joint_names: tuple[str, ...] = stored("joints")
    bones: tuple[Bone, ...] = stored("bones")
    sticks: tuple[Stick, ...] = stored("sticks")
    limbs: tuple[Limb, ...] = stored("limbs", default=())
    derived_points: dict[str, tuple[str, ...]] = stored("derived", default_factory=dict)
    mirror_pairs: NamePairs = stored("mirror", default=())
    skin_stick: str | None = stored("skin", default=None)
    sides: Literal["own", "facing"] = stored("sides", default="own")
    pck_radius: float = stored("pck_radius", default=0.1)
    sigmas: tuple[float, ...] = stored("sigmas", default=())
    is_symmetric: bool = stored("symmetric", default=True)
    category: str = stored("category", default=DEFAULT_CATEGORY, compare=False)
    label_edges: NamePairs | None = stored("label_edges", default=None, compare=False)
    label_symmetries: NamePairs | None = stored("label_symmetries", default=None, compare=False)

    def __post_init__(self) -> None:
        self._validate_joints()
        self._validate_bones()
        self._validate_sticks()

    def _validate_joints(self) -> None:
        joint_names = self.joint_names
        if len(set(joint_names)) < len(joint_names):
            duplicate = next(name for name in joint_names if joint_names.count(name) > 1)
            raise InputError(f"skeleton: the joint name '{duplicate}' is used twice")
        if not self.bones or not self.sticks:
            raise InputError("skeleton: it needs at least two connected joints")
        point_names = {*joint_names, *self.derived_points}
        edges: list[Bone | Stick] = [*self.bones, *self.sticks]
        for name in (name for edge in edges for name in (edge.start, edge.end)):
            _require_known("joint", name, sorted(point_names))
        for names in (
            *self.mirror_pairs,
            *self.derived_points.values(),
            *(self.label_edges or ()),
            *(self.label_symmetries or ()),
        ):
            for name in names:
                _require_known("joint", name, list(joint_names))
        if len(self.sigmas) not in (0, self.joint_count):
            raise InputError(
                f"skeleton: sigmas has {len(self.sigmas)} values, expected one sigma for each of "
                f"the {self.joint_count} joints"
            )

    def _validate_bones(self) -> None:
        root = self.bones[0].start
        connected = {root}
        for bone in self.bones:
            if bone.start not in connected:
                raise InputError(f"skeleton: '{bone.start}' is not connected to '{root}'")
            if bone.end in connected:
                raise InputError(f"skeleton: the bones form a loop at '{bone.end}'; remove one")
            if not 1 <= bone.part_count <= MAX_PARTS_PER_BONE:
                raise InputError(
                    f"skeleton: the bone to '{bone.end}' has {bone.part_count} parts, expected "
                    f"1 to {MAX_PARTS_PER_BONE}"
                )
            connected.add(bone.end)
        for name in self.joint_names:
            if name not in connected:
                raise InputError(f"skeleton: no bone reaches '{name}'; add one")

    def _validate_sticks(self) -> None:
        names = list(self.stick_names)
        for index, stick in enumerate(self.sticks):
            valid_parents: list[str | None] = [*names[:index]] or [None]
            if stick.parent not in valid_parents:
                raise InputError(
                    f"skeleton: stick '{stick.name}' has the parent {stick.parent!r}, expected one "
                    f"of {valid_parents}; parents come first"
                )
        lower_sticks = [limb.lower for limb in self.limbs]
        for limb in self.limbs:
            _require_known("stick", limb.upper, names)
            _require_known("stick", limb.lower, names)
            if limb.mirror_limb is not None:
                _require_known("mirror limb", limb.mirror_limb, lower_sticks)
        if self.skin_stick is not None:
            _require_known("skin stick", self.skin_stick, names)

    @property
    def joint_count(self) -> int:
        """The number of joints."""
        return len(self.joint_names)

    @cached_property
    def mirror_indices(self) -> np.ndarray:
        """Shape (joint_count,); the joint that each joint becomes in a flipped image."""
        counterparts = dict(self.mirror_pairs) | {right: left for left, right in self.mirror_pairs}
        names = self.joint_names
        return np.array([names.index(counterparts.get(name, name)) for name in names])

    def _get_joint_weights(self, point_name: str) -> np.ndarray:
        """Return the (joint_count,) weights that give a joint or a derived point."""
        sources = self.derived_points.get(point_name, (point_name,))
        return np.array([(name in sources) / len(sources) for name in self.joint_names])

    @cached_property
    def _part_tree(self) -> _PartTree:
        root = self.bones[0].start
        weights = [self._get_joint_weights(root)]
        parents = [-1]
        index_by_point = {root: 0}
        for bone in self.bones:
            start_weights = self._get_joint_weights(bone.start)
            end_weights = self._get_joint_weights(bone.end)
            parent = index_by_point[bone.start]
            for step in range(1, bone.part_count + 1):
                fraction = step / bone.part_count
                weights.append((1 - fraction) * start_weights + fraction * end_weights)
                parents.append(parent)
                parent = len(weights) - 1
            index_by_point[bone.end] = parent
        return _PartTree(np.array(weights), np.array(parents), index_by_point)

    @property
    def part_parents(self) -> np.ndarray:
        """Shape (part_count,); each part's parent. Parents come first, and the root's is -1."""
        return self._part_tree.parents

    @cached_property
    def joint_parts(self) -> np.ndarray:
        """Shape (joint_count,); the index of the part at each joint."""
        return np.array([self._part_tree.index_by_point[name] for name in self.joint_names])

    def compute_part_positions(self, joints: np.ndarray) -> np.ndarray:
        """Return (part_count, 2) positions from (joint_count, 2) `joints`.

        A part that depends on a NaN joint is NaN.
        """
        return _combine_joints(self._part_tree.joint_weights, joints)

    def get_path_to_root(self, part_index: int) -> list[int]:
        """Return `part_index`, its parent, and so on up to the root part."""
        path = []
        while part_index >= 0:
            path.append(part_index)
            part_index = int(self.part_parents[part_index])
        return path

    @cached_property
    def stick_names(self) -> tuple[str, ...]:
        """The name of each stick."""
        return tuple(stick.name for stick in self.sticks)

    @property
    def stick_and_group_names(self) -> list[str]:
        """The sorted names by which an attribute can refer to sticks."""
        return sorted({name for stick in self.sticks for name in (stick.name, stick.group)})

    @cached_property
    def stick_parents(self) -> np.ndarray:
        """Shape (stick_count,); the index of each stick's parent, and -1 for the first."""
        names = self.stick_names
        return np.array([names.index(s.parent) if s.parent else -1 for s in self.sticks])

    @cached_property
    def stick_end_weights(self) -> np.ndarray:
        """Shape (stick_count, 2, joint_count); each stick end as a weighted mean of joints."""
        return np.array(
            [
                [self._get_joint_weights(stick.start), self._get_joint_weights(stick.end)]
                for stick in self.sticks
            ]
        )

    def compute_stick_ends(self, joints: np.ndarray) -> np.ndarray:
        """Return (..., stick_count, 2, 2) stick ends from (..., joint_count, 2) `joints`.

        An end that depends on a NaN joint is NaN.
        """
        ends = _combine_joints(self.stick_end_weights.reshape(-1, self.joint_count), joints)
        return ends.reshape(*joints.shape[:-2], len(self.sticks), 2, 2)

    @cached_property
    def stick_end_parts(self) -> np.ndarray:
        """Shape (stick_count, 2, part_count); each stick end as a weighted mean of parts."""
        index_by_point = self._part_tree.index_by_point
        weights = np.zeros((len(self.sticks), 2, len(self.part_parents)), np.float32)
        for stick, stick_weights in zip(self.sticks, weights, strict=True):
            for point, end_weights in zip((stick.start, stick.end), stick_weights, strict=True):
                sources = (point,) if point in index_by_point else self.derived_points[point]
                end_weights[[index_by_point[name] for name in sources]] = 1 / len(sources)
        return weights

    @cached_property
    def stick_parts(self) -> np.ndarray:
        """Shape (stick_count, part_count); True for the parts on the tree path along each stick.

        A part on no such path, such as an ear, belongs to the last stick that has its parent.
        """
        membership = np.zeros((len(self.sticks), len(self.part_parents)), bool)
        for stick_mask, end_weights in zip(membership, self.stick_end_parts, strict=True):
            end_parts = np.flatnonzero(end_weights.any(axis=0))
            paths = [set(self.get_path_to_root(int(part))) for part in end_parts]
            common_ancestors = set.intersection(*paths)
            stick_mask[list(set.union(*paths) - common_ancestors)] = True
            stick_mask[max(common_ancestors)] = True
        for part in np.flatnonzero(~membership.any(axis=0)):
            if part == 0:
                membership[0, part] = True
            else:
                sticks_with_parent = np.flatnonzero(membership[:, self.part_parents[part]])
                membership[sticks_with_parent[-1], part] = True
        return membership

    @cached_property
    def limb_sticks(self) -> list[tuple[int, int]]:
        """The indices of each limb's upper and lower stick."""
        names = self.stick_names
        return [(names.index(limb.upper), names.index(limb.lower)) for limb in self.limbs]

    @cached_property
    def mirror_limb_indices(self) -> list[int | None]:
        """The index of each limb's mirror limb, or None if it has none."""
        lower_sticks = [limb.lower for limb in self.limbs]
        return [
            None if limb.mirror_limb is None else lower_sticks.index(limb.mirror_limb)
            for limb in self.limbs
        ]


def _require_known(description: str, name: str, valid_names: list[str]) -> None:
    """Raise InputError unless `name` is one of `valid_names`."""
    if name not in valid_names:
        raise InputError(f"skeleton: unknown {description} '{name}', expected one of {valid_names}")


def _combine_joints(weights: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return `weights @ joints`, in which a NaN joint affects only the rows that weight it."""
    is_missing = np.isnan(joints)
    return np.where(weights @ is_missing > 0, np.nan, weights @ np.where(is_missing, 0.0, joints))
