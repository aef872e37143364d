"""Call every kernel of the engine once on tiny inputs, so that Numba compiles and caches it.

Numba compiles a kernel for each combination of argument types, so these calls must use the same
types as the real ones.
"""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from lcapose.engines.hog.adjustment.cues import CueExtractor
from lcapose.engines.hog.adjustment.fitted import Adjuster, Adjustment
from lcapose.engines.hog.clothing.features import (
    PAPER_LINK_FEATURE_COUNT,
    CandidateFeatures,
    compute_descriptors,
    compute_link_features,
    find_padding,
)
from lcapose.engines.hog.clothing.inference import infer_exactly
from lcapose.engines.hog.clothing.model import Potentials
from lcapose.engines.hog.features.crop import PersonCrop
from lcapose.engines.hog.features.descriptors import DESCRIPTORS
from lcapose.engines.hog.mixture.backtracking import INDEX, find_best_poses
from lcapose.engines.hog.mixture.candidates import propose_candidates
from lcapose.engines.hog.mixture.local_search import LEVEL_OFFSETS, LocalSearchResult, ScoreMaps
from lcapose.engines.hog.mixture.low_rank import (
    compute_exact_scores,
    get_low_rank_model,
    project_level,
)
from lcapose.engines.hog.mixture.message_passing import run_upward_pass
from lcapose.engines.hog.mixture.model import TEMPLATE_SIZE, Mixture
from lcapose.engines.hog.mixture.nms import suppress_duplicates
from lcapose.engines.hog.mixture.pyramid import PyramidLevel, create_full_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.engines.hog.mixture.search import Detections
from lcapose.engines.hog.svm.dual import Examples, solve_dual
from lcapose.engines.hog.svm.pegasos import run_pegasos
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS

_SKELETON = BUILTIN_SKELETONS["upper-body"]
_PART_COUNT = len(_SKELETON.part_parents)
_CHANNEL_COUNT = 36
_CELL_SIZE = 4
_GRID_SIZE = 16  # cells


def compile_all_kernels(process_count: int = 1) -> None:
    """Compile every kernel, or load it from the cache, in up to `process_count` processes.

    Numba compiles one function at a time in a process, so threads would not help.
    """
    # The first two take equally long and share no kernel. The last needs kernels of both.
    tasks = [_call_feature_kernels, _call_inference_kernels, _call_solvers, _call_clothing_kernels]
    if process_count == 1:
        for task in tasks:
            task()
        return
    with ProcessPoolExecutor(max_workers=2) as executor:
        for future in [executor.submit(task) for task in tasks]:
            future.result()


def _create_mixture() -> Mixture:
    """Return a mixture with one type for each part, and each part one cell below its parent."""
    return Mixture(
        skeleton=_SKELETON,
        cell_size=_CELL_SIZE,
        filters=np.ones((_PART_COUNT, 1, TEMPLATE_SIZE, TEMPLATE_SIZE, _CHANNEL_COUNT), np.float32),
        root_bias=0.0,
        child_types=np.zeros((_PART_COUNT, 1), np.int64),
        anchors=np.tile([0, 1], (_PART_COUNT, 1, 1)),
        springs=np.ones((_PART_COUNT, 1, 4), np.float32),
        bias=np.zeros((_PART_COUNT, 1, 1), np.float32),
        max_displacement=2,
        subject_size=8.0,
        feature_moments=np.eye(_CHANNEL_COUNT),
    )


def _create_image() -> ImagePyramid:
    size = _GRID_SIZE * _CELL_SIZE
    return ImagePyramid(np.zeros((size, size, 3), np.uint8))


def _create_search_result() -> LocalSearchResult:
    """Run the inference of a local search on constant responses, without any feature kernel."""
    mixture = _create_mixture()
    level = PyramidLevel(
        cells=np.zeros((_CHANNEL_COUNT // 4, 2 * _GRID_SIZE, 2 * _GRID_SIZE), np.int32),
        width=_GRID_SIZE,
        height=_GRID_SIZE,
        visible_rows=_GRID_SIZE,
        to_image=_CELL_SIZE * np.eye(2, 3),
    )
    responses = np.tile(level.padding_mask, (_PART_COUNT, 1, 1))
    scores = responses.copy()
    messages = run_upward_pass(mixture, scores, level.stride, keep_messages=True)
    maps = ScoreMaps(level, responses, scores, messages)
    poses, pose_scores = find_best_poses(mixture, scores, level.stride, -np.inf, max_count=1)
    parts = level.to_image_points(poses[0, :, INDEX])
    return LocalSearchResult(
        mixture=mixture,
        image=_create_image(),
        initial_parts=parts,
        initial_cell_size=level.cell_size,
        level_maps=[maps] * len(LEVEL_OFFSETS),
        best_maps=maps,
        pose=poses[0],
        parts=parts,
        score=float(pose_scores[0]),
    )


def _call_feature_kernels() -> None:
    """Call the kernels of HOG, of the template responses, and of the descriptors."""
    mixture = _create_mixture()
    image = _create_image()
    level = create_full_level(mixture, image.pixels, scale=1.0)
    compute_responses(mixture, level)
    low_rank_model = get_low_rank_model(mixture)
    assert low_rank_model is not None
    project_level(low_rank_model, level)
    compute_exact_scores(mixture, low_rank_model, level, np.empty((0, _PART_COUNT, 3), np.int64))

    crop = PersonCrop(image, _SKELETON, np.ones((_PART_COUNT, 2)), float(_CELL_SIZE))
    boxes = crop.get_stick_boxes(crop.stick_ends[:, None], slice(None))
    for descriptor in DESCRIPTORS.values():
        descriptor.compute(crop, boxes)


def _call_inference_kernels() -> None:
    """Call the kernels of message passing, backtracking and candidate proposal."""
    propose_candidates(_create_search_result(), count=2)


def _call_solvers() -> None:
    """Call the kernels of the two SVM solvers and of non-maximum suppression."""
    rng = np.random.default_rng(0)
    ones = np.ones(1, np.float32)
    examples = Examples(
        row_counts=np.ones(1, np.int64),
        margins=ones,
        costs=ones,
        duals=np.zeros(1, np.float32),
        block_starts=np.zeros(1, np.int64),
        blocks=np.ones((1, 1), np.int8),
        indices=np.zeros((1, 1), np.int32),
        values=ones[None],
    )
    solve_dual(examples, block_scale=1.0, min_weights=ones, pass_count=1, rng=rng)
    group_ends = np.arange(2)
    run_pegasos(
        ones, ones[None], ones, group_ends, c=1.0, pass_count=1, completed_passes=0, rng=rng
    )
    suppress_duplicates(Detections(np.zeros((1, _PART_COUNT, 2)), np.ones(1), np.ones(1)), 1)


def _call_clothing_kernels() -> None:
    """Call the kernels of the clothing model and of the fitted adjustment."""
    result = _create_search_result()
    candidates = propose_candidates(result, count=2)
    crop = PersonCrop(result.image, _SKELETON, result.parts, result.cell_size)
    sticks_by_descriptor = {"colour": range(len(_SKELETON.sticks))}
    padding_mask = find_padding(candidates.ends)
    descriptors = compute_descriptors(crop, candidates.ends, sticks_by_descriptor, padding_mask)
    features = CandidateFeatures(candidates, descriptors)
    links = compute_link_features(_SKELETON, features, PAPER_LINK_FEATURE_COUNT)
    potentials = Potentials(
        _SKELETON.stick_parents,
        unary=links[:, 0, 0].copy(),
        links=links[:, 0].copy(),
        attributes=[],
    )
    cues = CueExtractor(result.mixture, result.image, result.parts, result.cell_size)
    adjuster = Adjuster(cues, features, potentials, infer_exactly(potentials))
    list(adjuster.run_steps(Adjustment(weights={}).select_option))
