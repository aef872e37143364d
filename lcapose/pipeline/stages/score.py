"""Compute and write the metrics of the test split, or of the pooled validation folds."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lcapose.config.methods import METHODS
from lcapose.engines.hog.clothing.learning import TrainingState
from lcapose.evaluation.metrics import compute_median_times, compute_metrics, pool_folds
from lcapose.evaluation.results import Baselines, Predictions
from lcapose.io.coco_writer import build_coco_document
from lcapose.io.generated_files import is_replaceable
from lcapose.model import Model
from lcapose.pipeline.stages.job import Job
from lcapose.reporting.formats import format_flat_csv, format_markdown
from lcapose.reporting.summary import build_claim_tables, format_summary
from lcapose.reporting.tables import build_metric_tables, format_heading
from lcapose.runtime.atomic_write import write_text
from lcapose.structures.dataset import EvaluationSet, TrainingSet
from lcapose.structures.instance import Instance, Person

logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Write the metrics as `json`, `csv` and `md`, and print the main tables.

    For the test split, also write `predictions` and `truth` as COCO files, and `times`.
    """
    evaluation_set = pool_folds(job.load_all("truth", EvaluationSet))
    predictions = job.load_merged("predictions", Predictions)
    metrics = compute_metrics(evaluation_set, predictions, job.load_merged("baselines", Baselines))
    metrics["splits"] = job.splits
    metrics |= _describe_clothing_models(job.load_by_preset("clothing", TrainingState))
    if job.get_input_paths("training"):
        model = job.load("model", Model)
        metrics["training"] = _describe_training(job.load("training", TrainingSet), model)
        metrics["default_threshold"]["note"] = model.threshold_note
    times = compute_median_times(evaluation_set, predictions)

    if job.get_output_paths("times"):
        _write_predictions(job, evaluation_set, predictions, metrics["default_threshold"]["method"])
        labels = (image.instances for image in evaluation_set.images)
        _write_coco_file(job.get_output_path("truth"), evaluation_set, labels)
        write_text(job.get_output_path("times"), json.dumps(times, indent=1))
    write_text(job.get_output_path("json"), json.dumps(metrics, indent=1))
    write_text(job.get_output_path("csv"), format_flat_csv(metrics))

    title = format_heading(job.wildcards["dataset"], ", ".join(job.splits), metrics["synthetic"])
    summary = format_summary(metrics, evaluation_set.skeleton.category)
    claim_tables = build_claim_tables(metrics)
    metric_tables = list(build_metric_tables(metrics, times))
    markdown_path = job.get_output_path("md")
    write_text(markdown_path, format_markdown(title, [*claim_tables, *metric_tables], summary))
    print(format_markdown(title, [*claim_tables, metric_tables[0]], summary))
    print(f"All tables are in {markdown_path}.")


def _describe_clothing_models(states: dict[str, TrainingState]) -> dict[str, Any]:
    """Return the attributes, relabeling history and score window of the `states` by preset."""
    attribute_names = [
        attribute.name for state in states.values() for attribute in state.model.layout.attributes
    ]
    histories = {
        preset: [
            {key: record[key] for key in ("people", "changed", "sizes")} for record in state.history
        ]
        for preset, state in states.items()
    }
    return {
        "attributes": list(dict.fromkeys(attribute_names)),
        "relabelling": histories,
        "pools": {preset: state.model.layout.score_window for preset, state in states.items()},
    }


def _describe_training(training_set: TrainingSet, model: Model) -> dict[str, Any]:
    return {
        "released": getattr(model, "uses_released_weights", False),
        "images": len(training_set.images),
        "people": training_set.instance_count,
        "person_free_images": sum(not image.instances for image in training_set.negative_images),
    }


def _write_predictions(
    job: Job, evaluation_set: EvaluationSet, predictions: Predictions, default_method: str
) -> None:
    """Write METHOD.json for each output path, and remove the files of other methods.

    `final.json` holds `default_method` if the engine has no method of that name.
    """
    paths = job.get_output_paths("predictions")
    for stale_path in {paths[0].with_stem(method) for method in METHODS} - set(paths):
        if is_replaceable(stale_path):
            stale_path.unlink(missing_ok=True)
        else:
            logger.warning("%s is not from this model; kept, since it may hold edits", stale_path)
    image_predictions = [predictions[image.key] for image in evaluation_set.images]
    for path in paths:
        method = path.stem if path.stem in image_predictions[0] else default_method
        people = (by_method[method].people for by_method in image_predictions)
        threshold = image_predictions[0][method].threshold
        _write_coco_file(path, evaluation_set, people, score_threshold=threshold)


def _write_coco_file(
    path: Path,
    evaluation_set: EvaluationSet,
    subjects: Iterable[Sequence[Person | Instance]],
    **keys: float,
) -> None:
    """Write the `subjects` of each image of `evaluation_set` as COCO keypoints, with `keys`."""
    images = evaluation_set.images
    has_unique_files = len({image.file for image in images}) == len(images)  # across label sets
    entries = (
        (image.file if has_unique_files else image.key, image.width, image.height, image_subjects)
        for image, image_subjects in zip(images, subjects, strict=True)
    )
    write_text(path, json.dumps(build_coco_document(evaluation_set.skeleton, entries) | keys))
