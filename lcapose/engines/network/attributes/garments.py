"""The clothing attributes, and the regions from which each is classified."""

from typing import NamedTuple

from lcapose.engines.network.attributes.region_features import (
    ARMS,
    CHEST,
    NECK,
    SHOULDERS,
    SLEEVE_COLORS,
    TORSO_COLORS,
    BodyPart,
)
from lcapose.structures.attribute_conflicts import AttributeConflict

# Learned from the labels of the Clothing Attributes data set.
NAMED_ATTRIBUTES: dict[str, BodyPart] = {
    "sleeve": ARMS,
    "neckline": NECK,
    "pattern": CHEST,
    "category": ARMS + SHOULDERS + CHEST + NECK,
    "collar": NECK,
    "scarf": NECK,
    "necktie": NECK + CHEST,
    "color": CHEST + TORSO_COLORS + SLEEVE_COLORS,
}
# Their rare values get more weight in training, or a red garment would often be called gray.
REWEIGHTED_ATTRIBUTES = ("color",)

# No training image has both labels of any of these pairs.
NAMED_ATTRIBUTE_CONFLICTS = (
    AttributeConflict("category", "tank top", "sleeve", "long"),
    AttributeConflict("category", "tank top", "sleeve", "short"),
    AttributeConflict("category", "t-shirt", "sleeve", "sleeveless"),
    AttributeConflict("category", "t-shirt", "collar", "yes"),
    AttributeConflict("category", "suit", "sleeve", "sleeveless"),
    AttributeConflict("category", "suit", "sleeve", "short"),
    AttributeConflict("category", "suit", "collar", "no"),
    AttributeConflict("necktie", "yes", "collar", "no"),
    AttributeConflict("necktie", "yes", "neckline", "round"),
    AttributeConflict("necktie", "yes", "sleeve", "sleeveless"),
    AttributeConflict("necktie", "yes", "category", "tank top"),
    AttributeConflict("necktie", "yes", "category", "t-shirt"),
    AttributeConflict("necktie", "yes", "category", "dress"),
)


class LatentAttribute(NamedTuple):
    """An attribute that is learned without labels, as `group_count` clusters of `regions`.

    Attributes:
        regions: The regions to read.
        group_count: The maximum number of groups.
        total_c: The inverse regularization strength of relabeling, times the number of subjects.
        splits_minority: Whether the descriptors separate only the largest group from the rest, so
            that the features must divide the rest.
    """

    regions: BodyPart
    group_count: int
    total_c: float = 300
    splits_minority: bool = False


LATENT_ATTRIBUTES = {
    "sleeve": LatentAttribute(ARMS, group_count=3, total_c=75),
    "neckline": LatentAttribute(NECK, group_count=4),
    "pattern": LatentAttribute(CHEST, group_count=5, total_c=110, splits_minority=True),
}
