"""Asking for memory before it is needed. With a million states, waiting for rows is most of a step's cost."""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tdstream_service.learners.compiled import inlined
from tdstream_service.learners.growth import Records
from tdstream_service.learners.steps import Steps

AHEAD = 8


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, address: Any) -> Any:
    """LLVM's hint, which has no effect on results and is harmless at any address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = cgutils.voidptr_t, ir.IntType(32)
        hint = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        for_writing, keep_close, data = word(1), word(3), word(1)
        builder.call(
            cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0"),
            [builder.inttoptr(arguments[0], pointer), for_writing, keep_close, data],
        )

    return types.void(types.intp), generate


@inlined
def fetch(records: Records, index: int) -> None:
    start = types.intp(records.ctypes.data) + index * records.itemsize
    _prefetch(start)
    _prefetch(start + records.itemsize - 1)


@inlined
def fetch_ahead(steps: Steps, i: int, table: Records) -> None:
    """Fetch the rows that a step a little after the `i`th will use."""
    if i + AHEAD < len(steps.state):
        fetch(table, steps.state[i + AHEAD])
        fetch(table, steps.next_state[i + AHEAD])
