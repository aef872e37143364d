"""The `hog` engine: a mixture of parts detects subjects, and a method's steps improve the poses."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from lcapose.config.methods import METHODS
from lcapose.engines.base import Detection, EngineOptions, PoseEstimate, Result
from lcapose.engines.hog.estimation import EstimationState
from lcapose.engines.hog.mixture.detection import detect_subjects
from lcapose.engines.hog.mixture.local_search import LocalSearchResult, search_in_box
from lcapose.engines.hog.mixture.search import EXHAUSTIVE_LEVELS
from lcapose.engines.hog.steps import STEPS
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.structures.geometry import compute_bounding_box

if TYPE_CHECKING:
    from lcapose.engines.hog.model import HogModel


class HogEngine:
    """Runs a `HogModel`. `lcapose.engines.base.Engine` specifies the methods.

    Attributes:
        model: The trained model.
        search: The model's search parameters, overridden by the caller's options.
    """

    prunes_by_threshold = True
    frame_measurer = None

    def __init__(self, model: "HogModel", options: EngineOptions) -> None:
        self.model = model
        self.search = model.search
        if options.min_size_fraction is not None:
            self.search = replace(self.search, min_size_fraction=options.min_size_fraction)
        if options.exhaustive:
            self.search = replace(self.search, levels_per_octave=EXHAUSTIVE_LEVELS)
        self._with_attributes = options.attributes

    def detect(
        self,
        image: ImagePyramid,
        on_detection: Callable[[Detection], Result],
        *,
        threshold: float,
        max_detections: int,
        threads: int,
    ) -> list[Result]:
        """Search the image pyramid. Each detection's state is its `LocalSearchResult`."""

        def report_detection(search_result: LocalSearchResult) -> Result:
            return on_detection(Detection(compute_bounding_box(search_result.parts), search_result))

        return detect_subjects(
            self.model.mixture,
            image,
            self.search,
            threshold=threshold,
            max_count=max_detections,
            threads=threads,
            postprocess=report_detection,
        )

    def estimate_pose(
        self, image: ImagePyramid, detection: Detection, *, method: str, threads: int
    ) -> PoseEstimate:
        """Run the steps of `method`, after a local search if `detection` is a caller's box."""
        search_result = detection.state
        if search_result is None:
            search_result = search_in_box(self.model.mixture, image, detection.box, threads)
        state = EstimationState(self.model, METHODS[method].preset, search_result, threads)
        return state.run_steps(
            [STEPS[name] for name in METHODS[method].steps],
            prune=not self.search.is_exhaustive,
            attributes=self._with_attributes,
        )
