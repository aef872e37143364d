"""The model type of the `network` engine, as `model.h5` stores it."""

from dataclasses import dataclass

import numpy as np

from lcapose.config.methods import get_engine_methods
from lcapose.engines.base import EngineOptions
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.engine import NetworkEngine
from lcapose.engines.network.network import Network
from lcapose.engines.network.trunk.engine import TrunkEngine
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A network with its threshold and attribute classifiers. It implements `EngineModel`.

    Attributes:
        threshold: The default minimum score of a detection.
        network: The heads and their inference settings.
        threshold_note: A sentence that describes the data on which `threshold` was selected.
        attributes: A classifier for each attribute that the model predicts.
        engine: The stored name that selects this model type.
    """

    threshold: float = stored("threshold")
    network: Network = stored("network")
    threshold_note: str | None = stored("threshold_note", default=None)
    attributes: list[AttributeClassifier] | None = stored("attributes", default=None)
    engine: str = stored("engine", default="network")

    def __post_init__(self) -> None:
        for classifier in self.attributes or ():
            classifier.validate(self.skeleton, self.network.channel_count)

    @property
    def skeleton(self) -> Skeleton:
        """The joints that the model predicts."""
        return self.network.skeleton

    @property
    def methods(self) -> list[str]:
        """The names of the methods that the model can run."""
        return get_engine_methods(self.engine)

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
        """The loss at each optimizer step, for each head that the network has."""
        heads = {
            "detection": self.network.detection_head,
            "pose": self.network.pose_head,
            "refinement": self.network.refinement_head,
        }
        return {name: head.losses for name, head in heads.items() if head}

    def get_attribute_names(self, method: str) -> list[str]:
        """Return the keys of `Person.attributes`, which do not depend on `method`."""
        return [classifier.name for classifier in self.attributes or ()]

    def create_engine(self, options: EngineOptions) -> NetworkEngine | TrunkEngine:
        """Create an engine that runs this model, loading the backbone if necessary."""
        engine_type = TrunkEngine if self.network.uses_trunk else NetworkEngine
        return engine_type(self.network, self.attributes or [], options)
