"""The entries of the `definitions` section, each of which describes a data set."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from lcapose.config.base import BaseConfig, Name
from lcapose.config.clothing import AttributeConfig

SourceName = Literal["buffy", "parse", "fashionista", "coco", "coco-sample", "lsp-extended"]
SkeletonName = Literal["upper-body", "full-body", "coco"]


class LabelSetting(NamedTuple):
    """One set of labels in a data set's definition.

    Attributes:
        key: The name of the labels' path in `Job.source_paths`.
        source: The name of its image directory there.
        annotations: The configured path of the labels, or in a stage their digest.
        images: The configured image directory, if any.
    """

    key: str
    source: str
    annotations: str
    images: str | None


class SkeletonConfig(BaseConfig):
    """Overrides for the skeleton of a custom data set. Joints are given by name."""

    edges: Annotated[list[tuple[str, str]] | None, Field(min_length=1)] = None
    limbs: list[tuple[str, str, str]] | None = None
    mirror_pairs: Annotated[list[tuple[str, str]] | None, Field(alias="mirror")] = None
    skin: str | None = None
    sides: Literal["own", "facing"] | None = None
    sigmas: dict[str, Annotated[float, Field(gt=0)]] | None = None


class SyntheticConfig(BaseConfig):
    """The image counts of a synthetic data set."""

    train_count: Annotated[int, Field(alias="train", ge=10)]
    test_count: Annotated[int, Field(alias="test", ge=1)]
    negative_count: Annotated[int, Field(alias="backgrounds", ge=10)]


class DatasetConfig(BaseConfig):
    """The definition of one data set. docs/configuration.md describes each key.

    A stage receives content digests in place of `annotations`, `test_annotations` and a
    `negatives` directory, and finds the paths in `Job.source_paths`. Moving the data therefore
    reruns nothing, and editing it does.
    """

    sources: tuple[SourceName, ...] = ()
    synthetic: Annotated[SyntheticConfig | None, Field(alias="drawn")] = None
    annotations: str | list[str] | None = None
    images: str | list[str] | None = None
    test_annotations: str | None = None
    test_images: str | None = None
    test_fraction: Annotated[float, Field(alias="test_share", gt=0, lt=1)] = 0.2
    category: str | None = None
    label_orientation: Annotated[
        Literal["displayed", "stored"] | None, Field(alias="labelled_on")
    ] = None
    skeleton: SkeletonName | SkeletonConfig | None = None
    negatives: str | None = None
    exhaustively_labeled: Annotated[bool, Field(alias="everyone_labelled")] = False
    use_clothing_images: Annotated[bool, Field(alias="clothing_photos")] = False
    named_attributes: bool = False
    attributes: dict[Name, AttributeConfig] | None = None
    settings: dict[str, Any] | None = None

    def list_training_labels(self) -> list[LabelSetting]:
        """Return the sets of `annotations`. Their sources are `own`, `own-2` and so on."""
        paths = [self.annotations] if isinstance(self.annotations, str) else self.annotations or []
        settings = []
        for index, path in enumerate(paths):
            suffix = f"-{index + 1}" if index else ""
            images = self.images[index] if isinstance(self.images, list) else self.images
            settings.append(LabelSetting(f"annotations{suffix}", f"own{suffix}", path, images))
        return settings

    def get_test_labels(self) -> LabelSetting | None:
        """Return the set of `test_annotations`. Its images default to the first set's."""
        if not self.test_annotations:
            return None
        images = self.test_images or self.list_training_labels()[0].images
        return LabelSetting("test_annotations", "own-test", self.test_annotations, images)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        origins = (self.sources, self.synthetic, self.annotations)
        if sum(bool(origin) for origin in origins) != 1:
            raise ValueError("expected exactly one of `annotations`, `sources` and `drawn`")
        if not self.annotations and (self.images or self.test_annotations or self.test_images):
            raise ValueError("`images`, `test_annotations` and `test_images` require `annotations`")
        set_count = len(self.annotations) if isinstance(self.annotations, list) else 1
        if isinstance(self.images, list) and len(self.images) != set_count:
            raise ValueError(
                f"`images` lists {len(self.images)} directories, expected one for each of the "
                f"{set_count} `annotations`"
            )
        if self.test_images and not self.test_annotations:
            raise ValueError("`test_images` requires `test_annotations`")
        if not self.annotations and isinstance(self.skeleton, SkeletonConfig):
            raise ValueError("a custom `skeleton` requires `annotations`")
        if self.named_attributes and not isinstance(self.skeleton, str):
            raise ValueError("`named_attributes` requires a built-in `skeleton`")
        return self
