"""The options of `lcapose index`."""

import sys
from typing import Any

import click

from lcapose.cli.commands.options import FILE, FILE_OR_DIRECTORY
from lcapose.runtime.process import handle_stop_signals, pause_garbage_collection


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE_OR_DIRECTORY)
@click.option(
    "--output", "-o", "index_path", required=True, type=FILE, help="The index to create or update."
)
@click.option(
    "--model",
    help="people, or a model from `lcapose attributes`.  [default: the index's, or people]",
)
@click.option("--prune", is_flag=True, help="Remove the photos that are not in PATHS.")
@click.option("--force", is_flag=True, help="Replace a file that is damaged or not an index.")
@click.option(
    "--threads", type=click.IntRange(1), help="The number of threads.  [default: one per core]"
)
def index(**options: Any) -> None:
    """Index the people in photos, for `lcapose search`.

    PATHS are images, or directories that are searched recursively; the index is a .h5 file. Run it
    again to add new or changed photos, or to resume. The exit status is 1 if a file was skipped.
    """
    with handle_stop_signals() as stop:
        with pause_garbage_collection():
            from lcapose.cli.index import index_photos

        exit_status = index_photos(stop=stop, **options)
    sys.exit(exit_status)
