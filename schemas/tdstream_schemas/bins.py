"""Continuous observations as states: the cell of a grid that each falls in."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from tdstream_schemas.errors import BadInput


def bin_key(observation: Sequence[float], edges: Sequence[Sequence[float]]) -> str:
    """Return the key of the cell holding a flat `observation`, given each dimension's inner edges.

    The prefix keeps a cell from being mistaken for an observation of whole numbers.

    >>> bin_key([0.3, -9], [[0.0, 0.5], [0.0]])
    'bin[1,0]'
    """
    if len(observation) != len(edges):
        raise BadInput(f"the observation has {len(observation)} numbers, but the bins have {len(edges)}")
    if any(map(math.isnan, observation)):
        raise BadInput("the observation holds NaN, which falls in no bin")
    return f"bin[{','.join(map(str, map(bisect_right, edges, observation)))}]"
