"""Mock scheduler programs."""

import os


def install_programs(directory, monkeypatch, **scripts):
    """Write each shell script to `directory` under its keyword, and put that first on the PATH."""
    directory.mkdir(exist_ok=True)
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
