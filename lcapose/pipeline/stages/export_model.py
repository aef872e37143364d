"""Assemble a `HogModel`: select its detection threshold, and name its clothing groups."""

import logging

from lcapose.config.adjustment import AdjustmentConfig
from lcapose.config.candidates import CandidatePoolConfig
from lcapose.config.detection import ThresholdConfig
from lcapose.config.search import SearchConfig
from lcapose.datasets.statistics import measure_instance_sizes
from lcapose.engines.hog.adjustment.fitted import Adjustment
from lcapose.engines.hog.adjustment.paper import AdjustmentParameters
from lcapose.engines.hog.adjustment.refinement import Refinement
from lcapose.engines.hog.clothing import learning
from lcapose.engines.hog.clothing.groups import name_groups
from lcapose.engines.hog.clothing.samples import TrainingSample, select_positive_samples
from lcapose.engines.hog.mixture import training
from lcapose.engines.hog.mixture.config import create_search_parameters
from lcapose.engines.hog.model import HogModel
from lcapose.evaluation.threshold import select_score_threshold
from lcapose.pipeline.stages.job import Job
from lcapose.structures.attribute_labels import get_attribute_label
from lcapose.structures.dataset import TrainingSet

logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Read the trained parts and the detector's held-out scores, and write `model`."""
    mixture_states = job.load("mixture", list[training.TrainingState])
    clothing_states = job.load_by_preset("clothing", learning.TrainingState)
    mixture = mixture_states[0].mixture

    sizes = measure_instance_sizes(job.load("training", TrainingSet).images)
    search = create_search_parameters(mixture, sizes, job.get_config(SearchConfig))
    min_pixels = search.min_cell_size * mixture.subject_size
    if warning := sizes.describe_undetectable(search.min_size_fraction, min_pixels):
        logger.warning(warning)

    threshold, threshold_note = select_score_threshold(
        job.load_concatenated("scores", list[float]),
        job.load_concatenated("alarms", list[float]),
        job.get_config(ThresholdConfig),
        is_held_out=len(mixture_states) > 1,
    )
    model = HogModel(
        threshold=threshold,
        threshold_note=threshold_note,
        mixture=mixture,
        search=search,
        candidate_count=job.get_config(CandidatePoolConfig).candidate_count,
        clothing={preset: state.model for preset, state in clothing_states.items()},
        group_names=_name_all_groups(job, clothing_states),
        adjustment_parameters=AdjustmentParameters(**job.get_config(AdjustmentConfig).model_dump()),
        adjustment=next(iter(job.load_all("adjustment", Adjustment)), None),
        refinement=next(iter(job.load_all("refinement", Refinement)), None),
    )
    job.save("model", model)


def _name_all_groups(
    job: Job, clothing_states: dict[str, learning.TrainingState]
) -> dict[str, dict[str, list[str]]]:
    """Return the name of each group by preset and attribute, from the input `clothing_labels`."""
    samples = select_positive_samples(job.load_concatenated("candidates", list[TrainingSample]))
    person_keys = [(sample.view.image.key, sample.instance_index) for sample in samples]
    labels_by_image = job.load("clothing_labels", dict[str, list[dict[str, str]]])

    names: dict[str, dict[str, list[str]]] = {}
    for preset, state in clothing_states.items():
        names[preset] = {}
        for attribute, groups in zip(state.model.layout.attributes, state.labels.T, strict=True):
            names[preset][attribute.name] = name_groups(
                assignments=zip(person_keys, groups.tolist(), strict=True),
                labels={
                    (key, index): get_attribute_label(attribute.name, labels_by_image[key][index])
                    for key, index in person_keys
                },
                group_count=attribute.value_count,
            )
    return names
