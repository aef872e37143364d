"""Log messages and progress on standard error.

Importing tqdm is a tenth of a command's start-up, so it waits until there is progress to show.
"""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")

PROGRESS_LOG_INTERVAL = 60  # seconds between progress lines, if standard error is no terminal
_BAR_DELAY = 1  # seconds before a progress bar appears

logger = logging.getLogger(__name__)


class _TerminalHandler(logging.Handler):
    """Writes records to the current `sys.stderr`, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # the terminal is gone after SIGHUP, but results are still written
            line = f"lcapose: {self.format(record)}"
            if "tqdm" in sys.modules:
                sys.modules["tqdm"].tqdm.write(line, sys.stderr)
            else:  # there is no bar
                sys.stderr.write(f"{line}\n")


_HANDLER = _TerminalHandler()


def configure_logging() -> None:
    """Print lcapose's messages from INFO up, and libraries' from WARNING up. It is idempotent."""
    logging.getLogger().addHandler(_HANDLER)
    logging.getLogger("lcapose").setLevel(logging.INFO)


def show_progress(items: Iterable[Item], total: int, *, unit: str) -> Iterable[Item]:
    """Iterate over `items` with a progress bar, or with a line a minute if there is no terminal.

    Args:
        items: The work items.
        total: Their expected number.
        unit: What an item is, in the singular, such as "image" or "frame".
    """
    if sys.stderr.isatty():
        return _show_bar(iter(items), total, unit)
    return _log_progress(items, total, unit)


def _show_bar(items: Iterator[Item], total: int, unit: str) -> Iterator[Item]:
    start_time = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if time.monotonic() - start_time >= _BAR_DELAY:
            from tqdm import tqdm

            yield from tqdm(items, total=total, initial=count, unit=unit, leave=False)
            return


def _log_progress(items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
    start_time = time.monotonic()
    last_log_time = start_time
    for count, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_log_time >= PROGRESS_LOG_INTERVAL:
            from tqdm import tqdm

            last_log_time = now
            remaining = tqdm.format_interval((now - start_time) / count * max(total - count, 0))
            logger.info("%d of %d %ss, %s left", count, max(total, count), unit, remaining)
