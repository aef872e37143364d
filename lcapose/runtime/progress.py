"""Progress events that workflow jobs send to `lcapose train`, as lines on standard output."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TextIO, TypeVar

Item = TypeVar("Item")

PROGRESS_VARIABLE = "LCAPOSE_PROGRESS"  # the monitor sets this environment variable to get events
EVENT_PREFIX = "lcapose-progress "
_EVENT_INTERVAL_SECONDS = 0.5


def get_message_stream() -> TextIO:
    """Return the stream for warnings and errors.

    It is stdout under the progress monitor, which displays stdout and redirects stderr to a log.
    """
    return sys.stdout if PROGRESS_VARIABLE in os.environ else sys.stderr


def emit_progress_event(**event: Any) -> None:
    """Send one event to the progress monitor, if there is one.

    Args:
        **event: Either `pending_jobs`, the expected work of each job by its log path, or `job`,
            a log path, with `fraction`, the completed fraction of that job.
    """
    if PROGRESS_VARIABLE in os.environ:
        os.write(1, f"{EVENT_PREFIX}{json.dumps(event)}\n".encode())


def track_progress(items: Iterable[Item], total: int, job: str) -> Iterator[Item]:
    """Yield `items`, periodically reporting the fraction of `total` that `job` has consumed."""
    last_event_time = time.monotonic()
    for completed_count, item in enumerate(items):
        if time.monotonic() > last_event_time + _EVENT_INTERVAL_SECONDS:
            last_event_time = time.monotonic()
            emit_progress_event(job=job, fraction=completed_count / total)
        yield item
