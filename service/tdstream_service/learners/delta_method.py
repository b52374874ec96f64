"""Standard errors of batch TD's values.

To first order the error of V(s) is Σₓ u(x)·Σδ, over states x and the TD errors δ of their visits,
where Aᵀu = eₛ: u(x) is the discounted number of visits to x expected from s, over those counted.
In a Markov chain TD errors are uncorrelated, so the variance is Σₓ u(x)²·Σδ².
"""

from collections.abc import Callable, Iterator

import numpy as np

from tdstream_service.learners.chain import Chain
from tdstream_service.learners.counts import COUNT, FOURTHS, NEXT, SQUARES, STATE
from tdstream_service.learners.graph import grouped, sums
from tdstream_service.learners.multigrid import Solver
from tdstream_service.learners.steps import Floats, Ids

MIN_VISITS = 30  # not counting returns to the state within its horizon, which leaves 1 / u(s)
MIN_EVENTS = 20  # the effective number of steps behind a variance, (Σψ²)² / Σψ⁴ for influences ψ
MAX_GUESSED = 0.01  # the weight of states never left, which count as `initial`


def standard_errors(chain: Chain, by_state: Floats, states: Ids) -> Iterator[float]:
    """One sparse solve for each of `states`; NaN where a normal interval would mislead."""
    error_of = None
    for state in states.tolist():
        if (
            state < len(chain.visits)
            and chain.visits[state] >= MIN_VISITS
            and np.isfinite(chain.values[state])
        ):
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                error_of = error_of or _prepared(chain, by_state)
                error = error_of(chain.row[state])
            yield error
        else:
            yield np.nan


def _prepared(chain: Chain, by_state: Floats) -> Callable[[int], float]:
    """The error of a row's value."""
    _, solved = grouped(chain.row, chain.matrix.size)  # the state of each row
    squares, fourths, guessed = (moment[solved] for moment in _moments(chain, by_state))
    solver = Solver(chain.matrix.transposed())
    visits = chain.visits[solved]
    tolerance = 1e-5 * visits / visits.sum()

    def error_of(row: int) -> float:
        start = np.zeros(len(solved))
        start[row] = 1
        u, converged = solver.solve(start, tolerance)
        variance = (u**2 * squares).sum()
        events = variance**2 / (u**4 * fourths).sum()
        enough = events >= MIN_EVENTS and u[row] * MIN_VISITS <= 1
        return np.sqrt(variance) if converged and enough and (u * guessed).sum() <= MAX_GUESSED else np.nan

    return error_of


def _moments(chain: Chain, by_state: Floats) -> tuple[Floats, Floats, Floats]:
    """For each state: Σδ², about Σδ⁴, and its steps into states never left."""
    keys, tally = chain.edges
    state, count, size = keys[:, STATE].copy(), tally[:, COUNT], len(chain.visits)
    delta = np.nan_to_num(chain.targets(slice(None)) - chain.values[state])
    delta[np.abs(delta) <= 1e-10 * np.nanmax(np.abs(chain.values))] = 0  # the solve's own error is no spread
    square = delta * delta
    between = sums(state, count * square, size)
    within = by_state[:, SQUARES]
    fourths = sums(state, count * square * square, size) + by_state[:, FOURTHS]
    fourths += 6 * between * within / np.maximum(chain.visits, 1)
    never_left = np.append(chain.visits == 0, False)[keys[:, NEXT]]
    return between + within, fourths, chain.gamma * sums(state, count * never_left, size)
