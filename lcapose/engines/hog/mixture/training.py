"""One round of training: mine examples with fixed weights, then solve for new weights.

Besides the full model, two fold models may be trained, each without one half of the subjects. They
give out-of-fold candidates and scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lcapose.engines.hog.mixture.low_rank import compute_feature_moments
from lcapose.engines.hog.mixture.mining import ExampleMiner
from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.weights import (
    BYTE_SCALE,
    flatten_weights,
    get_min_weights,
    replace_weights,
)
from lcapose.engines.hog.svm.dual import Examples, solve_dual
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.runtime.seeding import create_rng, round_stochastically
from lcapose.structures.dataset import LabeledImage, TrainingSet
from lcapose.structures.geometry import compute_bounding_box
from lcapose.structures.storage import stored

MODEL_COUNT = 3  # the full model, then the two fold models
_SOLVER_PASS_COUNT = 12
_BURN_IN_ROUNDS = 6  # the moving average of the weights starts after these
_MOVING_AVERAGE_RATE = 0.35
_ZOOMED_NEGATIVE_PROBABILITY = 0.4  # for each view
_MAX_SUPPORT_BYTES = 500 * 2**20
_MAX_MOMENT_ROWS = 2000
_SUPPORT_TOLERANCE = 0.2  # an example this close to its margin is kept for the next round


@dataclass(frozen=True, eq=False)
class TrainingState:
    """One model's state after a round.

    Attributes:
        mixture: The moving average of the rounds' solutions, which are noisy.
        bone_lengths: Shape (bone_count,); each bone's typical length in cells.
        history: Each round's `objective`, `lower_bound`, and counts of `examples` and `support`.
        latest_mixture: The last round's solution, with which the next round mines.
    """

    mixture: Mixture = stored("mixture")
    bone_lengths: np.ndarray = stored("bone_lengths")
    history: list[dict[str, float]] = stored("history")
    latest_mixture: Mixture | None = stored("latest_mixture", default=None)


class MiningTask(NamedTuple):
    """An image to mine: the joints for each view of a subject, or none for a negative image."""

    image: LabeledImage
    view_joints: list[np.ndarray]
    rng: np.random.Generator


def clip_view_count(view_count: int, instance_count: int) -> float:
    """Limit a round's `view_count` to between 1/4 and 4 views for each instance."""
    return min(max(view_count, instance_count / 4), 4 * instance_count)


def sample_mining_tasks(
    training_set: TrainingSet,
    view_count: float,
    negative_image_count: int,
    seed: int,
    round_index: int,
) -> list[MiningTask]:
    """Sample a round's images, shuffled so that any shard has both positives and negatives.

    Args:
        training_set: The images to sample from.
        view_count: The expected number of views of subjects.
        negative_image_count: The expected number of negative images.
        seed: With `round_index` and an image's key, it determines that image's random choices.
        round_index: The training round, from 1.
    """
    views_per_instance = view_count / max(training_set.instance_count, 1)
    tasks = []
    for image in training_set.images:
        rng = create_rng(seed, "people", round_index, image.key)
        view_joints = [
            instance.joints
            for instance in image.instances
            for _ in range(round_stochastically(views_per_instance, rng))
        ]
        if view_joints:
            tasks.append(MiningTask(image, view_joints, rng))
    for image in training_set.negative_images:
        rng = create_rng(seed, "background", round_index, image.key)
        if rng.random() < negative_image_count / len(training_set.negative_images):
            tasks.append(MiningTask(image, [], rng))
    order = create_rng(seed, "order", round_index).permutation(len(tasks))
    return [tasks[index] for index in order]


def run_mining_task(
    miner: ExampleMiner, task: MiningTask, pixels: np.ndarray, has_negative_images: bool
) -> Iterator[Examples]:
    """Yield one image's examples.

    Args:
        miner: Holds the round's weights.
        task: The image and its views.
        pixels: Shape (height, width, 3); the decoded image.
        has_negative_images: If false, rotated views of the subjects supply negatives.
    """
    image = ImagePyramid(pixels)
    rng = task.rng
    for joints in task.view_joints:
        yield from miner.mine_subject(image, joints, rng)
        if not has_negative_images:
            yield miner.mine_rotated_negative(image, joints, rng)
        if miner.config.wrong_pose_loss and rng.random() < _ZOOMED_NEGATIVE_PROBABILITY:
            yield miner.mine_zoomed_negative(image, joints, rng)
    if not task.view_joints:
        yield from miner.mine_negative_image(image, _get_occupied_boxes(task.image), rng)


def _get_occupied_boxes(image: LabeledImage) -> np.ndarray:
    """Return the ignored regions, and each instance's box padded to cover hair and hands."""
    boxes = np.array([compute_bounding_box(instance.joints) for instance in image.instances])
    boxes = boxes.reshape(-1, 4)
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True)
    boxes = boxes + 0.2 * sizes * (-1, -1, 1, 1)
    if image.ignore_boxes is None:
        return boxes
    return np.concatenate([boxes, image.ignore_boxes])


def solve_round(
    state: TrainingState, examples: Examples, c: float, seed: int
) -> tuple[TrainingState, Examples]:
    """Solve the SVM for one round.

    Args:
        state: The state before this round.
        examples: The last round's support vectors and this round's examples. The result reuses
            their memory, so they must not be used afterwards.
        c: The SVM's cost parameter.
        seed: With the round's index, it determines the solver's order.

    Returns:
        The state after this round, and the support vectors to keep for the next.
    """
    completed_rounds = len(state.history)
    solution = solve_dual(
        replace(examples, costs=examples.costs * np.float32(c)),
        block_scale=BYTE_SCALE,
        min_weights=get_min_weights(state.mixture),
        pass_count=_SOLVER_PASS_COUNT,
        rng=create_rng(seed, "solve", completed_rounds),
    )
    support = _select_support(examples, solution.slack)
    record = {
        "objective": solution.objective,
        "lower_bound": solution.lower_bound,
        "examples": len(examples),
        "support": len(support),
    }

    rate = _MOVING_AVERAGE_RATE if completed_rounds >= _BURN_IN_ROUNDS else 1
    mean_weights = rate * solution.weights + (1 - rate) * flatten_weights(state.mixture)
    # Any round may be the last, so each computes the moments.
    sampled_blocks = support.blocks[:: 1 + len(support.blocks) // _MAX_MOMENT_ROWS]
    moments = compute_feature_moments(sampled_blocks.reshape(-1, state.mixture.channel_count))
    next_state = TrainingState(
        mixture=replace(replace_weights(state.mixture, mean_weights), feature_moments=moments),
        bone_lengths=state.bone_lengths,
        history=[*state.history, record],
        latest_mixture=replace(
            replace_weights(state.mixture, solution.weights), feature_moments=None
        ),
    )
    return next_state, support


def _select_support(examples: Examples, slack: np.ndarray) -> Examples:
    """Keep the active and nearly active examples, hardest first, up to _MAX_SUPPORT_BYTES."""
    order = np.argsort(-slack, kind="stable")
    cumulative_bytes = np.cumsum(examples.row_counts[order]) * examples.blocks.shape[1]
    fits_in_memory = np.empty(len(examples), bool)
    fits_in_memory[order] = cumulative_bytes < _MAX_SUPPORT_BYTES
    is_support = (examples.duals > 0) | (slack > -_SUPPORT_TOLERANCE)
    return examples.select_in_place(fits_in_memory & is_support)


def _assign_halves(training_set: TrainingSet) -> dict[LabeledImage, int]:
    """Assign each image to half 0 or 1. The images of one group share a half."""
    images_by_fold = sorted(training_set.images, key=lambda image: image.fold)
    group_ids = dict.fromkeys(image.group_id for image in images_by_fold if image.instances)
    half_by_group = {group_id: index % 2 for index, group_id in enumerate(group_ids)}
    return {image: half_by_group.get(image.group_id, 0) for image in training_set.images}


def exclude_half(training_set: TrainingSet, half: int) -> TrainingSet:
    """Return the training set of a fold model: without the images of `half`, which is 0 or 1."""
    halves = _assign_halves(training_set)
    images = [image for image in training_set.images if halves[image] != half]
    return replace(training_set, images=images)


def get_held_out_mixtures(
    training_set: TrainingSet, states: list[TrainingState]
) -> dict[str, Mixture]:
    """Return, by image key, the fold model that was trained without the image.

    If `states` has only the full model, every image gets that one.
    """
    full_mixture, *fold_mixtures = (state.mixture for state in states)
    return {
        image.key: fold_mixtures[half] if fold_mixtures else full_mixture
        for image, half in _assign_halves(training_set).items()
    }
