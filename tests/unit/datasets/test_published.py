"""The readers of the large data sets, on miniature copies of their layouts."""

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from lcapose.datasets import published


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (200, 100)).save(path)


def test_coco_is_split_by_id_and_sparse_instances_become_ignore_boxes(tmp_path):
    box = [0, 0.5, 0.5, 0.5, 1.0]
    triples = np.column_stack([np.linspace(0.3, 0.7, 17), np.full(17, 0.5), np.full(17, 2)])
    triples[0] = 0
    (tmp_path / "COCO-labels").mkdir()
    for image_id in (9, 10, 11):
        rows = [[*box, *triples.ravel()], [*box, *np.zeros(51)]]
        np.savetxt(tmp_path / f"COCO-labels/{image_id:012d}.txt", rows)
    for image_id in (9, 10):
        write_image(tmp_path / f"COCO-images/{image_id:012d}.jpg")
    source = published.read_coco_people(tmp_path)
    assert [image.file for image in source.test] == ["COCO-images/000000000009.jpg"]
    (image,) = source.train
    (instance,) = image.instances
    assert instance.labeled_mask.tolist() == [False] + [True] * 16
    np.testing.assert_allclose(instance.joints[-1], [140, 50])
    assert instance.area == pytest.approx(5300)
    np.testing.assert_allclose(image.ignore_boxes, [[56.5, 6.5, 143.5, 93.5]])


def test_lsp_extended_skips_sparse_instances_and_shifts_matlab_coordinates(tmp_path):
    triples = np.zeros((14, 3, 2))
    triples[:, :, 1] = np.column_stack([np.arange(1, 15), np.ones(14), np.ones(14)])
    write_image(tmp_path / "LSP-Extended/images/im00002.jpg")
    savemat(tmp_path / "LSP-Extended/joints.mat", {"joints": triples})
    source = published.read_lsp_extended(tmp_path)
    (image,) = source.train
    assert image.instances[0].joints[0].tolist() == [0.5, 0.5]
    assert source.skeleton.sides == "own"


def test_clothing_attributes_come_from_both_directories(tmp_path):
    patterns = ("floral", "graphics", "plaid", "solid", "spot", "stripe")
    colors = ["black", "blue", "brown", "cyan", "gray", "green", "purple", "red", "white", "yellow"]
    codes = {
        "Dataset": {"sleevelength": [1, 3], "neckline": [np.nan, 2]}
        | {f"pattern_{name}": [1, 1] for name in patterns}
        | {"pattern_spot": [2, 2], "pattern_solid": [1, 2]},
        "Rest": {"category": [7, 1], "collar": [1, 2], "scarf": [1, 1], "necktie": [1, np.nan]},
        "Colors": {name: [1, 1] for name in colors}
        | {"many_colors": [1, 2], "black": [2, 1], "red": [2, 1]},
    }
    for number, (suffix, columns) in enumerate(codes.items(), start=1):
        directory = tmp_path / f"ClothingAttribute{suffix}"
        write_image(directory / f"images/{number:06d}.jpg")
        (directory / "labels").mkdir()
        for stem, values in columns.items():
            savemat(directory / f"labels/{stem}_GT.mat", {"GT": values})
    (first,) = published.read_clothing_images(tmp_path)
    (second,) = published.read_clothing_images(tmp_path, (2,), include_extra_attributes=True)
    assert first.instances[0].attributes == {"sleeve": "sleeveless", "pattern": "spotted"}
    (extended,) = published.read_clothing_images(tmp_path, include_extra_attributes=True)
    assert "color" not in extended.instances[0].attributes
    assert published.list_clothing_labels(extended.instances[0].attributes, "color") == [
        "black",
        "red",
    ]
    assert second.instances[0].attributes == {
        "sleeve": "long",
        "neckline": "round",
        "category": "shirt",
        "collar": "yes",
        "scarf": "no",
        "color": "multicolored",
    }
