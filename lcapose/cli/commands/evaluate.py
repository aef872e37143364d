"""The options of `lcapose evaluate`."""

from typing import Any

import click

from lcapose.cli.commands.options import FILE, FILE_OR_DIRECTORY


@click.command()
@click.argument("predictions_paths", metavar="PREDICTIONS...", nargs=-1, required=True, type=FILE)
@click.option(
    "--truth",
    "truth_path",
    required=True,
    type=FILE_OR_DIRECTORY,
    help="The ground-truth labels, in any format that `train` reads.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of Markdown tables.")
@click.option("--category", help="The category to score, if several in --truth have keypoints.")
@click.option(
    "--threshold",
    type=float,
    help="Count only predictions with at least this score.  [default: the model's, if the file "
    "records it, or else -inf]",
)
def evaluate(**options: Any) -> None:
    """Score predictions against ground-truth labels.

    PREDICTIONS are one model's: a COCO .json, a .slp, or DeepLabCut's .csv or .h5, or several such
    files of different videos. The metrics are strict PCP, PCK, OKS and the error in pixels.
    """
    from lcapose.cli.evaluate import evaluate_files

    click.echo(evaluate_files(**options))
