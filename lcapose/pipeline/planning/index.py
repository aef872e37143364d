"""Plan the target `index`: jobs that embed a shard of a directory's photos, and their merge."""

import hashlib
import json
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from lcapose.errors import InputError
from lcapose.pipeline.planning.commands import STAGE_PACKAGE, build_stage_command
from lcapose.pipeline.planning.planner import Plan, Wildcards
from lcapose.pipeline.planning.preflight import exit_with_error
from lcapose.runtime.files import IMAGE_SUFFIXES, compute_file_digest, find_files, read_signature
from lcapose.runtime.fingerprint import compute_fingerprint

_MINUTES_PER_PHOTO = 0.02  # about ten people on one slow core


class IndexJobs:
    """The jobs of the rules `embed_photos` and `merge_index`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._config = plan.config.index

    def list_shard_paths(self, wildcards: Wildcards) -> list[str]:
        """Return the outputs of all `embed_photos` jobs, or exit if a setting is invalid."""
        try:
            _ = self._dependencies
        except InputError as error:
            exit_with_error(error)
        count = self._plan.config.shard_count
        return [self.get_shard_path(f"{number}of{count}") for number in range(1, count + 1)]

    def get_shard_path(self, shard: str = "{shard}") -> str:
        """Return the output of one `embed_photos` job; by default, its wildcard pattern."""
        return self._plan.get_path(f"work/index/{shard}.json")

    def estimate_shard_minutes(self, wildcards: Wildcards, attempt: int) -> int:
        """Return the `runtime` resource of an `embed_photos` job."""
        photo_count = len(self._photo_paths) / self._plan.config.shard_count
        return int((10 + _MINUTES_PER_PHOTO * photo_count) * attempt)

    def estimate_memory(self, wildcards: Wildcards, attempt: int) -> int:
        """Return the `mem_mb` resource of either job, which lists all photos."""
        return (2500 + len(self._photo_paths) // 250) * attempt

    def declare_params(self, stage: str) -> dict[str, Callable[..., str]]:
        """Return the entries of a rule's `params`, as `StageGraph.declare_params` does."""

        def format_command(wildcards: Wildcards, output: Any, threads: int) -> str:
            settings = self._config.to_dict() | {
                "store": str(self._plan.results_directory / "work/index/store.h5")
            }
            command = build_stage_command(
                self._plan,
                stage,
                settings,
                dict(wildcards.items()),
                outputs=dict(output.items()),
                threads=threads,
            )
            return shlex.join(command)

        return {
            "settings": lambda wildcards: self._dependencies,
            "code": lambda wildcards: compute_fingerprint(f"{STAGE_PACKAGE}.{stage}"),
            "command": format_command,
        }

    @cached_property
    def _photo_paths(self) -> list[Path]:
        if not self._config.directory:
            raise InputError("the target `index` needs the setting `index.directory`")
        directory = Path(self._config.directory).expanduser()
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory (`index.directory`)")
        paths = find_files(directory, IMAGE_SUFFIXES)
        if not paths:
            raise InputError(f"{directory}: no images in this directory (`index.directory`)")
        return paths

    @cached_property
    def _dependencies(self) -> str:
        """Digests of the model, and of the photos' paths and signatures. No photo is read."""
        from lcapose.model import resolve_model_path  # slow to import

        digest = hashlib.sha256()
        for path in self._photo_paths:
            with suppress(OSError):  # a broken link, which the jobs report
                digest.update(os.fsencode(f"{path} {read_signature(path)}\0"))
        model_digest = compute_file_digest(resolve_model_path(self._config.model))
        return json.dumps({"photos": digest.hexdigest(), "model": model_digest})
