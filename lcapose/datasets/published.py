"""Readers for the published data sets. In each, `root` is the configuration's `data_dir`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from lcapose.io.images import read_image_size
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import DataSource, LabeledImage
from lcapose.structures.instance import Instance, has_enough_joints

MATLAB_OFFSET = -0.5  # MATLAB puts the center of the first pixel at 1, lcapose at 0.5

# The order in Buffy's stick files. Their "left" is the image's left, and so the subject's right.
BUFFY_STICKS = (
    "torso", "right_upper_arm", "left_upper_arm", "right_lower_arm", "left_lower_arm", "head",
)  # fmt: skip
_BUFFY_TRAIN_EPISODES = (3, 4)
_BUFFY_MAX_FRAME_GAP = 200  # within one shot
_PARSE_TRAIN_COUNT = 100

# Clothing Attributes images are split by their number modulo 4.
CLOTHING_TRAIN_REMAINDERS = (0, 1)
CLOTHING_TEST_REMAINDERS = (2,)
_BASIC_CLOTHING_DIRECTORY = "ClothingAttributeDataset"  # remainder 1, and the basic attributes
_EXTRA_CLOTHING_DIRECTORY = "ClothingAttributeRest"
_CLOTHING_COLOR_DIRECTORY = "ClothingAttributeColors"
# By attribute: the stem of its label file, and the values of the codes 1, 2, ...
_BASIC_ATTRIBUTES: dict[str, tuple[str, tuple[str, ...]]] = {
    "sleeve": ("sleevelength", ("sleeveless", "short", "long")),
    "neckline": ("neckline", ("v-neck", "round", "other")),
}
_EXTRA_ATTRIBUTES: dict[str, tuple[str, tuple[str, ...]]] = {
    "category": (
        "category",
        ("shirt", "sweater", "t-shirt", "outerwear", "suit", "tank top", "dress"),
    ),
    "collar": ("collar", ("no", "yes")),
    "scarf": ("scarf", ("no", "yes")),
    "necktie": ("necktie", ("no", "yes")),
}
_PATTERNS_BY_FILE_STEM = {
    "pattern_floral": "floral",
    "pattern_graphics": "graphics",
    "pattern_plaid": "plaid",
    "pattern_solid": "solid",
    "pattern_spot": "spotted",
    "pattern_stripe": "striped",
}
_COLORS = ("black", "blue", "brown", "cyan", "gray", "green", "purple", "red", "white", "yellow")
_COLORS_BY_FILE_STEM = {color: color for color in _COLORS} | {"many_colors": "multicolored"}
_YES_CODE = 2

_COCO_AREA_FRACTION = 0.53  # a person's area over their box's, since these labels have no masks
_COCO_EXTENT_FRACTION = 0.87  # the side of a complete person's joint box over that of their box


def create_labeled_image(
    source: str, root: Path, file: str, *instances: Instance, group_id: str = ""
) -> LabeledImage:
    """Return the image `root / file`, reading its size. By default it is a group by itself."""
    width, height = read_image_size(root / file)
    return LabeledImage(
        source, file, width, height, instances, group_id=group_id or f"{source}/{file}"
    )


def convert_buffy_sticks(coordinates: np.ndarray) -> np.ndarray:
    """Return (6, 2, 2) sticks in the upper-body skeleton's order, from six rows of x1 y1 x2 y2."""
    order = [BUFFY_STICKS.index(name) for name in BUILTIN_SKELETONS["upper-body"].stick_names]
    return coordinates.reshape(6, 2, 2)[order] + MATLAB_OFFSET


def read_buffy(root: Path) -> DataSource:
    """Read Buffy Stickmen with its standard split by episode. The frames of a shot form a group."""
    source = DataSource(BUILTIN_SKELETONS["upper-body"], train=[], test=[])
    for episode in range(2, 7):
        name = f"buffy_s5e{episode}"
        split = source.train if episode in _BUFFY_TRAIN_EPISODES else source.test
        text = (root / f"BUFFY/data/{name}_sticks.txt").read_text()
        rows = np.array(text.split(), float).reshape(-1, 25)  # a frame number and six sticks
        joints = loadmat(root / f"BUFFY/labels/{name}_labels.mat")["labels"] + MATLAB_OFFSET
        shot_index = 0
        previous_frame = 0
        for index in np.argsort(rows[:, 0], kind="stable"):
            frame = int(rows[index, 0])
            if frame - previous_frame > _BUFFY_MAX_FRAME_GAP:
                shot_index += 1
            previous_frame = frame
            instance = Instance(joints[..., index], sticks=convert_buffy_sticks(rows[index, 1:]))
            file = f"BUFFY/images/{name}_original/{frame:06d}.jpg"
            group_id = f"{name}/{shot_index}"
            split.append(create_labeled_image("buffy", root, file, instance, group_id=group_id))
    return source


def read_parse(root: Path) -> DataSource:
    """Read PARSE with its standard split."""
    joints = loadmat(root / "PARSE/labels.mat")["ptsAll"] + MATLAB_OFFSET
    images = [
        create_labeled_image("parse", root, f"PARSE/im{number:04d}.jpg", Instance(pose))
        for number, pose in enumerate(joints.transpose(2, 0, 1), start=1)
    ]
    return DataSource(
        BUILTIN_SKELETONS["full-body"],
        train=images[:_PARSE_TRAIN_COUNT],
        test=images[_PARSE_TRAIN_COUNT:],
    )


def read_inria(root: Path) -> list[LabeledImage]:
    """Read INRIA's negative images, which show no people."""
    paths = sorted((root / "INRIA").glob("[0-9]*.jpg"))
    return [create_labeled_image("inria", root, f"INRIA/{path.name}") for path in paths]


def read_clothing_images(
    root: Path, remainders: Collection[int] = (1,), include_extra_attributes: bool = False
) -> list[LabeledImage]:
    """Read Clothing Attributes images, each with one instance that has attributes but no joints.

    Args:
        root: The data directory.
        remainders: Selects the images whose number modulo 4 is one of these.
        include_extra_attributes: Whether to add category, collar, scarf, necktie and color to
            sleeve, neckline and pattern. A garment of two colors has a "color pair", such as
            "black+white", instead of a color.
    """
    columns = _read_attribute_columns(root / _BASIC_CLOTHING_DIRECTORY, _BASIC_ATTRIBUTES)
    if include_extra_attributes:
        columns |= _read_attribute_columns(root / _EXTRA_CLOTHING_DIRECTORY, _EXTRA_ATTRIBUTES)
        color_directory = root / _CLOTHING_COLOR_DIRECTORY
        columns["color"] = _read_flag_column(color_directory, _COLORS_BY_FILE_STEM)
        columns["color pair"] = _read_flag_column(color_directory, _COLORS_BY_FILE_STEM, count=2)
    columns["pattern"] = _read_flag_column(root / _BASIC_CLOTHING_DIRECTORY, _PATTERNS_BY_FILE_STEM)
    images = []
    for number, values in enumerate(zip(*columns.values(), strict=True), start=1):
        if number % 4 not in remainders:
            continue
        attributes = {name: value for name, value in zip(columns, values, strict=True) if value}
        directory = _BASIC_CLOTHING_DIRECTORY if number % 4 == 1 else _EXTRA_CLOTHING_DIRECTORY
        instance = Instance(np.full((1, 2), np.nan), attributes)
        file = f"{directory}/images/{number:06d}.jpg"
        images.append(create_labeled_image("clothing-attributes", root, file, instance))
    return images


def list_clothing_labels(attributes: dict[str, str], name: str) -> list[str]:
    """Return the zero, one or two labels of `name` among a Clothing Attributes instance's."""
    labels = attributes.get(name) or attributes.get(f"{name} pair")
    return labels.split("+") if labels else []


def _read_label_codes(directory: Path, file_stem: str) -> np.ndarray:
    """Return one code per image, from 1, and NaN where the annotators disagreed."""
    return loadmat(directory / f"labels/{file_stem}_GT.mat")["GT"].ravel()


def _read_attribute_columns(
    directory: Path, attributes: dict[str, tuple[str, tuple[str, ...]]]
) -> dict[str, list[str | None]]:
    """Return each image's value, or None, by attribute name."""
    columns = {}
    for name, (file_stem, values) in attributes.items():
        codes = _read_label_codes(directory, file_stem)
        columns[name] = [values[int(code) - 1] if code > 0 else None for code in codes]
    return columns


def _read_flag_column(
    directory: Path, values_by_file_stem: dict[str, str], count: int = 1
) -> list[str | None]:
    """Return each image's values among yes-or-no label files, or None unless it has `count`."""
    codes = [_read_label_codes(directory, file_stem) for file_stem in values_by_file_stem]
    has_value = np.stack(codes, axis=1) == _YES_CODE
    values = np.array(list(values_by_file_stem.values()))
    return ["+".join(values[row].tolist()) if row.sum() == count else None for row in has_value]


def read_coco_images(root: Path) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return training and test images with all their instances, however few joints these have.

    The images are a subset of COCO val2017. The test split has those whose id modulo 8 is 1.
    """
    train: list[LabeledImage] = []
    test: list[LabeledImage] = []
    for labels_path in sorted((root / "COCO-labels").glob("[0-9]*.txt")):
        file = f"COCO-images/{labels_path.stem}.jpg"
        if not (root / file).exists():
            continue
        image = create_labeled_image("coco", root, file)
        image_size = np.array([image.width, image.height])
        rows = np.loadtxt(labels_path, ndmin=2)
        instances = tuple(_parse_yolo_row(row, image_size) for row in rows)
        split = test if int(labels_path.stem) % 8 == 1 else train
        split.append(replace(image, instances=instances))
    return train, test


def _parse_yolo_row(row: np.ndarray, image_size: np.ndarray) -> Instance:
    """Convert a class, a box and (x, y, visibility) triples, all normalized by `image_size`."""
    center = row[1:3] * image_size
    box_size = row[3:5] * image_size
    triples = row[5:].reshape(-1, 3)
    half_extent = _COCO_EXTENT_FRACTION * box_size / 2
    return Instance(
        joints=np.where(triples[:, 2:] > 0, triples[:, :2] * image_size, np.nan),
        area=_COCO_AREA_FRACTION * box_size.prod(),
        extent_box=np.concatenate([center - half_extent, center + half_extent]),
        box=np.concatenate([center - box_size / 2, center + box_size / 2]),
    )


def read_coco_people(root: Path) -> DataSource:
    """Read the COCO subset for training. Instances with too few joints become ignore boxes."""
    train, test = read_coco_images(root)
    return DataSource(
        BUILTIN_SKELETONS["coco"],
        train=[_ignore_sparse_instances(image) for image in train],
        test=[_ignore_sparse_instances(image) for image in test],
    )


def _ignore_sparse_instances(image: LabeledImage) -> LabeledImage:
    boxes = [each.extent_box for each in image.instances if not has_enough_joints(each)]
    return replace(
        image,
        instances=tuple(filter(has_enough_joints, image.instances)),
        ignore_boxes=np.array(boxes) if boxes else None,
    )


def read_lsp_extended(root: Path) -> DataSource:
    """Read LSP-Extended: one athlete per image, with PARSE's joints but the athlete's own sides.

    It has no test split.
    """
    triples = loadmat(root / "LSP-Extended/joints.mat")["joints"].transpose(2, 0, 1)
    poses = np.where(triples[..., 2:] > 0, triples[..., :2] + MATLAB_OFFSET, np.nan)
    images = []
    for number, instance in enumerate(map(Instance, poses), start=1):
        if has_enough_joints(instance):
            file = f"LSP-Extended/images/im{number:05d}.jpg"
            images.append(create_labeled_image("lsp-extended", root, file, instance))
    return DataSource(replace(BUILTIN_SKELETONS["full-body"], sides="own"), train=images, test=[])
