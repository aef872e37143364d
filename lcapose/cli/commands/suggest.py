"""The options of `lcapose suggest`."""

import sys
from typing import Any

import click

from lcapose.cli.commands.options import FILE_OR_DIRECTORY


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE_OR_DIRECTORY)
@click.option(
    "--output",
    "-o",
    required=True,
    type=FILE_OR_DIRECTORY,
    help="A DeepLabCut project to add the frames to, a .slp, or a COCO .json with the frames as "
    "PNG files next to it.",
)
@click.option(
    "--count",
    default=20,
    show_default=True,
    type=click.IntRange(1, 1000),
    help="The number of frames to select.",
)
@click.option(
    "--model", help="Prefer frames where this model probably fails, and include its poses."
)
@click.option("--seed", default=0, type=click.IntRange(0, 2**31), help="The random seed.")
@click.option("--force", is_flag=True, help="Replace the .slp or .json if it exists.")
def suggest(**options: Any) -> None:
    """Select diverse frames of videos for labeling."""
    from lcapose.cli.suggest import suggest_frames

    sys.exit(suggest_frames(**options))
