"""A COCO keypoint file with one record a line, written in constant memory."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lcapose.io.coco_writer import build_annotation, build_category, build_header
from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
)


class JsonListWriter:
    """Writes the items of a JSON list to `file`, one a line, without the brackets.

    Attributes:
        next_id: The position of the next item, from 1.
    """

    def __init__(self, file: IO[str]) -> None:
        self.next_id = 1
        self._file = file

    def append(self, item: dict[str, Any]) -> None:
        """Write one item."""
        separator = "\n" if self.next_id == 1 else ",\n"
        self._file.write(separator + json.dumps(item))
        self.next_id += 1


@contextmanager
def open_coco_writer(path: Path, context: PredictionContext) -> Iterator[WritePrediction]:
    """Yield a function that adds a prediction to the COCO file at `path`."""
    with (
        path.open("w", encoding="ascii", newline="") as file,
        tempfile.TemporaryFile("w+", dir=path.parent) as annotation_file,
    ):
        images = JsonListWriter(file)
        annotations = JsonListWriter(annotation_file)

        def write_prediction(prediction: FramePrediction) -> None:
            image_id = images.next_id
            images.append(_build_image_record(prediction, image_id))
            for person in prediction.people:
                annotations.append(build_annotation(person, annotations.next_id, image_id))

        header = {"categories": [build_category(context.skeleton)]} | build_header()
        file.write(json.dumps(header).removesuffix("}") + ',\n"images": [')
        yield write_prediction
        file.write('],\n"annotations": [')
        annotation_file.seek(0)
        shutil.copyfileobj(annotation_file, file)
        file.write("]}\n")


def _build_image_record(prediction: FramePrediction, image_id: int) -> dict[str, Any]:
    frame = prediction.frame
    record: dict[str, Any] = {
        "id": image_id,
        "file_name": frame.path.as_posix(),
        "width": prediction.width,
        "height": prediction.height,
    }
    if frame.index is not None:
        record["frame"] = frame.index
    if frame.time is not None:
        record["time"] = round(frame.time, 6)
    return record


@contextmanager
def _open_writer(output: OutputFile, context: PredictionContext) -> Iterator[WritePrediction]:
    with open_coco_writer(output.temporary_path, context) as write_prediction:
        yield write_prediction


FORMAT = OutputFormat(".json", _open_writer)
