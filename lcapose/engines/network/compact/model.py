"""The model type of the compact networks, as `model.h5` stores it."""

from dataclasses import dataclass

import numpy as np

from lcapose.config.methods import get_engine_methods
from lcapose.engines.base import EngineOptions
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.backbone import BLOCK_CHANNELS
from lcapose.engines.network.compact.attributes import BACKBONE_BLOCKS
from lcapose.engines.network.compact.engine import CompactEngine
from lcapose.engines.network.compact.networks import PoseNetworks
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored


@dataclass(frozen=True, eq=False)
class CompactModel:
    """The compact networks for people, with their threshold. It implements `EngineModel`.

    Attributes:
        threshold: The default minimum score of a person.
        networks: The detector and the pose network.
        threshold_note: A sentence that describes the data on which `threshold` was selected.
        attributes: Linear classifiers on DINOv2's tokens, from training with `named_attributes` or
            from `lcapose attributes`.
        engine: The stored name that selects this model type.
    """

    threshold: float = stored("threshold")
    networks: PoseNetworks = stored("networks")
    threshold_note: str | None = stored("threshold_note", default=None)
    attributes: list[AttributeClassifier] | None = stored("attributes", default=None)
    engine: str = stored("engine", default="compact")

    def __post_init__(self) -> None:
        for classifier in self.attributes or ():
            classifier.validate(self.skeleton, BLOCK_CHANNELS * len(BACKBONE_BLOCKS))

    @property
    def skeleton(self) -> Skeleton:
        """COCO's 17 joints."""
        return self.networks.skeleton

    @property
    def methods(self) -> list[str]:
        """The names of the methods that the model can run: those of the `network` engine."""
        return get_engine_methods("network")

    @property
    def has_attribute_confidence(self) -> bool:
        """Whether predictions fill `Person.attribute_confidence`."""
        return bool(self.attributes)

    @property
    def predicts_visibility(self) -> bool:
        """True: a joint's confidence includes the probability that it is visible."""
        return True

    @property
    def training_losses(self) -> dict[str, np.ndarray]:
        """Empty: the losses are in the training jobs' logs."""
        return {}

    def get_attribute_names(self, method: str) -> list[str]:
        """Return the keys of `Person.attributes`, which do not depend on `method`."""
        return [attribute.name for attribute in self.attributes or ()]

    def create_engine(self, options: EngineOptions) -> CompactEngine:
        """Create an engine that runs this model. Only `attributes` need the backbone."""
        return CompactEngine(self.networks, self.attributes, options)
