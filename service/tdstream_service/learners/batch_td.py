"""Batch TD(0): the values to which TD(0) converges when shown the same steps again and again.

They are the exact values of the chain that the counts describe (Sutton and Barto, section 6.3).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tdstream_schemas.settings import BatchTDSettings
from tdstream_service.learners.base import Arrays, Learner
from tdstream_service.learners.chain import Chain, solve_chain
from tdstream_service.learners.counts import ACTION, COUNT, VISITS, EdgeCounter, Edges
from tdstream_service.learners.delta_method import standard_errors
from tdstream_service.learners.growth import grown
from tdstream_service.learners.steps import NONE, Counts, Floats, Ids, Steps

TRAPPED = (
    "at γ = 1 this state can reach a loop from which no episode has been seen to end, "
    "so it has no value; mark the ends of episodes, or set γ below 1"
)
UNSOLVED = "episodes from this state last too long for its value to be computed precisely; lower γ"
PENDING = "the first solve that includes this state has not finished"


class ActionValue(NamedTuple):
    action: int
    count: int  # type: ignore[assignment]  # hides tuple.count
    q: float
    advantage: float


class _Solution(NamedTuple):
    steps: int
    chain: Chain
    by_state: Floats


class BatchTD(Learner):
    """`learn` only counts. Values, errors and actions come from the last solve to finish."""

    worker = "batch"

    def __init__(self, settings: BatchTDSettings, gamma: float) -> None:
        self.gamma = gamma
        self._initial = settings.initial
        self._counter = EdgeCounter()
        self._by_state = np.zeros((0, 3))
        self._steps = 0  # counted
        self._solution: _Solution | None = None

    def learn(self, steps: Steps) -> None:
        self._by_state = grown(self._by_state, steps.states)
        self._counter.count(steps, self._by_state)
        self._steps += steps.size

    def solver(self) -> Callable[[], None] | None:
        if self._steps == (self._solution.steps if self._solution else 0):
            return None
        keys, tally = self._counter.edges
        return partial(self._solve, self._steps, Edges(keys, tally.copy()), self._by_state.copy())

    def _solve(self, steps: int, edges: Edges, by_state: Floats) -> None:
        last = self._solution
        if last is None or last.steps < steps:
            guess = last.chain.values[:-1] if last else None
            chain = solve_chain(edges, len(by_state), self.gamma, self._initial, guess)
            self._solution = _Solution(steps, chain, by_state)

    def values(self, states: Ids) -> Floats:
        values = np.full(len(states), np.nan)
        if solution := self._solution:
            chain = solution.chain
            known = states < len(chain.visits)
            inside = states[known]
            values[known] = np.where(chain.visits[inside] > 0, chain.values[inside], np.nan)
        return values

    def visits(self, states: Ids) -> Counts:
        visits = np.zeros(len(states), np.int64)
        known = states < len(self._by_state)
        visits[known] = self._by_state[states[known], VISITS]
        return visits

    def stderr(self, states: Ids) -> Callable[[], Floats]:
        errors, asked = self.error_finder(), states.copy()
        return lambda: np.fromiter(errors(asked), np.float64)

    def error_finder(self) -> Callable[[Ids], Iterator[float]]:
        """The standard errors as of the last solve, each worked out when it is asked for."""
        if solution := self._solution:
            return partial(standard_errors, solution.chain, solution.by_state)
        return lambda states: repeat(np.nan, len(states))

    def why_null(self, state: int) -> str | None:
        if state >= len(self._by_state) or not self._by_state[state, VISITS]:
            return None
        chain = self._solution.chain if self._solution else None
        if chain is None or state >= len(chain.visits) or not chain.visits[state]:
            return PENDING
        if chain.trapped[state]:
            return TRAPPED
        return UNSOLVED if np.isnan(chain.values[state]) else None

    def actions(self, states: Ids) -> list[list[ActionValue]]:
        """For each state, by action id: Q(s, a), the mean of r + γV(s'), and Q(s, a) − V(s)."""
        solution = self._solution
        return [_actions(solution.chain, state) if solution else [] for state in states.tolist()]

    @property
    def bulk(self) -> int:
        return sum(array.nbytes for array in self._counter.edges)

    def dump(self) -> Arrays:
        keys, tally = self._counter.edges
        return {"keys": keys, "tally": tally, "by_state": self._by_state}

    def restore(self, arrays: Arrays) -> None:
        self._counter = EdgeCounter(Edges(arrays["keys"].reshape(-1, 3), arrays["tally"].reshape(-1, 2)))
        self._by_state = arrays["by_state"].reshape(-1, 3)
        self._steps = int(self._by_state[:, VISITS].sum())


def _actions(chain: Chain, state: int) -> list[ActionValue]:
    if state >= len(chain.visits):
        return []
    keys, tally = chain.edges
    edges = chain.order[chain.starts[state] : chain.starts[state + 1]]
    edges = edges[keys[edges, ACTION] != NONE]
    actions, which = np.unique(keys[edges, ACTION], return_inverse=True)
    counts = np.bincount(which, tally[edges, COUNT])
    q = np.bincount(which, tally[edges, COUNT] * chain.targets(edges)) / counts
    columns = actions, counts.astype(np.int64), q, q - chain.values[state]
    return list(map(ActionValue, *(column.tolist() for column in columns)))
