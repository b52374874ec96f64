"""TD(λ) with no tuning: dutch traces under `alpha="auto"`, computed by their forward view.

Each state has two averages of its visits' λ-returns, over all trajectories in order of arrival:

    quick   V += α(G − V), with α = c/(c + n − 1). The returns bootstrap from it. Its steps are large, so
            it soon forgets its initial value, and it is noisy.
    value   their mean, with a little more weight on the later ones. It is what is served.

Unless λ is given, it is 1 through a state that has never been visited, whose value says nothing, and
falls as that state's visits mount. When trajectories interleave, a state's recent visits have had little
future yet and teach less each, so c is larger and λ falls more slowly.

A visit enters both averages with its one-step return. Each later TD error of its trajectory adds to that
return, and so to each average by the visit's present share of it. Errors are not carried all the way back
at every step, but in sweeps: one of four times the depth comes a quarter as often, and an end sweeps
everything. So a step costs O(log of the trace's length), however trajectories interleave.
"""

import math

import numpy as np

from tdstream_schemas.settings import TDLambdaSettings
from tdstream_service.learners.base import Arrays
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.growth import Records, as_bytes, at, record
from tdstream_service.learners.prefetch import AHEAD, fetch, fetch_ahead
from tdstream_service.learners.step_size import AUTO, falling
from tdstream_service.learners.steps import CUT, ENDS, NONE, Steps
from tdstream_service.learners.td_lambda import FAINTEST_TRACE
from tdstream_service.learners.trails import TrailLearner, Trails, append, clear, has_room, keep_newest

PACE = 30.0  # c, for one trajectory at a time
PACE_PER_TRAJECTORY = 3.0
MOST_PACE_PER_HORIZON = 10.0
EVEN_VISITS = 20.0  # the n-th return has the weight √(20 + n)
HALF_TRUSTED = 1000.0  # the visits at which λ has fallen halfway
LEAST_LAMBDA = 0.5
MOST_BOOTSTRAPS = 50.0  # within a horizon; with more, the falling steps would never undo an early error
SHALLOWEST_SWEEP = 4
EPOCH = 2.0**-256  # a running product is divided by this before it can underflow

ROW = record(
    value=np.float64,
    visits=np.int64,
    quick=np.float64,
    quick_scale=np.float64,  # Π(1 − α) over the visits after the first, divided by EPOCH `epoch` times
    value_scale=np.float64,  # 1 / Σ weights
    epoch=np.int32,
)
# A visit's share of an average is its weight times the row's scale.
VISIT = record(
    state=np.int32,
    epoch=np.int32,
    quick_weight=np.float64,
    value_weight=np.float64,
    decay=np.float64,  # γλ: how much its return gains when the next visit's gains 1
    owed=np.float64,  # what the next visit's return has gained that has not been passed back yet
)
TALLY = record(steps=np.int64, terminations=np.int64, open=np.int64)


@inlined
def _auto_lambda(visits: float, horizon: float) -> float:
    """λ through a state with so many visits."""
    return 1 - min(1 - LEAST_LAMBDA, MOST_BOOTSTRAPS / horizon) * visits / (visits + HALF_TRUSTED)


@inlined
def _enter(row: Records, visit: Records, target: float, pace: float) -> None:
    """Add a visit to both of its state's averages."""
    row.visits = n = row.visits + 1
    alpha = falling(pace, n)
    row.quick += alpha * (target - row.quick)
    row.quick_scale = 1.0 if n == 1 else row.quick_scale * (1 - alpha)
    if row.quick_scale < EPOCH:
        row.quick_scale /= EPOCH
        row.epoch += 1
    visit.quick_weight, visit.epoch = alpha / row.quick_scale, row.epoch

    visit.value_weight = weight = math.sqrt(EVEN_VISITS + n)
    row.value_scale = 1 / weight if n == 1 else row.value_scale / (1 + weight * row.value_scale)
    row.value = target if n == 1 else row.value + weight * row.value_scale * (target - row.value)


@inlined
def _sweep(table: Records, trails: Trails, slot: Records, depth: int) -> None:
    """Bring the returns of a trail's newest `depth` visits up to its latest step.

    A sweep of the whole trail also forgets the visits that later errors would barely reach.
    """
    oldest = max(slot.first, slot.end - depth)
    gain, trace, reached = 0.0, 1.0, 0
    for k in range(slot.end - 1, oldest - 1, -1):
        visit = at(trails.entries, k)
        row = at(table, visit.state)
        gain = visit.decay * (gain + visit.owed)
        visit.owed = 0.0
        share = visit.quick_weight * row.quick_scale
        if visit.epoch != row.epoch:
            share *= EPOCH if visit.epoch + 1 == row.epoch else 0.0  # an older share is below EPOCH
        row.quick += share * gain
        row.value += visit.value_weight * row.value_scale * gain
        trace *= visit.decay
        reached += trace >= FAINTEST_TRACE
    if oldest > slot.first:
        trails.entries[oldest - 1].owed += gain
    else:
        keep_newest(trails, slot, reached)


@inlined
def _depth(age: int) -> int:
    """Twice the largest power of four that divides a trajectory's age."""
    period = 1
    while age & (4 * period - 1) == 0:
        period *= 4
    return max(2 * period, SHALLOWEST_SWEEP)


@inlined
def _fetch_trail_ahead(steps: Steps, i: int, table: Records, trails: Trails) -> None:
    """When trajectories interleave, fetch a coming step's newest visits, and a little later their rows."""
    if i + 2 * AHEAD < len(steps.slot) and steps.slot[i + AHEAD] != steps.slot[i]:
        later, sooner = trails.slots[steps.slot[i + 2 * AHEAD]], trails.slots[steps.slot[i + AHEAD]]
        for back in range(SHALLOWEST_SWEEP + 1):
            fetch(trails.entries, later.end - back)
        for k in range(max(sooner.first, sooner.end - SHALLOWEST_SWEEP + 1), sooner.end):
            fetch(table, trails.entries[k].state)


@in_place
def _learn(
    steps: Steps, table: Records, trails: Trails, tallies: Records, gamma: float, lambda_: float
) -> int:
    tally = tallies[0]
    for i in range(len(steps.state)):
        fetch_ahead(steps, i, table)
        _fetch_trail_ahead(steps, i, table, trails)
        slot, flags = trails.slots[steps.slot[i]], steps.flags[i]
        if not has_room(trails, slot):
            return i
        tally.open += slot.age == 0
        if flags & CUT:
            _sweep(table, trails, slot, slot.end - slot.first)
            clear(trails, slot)
        terminated, following = steps.next_state[i] == NONE, table[steps.next_state[i]]
        tally.steps += 1
        tally.terminations += terminated
        horizon = tally.steps / ((1 - gamma) * tally.steps + tally.terminations)  # ∞ is fine
        pace = PACE + min(PACE_PER_TRAJECTORY * (tally.open - 1), MOST_PACE_PER_HORIZON * horizon)

        next_value = 0.0 if terminated else following.quick
        target = steps.reward[i] + gamma * next_value
        if slot.end > slot.first:
            trails.entries[slot.end - 1].owed += target - slot.next_value
        slot.next_value = next_value
        visit = append(trails, slot, steps.state[i])
        onward = _auto_lambda(following.visits * PACE / pace, horizon) if lambda_ == AUTO else lambda_
        visit.decay, visit.owed = gamma * onward, 0.0
        _enter(table[visit.state], visit, target, pace)

        slot.age += 1
        _sweep(table, trails, slot, slot.end - slot.first if flags & ENDS else _depth(slot.age))
        if flags & ENDS:
            clear(trails, slot)
            tally.open -= 1
    return len(steps.state)


class AutoTDLambda(TrailLearner):
    worker = "online"
    ROW = ROW
    ENTRY = VISIT

    def __init__(self, settings: TDLambdaSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._blank["quick"] = self._table["quick"] = settings.initial
        self._lambda = AUTO if settings.lambda_ == "auto" else float(settings.lambda_)
        self._tallies = np.zeros(1, TALLY)

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        return _learn(steps, table, trails, self._tallies, self.gamma, self._lambda)

    def dump(self) -> Arrays:
        return super().dump() | {"tally": as_bytes(self._tallies)}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._tallies = arrays["tally"].view(TALLY)
