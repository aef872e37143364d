"""Read Fashionista's joints, and derive sleeve labels by rule from its garment masks."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy.io import loadmat

from lcapose.datasets.published import MATLAB_OFFSET, create_labeled_image
from lcapose.errors import InputError
from lcapose.io.images import read_image
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS, SIDES
from lcapose.structures.dataset import DataSource, LabeledImage
from lcapose.structures.instance import Instance

_SKELETON = BUILTIN_SKELETONS["full-body"]
_SKIN_CLASS = 22629
_NON_ARM_CLASSES = (0, 22628, 15, 26, 318, 1082)  # background, hair, bag, purse, bracelet, watch
_SAMPLE_FRACTIONS = np.linspace(0.15, 0.6, 15)[:, None]  # along an arm segment
_MIN_SAMPLE_COUNT = 6


def import_matio() -> ModuleType:
    """Return the optional package that reads Fashionista's index.

    Raises:
        InputError: It is not installed.
    """
    try:
        import matio
    except ImportError as error:
        raise InputError(
            f"reading Fashionista needs mat-io, which is the extra `fashionista` ({error}). "
            'In lcapose\'s source directory, run: pip install ".[fashionista]"'
        ) from None
    return matio


def read_fashionista(root: Path) -> DataSource:
    """Read Fashionista with its standard split from the data directory `root`."""
    index = import_matio().load_from_mat(root / "Fashionista/index.mat", raw_data=True)
    records = index["photos"].ravel()
    splits = loadmat(root / "Fashionista/split_v2.mat")

    def read_split(name: str) -> list[LabeledImage]:
        return [_read_record(root, records[int(number) - 1]) for number in splits[name].ravel()]

    return DataSource(_SKELETON, train=read_split("trainids"), test=read_split("testids"))


def _get_properties(matlab_object: Any) -> Any:
    return matlab_object.properties["any"][0, 0]


def _read_record(root: Path, record: Any) -> LabeledImage:
    """Convert one entry of the index. It gets a sleeve label only if both arms agree."""
    properties = _get_properties(record)
    pose = _get_properties(properties["pose"])
    points = {}
    for name in _SKELETON.joint_names:
        key = name.replace("wrist", "hand").replace("head_top", "head")
        points[name] = np.array([pose[f"{key}_x"].item(), pose[f"{key}_y"].item()]) + MATLAB_OFFSET
    file = properties["image_path"].item().removeprefix("data/")
    superpixel_map = read_image(root / file.replace(".jpg", "_map.png"))
    classes = _get_properties(properties["segmentation"])["labels"].ravel()

    sleeves = set()
    for side in SIDES:
        shoulder, elbow, wrist = (points[f"{side}_{n}"] for n in ("shoulder", "elbow", "wrist"))
        upper_skin_fraction = _measure_skin_fraction(superpixel_map, classes, shoulder, elbow)
        lower_skin_fraction = _measure_skin_fraction(superpixel_map, classes, elbow, wrist)
        sleeves.add(_classify_sleeve(upper_skin_fraction, lower_skin_fraction))
    sleeve = sleeves.pop() if len(sleeves) == 1 else None
    instance = Instance(np.array(list(points.values())), {"sleeve": sleeve} if sleeve else {})
    return create_labeled_image("fashionista", root, file, instance)


def _measure_skin_fraction(
    superpixel_map: np.ndarray, classes: np.ndarray, start: np.ndarray, end: np.ndarray
) -> float:
    """Return the fraction of skin along an arm segment, or NaN if too little of it is visible.

    Args:
        superpixel_map: Shape (height, width, 3); each color encodes a superpixel number, from 1.
        classes: The garment class of each superpixel.
        start: The segment's first point, in pixels.
        end: Its last point.
    """
    x, y = np.rint(start + _SAMPLE_FRACTIONS * (end - start) - 0.5).astype(int).T
    height, width = superpixel_map.shape[:2]
    colors = superpixel_map[y.clip(0, height - 1), x.clip(0, width - 1)]
    sampled_classes = classes[colors @ [1, 256, 65536] - 1]
    arm_classes = sampled_classes[~np.isin(sampled_classes, _NON_ARM_CLASSES)]
    if len(arm_classes) < _MIN_SAMPLE_COUNT:
        return np.nan
    return float(np.mean(arm_classes == _SKIN_CLASS))


def _classify_sleeve(upper_skin_fraction: float, lower_skin_fraction: float) -> str | None:
    """Return the sleeve length for an upper arm and a forearm, or None if it is ambiguous."""
    if upper_skin_fraction >= 0.9 and lower_skin_fraction >= 0.7:
        return "sleeveless"
    if upper_skin_fraction <= 0.5 and lower_skin_fraction >= 0.9:
        return "short"
    if upper_skin_fraction <= 0.1 and lower_skin_fraction <= 0.1:
        return "long"
    return None
