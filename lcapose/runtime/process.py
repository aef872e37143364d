"""Process-wide settings for lcapose's entry points: signal handling and garbage collection."""

import gc
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

INTERRUPTED_EXIT_STATUS = 130
_STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows has no SIGHUP
_COLLECTION_THRESHOLD = 100_000  # allocations; the default costs 0.2 s in Numba's later import


@dataclass
class StopRequest:
    """The state that a signal handler shares with the code that it interrupts.

    Attributes:
        is_deferred: While False, a signal terminates the process immediately.
        is_requested: Set by a signal that arrives while `is_deferred` is True.
    """

    is_deferred: bool = False
    is_requested: bool = False


@contextmanager
def handle_stop_signals() -> Iterator[StopRequest]:
    """Within the block, turn SIGINT, SIGTERM and SIGHUP into a request, so that writes can finish.

    A signal that is ignored, as under nohup, stays ignored. If a stop was requested, the process
    exits with INTERRUPTED_EXIT_STATUS when the block ends. It does not wait for worker threads,
    which may be compiling kernels, so the block must flush its output.
    """
    request = StopRequest()

    def handle_signal(*_: object) -> None:
        if not request.is_deferred:
            os._exit(INTERRUPTED_EXIT_STATUS)
        request.is_requested = True

    original_handlers = {}
    for number in signal.Signals:
        if number.name in _STOP_SIGNAL_NAMES and signal.getsignal(number) != signal.SIG_IGN:
            original_handlers[number] = signal.signal(number, handle_signal)
    try:
        yield request
        if request.is_requested:
            os._exit(INTERRUPTED_EXIT_STATUS)
    finally:
        for number, handler in original_handlers.items():
            signal.signal(number, handler)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Speed up the imports in the block, exempt their objects from collection, and collect less."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_COLLECTION_THRESHOLD)
        gc.enable()
