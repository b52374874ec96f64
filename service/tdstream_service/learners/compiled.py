"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def in_place(function: F) -> F:
    """A kernel that allocates nothing, and so can skip the reference counts on the arrays it passes on."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))


def inlined(function: F, **options: Any) -> F:
    """A piece of an `in_place` kernel's loop, which costs no call."""
    options |= {"error_model": "numpy", "_nrt": False, "forceinline": True, "no_cpython_wrapper": True}
    return cast(F, numba.njit(**options)(function))


def fused(function: F) -> F:
    """An `inlined` piece in which a·b + c may be one instruction, and so rounded once."""
    return inlined(function, fastmath={"contract"})
