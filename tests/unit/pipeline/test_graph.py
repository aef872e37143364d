"""The stage graph that the rules declare: job settings, shards and the reuse of artifacts."""

import json

import pytest

from lcapose.config.clothing import PresetAttributesConfig
from lcapose.config.methods import METHODS, get_config_sections
from lcapose.config.mixture import MiningConfig, SolverConfig
from lcapose.config.workflow import TrainingConfig
from lcapose.pipeline.planning.commands import build_stage_command
from lcapose.pipeline.planning.shards import ShardPlanner, remove_stale_shards
from lcapose.pipeline.stages.job import Job
from tests.support.workflow import load_graph

WILDCARDS = {"dataset": "drawn", "split": "test", "variant": "default"}
HAT = {"sticks": ["head"], "descriptor": "colour", "values": 2}
HOG_RULES = [
    "solve_mixture",
    "find_candidates",
    "describe_candidates",
    "group_clothing",
    "relabel",
    "record_adjustments",
    "fit_adjustment",
]
# For each ablation: its overrides, and the first of HOG_RULES that it must run itself.
ABLATIONS = {
    "seed": ({"seed": 1}, "solve_mixture"),
    "rounds": ({"mixture": {"rounds": 13}}, "solve_mixture"),
    "weights": ({"mixture": {"weights": "other.mat"}}, "solve_mixture"),
    "search": ({"search": {"smallest": 0.2}}, "find_candidates"),
    "new-descriptor": ({"attributes": {"hat": HAT | {"descriptor": "lbp"}}}, "describe_candidates"),
    "new-attribute": ({"attributes": {"hat": HAT}}, "group_clothing"),
    "no-sleeve": ({"attributes": {"sleeve": None}}, "describe_candidates"),
    "cost": ({"lca": {"c": 9}}, "relabel"),
    "relabel-rounds": ({"lca": {"relabel_rounds": 1}}, "record_adjustments"),
    "cues": ({"final": {"twin_cues": False}}, "fit_adjustment"),
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    directory = tmp_path_factory.mktemp("graph")
    (directory / "other.mat").write_text("weights")
    config = {
        "datasets": ["drawn", "parse"],
        "data_dir": "data",
        "definitions": {"drawn": {"settings": {"shards": 1, "validation_folds": [3]}}},
        "ablations": {
            name: {"method": "final", "settings": settings}
            for name, (settings, _) in ABLATIONS.items()
        },
    }
    return load_graph(directory, config)


def test_dataset_overrides_shards_and_folds(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shards = ShardPlanner(graph)
    assert shards.get_shard_names(WILDCARDS, "predict") == ["1of1"]
    assert shards.get_shard_names(WILDCARDS | {"dataset": "parse"}, "predict") == ["1of2", "2of2"]
    assert graph.get_job_settings("score_validation", WILDCARDS) == {"splits": ["fold3"]}


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_ablation_reuses_exactly_the_stages_before_its_change(graph, ablation):
    wildcards = WILDCARDS | {"variant": ablation}
    rerun_rules = [
        rule
        for rule in HOG_RULES
        if graph.resolve_producer_wildcards(wildcards, rule, "lca")["variant"] == ablation
    ]
    assert rerun_rules == HOG_RULES[HOG_RULES.index(ABLATIONS[ablation][1]) :]


def test_ablation_trains_with_its_attributes(graph):
    wildcards = WILDCARDS | {"variant": "new-attribute", "preset": "lca"}
    job = Job(settings=graph.get_job_settings("group_clothing", wildcards))
    hat = job.get_config(PresetAttributesConfig).attributes["hat"]
    assert HAT.items() <= hat.to_dict().items()


def test_ablation_imports_its_weights(graph):
    wildcards = WILDCARDS | {"variant": "weights"}
    assert len(graph.get_job_settings("import_weights", wildcards)["weights_digest"]) == 64
    job_json = build_stage_command(graph.plan, "import_weights", {}, wildcards)[-2]
    assert json.loads(job_json)["source_paths"]["weights"] == "other.mat"


def test_stage_receives_the_configured_model_and_no_undeclared_one(graph):
    job = Job(settings=graph.get_job_settings("solve_mixture", WILDCARDS))
    assert job.get_config(SolverConfig) == SolverConfig()
    with pytest.raises(KeyError):
        job.get_config(MiningConfig)


def test_every_section_key_is_read_by_a_rule_and_affects_a_method(graph):
    declared_keys = set(graph.get_dependency_keys("write_report"))
    method_sections = {section for method in METHODS for section in get_config_sections(method)}
    for section, section_type in TrainingConfig.get_section_types().items():
        section_keys = {".".join(key.split(".")[:2]) for key in declared_keys}
        assert {f"{section}.{key}" for key in section_type.get_keys()} <= section_keys
        assert section in method_sections


def test_only_shards_of_another_count_are_removed(tmp_path):
    kept_names = ["predict-2of2.log", "predict-notes-1of3.log", "other-1of3.log"]
    for name in [*kept_names, "predict-1of3.log"]:
        (tmp_path / name).touch()
    remove_stale_shards([tmp_path / "predict-1of2.log"])
    assert {path.name for path in tmp_path.iterdir()} == set(kept_names)
