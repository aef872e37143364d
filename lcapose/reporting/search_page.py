"""The page that `lcapose search` writes: a crop of the query and of each result."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcapose.io.images import read_image
from lcapose.reporting.drawing import MIN_DRAWN_CONFIDENCE, draw_thumbnail
from lcapose.reporting.html import encode_image_uri, render_template
from lcapose.runtime.parallel import count_usable_cores, parallel_map
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.instance import UNKNOWN_ATTRIBUTE, Person

_SKELETON = BUILTIN_SKELETONS["coco"]  # that of every model that can index
# By region, the name endings of the joints that its crop contains.
_CROP_JOINTS = {
    "sleeves": ("shoulder", "elbow", "wrist"),
    "neckline": ("nose", "shoulder"),
    "torso": ("shoulder", "elbow", "hip"),
    "legs": ("hip", "knee", "ankle"),
}
_MIN_CROP_JOINT_COUNT = 3


class PagePerson(NamedTuple):
    """A `person` in the photo at `path`, with a result's `similarity` to the query."""

    path: Path
    person: Person
    similarity: float | None = None


class _Card(NamedTuple):
    data_uri: str
    path: str
    similarity: float | None
    attributes: str


def render_search_page(
    results: Sequence[PagePerson],
    *,
    query: PagePerson | None,
    region: str | None,
    conditions: Sequence[str],
) -> str:
    """Return a self-contained HTML page of `results`, best first.

    Args:
        results: The people to show. Their photos are read.
        query: The person that they were compared with, if any.
        region: The body region that was compared and is shown; None for whole people.
        conditions: The attribute filters, as NAME=VALUE.
    """

    def create_card(item: PagePerson) -> _Card:
        points = _select_crop_points(item.person, region)
        pixels = _dim_surroundings(read_image(item.path), item.person)
        thumbnail = draw_thumbnail(pixels, points, _SKELETON)
        attributes = _describe_attributes(item.person)
        return _Card(encode_image_uri(thumbnail), item.path.as_posix(), item.similarity, attributes)

    return render_template(
        "search.html",
        query=create_card(query) if query else None,
        results=parallel_map(create_card, results, count_usable_cores()),
        region=region,
        conditions=conditions,
    )


def _dim_surroundings(pixels: np.ndarray, person: Person) -> np.ndarray:
    """Return `pixels`, darkened outside the box of `person`, who may be one of a crowd."""
    left, top, right, bottom = _get_box_corners(person).round().astype(int).ravel()
    dimmed = pixels // 2
    dimmed[top:bottom, left:right] = pixels[top:bottom, left:right]
    return dimmed


def _get_box_corners(person: Person) -> np.ndarray:
    assert person.box is not None
    return person.box.reshape(2, 2).cumsum(axis=0)


def _select_crop_points(person: Person, region: str | None) -> np.ndarray:
    """Return (n, 2) points to show: the visible joints of `region`, or the corners of the box."""
    endings = _CROP_JOINTS[region] if region else ()
    is_selected = np.array([name.endswith(endings) for name in _SKELETON.joint_names])
    points = person.joints[is_selected & (person.confidence > MIN_DRAWN_CONFIDENCE)]
    return points if len(points) >= _MIN_CROP_JOINT_COUNT else _get_box_corners(person)


def _describe_attributes(person: Person) -> str:
    """List the attributes that are known. One whose value is "yes" or "no" is named if present."""
    return ", ".join(
        name if value == "yes" else f"{name}: {value}"
        for name, value in person.attributes.items()
        if value not in (UNKNOWN_ATTRIBUTE, "no")
    )
