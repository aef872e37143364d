"""Kernels leave other Numba code alone, and check their vector indices in the tests."""

import ast
import logging

import numba
import numpy as np
import pytest

from lcapose.runtime import jit, simd
from lcapose.runtime.fingerprint import find_transitive_imports, get_source_path


def define_increment(module_name):
    """Return a function of the module `module_name`, as `exec` or a code generator creates it."""
    namespace = {"__name__": module_name}
    exec("def increment(value): return value + 1", namespace)
    namespace["increment"].__module__ = module_name
    return namespace["increment"]


@pytest.mark.parametrize("module_name", [None, "user_module", "lcapose_plugin"])
def test_user_function_compiles_silently_whatever_its_module(module_name, caplog, monkeypatch):
    monkeypatch.setattr(jit._compilation_logger, "has_logged", False)
    with caplog.at_level(logging.INFO, "lcapose"):
        assert numba.njit(define_increment(module_name))(1) == 2
    assert not caplog.records


def test_user_ufunc_without_a_module_compiles(monkeypatch):
    monkeypatch.setattr(jit._compilation_logger, "has_logged", False)
    assert numba.vectorize(define_increment(None))(np.arange(2)).tolist() == [1, 2]


@pytest.mark.parametrize("user_setting", ["", "UserWideCacheLocator"])
def test_defining_a_kernel_restores_the_numba_settings(user_setting, monkeypatch):
    def increment(value):
        return value + 1

    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", user_setting)
    expected = dict(vars(numba.config))
    jit.kernel(increment)
    assert vars(numba.config) == expected


def test_import_scan_finds_every_top_level_import_of_the_engine():
    for module_name in find_transitive_imports("lcapose.engines.hog.warm_up"):
        expected = set()
        for node in ast.parse(get_source_path(module_name).read_bytes()).body:
            if isinstance(node, ast.Import):
                expected.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module_name} has a relative import"
                expected.update([node.module, *(f"{node.module}.{a.name}" for a in node.names)])
        expected = {name for name in expected if get_source_path(name).is_file()}
        assert jit.scan_top_level_imports(module_name) == expected, module_name


@numba.njit
def copy_vector(array, source_index, target_index):
    simd.store(array, target_index, simd.load(array, source_index, 4))


def test_vector_is_loaded_and_stored_at_any_alignment():
    array = np.arange(12, dtype=np.float32).reshape(2, 6)
    copy_vector(array, (1, 2), (0, 1))
    assert array[0].tolist() == [0, 8, 9, 10, 11, 5]


@pytest.mark.parametrize("index", [(0, 3), (0, -1), (2, 0), (-1, 0)])
def test_vector_outside_its_row_raises_index_error(index):
    array = np.zeros((2, 6), np.float32)
    with pytest.raises(IndexError, match=r"simd\.load"):
        copy_vector(array, index, (0, 0))
    with pytest.raises(IndexError, match=r"simd\.store"):
        copy_vector(array, (0, 0), index)
