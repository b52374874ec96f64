"""A task's transition table, and its exact values by dynamic programming."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

END = -1
# Factorising a random graph fills it in, while iteration suits it; chains and grids are the reverse.
_ITERATIONS = 200


class Model(NamedTuple):
    """One row for each outcome of each action, ordered by state."""

    state: Ints
    action: Ints
    chance: Floats  # given the state and the action
    reward: Floats
    next_state: Ints  # END where the episode terminates


def model_of(outcomes: Iterable[tuple[int, int, float, float, int]]) -> Model:
    """A model from rows of (state, action, chance, reward, next state)."""
    state, action, chance, reward, next_state = np.array(sorted(outcomes), np.float64).T.copy()
    return Model(state.astype(np.int64), action.astype(np.int64), chance, reward, next_state.astype(np.int64))


class Chain:
    """The Markov reward process that a policy makes of a model; `weight` is each outcome's chance in it."""

    def __init__(self, model: Model, weight: Floats, start: Floats) -> None:
        size = len(start)
        goes_on = (model.next_state != END) & (weight > 0)
        edges = model.state[goes_on], model.next_state[goes_on]
        self.moves = sparse.csr_array((weight[goes_on], edges), shape=(size, size))
        self.reward = np.bincount(model.state, weight * model.reward, size).astype(np.float64)
        self.start = start
        self.visited = _reached(self.moves, start > 0)
        exits = np.bincount(model.state, weight * (model.next_state == END), size) > 0
        # A state may go on for ever if it can reach one from which there is no way out.
        self.endless = _reached(self.moves.T, ~_reached(self.moves.T, exits))

    def values(self, gamma: float) -> Floats:
        """The solution of V = r + γPV; NaN for states that are never visited or whose return has no limit."""
        known = self.visited & ~self.endless if gamma == 1 else self.visited
        values = np.full(len(known), np.nan)
        values[known] = _solve(gamma * self.moves[known][:, known], self.reward[known])
        return values

    def visits(self) -> Floats:
        """The expected visits to each state in an episode, n = start + Pᵀn, if every episode ends."""
        return _solve(self.moves.T, self.start)


def _reached(moves: Any, sources: Mask) -> Mask:
    if not sources.any():
        return sources
    distance = csgraph.dijkstra(moves, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.asarray(np.isfinite(distance))


def _solve(matrix: Any, constant: Floats) -> Floats:
    """The x for which x = constant + matrix·x."""
    if not constant.any():
        return np.zeros(len(constant))
    system = sparse.csr_array(sparse.eye_array(len(constant)) - matrix)
    if len(constant) > 1000:
        solution, failed = linalg.bicgstab(system, constant, rtol=1e-13, maxiter=_ITERATIONS)
        if not failed:
            return np.asarray(solution, np.float64)
    return np.asarray(linalg.spsolve(system, constant), np.float64)
