"""Compare each method with its baseline, and each ablation with the default settings."""

import json
from typing import Any

from lcapose.config.ablations import AblationsConfig
from lcapose.config.methods import METHODS
from lcapose.evaluation.metrics import (
    compute_clothing_metrics,
    is_synthetic,
    measure_method_errors,
    pool_folds,
)
from lcapose.evaluation.results import Predictions
from lcapose.evaluation.scoring import PoseErrors, compare_errors
from lcapose.pipeline.stages.job import Job
from lcapose.reporting.formats import format_markdown
from lcapose.reporting.tables import build_ablation_tables, format_heading
from lcapose.runtime.atomic_write import write_text
from lcapose.structures.dataset import EvaluationSet


def run(job: Job) -> None:
    """Write the comparisons on the pooled validation folds as `json` and `md`, and print them."""
    evaluation_set = pool_folds(job.load_all("truth", EvaluationSet))
    rows = _compare_variants(job, evaluation_set)
    synthetic = is_synthetic(evaluation_set)
    instance_count = sum(len(image.instances) for image in evaluation_set.images)
    description = f"ablations on {instance_count} subjects of {', '.join(job.splits)}"
    title = format_heading(job.wildcards["dataset"], description, synthetic)
    markdown = format_markdown(title, build_ablation_tables(rows))
    write_text(
        job.get_output_path("json"), json.dumps({"synthetic": synthetic, "rows": rows}, indent=1)
    )
    write_text(job.get_output_path("md"), markdown)
    print(markdown)


def _compare_variants(job: Job, evaluation_set: EvaluationSet) -> dict[str, dict[str, Any]]:
    """Return a row for each method of the default variant, then for those of each ablation."""
    ablations = job.get_config(AblationsConfig).ablations
    default_errors: dict[str, PoseErrors] = {}
    rows = {}
    for variant in ("default", *ablations):
        predictions = job.load_merged("predictions", Predictions, variant)
        clothing = compute_clothing_metrics(evaluation_set.images, predictions, baselines=None)
        for method in predictions[evaluation_set.images[0].key]:
            errors = measure_method_errors(evaluation_set, predictions, method)
            default_errors.setdefault(method, errors)
            if variant in ablations:
                row_name = f"{method}, {variant}"
                reference = method
                settings = ablations[variant].settings
            else:
                row_name = method
                reference = METHODS[method].baseline or method
                settings = {}
            rows[row_name] = {
                "against": reference,
                "settings": settings,
                "strict_pcp": compare_errors(errors, default_errors[reference]),
                "pck": compare_errors(errors, default_errors[reference], by_joint=True),
                "clothing": {
                    attribute: by_method[method]
                    for attribute, by_method in clothing.items()
                    if method in by_method
                },
            }
    return rows
