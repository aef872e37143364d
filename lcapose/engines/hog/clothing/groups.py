"""Assign people to clothing groups (attribute values), and name the groups."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from lcapose.engines.hog.clothing.features import compute_descriptors
from lcapose.engines.hog.clothing.model import ClothingModel
from lcapose.engines.hog.features.crop import PersonCrop

# A label names a group only if it has this many of the group's labeled people, and this fraction.
_MIN_LABEL_COUNT = 3
_MIN_LABEL_FRACTION = 0.6


def predict_groups(model: ClothingModel, crop: PersonCrop, joints: np.ndarray) -> dict[str, int]:
    """Select each attribute's best value for a person in a known pose (Algorithm 2).

    Args:
        model: The trained clothing model.
        crop: The image region around the person.
        joints: Shape (joint_count, 2); x and y in pixels.

    Returns:
        The zero-based group index by attribute name.
    """
    layout = model.layout
    ends = layout.skeleton.compute_stick_ends(joints)[:, None]  # one candidate a stick
    descriptors = compute_descriptors(
        crop, ends, layout.attribute_sticks_by_descriptor, np.zeros((len(ends), 1), bool)
    )
    features = layout.pool_attribute_features(descriptors, np.zeros(len(ends), np.int64))
    pairs = zip(layout.attributes, model.score_attribute_values(features), strict=True)
    return {attribute.name: int(scores.argmax()) for attribute, scores in pairs}


def name_groups(
    assignments: Iterable[tuple[Hashable, int]],
    labels: Mapping[Hashable, str | None],
    group_count: int,
) -> list[str]:
    """Name one attribute's groups after the majority labels of their members.

    The labels only supply names; training never reads them. A person counts once, in the group
    that most of their views are assigned to.

    Args:
        assignments: A (person key, group index) pair for each training view.
        labels: The ground-truth label, or None, by person key.
        group_count: The number of groups.

    Returns:
        A name for each group. A label names at most one group. A group without a clear majority
        is named by its one-based number, as "1", or as "group 1" if any label is numeric.
    """
    votes_by_person: dict[Hashable, Counter[int]] = defaultdict(Counter)
    for person, group in assignments:
        votes_by_person[person][group] += 1

    member_counts: Counter[tuple[int, str]] = Counter()  # by group and label
    labeled_counts: Counter[int] = Counter()  # by group
    for person, votes in votes_by_person.items():
        group = votes.most_common(1)[0][0]
        if label := labels[person]:
            member_counts[group, label] += 1
            labeled_counts[group] += 1

    names: dict[int, str] = {}
    for (group, label), count in member_counts.most_common():
        min_count = max(_MIN_LABEL_COUNT, _MIN_LABEL_FRACTION * labeled_counts[group])
        if count >= min_count and label not in names.values():
            names[group] = label
    prefix = "group " if any(label.isdigit() for _, label in member_counts) else ""
    return [names.get(group, f"{prefix}{group + 1}") for group in range(group_count)]
