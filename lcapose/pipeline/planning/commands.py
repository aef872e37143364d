"""The command line that runs a stage, and a rule's cluster resources."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from lcapose.pipeline.planning.planner import Plan, Wildcards
from lcapose.pipeline.planning.variants import get_weights_path
from lcapose.runtime.fingerprint import PACKAGE_DIRECTORY

STAGE_PACKAGE = "lcapose.pipeline.stages"
_INPUT_MB_PER_MINUTE = 100


def get_python_command(module: str) -> list[str]:
    """Return the command that runs `module` from the source tree that was fingerprinted."""
    return ["env", f"PYTHONPATH={PACKAGE_DIRECTORY.parent}", sys.executable, "-P", "-m", module]


def build_stage_command(
    plan: Plan,
    stage: str,
    settings: Mapping[str, Any],
    wildcards: Mapping[str, str],
    **job_fields: Any,
) -> list[str]:
    """Return the arguments that run `stage`, except for the last, which is the log path.

    Args:
        plan: The run's plan.
        stage: A module of `lcapose.pipeline.stages`.
        settings: The job's settings, by YAML key.
        wildcards: The job's wildcards.
        **job_fields: `inputs`, `outputs` and `threads`, as in `Job`.
    """
    if "dataset" in wildcards:
        source_paths = plan.get_source_paths(wildcards["dataset"])
        if weights_path := get_weights_path(plan.get_variant(wildcards).config):
            source_paths["weights"] = weights_path
    else:
        source_paths = {
            f"{dataset}/{source}": path
            for dataset in plan.datasets
            for source, path in plan.get_source_paths(dataset).items()
        }
    job_fields |= {
        "settings": settings,
        "wildcards": wildcards,
        "source_paths": source_paths,
        "data_directory": plan.data_directory,
        "download_host": plan.config.download_host,
    }
    return [
        *get_python_command(STAGE_PACKAGE),
        stage,
        json.dumps(job_fields, default=str),
        str(plan.results_directory),
    ]


def estimate_resources(
    *, minutes: int, base_mb: int = 700, input_factor: float = 1.5
) -> dict[str, Callable[..., int]]:
    """Return a rule's `resources`. Both grow with the input size, and with each retry.

    Args:
        minutes: The run time without input.
        base_mb: The memory without input, in MB.
        input_factor: Additional memory per MB of input.
    """

    def estimate_memory(wildcards: Wildcards, input: Any, attempt: int) -> int:
        return int((base_mb + input_factor * _measure_megabytes(input)) * attempt)

    def estimate_runtime(wildcards: Wildcards, input: Any, attempt: int) -> int:
        return int((minutes + _measure_megabytes(input) / _INPUT_MB_PER_MINUTE) * attempt)

    return {"mem_mb": estimate_memory, "runtime": estimate_runtime}


def _measure_megabytes(paths: list[str]) -> float:
    """Return the total file size.

    A missing file raises, and Snakemake asks again once it exists. `input.size_mb` would warn.
    """
    return sum(os.path.getsize(str(path)) for path in paths) / 2**20
