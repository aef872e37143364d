"""The `hog` engine's model type: everything that its `model.h5` stores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lcapose.config.methods import METHODS, get_engine_methods
from lcapose.engines.base import Engine, EngineOptions
from lcapose.engines.hog.adjustment.fitted import Adjustment
from lcapose.engines.hog.adjustment.paper import AdjustmentParameters
from lcapose.engines.hog.adjustment.refinement import Refinement
from lcapose.engines.hog.clothing.model import ClothingModel
from lcapose.engines.hog.mixture.matlab_weights import read_matlab_weights
from lcapose.engines.hog.mixture.model import Mixture
from lcapose.engines.hog.mixture.search import SearchParameters
from lcapose.errors import InputError
from lcapose.structures.skeleton import Skeleton
from lcapose.structures.storage import get_stored_fields, stored

MIN_CANDIDATE_COUNT = 2
MAX_CANDIDATE_COUNT = 64

# For Yang and Ramanan's released weights. The Buffy model has 18 parts, and the PARSE model 26.
_MATLAB_SEARCH = SearchParameters(min_size_fraction=0.3, levels_per_octave=10)
_MATLAB_THRESHOLDS_BY_PART_COUNT = {18: -0.5, 26: -1.0}


@dataclass(frozen=True, eq=False, kw_only=True)
class HogModel:
    """A mixture of parts, with the optional models that improve its poses. An `EngineModel`.

    Attributes:
        engine: Always "hog"; it selects this class when a file is read.
        threshold: The default minimum score of a detection.
        threshold_note: A sentence that describes the data on which `threshold` was selected.
        mixture: The detector, which also proposes each stick's candidates.
        search: The detector's default scale range and resolution.
        candidate_count: The number of candidates for each stick.
        clothing: The clothing models by preset name.
        group_names: The name of each attribute value, by preset name and attribute name.
        adjustment_parameters: The parameters of the paper's adjustment.
        adjustment: The weights of the fitted adjustment. If None, that step is skipped.
        refinement: The sub-cell regression. If None, that step is skipped.
    """

    engine: str = stored("engine", default="hog")
    threshold: float = stored("threshold")
    threshold_note: str | None = stored("threshold_note", default=None)
    mixture: Mixture = stored("mixture")
    search: SearchParameters = stored("search")
    candidate_count: int = stored("candidates", default=40)
    clothing: dict[str, ClothingModel] = stored("clothing", default_factory=dict)
    group_names: dict[str, dict[str, list[str]]] = stored("group_names", default_factory=dict)
    adjustment_parameters: AdjustmentParameters = stored(
        "reading", default_factory=AdjustmentParameters
    )
    adjustment: Adjustment | None = stored("adjustment", default=None)
    refinement: Refinement | None = stored("refinement", default=None)

    def __post_init__(self) -> None:
        if not MIN_CANDIDATE_COUNT <= self.candidate_count <= MAX_CANDIDATE_COUNT:
            raise InputError(
                f"candidate_count is {self.candidate_count}, "
                f"expected {MIN_CANDIDATE_COUNT} to {MAX_CANDIDATE_COUNT}"
            )
        for preset in self.clothing:
            self._validate_clothing_skeleton(preset)
            self._validate_group_names(preset)
        if (self.adjustment or self.refinement) and not self.clothing:
            raise InputError(
                "clothing is empty, expected the clothing model that adjustment and refinement use"
            )
        if self.refinement:
            self.refinement.validate(self.skeleton)

    def _validate_clothing_skeleton(self, preset: str) -> None:
        """Raise `InputError` unless the clothing model of `preset` has the mixture's skeleton."""
        for field in get_stored_fields(Skeleton).values():
            actual = getattr(self.clothing[preset].layout.skeleton, field.name)
            expected = getattr(self.skeleton, field.name)
            if actual != expected:
                raise InputError(
                    f"clothing[{preset!r}].layout.skeleton.{field.name} is {actual!r}, "
                    f"expected the mixture's {expected!r}"
                )

    def _validate_group_names(self, preset: str) -> None:
        """Raise `InputError` unless `preset` has exactly one name for each attribute value."""
        attributes = self.clothing[preset].layout.attributes
        expected = {attribute.name: attribute.value_count for attribute in attributes}
        actual = None
        if preset in self.group_names:
            actual = {name: len(names) for name, names in self.group_names[preset].items()}
        if actual != expected:
            raise InputError(
                f"group_names[{preset!r}] has the name counts {actual}, expected {expected}"
            )

    @property
    def skeleton(self) -> Skeleton:
        """The joints that the model predicts."""
        return self.mixture.skeleton

    @property
    def methods(self) -> list[str]:
        """The methods whose clothing preset, if any, the model has. The last is the default."""
        names = [
            name
            for name in reversed(get_engine_methods(self.engine))
            if METHODS[name].preset in (None, *self.clothing)
        ]
        return sorted(names, key=lambda name: METHODS[name].rank)

    @property
    def has_attribute_confidence(self) -> bool:
        """False: the clothing model's scores are not calibrated."""
        return False

    @property
    def predicts_visibility(self) -> bool:
        """False: a joint's confidence is the agreement among its candidates."""
        return False

    @property
    def training_losses(self) -> dict[str, np.ndarray]:
        """Empty: the SVM objectives are in the training artifacts, not in the model."""
        return {}

    @property
    def uses_released_weights(self) -> bool:
        """Whether the mixture was imported from a MATLAB file instead of trained."""
        return self.mixture.feature_moments is None

    def get_attribute_names(self, method: str) -> list[str]:
        """Return the keys of `Person.attributes` under `method`."""
        preset = METHODS[method].preset
        return list(self.group_names[preset]) if preset else []

    def create_engine(self, options: EngineOptions) -> Engine:
        """Create a `HogEngine` that runs this model."""
        from lcapose.engines.hog.engine import HogEngine  # circular at module level

        return HogEngine(self, options)


def load_matlab_model(path: Path) -> HogModel:
    """Read Yang and Ramanan's released `.mat` weights as a model without clothing models."""
    mixture = read_matlab_weights(path)
    threshold = _MATLAB_THRESHOLDS_BY_PART_COUNT[len(mixture.filters)]
    return HogModel(threshold=threshold, mixture=mixture, search=_MATLAB_SEARCH)
