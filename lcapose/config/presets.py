"""The presets of the clothing model.

They are separate from the table of methods, so that adding a method retrains nothing.
"""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    """One way to train the clothing model. Each has a configuration section of its name.

    Attributes:
        label: Names its K-Means baseline in tables, as in "K-Means, our descriptors".
        uses_paper_attributes: Whether attributes use their `paper_` settings.
        defaults: The defaults that differ from those of `ClothingConfig`, by YAML key.
    """

    label: str
    uses_paper_attributes: bool
    defaults: dict[str, Any]


PRESETS = {
    "lca-paper": Preset(
        label="paper's",
        uses_paper_attributes=True,
        defaults={
            "descriptors": ("hog",),
            "mixture_scores": False,
            "rich_links": False,
            "pool": 0.08,
            "tie": 0,
            "exact": False,
            "hinge": "binary",
            "positives": "truth",
            "c": 0.5,
            "mining_rounds": 6,
            "mining_pool": 0.5,
            "wrong_sticks": "all",
            "centred": True,
            "restart": True,
        },
    ),
    "lca": Preset(label="our", uses_paper_attributes=False, defaults={}),
}
