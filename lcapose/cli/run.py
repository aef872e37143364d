"""`lcapose run`: start Snakemake on the workflow that is installed with the package."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from lcapose.cli.workflow_process import WorkflowProcess
from lcapose.config.files import (
    CONFIG_ENTRY_OPTIONS,
    CONFIG_FILE_OPTIONS,
    check_repeated_options,
    read_config_file,
    validate_config_entry,
)
from lcapose.errors import InputError
from lcapose.pipeline.planning import SNAKEFILE, WORKFLOW_DIRECTORY


def get_snakemake_command() -> list[str]:
    """Return the command that runs lcapose's Snakefile, without further arguments."""
    return [sys.executable, "-m", "snakemake", "--snakefile", SNAKEFILE]


def run_workflow(arguments: Sequence[str]) -> int:
    """Run Snakemake with `arguments`, and return its exit status.

    Snakemake prints to this process's streams. See `WorkflowProcess` for signals.

    Raises:
        InputError: If a configuration file or entry in `arguments` is malformed. Snakemake parses
            them before the workflow can, and would print a traceback.
    """
    _validate_config_arguments(arguments)
    command = [*get_snakemake_command(), *map(_resolve_packaged_path, arguments)]
    with WorkflowProcess(command) as workflow:
        return workflow.wait()


def _validate_config_arguments(arguments: Sequence[str]) -> None:
    for file_name in _find_option_values(CONFIG_FILE_OPTIONS, arguments):
        path = Path(_resolve_packaged_path(file_name))
        if not path.is_file():
            raise InputError(f"{file_name}: no such configuration file. Put `--` before a target")
        read_config_file(path)
    for entry in _find_option_values(CONFIG_ENTRY_OPTIONS, arguments):
        validate_config_entry(entry)
    check_repeated_options(arguments)


def _resolve_packaged_path(argument: str) -> str:
    """Map `config/NAME` and `profiles/NAME` to the packaged ones, unless they exist locally."""
    if not argument.startswith(("config/", "profiles/")) or Path(argument).exists():
        return argument
    packaged_path = WORKFLOW_DIRECTORY / argument
    return str(packaged_path) if packaged_path.exists() else argument


def _find_option_values(option_names: Sequence[str], arguments: Sequence[str]) -> Iterator[str]:
    """Yield the values of a multi-valued option, given as `NAME VALUE...` or `NAME=VALUE`."""
    is_option_value = False
    for argument in arguments:
        if argument.startswith("-"):
            is_option_value = argument in option_names
            name, separator, value = argument.partition("=")
            if separator and name in option_names:
                yield value
        elif is_option_value:
            yield argument
