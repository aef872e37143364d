"""Assign the inputs of `lcapose predict` to its output files, and write them independently."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from lcapose.errors import InputError
from lcapose.io.generated_files import GeneratedFileBatch
from lcapose.io.predictions.base import (
    FramePrediction,
    OutputFile,
    OutputFormat,
    PredictionContext,
    WritePrediction,
)
from lcapose.io.predictions.coco_json import open_coco_writer
from lcapose.io.predictions.formats import format_video_file_name, get_format


class OutputPlan(NamedTuple):
    """An output file's format, and the inputs whose predictions it receives."""

    format: OutputFormat
    input_paths: Collection[Path]


def select_formats(outputs: Sequence[Path], ids_from: Path | None) -> dict[Path, OutputFormat]:
    """Return the format of each distinct `--output`, or raise `InputError`."""
    paths_by_real_path: dict[str, Path] = {}
    formats: dict[Path, OutputFormat] = {}
    for path in outputs:
        output_format = get_format(path)
        first_path = paths_by_real_path.setdefault(os.path.realpath(path), path)
        if formats.setdefault(first_path, output_format) is not output_format:
            raise InputError(f"{first_path} and {path} are one file; give each format its own")
    if ids_from and not any(output_format.uses_ids for output_format in formats.values()):
        raise InputError("--ids-from is for a list of results; add --output NAME.results.json")
    return formats


def plan_outputs(
    formats: Mapping[Path, OutputFormat],
    names: Mapping[Path, Path],
    multiframe_paths: Collection[Path],
) -> dict[Path, OutputPlan]:
    """Return the plan of each output file.

    With several inputs, a format that holds one video turns `poses.nwb` into `VIDEO.poses.nwb`
    for each video. Single images stay in the file that the user named.

    Args:
        formats: From `select_formats`.
        names: A unique relative name for each input.
        multiframe_paths: The inputs that are videos, stacks or animations.
    """
    plans = {}
    for path, output_format in formats.items():
        is_split = output_format.is_single_video and len(names) > 1
        videos = multiframe_paths if is_split else ()
        if shared_inputs := names.keys() - videos:
            plans[path] = OutputPlan(output_format, shared_inputs)
        for video, name in _name_videos({video: names[video] for video in videos}).items():
            video_output = path.parent / name.parent / format_video_file_name(name.name, path.name)
            if video_output in plans or video_output in formats:
                raise InputError(f"{video} and another input would share {video_output}")
            plans[video_output] = OutputPlan(output_format, {video})
    return plans


def list_output_files(plans: Mapping[Path, OutputPlan]) -> list[Path]:
    """Return the planned files, and the existing companions that would be replaced with them."""
    return [
        file for path, plan in plans.items() for file in (path, *plan.format.find_companions(path))
    ]


def _name_videos(names: Mapping[Path, Path]) -> dict[Path, Path]:
    """Return each video's stem, with as much of its relative name in `names` as makes it unique."""
    candidates = {
        video: (Path(video.stem), name.with_suffix(""), name) for video, name in names.items()
    }
    counts = Counter(
        (level, str(candidate).casefold())
        for video_candidates in candidates.values()
        for level, candidate in enumerate(video_candidates)
    )
    return {
        video: next(
            (c for level, c in enumerate(options) if counts[level, str(c).casefold()] == 1),
            names[video],
        )
        for video, options in candidates.items()
    }


class _OpenOutput(NamedTuple):
    file: OutputFile
    write: WritePrediction
    exit_stack: ExitStack


class OutputWriter:
    """Sends predictions to their output files. A file that fails is discarded, and no other.

    Entering the `with` block opens the files that are shared by all inputs, and raises their
    errors. The file of a single video is open only during that video. `finish` completes the rest.

    Args:
        plans: From `plan_outputs`.
        context: For the writers.
        batch: Receives the files.
        on_error: Called with a message for each file that is discarded.

    Attributes:
        completed_count: The number of outputs that are complete.
    """

    def __init__(
        self,
        plans: Mapping[Path, OutputPlan],
        context: PredictionContext,
        batch: GeneratedFileBatch,
        on_error: Callable[[str], None],
    ) -> None:
        self.completed_count = 0
        self._plans = dict(plans)  # without the outputs that have failed
        self._context = context
        self._batch = batch
        self._on_error = on_error
        self._open_outputs: dict[Path, _OpenOutput] = {}
        self._input_path: Path | None = None
        self._active_paths: list[Path] = []  # the outputs of `_input_path`

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.push(self)
            for path, plan in self._plans.items():
                if not plan.format.is_single_video:
                    self._open(path)
            stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        for path in list(self._open_outputs):
            self._abort(path)

    @property
    def has_outputs(self) -> bool:
        """Whether any output has not failed."""
        return bool(self._plans)

    def write(self, prediction: FramePrediction) -> None:
        """Add `prediction` to the outputs of its input."""
        if prediction.frame.path != self._input_path:
            self._start_input(prediction.frame.path)
        for path in list(self._active_paths):
            with self._discard_on_error(path):
                if path not in self._open_outputs:
                    self._open(path)
                self._open_outputs[path].write(prediction)

    def finish(self) -> None:
        """Complete every open file."""
        for path in list(self._open_outputs):
            self._complete(path)

    def _start_input(self, input_path: Path) -> None:
        for path in list(self._active_paths):
            if len(self._plans[path].input_paths) == 1:
                self._complete(path)
        self._input_path = input_path
        self._active_paths = [
            path for path, plan in self._plans.items() if input_path in plan.input_paths
        ]

    def _open(self, path: Path) -> None:
        file = OutputFile(path, self._batch)
        exit_stack = ExitStack()
        try:
            writer = self._plans[path].format.open_writer(file, self._context)
            self._open_outputs[path] = _OpenOutput(
                file, exit_stack.enter_context(writer), exit_stack
            )
        except BaseException:
            file.discard()
            raise

    def _complete(self, path: Path) -> None:
        with self._discard_on_error(path):
            output = self._open_outputs[path]
            output.exit_stack.close()
            output.file.write_records()
            self._batch.mark_obsolete(self._plans[path].format.find_companions(path))
            del self._open_outputs[path]
            self.completed_count += 1

    def _abort(self, path: Path) -> None:
        """Close a writer without letting it complete its file, and delete the file."""
        output = self._open_outputs.pop(path)
        with suppress(InputError, OSError), output.exit_stack:
            raise InputError(f"{path} is discarded")
        output.file.discard()

    @contextmanager
    def _discard_on_error(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            if path in self._open_outputs:
                self._abort(path)
            if path in self._active_paths:
                self._active_paths.remove(path)
            del self._plans[path]
            self._on_error(f"{path} was not written: {error}")


@contextmanager
def open_stdout_writer(context: PredictionContext) -> Iterator[WritePrediction]:
    """Yield a COCO writer whose document is printed if the block succeeds."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "poses.json")
        with open_coco_writer(path, context) as write_prediction:
            yield write_prediction
        with path.open() as file:
            shutil.copyfileobj(file, sys.stdout)
        sys.stdout.flush()
