"""The values of the Markov chain that counts describe: n(s)·V(s) = Σ n(s, s')·(r + γV(s'))."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream_service.learners.counts import COUNT, NEXT, REWARD, STATE, Edges
from tdstream_service.learners.graph import Matrix, from_entries, grouped, sums, where
from tdstream_service.learners.multigrid import Solver
from tdstream_service.learners.steps import NONE, Counts, Floats, Ids

PRECISION = 1e-12  # of a value, as a share of the largest
SLACK = 100  # how far rounding may keep a value from that
REFINEMENTS = 6


class Chain(NamedTuple):
    """A solved chain. Nothing in it changes."""

    gamma: float
    edges: Edges
    starts: Counts  # a state's edges are order[starts[state]:starts[state + 1]]
    order: Ids
    visits: Floats
    values: Floats  # `initial` where never left, NaN where there is none; then a 0, which NONE reads
    trapped: NDArray[np.bool_]  # can reach a loop with no way out, at γ = 1
    row: Ids  # each state's row in `matrix`, or NONE
    matrix: Matrix

    def targets(self, edges: Ids | slice) -> Floats:
        """The mean of r + γV(s') over each of `edges`."""
        keys, tally = self.edges
        return tally[edges, REWARD] + self.gamma * self.values[keys[edges, NEXT]]


def solve_chain(
    edges: Edges,
    states: int,
    gamma: float,
    initial: float = 0.0,
    guess: Floats | None = None,
    precision: float = PRECISION,
) -> Chain:
    """Solve for the values of `states` states, starting from `guess`, the values of an earlier chain."""
    state, next_state, count = edges.keys[:, STATE].copy(), edges.keys[:, NEXT], edges.tally[:, COUNT]
    visits = sums(state, count, states)
    graph = from_entries(state, next_state, gamma * count, (1 - gamma) * visits)
    trapped = _trapped(graph, where(visits > 0)) if gamma == 1 else np.zeros(states, np.bool_)
    wanted = (visits > 0) & ~trapped
    solved = graph.reached(where(wanted))
    solved = solved[wanted[solved]]
    row = _numbering(solved, states)
    matrix = graph.merged(row, len(solved))
    del graph

    values = np.append(np.where(visits > 0, 0.0, initial), 0.0)
    known = edges.tally[:, REWARD] + gamma * values[next_state] if initial else edges.tally[:, REWARD]
    b = sums(state, count * known, states)[solved]
    x = np.zeros(states)
    if guess is not None:
        x[: len(guess)] = np.nan_to_num(guess)
    values[solved] = _refined(matrix, b, x[solved], visits[solved], precision)
    values[:-1][trapped] = np.nan
    return Chain(gamma, edges, *grouped(state, states), visits, values, trapped, row, matrix)


def _numbering(chosen: Ids, states: int) -> Ids:
    number = np.full(states, NONE, np.int32)
    number[chosen] = np.arange(len(chosen))
    return number


def _trapped(graph: Matrix, visited: Ids) -> NDArray[np.bool_]:
    """The states that can reach one from which nothing leaks."""
    matrix = graph.merged(_numbering(visited, graph.size), len(visited))
    backward = matrix.transposed()
    closed = np.ones(matrix.size, np.bool_)
    closed[backward.reached(where(matrix.leak > 0))] = False
    trapped = np.zeros(graph.size, np.bool_)
    trapped[visited[backward.reached(where(closed))]] = True
    return trapped


def _refined(matrix: Matrix, b: Floats, x: Floats, visits: Floats, precision: float) -> Floats:
    """Solve Ax = b from `x` by iterative refinement; NaN wherever the answer can't be vouched for.

    No value is further out than the largest mean TD error times the horizon, the longest expected
    (discounted) length of an episode. Where rounding keeps the errors above what that asks, a
    correction too small to matter shows the same.
    """
    unit = np.abs(b / visits).max(initial=0)  # working in these units keeps squares in range
    if unit == 0:
        return np.zeros(len(b))
    solver, b, x = Solver(matrix), b / unit, x / unit
    if not np.abs(solver.times(x) - b).max() <= np.abs(b).max():
        x[:] = 0
    horizon, doubtful = _horizon(solver, visits)
    for _ in range(REFINEMENTS):
        residual = b - solver.times(x)
        allowed = precision * max(np.abs(x).max(), 0.5)
        errors = np.abs(residual) / visits
        if errors.max() * horizon <= allowed:
            break
        correction, converged = solver.solve(
            residual, max(allowed / horizon / 2, 1e-9 * errors.max()) * visits
        )
        if converged or np.abs(residual - solver.times(correction)).max() < np.abs(residual).max():
            x += correction
        if converged and np.abs(correction).max() <= allowed:
            break
    else:
        if not (converged and np.abs(correction).max() <= SLACK * allowed):
            doubtful |= ~(np.abs(b - solver.times(x)) / visits * horizon <= SLACK * allowed)
    if doubtful.any():
        x[matrix.transposed().reached(where(doubtful))] = np.nan
    return np.asarray(x * unit)


def _horizon(solver: Solver, visits: Floats) -> tuple[float, NDArray[np.bool_]]:
    """A bound on the horizon, and the rows for which it could not be shown."""
    least_leak = (solver.matrix.leak / visits).min()
    if least_leak > 1e-5:
        return 1 / least_leak, np.zeros(len(visits), np.bool_)
    # If A·h ≥ visits / 2, then 2h bounds the exact solution of A·h = visits, as A⁻¹ has no negative entry.
    lengths = np.zeros(len(visits))
    for _ in range(REFINEMENTS):
        correction, converged = solver.solve(visits - solver.times(lengths), visits / 4)
        lengths += correction
        shown = solver.times(lengths) >= visits / 2
        if shown.all() or not converged:
            break
    return 2 * lengths[shown].max(initial=1), ~shown
