"""Before any job: validate the user's data, and the settings that depend on it."""

import logging
from importlib.util import find_spec
from pathlib import Path

from lcapose.config.clothing import AttributeConfig
from lcapose.config.datasets import DatasetConfig
from lcapose.config.methods import ENGINES
from lcapose.config.mixture import RELEASED_WEIGHTS
from lcapose.config.search import SearchConfig
from lcapose.config.workflow import SetupCheckConfig
from lcapose.datasets.download import ensure_datasets
from lcapose.datasets.registry import PUBLISHED_DATASETS
from lcapose.datasets.statistics import measure_instance_sizes
from lcapose.engines.hog.mixture.bone_lengths import estimate_typical_bone_lengths
from lcapose.engines.hog.mixture.matlab_weights import read_matlab_weights
from lcapose.errors import InputError
from lcapose.pipeline.stages.checked_labels import load_custom_dataset
from lcapose.pipeline.stages.job import Job
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import DataSource
from lcapose.structures.skeleton import Skeleton

logger = logging.getLogger(__name__)

_DEFAULT_SKELETON = "full-body"
_SOURCE_SKELETONS = {"buffy": "upper-body", "coco": "coco", "coco-sample": "coco"}
_SKIN_DESCRIPTORS = ("bare", "collar")


def run(job: Job) -> None:
    """Raise an InputError for a problem that would otherwise stop a later job."""
    setup = job.get_config(SetupCheckConfig)
    definition = job.get_config(DatasetConfig)
    if "fashionista" in definition.sources:
        from lcapose.datasets.fashionista import import_matio  # SciPy is slow to import

        import_matio()
    if setup.was_downloaded:  # the rule `download` does not rerun for data that was deleted since
        published = [PUBLISHED_DATASETS[name] for name in job.published_sources]
        missing = [
            dataset
            for dataset in published
            if not (job.data_directory / dataset.directory_name).exists()
        ]
        ensure_datasets(missing, job.data_directory, job.download_host)

    # Published data sets are verified by their digests, and synthetic ones need no validation.
    source = load_custom_dataset(job).source
    engine = ENGINES[setup.engine]
    if engine.skeleton:
        skeleton = source.skeleton if source else _get_builtin_skeleton(definition)
        expected_names = BUILTIN_SKELETONS[engine.skeleton].joint_names
        if definition.synthetic or skeleton.joint_names != expected_names:
            raise InputError(
                f"{job.wildcards['dataset']}: the engine `{setup.engine}` needs labels with the "
                f"joints of `skeleton: {engine.skeleton}`, which are {', '.join(expected_names)}; "
                "set that skeleton if the labels have them, or use `engine: network`"
            )
    if engine.uses_backbone and not find_spec("jax"):
        raise InputError(
            f"the engine `{setup.engine}` trains with JAX, which is not installed (Intel Macs have "
            "no build of it); use `engine: hog`"
        )
    if "mixture" in engine.sections:
        _check_mixture_settings(job, source)
    if engine.is_distilled:
        _check_compact_models(job)


def _check_compact_models(job: Job) -> None:
    """Validate each variant's `compact.initial_model`."""
    from lcapose.model import resolve_model_path
    from lcapose.pipeline.stages import compact_inputs  # imports ONNX Runtime

    output_directory = Path(job.source_paths["work"]).parent.resolve()
    for config in job.get_config(SetupCheckConfig).compact_configs:
        if not (name := config.initial_model):
            continue
        compact_inputs.load_initial_model(name)
        if resolve_model_path(name).resolve().is_relative_to(output_directory):
            raise InputError(
                f"compact.initial_model {name} is in {output_directory}, where this training "
                "would replace it; copy it to another directory"
            )


def _check_mixture_settings(job: Job, source: DataSource | None) -> None:
    """Validate the attributes and the pretrained weights against the data set's skeleton."""
    setup = job.get_config(SetupCheckConfig)
    dataset = job.wildcards["dataset"]
    if source:
        skeleton = source.skeleton
        _check_instances(source, setup.default_attributes, job.get_config(SearchConfig))
    else:
        skeleton = _get_builtin_skeleton(job.get_config(DatasetConfig))
    for name, attribute in setup.required_attributes:
        _check_attribute(skeleton, attribute, label=f"{dataset}: attribute '{name}'")
    for path in setup.weights_paths:
        if path in RELEASED_WEIGHTS:  # not yet downloaded
            weights_skeleton = BUILTIN_SKELETONS[RELEASED_WEIGHTS[path].skeleton]
        else:
            weights_skeleton = read_matlab_weights(Path(path).expanduser()).skeleton
        if weights_skeleton != skeleton:
            raise InputError(
                f"{dataset}: mixture.weights {path} is for another skeleton: it has "
                f"{weights_skeleton.joint_count} joints, and the data set's has "
                f"{skeleton.joint_count}"
            )


def _get_builtin_skeleton(definition: DatasetConfig) -> Skeleton:
    """Return the skeleton of a published or synthetic data set."""
    if isinstance(definition.skeleton, str):
        return BUILTIN_SKELETONS[definition.skeleton]
    first_source = next(iter(definition.sources), "")
    return BUILTIN_SKELETONS[_SOURCE_SKELETONS.get(first_source, _DEFAULT_SKELETON)]


def _check_instances(
    source: DataSource, attributes: dict[str, AttributeConfig], search: SearchConfig
) -> None:
    """Check that the training instances suffice for the mixture and for the attributes."""
    poses = [instance.joints for image in source.train for instance in image.instances]
    estimate_typical_bone_lengths(source.skeleton, poses, 1.0)  # raises for an unlabelled bone
    for name, attribute in attributes.items():
        is_used = set(attribute.sticks) <= set(source.skeleton.stick_and_group_names)
        if is_used and attribute.value_count > len(poses):
            raise InputError(
                f"attribute '{name}' has {attribute.value_count} values, expected at most one for "
                f"each of the {len(poses)} training instances"
            )
    sizes = measure_instance_sizes(source.train)
    if warning := sizes.describe_undetectable(search.min_size_fraction or sizes.get_min_fraction()):
        logger.warning("%s", warning)


def _check_attribute(skeleton: Skeleton, attribute: AttributeConfig, label: str) -> None:
    """Check that `skeleton` supports `attribute`, which `label` names in error messages."""
    sticks = {*attribute.sticks, *(attribute.paper_sticks or ())}
    if unknown := sticks - set(skeleton.stick_and_group_names):
        raise InputError(
            f"{label} names the sticks {sorted(unknown)}; "
            f"expected any of {skeleton.stick_and_group_names}"
        )
    if attribute.descriptor in _SKIN_DESCRIPTORS and skeleton.skin_stick is None:
        raise InputError(
            f"{label} has the descriptor `{attribute.descriptor}`, which needs a skin colour; "
            "set `skeleton.skin`"
        )
