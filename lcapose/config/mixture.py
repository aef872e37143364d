"""The `mixture` section: training of the mixture of parts."""

from typing import Annotated, NamedTuple

from pydantic import Field

from lcapose.config.base import BaseConfig, Fraction


class ReleasedWeights(NamedTuple):
    """A model of Yang and Ramanan's release 1.3: its file and its built-in skeleton, by name."""

    file_name: str
    skeleton: str


# The names that `mixture.weights` accepts besides a path.
RELEASED_WEIGHTS = {
    "buffy": ReleasedWeights("BUFFY_model.mat", "upper-body"),
    "parse": ReleasedWeights("PARSE_model.mat", "full-body"),
}


class ScheduleConfig(BaseConfig):
    """How the final weights are obtained."""

    weights_path: Annotated[str | None, Field(alias="weights")] = None
    """pretrained Yang-Ramanan weights to import instead of training: a .mat file, or `buffy` or
    `parse` to download that model of their release 1.3"""
    round_count: Annotated[int, Field(alias="rounds", ge=1, le=100)] = 12
    """rounds of hard example mining and solving; 20 to 35 help on varied poses"""


class StructureConfig(BaseConfig):
    """The parts, types and features of the model."""

    type_count: Annotated[int, Field(alias="types", ge=1, le=24)] = 6
    """mixture components (types) per part"""
    cell_size: Annotated[int, Field(alias="cell", ge=4, le=16)] = 6
    """HOG cell size in pixels; 4 is faster and slightly less accurate"""
    part_spacing: Annotated[float, Field(alias="spacing", ge=1, le=6)] = 2.8
    """distance between adjacent parts in cells; more gives a higher resolution at quadratic cost"""
    max_displacement: Annotated[int, Field(alias="reach", ge=2, le=7)] = 4
    """maximum displacement of a part from its anchor, in cells"""
    use_color_channels: Annotated[bool, Field(alias="tones")] = True
    """add four colour channels to the HOG features"""
    max_overhang: Annotated[Fraction, Field(alias="overhang")] = 0.4
    """fraction of a person's height that may extend below the image"""
    train_fold_models: Annotated[bool, Field(alias="halves")] = True
    """also train two fold models, each on half of the instances, for out-of-fold candidates and
    scores"""


class MiningConfig(BaseConfig):
    """Augmentation and hard example mining in each round."""

    view_count: Annotated[int, Field(alias="views", ge=1)] = 700
    """augmented positives per round, clipped to between 1/4 and 4 per instance"""
    negative_image_count: Annotated[int, Field(alias="backgrounds", ge=1)] = 100
    """negative (person-free) images per round"""
    max_rotation: Annotated[float, Field(alias="rotation", ge=0, le=180)] = 20
    """maximum rotation in degrees; use 180 for subjects with no dominant orientation"""
    scale_jitter: Fraction = 0.1
    """maximum scale change in octaves"""
    grayscale_probability: Annotated[Fraction, Field(alias="grey")] = 0.05
    """probability of converting a view to greyscale"""
    truncation_probability: Annotated[Fraction, Field(alias="cut")] = 0.1
    """probability of cropping away the lower part of a view"""
    wrong_pose_loss: Fraction = 0.13
    """margin per misplaced part; 0 mines negatives from negative images only"""


class SolverConfig(BaseConfig):
    """The SVM solver."""

    c: Annotated[float, Field(gt=0)] = 0.0012
    """SVM cost parameter C; lower means stronger regularization"""


class MixtureConfig(ScheduleConfig, StructureConfig, MiningConfig, SolverConfig):
    """The mixture of parts (hog engine)."""
