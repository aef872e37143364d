"""Record the adjustment's options and their losses, for one shard of the training samples."""

from dataclasses import replace

from lcapose.engines.hog.adjustment.cues import CueExtractor
from lcapose.engines.hog.adjustment.fitted import Adjuster
from lcapose.engines.hog.adjustment.fitting import Decision, record_decisions
from lcapose.engines.hog.clothing import learning
from lcapose.engines.hog.clothing.features import drop_last_candidate
from lcapose.engines.hog.clothing.inference import infer_assignment
from lcapose.engines.hog.clothing.model import FactorGraph
from lcapose.engines.hog.clothing.samples import (
    TrainingSample,
    compute_endpoint_errors,
    compute_losses,
    render_views,
    select_positive_samples,
)
from lcapose.engines.hog.mixture import training
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Read `training`, `mixture`, `clothing` and `features`, and write `decisions`."""
    clothing = job.load("clothing", learning.TrainingState).model
    held_out_mixtures = training.get_held_out_mixtures(
        job.load("training", TrainingSet), job.load("mixture", list[training.TrainingState])
    )
    samples = select_positive_samples(job.load("features", list[TrainingSample]))
    images = render_views((sample.view for sample in samples), job.source_paths)
    decisions: list[Decision] = []
    for sample, image in zip(samples, images, strict=True):
        features = drop_last_candidate(sample.features)
        potentials = FactorGraph(clothing.layout, features).compute_potentials(clothing.weights)
        assignment = infer_assignment(potentials, exact=clothing.exact_inference)
        mixture = held_out_mixtures[sample.view.image.key]
        cues = CueExtractor(mixture, image, features.candidates.pose, features.candidates.cell_size)
        errors = compute_endpoint_errors(mixture.skeleton, replace(sample, features=features))
        adjuster = Adjuster(cues, features, potentials, assignment)
        decisions += record_decisions(adjuster, compute_losses(errors))
    job.save("decisions", decisions)
