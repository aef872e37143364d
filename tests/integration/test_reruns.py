"""Which jobs Snakemake plans after a change to a finished run."""

import functools
import shutil

import pytest

from lcapose.config.files import merge_configs
from lcapose.config.workflow import WorkflowConfig
from lcapose.pipeline.planning import graph as graph_module
from lcapose.runtime.fingerprint import compute_fingerprint, find_transitive_imports
from tests.support.project import TINY_CONFIG
from tests.support.workflow import count_jobs, load_graph

# For the rules that must rerun first: configuration keys, each with a new value.
CHANGES = {
    "download draw_figures": {"results_dir": "other"},
    "draw_figures": {"seed": 1, "definitions": {"drawn": {"drawn": {"test": 7}}}},
    "import_weights": {"mixture.weights": "released.mat"},
    "start_mixture": {
        "mixture.types": 2,
        "mixture.cell": 5,
        "mixture.spacing": 3,
        "mixture.reach": 3,
        "mixture.tones": False,
        "mixture.overhang": 0,
        "mixture.halves": False,
    },
    "mine_examples": {
        "mixture.rounds": 3,
        "mixture.views": 9,
        "mixture.backgrounds": 9,
        "mixture.rotation": 5,
        "mixture.scale_jitter": 0,
        "mixture.grey": 0,
        "mixture.cut": 0,
        "mixture.wrong_pose_loss": 0,
        "mixture.c": 1,
    },
    "find_candidates score_backgrounds": {
        "search.smallest": 0.5,
        "search.levels_per_octave": 4,
        "search.size_prior": 0.5,
    },
    "find_candidates": {"candidates.count": 5, "candidates.views": 5, "candidates.backgrounds": 5},
    "describe_candidates": {
        "attributes": {"sleeve": {"descriptor": "lbp"}},
        "lca.descriptors": ["lbp"],
    },
    "group_clothing": {
        "lca.mixture_scores": False,
        "lca.rich_links": False,
        "lca.pool": 1,
        "lca.tie": 1,
        "lca.exact": False,
        "lca-paper.descriptors": ["likeness"],
        "lca-paper.mixture_scores": True,
        "lca-paper.rich_links": True,
        "lca-paper.pool": 1,
        "lca-paper.tie": 1,
        "lca-paper.exact": True,
    },
    "relabel": {
        "lca.hinge": "binary",
        "lca.positives": "truth",
        "lca.c": 1,
        "lca.mining_rounds": 2,
        "lca.mining_pool": 1,
        "lca.wrong_sticks": "all",
        "lca.centred": True,
        "lca.restart": True,
        "lca.relabel_rounds": 2,
        "lca-paper.hinge": "structured",
        "lca-paper.positives": "nearest",
        "lca-paper.c": 1,
        "lca-paper.mining_rounds": 2,
        "lca-paper.mining_pool": 1,
        "lca-paper.wrong_sticks": "one",
        "lca-paper.centred": False,
        "lca-paper.restart": False,
        "lca-paper.relabel_rounds": 1,
    },
    "fit_adjustment": {"final.twin_cues": False},
    "export_model": {
        "adjusted.body_window": 1,
        "adjusted.upper_window": 1,
        "adjusted.lower_window": 1,
        "adjusted.score_threshold": 0,
        "adjusted.option_count": 5,
        "adjusted.max_forearm_match": 1,
        "adjusted.max_shank_match": 1,
        "adjusted.arm_area_offset": 2,
        "adjusted.leg_area_offset": 2,
        "final.adjust": False,
        "final.refine": False,
        "detection.false_alarm_cost": 2,
        "detection.false_alarms": 0.5,
    },
    "predict": {"detection.evaluated_people": 1},
}
SHARD_CHANGE = {"shards": 2}
# Settings that do not affect the default target of a `hog` data set.
UNRELATED_CHANGES = {
    "datasets": ["drawn"],
    "data_dir": "elsewhere",
    "download_host": "http://127.0.0.1:9",
    "retrain": True,
    "engine": "hog",
    "validation_folds": [1],
    "ablations": {"no-tones": {"method": "final"}},
    "only_ablations": ["no-tones"],
    "index": {"directory": "photos", "model": "other.h5"},
    "network": {
        "backbone": "dinov2",
        "views": 20,
        "rotation": 20,
        "tumbling": 0.5,
        "mirror": False,
        "crop_tokens": 20,
        "finder_tokens": 20,
        "finer_tokens": 200,
        "blocks": 3,
        "early_block": 1,
        "large_heads": True,
        "steps": 9,
        "passes": 1,
        "sure": 0.5,
        "pixel": False,
        "rescore": True,
    },
    "compact": {
        "pose_weights": {"own": 2},
        "max_negatives": 1,
        "pose": {"steps": 1},
        "detector": {"steps": 1},
        "initial_model": "people",
    },
    "videos": {
        "folder": "recordings",
        "frames": [0, 10],
        "roi": [0, 0, 100, 100],
        "model": "full-body",
        "formats": ["nwb"],
        "subjects": 2,
        "smooth": True,
    },
}


@pytest.fixture(scope="module")
def run_directory(hog_run, tmp_path_factory):
    """A moved copy of the finished run's results and of Snakemake's metadata."""
    directory = tmp_path_factory.mktemp("reruns")
    for name in ("results", ".snakemake"):
        shutil.copytree(hog_run.path / name, directory / name)
    return directory


@pytest.fixture(scope="module")
def count_pending(run_directory):
    return functools.partial(count_jobs, run_directory, config_files=[TINY_CONFIG])


@pytest.fixture(scope="module")
def find_dependents(run_directory, tmp_path_factory):
    """A function from rule names to those rules and all later ones of the default target.

    Comparing it with Snakemake's plan also checks that the rules declare their producers correctly.
    """
    graph = load_graph(run_directory, config_files=[TINY_CONFIG])
    default_rules = count_jobs(tmp_path_factory.mktemp("empty"), config_files=[TINY_CONFIG])

    def find(first_rules):
        first = set(first_rules.split())
        return first | {
            rule
            for rule in default_rules
            if first & {upstream_rule for upstream_rule, _ in graph.find_upstream(rule)}
        }

    return find


def nest_setting(dotted_key, value):
    section, _, key = dotted_key.rpartition(".")
    return {section: {key: value}} if section else {key: value}


def list_change_cases():
    """Return a case per setting. Each takes a dry run, so only a group's first is not slow."""
    return [
        pytest.param(rules, key, value, id=key, marks=[pytest.mark.slow] if index else [])
        for rules, changes in CHANGES.items()
        for index, (key, value) in enumerate(changes.items())
    ]


def test_the_changes_cover_every_setting():
    changes = [nest_setting(*item) for group in CHANGES.values() for item in group.items()]
    changed = merge_configs(SHARD_CHANGE, UNRELATED_CHANGES, *changes)
    assert changed.keys() == WorkflowConfig.get_keys().keys()
    for section, section_type in WorkflowConfig.get_section_types().items():
        assert changed[section].keys() == section_type.get_keys().keys()


@pytest.mark.parametrize(("first_rules", "key", "value"), list_change_cases())
def test_setting_reruns_exactly_its_readers_and_their_dependents(
    count_pending, find_dependents, first_rules, key, value
):
    expected = find_dependents(first_rules)
    if key.startswith("lca-paper."):  # the adjustment is fitted on the other preset
        expected -= {"record_adjustments", "fit_adjustment"}
    assert set(count_pending(nest_setting(key, value))) == expected


def test_paper_preset_does_not_refit_the_adjustment(count_pending):
    rules = {"relabel", "export_model", "publish_model", "predict", "measure_baselines"}
    assert set(count_pending({"lca-paper": {"c": 1}})) == rules | {"score_test", "write_report"}


@pytest.mark.parametrize("changes", [SHARD_CHANGE, UNRELATED_CHANGES], ids=["shards", "others"])
def test_unrelated_settings_rerun_nothing(count_pending, changes):
    assert not count_pending(changes)


def test_additional_relabel_round_runs_only_that_round(count_pending):
    assert count_pending({"lca": {"relabel_rounds": 2}})["relabel"] == 1


@pytest.mark.parametrize(
    ("module", "first_rules"),
    [
        ("engines.hog.adjustment.paper", "export_model"),
        ("engines.hog.steps", "export_model"),
        ("estimator", "predict"),
        ("engines.hog.adjustment.cues", "record_adjustments"),
        ("engines.hog.adjustment.refinement", "fit_refinement"),
        ("engines.hog.svm.pegasos", "group_clothing"),
        ("engines.hog.features.garments", "find_candidates"),
        ("engines.hog.mixture.candidates", "find_candidates"),
        ("engines.hog.features.hog", "start_mixture"),
        ("evaluation.scoring", "score_test"),
        ("reporting.drawing", "write_report"),
        ("cli.predict", ""),
    ],
)
def test_edited_module_reruns_its_importers_and_their_dependents(
    count_pending, find_dependents, monkeypatch, module, first_rules
):
    def compute_edited_fingerprint(stage_module):
        is_affected = f"lcapose.{module}" in find_transitive_imports(stage_module)
        return "edited" if is_affected else compute_fingerprint(stage_module)

    assert find_transitive_imports(f"lcapose.{module}")
    monkeypatch.setattr(graph_module, "compute_fingerprint", compute_edited_fingerprint)
    assert set(count_pending()) == find_dependents(first_rules)


@pytest.mark.parametrize(
    ("target", "rule"),
    [
        ("features", "describe_candidates"),
        ("kmeans", "group_clothing"),
        ("adjustment", "fit_adjustment"),
        ("metrics", "score_test"),
    ],
)
def test_forcing_a_rule_under_its_target_reruns_only_that_rule(count_pending, target, rule):
    assert set(count_pending(targets=[target], forced_rules=[rule])) == {rule}


def test_results_without_snakemake_metadata_are_not_trusted(run_directory, count_pending):
    shutil.copytree(run_directory / "results", run_directory / "copy")
    assert "solve_mixture" in count_pending({"results_dir": "copy"})
    assert "solve_mixture" in count_pending({"results_dir": str(run_directory / "results")})
    assert not count_pending({"results_dir": "results"})
