"""`lcapose train`: write a configuration for some labels, and run the workflow on it."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from lcapose.cli.model_comparison import compare_with_previous_model, format_pixel_error
from lcapose.cli.progress_monitor import run_with_progress
from lcapose.cli.run import get_snakemake_command
from lcapose.cli.train_config import (
    record_resolved_settings,
    resolve_label_paths,
    resolve_model_name,
    write_config,
)
from lcapose.config.methods import ENGINES, METHODS
from lcapose.errors import InputError
from lcapose.runtime.directory_lock import lock_directory
from lcapose.runtime.parallel import count_usable_cores

_MIN_RECALL_PERCENT = 80  # below it, the summary advises more labels


def train_model(
    labels_paths: Sequence[Path],
    test_labels_path: Path | None,
    engine: str | None,
    name: str | None,
    results_directory: Path,
    cores: int | None,
) -> int:
    """Train and evaluate a model in `results_directory / name`, and print a summary.

    Args:
        labels_paths: Label files or project directories, which train one model.
        test_labels_path: The labels of the test set. If None, the labels are split.
        engine: A key of `ENGINES`. If None, the existing configuration's or the default.
        name: The model's name. If None, it is derived from the first of `labels_paths`, and a
            model that was trained on none of them is not replaced.
        results_directory: The workflow's `results_dir`.
        cores: The number of cores to use. If None, all.

    Returns:
        The exit status.
    """
    first_path, test_labels_path = resolve_label_paths(labels_paths[0], test_labels_path)
    train_paths = [first_path, *(resolve_label_paths(path, None)[0] for path in labels_paths[1:])]
    cores = cores or count_usable_cores()
    model_directory = results_directory / resolve_model_name(first_path, name)
    if model_directory.exists() and any(map(model_directory.samefile, labels_paths)):
        raise InputError(
            f"the model's directory, {model_directory}, would be the project's own, where its "
            "outputs would be mistaken for labels; choose another --results or --name"
        )
    model_directory.mkdir(parents=True, exist_ok=True)
    conflict = f"is using {results_directory}; wait for it, or choose another --results"
    with lock_directory(results_directory, "training", conflict):
        config_path = write_config(
            model_directory,
            train_paths,
            test_labels_path,
            engine=engine,
            shard_count=cores,
            can_replace_model=name is not None,
        )
        command = [
            *get_snakemake_command(),
            f"--cores={cores}",
            "--nolock",  # Snakemake's lock would outlive a kill
            "--rerun-incomplete",
            "--workflow-profile=none",  # or any directory named `default` is read as a profile
            f"--configfile={config_path}",
        ]
        exit_status = run_with_progress(command, results_directory / "logs/lcapose-train.log")
        if exit_status:
            return exit_status
        metrics = json.loads((model_directory / "metrics.json").read_bytes())
        trained_engine = ENGINES[METHODS[metrics["default_threshold"]["method"]].engine]
        record_resolved_settings(model_directory, is_network=trained_engine.uses_backbone)
        comparison_lines = compare_with_previous_model(model_directory, threads=cores)
    _print_summary(model_directory, metrics, comparison_lines)
    return 0


def _print_summary(
    model_directory: Path, metrics: dict[str, Any], comparison_lines: Sequence[str]
) -> None:
    """Print the held-out error, `comparison_lines`, the output paths and the next command."""
    pixel_error = metrics["pixel_error"]
    model_path = model_directory / "model.h5"
    if pixel_error["found"] < _MIN_RECALL_PERCENT:
        click.echo("\nThis model misses many subjects. Label more frames like the report's worst.")
    click.echo(f"\nHeld-out error: {format_pixel_error(pixel_error, metrics['people'])}")
    for line in comparison_lines:
        click.echo(line)
    click.echo(
        f"Report: {model_directory.parent / 'report.html'}\n"
        f"Model: {model_path}\n"
        f"Next: lcapose predict --model {shlex.quote(str(model_path))} VIDEO "
        "--output poses.csv --draw overlays"
    )
