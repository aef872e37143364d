"""Write the table of `lcapose attributes`: the main subject's values, with a row for each image."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose.io.predictions.csv_table import list_box_columns, open_spreadsheet
from lcapose.io.spreadsheet import escape_formula


class SubjectAttributes(NamedTuple):
    """An image's main subject.

    Attributes:
        box: Shape (4,); x, y, width and height in pixels.
        labels: For each attribute, its value and its confidence.
    """

    box: np.ndarray
    labels: list[tuple[str, float]]


def write_attribute_table(
    path: Path, attribute_names: Sequence[str], subjects: Mapping[Path, SubjectAttributes | None]
) -> None:
    """Write the CSV file `path`. The row of an image whose subject is None has only its file."""
    header = ["file", *attribute_names, *(f"{name}_confidence" for name in attribute_names)]
    header += list_box_columns(header)
    with open_spreadsheet(path) as file:
        table = csv.writer(file)
        table.writerow(map(escape_formula, header))
        for image_path, subject in subjects.items():
            cells: list[str | float] = [""] * (len(header) - 1)
            if subject:
                cells = [value for value, _ in subject.labels]
                cells += [round(confidence, 3) for _, confidence in subject.labels]
                cells += subject.box.round(2).tolist()
            table.writerow(map(escape_formula, [image_path.as_posix(), *cells]))
