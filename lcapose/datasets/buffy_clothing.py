"""Model-labelled clothing attributes of Buffy's test frames; docs/buffy-labels.md has the rules.

A vision-language model assigned the labels by viewing crops. The frames and their sticks are from
Buffy Stickmen, by Eichner, Marin-Jimenez, Ferrari and Zisserman.
"""

import csv
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lcapose.structures.dataset import LabeledImage

BUFFY_CLOTHING_PATH = Path(__file__).with_suffix(".csv")
BUFFY_CLOTHING_VALUES = {
    "sleeve": ("sleeveless", "short", "long"),
    "neckline": ("v-neck", "round", "collar", "other"),
    "pattern": ("solid", "striped", "plaid", "floral", "graphics"),
}
_FRAME_FILE_PATTERN = re.compile(r"buffy_s5e(?P<episode>\d)_original/(?P<frame>\d+)\.jpg$")


@cache
def read_buffy_clothing_labels() -> dict[tuple[int, int], dict[str, str]]:
    """Return each test frame's labels by attribute name, keyed by (episode, frame number).

    An attribute that is not visible in a frame is omitted. The result is cached: do not modify it.
    """
    with BUFFY_CLOTHING_PATH.open(newline="", encoding="utf-8") as file:
        return {
            (int(row["episode"]), int(row["frame"])): {
                name: row[name] for name in BUFFY_CLOTHING_VALUES if row[name]
            }
            for row in csv.DictReader(file)
        }


def get_buffy_clothing_labels(image: "LabeledImage") -> dict[str, str]:
    """Return the labels of `image` by attribute name; empty unless it is a Buffy test frame."""
    match = _FRAME_FILE_PATTERN.search(image.file)
    if match is None:
        return {}
    key = (int(match["episode"]), int(match["frame"]))
    return dict(read_buffy_clothing_labels().get(key, {}))
