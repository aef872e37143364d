"""Parameter types and help texts that several commands use."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
FILE_OR_DIRECTORY = click.Path(path_type=Path)
FORCE_HELP = "Replace outputs that lcapose did not write, or that were modified since."
