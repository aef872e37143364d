"""A table with a row for each subject. An image without subjects has a row that only names it."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
)
from lcapose.io.spreadsheet import escape_formula
from lcapose.structures.instance import Person

FIRST_COLUMNS = ["file", "frame", "person", "score"]
_JOINT_COLUMNS = ["x", "y", "confidence", "outside"]
_BOX_COLUMNS = ["x", "y", "width", "height"]


def open_spreadsheet(path: Path) -> TextIO:
    """Open a CSV file for writing. Its byte-order mark makes spreadsheet programs read UTF-8."""
    return path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="")


@contextmanager
def _open_writer(output: OutputFile, context: PredictionContext) -> Iterator[WritePrediction]:
    header = _build_header(context)
    with open_spreadsheet(output.temporary_path) as file:
        table = csv.writer(file)
        table.writerow(map(escape_formula, header))

        def write_prediction(prediction: FramePrediction) -> None:
            frame = prediction.frame
            location = [escape_formula(frame.path.as_posix()), frame.index]
            time = None if frame.time is None else round(frame.time, 6)
            if not prediction.people:
                trailing_cells = [time, "", *_build_box_cells(None)]
                blanks = [""] * (len(header) - len(location) - len(trailing_cells))
                table.writerow([*location, *blanks, *trailing_cells])
            for rank, person in enumerate(prediction.people, 1):
                cells = _build_person_cells(person, context)
                box_cells = _build_box_cells(person.box)
                table.writerow([*location, rank, *cells, time, person.track, *box_cells])

        yield write_prediction


def _get_scored_attributes(context: PredictionContext) -> Sequence[str]:
    """Return the names of the attributes that have a confidence column."""
    return context.attribute_names if context.has_attribute_confidence else ()


def _build_header(context: PredictionContext) -> list[str]:
    joint_names = context.skeleton.joint_names
    header = [
        *FIRST_COLUMNS,
        *context.attribute_names,
        *(f"{joint}_{column}" for joint in joint_names for column in _JOINT_COLUMNS),
        *(f"{name}_confidence" for name in _get_scored_attributes(context)),
        "frame_time" if "time" in context.attribute_names else "time",
        "subject_track" if "track" in context.attribute_names else "track",
    ]
    return [*header, *list_box_columns(header)]


def list_box_columns(other_columns: Sequence[str]) -> list[str]:
    """Return the names of a box's four columns, which differ from `other_columns`."""
    is_taken = any(f"box_{column}" in other_columns for column in _BOX_COLUMNS)
    prefix = "subject_box" if is_taken else "box"
    return [f"{prefix}_{column}" for column in _BOX_COLUMNS]


def _build_box_cells(box: np.ndarray | None) -> list[Any]:
    return [""] * len(_BOX_COLUMNS) if box is None else box.round(2).tolist()


def _build_person_cells(person: Person, context: PredictionContext) -> list[Any]:
    """Return the cells from `score` to the last attribute confidence."""
    cells: list[Any] = [round(person.score, 4)]
    cells += [escape_formula(person.attributes[name]) for name in context.attribute_names]
    joints = person.joints.round(2).tolist()
    confidences = person.confidence.round(3).tolist()
    for (x, y), confidence, is_outside in zip(joints, confidences, person.outside, strict=True):
        cells += [x, y, confidence, int(is_outside)]
    cells += [round(person.attribute_confidence[n], 3) for n in _get_scored_attributes(context)]
    return cells


FORMAT = OutputFormat(".csv", _open_writer)
