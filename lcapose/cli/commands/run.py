"""The options of `lcapose run`."""

import sys

import click


class _PassThroughCommand(click.Command):
    """Passes its arguments on unparsed; click's parser would drop a `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["arguments"] = tuple(args)
        return []


@click.command(cls=_PassThroughCommand)
def run(arguments: tuple[str, ...]) -> None:
    """Run the workflow, with Snakemake's arguments."""
    from lcapose.cli.run import run_workflow

    sys.exit(run_workflow(arguments))
