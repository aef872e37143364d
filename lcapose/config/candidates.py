"""The `candidates` section: the training samples that both clothing presets share."""

from typing import Annotated

from pydantic import Field

from lcapose.config.base import BaseConfig


class CandidatePoolConfig(BaseConfig):
    """The size of each stick's candidate pool, in training and at inference."""

    candidate_count: Annotated[int, Field(alias="count", ge=2, le=64)] = 40
    """candidates per stick"""


class SamplingConfig(BaseConfig):
    """The number of training samples."""

    view_count: Annotated[int, Field(alias="views", ge=1, le=3000)] = 1400
    """augmented training samples in total, at most 8 per instance"""
    negative_image_count: Annotated[int, Field(alias="backgrounds", ge=0, le=500)] = 60
    """negative (person-free) images, used by the binary hinge loss"""


class CandidatesConfig(CandidatePoolConfig, SamplingConfig):
    """Candidate generation for the clothing model (hog engine)."""
