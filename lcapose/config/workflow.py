"""The root of the configuration, and the settings that a data set or an ablation may override."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from lcapose.config.ablations import AblationConfig
from lcapose.config.adjustment import AdjustmentConfig, FinalConfig
from lcapose.config.base import BaseConfig, Name
from lcapose.config.candidates import CandidatesConfig
from lcapose.config.clothing import AttributeConfig, ClothingConfig, get_preset_config
from lcapose.config.compact import CompactConfig
from lcapose.config.datasets import DatasetConfig
from lcapose.config.detection import DetectionConfig
from lcapose.config.index import IndexConfig
from lcapose.config.methods import ENGINES
from lcapose.config.mixture import MixtureConfig
from lcapose.config.network import NetworkConfig
from lcapose.config.presets import PRESETS
from lcapose.config.search import SearchConfig
from lcapose.config.videos import VideosConfig

# Directories of these names already exist in a results directory.
RESERVED_NAMES = ("default", "logs", "benchmarks", "work")
_DEFAULT_DATASETS = ("drawn",)
_MAX_VALUE_COMBINATIONS = 4096

FoldIndex = Annotated[int, Field(ge=0, le=4)]


class TrainingConfig(BaseConfig):
    """The settings that can differ between data sets and between ablations."""

    engine: str | None = None
    """`network`, `hog` or `compact`; default: `network` for data sets with `annotations`, otherwise
    `hog`"""
    shard_count: Annotated[int, Field(alias="shards", ge=1, le=1000)] = 2
    """parallel jobs per sharded stage; set it to the number of cores or nodes"""
    validation_folds: Annotated[tuple[FoldIndex, ...], Field(min_length=1)] = (0, 1, 2, 3, 4)
    """cross-validation folds that the targets `validation` and `ablation` score"""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """random seed"""
    attributes: dict[Name, AttributeConfig | None] = Field(default_factory=dict)
    network: NetworkConfig = Field(default_factory=NetworkConfig)
    compact: CompactConfig = Field(default_factory=CompactConfig)
    mixture: MixtureConfig = Field(default_factory=MixtureConfig)
    search: SearchConfig = Field(default_factory=SearchConfig)
    candidates: CandidatesConfig = Field(default_factory=CandidatesConfig)
    adjusted: AdjustmentConfig = Field(default_factory=AdjustmentConfig)
    lca_paper: Annotated[ClothingConfig, Field(alias="lca-paper")] = Field(
        default_factory=lambda: get_preset_config("lca-paper")
    )
    lca: ClothingConfig = Field(default_factory=lambda: get_preset_config("lca"))
    final: FinalConfig = Field(default_factory=FinalConfig)
    detection: DetectionConfig = Field(default_factory=DetectionConfig)

    @classmethod
    def get_section_types(cls) -> dict[str, type[BaseConfig]]:
        """Return the type of each nested section, by YAML key."""
        types = {key: cls.model_fields[name].annotation for key, name in cls.get_keys().items()}
        return {
            key: section_type
            for key, section_type in types.items()
            if isinstance(section_type, type) and issubclass(section_type, BaseConfig)
        }

    def get_preset(self, preset: str) -> ClothingConfig:
        """Return the section of `preset`, a key of `PRESETS`."""
        return getattr(self, self.get_keys()[preset])

    @field_validator("engine")
    @classmethod
    def _validate_engine(cls, engine: str | None) -> str | None:
        if engine is not None and engine not in ENGINES:
            raise ValueError(f"expected one of {', '.join(ENGINES)}")
        return engine

    @field_validator("lca_paper", "lca", mode="before")
    @classmethod
    def _apply_preset_defaults(cls, section: Any, info: ValidationInfo) -> Any:
        if not isinstance(section, dict):
            return section
        preset = next(key for key, name in cls.get_keys().items() if name == info.field_name)
        return PRESETS[preset].defaults | section

    @model_validator(mode="after")
    def _validate_attribute_combinations(self) -> Self:
        attributes = filter(None, self.attributes.values())
        count = math.prod(attribute.value_count for attribute in attributes)
        if count > _MAX_VALUE_COMBINATIONS:
            raise ValueError(
                f"attributes: the values form {count} combinations, "
                f"expected at most {_MAX_VALUE_COMBINATIONS}"
            )
        return self


class WorkflowConfig(TrainingConfig):
    """The settings of a whole run."""

    datasets: Annotated[tuple[Name, ...], Field(min_length=1)] = _DEFAULT_DATASETS
    """data sets to train on, by their names under `definitions`"""
    data_directory: Annotated[str | None, Field(alias="data_dir")] = None
    """directory of the published data sets; default: $LCAPOSE_DATA, otherwise data/"""
    results_directory: Annotated[str, Field(alias="results_dir", min_length=1)] = "results"
    """output directory for results, logs and artifacts"""
    download_host: str = "https://github.com"
    """base URL of the data set downloads; a mirror needs the same paths"""
    retrain: bool = False
    """allow retraining although this run omits settings that the existing model was trained with"""
    only_ablations: tuple[Name, ...] | None = None
    """names under `ablations` that the target `ablation` runs; default: all"""
    videos: VideosConfig = Field(default_factory=VideosConfig)
    index: IndexConfig = Field(default_factory=IndexConfig)
    definitions: dict[Name, DatasetConfig] = Field(default_factory=dict)
    ablations: dict[Name, AblationConfig] = Field(default_factory=dict)

    @field_validator("results_directory")
    @classmethod
    def _validate_results_directory(cls, directory: str) -> str:
        if {"{", "}"} & set(directory):
            raise ValueError("expected a path without braces, which Snakemake reads as wildcards")
        return directory

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        for key, section in (("datasets", "definitions"), ("only_ablations", "ablations")):
            defined_names = getattr(self, section)
            for name in getattr(self, key) or ():
                if name not in defined_names:
                    raise ValueError(
                        f"{key}: '{name}' is not under `{section}`; "
                        f"expected one of {', '.join(defined_names)}"
                    )
        for name, definition in self.definitions.items():
            if definition.annotations and self.datasets == _DEFAULT_DATASETS:
                raise ValueError(f"'{name}' is defined but not used; add `datasets: [{name}]`")
        for name in (*self.definitions, *self.ablations):
            if name in RESERVED_NAMES:
                raise ValueError(f"the name '{name}' is reserved; choose another")
        return self


class SetupCheckConfig(BaseConfig):
    """The settings of a data set's variants that can only be validated against its data.

    Attributes:
        engine: The data set's engine.
        default_attributes: The attributes of the default variant.
        required_attributes: The attributes that the data set or an ablation declares, with their
            names. Unlike shared attributes, they must fit the skeleton.
        weights_paths: The pretrained weights of all variants.
        compact_configs: The `compact` section of each variant.
        was_downloaded: Whether the rule `download` has already run.
    """

    engine: str
    default_attributes: dict[str, AttributeConfig]
    required_attributes: list[tuple[str, AttributeConfig]]
    weights_paths: list[str]
    compact_configs: list[CompactConfig]
    was_downloaded: bool
