"""The settings that apply when another workflow imports this one."""

import pytest

from tests.support.workflow import load_graph

MODULE = """
from lcapose.pipeline.planning import SNAKEFILE
configfile: "project.yaml"
module pose:
    snakefile: SNAKEFILE
    {directive}
use rule * from pose as pose_*
"""
INCLUDE = """
from lcapose.pipeline.planning import SNAKEFILE
configfile: "project.yaml"
config["shards"] = 7
include: SNAKEFILE
"""
PROJECT = "samples: [a, b]\nseed: 1\npose: {seed: 2}\n"


@pytest.fixture
def load_config(tmp_path):
    """A function that parses a parent's Snakefile, and returns lcapose's configuration."""

    def load(snakefile_text, command_line=None, project=PROJECT):
        (tmp_path / "Snakefile").write_text(snakefile_text)
        (tmp_path / "project.yaml").write_text(project)
        return load_graph(tmp_path, command_line, snakefile=tmp_path / "Snakefile").plan.config

    return load


@pytest.mark.parametrize(
    ("directive", "command_line", "expected_seed"),
    [
        ("config: config", None, 1),
        ("config: config", {"seed": 3, "samples": "c"}, 3),
        ('config: config["pose"]', None, 2),
        ('config: config["pose"]', {"pose": {"seed": "4"}}, 4),
        ("", {"seed": 5, "samples": "c"}, 5),
    ],
)
def test_module_uses_its_config(load_config, directive, command_line, expected_seed):
    assert load_config(MODULE.format(directive=directive), command_line).seed == expected_seed


def test_included_workflow_uses_the_parent_config(load_config):
    config = load_config(INCLUDE)
    assert config.seed == 1
    assert config.shard_count == 7


def test_command_line_setting_that_the_parent_does_not_pass_gives_a_warning(load_config, caplog):
    config = load_config(MODULE.format(directive='config: config["pose"]'), {"seed": 3})
    assert config.seed == 2
    assert "`seed` from the command line does not apply" in caplog.text


def test_misspelled_key_gives_a_warning_and_a_parent_key_does_not(load_config, caplog):
    load_config(INCLUDE, project=PROJECT + "mixtrue: {rounds: 2}\n")
    assert caplog.messages == ["ignoring the unknown key `mixtrue`; did you mean `mixture`?"]


def test_invalid_module_setting_is_rejected(load_config, caplog):
    with pytest.raises(SystemExit):
        load_config(MODULE.format(directive='config: {"mixture": {"round": 2}}'))
    assert "mixture.round: unknown key" in caplog.text


def test_standalone_workflow_rejects_unknown_keys(tmp_path, caplog):
    with pytest.raises(SystemExit):
        load_graph(tmp_path, {"samples": "a"})
    assert "samples: unknown key" in caplog.text


def test_repeated_option_is_rejected(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("sys.argv", ["snakemake", "--configfile", "a", "--configfile=b"])
    with pytest.raises(SystemExit):
        load_graph(tmp_path)
    assert "only the last --configfile" in caplog.text
