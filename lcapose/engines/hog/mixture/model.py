"""The weights of a mixture of parts, and the forms in which kernels read them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from lcapose.engines.hog.features.cells import (
    CHANNEL_RANGES,
    COLOR_CHANNEL_COUNT,
    HOG_CHANNEL_COUNT,
    MAX_BYTE,
    OUTSIDE_CHANNEL,
)
from lcapose.engines.hog.mixture.templates import Templates, quantize_filters
from lcapose.engines.validation import validate_array
from lcapose.errors import InputError
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

TEMPLATE_SIZE = 5  # a template's side in cells
INVALID_SCORE = np.float32(-1e4)  # stands for -inf, but is finite so that it can be subtracted
MAX_TAP_COUNT = 16  # the displacements per axis that one SIMD vector holds
MAX_ANCHOR = 32  # in cells


class Tree(NamedTuple):
    """The pairwise terms of a `Mixture`, as contiguous arrays for kernels.

    Attributes:
        parents: Shape (part_count,).
        child_types: Shape (part_count, spring_count).
        anchors: Shape (part_count, spring_count, 2).
        bias: Shape (part_count, spring_count, type_count), by the parent's type.
        spring_scores: Shape (part_count, spring_count, 2, 2, MAX_TAP_COUNT); the negated cost of
            each displacement from -max_displacement on. The third axis is the direction (the
            child seen from the parent, or the reverse), and the fourth is x or y.
        max_displacement: In cells.
    """

    parents: np.ndarray
    child_types: np.ndarray
    anchors: np.ndarray
    bias: np.ndarray
    spring_scores: np.ndarray
    max_displacement: int


@dataclass(frozen=True, eq=False)
class Mixture:
    """A tree of parts, each with several types. Distances are in cells.

    A part is attached to its parent by one of its springs. The spring determines the part's type,
    and has a bias for each type of the parent. That covers one spring per type (Yang and Ramanan's
    release 1.3) and one per pair of types (release 1.4).

    Attributes:
        skeleton: Defines the tree of parts.
        cell_size: A cell's side in pixels of a pyramid level.
        filters: Shape (part_count, type_count, 5, 5, channel_count).
        root_bias: Added to every pose's score.
        child_types: Shape (part_count, spring_count); the type that each spring selects.
        anchors: Shape (part_count, spring_count, 2); the part's rest position from its parent.
        springs: Shape (part_count, spring_count, 4); the costs of dx², dx, dy² and dy, the
            displacement from the anchor.
        bias: Shape (part_count, spring_count, type_count); INVALID_SCORE for a forbidden pair.
        max_displacement: How far a part may lie from its anchor, in x and in y.
        subject_size: The longer side of a typical subject's bounding box.
        overhang: The number of extra rows below the image in which parts may lie.
        feature_moments: Shape (channel_count, channel_count); the second moments of the training
            cells, for `low_rank`. None for imported weights.
    """

    skeleton: Skeleton = stored("skeleton")
    cell_size: int = stored("cell")
    filters: np.ndarray = stored("filters")
    root_bias: float = stored("root_bias")
    child_types: np.ndarray = stored("child_types")
    anchors: np.ndarray = stored("anchors")
    springs: np.ndarray = stored("springs")
    bias: np.ndarray = stored("bias")
    max_displacement: int = stored("reach")
    subject_size: float = stored("height")
    overhang: int = stored("overhang", default=0)
    feature_moments: np.ndarray | None = stored("moments", default=None)

    def __post_init__(self) -> None:
        # The kernels check no bounds, so a damaged model must not reach them.
        self._validate_arrays()
        self._validate_ranges()

    def _validate_arrays(self) -> None:
        for name, dimension_count in (("filters", 5), ("child_types", 2)):
            shape = getattr(self, name).shape
            if len(shape) != dimension_count or 0 in shape:
                _raise_invalid(f"{name}.shape", shape, f"{dimension_count} positive dimensions")
        channel_counts = HOG_CHANNEL_COUNT, HOG_CHANNEL_COUNT + COLOR_CHANNEL_COUNT
        if self.channel_count not in channel_counts:
            _raise_invalid("filters.shape[-1]", self.channel_count, f"one of {channel_counts}")
        part_count = len(self.skeleton.part_parents)
        type_count = self.filters.shape[1]
        spring_count = self.child_types.shape[1]
        expected_shapes = {
            "filters": (part_count, type_count, TEMPLATE_SIZE, TEMPLATE_SIZE, self.channel_count),
            "child_types": (part_count, spring_count),
            "anchors": (part_count, spring_count, 2),
            "springs": (part_count, spring_count, 4),
            "bias": (part_count, spring_count, type_count),
            "feature_moments": (self.channel_count, self.channel_count),
        }
        for name, shape in expected_shapes.items():
            if getattr(self, name) is not None:
                validate_array(f"mixture.{name}", getattr(self, name), shape=shape)

    def _validate_ranges(self) -> None:
        for name in ("child_types", "anchors"):
            dtype = getattr(self, name).dtype
            if dtype.kind != "i":
                _raise_invalid(f"{name}.dtype", dtype, "a signed integer type")
        if not np.isfinite(self.root_bias):
            _raise_invalid("root_bias", self.root_bias, "a finite value")
        ranges = {
            "child_types": (0, self.filters.shape[1] - 1),
            "anchors": (-MAX_ANCHOR, MAX_ANCHOR),
            "max_displacement": (1, MAX_TAP_COUNT // 2 - 1),
            "cell_size": (2, 16),
            "subject_size": (2, 200),
            "overhang": (0, 200),
        }
        if self.feature_moments is not None:
            ranges["feature_moments"] = (-(MAX_BYTE**2), MAX_BYTE**2)
        for name, (low, high) in ranges.items():
            values = getattr(self, name)
            for value in (np.min(values), np.max(values)):
                if not low <= value <= high:
                    _raise_invalid(name, value, f"{low} to {high}")

    @property
    def channel_count(self) -> int:
        """The number of feature channels: 32, or 36 with the color channels."""
        return self.filters.shape[-1]

    @cached_property
    def max_child_offset(self) -> tuple[int, int]:
        """The largest distance of any part from its parent in cells, in x and in y."""
        x, y = np.abs(self.anchors).max((0, 1)) + self.max_displacement
        return int(x), int(y)

    @property
    def byte_filters(self) -> np.ndarray:
        """`filters`, scaled to apply to the cells' bytes."""
        return self.filters * CHANNEL_RANGES[: self.channel_count] / MAX_BYTE

    @cached_property
    def templates(self) -> Templates:
        """The quantized filters."""
        return quantize_filters(self.byte_filters, self.root_bias, OUTSIDE_CHANNEL)

    @cached_property
    def tree(self) -> Tree:
        """The pairwise terms, for kernels."""
        displacements = np.arange(-self.max_displacement, self.max_displacement + 1)
        shape = self.springs.shape[:2]
        costs = self.springs.reshape(*shape, 2, 2) @ [displacements**2, displacements]
        spring_scores = np.full((*shape, 2, 2, MAX_TAP_COUNT), INVALID_SCORE)
        spring_scores[..., : len(displacements)] = -np.stack([costs, costs[..., ::-1]], 2)
        return Tree(
            parents=self.skeleton.part_parents,
            child_types=np.ascontiguousarray(self.child_types, np.int64),
            anchors=np.ascontiguousarray(self.anchors, np.int64),
            bias=np.ascontiguousarray(self.bias, np.float32),
            spring_scores=spring_scores,
            max_displacement=self.max_displacement,
        )


def _raise_invalid(name: str, value: object, expected: object) -> NoReturn:
    raise InputError(f"mixture.{name} is {value}, expected {expected}")
