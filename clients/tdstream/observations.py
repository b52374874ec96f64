"""How a Gymnasium observation becomes a state: as it is, by its cell of a grid, or by the user's function."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from tdstream_schemas.bins import bin_key
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

Bins = int | Sequence[int | Sequence[float]]
Bound = float | Sequence[float | None]
Encode = Callable[[Any], Any]

_MOST_BINS = 10_000
_UNBOUNDED = 1e30  # some environments write "no bound" as the largest float32


class Encoder(NamedTuple):
    """`state` copies what it needs at once, since an environment may reuse its observation array."""

    state: Callable[[Any], int | str]
    edges: list[list[float]] | None = None


def make_encoder(
    space: Space[Any], bins: Bins | None, low: Bound | None, high: Bound | None, encode: Encode | None
) -> Encoder:
    """The encoder that these options ask for; BadInput, showing what to pass, if they don't suit `space`."""
    if bins is not None and encode is not None:
        raise BadInput("give bins= or encode=, not both")
    if bins is None and (low is not None or high is not None):
        raise BadInput("low= and high= bound the bins, so they need bins= too")
    if encode is not None:
        return Encoder(lambda observation: _key("what encode returned", encode(observation)))
    if bins is not None:
        edges = bin_edges(space, bins, low, high)
        return Encoder(lambda observation: bin_key(np.asarray(observation).ravel().tolist(), edges), edges)
    if not is_discrete(space):
        raise BadInput(
            "the observations are continuous, so no state would be seen twice. Pass bins=8 to lay a grid "
            "over them (with low= and high= where a bound is infinite), or encode=function to name the state "
            "of each. On the command line: --bins 8, or --encode module:function"
        )
    if isinstance(space, spaces.Discrete):
        return Encoder(int)
    return Encoder(lambda observation: _key("the observation", observation))


def action_encoder(space: Space[Any]) -> Callable[[Any], int | str | None]:
    """Continuous actions are left out: each would be a new one, and V(s) doesn't depend on their names."""
    if isinstance(space, spaces.Discrete):
        return int
    return (lambda action: _key("the action", action)) if is_discrete(space) else (lambda action: None)


def is_discrete(space: Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(is_discrete, space.spaces.values()))
    if isinstance(space, spaces.Tuple):
        return all(map(is_discrete, space.spaces))
    return space.dtype is not None and space.dtype.kind in "biuU"


def bin_edges(space: Space[Any], bins: Bins, low: Bound | None, high: Bound | None) -> list[list[float]]:
    """The inner edges for each number of an observation. The outer bins reach on without end.

    >>> bin_edges(spaces.Box(0, 1, (2,)), [4, [0.1]], None, None)
    [[0.25, 0.5, 0.75], [0.1]]
    """
    if not isinstance(space, spaces.Box):
        raise BadInput(f"bins= needs Box observations, but these are {type(space).__name__}; use encode=")
    size = space.low.size
    lows, highs = _bounds("low", low, space.low), _bounds("high", high, space.high)
    edges = []
    for place, (each, start, stop) in enumerate(zip(_each("bins", bins, size), lows, highs, strict=True)):
        if np.ndim(each) == 1:
            if not (np.isfinite(each).all() and (np.diff(each) > 0).all()):
                raise BadInput(f"the edges for number {place} of the observation must be finite and rising")
            edges.append([float(edge) for edge in each])
        elif not isinstance(each, Integral) or not 1 <= int(each) <= _MOST_BINS:
            raise BadInput(
                f"bins must be whole numbers from 1 to {_MOST_BINS:,} or lists of edges, not {each!r}"
            )
        elif each == 1:
            edges.append([])
        elif max(abs(start), abs(stop)) > _UNBOUNDED:
            raise BadInput(
                f"number {place} of the observation has no bounds to divide into bins. Give the range that "
                f"matters, as in low={_example(lows, -3)}, high={_example(highs, 3)} "
                "(on the command line, --low and --high with commas)"
            )
        elif not start < stop:
            raise BadInput(f"low must be below high, but for number {place} they are {start:g} and {stop:g}")
        else:
            edges.append(np.linspace(start, stop, int(each) + 1)[1:-1].tolist())
    return edges


def _bounds(name: str, given: Bound | None, own: np.ndarray[Any, Any]) -> list[float]:
    pairs = zip(_each(name, given, own.size), own.flat, strict=True)
    return [float(default if bound is None else bound) for bound, default in pairs]


def _each(name: str, value: Any, size: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value] * size
    if len(values) != size:
        raise BadInput(f"{name} has {len(values)} entries, but an observation has {size} numbers")
    return values


def _example(bounds: list[float], instead: float) -> str:
    return f"[{', '.join(f'{instead if abs(bound) > _UNBOUNDED else bound:.3g}' for bound in bounds)}]"


def _key(what: str, value: Any) -> int | str:
    if type(value) is int:
        return value
    try:
        return state_key(value)
    except BadInput as error:
        raise BadInput(f"{what} {error}") from None
