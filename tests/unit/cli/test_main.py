"""Argument handling that precedes any work."""

import re
from pathlib import Path
from typing import get_args

import pytest
from click.testing import CliRunner

from lcapose.cli.main import main
from lcapose.config.videos import OutputFormatName
from lcapose.io.predictions.formats import load_formats
from lcapose.tracking import MAX_SUBJECTS


def test_subjects_above_the_limit_is_a_usage_error():
    result = CliRunner().invoke(main, ["predict", "a.mp4", f"--subjects={MAX_SUBJECTS + 1}"])
    assert result.exit_code == 2
    assert f"1<=x<={MAX_SUBJECTS}" in result.stderr


def test_help_and_the_videos_target_offer_the_registered_formats():
    formats = load_formats()
    (option,) = [option for option in main.commands["predict"].params if option.name == "outputs"]
    assert set(re.findall(r" (\.[a-z.5]*[a-z5])", option.help)) == set(formats)
    expected_names = {suffix[1:] for suffix in formats if not formats[suffix].uses_ids}
    assert set(get_args(OutputFormatName)) == expected_names


@pytest.mark.parametrize("arguments", [("--cores", "1", "--", "data"), ("--help",)])
def test_run_passes_its_arguments_and_exit_status_through(monkeypatch, arguments):
    calls = []
    monkeypatch.setattr("lcapose.cli.run.run_workflow", lambda given: calls.append(given) or 7)
    assert CliRunner().invoke(main, ["run", *arguments]).exit_code == 7
    assert calls == [arguments]


def test_train_writes_nothing_into_the_project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mice").mkdir()
    Path("mice/labels.json").write_text("{}")
    result = CliRunner().invoke(main, ["train", "mice", "--results", "."])
    assert result.exit_code == 2
    assert "choose another --results or --name" in result.stderr
    assert sorted(Path().rglob("*")) == [Path("mice"), Path("mice/labels.json")]
