"""Decorators that compile numba kernels and cache them on disk.

numba invalidates a cached kernel only when the kernel's own file changes, so a kernel must not call a
kernel from another file.

The cache subclasses private numba classes, which is why numba's version has an upper bound. It is attached
to each dispatcher and changes no global numba setting, so a host program's kernels are unaffected.
"""

import logging
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import gettempdir
from typing import Any, cast

import numba
from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile, InTreeCacheLocator
from numba.core.environment import Environment, _rebuild_env
from numba.core.runtime import _nrt_python, rtsys

log = logging.getLogger(__name__)

# Every fast-math flag except those that assume no infinity or NaN.
_FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "afn"}
# Unpickling a kernel imports the module of each function linked into it, for globals that only object mode
# reads. These modules are slow to import (`arraymath` imports scipy.linalg) and define no native symbol.
_COMPILE_TIME_MODULES = {
    "numba.cpython.charseq",
    "numba.cpython.numbers",
    "numba.cpython.unicode",
    "numba.np.arraymath",
    "numba.np.arrayobj",
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on the first call, cache on disk, and release the GIL while running."""
    return _create_dispatcher(function, nogil=True)


def gil_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but hold the GIL: with many streams, releasing it costs more than a very short call."""
    return _create_dispatcher(function, nogil=False)


def _create_dispatcher[Function: Callable[..., Any]](function: Function, *, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, fastmath=_FAST_MATH_FLAGS, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable, so every process compiles
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _TemporaryDirectoryLocator(InTreeCacheLocator):  # type: ignore[misc]
    """The fallback when neither the package directory nor the user's cache directory is writable."""

    def get_cache_path(self) -> str:
        return str(_create_private_directory() / self.get_suitable_cache_subpath(self._py_file))


class _KernelCacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _TemporaryDirectoryLocator)

    def rebuild(self, context: Any, payload: Any) -> Any:
        """Load the object code. The bitcode is parsed only if a newly compiled kernel calls this one."""
        (name, kind, (object_code, bitcode)), descriptor, *fields = payload
        engine = context.codegen()._engine
        engine._defined_symbols.add(descriptor.llvm_cpython_wrapper_name)
        library_state = name, kind, (object_code, llvm.parse_assembly("").as_bitcode())
        overload = super().rebuild(context, (library_state, descriptor, *fields))

        @cache
        def parse_bitcode() -> Any:
            module = llvm.parse_bitcode(bitcode)
            engine._load_defined_symbols(module)
            return module

        overload.library._get_module_for_linking = parse_bitcode
        return overload


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Skips numba's import of its compiler and SciPy before each lookup: only a cache miss needs them."""

    _impl_class = _KernelCacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _KernelCacheFile

    def load_overload(self, signature: Any, context: Any) -> Any:
        _register_runtime_symbols()
        overload = None
        with self._guard_against_spurious_io_errors():
            overload = self._load_overload(signature, context)
        if overload is None:
            _log_compilation_once()
            rtsys.initialize(context)
        return overload


class _KernelCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    def _load_data(self, name: str) -> Any:
        with Path(self._data_path(name)).open("rb") as file:
            return _KernelUnpickler(file).load()


class _KernelUnpickler(pickle.Unpickler):
    def find_class(self, module_name: str, name: str) -> Any:
        value = super().find_class(module_name, name)
        return _rebuild_environment if value is _rebuild_env else value


def _rebuild_environment(module_name: str, constants: list[Any], name: str) -> Any:
    if module_name not in _COMPILE_TIME_MODULES:
        return _rebuild_env(module_name, constants, name)
    environment = Environment({"__name__": module_name})
    environment.consts[:], environment.env_name = constants, name
    return Environment._memo.setdefault(name, environment)


def _create_private_directory() -> Path:
    """Return a temporary directory that only this user can write, because the cache holds executable code.

    Raises:
        OSError: There is no such directory. numba then skips the locator.
    """
    if not hasattr(os, "getuid"):
        raise PermissionError("this platform has no user IDs")
    directory = Path(gettempdir(), f"streamseg-kernels-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o777 != 0o700:
        raise PermissionError(f"{directory} is not private to this user")
    return directory


@cache
def _register_runtime_symbols() -> None:
    """The part of `rtsys.initialize` that cached object code needs. The rest compiles an LLVM module."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


@cache
def _log_compilation_once() -> None:
    log.info("compiling kernels; later runs load them from a cache")
