"""TD(λ) with no tuning."""

import math

import numpy as np

from tdstream_schemas import limits
from tdstream_schemas.settings import TDLambdaSettings
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.growth import Records, record
from tdstream_service.learners.step_size import falling
from tdstream_service.learners.steps import CUT, ENDS, NONE, Steps
from tdstream_service.learners.trails import TrailLearner, Trails, append, clear, has_room, keep_newest

PACE = 10.0
FAINTEST = 1e-12


@inlined
def _sweep(table: Records, trails: Trails, slot: Records, depth: int, decay: float) -> None:
    oldest = max(slot.first, slot.end - depth)
    error = 0.0
    for k in range(slot.end - 1, oldest - 1, -1):
        visit = trails.entries[k]
        row = table[visit.state]
        error += visit.owed
        visit.owed = 0.0
        row.value += visit.weight / row.weight * error
        error *= decay
    if oldest > slot.first:
        trails.entries[oldest - 1].owed += error


@in_place
def _learn(steps: Steps, table: Records, trails: Trails, gamma: float, decay: float, reach: int) -> int:
    for i in range(len(steps.state)):
        slot = trails.slots[steps.slot[i]]
        if not has_room(trails, slot):
            return i
        if steps.flags[i] & CUT:
            _sweep(table, trails, slot, slot.age, decay)
            clear(trails, slot)
        next_value = 0.0 if steps.next_state[i] == NONE else table[steps.next_state[i]].value
        target = steps.reward[i] + gamma * next_value
        if slot.end > slot.first:
            trails.entries[slot.end - 1].owed += decay * (target - slot.next_value)
        slot.next_value = next_value
        row = table[steps.state[i]]
        row.visits += 1
        alpha = falling(PACE, row.visits)
        row.weight = 1.0 if row.visits == 1 else row.weight / (1 - alpha)
        row.value += alpha * (target - row.value)
        visit = append(trails, slot, steps.state[i])
        visit.weight, visit.owed = alpha * row.weight, 0.0
        slot.age += 1
        depth = slot.age if steps.flags[i] & ENDS else 2 * (slot.age & -slot.age)
        _sweep(table, trails, slot, depth, decay)
        if steps.flags[i] & ENDS:
            clear(trails, slot)
        elif depth >= slot.end - slot.first:
            keep_newest(trails, slot, reach)
    return len(steps.state)


class AutoTDLambda(TrailLearner):
    worker = "online"
    ROW = record(value=np.float64, visits=np.int64, weight=np.float64)
    ENTRY = record(state=np.int32, weight=np.float64, owed=np.float64)

    def __init__(self, settings: TDLambdaSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._decay = self.gamma * settings.lambda_
        self._reach = (
            int(math.log(FAINTEST, self._decay))
            if 0 < self._decay < 1
            else int(self._decay) * limits.EPISODE_STEPS
        )

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        return _learn(steps, table, trails, self.gamma, self._decay, self._reach)
