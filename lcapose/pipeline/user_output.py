"""What the planner and the stages show to the user: terminal messages and result files."""

import logging
from collections.abc import Iterable
from pathlib import Path

from lcapose.runtime.progress import get_message_stream

_ARTIFACT_DIRECTORY = "work"


class _MessageHandler(logging.Handler):
    """Prints records to the message stream that is current when they are emitted."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"lcapose: {self.format(record)}", file=get_message_stream(), flush=True)


def configure_warning_output() -> None:
    """Print the package's warnings and errors, unless its logger already has a handler."""
    logger = logging.getLogger("lcapose")
    if not logger.handlers:
        logger.addHandler(_MessageHandler(logging.WARNING))


def select_result_files(output_paths: Iterable[Path], results_directory: Path) -> list[Path]:
    """Return the outputs that are meant for users: neither hidden nor in a `work` directory.

    The workflow replaces such a file only if it wrote the file and nobody changed it since.
    """
    return [
        path
        for path in output_paths
        if _ARTIFACT_DIRECTORY not in path.relative_to(results_directory).parts[:2]
        and not path.name.startswith(".")
    ]
