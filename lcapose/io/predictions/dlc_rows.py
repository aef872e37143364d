"""DeepLabCut's table of predictions: a row for every frame, and three columns for each joint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lcapose.io.dlc_table import PREDICTED_COORDINATES, SCORER, Column, Row
from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    PredictionContext,
    WritePrediction,
    check_dense_track_count,
    get_individual_name,
)
from lcapose.io.predictions.spool import Spool, open_spool


@contextmanager
def open_table_writer(
    write_table: Callable[[Path, Sequence[Column], Iterable[Row]], None],
    output: OutputFile,
    context: PredictionContext,
) -> Iterator[WritePrediction]:
    """Buffer the predictions, and pass their table to `write_table` when the block ends."""
    with open_spool(output.temporary_path.parent) as spool:

        def write_prediction(prediction: FramePrediction) -> None:
            spool.add(prediction)
            if context.subject_count is None:
                check_dense_track_count(spool.max_track_id)

        yield write_prediction
        track_count = max(context.subject_count or 1, spool.max_track_id)
        columns = [
            Column(SCORER, get_individual_name(track_id) if track_count > 1 else "", name, axis)
            for track_id in range(1, track_count + 1)
            for name in context.skeleton.joint_names
            for axis in PREDICTED_COORDINATES
        ]
        write_table(output.temporary_path, columns, _iterate_rows(spool, track_count, len(columns)))


def _iterate_rows(spool: Spool, track_count: int, column_count: int) -> Iterator[Row]:
    for frame in spool.iterate_without_gaps():
        values = np.full((track_count, column_count // track_count), np.nan)
        for track_id, keypoints in zip(frame.track_ids, frame.keypoints, strict=True):
            values[track_id - 1] = keypoints.round(3).ravel()
        if frame.index is None:
            yield (frame.path.as_posix(),), values.ravel()
        else:
            yield (frame.index,), values.ravel()
