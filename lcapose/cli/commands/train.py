"""The options of `lcapose train`."""

import sys
from typing import Any

import click

from lcapose.cli.commands.options import DIRECTORY, FILE_OR_DIRECTORY
from lcapose.config.methods import CUSTOM_DATASET_ENGINE, ENGINES


@click.command()
@click.argument("labels_paths", metavar="DATA...", nargs=-1, required=True, type=FILE_OR_DIRECTORY)
@click.option(
    "--test",
    "test_labels_path",
    type=FILE_OR_DIRECTORY,
    help="The labels of the test set.  [default: 20% of each video in DATA]",
)
@click.option(
    "--engine",
    type=click.Choice(list(ENGINES)),
    help=f"The type of model.  [default: that of the last training, or {CUSTOM_DATASET_ENGINE}]",
)
@click.option(
    "--name", help="The name of the model's directory in --results.  [default: from the first DATA]"
)
@click.option(
    "--results",
    "results_directory",
    default="results",
    show_default=True,
    type=DIRECTORY,
    help="The output directory for the model, its configuration and the report.",
)
@click.option("--cores", type=click.IntRange(1), help="The number of cores to use.  [default: all]")
def train(**options: Any) -> None:
    """Train a model on keypoint labels.

    Each DATA is a file or a project directory in DeepLabCut, SLEAP, YOLO or COCO format. After an
    interruption or a change of the labels, the same command reruns only the outdated jobs. Frames
    stay in their splits, and the new model is compared with the previous one.
    """
    from lcapose.cli.train import train_model

    sys.exit(train_model(**options))
