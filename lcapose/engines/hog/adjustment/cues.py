"""The cues of the local adjustment (Eqs. 4 to 10), for many alternative poses at once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.mixture.model import TEMPLATE_SIZE, Mixture
from lcapose.engines.hog.mixture.pyramid import PyramidLevel, create_window_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.runtime.jit import kernel, kernel_helper
from lcapose.structures.geometry import compute_bounding_box, compute_box_area, compute_norm

STEP_CAPTIONS = ("1: whole body", "2: upper limbs", "3: lower limbs")
PART_AREA = TEMPLATE_SIZE * TEMPLATE_SIZE  # the paper's A, in cells

_POSITIVE_RESPONSE_FACTOR = 1.15  # the base of f in Eq. 8
_ROTATED_WINDOW_MARGIN = 5  # cells around the limbs
_AREA_GRID_SIZE = 128  # cells; areas are counted on a square grid centered on the person
_HEAD_PART_COUNT = 2  # the tree's first parts, which a limb may overlap
_OUTWARD = np.array([-1, -1, 1, 1])  # grows a box by one unit on each side


@dataclass(frozen=True, eq=False)
class PoseOptions:
    """The alternative poses that one adjustment step chooses among.

    Attributes:
        parts: Shape (option_count, part_count, 2); x and y in pixels.
        responses: Shape (option_count, part_count); the template responses, the paper's H.
        scores: Shape (option_count,); the paper's S.
    """

    parts: np.ndarray
    responses: np.ndarray
    scores: np.ndarray


class LimbParts(NamedTuple):
    """The part indices of one limb. The examples are the paper's one-based numbers for an arm.

    Attributes:
        kind: "arm" or "leg".
        base: The part that the limb is attached to (3).
        upper: The parts of the upper stick, after `base` (4 and 5).
        lower: The parts of the lower stick, ending with the tip (6 and 7).
        movable: `upper` followed by `lower`.
        body: The parts that the limb should not overlap: all others except the head.
    """

    kind: str
    base: int
    upper: np.ndarray
    lower: np.ndarray
    movable: np.ndarray
    body: np.ndarray


class LimbAreas(NamedTuple):
    """The areas of Eqs. 4 and 5 in cells, each of shape (option_count,).

    Attributes:
        tip_outside_body: The area of the limb's last part that the body does not cover.
        limb_outside_body: The same for all of the limb's parts.
        limb: The area of all of the limb's parts.
    """

    tip_outside_body: np.ndarray
    limb_outside_body: np.ndarray
    limb: np.ndarray


@lru_cache(16)
def get_limb_parts(mixture: Mixture) -> list[LimbParts]:
    """Return the parts of each limb, in the order of `mixture.skeleton.limbs`."""
    skeleton = mixture.skeleton
    body_parts = np.arange(_HEAD_PART_COUNT, len(skeleton.part_parents))
    limbs = []
    for limb, (upper_stick, lower_stick) in zip(skeleton.limbs, skeleton.limb_sticks, strict=True):
        base, middle = skeleton.stick_end_parts[upper_stick].argmax(axis=1).tolist()
        tip = int(skeleton.stick_end_parts[lower_stick, 1].argmax())
        path = skeleton.get_path_to_root(tip)[::-1]
        upper = np.array(path[path.index(base) + 1 : path.index(middle) + 1])
        lower = np.array(path[path.index(middle) + 1 :])
        movable = np.concatenate([upper, lower])
        body = np.setdiff1d(body_parts, movable)
        limbs.append(LimbParts(limb.kind, base, upper, lower, movable, body))
    return limbs


def compute_pose_areas(options: PoseOptions, cell_size: float) -> np.ndarray:
    """Return the paper's A^c: the (option_count,) areas in cells of the box around all templates.

    `cell_size` is the side of a cell in pixels.
    """
    boxes = compute_bounding_box(options.parts / cell_size)
    return compute_box_area(boxes + _OUTWARD * TEMPLATE_SIZE / 2)


def compute_straightness(options: PoseOptions, limb: LimbParts) -> np.ndarray:
    """Return P of Eq. 6 before clipping, of shape (option_count,).

    With j the part at the elbow or knee, it is the cosine between the vector from part j - 1 to
    the tip and the vector from part j to part j + 1.
    """
    previous_part = limb.upper[-2] if len(limb.upper) > 1 else limb.base
    outer = options.parts[:, limb.lower[-1]] - options.parts[:, previous_part]
    inner = options.parts[:, limb.lower[0]] - options.parts[:, limb.upper[-1]]
    return (outer * inner).sum(axis=1) / np.maximum(compute_norm(outer) * compute_norm(inner), 1e-6)


class CueExtractor:
    """Computes the cues that depend on the image or on the rest of the body, for one person."""

    def __init__(
        self, mixture: Mixture, image: ImagePyramid, parts: np.ndarray, cell_size: float
    ) -> None:
        """Compute the template responses on the rotated image around the person.

        Args:
            mixture: The mixture of parts.
            image: The image that shows the person.
            parts: Shape (part_count, 2); the mixture's best pose in pixels.
            cell_size: The side of a cell at that pose's scale, in pixels.
        """
        self.mixture = mixture
        self.cell_size = cell_size
        self.limbs = get_limb_parts(mixture)
        self._grid_origin = parts.mean(axis=0, dtype=np.float64) - cell_size * _AREA_GRID_SIZE / 2
        if self.limbs:
            self._rotated_level, self._rotated_responses = self._compute_rotated_responses(
                image, parts
            )

    def _compute_rotated_responses(
        self, image: ImagePyramid, parts: np.ndarray
    ) -> tuple[PyramidLevel, np.ndarray]:
        """Evaluate the lower limbs' templates on the image rotated 90° counterclockwise.

        Returns:
            The rotated window, and the (part_count, map_size) responses of each part's best type.
        """
        cell_size = self.cell_size
        movable_parts = np.concatenate([limb.movable for limb in self.limbs])
        limb_box = compute_bounding_box(parts[movable_parts])
        left, top, right, bottom = limb_box + _OUTWARD * _ROTATED_WINDOW_MARGIN * cell_size
        level = create_window_level(
            self.mixture,
            image,
            to_image=np.array([[0, -cell_size, right], [cell_size, 0, top]]),
            width=round((bottom - top) / cell_size),
            height=round((right - left) / cell_size),
        )
        lower_parts = np.concatenate([limb.lower for limb in self.limbs])
        all_types = compute_responses(self.mixture, level, lower_parts)
        responses = np.zeros((len(parts), len(level.padding_mask)), np.float32)
        responses[lower_parts] = all_types[lower_parts].max(axis=1)
        return level, responses

    def compute_areas(self, options: PoseOptions, limb: LimbParts) -> LimbAreas:
        """Count the cells that `limb` covers in each of `options`, which share all other parts."""
        parts = np.ascontiguousarray(options.parts, np.float64)
        grids = np.zeros((2, _AREA_GRID_SIZE, _AREA_GRID_SIZE), np.int16)
        areas = np.empty((3, len(parts)), np.float32)
        _count_limb_cells(
            parts, self._grid_origin, self.cell_size, limb.movable, limb.body, grids, areas
        )
        return LimbAreas(*areas)

    def compute_response_cues(
        self, options: PoseOptions, limb: LimbParts
    ) -> tuple[np.ndarray, np.ndarray]:
        """Combine the lower limb's responses on the upright and on the rotated image.

        Returns:
            response_factors: f of Eq. 8, which grows with the number of positive responses.
            tip_matches: F of Eq. 9, from the tip's two responses. Both have shape (option_count,).
        """
        upright = options.responses[:, limb.lower]
        map_indices = self._rotated_level.find_nearest_indices(options.parts[:, limb.lower])
        rotated = self._rotated_responses[limb.lower, map_indices]
        positive_counts = (upright > 0).sum(axis=1) + (rotated > 0).sum(axis=1)
        upright_tip = upright[:, -1]
        rotated_tip = rotated[:, -1]
        tip_matches = upright_tip + rotated_tip + np.minimum(upright_tip, rotated_tip)
        return _POSITIVE_RESPONSE_FACTOR**positive_counts, tip_matches


@kernel_helper
def _locate_template(point: np.ndarray, origin: np.ndarray, cell_size: float) -> tuple[int, int]:
    """Return the left column and top row on the area grid of the template at `point`."""
    column = int((point[0] - origin[0]) / cell_size)
    row = int((point[1] - origin[1]) / cell_size)
    limit = _AREA_GRID_SIZE - TEMPLATE_SIZE
    return min(max(column, 0), limit), min(max(row, 0), limit)


@kernel
def _count_limb_cells(
    parts: np.ndarray,
    origin: np.ndarray,
    cell_size: float,
    limb_parts: np.ndarray,
    body_parts: np.ndarray,
    grids: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Write the three `LimbAreas` of (option_count, part_count, 2) `parts` into `areas`.

    `grids` is zeroed scratch space: grids[0] flags the cells under the body, and grids[1] holds
    the one-based number of the last option that counted each cell.
    """
    for part in body_parts:
        left, top = _locate_template(parts[0, part], origin, cell_size)
        grids[0, top : top + TEMPLATE_SIZE, left : left + TEMPLATE_SIZE] = 1
    for option in range(len(parts)):
        tip_outside_body = 0
        limb_outside_body = 0
        limb_area = 0
        for part in limb_parts:
            left, top = _locate_template(parts[option, part], origin, cell_size)
            for y in range(top, top + TEMPLATE_SIZE):
                body_row = grids[0, y, left:]
                visited_row = grids[1, y, left:]
                for x in range(TEMPLATE_SIZE):
                    is_outside_body = body_row[x] == 0
                    is_new = visited_row[x] != option + 1
                    visited_row[x] = option + 1
                    tip_outside_body += is_outside_body & (part == limb_parts[-1])
                    limb_outside_body += is_outside_body & is_new
                    limb_area += is_new
        areas[0, option] = tip_outside_body
        areas[1, option] = limb_outside_body
        areas[2, option] = limb_area
