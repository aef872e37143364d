"""The `adjusted` and `final` sections: local adjustment and sub-cell refinement."""

from typing import Annotated

from pydantic import Field

from lcapose.config.base import BaseConfig


class AdjustmentConfig(BaseConfig):
    """The paper's local adjustment (method `adjusted`).

    The paper multiplies scores S by its cues, so the result depends on the zero point of S. A
    step's window is the maximum distance of that zero point below the best option's score. Options
    below it are discarded, like poses below T in Eq. 11. A narrow window weights the score more.
    """

    body_window: Annotated[float, Field(gt=0)] = 0.4
    """score window below the best pose in step 1 (torso and head)"""
    upper_window: Annotated[float, Field(gt=0)] = 0.1
    """score window for upper limbs in step 2"""
    lower_window: Annotated[float, Field(gt=0)] = 0.1
    """score window for lower limbs in step 3"""
    score_threshold: float = -1
    """the paper's T: in step 1, poses that score below it rank last"""
    option_count: Annotated[int, Field(ge=1, le=1000)] = 100
    """the paper's N: the number of best-scoring poses that each step selects from"""
    max_forearm_match: Annotated[float, Field(gt=0)] = 0.4
    """the paper's β for arms: the upper limit of the wrist's relative template response"""
    max_shank_match: Annotated[float, Field(gt=0)] = 0.8
    """the paper's β for legs: the upper limit of the ankle's relative template response"""
    arm_area_offset: Annotated[float, Field(gt=0)] = 3
    """the paper's k for arms: part areas added to the wrist's area outside the body"""
    leg_area_offset: Annotated[float, Field(gt=0)] = 1
    """the paper's k for legs: part areas added to the ankle's area outside the body"""


class FittedStepsConfig(BaseConfig):
    """Which fitted steps the model includes."""

    adjust: bool = True
    """apply the local adjustment with fitted weights"""
    refine: bool = True
    """apply sub-cell keypoint refinement"""


class AdjustmentFitConfig(BaseConfig):
    """The cues of the fitted adjustment."""

    use_mirror_limb_cues: Annotated[bool, Field(alias="twin_cues")] = True
    """add cues that compare each limb with its mirror limb to the adjustment"""


class FinalConfig(FittedStepsConfig, AdjustmentFitConfig):
    """The fitted steps of the method `final` (hog engine)."""
