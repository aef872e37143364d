"""Export published data sets as COCO files, with a configuration that trains on each.

    python benchmarks/as_coco.py DIRECTORY
    snakemake --cores 8 --configfile DIRECTORY/missing-joints.yaml -- metrics
    snakemake --cores 8 --configfile DIRECTORY/ten-times.yaml -- model

missing-joints is Fashionista with a fifth of its training joints removed at random. ten-times is
Buffy's training split with each frame under ten names; the copies of a frame share a fold.
"""

import argparse
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from common import get_directory

from lcapose.datasets.fashionista import read_fashionista
from lcapose.datasets.published import read_buffy
from lcapose.io.coco_writer import build_coco_document
from lcapose.structures.dataset import DataSource, LabeledImage
from lcapose.structures.instance import Instance

COPY_COUNT = 10
MISSING_JOINT_FRACTION = 0.2
# A shorter training than the default, to save time.
MISSING_JOINTS_SETTINGS = {
    "mixture": {"halves": False, "rounds": 10},
    "candidates": {"views": 700},
    "detection": {"evaluated_people": 0},
    "lca-paper": {"relabel_rounds": 0},
}
TEN_TIMES_SETTINGS = {"mixture": {"rounds": 20}}  # as for Buffy itself


def remove_random_joints(image: LabeledImage, rng: np.random.Generator) -> LabeledImage:
    """Return `image` with a random subset of its only instance's joints unlabeled."""
    joints = image.instances[0].joints
    is_removed = rng.random((len(joints), 1)) < MISSING_JOINT_FRACTION
    return replace(image, instances=(Instance(np.where(is_removed, np.nan, joints)),))


def address_copy(images: Iterable[LabeledImage], copy_index: int) -> list[LabeledImage]:
    """Return `images` with paths through the symbolic link named `copy_index`."""
    return [replace(image, file=f"{copy_index}/{image.file}") for image in images]


def write_dataset(
    directory: Path, name: str, source: DataSource, train: list[LabeledImage], settings: dict
) -> None:
    """Write `train` and the test split of `source` as COCO files, and the configuration."""
    definition = {"negatives": "inria"}
    splits = {"annotations": train, "test_annotations": address_copy(source.test, 0)}
    for key, images in splits.items():
        entries = ((image.file, image.width, image.height, image.instances) for image in images)
        path = directory / f"{name}-{key}.json"
        path.write_text(json.dumps(build_coco_document(source.skeleton, entries)))
        definition[key] = str(path)
    config = {"engine": "hog", "datasets": [name], "definitions": {name: definition}} | settings
    (directory / f"{name}.yaml").write_text(yaml.safe_dump(config))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the output directory")
    directory = parser.parse_args().directory.absolute()
    data_directory = get_directory()
    directory.mkdir(parents=True, exist_ok=True)
    for copy_index in range(COPY_COUNT):
        link = directory / str(copy_index)
        link.unlink(missing_ok=True)
        link.symlink_to(data_directory)

    fashionista = read_fashionista(data_directory)
    rng = np.random.default_rng(0)
    train = address_copy((remove_random_joints(image, rng) for image in fashionista.train), 0)
    write_dataset(directory, "missing-joints", fashionista, train, MISSING_JOINTS_SETTINGS)

    buffy = read_buffy(data_directory)
    train = [image for index in range(COPY_COUNT) for image in address_copy(buffy.train, index)]
    write_dataset(directory, "ten-times", buffy, train, TEN_TIMES_SETTINGS)


if __name__ == "__main__":
    main()
