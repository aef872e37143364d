"""The table of methods is the only place that knows their names."""

import json
import re

import numpy as np
import pytest

from lcapose.config.methods import ENGINES, METHODS
from tests.support.project import ROOT, run_lcapose

NEW_STEP = """
def move_joints(state):
    state.record_joints("moved", state.joints + 3)

STEPS["move"] = Step(move_joints)
"""
NEW_METHOD = """
METHODS["moved"] = Method("moved", "hog", ("move",), "three pixels further", baseline="mixture")
"""


def append_text(path, text):
    path.write_text(path.read_text() + text)


def parse_first_pose(coco_text):
    return np.reshape(json.loads(coco_text)["annotations"][0]["keypoints"], (-1, 3))[:, :2]


@pytest.mark.slow
def test_new_method_needs_only_a_row_and_a_step(hog_run_copy):
    append_text(hog_run_copy.path / "lcapose/engines/hog/steps.py", NEW_STEP)
    append_text(hog_run_copy.path / "lcapose/config/methods.py", NEW_METHOD)
    assert "relabel" not in hog_run_copy.run()
    results_directory = hog_run_copy.path / "results"
    assert hog_run_copy.read_metrics()["default_threshold"]["method"] == "final"
    for page in ("drawn/metrics.md", "report.html"):
        assert "moved: three pixels further." in (results_directory / page).read_text()

    baseline_pose, moved_pose = (
        parse_first_pose((results_directory / f"drawn/predictions/{method}.json").read_text())
        for method in ("mixture", "moved")
    )
    np.testing.assert_allclose(moved_pose, baseline_pose + 3, atol=0.011)
    result = run_lcapose(
        "predict",
        "results/drawn/figures/test-00000.jpg",
        "--model=results/drawn/model.h5",
        "--method=moved",
        "--threshold=-3",
        "--subjects=4",
        cwd=hog_run_copy.path,
    )
    np.testing.assert_array_equal(parse_first_pose(result.stdout), moved_pose)


def test_no_module_compares_a_method_or_engine_name():
    # `mixture` and `network` are also keys of models and configurations, which code may look up.
    method_names = "|".join(METHODS.keys() - ENGINES.keys() - {"mixture"})
    all_names = "|".join(METHODS.keys() | ENGINES.keys())
    comparison = re.compile(
        rf'(==|!=| in) [\[(]?"({all_names})"|"({all_names})" (==|!=)|"({method_names})" (not )?in '
    )
    assert comparison.search('if method == "final":')
    assert comparison.search('"lca" in self.clothing')
    paths = [*ROOT.glob("lcapose/**/*.py"), *ROOT.glob("workflow/rules/*")]
    assert [path for path in paths if comparison.search(path.read_text())] == []
