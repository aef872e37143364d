"""The `search` section. It is separate from `mixture`, so that editing it retrains no mixture."""

from typing import Annotated

from pydantic import Field

from lcapose.config.base import BaseConfig, Fraction


class SearchConfig(BaseConfig):
    """The multi-scale search (hog engine)."""

    min_size_fraction: Annotated[float | None, Field(alias="smallest", ge=0.05, le=2)] = None
    """minimum person height as a fraction of the image's shorter side; default: 0.3, or less if
    the labelled instances are smaller"""
    levels_per_octave: Annotated[int, Field(ge=1, le=20)] = 3
    """pyramid levels per octave of the coarse search, which a local search refines; 10 or more is
    exhaustive"""
    size_prior: Fraction = 0
    """score penalty for people up to half the image's shorter side; 0.5 raises the recall of large
    people at the same false positive rate"""
