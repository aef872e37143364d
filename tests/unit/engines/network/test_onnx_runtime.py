"""The lifetime of ONNX Runtime sessions."""

import subprocess
import sys
import weakref

import numpy as np

from lcapose.engines.network import onnx_runtime
from lcapose.engines.network.onnx_builder import GraphBuilder

FORK_SCRIPT = """
import os, signal, sys
import numpy as np
from lcapose.engines.network import onnx_runtime
onnx_runtime.count_usable_cores = lambda: 2
graph = sys.stdin.buffer.read()
pool = onnx_runtime.SessionPool(lambda: graph)
parent_session = pool.get_session(2)
if os.fork() == 0:
    signal.alarm(60)
    assert pool.get_session(2) is not parent_session
    print(pool.get_session(2).run(None, {"x": np.ones(1, "f4")})[0], flush=True)
    del pool, parent_session
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def build_negation_graph():
    builder = GraphBuilder()
    return builder.serialize(builder.add_node("Neg", builder.add_input("x", np.float32, (1,))))


def test_sessions_are_shared_by_capped_thread_count_and_freed_with_their_pool(monkeypatch):
    monkeypatch.setattr(onnx_runtime, "count_usable_cores", lambda: 2)
    pool = onnx_runtime.SessionPool(build_negation_graph)
    assert pool.get_session(8) is pool.get_session(2)
    assert pool.get_session(1) is not pool.get_session(2)
    session_reference = weakref.ref(pool.get_session(2))
    del pool
    assert session_reference() is None


def test_forked_child_runs_and_releases_a_multithreaded_pool():
    output = subprocess.check_output(
        [sys.executable, "-c", FORK_SCRIPT], input=build_negation_graph()
    )
    assert output == b"[-1.]\n"
