"""The `index` section: the index for search by clothing that the target `index` writes."""

from lcapose.config.base import BaseConfig


class IndexConfig(BaseConfig):
    """The index for search by clothing that the target `index` writes."""

    directory: str | None = None
    """directory that is searched recursively for photos"""
    model: str = "people"
    """`people`, or a model file from `lcapose attributes`"""
