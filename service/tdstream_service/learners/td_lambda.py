"""TD(λ) with one trace for each trajectory. Sutton and Barto (2018), sections 12.2 and 12.5.

With `target = r + γV(s')`, a step of a trajectory whose trace is z does:

    accumulating   z(s) += 1;  V += α·z·(target − V(s));  z *= γλ
    replacing      the same, with z(s) = 1
    dutch          V += z·(target − old), `old` being the V(s') that it read a step earlier;
                   V(s) += α(target − V(s));  z(s) *= 1 − α in every trajectory;  z(s) += α;  z *= γλ

For one agent, dutch is true online TD(λ). For many it keeps each V(s) an average of λ-returns.

No step walks the trace. The trace of the latest trajectory to move is *loaded* into the table's rows,
divided by the decay since then, and the errors since then are summed, times that decay. So at any time

    V(s) = row.value + row.gain · row.trace · (run.errors − row.settled)

and a row is settled only when it is visited, or when the trace is unloaded to make way for another.
"""

from typing import NamedTuple

import numpy as np

from tdstream_schemas.settings import TDLambdaSettings
from tdstream_service.learners.base import Arrays
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.growth import Records, as_bytes, record
from tdstream_service.learners.prefetch import fetch_ahead
from tdstream_service.learners.step_size import AUTO, MEAN, alpha_code, falling
from tdstream_service.learners.steps import CUT, ENDS, NONE, Floats, Steps
from tdstream_service.learners.trails import TrailLearner, Trails, append, clear, has_room, keep_newest

DUTCH, ACCUMULATING, REPLACING = range(3)
TRACES = {"dutch": DUTCH, "accumulating": ACCUMULATING, "replacing": REPLACING}

USUAL_LAMBDA = 0.9
FAINTEST_TRACE = 1e-12
RELOAD_BELOW = 1e-5  # dividing by a smaller decay would cost too many digits
AUTO_PACE = 10.0
OVERSHOOT = 100.0  # a value this many times the largest possible return has diverged

RUN = record(
    slot=np.int64,  # whose trace is loaded, or NONE
    decay=np.float64,
    errors=np.float64,
    largest_reward=np.float64,
    horizon=np.float64,  # Σγᵗ over as many steps as have been learned
    bound=np.float64,  # on the size of a sane value
    diverged=np.int64,
)


class Rule(NamedTuple):
    trace: int
    gamma: float
    decay: float  # γλ
    alpha: float
    initial: float


@inlined
def _value(row: Records, run: Records) -> float:
    value: float = row.value + row.gain * row.trace * (run.errors - row.settled)
    return value


@inlined
def _load(table: Records, trails: Trails, run: Records, slot_id: int, rule: Rule) -> None:
    slot = trails.slots[slot_id]
    for entry in trails.entries[slot.first : slot.end]:
        row = table[entry.state]
        row.trace, row.settled = entry.trace, 0.0
        if rule.trace == DUTCH and row.visits > entry.visits:
            # Each visit by another trajectory since the unloading has multiplied this trace by 1 − α.
            since = row.visits - entry.visits
            kept = entry.visits / row.visits if rule.alpha == MEAN else (1 - rule.alpha) ** since
            row.trace = max(row.trace * kept, FAINTEST_TRACE**2)  # 0 would mean that it has no entry
    run.slot, run.decay, run.errors = slot_id, 1.0, 0.0


@inlined
def _unload(table: Records, trails: Trails, run: Records) -> None:
    """Settle every row of the loaded trace, and put what hasn't faded back in its trail."""
    slot = trails.slots[run.slot]
    kept = 0
    for k in range(slot.end - 1, slot.first - 1, -1):
        state = trails.entries[k].state
        row = table[state]
        row.value = _value(row, run)
        if abs(row.value) > run.bound:
            run.diverged = True
        if row.trace * run.decay >= FAINTEST_TRACE:
            kept += 1
            entry = trails.entries[slot.end - kept]
            entry.state, entry.trace, entry.visits = state, row.trace * run.decay, row.visits
        row.trace = 0.0
    keep_newest(trails, slot, kept)
    run.slot = NONE


@inlined
def _visit(row: Records, run: Records, target: float, old: float, rule: Rule) -> None:
    """One step's update, as at the top of this file, but for the decay."""
    row.visits += 1
    alpha = rule.alpha
    if alpha <= MEAN:
        alpha = falling(AUTO_PACE if alpha == AUTO else 1.0, row.visits)
    if rule.trace == DUTCH:
        run.errors += run.decay * (target - old)
        value = _value(row, run)
        row.value, row.settled = value + alpha * (target - value), run.errors
        row.trace, row.gain = (1 - alpha) * row.trace + alpha / run.decay, 1.0
    else:
        row.value, row.settled = _value(row, run), run.errors
        trace = 1.0 if rule.trace == REPLACING else row.trace * run.decay + 1
        if rule.alpha == AUTO:
            trace = min(trace, 1 / alpha)  # the first steps are large, and must not pass their target
        row.trace, row.gain = trace / run.decay, alpha
        run.errors += run.decay * (target - row.value)


@in_place
def _learn(steps: Steps, table: Records, trails: Trails, runs: Records, rule: Rule) -> int:
    run = runs[0]
    for i in range(len(steps.state)):
        fetch_ahead(steps, i, table)
        slot, row, flags = trails.slots[steps.slot[i]], table[steps.state[i]], steps.flags[i]
        if not has_room(trails, slot):
            return i
        if run.slot != steps.slot[i] or run.decay < RELOAD_BELOW or flags & CUT:
            if run.slot != NONE:
                _unload(table, trails, run)
            if flags & CUT:
                clear(trails, slot)
            _load(table, trails, run, steps.slot[i], rule)
        if slot.end == slot.first:
            slot.next_value = row.value
        if row.trace == 0:
            append(trails, slot, steps.state[i])

        next_value = 0.0 if steps.next_state[i] == NONE else _value(table[steps.next_state[i]], run)
        _visit(row, run, steps.reward[i] + rule.gamma * next_value, slot.next_value, rule)
        slot.next_value = next_value
        run.decay *= rule.decay

        run.largest_reward = max(run.largest_reward, abs(steps.reward[i]))
        run.horizon = 1 + rule.gamma * run.horizon
        run.bound = OVERSHOOT * (abs(rule.initial) + run.largest_reward * run.horizon)
        if flags & ENDS:
            _unload(table, trails, run)
            clear(trails, slot)
        if run.diverged or abs(row.value) > run.bound:
            run.diverged = True
            break
    return len(steps.state)


class TDLambda(TrailLearner):
    worker = "online"
    ROW = record(value=np.float64, visits=np.int64, gain=np.float64, trace=np.float64, settled=np.float64)
    ENTRY = record(state=np.int32, trace=np.float64, visits=np.int64)

    def __init__(self, settings: TDLambdaSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._settings = settings
        self._lambda = USUAL_LAMBDA if settings.lambda_ == "auto" else settings.lambda_
        self._rule = Rule(
            TRACES[settings.trace],
            self.gamma,
            self.gamma * self._lambda,
            alpha_code(settings.alpha),
            float(settings.initial),
        )
        self._runs = np.zeros(1, RUN)
        self._runs["slot"] = NONE

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        if self.diverged:
            return steps.size
        done = _learn(steps, table, trails, self._runs, self._rule)
        self._note_divergence()
        return done

    def _note_divergence(self) -> None:
        if self._runs["diverged"][0]:
            self.diverged = self._overshot("diverged and stopped: its values")

    def _overshot(self, what: str) -> str:
        return (
            f"{what} grew far beyond any possible return, probably because {self._settings.trace} traces "
            f"overshoot at alpha {self._settings.alpha} and lambda {self._lambda} when states are "
            "revisited or shared by many agents. Use dutch traces, or a smaller alpha or lambda"
        )

    def _estimates(self, rows: Records) -> Floats:
        run = self._runs[0]
        values = rows["value"] + rows["gain"] * rows["trace"] * (run["errors"] - rows["settled"])
        # A row that is yet to be settled may have run away unnoticed.
        return np.where(np.abs(values) <= (-1 if self.diverged else run["bound"]), values, np.nan)

    def why_null(self, state: int) -> str | None:
        states = np.array([state], np.int32)
        if not self.diverged and self.visits(states)[0] and np.isnan(self.values(states)[0]):
            return self._overshot("diverging: this value")
        return self.diverged

    def dump(self) -> Arrays:
        return super().dump() | {"run": as_bytes(self._runs)}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._runs = arrays["run"].view(RUN)
        self._note_divergence()
