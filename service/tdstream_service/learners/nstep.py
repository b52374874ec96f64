"""n-step TD. Sutton and Barto (2018), section 7.1.

A visit waits for n steps, and then moves toward G = r₁ + γr₂ + … + γⁿ⁻¹rₙ + γⁿV(sₙ). At an end the
visits still waiting follow, oldest first, with shorter returns.
"""

import numpy as np

from tdstream_schemas.settings import NStepSettings
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.growth import Records, record
from tdstream_service.learners.prefetch import fetch_ahead
from tdstream_service.learners.step_size import alpha_code, move
from tdstream_service.learners.steps import CUT, ENDS, NONE, Floats, Steps
from tdstream_service.learners.trails import TrailLearner, Trails, append, has_room, keep_newest


@inlined
def _release(table: Records, trails: Trails, slot: Records, keep: int, powers: Floats, alpha: float) -> None:
    """Update the oldest waiting visits until `keep` are left.

    To spare summing n rewards for each, a trail is split in two. Each entry of the older part holds the
    discounted rewards from it to the split, and the newest entry holds those from the split on.
    """
    for waiting in range(slot.end - slot.first, keep, -1):
        newest = trails.entries[slot.end - 1]
        if newest.since_split >= waiting:  # the older part is used up: move the split to the end
            rewards = 0.0
            for k in range(slot.end - 1, slot.first - 1, -1):
                trails.entries[k].rewards = rewards = trails.entries[k].reward + powers[1] * rewards
            newest.since_split = 0
        oldest = trails.entries[slot.first]
        later = powers[waiting - newest.since_split] * newest.rewards if newest.since_split else 0.0
        bootstrap = 0.0 if slot.next_state == NONE else powers[waiting]
        target = oldest.rewards + later + bootstrap * table[slot.next_state].value
        move(table[oldest.state], target, bootstrap, alpha)
        keep_newest(trails, slot, waiting - 1)


@in_place
def _learn(steps: Steps, table: Records, trails: Trails, n: int, powers: Floats, alpha: float) -> int:
    for i in range(len(steps.state)):
        fetch_ahead(steps, i, table)
        slot = trails.slots[steps.slot[i]]
        if not has_room(trails, slot):
            return i
        if steps.flags[i] & CUT:
            _release(table, trails, slot, 0, powers, alpha)
        since_split, rewards = 0, 0.0
        previous = trails.entries[slot.end - 1]
        if slot.end > slot.first and previous.since_split:
            since_split, rewards = previous.since_split, previous.rewards
        entry = append(trails, slot, steps.state[i])
        entry.reward = steps.reward[i]
        entry.since_split, entry.rewards = since_split + 1, rewards + powers[since_split] * entry.reward
        slot.next_state = steps.next_state[i]
        _release(table, trails, slot, 0 if steps.flags[i] & ENDS else n - 1, powers, alpha)
    return len(steps.state)


class NStep(TrailLearner):
    worker = "online"
    ROW = record(value=np.float64, visits=np.int64, bootstrapped=np.float64)
    ENTRY = record(state=np.int32, since_split=np.int32, reward=np.float64, rewards=np.float64)

    def __init__(self, settings: NStepSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._n = settings.n
        self._powers = self.gamma ** np.arange(settings.n + 1.0)
        self._alpha = alpha_code(settings.alpha)

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        return _learn(steps, table, trails, self._n, self._powers, self._alpha)

    @property
    def held(self) -> int:
        return self._live
