"""Write report.html, with a section for each data set."""

import json
from pathlib import Path

from lcapose import artifacts
from lcapose.engines.hog.clothing import learning
from lcapose.engines.hog.mixture import training
from lcapose.evaluation.results import Predictions
from lcapose.io.generated_files import write_generated_text
from lcapose.model import Model
from lcapose.pipeline.stages.job import Content, Job
from lcapose.reporting.label_errors import LabelCheck, build_label_check
from lcapose.reporting.report import (
    TrainingRecord,
    build_job_table,
    build_section,
    render_report,
)
from lcapose.structures.dataset import EvaluationSet, TrainingSet
from lcapose.structures.instance import Person


def run(job: Job) -> None:
    """Read each data set's metrics, test predictions and training history, and write `report`."""
    sections = []
    for index, name in enumerate(job.datasets):
        model_path = job.get_input_paths("model")[index]
        predictions: Predictions = {}
        for shard in _load_inputs_under(job, model_path.parent, "predictions", Predictions):
            predictions.update(shard)
        section = build_section(
            name,
            metrics=json.loads(job.get_input_paths("metrics")[index].read_bytes()),
            times=json.loads(job.get_input_paths("times")[index].read_bytes()),
            evaluation_set=artifacts.read(
                job.get_input_paths("truth")[index], "truth", EvaluationSet
            ),
            predictions=predictions,
            directories=job.get_source_paths(name),
            training=_load_training_record(job, model_path),
            label_check=_check_labels(job, index),
        )
        sections.append(section)
    report_path = job.get_output_path("report")
    write_generated_text(report_path, render_report(sections, build_job_table(report_path.parent)))


def _load_inputs_under(
    job: Job, directory: Path, name: str, content_type: type[Content]
) -> list[Content]:
    """Read those artifacts of the input `name` that lie under `directory`."""
    paths = [path for path in job.get_input_paths(name) if path.is_relative_to(directory)]
    return [artifacts.read(path, name, content_type) for path in paths]


def _check_labels(job: Job, dataset_index: int) -> LabelCheck | None:
    """Compare a data set's training labels with the model, if they were predicted."""
    directory = job.get_input_paths("model")[dataset_index].parent
    shards = _load_inputs_under(job, directory, "training_predictions", dict[str, list[Person]])
    if not shards:
        return None
    return build_label_check(
        artifacts.read(job.get_input_paths("training")[dataset_index], "training", TrainingSet),
        predictions={key: people for shard in shards for key, people in shard.items()},
        directories=job.get_source_paths(job.datasets[dataset_index]),
    )


def _load_training_record(job: Job, model_path: Path) -> TrainingRecord:
    """Collect the training history from the model and from any training state beside it."""
    record = TrainingRecord(losses=artifacts.read(model_path, "model", Model).training_losses)
    directory = model_path.parent
    for states in _load_inputs_under(job, directory, "mixture", list[training.TrainingState]):
        record.mixture_history = states[0].history
        record.filters = states[0].mixture.filters
    for state in _load_inputs_under(job, directory, "clothing", learning.TrainingState):
        record.clothing_history = state.history
    return record
