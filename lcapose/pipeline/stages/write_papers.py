"""Write papers.html, which follows the two papers, and its tables as papers.md."""

import json

from lcapose import artifacts
from lcapose.evaluation.papers import complete_labels
from lcapose.evaluation.results import Predictions
from lcapose.io.generated_files import write_generated_text
from lcapose.pipeline.stages.job import Job
from lcapose.reporting.matches import InstanceMatcher
from lcapose.reporting.papers.content import DatasetResults
from lcapose.reporting.papers.page import build_sections, format_tables, render_page
from lcapose.structures.dataset import EvaluationSet


def run(job: Job) -> None:
    """Read each `hog` data set's `scores`, `truth` and `predictions`, and write `html` and `md`."""
    datasets = []
    for scores_path, truth_path in zip(
        job.get_input_paths("scores"), job.get_input_paths("truth"), strict=True
    ):
        name = scores_path.parent.name
        evaluation_set = complete_labels(artifacts.read(truth_path, "truth", EvaluationSet))
        predictions: Predictions = {}
        for path in job.get_input_paths("predictions"):
            if path.is_relative_to(scores_path.parent):
                predictions |= artifacts.read(path, "predictions", Predictions)
        matcher = InstanceMatcher(evaluation_set, predictions, job.get_source_paths(name))
        datasets.append(DatasetResults(name, json.loads(scores_path.read_bytes()), matcher))
    sections = build_sections(datasets)
    write_generated_text(job.get_output_path("html"), render_page(sections))
    write_generated_text(job.get_output_path("md"), format_tables(sections))
    print(f"The comparison with the papers is in {job.get_output_path('html')}.")
