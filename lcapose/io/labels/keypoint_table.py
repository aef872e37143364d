"""The keypoints in the table of labels or predictions that DeepLabCut and Lightning Pose share."""

import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose.errors import InputError
from lcapose.io.dlc_table import Table, read_table

LABEL_FILE_PREFIX = "CollectedData"

_UNLABELED_FLAGS = (0, 1)  # Lightning Pose ignores the coordinates of both; 2 is visible


class KeypointTable(NamedTuple):
    """The contents of one table.

    Attributes:
        path: The file that was read.
        keypoints: The (individual, body part) of each keypoint. The individual is empty in a
            single-animal table.
        image_names: The image path or the frame index of each row, as written.
        points: Shape (row_count, keypoint_count, 2); x and y with the first pixel's center at 0,
            NaN where there is no label.
        likelihoods: Shape (row_count, keypoint_count); NaN where the table has none.
    """

    path: Path
    keypoints: list[tuple[str, str]]
    image_names: list[str]
    points: np.ndarray
    likelihoods: np.ndarray


def normalize_body_part(name: object) -> str:
    """Return `name` in Unicode form NFC, so that names from different editors compare equal."""
    return unicodedata.normalize("NFC", str(name))


def read_keypoint_table(path: Path) -> KeypointTable:
    """Read the table of labels `path`, which is HDF5 if its suffix is `.h5` and CSV otherwise.

    Raises:
        InputError: If the table is malformed, or holds predictions.
    """
    table = read_table(path)
    # Refining predictions in napari leaves `likelihood` columns in a file of labels.
    has_likelihood = any(column.coordinate == "likelihood" for column in table.columns)
    if has_likelihood and not path.name.startswith(LABEL_FILE_PREFIX):
        raise InputError(
            f"{path}: holds predictions, with `likelihood` columns; give labels, such as a "
            f"{LABEL_FILE_PREFIX} file"
        )
    return parse_keypoints(path, table)


def parse_keypoints(path: Path, table: Table) -> KeypointTable:
    """Group the columns of `table`, which was read from `path`, by keypoint.

    Raises:
        InputError: If a keypoint does not have exactly one x and one y column.
    """
    column_indices: dict[tuple[str, str], dict[str, list[int]]] = {}
    for index, column in enumerate(table.columns):
        if column.coordinate in ("x", "y", "visible"):
            keypoint = (column.individual, normalize_body_part(column.body_part))
            indices = column_indices.setdefault(keypoint, defaultdict(list))
            indices[column.coordinate].append(index)
    likelihood_indices = {
        (column.individual, normalize_body_part(column.body_part)): index
        for index, column in enumerate(table.columns)
        if column.coordinate == "likelihood"
    }

    values = table.values
    points = np.empty((len(values), len(column_indices), 2))
    likelihoods = np.full(points.shape[:2], np.nan)
    for keypoint_index, (keypoint, indices) in enumerate(column_indices.items()):
        _, body_part = keypoint
        if not body_part or len(indices["x"]) != 1 or len(indices["y"]) != 1:
            raise InputError(
                f"{path}: the body part '{body_part}' has {len(indices['x'])} x and "
                f"{len(indices['y'])} y columns, expected a name and one of each"
            )
        points[:, keypoint_index] = values[:, indices["x"] + indices["y"]]
        is_unlabeled = np.isin(values[:, indices["visible"]], _UNLABELED_FLAGS).any(axis=1)
        points[is_unlabeled, keypoint_index] = np.nan
        if keypoint in likelihood_indices:
            likelihoods[:, keypoint_index] = values[:, likelihood_indices[keypoint]]
    points[~np.isfinite(points).all(axis=2)] = np.nan
    return KeypointTable(path, list(column_indices), table.row_names, points, likelihoods)
