import json

import numpy as np
import pytest

from lcapose.evaluation.label_files import score_files
from lcapose.io.labels.loading import load_ground_truth, load_predictions

JOINT_NAMES = ["nose", "left_ear", "right_ear", "tail_base"]
JOINTS = np.array([[150.0, 50], [100, 100], [200, 100], [150, 150]])


def write_mouse_file(path, joints, **category_fields):
    category = {"id": 1, "name": "mouse", "keypoints": JOINT_NAMES, **category_fields}
    annotation = {
        "id": 1,
        "image_id": 1,
        "category_id": 1,
        "keypoints": np.column_stack([joints, np.full(4, 2)]).ravel().tolist(),
        "area": 10_000,
        "score": 1,
    }
    image = {"id": 1, "file_name": "a.jpg", "width": 300, "height": 200}
    document = {"images": [image], "categories": [category], "annotations": [annotation]}
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    ("category_fields", "expected_ap"),
    [({}, 90), ({"sigmas": [0.026, 0.035, 0.035, 0.079]}, 60)],
    ids=["default sigmas", "the file's sigmas"],
)
def test_a_mouse_gets_no_human_sigma_unless_its_file_has_one(
    tmp_path, category_fields, expected_ap
):
    """A nose that is 12 pixels off gives OKS 0.94 with sigma 0.079, and 0.77 with 0.026."""
    predicted_joints = JOINTS.copy()
    predicted_joints[0, 0] += 12
    truth = load_ground_truth(write_mouse_file(tmp_path / "truth.json", JOINTS, **category_fields))
    predicted = load_predictions(write_mouse_file(tmp_path / "poses.json", predicted_joints), truth)
    assert score_files(truth, predicted)["oks"]["AP"] == expected_ap
