"""The base class of all settings, and the field types that they share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
Fraction = Annotated[float, Field(ge=0, le=1)]


class BaseConfig(BaseModel):
    """An immutable group of settings.

    Python code uses the field names. Configuration files, job parameters and artifacts use the
    aliases. The string below a field is its help text in config.yaml and docs/configuration.md.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
        validate_by_name=True,
        defer_build=True,
    )

    @classmethod
    def get_keys(cls) -> dict[str, str]:
        """Return a mapping from each YAML key to its field name."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as JSON-compatible values under their YAML keys."""
        return self.model_dump(mode="json", by_alias=True)
