"""The `detection` section: the score threshold and test inference."""

from typing import Annotated

from pydantic import Field

from lcapose.config.base import BaseConfig


class ThresholdConfig(BaseConfig):
    """How a model's score threshold is calibrated on held-out data."""

    false_positive_cost: Annotated[float, Field(alias="false_alarm_cost", gt=0)] = 1
    """the threshold minimizes the miss rate plus this weight times the false positive rate (the
    fraction of negative images with a detection), on held-out data"""
    false_positive_rate: Annotated[float | None, Field(alias="false_alarms", ge=0, le=1)] = None
    """target false positive rate, regardless of the miss rate; overrides `false_alarm_cost`"""


class EvaluationConfig(BaseConfig):
    """Inference on the test split and the validation folds."""

    extra_detection_count: Annotated[int, Field(alias="evaluated_people", ge=0, le=100)] = 3
    """detections kept per image beyond the labelled instances, for threshold-free metrics"""


class DetectionConfig(ThresholdConfig, EvaluationConfig):
    """The score threshold and evaluation (all engines)."""
