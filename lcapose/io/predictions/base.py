"""The result record of a frame, and the interface of an output format."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lcapose.errors import InputError
from lcapose.io.frames import Frame
from lcapose.io.generated_files import GeneratedFileBatch
from lcapose.structures.instance import Person
from lcapose.structures.skeleton import Skeleton

MAX_DENSE_TRACKS = 100  # in a format that stores every track in every frame


@dataclass(frozen=True, eq=False)
class FramePrediction:
    """The subjects in one image, page or frame.

    Attributes:
        frame: The input.
        pixels: Its decoded (height, width, 3) uint8 RGB, as displayed.
        people: The subjects, in displayed pixels.
    """

    frame: Frame
    pixels: np.ndarray
    people: list[Person]

    @property
    def width(self) -> int:
        """The displayed width in pixels."""
        return self.pixels.shape[1]

    @property
    def height(self) -> int:
        """The displayed height in pixels."""
        return self.pixels.shape[0]

    @property
    def track_ids(self) -> list[int]:
        """Each subject's track or, in a single image, its rank. Both count from 1."""
        return [person.track or rank for rank, person in enumerate(self.people, 1)]


@dataclass(frozen=True)
class PredictionContext:
    """What a writer knows before the first prediction.

    Attributes:
        skeleton: The model's skeleton.
        attribute_names: The keys of each person's `attributes`.
        input_paths: All inputs of the run.
        ids_from: A COCO file whose image and category ids are to be used.
        subject_count: The number of subjects in each video, if the user gave it.
        has_attribute_confidence: Whether each person's `attribute_confidence` is filled.
        frame_range: The frames of each input that are analysed, if not all.
    """

    skeleton: Skeleton
    attribute_names: Sequence[str] = ()
    input_paths: Sequence[Path] = ()
    ids_from: Path | None = None
    subject_count: int | None = None
    has_attribute_confidence: bool = False
    frame_range: range | None = None


class OutputFile:
    """One output within a batch, with any companion files that its format adds.

    Attributes:
        path: The final path.
        temporary_path: The empty file that the writer fills.
    """

    def __init__(self, path: Path, batch: GeneratedFileBatch) -> None:
        self.path = path
        self.temporary_path = batch.add(path)
        self._batch = batch
        self._temporary_paths = [self.temporary_path]

    def add_companion(self, path: Path, source_id: str = "") -> Path:
        """Return an empty temporary file that becomes `path` if the output succeeds."""
        temporary_path = self._batch.add(path, source_id)
        self._temporary_paths.append(temporary_path)
        return temporary_path

    def write_records(self) -> None:
        """Record the checksums of the completed files."""
        for temporary_path in self._temporary_paths:
            self._batch.write_record(temporary_path)

    def discard(self) -> None:
        """Delete the temporary files, and leave the final paths as they are."""
        while self._temporary_paths:
            self._batch.discard(self._temporary_paths.pop())


WritePrediction = Callable[[FramePrediction], None]


@dataclass(frozen=True)
class OutputFormat:
    """A file format of predictions.

    Attributes:
        suffix: The end of its file names, in lower case. The longest matching suffix wins.
        open_writer: Returns a context manager that yields a function, which takes each prediction
            in order. The files are complete when the block ends. An `InputError` or `OSError`
            from the writer discards this output and no other.
        uses_ids: Whether the writer reads `PredictionContext.ids_from`.
        is_single_video: Whether a file holds one video, or else single images. With several
            inputs, each video gets a file of its own.
        assumes_constant_fps: Whether its readers compute a frame's time from the row index.
        find_companions: Returns the existing files that belong to the output at a path, and that
            a new run replaces or deletes with it.
    """

    suffix: str
    open_writer: Callable[[OutputFile, PredictionContext], AbstractContextManager[WritePrediction]]
    uses_ids: bool = False
    is_single_video: bool = False
    assumes_constant_fps: bool = False
    find_companions: Callable[[Path], list[Path]] = lambda path: []


def get_individual_name(track_id: int) -> str:
    """Return the name of a track in DeepLabCut, SLEAP and NWB files."""
    return f"individual{track_id}"


def check_dense_track_count(track_count: int) -> None:
    """Raise `InputError` if `track_count` exceeds `MAX_DENSE_TRACKS`."""
    if track_count > MAX_DENSE_TRACKS:
        raise InputError(
            f"there are {track_count} tracks, but this format stores every track in every frame "
            f"and is limited to {MAX_DENSE_TRACKS}; bound them with --subjects N, or write a .csv, "
            ".json or .slp"
        )
