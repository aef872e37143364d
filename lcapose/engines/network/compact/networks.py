"""The stored detector and pose network."""

from dataclasses import dataclass

from lcapose.engines.network.compact.weights import QuantizedWeights
from lcapose.errors import InputError
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored


@dataclass(frozen=True, eq=False)
class PoseNetworks:
    """All that the poses depend on.

    Attributes:
        skeleton: COCO's skeleton.
        detector: The weights of `architecture.run_detector`.
        pose: The weights of `architecture.run_pose_network`.
    """

    skeleton: Skeleton = stored("skeleton")
    detector: QuantizedWeights = stored("detector")
    pose: QuantizedWeights = stored("pose")

    def __post_init__(self) -> None:
        expected = BUILTIN_SKELETONS["coco"].joint_names
        if self.skeleton.joint_names != expected:
            raise InputError(f"skeleton.joints is {self.skeleton.joint_names}, expected {expected}")
