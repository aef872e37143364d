"""Digests of source code that ignore comments, docstrings, formatting and installation paths."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_TEMPLATE_MODULE = "lcapose.reporting.html"


class _ParsedModule(NamedTuple):
    syntax_tree: ast.Module  # without docstrings
    imports: frozenset[str]  # the lcapose modules that it imports directly


@cache
def compute_fingerprint(module_name: str) -> str:
    """Return 16 hexadecimal digits that change with the code that `module_name` can run.

    That is the module, its transitive lcapose imports, and the data files that these read.
    """
    module_names = find_transitive_imports(module_name)
    digest = hashlib.sha256()
    for name in module_names:
        digest.update(_dump_module(name))
    for name in module_names:
        for path in _list_data_files(name):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def _list_data_files(module_name: str) -> list[Path]:
    """Return the table named after `module_name`, or the templates if it renders them."""
    source_path = get_source_path(module_name)
    if module_name == _TEMPLATE_MODULE:
        return sorted(source_path.parent.glob("templates/*.html"))
    return list(source_path.parent.glob(f"{source_path.stem}.csv"))


def find_transitive_imports(module_name: str) -> list[str]:
    """Return the sorted names of `module_name` and of every lcapose module that it can import."""
    visited: set[str] = set()
    pending = {module_name}
    while pending:
        name = pending.pop()
        visited.add(name)
        pending |= _parse_module(name).imports - visited
    return sorted(visited)


def get_source_path(module_name: str) -> Path:
    """Return the source file of the lcapose module or package `module_name`."""
    path = PACKAGE_DIRECTORY.parent / module_name.replace(".", "/")
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _dump_module(module_name: str) -> bytes:
    return (module_name + ast.dump(_parse_module(module_name).syntax_tree)).encode()


@cache
def _parse_module(module_name: str) -> _ParsedModule:
    path = get_source_path(module_name)
    tree = ast.parse(path.read_bytes())
    package = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
    imported_names = {package}  # the package's `__init__` runs first
    for node in _walk_statements(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                imported_names.update(_expand_package(alias.name))
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            imported_names.add(origin)
            for alias in node.names:
                imported_names.update(_expand_package(f"{origin}.{alias.name}"))
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    imports = frozenset(
        name
        for name in imported_names
        if name.startswith("lcapose.") and get_source_path(name).is_file()
    )
    return _ParsedModule(tree, imports)


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but skip expressions, which make up most of a tree."""
    yield node
    for block_name in ("body", "orelse", "handlers", "finalbody", "cases"):
        for statement in getattr(node, block_name, ()):
            yield from _walk_statements(statement)


def _expand_package(name: str) -> list[str]:
    """Return `name` and, if it is a package, its public modules, which may be loaded by name."""
    if "." not in name:
        return []
    paths = (PACKAGE_DIRECTORY.parent / name.replace(".", "/")).glob("[!_]*.py")
    return [name, *(f"{name}.{path.stem}" for path in paths)]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
