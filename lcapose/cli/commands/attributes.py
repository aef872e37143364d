"""The options of `lcapose attributes`."""

import sys
from typing import Any

import click

from lcapose.cli.commands.options import FILE, FILE_OR_DIRECTORY, FORCE_HELP


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE_OR_DIRECTORY)
@click.option(
    "--output", "-o", "output_path", required=True, type=FILE, help="The model to write, a .h5."
)
@click.option(
    "--labels",
    "labels_path",
    type=FILE,
    help="A CSV with a column of file names and a column for each attribute.",
)
@click.option(
    "--groups",
    "group_specifications",
    multiple=True,
    metavar="[NAME=]N",
    help="The number of groups, for all attributes or for sleeve, neckline or pattern. May be "
    "repeated.  [default: sleeve=3, neckline=4, pattern=5]",
)
@click.option(
    "--model",
    "model_name",
    default="people",
    show_default=True,
    help="The network model to add the attributes to.",
)
@click.option("--force", is_flag=True, help=FORCE_HELP)
def attributes(**options: Any) -> None:
    """Learn attribute classifiers from images.

    Without --labels, it groups the clothing in PATHS. It writes a model for `lcapose predict`,
    and next to it a CSV of each image's values and an HTML page of typical and borderline examples.
    """
    from lcapose.cli.attributes import learn_attributes

    sys.exit(learn_attributes(**options))
