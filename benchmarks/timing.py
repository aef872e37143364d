"""Timers for functions, for lcapose's commands and for MediaPipe."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import build_command

# Returns MediaPipe's seconds for an image (height, width, 3) or a video (frames, height, width, 3).
MediaPipeTimer = Callable[[np.ndarray], float]


class CommandUsage(NamedTuple):
    """The wall time and the peak resident memory of a process."""

    seconds: float
    peak_megabytes: float


def time_call(function: Callable, *arguments: object) -> float:
    """Return the wall time of `function(*arguments)` in seconds."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def time_command(*arguments: object, **environment: str) -> CommandUsage:
    """Run `lcapose` with `arguments` and extra `environment` variables. Linux only."""
    command = build_command(*arguments)
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | environment
    )
    peak_megabytes = 0.0
    # The child's `ru_maxrss` would include this process's memory, so poll its VmHWM instead.
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        if fields := status.partition("VmHWM:")[2].split():
            peak_megabytes = int(fields[0]) / 1024
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return CommandUsage(time.perf_counter() - start, peak_megabytes)


@contextmanager
def start_mediapipe(python: str) -> Iterator[MediaPipeTimer]:
    """Start mediapipe_worker.py in the interpreter `python`, and yield a timer that calls it."""
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            [python, Path(__file__).with_name("mediapipe_worker.py")],
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as worker,
    ):

        def time_mediapipe(pixels: np.ndarray) -> float:
            path = Path(directory, "pixels.npy")
            np.save(path, pixels)
            print(path, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        yield time_mediapipe
