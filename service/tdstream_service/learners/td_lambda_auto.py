"""TD(λ) with no tuning: dutch traces under `alpha="auto"`, computed by their forward view.

Each state has two averages of its visits' λ-returns, over all trajectories in order of arrival:

    quick   V += α(G − V), with α = c/(c + n − 1). The returns bootstrap from it. Its steps are large, so
            it soon forgets its initial value, and it is noisy.
    value   a weighted mean of them all, which is what is served. It leaves out the first returns, which
            lean on a `quick` that has not settled, and averages the noise out of the rest.

Both follow h = b/(1 − b), where b is the weight of estimates in the state's returns: about how many rounds
of updates it takes for real rewards to replace the initial value. With b = 0 both are the running mean.

A visit enters both with its one-step return. Each later TD error of its trajectory adds to that return,
and so to each average by the visit's present share of it. Errors are not carried all the way back at
every step, but in sweeps: one of four times the depth comes a quarter as often, and an end sweeps everything. So a
step costs O(log of the trace's length), however trajectories interleave.
"""

import math

import numpy as np

from tdstream_schemas import limits
from tdstream_schemas.settings import TDLambdaSettings
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.growth import Records, record
from tdstream_service.learners.prefetch import AHEAD, fetch, fetch_ahead
from tdstream_service.learners.step_size import MOST_BOOTSTRAP, falling
from tdstream_service.learners.steps import CUT, ENDS, NONE, Steps
from tdstream_service.learners.td_lambda import FAINTEST_TRACE
from tdstream_service.learners.trails import TrailLearner, Trails, append, clear, has_room, keep_newest

PACE_PER_ROUND = 8.0  # c = 1 + 8h
BOOTSTRAP_PACE = 4.0  # the c of b's own average
SHALLOWEST_SWEEP = 4
EPOCH = 2.0**-256  # a running product is divided by this before it can underflow

ROW = record(
    value=np.float64,
    visits=np.int64,
    quick=np.float64,
    quick_scale=np.float64,  # Π(1 − α) over the visits after the first, divided by EPOCH `epoch` times
    value_scale=np.float64,  # 1 / Σ weights
    grounded=np.float64,  # 1 − b
    epoch=np.int32,
)
# A visit's share of an average is its weight times the row's scale.
VISIT = record(
    state=np.int32,
    epoch=np.int32,
    quick_weight=np.float64,
    value_weight=np.float64,
    owed=np.float64,  # what its return has gained, and neither it nor older visits have been given
)


@inlined
def _enter(row: Records, visit: Records, target: float, bootstrap: float) -> None:
    """Add a visit to both of its state's averages."""
    row.visits = n = row.visits + 1
    row.grounded += falling(BOOTSTRAP_PACE, n) * (1 - bootstrap - row.grounded)
    b = min(1 - row.grounded, MOST_BOOTSTRAP)
    rounds = b / (1 - b)

    alpha = falling(1 + PACE_PER_ROUND * rounds, n)
    row.quick += alpha * (target - row.quick)
    row.quick_scale = 1.0 if n == 1 else row.quick_scale * (1 - alpha)
    if row.quick_scale < EPOCH:
        row.quick_scale /= EPOCH
        row.epoch += 1

    weight = math.sqrt(1 + b * n) * (n / (n + rounds)) ** 8
    row.value_scale = 1 / weight if n == 1 else row.value_scale / (1 + weight * row.value_scale)
    row.value += weight * row.value_scale * (target - row.value)

    visit.quick_weight, visit.epoch = alpha / row.quick_scale, row.epoch
    visit.value_weight, visit.owed = weight, 0.0


@inlined
def _sweep(table: Records, trails: Trails, slot: Records, depth: int, decay: float) -> None:
    """Bring the returns of a trail's newest `depth` visits up to its latest step."""
    oldest = max(slot.first, slot.end - depth)
    gain = 0.0
    for k in range(slot.end - 1, oldest - 1, -1):
        visit = trails.entries[k]
        row = table[visit.state]
        gain += visit.owed
        visit.owed = 0.0
        share = visit.quick_weight * row.quick_scale
        if visit.epoch != row.epoch:
            share *= EPOCH ** (row.epoch - visit.epoch)
        row.quick += share * gain
        row.value += visit.value_weight * row.value_scale * gain
        gain *= decay
    if oldest > slot.first:
        trails.entries[oldest - 1].owed += gain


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
def _learn(steps: Steps, table: Records, trails: Trails, gamma: float, lambda_: float, reach: int) -> int:
    decay = gamma * lambda_
    for i in range(len(steps.state)):
        fetch_ahead(steps, i, table)
        _fetch_trail_ahead(steps, i, table, trails)
        slot, flags = trails.slots[steps.slot[i]], steps.flags[i]
        if not has_room(trails, slot):
            return i
        if flags & CUT:
            _sweep(table, trails, slot, slot.end - slot.first, decay)
            clear(trails, slot)

        next_value = bootstrap = 0.0
        if steps.next_state[i] != NONE:
            following = table[steps.next_state[i]]
            next_value, bootstrap = following.quick, gamma - decay * following.grounded
        target = steps.reward[i] + gamma * next_value
        if slot.end > slot.first:
            trails.entries[slot.end - 1].owed += decay * (target - slot.next_value)
        slot.next_value = next_value
        _enter(table[steps.state[i]], append(trails, slot, steps.state[i]), target, bootstrap)

        slot.age += 1
        whole = flags & ENDS or slot.age & (reach - 1) == 0
        _sweep(table, trails, slot, slot.end - slot.first if whole else _depth(slot.age), decay)
        if flags & ENDS:
            clear(trails, slot)
        elif whole:
            keep_newest(trails, slot, reach)
    return len(steps.state)


def _reach(decay: float) -> int:
    """A power of two of steps, beyond which credit has faded or no episode lasts."""
    steps = 1
    while decay**steps >= FAINTEST_TRACE and steps < limits.EPISODE_STEPS:
        steps *= 2
    return steps


class AutoTDLambda(TrailLearner):
    worker = "online"
    ROW = ROW
    ENTRY = VISIT

    def __init__(self, settings: TDLambdaSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._blank["quick"] = self._table["quick"] = settings.initial
        self._lambda = float(settings.lambda_)
        self._reach = _reach(self.gamma * self._lambda)

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        return _learn(steps, table, trails, self.gamma, self._lambda, self._reach)
