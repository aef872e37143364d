"""The entries of the `ablations` section."""

from typing import Any, Self

from pydantic import field_validator, model_validator

from lcapose.config.base import BaseConfig, Name
from lcapose.config.methods import METHODS, get_config_sections


class AblationConfig(BaseConfig):
    """Overrides of the settings, which are compared with the defaults under one method."""

    method: str
    settings: dict[str, Any]

    @field_validator("method")
    @classmethod
    def _validate_method(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"expected one of {', '.join(METHODS)}")
        return method

    @model_validator(mode="after")
    def _validate_effect(self) -> Self:
        """Reject overrides that the method ignores: they would be reported as having no effect."""
        for section in self.settings:
            readers = [method for method in METHODS if section in get_config_sections(method)]
            if self.method not in readers:
                hint = f"use the method '{readers[-1]}'" if readers else "remove it"
                raise ValueError(f"`{section}` has no effect on '{self.method}'; {hint}")
        return self


class AblationsConfig(BaseConfig):
    """The ablations that apply to one data set, by name."""

    ablations: dict[Name, AblationConfig]
