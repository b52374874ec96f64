"""The compiled loop that draws one agent's steps."""

from typing import NamedTuple

import numba
import numpy as np

from tdstream.tasks.model import END, Floats, Ints
from tdstream_schemas.batch import TERMINATED, TRUNCATED


class Tables(NamedTuple):
    """A chain laid out for drawing: the outcomes of state s are the rows from first[s] to first[s + 1]."""

    first: Ints
    cumulative: Floats  # rises to 1 within each state
    next_state: Ints
    cumulative_start: Floats
    time_limit: int  # 0 for none


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def draw(
    tables: Tables, random: np.random.Generator, state: int, age: int, steps: int, episodes: int
) -> tuple[Ints, np.ndarray[tuple[int], np.dtype[np.uint8]], int, int]:
    """Walk on from `state` (END between episodes), `age` steps into an episode, until either count is met.

    Returns each step's outcome row and flags, then the state and age to go on from.
    """
    first, cumulative, next_state, cumulative_start, time_limit = tables
    outcomes, flags = np.empty(steps, np.int64), np.zeros(steps, np.uint8)
    taken = 0
    while taken < steps and episodes > 0:
        if state == END:
            state, age = int(np.searchsorted(cumulative_start, random.random(), side="right")), 0
        chance, outcome = random.random(), first[state]
        for row in range(first[state], first[state + 1] - 1):  # counting has no branch to mispredict
            outcome += cumulative[row] <= chance
        outcomes[taken] = outcome
        state, age = next_state[outcome], age + 1
        if state == END or age == time_limit:
            flags[taken] = TERMINATED if state == END else TRUNCATED
            state, episodes = END, episodes - 1
        taken += 1
    return outcomes[:taken], flags[:taken], state, age
