import pytest

from lcapose.runtime import fingerprint

MODULE_PATHS = ("a/__init__", "a/sibling", "a/start", "b/__init__", "b/first", "b/second")


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    """A small package in place of lcapose, parsed without caching."""
    directory = tmp_path / "lcapose"
    for name in MODULE_PATHS:
        path = directory / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x = 1")
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", directory)
    for name in ("_parse_module", "_dump_module", "compute_fingerprint"):
        monkeypatch.setattr(fingerprint, name, getattr(fingerprint, name).__wrapped__)
    return directory


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("from .sibling import x", ["a.sibling"]),
        ("from . import sibling", ["a.sibling"]),
        ("from ..b.first import x", ["b", "b.first"]),
        ("def f():\n    import lcapose.b.first", ["b", "b.first"]),
        ("from lcapose.b import x", ["b"]),
        ("from .. import b", ["b", "b.first", "b.second"]),
    ],
)
def test_every_form_of_import_is_followed(package_directory, statement, expected):
    (package_directory / "a/start.py").write_text(statement)
    module_names = fingerprint.find_transitive_imports("lcapose.a.start")
    assert module_names == sorted(f"lcapose.{name}" for name in ("a", "a.start", *expected))


@pytest.mark.parametrize(
    ("file", "text", "changes_fingerprint"),
    [
        ("a/sibling.py", '"""A docstring."""\n\nx = (1)  # a comment', False),
        ("b/first.py", "x = 2", False),
        ("a/sibling.py", "x = 2", True),
        ("a/sibling.csv", "x,y", True),
        ("b/first.csv", "x,y", False),
    ],
)
def test_only_reachable_code_affects_the_fingerprint(
    package_directory, file, text, changes_fingerprint
):
    (package_directory / "a/start.py").write_text("from .sibling import x")
    original = fingerprint.compute_fingerprint("lcapose.a.start")
    (package_directory / file).write_text(text)
    assert (fingerprint.compute_fingerprint("lcapose.a.start") != original) == changes_fingerprint


def test_a_template_affects_only_the_modules_that_render_it(package_directory):
    (package_directory / "reporting/templates").mkdir(parents=True)
    for name in ("__init__", "html", "tables"):
        (package_directory / f"reporting/{name}.py").write_text("x = 1")
    module_names = ("lcapose.reporting.html", "lcapose.reporting.tables")
    html_before, tables_before = map(fingerprint.compute_fingerprint, module_names)
    (package_directory / "reporting/templates/page.html").write_text("<p>")
    html_after, tables_after = map(fingerprint.compute_fingerprint, module_names)
    assert html_after != html_before
    assert tables_after == tables_before
