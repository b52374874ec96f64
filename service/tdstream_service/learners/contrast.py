"""The evidence that TD errors after some point in a run of steps differ from those before.

Steps are compared only with others from the same state, so a new mix of states is no difference.
Noise is judged by how periods of the run differ among themselves, so it includes whatever
correlates the steps within a period, as states that are not Markov do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdstream_service.learners.chain import solve_chain
from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.counts import COUNT, NEXT, REWARD, STATE, Edges, joined
from tdstream_service.learners.graph import grouped, sums
from tdstream_service.learners.steps import NONE, Counts, Floats, Ids

COMMON, SEPARATE = range(2)  # the two ways to pool states: a shift that they share, and one for each
IMAGINED = 1.0  # visits
FLOOR = 0.1  # the least noise believed, as a share of what independent states would give


class Cells(NamedTuple):
    """TD errors by state and period, for the states whose errors vary."""

    starts: Counts  # a state's cells are starts[k]:starts[k + 1], oldest first
    period: Ids
    visits: Floats
    error: Floats  # the sum, measured from the state's mean


class Contrast:
    """`periods` run from oldest to newest. The errors are those of batch TD over all of them."""

    def __init__(self, periods: Sequence[Sequence[Edges]], gamma: float) -> None:
        edges, states = _renumbered(joined([part for period in periods for part in period]))
        rows = [sum(len(part.keys) for part in period) for period in periods]
        period = np.repeat(np.arange(len(periods), dtype=np.int32), rows)
        self._steps = sums(period, edges.tally[:, COUNT], len(periods))
        targets = _targets(edges, states, gamma)
        targets /= np.abs(targets).max() or 1
        size = len(period)
        cells = Cells(
            np.zeros(states + 1, np.int64), np.empty(size, np.int32), np.empty(size), np.empty(size)
        )
        kept = _gather(*grouped(edges.keys[:, STATE].copy(), states), period, edges.tally, targets, cells)
        self._cells = cells._replace(starts=cells.starts[: kept + 1])

    def evidence(self, splits: Ids) -> Floats:
        """For each split, how far the periods from it on are from those before, in standard errors."""
        scores, variances = np.zeros((2, len(splits), 2, len(self._steps)))
        chance, hidden = np.zeros((2, len(splits)))
        _score(self._cells, splits, scores, variances, chance, hidden)
        recent = (np.arange(len(self._steps)) >= splits[:, None])[:, None]

        def by_side(terms: Floats) -> Floats:
            after, before = ((terms * side).sum(axis=2, keepdims=True) for side in (recent, ~recent))
            return np.asarray(np.where(recent, after, before))

        with np.errstate(invalid="ignore", divide="ignore"):
            # What is left of each period's score when its side's shift is taken out is noise.
            share = variances / by_side(variances)
            noise = np.where(share < 0.999, (scores - share * by_side(scores)) ** 2 / (1 - share), scores**2)
            noise[:, COMMON] /= 1 - (hidden / variances[:, COMMON].sum(axis=1))[:, None]
            weight = np.sqrt(self._steps) * (variances > 0)
            weight /= weight.sum(axis=2, keepdims=True)
            inflation = np.nansum(weight * noise / variances, axis=2)
            # Outliers show in the first estimate; rare events that one side happens to lack, in the second.
            variance = np.maximum(noise.sum(axis=2), np.maximum(inflation, FLOOR) * variances.sum(axis=2))
            total = scores.sum(axis=2)
            total[:, SEPARATE] = np.maximum(total[:, SEPARATE], 0)
            # Each product of two periods is in the scores of both, which doubles the part due to chance.
            variance[:, SEPARATE] *= 1 + chance / (chance + total[:, SEPARATE])
            freedom = 1 / (weight**2).sum(axis=2) - 2
            normal = np.sqrt((freedom - 0.5) * np.log1p(total**2 / variance / freedom))  # from Student's t
        return np.asarray(np.nan_to_num(np.where(freedom > 1, normal, 0)).max(axis=1))


def _targets(edges: Edges, states: int, gamma: float) -> Floats:
    """Each edge's r + γV(s'). Any V makes a valid test unless it reveals when a step was taken.

    That of a state seen once would, as it tells how the sample went on and where it broke off.
    So each state gets a few imagined visits that end at once with the typical value.
    """
    keys, tally = edges
    gamma, count = min(gamma, 0.999), tally[:, COUNT]
    typical = (count * tally[:, REWARD]).sum() / (count * (1 - gamma * (keys[:, NEXT] != NONE))).sum()
    imagined = Edges(np.full((states, 3), NONE, np.int32), np.tile([IMAGINED, typical], (states, 1)))
    imagined.keys[:, STATE] = np.arange(states)
    chain = solve_chain(joined([edges, imagined]), states, gamma, precision=1e-4)
    return np.nan_to_num(chain.targets(slice(len(keys))))


def _renumbered(edges: Edges) -> tuple[Edges, int]:
    """Number only the states that occur, so that a test's cost doesn't follow the stream's states."""
    keys = edges.keys
    occurs = np.zeros(keys.max() + 2, np.bool_)
    occurs[keys[:, STATE]] = occurs[keys[:, NEXT]] = True
    present = np.flatnonzero(occurs[:-1])
    number = np.empty(len(occurs), np.int32)
    number[present], number[NONE] = np.arange(len(present)), NONE
    keys[:, STATE], keys[:, NEXT] = number[keys[:, STATE]], number[keys[:, NEXT]]
    return edges, len(present)


@in_place
def _gather(starts: Counts, order: Ids, period: Ids, tally: Floats, targets: Floats, cells: Cells) -> int:
    """Fill `cells` from edges grouped by state; return the number of states kept."""
    kept = 0
    for state in range(len(starts) - 1):
        visits = mean = largest = 0.0
        for place in range(starts[state], starts[state + 1]):
            visits += tally[order[place], COUNT]
            mean += tally[order[place], COUNT] * targets[order[place]]
            largest = max(largest, abs(targets[order[place]]))
        mean /= visits
        first = size = cells.starts[kept]
        for place in range(starts[state], starts[state + 1]):
            edge = order[place]
            if size == first or cells.period[size - 1] != period[edge]:
                cells.period[size], cells.visits[size], cells.error[size] = period[edge], 0.0, 0.0
                size += 1
            cells.visits[size - 1] += tally[edge, COUNT]
            cells.error[size - 1] += tally[edge, COUNT] * (targets[edge] - mean)
        varies = False
        for cell in range(first, size):
            varies |= (
                abs(cells.error[cell]) > (1e-11 * largest + 1e-50) * cells.visits[cell]
            )  # beyond rounding
        if varies:
            kept += 1
            cells.starts[kept] = size
    return kept


@in_place
def _score(
    cells: Cells, splits: Ids, scores: Floats, variances: Floats, chance: Floats, hidden: Floats
) -> None:
    """Each period's part in both statistics at each split, and its variance were states independent.

    With p a state's share of visits after the split, its shift is Σ (1[after] − p)·error. COMMON
    sums the shifts. SEPARATE sums their squares over their variances, less each period's product
    with itself, which `chance` collects. `hidden` is the variance that centring took from COMMON.
    """
    starts, period, count, error = cells
    for state in range(len(starts) - 1):
        first, stop = starts[state], starts[state + 1]
        visits = squares = crowding = 0.0
        for cell in range(first, stop):
            visits += count[cell]
            squares += error[cell] ** 2
            crowding += count[cell] ** 2
        spread = squares / (visits - crowding / visits)  # of one visit
        after, shift, edge = visits, 0.0, first
        for k in range(len(splits)):
            while edge < stop and period[edge] < splits[k]:
                after -= count[edge]
                shift -= error[edge]
                edge += 1
            if not first < edge < stop:
                continue
            p = after / visits
            scale = 1 / (p * (1 - p) * visits * spread)
            for cell in range(first, stop):
                side = (cell >= edge) - p
                part, variance = side * error[cell], side * side * count[cell] * spread
                own = part * visits / (visits - count[cell])  # centring shrank it
                scores[k, COMMON, period[cell]] += part
                variances[k, COMMON, period[cell]] += variance
                hidden[k] += variance * count[cell] / visits
                scores[k, SEPARATE, period[cell]] += part * (shift - own) * scale
                variances[k, SEPARATE, period[cell]] += variance * ((shift - own) * scale) ** 2
                chance[k] += part * own * scale
