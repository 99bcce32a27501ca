"""The one decorator for compiled code."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from choicelab.messages import logger

# Sums may be reordered and fused, which lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _fingerprint(module: str) -> str:
    """A digest of a module's source, and of each module that it imported compiled code from."""
    namespace = vars(sys.modules[module])
    compiled = [value for value in namespace.values() if type(value).__module__.startswith("numba.")]
    sources = {str(getattr(value, "__module__", "")) for value in compiled} - {module}
    imported = "".join(_fingerprint(source) for source in sorted(sources) if source.startswith("choicelab."))
    return hashlib.sha256(Path(namespace["__file__"]).read_bytes() + imported.encode()).hexdigest()


@cache
def _announce() -> None:
    """Log that compilation has started, even where notes are suppressed."""
    logger.getChild("compile").warning("Compiling for this machine. This happens once for each kind of model.")


class _Cache(FunctionCache):
    """Numba's cache on disk, which on its own would miss an edit to a helper in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._sources = _fingerprint(function.__module__) + _fingerprint(__name__)  # which holds the options

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), self._sources)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Numba numbers its files, so two processes that compile different types at once could take the same one."""
        key = hashlib.sha256(repr(self._index_key(signature, compiled.codegen)).encode()).hexdigest()[:16]
        self._cache_file._data_name_pattern = f"{self._impl.filename_base}.{key}.{{number}}.nbc"
        super().save_overload(signature, compiled)

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        """Numba's own acts only on Windows. A full disk or a file cut short costs a compilation, and not the fit."""
        try:
            yield
        except OSError, EOFError, UnpicklingError:
            with suppress(OSError):
                self.flush()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports its whole compiler, which takes longer than most fits. Loading needs none of it."""
        rtsys.initialize(context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Any:
    return numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options)


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a serial function on its first call, keep it on disk, and run it without the interpreter's lock."""
    dispatcher = _compile(function, **options)
    with suppress(RuntimeError):  # nowhere is writable, so each process compiles for itself
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def lean[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that neither makes nor returns arrays, and so need not count the references of each slice."""
    return kernel(function, _nrt=False)


def helper[Function: Callable[..., Any]](function: Function, inline: bool = False) -> Function:
    """A `lean` function that only kernels call."""
    return cast(Function, _compile(function, no_cpython_wrapper=True, _nrt=False, forceinline=inline))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A `helper` that is merged into each caller, whose loops can then vectorise."""
    return helper(function, inline=True)
