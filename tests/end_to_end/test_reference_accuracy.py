"""Yang and Ramanan's released weights give the accuracy of their own implementation."""

import json

import numpy as np
import pytest

from lcapose import PoseEstimator
from lcapose.datasets.published import read_buffy, read_parse
from lcapose.evaluation.scoring import compute_percent_correct, measure_errors
from tests.support.project import run_lcapose


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "read_source", "reference_pcp", "reference_pck"),
    [("BUFFY", read_buffy, 77.5, 87.1), ("PARSE", read_parse, 66.5, 73.2)],
)
def test_default_options_match_the_reference_accuracy(
    reference_dir, data_dir, name, read_source, reference_pcp, reference_pck
):
    source = read_source(data_dir)
    paths = [data_dir / image.file for image in source.test]
    result = run_lcapose("predict", "--model", reference_dir / f"{name}_model_v1.3.mat", *paths)
    assert result.returncode == 0, result.stderr
    poses = [[] for _ in paths]
    for annotation in json.loads(result.stdout)["annotations"]:
        joints = np.reshape(annotation["keypoints"], (-1, 3))[:, :2]
        poses[annotation["image_id"] - 1].append(joints)
    errors = measure_errors(source.skeleton, source.test, poses)
    assert compute_percent_correct(errors.strict) >= reference_pcp - 1.5
    assert compute_percent_correct(errors.joints) >= reference_pck - 1.5


@pytest.mark.parametrize("method", ["mixture", "adjusted"])
def test_releases_13_and_14_find_the_same_head(reference_dir, data_dir, method):
    image_path = data_dir / read_buffy(data_dir).train[0].file
    heads = []
    for release in ("1.3", "1.4"):
        estimator = PoseEstimator.load(reference_dir / f"BUFFY_model_v{release}.mat", method=method)
        heads.append(estimator.predict(image_path)[0].joints[:2])
    assert np.abs(heads[0] - heads[1]).max() < 30
