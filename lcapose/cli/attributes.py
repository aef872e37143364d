"""`lcapose attributes`: learn attribute classifiers from images, with or without labels."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from lcapose import artifacts
from lcapose.cli.terminal import show_progress
from lcapose.engines.base import Detection
from lcapose.engines.garment_descriptors import compute_garment_descriptors
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.attributes.garments import LATENT_ATTRIBUTES
from lcapose.engines.network.attributes.learning import (
    cross_validate_labels,
    fit_best_classifier,
    fit_latent_groups,
)
from lcapose.engines.network.attributes.region_features import (
    BodyPart,
    RegionFeatures,
    has_visible_region,
    is_human,
    list_body_parts,
)
from lcapose.engines.network.compact.engine import CompactEngine
from lcapose.engines.network.compact.model import CompactModel
from lcapose.engines.network.engine import NetworkEngine
from lcapose.engines.network.model import NetworkModel
from lcapose.engines.network.trunk.engine import TrunkEngine
from lcapose.errors import InputError
from lcapose.estimator import PoseEstimator
from lcapose.io.attribute_csv import AttributeTable, read_attribute_csv
from lcapose.io.attribute_table import SubjectAttributes, write_attribute_table
from lcapose.io.discovery import discover_inputs
from lcapose.io.frames import is_video
from lcapose.io.generated_files import GeneratedFileBatch, check_replaceable
from lcapose.io.images import read_image
from lcapose.io.predictions.csv_table import FIRST_COLUMNS
from lcapose.model import load_model
from lcapose.reporting.attribute_page import PageSubject, render_attribute_page
from lcapose.runtime.parallel import count_usable_cores, map_in_order
from lcapose.structures.instance import convert_corners_to_box

_MIN_LABELED_IMAGES = 4
_MIN_UNLABELED_IMAGES = 20
_MAX_IMAGES = 20_000
_MAX_VALUES = 100  # of one attribute
_SKIPPED_EXIT_STATUS = 1
_SOURCE_ID = b"attributes".hex()  # so that the command never replaces a trained model or a report

logger = logging.getLogger(__name__)


class _Example(NamedTuple):
    """The main subject of one image."""

    path: Path
    features: np.ndarray  # (region_count, channel_count)
    descriptors: dict[str, np.ndarray]  # by latent attribute; empty when learning from labels
    box: np.ndarray  # x, y, width and height in pixels
    region_boxes: np.ndarray  # (region_count, 4); see `PageSubject`


class _LearnedAttribute(NamedTuple):
    classifier: AttributeClassifier
    summary: str


def learn_attributes(
    paths: Sequence[Path],
    output_path: Path,
    labels_path: Path | None,
    group_specifications: Sequence[str],
    model_name: str,
    force: bool,
) -> int:
    """Write a copy of a model with new attribute classifiers, a table and a page of examples.

    Args:
        paths: Images, and directories of images.
        output_path: The model to write. The table and the page get the same name, with the
            suffixes `.csv` and `.html`. The table is omitted if it would replace `labels_path`.
        labels_path: A CSV of attribute labels. If None, clothing is clustered instead.
        group_specifications: Numbers of clusters, each as `N` or `NAME=N`.
        model_name: The name or path of the network model to extend.
        force: Replace outputs that lcapose did not write or that were modified.

    Returns:
        The exit status: 1 if an input was skipped, else 0.
    """
    if output_path.suffix.lower() != ".h5":
        raise InputError(f"--output must end in .h5, not {output_path}")
    page_path = output_path.with_suffix(".html")
    table_path = output_path.with_suffix(".csv")
    if labels_path and group_specifications:
        raise InputError("--groups cannot be used with --labels, whose values define the groups")
    group_counts = _parse_group_counts(group_specifications)
    writes_table = not (labels_path and _is_same_file(table_path, labels_path))
    model = _load_network_model(model_name, has_labels=labels_path is not None)
    if not force:
        output_paths = [output_path, page_path, *([table_path] if writes_table else [])]
        check_replaceable(output_paths, source_id=_SOURCE_ID)

    listing = discover_inputs(paths)
    image_names = {path: name for path, name in listing.files.items() if not is_video(path)}
    skipped_inputs = list(listing.errors)
    if labels_path is None:
        table = None
        body_parts = [attribute.regions for attribute in LATENT_ATTRIBUTES.values()]
    else:
        table = read_attribute_csv(labels_path, image_names)
        body_parts = list_body_parts(model.skeleton)
        image_names = {path: name for path, name in image_names.items() if table.labels.get(path)}
        skipped_inputs.extend(table.unmatched_rows)
    if len(image_names) > _MAX_IMAGES:
        raise InputError(f"too many images: {len(image_names)}, expected at most {_MAX_IMAGES}")

    regions = tuple(region for body_part in body_parts for region in body_part)
    results = _extract_examples(model, image_names, regions, with_descriptors=table is None)
    examples = [result for result in results if isinstance(result, _Example)]
    skipped_inputs.extend(str(result) for result in results if isinstance(result, InputError))
    for description in skipped_inputs:
        logger.warning("skipped %s", description)
    logger.info("images: %d, with a visible subject: %d", len(image_names), len(examples))
    min_count = _MIN_UNLABELED_IMAGES if table is None else _MIN_LABELED_IMAGES
    if len(examples) < min_count:
        raise InputError(
            f"too few images with a visible subject: {len(examples)}, expected at least {min_count}"
        )

    features = RegionFeatures(regions, np.array([example.features for example in examples]))
    if table is None:
        learned_attributes = list(_learn_latent_attributes(features, examples, group_counts))
    else:
        learned_attributes = list(_learn_labeled_attributes(table, body_parts, features, examples))
    if not learned_attributes:
        raise InputError("no attribute could be learned, so nothing was written")

    classifiers = [attribute.classifier for attribute in learned_attributes]
    summaries = [attribute.summary for attribute in learned_attributes]
    subjects = [
        PageSubject(example.path, image_names[example.path].as_posix(), example.region_boxes)
        for example in examples
    ]
    page = render_attribute_page(classifiers, summaries, features, subjects)
    with GeneratedFileBatch(force=force) as batch:
        batch.add(page_path, _SOURCE_ID).write_text(page, encoding="utf-8")
        if writes_table:
            rows = dict.fromkeys(image_names) | _classify_examples(classifiers, features, examples)
            names = [classifier.name for classifier in classifiers]
            write_attribute_table(batch.add(table_path, _SOURCE_ID), names, rows)
        new_model = replace(model, attributes=classifiers)
        artifacts.write(
            batch.add(output_path, _SOURCE_ID), "model", new_model, {"command": "attributes"}
        )
        batch.commit()
    for classifier, summary in learned_attributes:
        click.echo(f"{classifier.name}: {summary}")
    if writes_table:
        click.echo(f"Table: {table_path}")
    else:
        logger.warning("no table is written, because its name is that of --labels: %s", table_path)
    click.echo(f"Page: {page_path}\nModel: {output_path}")
    return _SKIPPED_EXIT_STATUS if skipped_inputs else 0


def _is_same_file(first_path: Path, second_path: Path) -> bool:
    return first_path.exists() and second_path.exists() and first_path.samefile(second_path)


def _parse_group_counts(specifications: Sequence[str]) -> dict[str, int]:
    """Return each latent attribute's number of groups. `NAME=N` takes precedence over `N`."""
    counts = {name: attribute.group_count for name, attribute in LATENT_ATTRIBUTES.items()}
    for specification in sorted(specifications, key=lambda text: "=" in text):
        match = re.fullmatch(r"(?:(\w+)=)?(\d{1,3})", specification.replace(" ", "").lower())
        if not (match and match[1] in (None, *counts) and 2 <= int(match[2]) <= _MAX_VALUES):
            raise InputError(
                f"--groups is '{specification}', expected N or NAME=N, with N from 2 to "
                f"{_MAX_VALUES} and NAME one of {', '.join(counts)}"
            )
        counts |= dict.fromkeys([match[1]] if match[1] else counts, int(match[2]))
    return counts


def _load_network_model(model_name: str, has_labels: bool) -> NetworkModel | CompactModel:
    """Load the model to extend, or raise `InputError` if it cannot learn these attributes."""
    model = load_model(model_name).engine_model
    if not isinstance(model, NetworkModel | CompactModel):
        raise InputError(
            f"--model {model_name} has the engine `{model.engine}`; attributes are learned on a "
            "network model, such as `people`"
        )
    if not has_labels and not is_human(model.skeleton):
        raise InputError(
            f"--model {model_name} has no human skeleton, so there is no clothing to cluster; "
            "pass --labels"
        )
    return model


def _extract_examples(
    model: NetworkModel | CompactModel,
    image_names: dict[Path, Path],
    regions: BodyPart,
    with_descriptors: bool,
) -> list[_Example | InputError | None]:
    """Return for each image its example, its read error, or None if no subject is visible.

    The subject is that of `lcapose predict --subjects 1`.
    """
    estimator = PoseEstimator(model, max_people=1, attributes=False)
    engine = estimator.engine
    assert isinstance(engine, NetworkEngine | TrunkEngine | CompactEngine)

    def extract_example(path: Path) -> _Example | InputError | None:
        try:
            image = ImagePyramid(read_image(path))
        except InputError as error:
            return error

        def describe_subject(detection: Detection) -> _Example | None:
            pooler = engine.create_region_pooler(image, detection)
            features = pooler.pool_features(regions)
            if not has_visible_region(features):
                return None
            return _Example(
                path,
                features,
                descriptors=compute_garment_descriptors(pooler) if with_descriptors else {},
                box=convert_corners_to_box(detection.box, image.width, image.height),
                region_boxes=pooler.compute_region_boxes(regions),
            )

        return next(iter(estimator.map_detections(image, describe_subject)), None)

    results = map_in_order(extract_example, image_names, count_usable_cores())
    return list(show_progress(results, len(image_names), unit="image"))


def _classify_examples(
    classifiers: list[AttributeClassifier], features: RegionFeatures, examples: list[_Example]
) -> dict[Path, SubjectAttributes]:
    """Return by image path what the new model predicts for each example."""
    columns = [
        map(classifier.predict_label, features.select_regions(classifier.regions))
        for classifier in classifiers
    ]
    return {
        example.path: SubjectAttributes(example.box, labels)
        for example, *labels in zip(examples, *columns, strict=True)
    }


def _learn_latent_attributes(
    features: RegionFeatures, examples: list[_Example], group_counts: dict[str, int]
) -> Iterator[_LearnedAttribute]:
    """Cluster the examples for each latent clothing attribute."""
    for name, group_count in group_counts.items():
        attribute = LATENT_ATTRIBUTES[name]._replace(group_count=group_count)
        descriptors = np.array([example.descriptors[name] for example in examples])
        classifier = fit_latent_groups(name, attribute, features, descriptors)
        if classifier is None:
            logger.warning("%s is omitted: it is rarely visible or does not vary", name)
            continue
        if len(classifier.values) < group_count:
            logger.warning(
                "%s: the images form only %d of %d groups",
                name,
                len(classifier.values),
                group_count,
            )
        summary = f"{len(classifier.values)} groups, learned without labels."
        yield _LearnedAttribute(classifier, summary)


def _learn_labeled_attributes(
    table: AttributeTable,
    body_parts: list[BodyPart],
    features: RegionFeatures,
    examples: list[_Example],
) -> Iterator[_LearnedAttribute]:
    """Fit a classifier for each usable column of `table`."""
    for name in table.column_names:
        if name in FIRST_COLUMNS:
            logger.warning("the column '%s' is omitted: predictions already have that column", name)
            continue
        labels = np.array([table.labels[example.path].get(name, "") for example in examples])
        counts = Counter(label for label in labels.tolist() if label)
        values = sorted(value for value, count in counts.items() if count > 1)
        if not 2 <= len(values) <= _MAX_VALUES:
            logger.warning(
                "the column '%s' is omitted: it has %d repeated labels, expected 2 to %d",
                name,
                len(values),
                _MAX_VALUES,
            )
            continue
        unique_labels = sorted(counts.keys() - values)
        if unique_labels:
            logger.warning("%s: omitted labels that occur once: %s", name, ", ".join(unique_labels))
        is_used = np.isin(labels, values)
        used_features = features.select_subjects(is_used)
        classifier = fit_best_classifier(name, body_parts, used_features, labels[is_used])
        summary = _summarize_accuracy(body_parts, used_features, labels[is_used])
        yield _LearnedAttribute(classifier, summary)


def _summarize_accuracy(
    body_parts: list[BodyPart], features: RegionFeatures, labels: np.ndarray
) -> str:
    """Describe the cross-validated accuracy, next to that of the majority class."""
    accuracy = np.mean(cross_validate_labels(body_parts, features, labels) == labels)
    values, counts = np.unique(labels, return_counts=True)
    baseline_accuracy = counts.max() / len(labels)
    summary = (
        f"held-out accuracy {accuracy:.1%} on {len(labels)} images; always predicting the most "
        f"frequent of {', '.join(values)} scores {baseline_accuracy:.1%}."
    )
    if accuracy <= baseline_accuracy:
        summary += " The classifier is no better than that; label more images."
    return summary
