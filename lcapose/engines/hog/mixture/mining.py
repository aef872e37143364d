"""Mine SVM examples with fixed weights: positives, wrong poses on subjects, and hard negatives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lcapose.config.mixture import MiningConfig
from lcapose.engines.hog.features.cells import HOG_CHANNEL_COUNT
from lcapose.engines.hog.mixture.backtracking import INDEX, complete_poses, find_best_poses
from lcapose.engines.hog.mixture.bone_lengths import count_bone_parts, estimate_cell_size
from lcapose.engines.hog.mixture.message_passing import run_upward_pass
from lcapose.engines.hog.mixture.model import INVALID_SCORE, Mixture
from lcapose.engines.hog.mixture.pyramid import PyramidLevel, create_window_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.hog.mixture.search import SearchParameters, compute_scales, create_scaled_level
from lcapose.engines.hog.mixture.weights import (
    BYTE_SCALE,
    PoseFeatures,
    extract_pose_features,
    flatten_weights,
)
from lcapose.engines.hog.svm.dual import Examples
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.geometry import (
    compute_bounding_box,
    compute_intersection_area,
    compute_norm,
    create_rotation_matrix,
)
from lcapose.structures.skeleton import Skeleton

# Distances are in cells.
_WINDOW_MARGIN = 4  # around a subject
_MAX_WINDOW_SIZE = 150  # only degenerate labels exceed it
_POSITIVE_TOLERANCE = 1.0  # how far a positive's part may lie from its label
_ZERO_LOSS_ERROR = 1.2  # a part's loss grows linearly from this error to the next
_FULL_LOSS_ERROR = 3.0
_MAX_ROOT_ERROR = 3.0  # a pose further away may be an unlabeled neighbor's
_LABEL_ATTRACTION = 0.05  # the weight of a positive's squared errors, after the first round
_TYPE_NOISE = 0.2  # in the first round
_NEGATIVES_PER_LEVEL = 3
_NEGATIVE_MIN_SIZE_FRACTION = 0.35  # of the image's shorter side
# Multiples of the SVM's C.
_POSITIVE_COST = 8.0
_RANKING_COST = 2.0
_NEGATIVE_COST = 5.0


class _Term(NamedTuple):
    """A term of each example's feature vector: `sign` times the parts in `part_mask`."""

    features: PoseFeatures
    part_mask: np.ndarray  # (pose_count, part_count)
    sign: int


class _Positive(NamedTuple):
    """The correct pose in one view: its features, and the loss of each of its parts."""

    features: PoseFeatures
    part_losses: np.ndarray


class ExampleMiner:
    """Finds training examples in augmented views of images, under one round's weights.

    Args:
        mixture: The weights to mine with.
        bone_lengths: Shape (bone_count,); each bone's typical length in cells.
        config: The augmentation and the loss.
        round_index: The training round, from 1.
    """

    def __init__(
        self, mixture: Mixture, bone_lengths: np.ndarray, config: MiningConfig, round_index: int
    ) -> None:
        self.mixture = mixture
        self.bone_lengths = bone_lengths
        self.config = config
        self._label_attraction = 1.0 if round_index == 1 else _LABEL_ATTRACTION
        self._type_noise = _TYPE_NOISE / round_index
        self._weights = flatten_weights(mixture)
        self._branch_masks = _find_small_branches(mixture.skeleton)

    def mine_subject(
        self, image: ImagePyramid, joints: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Examples]:
        """Yield the examples from one random view of the subject at `joints`, (joint_count, 2).

        The correct pose must score above 1, and above each wrong pose by that pose's loss.
        """
        mixture = self.mixture
        config = self.config
        skeleton = mixture.skeleton
        cell_size = estimate_cell_size(skeleton, self.bone_lengths, joints)
        is_mirrored = rng.random() < 0.5 and skeleton.is_symmetric
        axes = create_rotation_matrix(config.max_rotation * rng.triangular(-1, 0, 1))
        if is_mirrored:
            joints = joints[skeleton.mirror_indices]
            axes *= (-1, 1)
        true_parts = skeleton.compute_part_positions(joints)
        axes *= cell_size
        axes *= 2 ** (config.scale_jitter * rng.uniform(-1, 1))
        if rng.random() < config.grayscale_probability:
            image = image.to_grayscale()
        visible_box = np.array([0.0, 0.0, image.width, image.height])
        if rng.random() < config.truncation_probability:
            _, top, _, bottom = compute_bounding_box(true_parts)
            visible_box[3] = min(visible_box[3], top + rng.uniform(0.5, 1) * (bottom - top))

        level = self._create_window(image, true_parts, axes, visible_box, rng)
        errors = _compute_error_maps(level, true_parts)
        scores = compute_responses(mixture, level)
        correct_pose = self._find_correct_pose(level, scores.copy(), true_parts, errors)
        if not len(correct_pose):
            return
        features = extract_pose_features(mixture, level, correct_pose)
        all_parts = np.ones((1, len(true_parts)), bool)
        yield _create_examples([_Term(features, all_parts, sign=1)], np.ones(1), _POSITIVE_COST)
        if not config.wrong_pose_loss:
            return

        # Wrong poses at the same scale: one free pose, and one for each branch that is released.
        losses = self._compute_losses(errors)
        positive = _Positive(features, losses[np.arange(len(losses)), correct_pose[0, :, INDEX]])
        free_pose = self._find_most_violating_pose(level, scores, errors, losses, rng)
        branch_poses = np.where(self._branch_masks[..., None], -1, correct_pose)
        complete_poses(mixture, branch_poses, scores, level.stride)
        wrong_poses = np.concatenate([free_pose, branch_poses])
        is_changed = (wrong_poses != correct_pose).any(2)
        is_changed |= is_changed[:, np.maximum(skeleton.part_parents, 0)]
        yield self._create_ranking_examples(positive, level, wrong_poses, is_changed, losses)

        # A wrong pose at another scale.
        axes = axes * 2 ** (rng.choice([-1, 1]) * rng.uniform(0.2, 0.7))
        level = self._create_window(image, true_parts, axes, visible_box, rng)
        errors = _compute_error_maps(level, true_parts)
        errors *= level.cell_size / cell_size
        losses = self._compute_losses(errors)
        scores = compute_responses(mixture, level)
        wrong_poses = self._find_most_violating_pose(level, scores, errors, losses, rng)
        is_changed = all_parts[: len(wrong_poses)]
        yield self._create_ranking_examples(positive, level, wrong_poses, is_changed, losses)

    def mine_rotated_negative(
        self, image: ImagePyramid, joints: np.ndarray, rng: np.random.Generator
    ) -> Examples:
        """Return a wrong pose on the subject at `joints`, rotated by 90 to 270 degrees.

        These negatives replace those of negative images, in a data set that has none.
        """
        true_parts = self.mixture.skeleton.compute_part_positions(joints)
        cell_size = estimate_cell_size(self.mixture.skeleton, self.bone_lengths, joints)
        rotation = create_rotation_matrix(rng.uniform(90, 270))
        axes = rotation * cell_size * 2 ** rng.uniform(-1, 0.3)
        level = self._create_window(image, true_parts, axes, None, rng)
        return self._mine_mismatched_pose(level, true_parts, cell_size, rng)

    def mine_zoomed_negative(
        self, image: ImagePyramid, joints: np.ndarray, rng: np.random.Generator
    ) -> Examples:
        """Return a far too small pose on the subject at `joints`, such as a body on its face."""
        true_parts = self.mixture.skeleton.compute_part_positions(joints)
        cell_size = estimate_cell_size(self.mixture.skeleton, self.bone_lengths, joints)
        zoom = 2 ** rng.uniform(-2.2, -1)
        center = rng.choice(true_parts[~np.isnan(true_parts[:, 0])])
        small_parts = center + zoom * (true_parts - np.nanmean(true_parts, 0))
        level = self._create_window(image, small_parts, np.eye(2) * cell_size * zoom, None, rng)
        return self._mine_mismatched_pose(level, true_parts, cell_size, rng)

    def mine_negative_image(
        self, image: ImagePyramid, excluded_boxes: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Examples]:
        """Yield each level's best poses that intersect none of `excluded_boxes`, (box_count, 4)."""
        mixture = self.mixture
        min_size_fraction = _NEGATIVE_MIN_SIZE_FRACTION * 2 ** rng.random()
        parameters = SearchParameters(min_size_fraction, levels_per_octave=2)
        if rng.random() < self.config.grayscale_probability:
            image = image.to_grayscale()
        elif mixture.channel_count > HOG_CHANNEL_COUNT:
            image = image.apply_warm_tint(rng)
        max_count = _NEGATIVES_PER_LEVEL * (1 + 3 * len(excluded_boxes))
        for scale in compute_scales(mixture, image, parameters):
            level = create_scaled_level(mixture, image, scale)
            poses = self._find_hard_negatives(level, max_count, rng)
            boxes = compute_bounding_box(level.to_image_points(poses[..., INDEX]))
            boxes = boxes + np.array([-1, -1, 1, 1]) * level.cell_size
            is_excluded = compute_intersection_area(boxes[:, None], excluded_boxes).any(1)
            yield self._create_negatives(level, poses[~is_excluded][:_NEGATIVES_PER_LEVEL])

    def _mine_mismatched_pose(
        self,
        level: PyramidLevel,
        true_parts: np.ndarray,
        cell_size: float,
        rng: np.random.Generator,
    ) -> Examples:
        """Return the level's best pose as a negative, unless it is near `true_parts`."""
        poses = self._find_hard_negatives(level, 1, rng)
        errors = compute_norm(level.to_image_points(poses[..., INDEX]) - true_parts)
        median_errors = np.median(errors[:, ~np.isnan(true_parts[:, 0])], 1)
        return self._create_negatives(level, poses[median_errors > _FULL_LOSS_ERROR * cell_size])

    def _find_hard_negatives(
        self, level: PyramidLevel, max_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the level's best poses that score above -1, the margin of a negative."""
        scores = compute_responses(self.mixture, level)
        self._add_type_noise(scores, rng)
        return self._infer_poses(level, scores, threshold=-1, max_count=max_count)

    def _infer_poses(
        self, level: PyramidLevel, scores: np.ndarray, threshold: float, max_count: int
    ) -> np.ndarray:
        """Run the upward pass on `scores` in place, and return the best poses."""
        run_upward_pass(self.mixture, scores, level.stride)
        return find_best_poses(self.mixture, scores, level.stride, threshold, max_count)[0]

    def _create_negatives(self, level: PyramidLevel, poses: np.ndarray) -> Examples:
        features = extract_pose_features(self.mixture, level, poses)
        term = _Term(features, np.ones(poses.shape[:2], bool), sign=-1)
        return _create_examples([term], np.ones(len(poses)), _NEGATIVE_COST)

    def _create_window(
        self,
        image: ImagePyramid,
        parts: np.ndarray,
        axes: np.ndarray,
        visible_box: np.ndarray | None,
        rng: np.random.Generator,
    ) -> PyramidLevel:
        """Create a randomly shifted level around `parts`; the columns of `axes` span one cell."""
        box = compute_bounding_box(parts @ np.linalg.inv(axes).T)
        margin = _WINDOW_MARGIN + 3 if np.isnan(parts).any() else _WINDOW_MARGIN
        origin = box[:2] - margin - rng.random(2)
        width, height = np.minimum(box[2:] - origin + margin + 1, _MAX_WINDOW_SIZE).astype(int)
        to_image = np.column_stack([axes, axes @ origin])
        return create_window_level(
            self.mixture, image, to_image, int(width), int(height), visible_box
        )

    def _add_type_noise(self, scores: np.ndarray, rng: np.random.Generator) -> None:
        """Add one random offset to each type's map, so that the negatives cover all types."""
        scores += self._type_noise * rng.standard_normal((*scores.shape[:2], 1), np.float32)

    def _compute_losses(self, errors: np.ndarray) -> np.ndarray:
        fractions = (errors - _ZERO_LOSS_ERROR) / (_FULL_LOSS_ERROR - _ZERO_LOSS_ERROR)
        return self.config.wrong_pose_loss * fractions.clip(0, 1)

    def _find_correct_pose(
        self, level: PyramidLevel, scores: np.ndarray, true_parts: np.ndarray, errors: np.ndarray
    ) -> np.ndarray:
        """Return the best pose near the labels, or no pose if the springs cannot reach them."""
        excess_errors = np.maximum(errors - _POSITIVE_TOLERANCE, 0)
        scores -= (self._label_attraction * errors**2 + 10 * excess_errors)[:, None]
        positions = level.project_to_grid(true_parts)
        offsets = positions - positions[self.mixture.skeleton.part_parents]
        anchor_distances = compute_norm(offsets[:, None] - self.mixture.anchors)
        anchor_distances[0] = anchor_distances[1]
        # Without this penalty, every subject would take the type that currently scores highest.
        is_other_type = anchor_distances > anchor_distances.min(1, keepdims=True)
        scores -= np.float32(5) * is_other_type[..., None]
        poses = self._infer_poses(level, scores, threshold=-np.inf, max_count=1)
        part_errors = errors[np.arange(len(true_parts)), poses[..., INDEX]]
        return poses[part_errors.max(1) < _FULL_LOSS_ERROR]

    def _find_most_violating_pose(
        self,
        level: PyramidLevel,
        scores: np.ndarray,
        errors: np.ndarray,
        losses: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Maximize score plus loss, and leave that sum's subtree scores in `scores`."""
        scores += losses[:, None]
        self._add_type_noise(scores, rng)
        first_labeled_part = int(errors.any(1).argmax())
        scores[first_labeled_part] += INVALID_SCORE * (errors[first_labeled_part] > _MAX_ROOT_ERROR)
        return self._infer_poses(level, scores, threshold=-np.inf, max_count=1)

    def _create_ranking_examples(
        self,
        positive: _Positive,
        level: PyramidLevel,
        wrong_poses: np.ndarray,
        is_changed: np.ndarray,
        losses: np.ndarray,
    ) -> Examples:
        """Return the violated constraints that `positive` outscores a wrong pose by its loss.

        They hold only the parts in `is_changed`, (pose_count, part_count), as the others cancel.
        """
        wrong_losses = losses[np.arange(len(losses)), wrong_poses[..., INDEX]]
        margins = (wrong_losses - positive.part_losses).sum(1)
        wrong_features = extract_pose_features(self.mixture, level, wrong_poses)
        differences = self._score_parts(positive.features) - self._score_parts(wrong_features)
        is_violated = (differences * is_changed).sum(1) < margins
        is_hard = is_violated & (margins > 0.5 * self.config.wrong_pose_loss)
        repeated_features = positive.features.select_poses(np.zeros(is_hard.sum(), int))
        terms = [
            _Term(repeated_features, is_changed[is_hard], sign=1),
            _Term(wrong_features.select_poses(is_hard), is_changed[is_hard], sign=-1),
        ]
        return _create_examples(terms, margins[is_hard], _RANKING_COST)

    def _score_parts(self, features: PoseFeatures) -> np.ndarray:
        """Return each part's term of the score, of shape (pose_count, part_count)."""
        filter_size = features.blocks.shape[-1]
        all_filters = self._weights[: self.mixture.filters.size].reshape(-1, filter_size)
        filters = all_filters[features.block_starts // filter_size]
        responses = np.einsum("npi,npi->np", filters, features.blocks.astype(np.float32))
        return BYTE_SCALE * responses + (self._weights[features.indices] * features.values).sum(-1)


def _find_small_branches(skeleton: Skeleton) -> np.ndarray:
    """Return the part mask of each bone's subtree that has at most a third of the parts."""
    part_count = len(skeleton.part_parents)
    subtree_masks = np.zeros((part_count, part_count), bool)
    for part in range(part_count):
        subtree_masks[skeleton.get_path_to_root(part), part] = True
    bone_part_counts = count_bone_parts(skeleton)
    branch_masks = subtree_masks[np.cumsum(bone_part_counts) - bone_part_counts + 1]
    return branch_masks[branch_masks.sum(1) <= part_count // 3]


def _compute_error_maps(level: PyramidLevel, true_parts: np.ndarray) -> np.ndarray:
    """Return each position's distance in cells from each part's label, (part_count, map_size)."""
    x, y = level.to_grid_positions(np.arange(len(level.padding_mask))).T.astype(np.float32)
    labels = level.project_to_grid(true_parts).astype(np.float32)
    errors = np.sqrt(np.square(x - labels[:, :1]) + np.square(y - labels[:, 1:]))
    errors[np.isnan(true_parts[:, 0])] = 0  # an unlabeled part may lie anywhere
    return errors


def _create_examples(terms: list[_Term], margins: np.ndarray, cost: float) -> Examples:
    """Create one example for each of `margins`, whose feature vector is the sum of `terms`."""
    row_mask = np.concatenate([term.part_mask for term in terms], 1)

    def select_rows(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, 1)[row_mask]

    return Examples(
        row_counts=row_mask.sum(1),
        margins=margins.astype(np.float32),
        costs=np.full(len(margins), cost, np.float32),
        duals=np.zeros(len(margins), np.float32),
        block_starts=select_rows([term.features.block_starts for term in terms]),
        blocks=select_rows([term.features.blocks * term.sign for term in terms]),
        indices=select_rows([term.features.indices for term in terms]),
        values=select_rows([term.features.values * term.sign for term in terms]),
    )
