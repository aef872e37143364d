"""Create ONNX Runtime sessions. This is the only module that imports ONNX Runtime."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from lcapose.runtime.parallel import count_usable_cores

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_LOG_ERRORS_ONLY = 3
_MAX_SESSION_THREADS = 4  # the operators are too short to gain from more

_multithreaded_sessions: "weakref.WeakSet[InferenceSession]" = weakref.WeakSet()


def _leak_inherited_sessions() -> None:
    """Keep a forked child from freeing its parent's multithreaded sessions.

    Their destructor joins worker threads, which `fork` does not copy, so it would never return.
    """
    for session in _multithreaded_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_leak_inherited_sessions)


def create_session(serialized_model: bytes, threads: int = 1) -> "InferenceSession":
    """Create a CPU inference session, with ONNX Runtime's telemetry disabled.

    Args:
        serialized_model: The bytes of an ONNX model.
        threads: The number of threads that one inference call may use.
    """
    # ONNX Runtime reads this variable when it loads, so the import must follow it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_ERRORS_ONLY
    # Idle worker threads would otherwise spin between calls, and take cores from other work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(serialized_model, options, ["CPUExecutionProvider"])
    if threads > 1:
        _multithreaded_sessions.add(session)
    return session


class SessionPool:
    """The sessions of one graph, each created on first use. It is thread-safe and fork-safe.

    Args:
        build_graph: Returns the serialized ONNX model. It is called once for each session.
    """

    def __init__(self, build_graph: Callable[[], bytes]) -> None:
        self._build_graph = build_graph
        self._sessions: dict[tuple[int, int], InferenceSession] = {}
        self._lock = threading.Lock()

    def get_session(self, threads: int = 1) -> "InferenceSession":
        """Return this process's session for `threads`, capped at 4 and at the usable cores."""
        threads = min(threads, count_usable_cores(), _MAX_SESSION_THREADS)
        key = (threads, os.getpid())
        if key not in self._sessions:
            with self._lock:
                if key not in self._sessions:
                    self._sessions[key] = create_session(self._build_graph(), threads)
        return self._sessions[key]
