"""The sections of the clothing model's presets (`lca` and `lca-paper`), and `attributes`."""

from typing import Annotated, Literal

from pydantic import Field

from lcapose.config.base import BaseConfig, Name
from lcapose.config.presets import PRESETS

DescriptorName = Literal["hog", "colour", "lbp", "likeness", "bare", "collar", "texture"]
# The pairwise features, the adjustment and the refinement need these on every stick.
REQUIRED_DESCRIPTORS = ("hog", "likeness", "colour")


class FeatureConfig(BaseConfig):
    """The features and the inference algorithm of the clothing model."""

    descriptors: Annotated[tuple[DescriptorName, ...], Field(min_length=1)] = ("hog", "likeness")
    """descriptors of each candidate (`likeness` is colour similarity)"""
    use_mixture_scores: Annotated[bool, Field(alias="mixture_scores")] = True
    """use the mixture's scores and the stick's geometry as features"""
    use_rich_links: Annotated[bool, Field(alias="rich_links")] = True
    """use distance, angle and colour similarity of adjacent sticks as pairwise features"""
    score_window: Annotated[float, Field(alias="pool", gt=0, le=3)] = 3
    """keep candidates that score within this margin of the mixture's best pose"""
    centroid_penalty: Annotated[float, Field(alias="tie", ge=0)] = 10
    """weight of the distance to the K-Means centroids in relabelling"""
    exact_inference: Annotated[bool, Field(alias="exact")] = True
    """use exact inference instead of the paper's Algorithm 3"""


class LearningConfig(BaseConfig):
    """The loss and the solver of one training round."""

    hinge: Literal["binary", "structured"] = "structured"
    """hinge loss: `binary` is Eq. 12; `structured` scales the margin with the pose error"""
    positives: Literal["truth", "nearest"] = "nearest"
    """positive examples: the ground-truth boxes (`truth`) or the `nearest` candidates"""
    c: Annotated[float, Field(gt=0)] = 4
    """SVM cost parameter C, summed over all instances"""
    mining_round_count: Annotated[int, Field(alias="mining_rounds", ge=1)] = 3
    """rounds of hard negative mining (the paper's t2)"""
    mining_score_window: Annotated[float, Field(alias="mining_pool", gt=0, le=3)] = 3
    """like `pool`, during training"""
    wrong_sticks: Literal["one", "all"] = "one"
    """incorrect sticks that a mined negative must have, for the binary hinge loss"""
    center_features: Annotated[bool, Field(alias="centred")] = False
    """subtract the positives' mean from the features, for the binary hinge loss"""
    restart_step_size: Annotated[bool, Field(alias="restart")] = False
    """reset Pegasos' step size after each mining round"""


class RelabelingConfig(BaseConfig):
    """The number of latent relabelling rounds."""

    relabel_round_count: Annotated[int, Field(alias="relabel_rounds", ge=0, le=20)] = 3
    """latent relabelling rounds (the paper's t1), after one round on the K-Means labels"""


class ClothingConfig(FeatureConfig, LearningConfig, RelabelingConfig):
    """One preset of the latent clothing attribute model (hog engine)."""


def get_preset_config(preset: str) -> ClothingConfig:
    """Return the default settings of `preset`, a key of `PRESETS`."""
    return ClothingConfig.model_validate(PRESETS[preset].defaults)


class AttributeConfig(BaseConfig):
    """A latent clothing attribute. Presets that follow the paper use the `paper_` settings."""

    sticks: Annotated[tuple[str, ...], Field(min_length=1)]
    descriptor: DescriptorName
    value_count: Annotated[int, Field(alias="values", ge=1, le=16)]
    paper_sticks: Annotated[tuple[str, ...] | None, Field(min_length=1)] = None
    paper_descriptor: DescriptorName | None = None


class PresetAttributesConfig(BaseConfig):
    """The attributes that one preset learns, with the `paper_` settings already resolved."""

    attributes: dict[Name, AttributeConfig]
