"""`lcapose predict`: run the estimator over files, and write its predictions."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lcapose.cli.output_paths import (
    OutputPlan,
    OutputWriter,
    list_output_files,
    open_stdout_writer,
    plan_outputs,
    select_formats,
)
from lcapose.cli.quality_reports import QualityReports
from lcapose.cli.terminal import show_progress
from lcapose.config.methods import ENGINES
from lcapose.errors import InputError
from lcapose.estimator import PoseEstimator
from lcapose.io.discovery import discover_inputs
from lcapose.io.frame_timing import FrameRateMonitor
from lcapose.io.frames import Frame, estimate_frame_count, is_video
from lcapose.io.generated_files import GeneratedFileBatch, check_replaceable
from lcapose.io.overlays import OverlayTarget, OverlayWriter, list_overlay_paths, plan_overlays
from lcapose.io.predictions.base import FramePrediction, PredictionContext
from lcapose.io.selection import FrameSelection, restore_predictions
from lcapose.reporting.drawing import MIN_DRAWN_CONFIDENCE, draw_overlay
from lcapose.reporting.frame_marks import draw_frame_index, draw_roi
from lcapose.runtime.process import INTERRUPTED_EXIT_STATUS, StopRequest, pause_garbage_collection
from lcapose.structures.skeleton import PERSON_CATEGORY, Skeleton

_PARTIAL_EXIT_STATUS = 1

logger = logging.getLogger(__name__)


@dataclass
class _RunSummary:
    """Counts of what a run has processed, and of what it has skipped."""

    image_count: int = 0
    subject_count: int = 0
    error_count: int = 0

    def report_error(self, message: str) -> None:
        """Log an error that does not end the run."""
        self.error_count += 1
        logger.warning("%s", message)


class _OverlayRenderer:
    """Draws each prediction on its whole frame, marks `selection` on it, and passes it to `writer`.

    The overlay of a range of frames starts with the first of them, and so does its audio.
    """

    def __init__(
        self,
        writer: OverlayWriter,
        skeleton: Skeleton,
        selection: FrameSelection,
        min_confidence: float,
    ) -> None:
        self.writer = writer
        self._skeleton = skeleton
        self._selection = selection
        self._min_confidence = min_confidence
        self._first_frame: Frame | None = None

    def write(self, prediction: FramePrediction) -> None:
        frame = prediction.frame
        canvas = draw_overlay(
            prediction.pixels, self._skeleton, prediction.people, self._min_confidence
        )
        if self._selection.roi:
            draw_roi(canvas, self._selection.roi)
        if self._selection.frame_range and frame.index is not None:
            draw_frame_index(canvas, frame.index)
            if self._first_frame is None or self._first_frame.path != frame.path:
                self.finish(is_stopped=False)
                self._first_frame = frame
            offset = self._first_frame.time or 0
            time = (frame.time or 0) - offset
            frame = replace(frame, time=time, start_time=frame.start_time + offset)
        self.writer.write(frame, canvas)

    def finish(self, is_stopped: bool) -> None:
        """Complete the current overlay, with later audio only if it shows the whole video."""
        self.writer.finish(is_complete=not (is_stopped or self._selection.frame_range))


def predict_files(
    paths: Sequence[Path],
    model: str,
    estimator_options: dict[str, Any],
    stop: StopRequest,
    *,
    outputs: Sequence[Path],
    draw: Path | None,
    report: Path | None,
    selection: FrameSelection,
    ids_from: Path | None,
    force: bool,
    smooth: bool,
) -> int:
    """Predict the poses in `paths` and write them. If this raises, no file was replaced.

    Args:
        paths: Images, videos and directories.
        model: A shipped model's name or a model file.
        estimator_options: Keyword arguments of `PoseEstimator.load`.
        stop: Ends the run early, keeping the predictions so far.
        outputs: The files to write; if empty, COCO JSON is printed.
        draw: The directory for overlays, if any.
        report: The HTML file of the quality report, if any.
        selection: The part of each input that is analysed.
        ids_from: The ground truth whose ids a `.results.json` uses.
        force: Replace files that lcapose did not write, or that were changed since.
        smooth: Smooth each track over time.

    Returns:
        The exit status: 0, 1 if an input or an output was skipped, or 130 if stopped.
    """
    formats = select_formats(outputs, ids_from)
    reports = None
    if report:
        reports = QualityReports(report, model, selection.roi)
        formats[report] = reports.format
    listing = discover_inputs(paths)
    frame_counts = {path: estimate_frame_count(path) for path in listing.files}
    multiframe_paths = [path for path, count in frame_counts.items() if count > 1 or is_video(path)]
    plans = plan_outputs(formats, listing.files, multiframe_paths)
    overlay_targets = plan_overlays(draw, listing.files, frame_counts) if draw else {}
    if not force:
        files = list_output_files(plans)
        for path, target in overlay_targets.items():
            files += list_overlay_paths(target.base_path, frame_counts[path])
        check_replaceable(files)
    estimator = _load_estimator(model, estimator_options)

    summary = _RunSummary()
    for line in listing.describe_skipped():
        logger.info("%s", line)
    for message in listing.errors:
        summary.report_error(f"skipped {message}")
    if draw:
        draw.mkdir(parents=True, exist_ok=True)
    context = PredictionContext(
        estimator.skeleton,
        attribute_names=estimator.attribute_names,
        input_paths=list(listing.files),
        ids_from=ids_from,
        subject_count=estimator.max_people,
        has_attribute_confidence=estimator.has_attribute_confidence,
        frame_range=selection.frame_range,
    )
    predictions = estimator.stream_predictions(
        (frame for path in listing.files for frame in selection.read_frames(path)),
        smooth=smooth,
        is_stopped=lambda: stop.is_requested,
        is_single_image=len(listing.files) == 1 and not multiframe_paths,
    )
    stop.is_deferred = True
    total = sum(len(selection.list_indices(count)) for count in frame_counts.values())
    unit = "frame" if multiframe_paths else "image"
    min_confidence = MIN_DRAWN_CONFIDENCE if estimator.model.predicts_visibility else 0
    with GeneratedFileBatch(force) as batch:
        overlay_writer = OverlayWriter(overlay_targets, batch, summary.report_error)
        try:
            _write_predictions(
                show_progress(restore_predictions(predictions), total, unit=unit),
                context,
                plans=plans,
                is_printed=not outputs,
                overlay_targets=overlay_targets,
                overlays=_OverlayRenderer(
                    overlay_writer, estimator.skeleton, selection, min_confidence
                ),
                batch=batch,
                stop=stop,
                summary=summary,
            )
            batch.commit()
        except (InputError, OSError) as error:
            if batch.committed_paths:
                summary.report_error(f"{error}; files written: {len(batch.committed_paths)}")
            elif stop.is_requested and not summary.image_count:
                summary.report_error(str(error))
            else:
                raise
    _log_summary(summary, model, estimator.skeleton.category, stop.is_requested)
    for path, line in reports.summaries.items() if reports else ():
        if path.resolve() in batch.committed_paths:
            logger.info("%s: %s", path, line)
    if stop.is_requested:
        return INTERRUPTED_EXIT_STATUS
    return _PARTIAL_EXIT_STATUS if summary.error_count else 0


def _load_estimator(model: str, options: dict[str, Any]) -> PoseEstimator:
    """Load the model and import its engine, with shortcuts that need lcapose to own the process."""
    with pause_garbage_collection():
        estimator = PoseEstimator.load(model, **options)
        engine = ENGINES.get(estimator.model.engine)
        if engine and engine.uses_kernels:
            from lcapose.runtime.jit import initialize_numba_without_blas

            initialize_numba_without_blas()
    return estimator


def _write_predictions(
    predictions: Iterable[FramePrediction | InputError],
    context: PredictionContext,
    *,
    plans: Mapping[Path, OutputPlan],
    is_printed: bool,
    overlay_targets: Mapping[Path, OverlayTarget],
    overlays: _OverlayRenderer,
    batch: GeneratedFileBatch,
    stop: StopRequest,
    summary: _RunSummary,
) -> None:
    """Complete the outputs and overlays in `batch`, or raise `InputError` if there are none."""
    frame_rates = FrameRateMonitor()
    with ExitStack() as stack:
        writer = stack.enter_context(OutputWriter(plans, context, batch, summary.report_error))
        stack.enter_context(closing(overlays.writer))
        print_prediction = stack.enter_context(open_stdout_writer(context)) if is_printed else None
        for prediction in predictions:
            if isinstance(prediction, InputError):
                summary.report_error(f"skipped {prediction}")
                continue
            writer.write(prediction)
            if print_prediction:
                print_prediction(prediction)
            if prediction.frame.path in overlay_targets:
                overlays.write(prediction)
            frame_rates.add(prediction.frame)
            summary.image_count += 1
            summary.subject_count += len(prediction.people)
            if not (is_printed or writer.has_outputs or overlay_targets):
                break
        if not summary.image_count:
            cause = "stopped early" if stop.is_requested else "nothing could be read"
            raise InputError(f"{cause}, so nothing was written")
        writer.finish()
        overlays.finish(stop.is_requested)
    if not (is_printed or writer.completed_count or overlays.writer.completed_count):
        raise InputError("every output failed, so nothing was written")
    if any(plan.format.assumes_constant_fps for plan in plans.values()):
        for message in frame_rates.describe_irregular_files():
            logger.warning("%s", message)


def _log_summary(summary: _RunSummary, model: str, category: str, is_stopped: bool) -> None:
    noun = "people" if category == PERSON_CATEGORY else "subjects"
    if summary.image_count and not summary.subject_count:
        logger.info(
            "the model `%s` found no %s; see --model, --threshold and --smallest", model, noun
        )
    note = "; stopped early" if is_stopped else ""
    logger.info("images: %d, %s: %d%s", summary.image_count, noun, summary.subject_count, note)
