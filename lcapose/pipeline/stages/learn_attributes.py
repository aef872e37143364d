"""Fit the named attributes to the labels of the Clothing Attributes training images."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lcapose.datasets.published import (
    CLOTHING_TRAIN_REMAINDERS,
    list_clothing_labels,
    read_clothing_images,
)
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.attributes.garments import (
    NAMED_ATTRIBUTE_CONFLICTS,
    NAMED_ATTRIBUTES,
    REWEIGHTED_ATTRIBUTES,
)
from lcapose.engines.network.attributes.learning import fit_multilabel_classifier
from lcapose.engines.network.attributes.region_features import (
    RegionFeatures,
    RegionPooler,
    merge_regions,
)
from lcapose.engines.network.engine import find_main_subject
from lcapose.io.images import read_image
from lcapose.pipeline.stages.job import Job
from lcapose.pipeline.stages.network_assembly import assemble_network


def run(job: Job) -> None:
    """Write an `AttributeClassifier` for each of `NAMED_ATTRIBUTES` to `attributes`."""
    find_subject = partial(find_main_subject, assemble_network(job))
    job.save("attributes", fit_named_attributes(job, find_subject))


def fit_named_attributes(
    job: Job, find_subject: Callable[[ImagePyramid], RegionPooler | None]
) -> list[AttributeClassifier]:
    """Fit a classifier for each of `NAMED_ATTRIBUTES`.

    Args:
        job: Locates the Clothing Attributes images, and reports progress.
        find_subject: Returns a pooler along an image's main subject, or None if it has none.
    """
    images = read_clothing_images(
        job.data_directory, CLOTHING_TRAIN_REMAINDERS, include_extra_attributes=True
    )
    all_regions = merge_regions(NAMED_ATTRIBUTES.values())
    subject_features = []
    subject_labels = []
    for image in job.track_progress(images, len(images)):
        pixels = read_image(image.get_path(job.source_paths))
        if pooler := find_subject(ImagePyramid(pixels)):
            subject_features.append(pooler.pool_features(all_regions))
            subject_labels.append(image.instances[0].attributes)
    features = RegionFeatures(all_regions, np.array(subject_features))

    classifiers = []
    for name, regions in NAMED_ATTRIBUTES.items():
        label_sets = [list_clothing_labels(attributes, name) for attributes in subject_labels]
        classifier = fit_multilabel_classifier(
            name, regions, features, label_sets, reweight=name in REWEIGHTED_ATTRIBUTES
        )
        conflicts = tuple(item for item in NAMED_ATTRIBUTE_CONFLICTS if item.name == name)
        classifiers.append(replace(classifier, conflicts=conflicts or None))
    return classifiers
