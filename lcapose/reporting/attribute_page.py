"""The page that `lcapose attributes` writes: typical and borderline subjects of each value."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.attributes.region_features import RegionFeatures, has_visible_region
from lcapose.errors import InputError
from lcapose.io.images import read_image
from lcapose.reporting.html import Figure, encode_image_uri, render_template
from lcapose.runtime.parallel import count_usable_cores, parallel_map
from lcapose.structures.geometry import compute_bounding_box, compute_extent

_ROW_LENGTH = 8
_CROP_SIZE = 144  # pixels
_CROP_PADDING = 1.4  # a crop's side divided by that of its regions
_WHITE = 255

logger = logging.getLogger(__name__)


class PageSubject(NamedTuple):
    """A training subject that the page may show.

    Attributes:
        path: Its image.
        name: The caption of its crops.
        region_boxes: Shape (region_count, 4); the left, top, right and bottom in pixels of each
            pooled region, or NaN where it is not visible.
    """

    path: Path
    name: str
    region_boxes: np.ndarray


class _Group(NamedTuple):
    title: str
    typical: list[Figure]
    borderline: list[Figure]


def render_attribute_page(
    classifiers: Sequence[AttributeClassifier],
    notes: Sequence[str],
    region_features: RegionFeatures,
    subjects: Sequence[PageSubject],
) -> str:
    """Return an HTML page with two rows of crops for each value of each attribute.

    Args:
        classifiers: The trained classifiers, one for each attribute.
        notes: A sentence about each classifier.
        region_features: The features of the training subjects.
        subjects: Those subjects. Only the images that are shown are read.
    """
    sections = [
        (classifier.name, note, _build_groups(classifier, region_features, subjects))
        for classifier, note in zip(classifiers, notes, strict=True)
    ]
    return render_template("attributes.html", sections=sections)


def _build_groups(
    classifier: AttributeClassifier,
    region_features: RegionFeatures,
    subjects: Sequence[PageSubject],
) -> list[_Group]:
    """Return for each value the subjects that get it by the widest and the narrowest margins."""
    features = region_features.select_regions(classifier.regions)
    region_indices = [region_features.regions.index(region) for region in classifier.regions]
    logits = classifier.compute_logits(features)
    best_indices, second_indices = np.argsort(-logits, axis=1, kind="stable").T[:2]
    sorted_logits = np.sort(logits, axis=1)
    margins = sorted_logits[:, -1] - sorted_logits[:, -2]

    def create_figures(subject_indices: np.ndarray, *, is_borderline: bool) -> list[Figure]:
        def create_figure(index: int) -> Figure | None:
            caption = subjects[index].name
            if is_borderline:
                caption += f" (or {classifier.values[second_indices[index]]})"
            return _create_figure(subjects[index], region_indices, caption)

        figures = parallel_map(create_figure, subject_indices.tolist(), count_usable_cores())
        return [figure for figure in figures if figure]

    groups = []
    for value_index, value in enumerate(classifier.values):
        members = np.flatnonzero((best_indices == value_index) & has_visible_region(features))
        members = members[np.argsort(-margins[members], kind="stable")]
        typical_count = min(_ROW_LENGTH, (len(members) + 1) // 2)
        typical = create_figures(members[:typical_count], is_borderline=False)
        borderline = create_figures(members[typical_count:][::-1][:_ROW_LENGTH], is_borderline=True)
        groups.append(_Group(f"{value} ({len(members)} images)", typical, borderline))
    return groups


def _create_figure(subject: PageSubject, region_indices: list[int], caption: str) -> Figure | None:
    """Return a square crop around the visible regions, or None if the image became unreadable."""
    try:
        image = ImagePyramid(read_image(subject.path))
    except InputError as error:
        logger.warning("the page omits %s", error)
        return None
    corners = subject.region_boxes[region_indices].reshape(-1, 2)
    center = compute_bounding_box(corners).reshape(2, 2).mean(axis=0)
    side = _CROP_PADDING * max(float(compute_extent(corners)), 1)
    to_image = np.column_stack([np.eye(2) * side / _CROP_SIZE, center - side / 2])
    crop = image.warp_affine(to_image, _CROP_SIZE, _CROP_SIZE, border_value=_WHITE)
    return Figure(encode_image_uri(crop), caption)
