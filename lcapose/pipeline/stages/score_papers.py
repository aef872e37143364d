"""Score one data set's test split in the two papers' terms."""

import json

from lcapose.config.ablations import AblationsConfig
from lcapose.config.adjustment import AdjustmentConfig
from lcapose.config.methods import CLOTHING_PAPER_METHOD, get_engine_methods
from lcapose.errors import InputError
from lcapose.evaluation import papers
from lcapose.evaluation.metrics import compute_clothing_metrics
from lcapose.evaluation.results import Baselines, Predictions
from lcapose.evaluation.scoring import summarize_errors
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import write_text
from lcapose.structures.dataset import EvaluationSet


def run(job: Job) -> None:
    """Write `json`, from the test predictions with and without the ablations of `lca-paper`."""
    evaluation_set = papers.complete_labels(job.load("truth", EvaluationSet))
    skeleton = evaluation_set.skeleton
    stick_groups = {stick.group for stick in skeleton.sticks}
    if not stick_groups.issuperset(papers.UPPER_BODY_GROUPS):
        raise InputError(
            f"{job.wildcards['dataset']}: the target `papers` scores the sticks "
            f"{', '.join(papers.UPPER_BODY_GROUPS)}, but the skeleton has "
            f"{', '.join(sorted(stick_groups))}; remove it from `datasets`"
        )
    predictions = job.load_merged("predictions", Predictions, "default")
    errors = {
        method: papers.measure_paper_errors(evaluation_set, predictions, method)
        for method in get_engine_methods("hog")
    }
    ablations = {}
    for name, ablation in job.get_config(AblationsConfig).ablations.items():
        if ablation.method != CLOTHING_PAPER_METHOD:
            continue
        ablated_predictions = job.load_merged("predictions", Predictions, name)
        ablated = papers.measure_paper_errors(evaluation_set, ablated_predictions, ablation.method)
        ablations[name] = {
            "settings": ablation.settings,
            "against_mixture": papers.compare_paper_errors(skeleton, ablated, errors["mixture"]),
            "against_default": papers.compare_paper_errors(
                skeleton, ablated, errors[ablation.method]
            ),
        }

    metrics = json.loads(job.get_input_path("metrics").read_bytes())
    adjustment = job.get_config(AdjustmentConfig)
    sweeps = job.load_merged("sweeps", papers.AdjustmentSweeps)
    baselines = job.load_merged("baselines", Baselines)
    results = {
        "synthetic": metrics["synthetic"],
        "people": metrics["people"],
        "released": metrics["training"]["released"],
        "pool": metrics["pools"]["lca-paper"],
        "sources": sorted({image.source for image in evaluation_set.images}),
        "methods": {name: summarize_errors(skeleton, each) for name, each in errors.items()},
        "against_mixture": {
            name: papers.compare_paper_errors(skeleton, each, errors["mixture"])
            for name, each in errors.items()
        },
        "ablations": ablations,
        "clothing": compute_clothing_metrics(evaluation_set.images, predictions, baselines, "true"),
        "adjustment": adjustment.to_dict(),
        "sweep": papers.summarize_sweeps(evaluation_set, sweeps, errors["mixture"]),
        "image_milliseconds": papers.get_image_milliseconds(sweeps, adjustment.option_count),
    }
    write_text(job.get_output_path("json"), json.dumps(results, indent=1))
