"""The `lcapose` command group."""

import os
from typing import Any

import click

from lcapose.cli.commands import attributes, evaluate, index, predict, run, search, suggest, train
from lcapose.cli.terminal import configure_logging
from lcapose.errors import InputError
from lcapose.runtime.process import (
    INTERRUPTED_EXIT_STATUS,
)

_ERROR_EXIT_STATUS = 2

# The environment of the commands that run a model in this process. They process several images
# concurrently, so libraries get one thread; and they report unreadable files themselves.
_INFERENCE_COMMANDS = ("predict", "suggest", "attributes", "index", "search")
_INFERENCE_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "OPENCV_LOG_LEVEL": "SILENT",
}


class _CommandGroup(click.Group):
    """Reports expected errors as one line and an exit status, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            click.echo(f"lcapose: {error}", err=True)
            ctx.exit(_ERROR_EXIT_STATUS)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED_EXIT_STATUS)


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lcapose")
@click.pass_context
def main(context: click.Context) -> None:
    """Estimate the poses of people and animals, and clothing attributes, on the CPU."""
    configure_logging()
    # Some cluster file systems have no `flock`. HDF5 reads this once, when h5py is imported.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    if context.invoked_subcommand in _INFERENCE_COMMANDS:
        for name, value in _INFERENCE_ENVIRONMENT.items():
            os.environ.setdefault(name, value)


main.add_command(predict.predict)
main.add_command(suggest.suggest)
main.add_command(train.train)
main.add_command(attributes.attributes)
main.add_command(index.index)
main.add_command(search.search)
main.add_command(evaluate.evaluate)
main.add_command(run.run)
