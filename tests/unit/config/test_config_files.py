"""Syntax errors in configuration files and on the command line."""

import pytest

from lcapose import InputError
from lcapose.cli.run import run_workflow
from lcapose.config.files import read_config_file


@pytest.fixture(autouse=True)
def forbid_snakemake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lcapose.cli.run.WorkflowProcess", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nmixture: rounds: 2\n", "line 2: mapping values are not allowed"),
        ("seed: 1\nmixture:\n\trounds: 2\n", "line 3: found character"),
        ("datasets: [drawn\nseed: 1\n", "line 2: .*from line 1"),
        ("lca: {c: 1}\nseed: 1\nlca: {tie: 0}\n", "line 3: `lca` is already given in line 1"),
        ("# nothing\n", "contains no settings"),
        ("seed: 2024-13-01\n", "month must be in 1..12"),
    ],
)
def test_syntax_error_names_its_line(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.yaml: {message}"):
        run_workflow(["--cores", "1", "--configfile", "mine.yaml"])


def test_duplicate_json_key_is_rejected(tmp_path):
    (tmp_path / "mine.json").write_text('{"lca": {"c": 1}, "lca": {"tie": 0}}')
    with pytest.raises(InputError, match="duplicate key `lca`"):
        read_config_file(tmp_path / "mine.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config seed=1 mixture.rounds=2", "type --config 'mixture={rounds: 2}'"),
        ("-C attributes.sleeve.values=2", "'attributes={sleeve: {values: 2}}'"),
        ("--config seed=1 data", "Put `--` before a target"),
        ("--config seed=1 --config shards=2", "only the last --config"),
    ],
)
def test_command_line_error_shows_the_correct_form(arguments, message):
    with pytest.raises(InputError) as error:
        run_workflow(arguments.split())
    assert message in str(error.value)
