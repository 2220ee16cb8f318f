"""The one way in which kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # numba notices edits only in a kernel's own file, so kernels call no other file's kernels.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache directory is writable.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile on first use, with strict IEEE arithmetic and without the interpreter lock."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Compile like `kernel`, but let sums be reordered and fused, which our bounds allow for."""
    return _compile(function, fastmath={"reassoc", "contract"})


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], object]) -> None:
        self._pending = [announce]

    def on_start(self, _: object) -> None:
        while self._pending:
            self._pending.pop()()

    def on_end(self, _: object) -> None:
        """Do nothing: only the wait needs explaining."""


@contextmanager
def announcing_compilation(announce: Callable[[], object]) -> Iterator[None]:
    """Call `announce` once, if a kernel has to be compiled rather than loaded."""
    with event.install_listener("numba:compile", _Announcer(announce)):
        yield
