"""The steps of the `hog` engine's methods. `lcapose.config.methods` names them by key."""

from lcapose.engines.hog.adjustment.cues import STEP_CAPTIONS, CueExtractor
from lcapose.engines.hog.adjustment.fitted import Adjuster
from lcapose.engines.hog.adjustment.paper import adjust_pose
from lcapose.engines.hog.adjustment.refinement import REFINEMENT_DESCRIPTORS
from lcapose.engines.hog.clothing.inference import infer_assignment
from lcapose.engines.hog.clothing.model import FactorGraph
from lcapose.engines.hog.estimation import EstimationState, Ranking, Step


def rerank_candidates(state: EstimationState) -> None:
    """Select each stick's candidate with the clothing model of the method's preset."""
    clothing = state.clothing
    assert clothing, "a method with the step 'rerank' needs a preset"
    features = state.get_features(clothing.layout.sticks_by_descriptor)
    potentials = FactorGraph(clothing.layout, features).compute_potentials(clothing.weights)
    assignment = infer_assignment(potentials, exact=clothing.exact_inference)
    state.ranking = Ranking(potentials, assignment, assignment.choice)
    state.record_choice("re-ranked", assignment.choice)


def adjust_limbs(state: EstimationState) -> None:
    """Apply the paper's local adjustment, on the mixture's score maps."""
    step_parts = adjust_pose(state.search_result, state.model.adjustment_parameters)
    for caption, parts in zip(STEP_CAPTIONS, step_parts, strict=True):
        state.record_joints(caption, parts[state.skeleton.joint_parts])


def prepare_cue_extractor(state: EstimationState) -> CueExtractor | None:
    """Compute the image responses that `apply_fitted_adjustment` needs, if it will run."""
    if not state.model.adjustment:
        return None
    result = state.search_result
    return CueExtractor(result.mixture, result.image, result.parts, result.cell_size)


def apply_fitted_adjustment(state: EstimationState) -> None:
    """Adjust the re-ranked candidates with fitted cue weights, if the model has them."""
    adjustment = state.model.adjustment
    if not adjustment:
        return
    assert state.ranking, "the step 'adjust_fitted' must follow 'rerank'"
    features = state.get_features({"colour": range(len(state.skeleton.sticks))})
    adjuster = Adjuster(
        state.prepared, features, state.ranking.potentials, state.ranking.assignment
    )
    choices = adjuster.run_steps(adjustment.select_option)
    for caption, choice in zip(STEP_CAPTIONS, choices, strict=True):
        state.record_choice(caption, choice)


def refine_joints(state: EstimationState) -> None:
    """Move the chosen candidates' joints by sub-cell offsets, if the model has the regression."""
    refinement = state.model.refinement
    if not refinement:
        return
    all_sticks = range(len(state.skeleton.sticks))
    features = state.get_features(dict.fromkeys(REFINEMENT_DESCRIPTORS, all_sticks))
    choice, logits = state.compute_candidate_logits()
    parts = refinement.refine_parts(state.skeleton, features, choice, logits)
    state.record_stick_parts("refined", parts)


STEPS = {
    "rerank": Step(rerank_candidates),
    "adjust_limbs": Step(adjust_limbs),
    "adjust_fitted": Step(apply_fitted_adjustment, prepare=prepare_cue_extractor),
    "refine_joints": Step(refine_joints),
}
