"""Person detection: a fast search, and a second search if its result is uncertain."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.compact import architecture
from lcapose.engines.network.compact.architecture import MAX_STRIDE, PADDING_VALUE
from lcapose.engines.network.compact.networks import PoseNetworks
from lcapose.engines.network.compact.onnx_graph import InferenceNetwork
from lcapose.engines.network.suppression import ScoredBox
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import (
    compute_box_area,
    compute_intersection_area,
    compute_iou,
    create_rotation_matrix,
)

_BASE_SHORT_SIDE = 256  # pixels of the detector's input
_MAX_FIRST_HEIGHT = 288  # pixels; the first search reduces a portrait image further
_MAX_FIRST_REDUCTION = 1.6
_MAX_LONG_SIDE = 16384  # pixels at the base scale; a longer strip is reduced further
_MAX_TILE_SIDE = 640
_TILE_OVERLAP = 160
_MIN_BOX_SIDE = 25  # pixels of the smallest person that a search detects
_MIN_FINE_BOX_SIDE = 38  # pixels of the smallest requested person, at the finer scale
_MAX_FINE_BOX_SIDE = 112  # pixels of a finer scale; larger people belong to a coarser one
_CONFIDENT_SCORE = 0.6  # such a box needs no second search
_UNCERTAIN_SCORE = 0.28  # a lower box does not start the second search
_MAX_COVERED_FRACTION = 0.7  # of a box that lies inside a known person and so is part of them
_MIN_SCORE = 0.03
_SECOND_ZOOM = 1.375  # the second search's resolution, relative to the first's
_MIN_ROTATED_SCORE = 0.07  # a large box with a low score may be a person who is not upright
_MIN_ROTATED_SCORE_IN_GROUP = 0.2  # beside a confident person, most low boxes are parts of them
_MAX_ROTATED_SCORE = 0.45
_MIN_ROTATED_BOX_SIDE = 64  # pixels at the base scale
_ROTATED_CROP_SIDE = 128
_ROTATED_BOX_SIDE = 92  # in that crop
_ROTATED_SCORE_FACTOR = 0.85  # offsets the bias of a maximum over rotations
_MATCH_IOU = 0.55
_CONFIDENT_NMS_IOU = 0.6
_UNCERTAIN_NMS_IOU = 0.7  # an uncertain box often lies between two overlapping people
_MAX_CANDIDATE_COUNT = 2000  # cells of a tile


class _Tile(NamedTuple):
    """A rectangle of the image that the detector sees at once.

    Attributes:
        origin: Shape (2,); its top left corner in image pixels.
        size: Shape (2,); its width and height in input pixels.
        scale: Image pixels for each input pixel.
        zone: Shape (4,); it reports the boxes whose centers lie in this part of the image.
        max_box_side: It reports no larger boxes, in input pixels.
    """

    origin: np.ndarray
    size: np.ndarray
    scale: float
    zone: np.ndarray
    max_box_side: float


class PersonDetector:
    """Proposes boxes of people.

    Args:
        networks: The detector's weights.
        min_size_fraction: The smallest person, as a fraction of the image's shorter side. If the
            first search is too coarse for it, the image is also searched at a higher resolution.
        exhaustive: Always run the second search.
    """

    def __init__(
        self, networks: PoseNetworks, *, min_size_fraction: float | None, exhaustive: bool
    ) -> None:
        self._network = InferenceNetwork(networks.detector, architecture.run_detector)
        self._min_size_fraction = min_size_fraction or math.inf
        self._exhaustive = exhaustive

    def propose_boxes(
        self,
        image: ImagePyramid,
        *,
        min_score: float,
        threads: int = 1,
        known_boxes: Sequence[np.ndarray] = (),
    ) -> list[ScoredBox]:
        """Return the boxes that reach `min_score`, best first, after non-maximum suppression.

        Args:
            image: The image to search.
            min_score: From 0 to 1.
            threads: The number of threads to use.
            known_boxes: People who are tracked already. Uncertainty about them costs no time.
        """
        search = partial(
            _search_scale,
            image,
            self._network,
            min_score=min(min_score, _MIN_SCORE),
            threads=threads,
        )
        scale = max(
            min(image.width, image.height) / _BASE_SHORT_SIDE,
            max(image.width, image.height) / _MAX_LONG_SIDE,
        )
        # The detector's boxes omit the feet of a person who is taller than its training images.
        first_scale = min(
            max(image.height / _MAX_FIRST_HEIGHT, scale), _MAX_FIRST_REDUCTION * scale
        )
        proposals = search(first_scale)
        if self._exhaustive or _has_uncertain_box(proposals, known_boxes):
            proposals = _average_scores(proposals, search(scale / _SECOND_ZOOM))
        min_side = self._min_size_fraction * _BASE_SHORT_SIDE * scale
        if min_side < _MIN_BOX_SIDE * first_scale:
            fine_scale = min_side / _MIN_FINE_BOX_SIDE
            small_boxes = search(fine_scale, max_box_side=_MAX_FINE_BOX_SIDE)
            proposals = _merge_boxes(proposals + small_boxes)
        proposals = self._rescore_rotated(image, proposals, known_boxes, scale, threads)
        return _merge_boxes([proposal for proposal in proposals if proposal.score >= min_score])

    def _rescore_rotated(
        self,
        image: ImagePyramid,
        proposals: list[ScoredBox],
        known_boxes: Sequence[np.ndarray],
        scale: float,
        threads: int,
    ) -> list[ScoredBox]:
        """Replace each large, low-scoring proposal by its best detection over four rotations."""
        certain_boxes = _list_certain_boxes(proposals, known_boxes)
        min_score = _MIN_ROTATED_SCORE_IN_GROUP if certain_boxes else _MIN_ROTATED_SCORE

        def rescore_proposal(proposal: ScoredBox) -> ScoredBox:
            box, score = proposal
            is_large = (box[2:] - box[:2]).max() > _MIN_ROTATED_BOX_SIDE * scale
            is_low = min_score <= score < _MAX_ROTATED_SCORE
            if not (is_large and is_low) or is_covered(box, certain_boxes):
                return proposal
            rotated = (self._detect_in_crop(image, box, angle) for angle in (90, 180, 270))
            return max(proposal, *rotated, key=lambda candidate: candidate.score)

        return parallel_map(rescore_proposal, proposals, threads)

    def _detect_in_crop(self, image: ImagePyramid, box: np.ndarray, angle: float) -> ScoredBox:
        """Detect the person in `box` again, in a crop that is rotated by `angle` degrees.

        The detector gives people who are lying or upside down low scores.
        """
        scale = (box[2:] - box[:2]).max() / _ROTATED_BOX_SIDE
        axes = scale * create_rotation_matrix(angle)
        origin = (box[:2] + box[2:]) / 2 - axes @ np.full(2, _ROTATED_CROP_SIDE / 2)
        pixels = image.warp_affine(
            np.column_stack([axes, origin]), _ROTATED_CROP_SIDE, _ROTATED_CROP_SIDE, PADDING_VALUE
        )
        scores, crop_boxes = _decode_output(self._network.run(pixels))
        corners = np.sort(crop_boxes.reshape(-1, 2, 2) @ axes.T + origin, axis=1)
        boxes = corners.clip(0, (image.width, image.height)).reshape(-1, 4)
        scores = scores * (compute_iou(box, boxes) > _MATCH_IOU)
        return ScoredBox(boxes[scores.argmax()], _ROTATED_SCORE_FACTOR * float(scores.max()))


def _search_scale(
    image: ImagePyramid,
    detector: InferenceNetwork,
    scale: float,
    *,
    min_score: float,
    threads: int,
    max_box_side: float = math.inf,
) -> list[ScoredBox]:
    """Run `detector` at `scale` image pixels for each input pixel, and return distinct boxes."""
    tiles = list(_create_tiles(image.width, image.height, scale, max_box_side))

    def search_tile(tile: _Tile) -> list[ScoredBox]:
        to_image = np.column_stack([tile.scale * np.eye(2), tile.origin])
        width, height = tile.size.tolist()
        pixels = image.warp_affine(to_image, width, height, border_value=PADDING_VALUE)
        output = detector.run(pixels, threads if len(tiles) == 1 else 1)
        return _decode_tile(output, tile, image, min_score)

    boxes_by_tile = parallel_map(search_tile, tiles, threads)
    if len(tiles) == 1:
        return boxes_by_tile[0]
    return _merge_boxes([box for boxes in boxes_by_tile for box in boxes])


def _merge_boxes(proposals: list[ScoredBox]) -> list[ScoredBox]:
    """Apply `_suppress_boxes` to the results of several searches."""
    boxes = np.array([box for box, _ in proposals])
    return _suppress_boxes(boxes, np.array([score for _, score in proposals]))


def _average_scores(first: list[ScoredBox], second: list[ScoredBox]) -> list[ScoredBox]:
    """Merge two searches. A box gets the root mean square of its scores in both."""

    def get_score(box: np.ndarray, proposals: list[ScoredBox]) -> float:
        boxes = np.array([proposal.box for proposal in proposals]).reshape(-1, 4)
        scores = np.array([proposal.score for proposal in proposals])
        return float(scores.max(where=compute_iou(box, boxes) > _MATCH_IOU, initial=0))

    merged = [
        ScoredBox(box, math.hypot(get_score(box, first), get_score(box, second)) / math.sqrt(2))
        for box, _ in _merge_boxes(first + second)
    ]
    return sorted(merged, key=lambda proposal: -proposal.score)


def _create_tiles(width: int, height: int, scale: float, max_box_side: float) -> Iterator[_Tile]:
    """Cover an image with overlapping tiles, at `scale` image pixels for each input pixel."""

    def divide_axis(length: int) -> list[tuple[float, int, float, float]]:
        """Return each tile's start, its input size, and the start and end of its zone."""
        input_length = length / scale
        count = max(math.ceil((input_length - _TILE_OVERLAP) / (_MAX_TILE_SIDE - _TILE_OVERLAP)), 1)
        covered = (input_length + (count - 1) * _TILE_OVERLAP) / count
        size = MAX_STRIDE * max(math.ceil((covered - 0.5) / MAX_STRIDE), 1)
        starts = np.linspace(0, max(length - size * scale, 0), count)
        borders = [-math.inf, *(starts[:-1] + starts[1:] + size * scale) / 2, math.inf]
        return [(start, size, borders[i], borders[i + 1]) for i, start in enumerate(starts)]

    for top, tile_height, zone_top, zone_bottom in divide_axis(height):
        for left, tile_width, zone_left, zone_right in divide_axis(width):
            zone = np.array([zone_left, zone_top, zone_right, zone_bottom])
            size = np.array([tile_width, tile_height])
            yield _Tile(np.array([left, top]), size, scale, zone, max_box_side)


def _decode_output(output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (cell_count,) probabilities and (cell_count, 4) boxes in a detector's `output`."""
    (logits,), (boxes,) = architecture.decode_boxes(output)
    return 1 / (1 + np.exp(-logits.clip(-50, 50))), boxes


def _decode_tile(
    output: np.ndarray, tile: _Tile, image: ImagePyramid, min_score: float
) -> list[ScoredBox]:
    """Convert a detector's `output` to the tile's distinct boxes, in image pixels, best first."""
    scores, boxes = _decode_output(output)
    indices = np.flatnonzero(scores >= min_score)
    indices = indices[np.argsort(-scores[indices], kind="stable")[:_MAX_CANDIDATE_COUNT]]
    corners = boxes[indices].reshape(-1, 2, 2) * tile.scale + tile.origin
    corners = corners.clip(0, (image.width, image.height))
    centers = corners.mean(axis=1)
    sides = (corners[:, 1] - corners[:, 0]) / tile.scale
    # The zones overlap by a cell, so that a person on their border is not lost by both tiles.
    margin = architecture.DETECTION_STRIDE * tile.scale
    is_kept = ((centers > tile.zone[:2] - margin) & (centers < tile.zone[2:] + margin)).all(axis=1)
    is_kept &= (sides.min(axis=1) > 1) & (sides.max(axis=1) < tile.max_box_side)
    return _suppress_boxes(corners[is_kept].reshape(-1, 4), scores[indices][is_kept])


def _suppress_boxes(boxes: np.ndarray, scores: np.ndarray) -> list[ScoredBox]:
    """Apply non-maximum suppression. Each result is the weighted mean of the boxes it replaces."""
    selected = []
    remaining = np.argsort(-scores, kind="stable")
    while len(remaining):
        is_confident = scores[remaining[0]] >= _CONFIDENT_SCORE
        max_iou = _CONFIDENT_NMS_IOU if is_confident else _UNCERTAIN_NMS_IOU
        is_same = compute_iou(boxes[remaining[0]], boxes[remaining]) > max_iou
        is_same[0] = True
        weights = scores[remaining[is_same]] ** 2 + 1e-12
        box = weights @ boxes[remaining[is_same]] / weights.sum()
        selected.append(ScoredBox(box, float(scores[remaining[0]])))
        remaining = remaining[~is_same]
    return selected


def is_covered(box: np.ndarray, other_boxes: Sequence[np.ndarray]) -> bool:
    """Return whether `box` is similar to one of `other_boxes`, or is a large part of it."""
    if not other_boxes:
        return False
    others = np.array(other_boxes)
    is_inside = compute_intersection_area(box, others) > _MAX_COVERED_FRACTION * compute_box_area(
        box
    )
    return bool((is_inside & (compute_iou(box, others) > 0.4)).any())


def _list_certain_boxes(
    proposals: list[ScoredBox], known_boxes: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return `known_boxes` and the boxes of the confident `proposals`."""
    return [*known_boxes, *(box for box, score in proposals if score >= _CONFIDENT_SCORE)]


def _has_uncertain_box(proposals: list[ScoredBox], known_boxes: Sequence[np.ndarray]) -> bool:
    """Return whether a proposal is neither confident, nor very low, nor a known person."""
    certain_boxes = _list_certain_boxes(proposals, known_boxes)
    return any(
        _UNCERTAIN_SCORE <= score < _CONFIDENT_SCORE and not is_covered(box, certain_boxes)
        for box, score in proposals
    )
