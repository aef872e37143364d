"""Plan the target `videos`: one `lcapose predict` job for each video in a directory."""

import hashlib
import re
import shlex
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from lcapose.config.methods import ENGINES
from lcapose.errors import InputError
from lcapose.io.file_types import VIDEO_OVERLAY_SUFFIX, is_proxy_directory
from lcapose.io.generated_files import check_replaceable
from lcapose.pipeline.planning.commands import get_python_command
from lcapose.pipeline.planning.planner import Plan
from lcapose.runtime.files import VIDEO_SUFFIXES, find_files
from lcapose.structures.selection import create_frame_range, create_roi, format_frame_range

_REPORT_SUFFIX = "qc.html"


class VideoJobs:
    """The jobs of the rule `predict_video`. A job's name is the value of its wildcard `video`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._config = plan.config.videos
        self._suffixes = [*dict.fromkeys(self._config.formats), _REPORT_SUFFIX]

    @cached_property
    def video_paths(self) -> dict[str, Path]:
        """Each video, by a job name that is safe to pass to any scheduler."""
        if not self._config.directory:
            raise InputError("the target `videos` needs the setting `videos.folder`")
        directory = Path(self._config.directory).expanduser()
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory (`videos.folder`)")
        paths = [
            path
            for path in find_files(directory, VIDEO_SUFFIXES)
            if not path.name.endswith(VIDEO_OVERLAY_SUFFIX) and not is_proxy_directory(path.parent)
        ]
        if not paths:
            raise InputError(f"{directory}: no videos in this directory (`videos.folder`)")
        return {_sanitize_name(path.relative_to(directory).as_posix()): path for path in paths}

    @cached_property
    def model_path(self) -> str:
        """The model file, which the workflow may still have to train."""
        if self._model_dataset:
            return self._plan.get_path(f"{self._model_dataset}/model.h5")
        from lcapose.model import resolve_model_path  # slow to import

        return str(resolve_model_path(self._config.model or "people"))

    @cached_property
    def needs_backbone(self) -> bool:
        """Whether the model predicts with the pretrained backbone."""
        if self._model_dataset:
            engine = ENGINES[self._plan.get_engine(self._model_dataset)]
            if engine.is_distilled:
                return self._plan.get_definition(self._model_dataset).named_attributes
            return engine.uses_backbone
        from lcapose.model import load_model

        model = load_model(self.model_path)
        engine = ENGINES[model.engine]
        return bool(model.attributes) if engine.is_distilled else engine.uses_backbone

    def get_output_paths(self, name: str = "{video}") -> list[str]:
        """Return the outputs of job `name`; by default, their wildcard patterns."""
        return [self._plan.get_path(f"videos/{name}.{suffix}") for suffix in self._suffixes]

    def list_all_outputs(self, on_error: Callable[[InputError], NoReturn]) -> list[str]:
        """Return the outputs of every job. An invalid setting is passed to `on_error`."""
        try:
            _ = self.needs_backbone  # loading the model validates `videos.model`
            return [path for name in self.video_paths for path in self.get_output_paths(name)]
        except InputError as error:
            on_error(error)

    def describe_dependencies(self, name: str) -> str:
        """Return the options, and the size and modification time of job `name`'s video.

        The video is not an input of the rule, since Snakemake's inputs cannot contain braces.
        """
        status = self.video_paths[name].stat()
        return " ".join([*self._build_options(), str(status.st_size), str(int(status.st_mtime))])

    def build_command(
        self, name: str, *, model_path: str, output_paths: Iterable[str], threads: int
    ) -> str:
        """Return the shell command of job `name`, given the paths that Snakemake resolved."""
        arguments = [
            *get_python_command("lcapose"),
            "predict",
            f"--model={model_path}",
            f"--threads={threads}",
            *(f"--{'report' if _is_report(path) else 'output'}={path}" for path in output_paths),
            *self._build_options(),
            "--",
            str(self.video_paths[name]),
        ]
        return shlex.join(arguments)

    def build_cleanup_command(self) -> str:
        """Return a shell command that prints and deletes the empty outputs of failed jobs.

        The next run then tries those videos again. It searches the directory, because a list of
        all outputs could exceed the maximum length of a command line.
        """
        name_tests = [word for suffix in self._suffixes for word in ("-o", "-name", f"*.{suffix}")]
        directory = self._plan.results_directory / "videos"
        tests = ["-type", "f", "-empty", "!", "-name", ".*", "(", *name_tests[1:], ")"]
        return shlex.join(["find", f"{directory.absolute()}/", *tests, "-print", "-delete"])

    @cached_property
    def _model_dataset(self) -> str | None:
        """The data set whose trained model is used, or None for a shipped model or a file."""
        datasets = self._plan.datasets
        custom_datasets = [name for name in datasets if self._plan.get_definition(name).annotations]
        name = self._config.model or next(iter(custom_datasets), None)
        return name if name in datasets else None

    def _build_options(self) -> list[str]:
        options = []
        if self._config.subject_count:
            options.append(f"--subjects={self._config.subject_count}")
        if self._config.smooth:
            options.append("--smooth")
        if self._config.frame_bounds:
            frame_range = create_frame_range(self._config.frame_bounds)
            options.append(f"--frames={format_frame_range(frame_range)}")
        if self._config.roi:
            options.append(f"--roi={create_roi(self._config.roi)}")
        return options


def check_video_outputs(paths: Iterable[Path]) -> None:
    """Raise `InputError` unless the outputs of the pending `predict_video` jobs are replaceable.

    Call it before any job starts, since Snakemake deletes a job's outputs first.
    """
    files = []
    for path in filter(Path.exists, paths):
        from lcapose.io.predictions.formats import get_format  # imports NumPy

        files.append(path)
        if not _is_report(path):
            files += get_format(path).find_companions(path)
    check_replaceable(files, hint="move such files out of the results directory, and run again")


def _is_report(path: str | Path) -> bool:
    return str(path).endswith(_REPORT_SUFFIX)


def _sanitize_name(name: str) -> str:
    """Replace unsafe characters. A changed name gets a digest, so that it stays unique."""
    safe_name = re.sub(r"[^\w./-]+", "_", name, flags=re.ASCII)
    if safe_name == name:
        return name
    return f"{safe_name}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
