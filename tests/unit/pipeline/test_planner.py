"""The precedence of configuration sources, and the guard against omitted settings."""

import copy
import subprocess
import sys

import pytest

from lcapose import InputError
from lcapose.pipeline.planning.config_drift import check_config_drift, record_user_settings
from lcapose.pipeline.planning.config_merge import (
    COMMAND_LINE,
    create_layer,
    read_layer,
    read_user_layers,
)
from lcapose.pipeline.planning.planner import Plan, create_plan
from tests.support.project import ROOT
from tests.support.workflow import load_graph

DEFAULTS = read_layer(ROOT / "config.yaml")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LCAPOSE_DATA", raising=False)


@pytest.fixture(scope="module")
def create_graph(tmp_path_factory):
    """A function that returns the stage graph with the plan of `build_plan`."""
    parsed_graph = load_graph(tmp_path_factory.mktemp("graph"))

    def create(command_line=None, **files):
        graph = copy.copy(parsed_graph)
        graph.plan = build_plan(command_line, **files)
        return graph

    return create


def build_plan(command_line=None, **files):
    """Return the plan for `--config` entries and for configuration files, given by name."""
    file_layers = [create_layer(name, values) for name, values in files.items()]
    return Plan([DEFAULTS, *file_layers, create_layer(COMMAND_LINE, command_line or {})])


def set_rounds(count):
    return {"mixture": {"rounds": count}}


BUFFY_ROUNDS = set_rounds(5) | {"definitions": {"buffy": {"settings": set_rounds(7)}}}


@pytest.mark.parametrize(
    ("command_line", "file_values", "expected"),
    [
        (None, {}, 20),
        (None, set_rounds(5), 5),
        (None, BUFFY_ROUNDS, 7),
        (set_rounds("2"), BUFFY_ROUNDS, 2),
        (set_rounds("2"), {}, 2),
    ],
)
def test_later_source_wins_and_within_a_source_the_dataset(command_line, file_values, expected):
    plan = build_plan(command_line, first={"datasets": ["buffy"]}, second=file_values)
    assert plan.get_variant({"dataset": "buffy"}).config.mixture.round_count == expected


def test_command_line_wins_over_the_dataset_settings_of_a_parent_workflow():
    command_line = set_rounds("2")
    config = BUFFY_ROUNDS | command_line | {"datasets": ["buffy"], "samples": ["a"]}
    layers = read_user_layers(config, config_files=[], command_line=command_line, has_parent=True)
    plan = Plan([DEFAULTS, *layers])
    assert plan.get_variant({"dataset": "buffy"}).config.mixture.round_count == 2


def test_settings_of_a_dataset_with_a_numeric_name_apply():
    definition = {"sources": ["parse"], "settings": {"seed": 5}}
    plan = create_plan({"datasets": [2024], "definitions": {2024: definition}})
    assert plan.get_variant({"dataset": "2024"}).config.seed == 5


def test_ablation_of_a_misspelled_attribute_is_rejected():
    ablation = {"method": "final", "settings": {"attributes": {"sleve": {"values": 2}}}}
    with pytest.raises(InputError, match=r"attributes\.sleve\.sticks: Field required"):
        create_plan({"ablations": {"x": ablation}})


@pytest.mark.parametrize(
    ("command_line", "files", "message"),
    [
        (None, {}, r"mixture.rounds=2 \(from mine\), seed=1 \(from --config\)"),
        ({"seed": 1}, {"other": {"lca": {"c": 1}}}, r"with mixture.rounds=2 \(from mine\), which"),
        (None, {"mine": set_rounds(2)}, r"with seed=1 \(from --config\), which"),
        ({"seed": 1}, {"mine": set_rounds(3)}, None),
        ({"seed": 1}, {"mine": {}}, None),
        ({"seed": 0}, {"renamed": set_rounds(2)}, None),
        ({"retrain": True}, {}, None),
    ],
)
def test_model_is_replaced_after_an_edit_but_not_after_an_omission(
    tmp_path, create_graph, command_line, files, message
):
    record_user_settings(create_graph({"seed": 1, "shards": 5}, mine=set_rounds(2)), "drawn")
    check_config_drift(create_graph(), "drawn")  # nothing is trained yet
    (tmp_path / "results/drawn/model.h5").touch()
    if message:
        with pytest.raises(InputError, match=message):
            check_config_drift(create_graph(command_line, **files), "drawn")
    else:
        check_config_drift(create_graph(command_line, **files), "drawn")


def test_settings_of_an_interrupted_training_do_not_describe_the_model(tmp_path, create_graph):
    model_path = tmp_path / "results/drawn/model.h5"
    first_graph = create_graph(mine=set_rounds(2))
    record_user_settings(first_graph, "drawn")
    model_path.write_text("first")
    record_user_settings(create_graph({"seed": 1}, mine=set_rounds(2)), "drawn")
    check_config_drift(first_graph, "drawn")
    model_path.write_text("second")
    with pytest.raises(InputError, match="seed=1"):
        check_config_drift(first_graph, "drawn")


def test_planner_imports_no_heavy_library():
    program = (
        "import sys, lcapose.pipeline.planning.preflight;"
        "print({'numba', 'h5py', 'cv2', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
