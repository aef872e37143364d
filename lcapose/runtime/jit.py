"""Numba decorators for kernels, and the disk cache of their machine code.

Kernels release the GIL, so plain Python threads run them in parallel. They do not allocate: the
caller passes every buffer.
"""

import hashlib
import logging
import os
import re
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from llvmlite import binding
from numba.core import event
from numba.extending import register_jitable

from lcapose.runtime.fingerprint import get_source_path

Function = TypeVar("Function", bound=Callable[..., Any])

_logger = logging.getLogger(__name__)
_numba_config: Any = numba.config
_numba_config_lock = threading.Lock()
_kernel_ids: set[int] = set()
_REASSOCIATION_FLAGS = {"reassoc", "contract", "nsz"}
_IMPORT_PATTERN = re.compile(r"^from (lcapose\.\S+) import (\([^)]*\)|.*)", re.MULTILINE)
_BLAS_MODULE = "scipy.linalg.cython_blas"


def kernel(function: Function) -> Function:
    """Decorate a function that Python calls: compile it on its first call, and cache it on disk.

    If the cache directory cannot be written, each process compiles the kernel again.
    """
    try:
        with _use_kernel_cache_locator():
            dispatcher = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except OSError:
        dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    _kernel_ids.add(id(dispatcher))
    return cast(Function, dispatcher)


def kernel_helper(function: Function) -> Function:
    """Decorate a function that only kernels call. It is compiled into each of its callers."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def reduction_helper(function: Function) -> Function:
    """Decorate a kernel helper whose floating-point sums may be reordered, to vectorize them."""
    decorator = register_jitable(error_model="numpy", fastmath=_REASSOCIATION_FLAGS)
    return cast(Function, decorator(function))


def get_cache_root() -> Path:
    """Return `$NUMBA_CACHE_DIR`, or else lcapose's directory in the user's cache."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("lcapose"))


def get_cache_directory(module_name: str) -> Path:
    """Return the cache directory of a module's kernels.

    It changes with the source of the module and of all that it imports, and with the target, but
    not with the path or the modification time of any file.
    """
    return get_cache_root() / f"{_hash_sources(module_name)}-{_hash_target()}"


def get_cpu_features() -> list[str]:
    """Return the LLVM features that Numba compiles for, such as "+avx2" and "-avx512f"."""
    if _numba_config.CPU_FEATURES is not None:
        return str(_numba_config.CPU_FEATURES).split(",")
    features = binding.get_host_cpu_features().flatten().split(",")
    return [name for name in features if _numba_config.ENABLE_AVX or "avx" not in name]


@cache
def _hash_sources(module_name: str) -> str:
    """Hash the files of a module and of its transitive top-level imports."""
    module_names = [module_name]
    for name in module_names:  # a breadth-first search
        module_names += sorted(scan_top_level_imports(name) - set(module_names))
    digest = hashlib.sha256(module_name.encode())
    for name in module_names:
        digest.update(get_source_path(name).read_bytes())
    return digest.hexdigest()[:16]


@cache
def scan_top_level_imports(module_name: str) -> frozenset[str]:
    """Return the modules named by a module's top-level `from lcapose... import` statements.

    A kernel can use only its module's globals, and a test checks that these statements account
    for all of them. Parsing the files instead would add 0.1 s to every start.
    """
    names = set()
    source = get_source_path(module_name).read_text(encoding="utf-8")
    for origin, members in _IMPORT_PATTERN.findall(source):
        names.add(origin)
        names.update(f"{origin}.{member}" for member in re.findall(r"\w+", members))
    return frozenset(name for name in names if get_source_path(name).is_file())


@cache
def _hash_target() -> str:
    """Hash what else decides the machine code, so that all writers of a directory agree."""
    target = (
        _numba_config.CPU_NAME,
        get_cpu_features(),
        _numba_config.BOUNDSCHECK,
        numba.__version__,
    )
    return f"{zlib.crc32(repr(target).encode()):08x}"


class KernelCacheLocator:
    """A Numba cache locator (see `NUMBA_CACHE_LOCATOR_CLASSES`) that uses `get_cache_directory`.

    Numba's default locators check only a kernel's own file, so they would keep a stale copy of a
    helper from another file. Numba prescribes the names of the methods.
    """

    def __init__(self, module_name: str) -> None:
        self._directory = get_cache_directory(module_name)

    @classmethod
    def from_function(cls, function: Callable, source_path: str) -> "KernelCacheLocator | None":
        """Return the locator of one of lcapose's functions, or None for any other function.

        Raises:
            OSError: The cache directory cannot be written.
        """
        if not str(function.__module__).startswith("lcapose."):
            return None
        locator = cls(function.__module__)
        locator.ensure_cache_path()
        return locator

    def ensure_cache_path(self) -> None:
        """Create the cache directory, and raise `OSError` unless it can be written."""
        self._directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._directory).close()

    def get_cache_path(self) -> str:
        """Return the cache directory."""
        return str(self._directory)

    def get_source_stamp(self) -> int:
        """Return a constant, since the directory's name already identifies the source."""
        return 0

    def get_disambiguator(self) -> str:
        """Return no suffix, since a kernel's name is unique in its module."""
        return ""


@contextmanager
def _use_kernel_cache_locator() -> Iterator[None]:
    """Put `KernelCacheLocator` first among Numba's locators, and restore the setting afterwards."""
    with _numba_config_lock:
        user_setting = _numba_config.CACHE_LOCATOR_CLASSES
        # These serve a function that another thread decorates in the meantime.
        others = user_setting or "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator"
        _numba_config.CACHE_LOCATOR_CLASSES = f"{__name__}.{KernelCacheLocator.__name__},{others}"
        try:
            yield
        finally:
            _numba_config.CACHE_LOCATOR_CLASSES = user_setting


class _CompilationLogger(event.Listener):
    """Logs once why the first call of a kernel is slow. A cache hit sends no event."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        # Numba reports every compilation in the process, the user's own included.
        if not self.has_logged and id(compile_event.data["dispatcher"]) in _kernel_ids:
            self.has_logged = True
            _logger.info("compiling kernels; this happens only once")

    def on_end(self, compile_event: Any) -> None:
        pass


_compilation_logger = _CompilationLogger()
event.register("numba:compile", _compilation_logger)


def initialize_numba_without_blas() -> None:
    """Let Numba load its compiler without importing `scipy.linalg`, which saves about 0.15 s.

    The first call of any kernel loads the compiler, even on a cache hit, and Numba then probes for
    SciPy's BLAS, which no kernel uses. Only lcapose's own commands may call this, since Numba
    remembers the result for all code in the process.
    """
    if _BLAS_MODULE in sys.modules:
        return
    sys.modules[_BLAS_MODULE] = None  # type: ignore[assignment]  # its import now fails
    try:
        kernel(_do_nothing)()
    finally:
        del sys.modules[_BLAS_MODULE]


def _do_nothing() -> None:
    pass
