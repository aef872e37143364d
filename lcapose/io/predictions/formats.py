"""Find the output formats, which are the modules of this package that define `FORMAT`."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from lcapose.errors import InputError
from lcapose.io import predictions as predictions_package
from lcapose.io.generated_files import GeneratedFileBatch
from lcapose.io.predictions.base import FramePrediction, OutputFile, OutputFormat, PredictionContext


def load_formats() -> dict[str, OutputFormat]:
    """Return every output format, by suffix."""
    modules = [
        import_module(f"{predictions_package.__name__}.{module.name}")
        for module in pkgutil.iter_modules(predictions_package.__path__)
    ]
    return {module.FORMAT.suffix: module.FORMAT for module in modules if hasattr(module, "FORMAT")}


def get_format(path: Path) -> OutputFormat:
    """Return the format with the longest suffix that ends `path`, or raise `InputError`."""
    formats = load_formats()
    matching_suffixes = [suffix for suffix in formats if path.name.lower().endswith(suffix)]
    if not matching_suffixes:
        *others, last = sorted(formats)
        raise InputError(f"{path}: an output's name must end in {', '.join(others)} or {last}")
    return formats[max(matching_suffixes, key=len)]


def format_video_file_name(video_name: str, output_name: str) -> str:
    """Return the name of one video's file, for an output that has a file for each video.

    keypoint-MoSeq matches a file to the video whose stem its name starts with. SimBA takes the text
    before `DLC_`, or else before the first dot.

    Args:
        video_name: The video's stem, such as `cage1`.
        output_name: The file name that the user gave, such as `poses.dlc.h5`.
    """
    separator = "DLC_" if "." in video_name else "."
    return f"{video_name}{separator}{output_name}"


def write_predictions(
    path: Path, context: PredictionContext, predictions: Iterable[FramePrediction]
) -> None:
    """Write `predictions` to `path`, in the format that its suffix names."""
    with GeneratedFileBatch() as batch:
        with get_format(path).open_writer(OutputFile(path, batch), context) as write:
            for prediction in predictions:
                write(prediction)
        batch.commit()
