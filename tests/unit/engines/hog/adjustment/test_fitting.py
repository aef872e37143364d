"""Fitting the weights of the adjustment's cues."""

import numpy as np
from scipy.special import expit

from lcapose.engines.hog.adjustment.fitted import LIMB_CUE_NAMES
from lcapose.engines.hog.adjustment.fitting import Decision, fit_adjustment

STEP = "lower arm"
CUE_SHAPE = (20, len(LIMB_CUE_NAMES))


def create_decisions_with_informative_cue(cue_index):
    """Return decisions whose loss depends equally on the score and on one other cue."""
    all_cues = np.random.default_rng(0).normal(size=(300, *CUE_SHAPE))
    return [Decision(STEP, cues, expit(-cues[:, 0] - cues[:, cue_index])) for cues in all_cues]


def test_an_informative_cue_gets_a_large_weight_and_noise_a_small_one():
    weights = fit_adjustment(create_decisions_with_informative_cue(3)).weights[STEP]
    assert weights[3] > 0.6
    assert np.abs(np.delete(weights, [0, 3])).max() < 0.1


def test_only_a_disabled_cue_gets_the_weight_zero():
    decisions = create_decisions_with_informative_cue(3)
    weights = fit_adjustment(decisions, disabled_cues=[LIMB_CUE_NAMES[3]]).weights[STEP]
    assert weights[3] == 0
    assert weights[4] != 0


def test_a_noisy_copy_of_the_score_gets_a_small_weight():
    all_cues = 0.1 * np.random.default_rng(0).normal(size=(1000, *CUE_SHAPE))
    all_cues[..., 1] += all_cues[..., 0]
    decisions = [Decision(STEP, cues, expit(-10 * cues[:, 0])) for cues in all_cues]
    assert abs(fit_adjustment(decisions).weights[STEP][1]) < 0.15
