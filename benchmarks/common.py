"""Helpers that the benchmark scripts share."""

import os
import subprocess
import sys
from pathlib import Path


def get_directory(variable: str = "LCAPOSE_DATA") -> Path:
    """Return the absolute path in the environment variable `variable`, or exit if it is unset."""
    if not os.environ.get(variable):
        sys.exit(f"this benchmark reads the directory ${variable}, which is not set")
    return Path(os.environ[variable]).absolute()


def build_command(*arguments: object) -> list[str]:
    """Return the command line that runs `lcapose` with `arguments` in this interpreter."""
    return [sys.executable, "-m", "lcapose", *map(str, arguments)]


def run_lcapose(*arguments: object) -> str:
    """Run `lcapose` with `arguments`, and return its standard output. Raise if it fails."""
    return subprocess.check_output(build_command(*arguments), text=True)
