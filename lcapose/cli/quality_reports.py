"""`lcapose predict --report`: the quality report as one more output of the command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lcapose.errors import InputError
from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
)
from lcapose.structures.selection import Roi

_SUFFIX = ".html"


class QualityReports:
    """Writes the quality reports of one run.

    Args:
        path: The value of `--report`.
        model_name: The value of `--model`.
        roi: The region that is analysed; None for the whole frame.

    Attributes:
        format: The format of the reports, for `plan_outputs`.
        summaries: One line for each completed report, by its path.

    Raises:
        InputError: If `path` does not name an HTML file.
    """

    def __init__(self, path: Path, model_name: str, roi: Roi | None) -> None:
        if not path.name.lower().endswith(_SUFFIX):
            raise InputError(f"{path}: the name of a --report must end in {_SUFFIX}")
        self.format = OutputFormat(_SUFFIX, self._open_writer, is_single_video=True)
        self.summaries: dict[Path, str] = {}
        self._model_name = model_name
        self._roi = roi

    @contextmanager
    def _open_writer(
        self, output: OutputFile, context: PredictionContext
    ) -> Iterator[WritePrediction]:
        from lcapose.reporting.quality.statistics import VideoStatistics

        statistics: VideoStatistics | None = None

        def add_prediction(prediction: FramePrediction) -> None:
            nonlocal statistics
            statistics = statistics or VideoStatistics(
                prediction, context.skeleton, subject_count=context.subject_count, roi=self._roi
            )
            statistics.add(prediction)

        yield add_prediction
        from lcapose.reporting.quality.page import render_quality_page, summarize_quality

        assert statistics, "a single-video output is opened by its first prediction"
        statistics.episodes.finish()
        page = render_quality_page(statistics, self._model_name)
        output.temporary_path.write_text(page, encoding="utf-8", errors="backslashreplace")
        self.summaries[output.path] = summarize_quality(statistics)
