"""`lcapose index`: create or update an index of the people in photos."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lcapose.cli.terminal import show_progress
from lcapose.retrieval.indexing import update_index
from lcapose.runtime.process import INTERRUPTED_EXIT_STATUS, StopRequest

_SKIPPED_EXIT_STATUS = 1

logger = logging.getLogger(__name__)


def index_photos(paths: Sequence[Path], index_path: Path, stop: StopRequest, **options: Any) -> int:
    """Call `update_index` with `options`, and report the result.

    Returns:
        The exit status: 0, 1 if an input was skipped, or 130 if `stop` ended the run.
    """

    def track_progress(results: Iterable, total: int) -> Iterable:
        stop.is_deferred = True  # from here on, there is work to save
        return show_progress(results, total, unit="photo")

    summary = update_index(
        paths,
        index_path,
        track_progress=track_progress,
        is_stopped=lambda: stop.is_requested,
        **options,
    )
    if not summary.photo_count:
        logger.info("stopped early; repeat the command to resume")
        return INTERRUPTED_EXIT_STATUS
    logger.info("%s: %s", index_path, summary)
    return _SKIPPED_EXIT_STATUS if summary.errors else 0
