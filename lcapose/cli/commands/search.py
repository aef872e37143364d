"""The options of `lcapose search`."""

from typing import Any

import click

from lcapose.cli.commands.options import FILE, FORCE_HELP
from lcapose.runtime.process import pause_garbage_collection


@click.command()
@click.argument("index_path", metavar="INDEX", type=FILE)
@click.option(
    "--like",
    "query_path",
    type=FILE,
    metavar="PHOTO",
    help="Rank by similarity to the clothes of this photo's most prominent person.",
)
@click.option(
    "--region",
    metavar="REGION",
    help="Compare only sleeves, neckline, torso or legs.  [default: all that are visible]",
)
@click.option(
    "--where",
    "conditions",
    multiple=True,
    metavar="NAME=VALUE",
    help="Keep the people with this attribute, such as sleeve=long; repeatable. Several values of "
    "one name are alternatives.",
)
@click.option(
    "--count",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="N",
    help="The maximum number of results.",
)
@click.option(
    "--output",
    "-o",
    "output_paths",
    multiple=True,
    type=FILE,
    help="A .csv table or an .html page of crops; repeatable.  [default: CSV on standard output]",
)
@click.option("--force", is_flag=True, help=FORCE_HELP)
def search(**options: Any) -> None:
    """Find people by their clothing.

    INDEX is a file that `lcapose index` wrote. Give --like, --where or both.
    """
    with pause_garbage_collection():
        from lcapose.cli.search import search_index

    search_index(**options)
