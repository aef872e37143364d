"""Read a data set's sources, split its negative images, and assign cross-validation folds."""

from dataclasses import replace
from pathlib import Path

from lcapose.config.datasets import DatasetConfig
from lcapose.datasets import published
from lcapose.datasets.custom import LabelLocation
from lcapose.datasets.fashionista import read_fashionista
from lcapose.datasets.splits import assign_folds, convert_to_skeleton, split_holdout
from lcapose.datasets.statistics import summarize_dataset
from lcapose.errors import InputError
from lcapose.pipeline.stages.checked_labels import load_custom_dataset, read_configured_labels
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.atomic_write import write_text
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import Dataset, DataSource, LabeledImage
from lcapose.structures.skeleton import Skeleton

_INRIA_TEST_COUNT = 218  # INRIA's last images, on which false positives are counted
_CALIBRATION_FRACTION = 0.15
_COCO_SAMPLE_LABELS = "coco-sample/annotations/person_keypoints_train2017.json"
_PUBLISHED_READERS = {
    "buffy": published.read_buffy,
    "parse": published.read_parse,
    "fashionista": read_fashionista,
    "coco": published.read_coco_people,
    "lsp-extended": published.read_lsp_extended,
}
# These sources label one person per image, however many it shows.
_SINGLE_INSTANCE_SOURCES = ("buffy", "parse", "fashionista", "lsp-extended")


def run(job: Job) -> None:
    """Write the `dataset` artifact and its text `summary`."""
    config = job.get_config(DatasetConfig)
    custom = load_custom_dataset(job)
    if custom.source:
        sources = [custom.source]
    elif config.sources:
        sources = [_read_published_source(job, name) for name in config.sources]
    else:
        sources = [job.load("figures", DataSource)]

    skeleton = sources[0].skeleton
    if isinstance(config.skeleton, str) and not custom.source:
        skeleton = BUILTIN_SKELETONS[config.skeleton]
    train, test = _combine_sources(sources, skeleton, config)

    negatives = []
    test_negatives = []
    if config.exhaustively_labeled or config.synthetic or sources[0].is_exhaustive:
        negatives = [image for image in train if _is_negative(image)]
        test_negatives = [image for image in test if _is_negative(image)]
    negatives += custom.negatives
    if config.negatives == "inria":
        inria_images = published.read_inria(job.data_directory)
        negatives += inria_images[:-_INRIA_TEST_COUNT]
        test_negatives += inria_images[-_INRIA_TEST_COUNT:]
    if not test_negatives:
        negatives, test_negatives = split_holdout(negatives, config.test_fraction, job.seed)
    negatives, calibration_images = split_holdout(negatives, _CALIBRATION_FRACTION, job.seed + 2)

    attribute_images = []
    if config.use_clothing_images:
        attribute_images = published.read_clothing_images(job.data_directory)
    dataset = Dataset(
        skeleton=skeleton,
        train=assign_folds([image for image in train if image.instances], job.seed),
        test=[image for image in test if image.instances],
        negative_images=negatives,
        calibration_images=calibration_images,
        test_negative_images=test_negatives,
        attribute_images=attribute_images,
        is_exhaustive=config.exhaustively_labeled,
    )
    job.save("dataset", dataset)
    lines = [*summarize_dataset(dataset), *custom.warnings]
    write_text(job.get_output_path("summary"), "".join(f"{line}\n" for line in lines))


def _read_published_source(job: Job, name: str) -> DataSource:
    """Read the published source `name`. The COCO sample is read like a user's labels."""
    if name in _PUBLISHED_READERS:
        return _PUBLISHED_READERS[name](job.data_directory)
    labels_path = job.data_directory / _COCO_SAMPLE_LABELS
    return read_configured_labels(
        job, [LabelLocation(name, labels_path, Path(job.source_paths[name]))]
    )


def _combine_sources(
    sources: list[DataSource], skeleton: Skeleton, config: DatasetConfig
) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return the training and test images on `skeleton`. Only complete sources give test images."""
    complete_sources = [
        source
        for source in sources
        if set(skeleton.joint_names) <= set(source.skeleton.joint_names)
    ]
    if not complete_sources:
        raise InputError(
            f"none of {list(config.sources)} has all joints of `{config.skeleton}`; choose another"
        )
    train = [
        convert_to_skeleton(image, source.skeleton, skeleton)
        for source in sources
        for image in source.train
    ]
    test = [
        convert_to_skeleton(image, source.skeleton, skeleton)
        for source in complete_sources
        for image in source.test
    ]
    if config.exhaustively_labeled:
        train = [
            replace(image, has_unlabeled_instances=image.source in _SINGLE_INSTANCE_SOURCES)
            for image in train
        ]
    return train, test


def _is_negative(image: LabeledImage) -> bool:
    """Return whether `image` shows no subject, given that its data set labels every subject."""
    return not image.instances and not image.has_unlabeled_instances and image.ignore_boxes is None
