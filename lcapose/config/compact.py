"""The `compact` section: the training of the compact networks for people."""

from typing import Annotated, Literal

from pydantic import Field

from lcapose.config.base import BaseConfig
from lcapose.config.datasets import SourceName

COMPACT_NETWORKS = ("pose", "detector")

SourceWeights = dict[SourceName | Literal["own"], Annotated[float, Field(ge=0)]]


class NetworkScheduleConfig(BaseConfig):
    """One network's optimizer steps, examples per step and peak learning rate."""

    step_count: Annotated[int, Field(alias="steps", ge=1, le=10_000_000)]
    batch_size: Annotated[int, Field(ge=2, le=65_536)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]


class PackingConfig(BaseConfig):
    """Which training images are used, and how often."""

    pose_weights: SourceWeights = Field(default_factory=dict)
    """sampling weight of each source's people for the pose network, by name in `sources`, or `own`
    for `annotations`; default: 1"""
    max_negative_count: Annotated[int, Field(alias="max_negatives", ge=0)] = 8000
    """maximum number of negative (person-free) images that the detector trains on"""


class CompactConfig(PackingConfig):
    """The compact engine."""

    pose: NetworkScheduleConfig = Field(
        default_factory=lambda: _create_schedule(steps=54_255, batch_size=384, learning_rate=9e-4)
    )
    """optimizer steps, batch size and peak learning rate of the pose network"""
    detector: NetworkScheduleConfig = Field(
        default_factory=lambda: _create_schedule(steps=36_170, batch_size=192, learning_rate=1e-3)
    )
    """the same for the detector"""
    initial_model: str | None = None
    """compact model to continue from, as a file or `people`; default: random weights"""


def _create_schedule(**settings: float) -> NetworkScheduleConfig:
    return NetworkScheduleConfig.model_validate(settings)
