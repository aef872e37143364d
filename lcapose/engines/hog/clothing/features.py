"""The clothing model's input for one person: the geometry and descriptors of each candidate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lcapose.engines.hog.features.crop import OrientedBoxes, PersonCrop
from lcapose.engines.hog.features.descriptors import DESCRIPTORS
from lcapose.engines.hog.mixture.candidates import Candidates
from lcapose.runtime.jit import kernel
from lcapose.runtime.parallel import parallel_map
from lcapose.structures.geometry import compute_norm
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored

SCALAR_FEATURE_COUNT = 9
PAPER_LINK_FEATURE_COUNT = 4  # the deformation of Eq. 9
RICH_LINK_FEATURE_COUNT = 11

# The fields of `Candidates` whose second axis is the candidate.
_PER_CANDIDATE_FIELDS = ("parts", "ends", "responses", "marginals", "level_offsets")
# The rows of the geometry array that `_fill_link_features` reads. X is followed by y.
_CENTER = 0
_START = 2
_DIRECTION = 4
_CHILD_JOINT = 6
_LEVEL = 8


@dataclass(frozen=True, eq=False)
class CandidateFeatures:
    """One person's stick candidates and their appearance.

    Attributes:
        candidates: The geometry and the mixture's scores.
        descriptors: By descriptor name, a uint8 array of shape
            (stick_count, candidate_count, descriptor_size).
    """

    candidates: Candidates = stored("candidates")
    descriptors: dict[str, np.ndarray] = stored("descriptors")


def find_padding(ends: np.ndarray) -> np.ndarray:
    """Find the copies of each stick's first candidate that pad its list to the full length.

    Args:
        ends: Shape (stick_count, candidate_count, 2, 2); the candidates' endpoints.

    Returns:
        A mask of shape (stick_count, candidate_count).
    """
    padding_mask = (ends == ends[:, :1]).reshape(*ends.shape[:2], 4).all(axis=2)
    padding_mask[:, 0] = False
    return padding_mask


def compute_descriptors(
    crop: PersonCrop,
    ends: np.ndarray,
    sticks_by_descriptor: Mapping[str, Sequence[int]],
    padding_mask: np.ndarray,
    threads: int = 1,
) -> dict[str, np.ndarray]:
    """Compute appearance descriptors of stick candidates.

    Args:
        crop: The image region around the person.
        ends: Shape (stick_count, candidate_count, 2, 2); the candidates' endpoints in pixels.
        sticks_by_descriptor: The indices of the sticks to describe, by descriptor name.
        padding_mask: The result of `find_padding`. Padding reuses the first candidate's values.
        threads: The number of descriptors to compute concurrently.

    Returns:
        By descriptor name, a uint8 array of shape (stick_count, candidate_count, descriptor_size)
        that is 0 for the sticks that were not requested.
    """

    def compute_descriptor(name: str) -> np.ndarray:
        descriptor = DESCRIPTORS[name]
        stick_indices = sorted(sticks_by_descriptor[name])
        boxes = crop.get_stick_boxes(ends, stick_indices)
        is_distinct = ~padding_mask[stick_indices]
        selection = is_distinct.ravel()
        distinct_values = descriptor.compute(
            crop, OrientedBoxes(boxes.ends[selection], boxes.widths[selection])
        )
        row_indices = is_distinct.cumsum().reshape(is_distinct.shape) - 1
        values = distinct_values[np.where(is_distinct, row_indices, row_indices[:, :1])]
        if len(stick_indices) == len(ends):
            return values
        all_values = np.zeros((*ends.shape[:2], descriptor.size), np.uint8)
        all_values[stick_indices] = values
        return all_values

    # In the order of DESCRIPTORS, so that the slowest one, HOG, starts first.
    names = [name for name in DESCRIPTORS if name in sticks_by_descriptor]
    return dict(zip(names, parallel_map(compute_descriptor, names, threads), strict=True))


def append_pose_candidate(
    skeleton: Skeleton, candidates: Candidates, parts: np.ndarray
) -> Candidates:
    """Return `candidates` with one more candidate at the end of each stick's list.

    Args:
        skeleton: The mixture's skeleton.
        candidates: The candidates to extend.
        parts: Shape (part_count, 2); the pose that positions the new candidates, in pixels.
            NaN parts, and all scores, are copied from each stick's best candidate.
    """
    source_indices = [*range(candidates.marginals.shape[1]), 0]
    arrays = {
        name: getattr(candidates, name).take(source_indices, axis=1)
        for name in _PER_CANDIDATE_FIELDS
    }
    new_parts = arrays["parts"][:, -1]
    is_labeled = skeleton.stick_parts & ~np.isnan(parts[:, 0])
    new_parts[:] = np.where(is_labeled[..., None], parts, new_parts)
    arrays["ends"][:, -1] = skeleton.stick_end_parts @ new_parts
    return replace(candidates, **arrays)


def drop_last_candidate(features: CandidateFeatures) -> CandidateFeatures:
    """Return `features` without the candidates that `append_pose_candidate` added."""
    arrays = {name: getattr(features.candidates, name)[:, :-1] for name in _PER_CANDIDATE_FIELDS}
    descriptors = {name: values[:, :-1] for name, values in features.descriptors.items()}
    return CandidateFeatures(replace(features.candidates, **arrays), descriptors)


def compute_scalar_features(candidates: Candidates) -> np.ndarray:
    """Compute each candidate's mixture scores, length and direction, scaled to about 1.

    Returns:
        A float32 array of shape (stick_count, candidate_count, SCALAR_FEATURE_COUNT).
    """
    vectors = candidates.ends[:, :, 1] - candidates.ends[:, :, 0]
    vectors = vectors / np.float32(5 * candidates.cell_size)
    lengths = compute_norm(vectors)
    directions = vectors / (lengths[..., None] + np.float32(0.1))
    responses = candidates.responses.sum(axis=2)
    features = np.empty((*lengths.shape, SCALAR_FEATURE_COUNT), np.float32)
    features[..., 0] = 3 * candidates.marginals
    features[..., 1] = 3 * (responses - responses[:, :1])
    features[..., 2] = 3 * candidates.level_offsets
    features[..., 3] = lengths
    features[..., 4] = lengths**2 / 2
    features[..., 5:7] = directions
    features[..., 7] = features[..., 5] ** 2
    features[..., 8] = features[..., 5] * features[..., 6]
    return features


def compute_link_features(
    skeleton: Skeleton, features: CandidateFeatures, feature_count: int
) -> np.ndarray:
    """Compute the pairwise features between the candidates of each stick and of its parent.

    Args:
        skeleton: The mixture's skeleton.
        features: The candidates. Rich links need the descriptor "colour".
        feature_count: PAPER_LINK_FEATURE_COUNT for the paper's deformation (dx, dy, dx², dy²).
            RICH_LINK_FEATURE_COUNT adds the distance at the shared joint, the relative angle,
            the difference of pyramid levels and the color similarity.

    Returns:
        A float32 array of shape (stick_count, feature_count, candidate_count,
        parent_candidate_count) that is 0 for the root stick.
    """
    candidates = features.candidates
    parents = np.maximum(skeleton.stick_parents, 0)
    cells_per_pixel = np.float32(1 / candidates.cell_size)
    ends = candidates.ends * cells_per_pixel

    # Where each parent candidate places the child's start, or its own start if it lacks that part.
    start_weights = skeleton.stick_end_parts[:, 0]
    is_on_parent = ((start_weights > 0) <= skeleton.stick_parts[parents]).all(1, keepdims=True)
    joint_weights = np.where(is_on_parent, start_weights, start_weights[parents])
    joints = (joint_weights[:, None, None] @ candidates.parts[parents])[:, :, 0] * cells_per_pixel

    vectors = ends[:, :, 1] - ends[:, :, 0]
    directions = vectors / (compute_norm(vectors)[..., None] + np.float32(1e-3))
    geometry = np.concatenate(
        [ends.mean(axis=2), ends[:, :, 0], directions, joints, candidates.level_offsets[..., None]],
        axis=2,
    )
    stick_count, candidate_count = ends.shape[:2]
    links = np.zeros((stick_count, feature_count, candidate_count, candidate_count), np.float32)
    if feature_count == RICH_LINK_FEATURE_COUNT:
        histograms = features.descriptors["colour"].astype(np.float32) / 255
        links[1:, -1] = histograms[1:] @ histograms[parents[1:]].swapaxes(1, 2)
    _fill_link_features(np.ascontiguousarray(geometry.swapaxes(1, 2)), parents, links)
    return links


@kernel
def _fill_link_features(geometry: np.ndarray, parents: np.ndarray, links: np.ndarray) -> None:
    """Write the geometric features of `compute_link_features` into `links`.

    `geometry` has shape (stick_count, 9, candidate_count), in cells. A stick's rows _CHILD_JOINT
    are indexed by the candidates of its parent.
    """
    candidate_count = geometry.shape[2]
    for stick in range(1, len(parents)):
        child = geometry[stick]
        parent = geometry[parents[stick]]
        features = links[stick]
        for i in range(candidate_count):
            for j in range(candidate_count):
                dx = (child[_CENTER, i] - parent[_CENTER, j]) / np.float32(5)
                dy = (child[_CENTER + 1, i] - parent[_CENTER + 1, j]) / np.float32(5)
                features[0, i, j] = dx
                features[1, i, j] = dy
                features[2, i, j] = dx * dx
                features[3, i, j] = dy * dy
            if len(features) != RICH_LINK_FEATURE_COUNT:
                continue
            child_x = child[_DIRECTION, i]
            child_y = child[_DIRECTION + 1, i]
            for j in range(candidate_count):
                distance = np.sqrt(
                    (child[_START, i] - child[_CHILD_JOINT, j]) ** 2
                    + (child[_START + 1, i] - child[_CHILD_JOINT + 1, j]) ** 2
                )
                parent_x = parent[_DIRECTION, j]
                parent_y = parent[_DIRECTION + 1, j]
                cosine = child_x * parent_x + child_y * parent_y
                features[4, i, j] = distance / np.float32(2)
                features[5, i, j] = min(distance, np.float32(1.5))
                features[6, i, j] = cosine
                features[7, i, j] = cosine * cosine
                features[8, i, j] = child_x * parent_y - child_y * parent_x
                features[9, i, j] = np.float32(3) * abs(child[_LEVEL, i] - parent[_LEVEL, j])
