"""The `network` section. A setting that is None is derived from the training data."""

from typing import Annotated, Literal

from pydantic import Field

from lcapose.config.base import BaseConfig, Fraction


class AugmentationConfig(BaseConfig):
    """The augmented training views, and the backbone's input sizes and depth."""

    backbone: Literal["compact", "dinov2"] | None = None
    """the frozen network under the heads; default: `compact`, which is faster, if the labelled
    images repeat their scenes as video frames do, and otherwise `dinov2`"""
    view_count: Annotated[int | None, Field(alias="views", ge=8, le=1_000_000)] = None
    """augmented crops whose tokens are cached, 0.2 MB each; default: from the instance count"""
    max_rotation: Annotated[float | None, Field(alias="rotation", ge=0, le=180)] = None
    """maximum rotation in degrees; default: 180 if the labels have no dominant orientation,
    otherwise 10 to 30"""
    full_rotation_probability: Annotated[Fraction, Field(alias="tumbling")] = 0
    """probability of rotating a view by an arbitrary angle, for subjects that are rarely upside
    down"""
    horizontal_flip: Annotated[bool | None, Field(alias="mirror")] = None
    """horizontal flip augmentation; default: on if joint names form left/right pairs and the
    labels face both directions"""
    crop_tokens: Annotated[int | None, Field(ge=16, le=1024)] = None
    """tokens per instance crop; more gives a higher resolution, in proportionally more time;
    default: 256, or down to 144 for small instances under the compact backbone"""
    detection_tokens: Annotated[int | None, Field(alias="finder_tokens", ge=16, le=4096)] = None
    """tokens per image for detection; default: 256 to 1024, from the size of small instances"""
    high_resolution_tokens: Annotated[int | None, Field(alias="finer_tokens", ge=16, le=4096)] = (
        None
    )
    """under `dinov2`, tokens of a second detection pass on images with small detections;
    default: no such pass"""
    block_count: Annotated[int, Field(alias="blocks", ge=1, le=12)] = 10
    """DINOv2 blocks to run; fewer is faster and less accurate"""
    early_block: Annotated[int | None, Field(ge=1, le=11)] = None
    """earlier DINOv2 block whose tokens are concatenated to the last one's; doubles the cache"""


class HeadConfig(BaseConfig):
    """The size of the detection and pose heads."""

    large_heads: bool = False
    """use a wider detection head and a wider, deeper pose head, for thousands of instances"""


class OptimizerConfig(BaseConfig):
    """The length of the heads' training."""

    step_count: Annotated[int | None, Field(alias="steps", ge=1, le=1_000_000)] = None
    """optimizer steps of the pose head (the other heads scale with it); default: 0.8 per view,
    or 0.3 to 0.4 under the compact backbone"""


class InferenceConfig(BaseConfig):
    """The inference options that are stored in the model."""

    pass_count: Annotated[int, Field(alias="passes", ge=1, le=2)] = 2
    """forward passes per instance at inference; 1 is faster and slightly less accurate"""
    early_exit_confidence: Annotated[Fraction, Field(alias="sure")] = 1
    """early exit: skip the second pass if the first pass's mean confidence exceeds this"""
    use_refinement_head: Annotated[bool, Field(alias="pixel")] = True
    """train and apply the refinement head, which corrects each keypoint from a pixel patch"""
    rescore: bool = False
    """multiply the detection score by the pose confidence, as the compact backbone always does;
    improves the ranking of people"""


class NetworkConfig(AugmentationConfig, HeadConfig, OptimizerConfig, InferenceConfig):
    """The network engine."""
