"""Max-sum message passing over the tree of parts, on one pyramid level's flat maps."""

import math

import numpy as np

from lcapose.engines.hog.mixture.model import INVALID_SCORE, Mixture, Tree
from lcapose.engines.hog.mixture.pyramid import LANE_COUNT
from lcapose.engines.hog.mixture.responses import allocate_aligned
from lcapose.runtime import simd
from lcapose.runtime.jit import kernel, kernel_helper

_NO_MESSAGES = np.empty((0, 0, 0), np.float32)


def run_upward_pass(
    mixture: Mixture, scores: np.ndarray, stride: int, keep_messages: bool = False
) -> np.ndarray:
    """Pass messages from the leaves to the root.

    Args:
        mixture: The model.
        scores: Shape (part_count, type_count, map_size); the template responses. They are replaced
            in place by the best score of each part's subtree.
        stride: The level's stride.
        keep_messages: Whether to return the messages, which `run_downward_pass` needs.

    Returns:
        What each part adds to its parent's score, by the parent's type and position, with the
        shape of `scores`; an empty array unless `keep_messages`.
    """
    messages = allocate_aligned(scores.shape) if keep_messages else _NO_MESSAGES
    _pass_upward(
        mixture.tree, scores, stride, messages, *_allocate_scratch(mixture, scores, stride)
    )
    return messages


def run_downward_pass(
    mixture: Mixture, scores: np.ndarray, stride: int, messages: np.ndarray
) -> np.ndarray:
    """Pass messages from the root to the leaves, after `run_upward_pass`.

    Args:
        mixture: The model.
        scores: Shape (part_count, type_count, map_size); the subtree scores.
        stride: The level's stride.
        messages: The upward pass's messages. They are replaced in place by contexts: the best
            score of everything but the part's subtree, by the parent's type and position.

    Returns:
        The max-marginals, with the shape of `scores`: the score of the best pose that has a given
        part of a given type at a given position.
    """
    marginals = allocate_aligned(scores.shape)
    scratch = _allocate_scratch(mixture, scores, stride)
    _pass_downward(mixture.tree, scores, stride, messages, marginals, *scratch)
    return marginals


def _allocate_scratch(
    mixture: Mixture, scores: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return one map with padding for any vertical offset, and one map for each spring."""
    map_size = scores.shape[2]
    margin = math.ceil(mixture.max_child_offset[1] * stride / LANE_COUNT) * LANE_COUNT
    padded_map = allocate_aligned((map_size + 2 * margin,))
    padded_map.fill(INVALID_SCORE)
    return padded_map, allocate_aligned((mixture.child_types.shape[1], map_size))


@kernel_helper
def _apply_max_filter(
    source: np.ndarray,
    offset: int,
    step: int,
    tap_scores: np.ndarray,
    tap_count: int,
    output: np.ndarray,
) -> None:
    """Write output[i] = max over k of source[i + offset + k * step] + tap_scores[k].

    The first and last LANE_COUNT entries of `output`, which are padding, are not written.
    """
    for i in range(LANE_COUNT, len(output) - LANE_COUNT, LANE_COUNT):
        best = simd.splat(INVALID_SCORE, LANE_COUNT)
        for k in range(tap_count):
            values = simd.load(source, offset + i + k * step, LANE_COUNT)
            best = simd.maximum(best, simd.add(values, tap_scores[k]))
        simd.store(output, i, best)


@kernel_helper
def _apply_distance_transform(
    source: np.ndarray,
    x: int,
    y: int,
    spring_scores: np.ndarray,
    max_displacement: int,
    stride: int,
    padded_map: np.ndarray,
    output: np.ndarray,
) -> None:
    """Write the bounded distance transform around the offset (x, y). `output` may be `source`."""
    margin = (len(padded_map) - len(output)) // 2
    tap_count = 2 * max_displacement + 1
    row_maxima = padded_map[margin : margin + len(output)]
    _apply_max_filter(source, x - max_displacement, 1, spring_scores[0], tap_count, row_maxima)
    offset = margin + (y - max_displacement) * stride
    _apply_max_filter(padded_map, offset, stride, spring_scores[1], tap_count, output)


@kernel_helper
def _maximize_over_maps(maps: np.ndarray, biases: np.ndarray, start: int) -> object:
    """Return the vector of max over k of maps[k] + biases[k], from the index `start` on."""
    best = simd.splat(INVALID_SCORE, LANE_COUNT)
    for k in range(len(biases)):
        if biases[k] > INVALID_SCORE:
            best = simd.maximum(best, simd.add(simd.load(maps, (k, start), LANE_COUNT), biases[k]))
    return best


@kernel
def _pass_upward(
    tree: Tree,
    scores: np.ndarray,
    stride: int,
    messages: np.ndarray,
    padded_map: np.ndarray,
    spring_maps: np.ndarray,
) -> None:
    """Implement `run_upward_pass`; an empty `messages` is not written."""
    part_count, type_count, map_size = scores.shape
    for part in range(part_count - 1, 0, -1):
        for spring in range(len(spring_maps)):
            _apply_distance_transform(
                scores[part, tree.child_types[part, spring]],
                tree.anchors[part, spring, 0],
                tree.anchors[part, spring, 1],
                tree.spring_scores[part, spring, 0],
                tree.max_displacement,
                stride,
                padded_map,
                spring_maps[spring],
            )
        for i in range(LANE_COUNT, map_size - LANE_COUNT, LANE_COUNT):
            for parent_type in range(type_count):
                message = _maximize_over_maps(spring_maps, tree.bias[part, :, parent_type], i)
                index = (tree.parents[part], parent_type, i)
                simd.store(scores, index, simd.add(simd.load(scores, index, LANE_COUNT), message))
                if len(messages):
                    simd.store(messages, (part, parent_type, i), message)


@kernel
def _pass_downward(
    tree: Tree,
    scores: np.ndarray,
    stride: int,
    messages: np.ndarray,
    marginals: np.ndarray,
    padded_map: np.ndarray,
    spring_maps: np.ndarray,
) -> None:
    """Implement `run_downward_pass`."""
    part_count, type_count, map_size = scores.shape
    invalid = simd.splat(INVALID_SCORE, LANE_COUNT)
    spring_map = spring_maps[0]
    for i in range(0, map_size, LANE_COUNT):
        simd.store(spring_map, i, invalid)
        for part_type in range(type_count):
            root_scores = simd.load(scores, (0, part_type, i), LANE_COUNT)
            simd.store(marginals, (0, part_type, i), root_scores)
    for part in range(1, part_count):
        parent = tree.parents[part]
        for part_type in range(type_count):
            for i in range(0, map_size, LANE_COUNT):
                index = (part, part_type, i)
                context = invalid
                if 0 < i < map_size - LANE_COUNT:
                    parent_marginals = simd.load(marginals, (parent, part_type, i), LANE_COUNT)
                    context = simd.subtract(
                        parent_marginals, simd.load(messages, index, LANE_COUNT)
                    )
                simd.store(messages, index, context)
                simd.store(marginals, index, simd.add(invalid, invalid))
        for spring in range(len(spring_maps)):
            contexts = messages[part]
            biases = tree.bias[part, spring]
            for i in range(LANE_COUNT, map_size - LANE_COUNT, LANE_COUNT):
                simd.store(spring_map, i, _maximize_over_maps(contexts, biases, i))
            _apply_distance_transform(
                spring_map,
                -tree.anchors[part, spring, 0],
                -tree.anchors[part, spring, 1],
                tree.spring_scores[part, spring, 1],
                tree.max_displacement,
                stride,
                padded_map,
                spring_map,
            )
            for i in range(LANE_COUNT, map_size - LANE_COUNT, LANE_COUNT):
                index = (part, tree.child_types[part, spring], i)
                subtree_scores = simd.load(scores, index, LANE_COUNT)
                total = simd.add(simd.load(spring_map, i, LANE_COUNT), subtree_scores)
                best = simd.maximum(simd.load(marginals, index, LANE_COUNT), total)
                simd.store(marginals, index, best)
