"""A trained network: everything that its poses depend on, except the backbone's weights."""

from dataclasses import dataclass

import numpy as np

from lcapose.engines.network import heads
from lcapose.engines.network.backbone import BLOCK_CHANNELS, BLOCK_COUNT
from lcapose.engines.network.download import DIGEST
from lcapose.engines.network.layers import Array, Head, Layers
from lcapose.engines.network.transforms import MAX_TOKEN_COUNT, InputGeometry
from lcapose.engines.network.trunk.backbone import ENCODER_CHANNELS, TRUNK_CHANNELS, TRUNK_DIGEST
from lcapose.engines.validation import validate_array
from lcapose.errors import InputError
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import stored


@dataclass(frozen=True, eq=False)
class Network:
    """The heads and their inference settings.

    Attributes:
        skeleton: The joints that it predicts.
        backbone_digest: The SHA-256 of the backbone's weights: DINOv2's or the compact trunk's.
        blocks: DINOv2's blocks, counted from 1, whose tokens the attribute classifiers read, and
            the heads if that is their backbone.
        geometry: The sizes of the backbone's inputs.
        mirror_augmented: Whether it was trained on horizontally flipped views.
        pass_count: The crops of each subject whose heatmaps are averaged; 1 or 2.
        detection_head: Predicts boxes from the tokens of a full image.
        pose_head: Predicts heatmaps from the tokens of a crop.
        refinement_head: Corrects each joint from the pixels around it.
        refinement_prior_sigma: The assumed error of the pose head, in pixels of a crop.
        early_exit_confidence: A first pass whose mean confidence exceeds this is the only one.
        rescore: Whether a detection's score is multiplied by its pose's mean confidence.
        mean_pose: Shape (joint_count, 2); if given, crops are rotated to match it.
        detects_mirroring: Whether the pose head has one more heatmap, whose visibility is the
            probability that the subject faces the other way than in training.
    """

    skeleton: Skeleton = stored("skeleton")
    backbone_digest: str = stored("backbone")
    blocks: tuple[int, ...] = stored("blocks")
    geometry: InputGeometry = stored("framing")
    mirror_augmented: bool = stored("mirrors")
    pass_count: int = stored("passes")
    detection_head: Head = stored("finder")
    pose_head: Head = stored("pose")
    refinement_head: Head | None = stored("pixel", default=None)
    refinement_prior_sigma: float = stored("pixel_spread", default=3)
    early_exit_confidence: float = stored("sure", default=1)
    rescore: bool = stored("rescore", default=False)
    mean_pose: np.ndarray | None = stored("mean_pose", default=None)
    detects_mirroring: bool | None = stored("detects_mirroring", default=None)

    def __post_init__(self) -> None:
        expected_digest = TRUNK_DIGEST if self.uses_trunk else DIGEST
        if self.backbone_digest != expected_digest:
            raise InputError(
                f"network.backbone_digest is {self.backbone_digest}, expected {expected_digest}; "
                "upgrade lcapose"
            )
        if self.mean_pose is not None:
            validate_array(
                "network.mean_pose", self.mean_pose, shape=(self.skeleton.joint_count, 2)
            )
        if not self.blocks or not all(1 <= block <= BLOCK_COUNT for block in self.blocks):
            raise InputError(
                f"network.blocks is {self.blocks}, expected block numbers from 1 to {BLOCK_COUNT}"
            )
        if self.pass_count not in (1, 2):
            raise InputError(f"network.pass_count is {self.pass_count}, expected 1 or 2")
        self._validate_sizes()
        self._validate_weights()

    @property
    def uses_trunk(self) -> bool:
        """Whether the backbone is the compact one, and not DINOv2."""
        return self.geometry.scale is not None

    @property
    def heatmap_count(self) -> int:
        """The number of the pose head's heatmaps."""
        return self.skeleton.joint_count + bool(self.detects_mirroring)

    @property
    def channel_count(self) -> int:
        """The number of channels of DINOv2's tokens."""
        return BLOCK_CHANNELS * len(self.blocks)

    def _validate_sizes(self) -> None:
        """Check that every size is positive, and that no grid can exhaust the memory."""
        geometry = self.geometry
        token_counts = {"fine_token_count": geometry.fine_token_count or 1}
        for name in ("full_image_grid", "crop_grid"):
            for dimension in ("columns", "rows", "token_count"):
                token_counts[f"{name}.{dimension}"] = getattr(getattr(geometry, name), dimension)
        for name, count in token_counts.items():
            if not 1 <= count <= 2 * MAX_TOKEN_COUNT:
                raise InputError(
                    f"network.geometry.{name} is {count}, expected 1 to {2 * MAX_TOKEN_COUNT}"
                )
        scales = {
            "geometry.min_size_fraction": geometry.min_size_fraction,
            "geometry.padding": geometry.padding,
            "refinement_prior_sigma": self.refinement_prior_sigma,
        }
        if geometry.scale is not None:
            scales |= {f"geometry.scale.{key}": size for key, size in vars(geometry.scale).items()}
            if (geometry.crop_grid.size % 2).any():
                raise InputError(
                    f"network.geometry.crop_grid is {geometry.crop_grid}, expected even sides"
                )
        for name, scale in scales.items():
            if not scale > 0:
                raise InputError(f"network.{name} is {scale}, expected a positive number")

    def _validate_weights(self) -> None:
        """Run each head once on zeros, which visits every weight that its architecture needs."""
        grid = self.geometry.crop_grid
        joint_count = self.skeleton.joint_count
        detection_channels = ENCODER_CHANNELS if self.uses_trunk else self.channel_count
        tokens = np.zeros((1, 1, 1, detection_channels), np.float32)
        layers = _ValidatingLayers(self.detection_head, "detection_head")
        heads.run_detection_head(layers, tokens, self.detection_head.is_large)
        pose_channels = TRUNK_CHANNELS if self.uses_trunk else self.channel_count
        tokens = np.zeros((1, grid.rows, grid.columns, pose_channels), np.float32)
        layers = _ValidatingLayers(self.pose_head, "pose_head")
        heads.run_pose_head(layers, tokens, self.heatmap_count, self.pose_head.is_large)
        if self.refinement_head:
            layers = _ValidatingLayers(self.refinement_head, "refinement_head")
            heads.run_refinement_head(layers, np.zeros((1, 2, 2, 3)), np.arange(1), joint_count)


class _ValidatingLayers(Layers):
    """Layers that raise `InputError` for a weight that is missing or has the wrong shape."""

    def __init__(self, head: Head, field_name: str) -> None:
        super().__init__(head.weights)
        self._field_name = field_name

    def get_weight(self, name: str, shape: tuple[int, ...], initial_std: float = 0) -> Array:
        path = f"network.{self._field_name}.weights['{name}']"
        if name not in self.weights:
            raise InputError(f"{path} is missing, expected an array of shape {shape}")
        validate_array(path, self.weights[name], shape=shape)
        return self.weights[name]
