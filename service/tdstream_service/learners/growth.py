"""Arrays that grow with the ids met."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tdstream_service.learners.compiled import inlined

T = TypeVar("T", bound=np.generic)
Records = Any  # a structured array, or one of its records; kernels read the fields as attributes


def grown(array: NDArray[T], size: int, fill: Any = 0) -> NDArray[T]:
    """`array` lengthened to `size` rows of which the new ones are `fill`, or itself if it is that long.

    The result is a view of a larger block, which later calls use up, so growing takes constant time
    a row. The unused part is never touched and takes no memory. Keep only the result.
    """
    used = len(array)
    if size <= used:
        return array
    block = array.base
    if not (isinstance(block, _Block) and len(block) >= size):
        block = _Block((size + size // 2, *array.shape[1:]), array.dtype)
        block[:used] = array
    longer: NDArray[T] = np.ndarray((size, *array.shape[1:]), array.dtype, buffer=block)
    longer[used:] = fill
    return longer


class _Block(np.ndarray[Any, Any]):
    """Marks the memory that `grown` may use up, as against that of any other view."""


def record(**fields: type) -> np.dtype[np.void]:
    """The type of a row whose fields lie together, so that one state costs one cache miss.

    Let no type begin with all the fields of another: numba would warn, and pass the one for the other.
    """
    return np.dtype(list(fields.items()))


def as_bytes(records: Records) -> NDArray[np.uint8]:
    """A plain view of structured rows, for a checkpoint. `view(dtype)` undoes it."""
    view: NDArray[np.uint8] = records.view(np.uint8)
    return view


@inlined
def at(records: Records, index: int) -> Records:
    """`records[index]` in a kernel, for an index that can't be negative, without the test for one."""
    return records[np.uint32(index)]
