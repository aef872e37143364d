"""A variant is a data set under its default settings or under one ablation."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lcapose.config.ablations import AblationConfig, AblationsConfig
from lcapose.config.base import BaseConfig
from lcapose.config.clothing import REQUIRED_DESCRIPTORS, AttributeConfig, PresetAttributesConfig
from lcapose.config.compact import COMPACT_NETWORKS, NetworkScheduleConfig
from lcapose.config.datasets import DatasetConfig, SyntheticConfig
from lcapose.config.mixture import RELEASED_WEIGHTS
from lcapose.config.presets import PRESETS
from lcapose.config.workflow import TrainingConfig

DEFAULT_VARIANT = "default"

# What a rule can declare that it reads: a group of settings, or a key of `Variant.values`.
Setting = type[BaseConfig] | str

# The groups that are derived rather than configured, and their key in `Variant.values`.
_DERIVED_GROUPS: dict[type[BaseConfig], str] = {
    DatasetConfig: "data",
    SyntheticConfig: "data.drawn",
    AblationsConfig: "comparison",
}


@dataclass(frozen=True)
class Variant:
    """The resolved settings of one variant, and the values derived from them.

    Attributes:
        config: Its settings.
        methods: The methods that it evaluates: an ablation's one, or all of the engine's.
        data: The data set's definition, with content digests in place of paths.
        published_sources: The published sources that the data set needs.
        ablations: The ablations of the data set's engine.
        weights_digest: The digest of the file `mixture.weights`, if that is a path.
        datasets: The names of all data sets in the run.
    """

    config: TrainingConfig
    methods: list[str]
    data: DatasetConfig
    published_sources: list[str]
    ablations: dict[str, AblationConfig]
    weights_digest: str | None
    datasets: list[str]

    @property
    def folds(self) -> list[str]:
        """The names of the validation splits, such as `fold0`."""
        return [f"fold{index}" for index in sorted(set(self.config.validation_folds))]

    @property
    def attributes(self) -> dict[str, AttributeConfig]:
        """The attributes that are not disabled with null."""
        return {name: attribute for name, attribute in self.config.attributes.items() if attribute}

    def get_preset_attributes(self, preset: str) -> dict[str, AttributeConfig]:
        """Return the attributes with the sticks and the descriptor that `preset` uses."""
        attributes = {}
        for name, attribute in self.attributes.items():
            changes: dict[str, Any] = {"paper_sticks": None, "paper_descriptor": None}
            if PRESETS[preset].uses_paper_attributes:
                changes["sticks"] = attribute.paper_sticks or attribute.sticks
                changes["descriptor"] = attribute.paper_descriptor or attribute.descriptor
            attributes[name] = attribute.model_copy(update=changes)
        return attributes

    def get_descriptor_sticks(self) -> dict[str, list[str] | None]:
        """Return, for each descriptor, the sticks on which any preset needs it; None means all."""
        sticks: dict[str, set[str]] = {}
        on_all_sticks = set(REQUIRED_DESCRIPTORS)
        for preset in PRESETS:
            on_all_sticks.update(self.config.get_preset(preset).descriptors)
            for attribute in self.get_preset_attributes(preset).values():
                sticks.setdefault(attribute.descriptor, set()).update(attribute.sticks)
        on_some_sticks = {descriptor: sorted(labels) for descriptor, labels in sticks.items()}
        return on_some_sticks | dict.fromkeys(on_all_sticks)

    @cached_property
    def values(self) -> dict[str, Any]:
        """The JSON form of all settings and derived values, which `get_setting_keys` indexes."""
        values = self.config.to_dict()
        for preset in PRESETS:
            attributes = PresetAttributesConfig(attributes=self.get_preset_attributes(preset))
            values[preset] |= attributes.to_dict()
        return values | {
            "data": self.data.to_dict(),
            "comparison": AblationsConfig(ablations=self.ablations).to_dict(),
            "test": {"splits": ["test"]},
            "validation": {"splits": self.folds},
            "methods": self.methods,
            "published_sources": self.published_sources,
            "descriptor_sticks": self.get_descriptor_sticks(),
            "weights_digest": self.weights_digest,
            "datasets": self.datasets,
        }


def get_setting_keys(setting: Setting, preset: str | None = None) -> list[str]:
    """Return the dotted keys in `Variant.values` that `setting` stands for.

    Args:
        setting: A group of settings, or a dotted key.
        preset: Selects the section of a clothing group, or of a compact network. None selects all.
    """
    if isinstance(setting, str):
        return [setting]
    if setting in _DERIVED_GROUPS:
        sections = [_DERIVED_GROUPS[setting]]
    elif setting is PresetAttributesConfig:
        sections = list(PRESETS)
    elif setting is NetworkScheduleConfig:
        networks = [preset] if preset in COMPACT_NETWORKS else COMPACT_NETWORKS
        sections = [f"compact.{network}" for network in networks]
    else:
        section_types = TrainingConfig.get_section_types()
        sections = [key for key in section_types if issubclass(section_types[key], setting)]
    if not sections:
        raise TypeError(f"{setting.__name__} is not part of any section of TrainingConfig")
    if preset in sections:
        sections = [preset]
    return [f"{section}.{key}" for section in sections for key in setting.get_keys()]


def get_weights_path(config: TrainingConfig) -> Path | None:
    """Return the path of `mixture.weights`, or None unless it is a file of the user's."""
    path = config.mixture.weights_path
    return Path(path).expanduser() if path and path not in RELEASED_WEIGHTS else None
