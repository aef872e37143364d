"""Run Snakemake as a child process that stops with this one, however this one is stopped."""

import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from lcapose.runtime.process import INTERRUPTED_EXIT_STATUS

STOP_TIMEOUT = 30  # seconds for Snakemake to cancel its jobs, before it is killed

# The leader of the workflow's process group. Its standard input is a pipe from this process, which
# the kernel closes even after SIGKILL; it then kills the group.
_WATCHDOG_COMMAND = ("/bin/sh", "-c", "trap '' HUP INT TERM TSTP; read -r line; kill -s KILL 0")


class WorkflowProcess:
    """A context manager that runs `command` and its descendants in a process group of their own.

    SIGINT, SIGTERM and SIGHUP become a SIGINT to the whole group: Snakemake waits for its running
    jobs on any signal that they do not get too. SIGTSTP suspends the group with this process. A
    signal that is ignored, as SIGHUP is under nohup, stays ignored. Use it in the main thread.

    Args:
        command: The program and its arguments.
        **popen_options: Further keywords for `subprocess.Popen`.

    Attributes:
        process: The running command.
        is_interrupted: Whether a signal has asked it to stop.
    """

    def __init__(self, command: Sequence[str], **popen_options: Any) -> None:
        self._command = command
        self._popen_options = popen_options
        self._kill_timer = threading.Timer(STOP_TIMEOUT, self._signal_group, [signal.SIGKILL])
        self.is_interrupted = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._watchdog = stack.enter_context(
                subprocess.Popen(_WATCHDOG_COMMAND, stdin=subprocess.PIPE, process_group=0)
            )
            stack.callback(self._kill_timer.cancel)
            self._install_signal_handlers(stack)
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                process_group=self._watchdog.pid,
                **self._popen_options,
            )
            self._exit_stack = stack.pop_all()
        if self.is_interrupted:  # the signal may have come before the process existed
            self._signal_group(signal.SIGINT)
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._exit_stack, self.process:  # closes its pipes and waits for it
            self._signal_group(signal.SIGKILL)

    def wait(self) -> int:
        """Wait for the command, and return the exit status that a shell would report."""
        return_code = self.process.wait()
        if self.is_interrupted:
            return INTERRUPTED_EXIT_STATUS
        return return_code if return_code >= 0 else 128 - return_code

    def _install_signal_handlers(self, stack: ExitStack) -> None:
        """Install the handlers, and make `stack` restore the previous ones."""
        handlers = {
            signal.SIGINT: self._interrupt,
            signal.SIGTERM: self._interrupt,
            signal.SIGHUP: self._interrupt,
            signal.SIGTSTP: self._suspend,
        }
        for signal_number, handler in handlers.items():
            previous_handler = signal.getsignal(signal_number)
            stack.callback(signal.signal, signal_number, previous_handler)
            if previous_handler != signal.SIG_IGN:
                signal.signal(signal_number, handler)
            elif signal_number == signal.SIGINT:
                # A shell ignores it for background commands. The child must not inherit that, and
                # `exec` resets a handled signal to its default action.
                signal.signal(signal_number, lambda *_: None)

    def _interrupt(self, *_: object) -> None:
        if not self.is_interrupted:
            self.is_interrupted = True
            self._kill_timer.start()
        self._signal_group(signal.SIGINT)

    def _suspend(self, *_: object) -> None:
        self._signal_group(signal.SIGTSTP)
        os.kill(os.getpid(), signal.SIGSTOP)  # returns on SIGCONT
        self._signal_group(signal.SIGCONT)

    def _signal_group(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS: a group of only zombies
            os.killpg(self._watchdog.pid, signal_number)
