"""Initialize one preset's latent attribute values by K-Means."""

from lcapose.config.clothing import FeatureConfig, PresetAttributesConfig
from lcapose.engines.hog.clothing.learning import initialize_training
from lcapose.engines.hog.clothing.model import Attribute, FeatureLayout
from lcapose.engines.hog.clothing.samples import TrainingSample
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def run(job: Job) -> None:
    """Read `training` and `features`, and write the initial `clothing` state.

    An attribute is skipped if the skeleton lacks one of its sticks.
    """
    skeleton = job.load("training", TrainingSet).skeleton
    config = job.get_config(FeatureConfig)
    attributes = tuple(
        Attribute(name, attribute.sticks, attribute.descriptor, attribute.value_count)
        for name, attribute in job.get_config(PresetAttributesConfig).attributes.items()
        if set(attribute.sticks) <= set(skeleton.stick_and_group_names)
    )
    layout = FeatureLayout(
        skeleton=skeleton,
        descriptors=config.descriptors,
        use_mixture_scores=config.use_mixture_scores,
        use_rich_links=config.use_rich_links,
        attributes=attributes,
        score_window=config.score_window,
    )
    state = initialize_training(
        layout,
        job.load_concatenated("features", list[TrainingSample]),
        centroid_penalty=config.centroid_penalty,
        exact_inference=config.exact_inference,
        seed=job.seed,
    )
    job.save("clothing", state)
