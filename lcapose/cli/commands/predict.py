"""The options of `lcapose predict`."""

import re
import sys
from pathlib import Path
from typing import Any

import click

from lcapose.cli.commands.options import DIRECTORY, FILE, FILE_OR_DIRECTORY, FORCE_HELP
from lcapose.config.methods import METHODS
from lcapose.runtime.process import (
    handle_stop_signals,
    pause_garbage_collection,
)
from lcapose.structures.selection import Roi, create_frame_range, create_roi
from lcapose.tracking import MAX_SUBJECTS


def _parse_frames(text: str) -> range:
    match = re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", text)
    if not match:
        raise ValueError(f"expected START:STOP, such as 100:200, 100: or :200, not {text!r}")
    return create_frame_range([int(bound) if bound else None for bound in match.groups()])


def _parse_roi(text: str) -> Roi:
    if not re.fullmatch(r"(\s*-?\d+\s*,){3}\s*-?\d+\s*", text):
        raise ValueError(f"expected the four integers X,Y,WIDTH,HEIGHT, not {text!r}")
    return create_roi([int(value) for value in text.split(",")])


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE_OR_DIRECTORY)
@click.option(
    "--model",
    default="people",
    show_default=True,
    help="people, upper-body, full-body, a trained model.h5 or a released Yang-Ramanan .mat.",
)
@click.option(
    "--output",
    "-o",
    "outputs",
    multiple=True,
    type=FILE,
    help="An output file; repeatable. Its suffix selects the format: .json (COCO), .results.json, "
    ".csv, .dlc.csv or .dlc.h5 (DeepLabCut), .slp (SLEAP) or .nwb.  "
    "[default: JSON on standard output]",
)
@click.option(
    "--ids-from",
    type=FILE,
    help="COCO labels whose image ids and joint order a .results.json uses, for pycocotools.",
)
@click.option("--force", is_flag=True, help=FORCE_HELP)
@click.option(
    "--draw", type=DIRECTORY, help="A directory for copies of the inputs with pose overlays."
)
@click.option(
    "--report",
    type=FILE,
    metavar="FILE.html",
    help="Write a page for each video that shows where the predictions are probably wrong.",
)
@click.option(
    "--frames",
    "frame_range",
    type=_parse_frames,
    metavar="START:STOP",
    help="Analyse only these frames of each input, counted from 0 and without STOP. Results keep "
    "the indices and times of the whole video.",
)
@click.option(
    "--roi",
    type=_parse_roi,
    metavar="X,Y,WIDTH,HEIGHT",
    help="Analyse only this region, in displayed pixels. Results keep the coordinates of the whole "
    "frame.",
)
@click.option(
    "--subjects",
    "max_people",
    type=click.IntRange(1, MAX_SUBJECTS),
    metavar="N",
    help="The number of subjects: keep N in each image, in at most N tracks. The model people "
    "keeps the most prominent, others the highest scores.",
)
@click.option("--smooth", is_flag=True, help="Low-pass filter each track's joints over time.")
@click.option(
    "--smallest",
    type=float,
    help="The minimum size of a subject, as a fraction of the image's shorter side.  "
    "[default: the model's]",
)
@click.option(
    "--threshold", type=float, help="The minimum score of a detection.  [default: the model's]"
)
@click.option(
    "--method", help=f"One of {', '.join(METHODS)}.  [default: the model's most accurate]"
)
@click.option(
    "--exhaustive",
    is_flag=True,
    help="Run the full search on every image and frame, instead of following subjects from the "
    "previous frame, and disable other approximations.",
)
@click.option(
    "--no-attributes", is_flag=True, help="Neither compute nor report attributes, such as sleeve."
)
@click.option(
    "--threads", type=click.IntRange(1), help="The number of threads.  [default: one per core]"
)
def predict(
    paths: tuple[Path, ...],
    model: str,
    outputs: tuple[Path, ...],
    draw: Path | None,
    report: Path | None,
    frame_range: range | None,
    roi: Roi | None,
    ids_from: Path | None,
    force: bool,
    smooth: bool,
    no_attributes: bool,
    **estimator_options: Any,
) -> None:
    """Estimate poses in images and videos.

    PATHS are files, or directories that are searched recursively. The exit status is 1 if a file
    or a frame was skipped; the other results are still written.
    """
    estimator_options["attributes"] = not no_attributes
    with handle_stop_signals() as stop:
        with pause_garbage_collection():
            from lcapose.cli.predict import predict_files
            from lcapose.io.selection import FrameSelection

        exit_status = predict_files(
            paths,
            model,
            estimator_options,
            stop,
            outputs=outputs,
            draw=draw,
            report=report,
            selection=FrameSelection(frame_range, roi),
            ids_from=ids_from,
            force=force,
            smooth=smooth,
        )
    sys.exit(exit_status)
