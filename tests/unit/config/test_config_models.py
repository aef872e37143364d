"""Validation of the settings, and the files that are generated from them."""

import runpy

import pytest

from lcapose import InputError
from lcapose.config.files import merge_configs, read_config_file
from lcapose.config.validation import validate_config
from lcapose.config.workflow import TrainingConfig, WorkflowConfig
from tests.support.project import ROOT

DEFAULTS = read_config_file(ROOT / "config.yaml")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"mixtrue": {}}, "mixtrue: unknown key; did you mean 'mixture'?"),
        ({"rounds": 2}, "rounds: unknown key; config.yaml shows the section"),
        ({"mixture.rounds": 2}, "nest it"),
        ({"mixture": {"round_count": 2}}, "mixture.round_count: unknown key"),
        ({"mixture": {"rounds": 0}}, "mixture.rounds: Input should be greater than or equal to 1"),
        ({"mixture": None}, "mixture: expected nested `key: value` settings, not None"),
        ({"mixture": {"c": float("nan")}}, "mixture.c: Input should be a finite number"),
        ({"datasets": "drawn"}, "datasets: expected a list in brackets, as in [a, b], not 'drawn'"),
        ({"datasets": ["drwan"]}, "datasets: 'drwan' is not under `definitions`"),
        ({"engine": "cnn"}, "engine: expected one of network, hog, compact, not 'cnn'"),
        ({"results_dir": "a{b}"}, "results_dir: expected a path without braces"),
        ({"definitions": {"work": {"sources": ["parse"]}}}, "the name 'work' is reserved"),
        ({"definitions": {"mine": {"annotations": "a"}}}, "add `datasets: [mine]`"),
        ({"definitions": {"drawn": {"sources": ["parse"]}}}, "exactly one of `annotations`"),
        (
            {"ablations": {"x": {"method": "mixture", "settings": {"lca": {"c": 1}}}}},
            "`lca` has no effect on 'mixture'; use the method 'final'",
        ),
    ],
)
def test_invalid_setting_is_named_in_one_line(overrides, message):
    with pytest.raises(InputError) as error:
        validate_config(WorkflowConfig, merge_configs(DEFAULTS, overrides))
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_strings_from_the_command_line_are_parsed():
    values = {"network": {"views": "null", "sure": "0.5", "pixel": "false"}}
    network = validate_config(TrainingConfig, values).network
    assert network.view_count is None
    assert network.early_exit_confidence == 0.5
    assert network.use_refinement_head is False


def test_partial_preset_section_keeps_the_preset_defaults():
    config = validate_config(TrainingConfig, {"lca-paper": {"c": 2}})
    assert config.lca_paper.c == 2
    assert config.lca_paper.hinge == "binary"
    assert config.lca.hinge == "structured"


def test_generated_settings_are_up_to_date():
    render_files = runpy.run_path(str(ROOT / "scripts/write_settings.py"))["render_files"]
    for path, text in render_files().items():
        assert "relabel_rounds" in text
        assert path.read_text() == text, "run `make settings`"
