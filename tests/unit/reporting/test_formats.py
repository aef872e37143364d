"""Tables as Markdown, CSV and HTML."""

from lcapose.reporting.formats import Table, format_flat_csv, format_markdown
from lcapose.reporting.report import render_report


def test_markdown_escapes_and_aligns_cells():
    table = Table("Errors", ["joint", "px"], [["a|<b>", "1.0"]], note="A note.")
    assert format_markdown("Title", [table]).splitlines() == [
        "# Title",
        "",
        "## Errors",
        "",
        "| joint     | px  |",
        "| --------- | --- |",
        "| a\\|&lt;b> | 1.0 |",
        "",
        "A note.",
    ]


def test_the_flat_csv_has_a_row_for_each_leaf():
    text = format_flat_csv({"pck": {"interval": [1.5, 2]}, "note": None})
    assert text.splitlines() == ["figure,value", "pck/interval/0,1.5", "pck/interval/1,2", "note,"]


def test_html_escapes_cells_and_marks_code_in_notes():
    table = Table("Jobs", ["rule"], [["<script>"]], note="Set `pool: <1>`.")
    page = render_report([], job_table=table)
    assert "<td>&lt;script&gt;</td>" in page
    assert "Set <code>pool: &lt;1&gt;</code>." in page
