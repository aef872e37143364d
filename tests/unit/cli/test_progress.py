"""Progress output when standard error is no terminal."""

import json
import re

from lcapose.cli import terminal
from lcapose.cli.progress_monitor import display_output
from lcapose.runtime.progress import EVENT_PREFIX


def test_each_progress_line_is_printed_once_with_its_unit(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_LOG_INTERVAL", 0)
    terminal.configure_logging()
    terminal.configure_logging()
    assert list(terminal.show_progress("ab", 2, unit="image")) == ["a", "b"]
    output = re.sub(r"\d\d:\d\d", "TIME", capsys.readouterr().err)
    assert output == "lcapose: 1 of 2 images, TIME left\nlcapose: 2 of 2 images, TIME left\n"


def test_a_bar_that_appears_late_counts_the_earlier_items(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_BAR_DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert list(terminal.show_progress("abc", 3, unit="image")) == ["a", "b", "c"]
    assert "1/3" in capsys.readouterr().err


def test_training_progress_weights_jobs_by_their_work(capsys):
    events = [
        {"pending_jobs": {"small": 1, "large": 3}},
        {"job": "small", "fraction": 1},
        {"job": "large", "fraction": 0.01},
        {"job": "large", "fraction": 1 / 3},
        {"job": "large", "fraction": 1},
    ]
    terminal.configure_logging()
    display_output(["message\n", *(f"{EVENT_PREFIX}{json.dumps(event)}\n" for event in events)])
    output = capsys.readouterr()
    assert output.out == "message\n"
    assert re.findall(r"training +(\d+)%", output.err) == ["25", "50"]
