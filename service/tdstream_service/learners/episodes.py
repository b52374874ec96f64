"""Holding each episode's steps until it ends, and its returns when it does."""

import numpy as np

from tdstream_service.learners.compiled import fused, inlined
from tdstream_service.learners.growth import Records, at, record
from tdstream_service.learners.steps import CUT, ENDS, NONE, Steps
from tdstream_service.learners.trails import TrailLearner, Trails, clear, has_room

# `target` is a step's reward until `_to_returns` makes it the step's return.
STEP = record(target=np.float64, state=np.int32, bootstrap=np.float32)


@inlined
def _hold(steps: Steps, start: int, trails: Trails) -> tuple[int, int]:
    """Hold the steps from `start` on until an episode ends.

    Returns the next step to hold and the slot of that episode; or NONE
    for the slot, if the steps or the room ran out first.
    """
    i = start
    while i < len(steps.state):
        slot_id = steps.slot[i]
        slot = at(trails.slots, slot_id)
        if steps.flags[i] & CUT and slot.end > slot.first:
            return i, slot_id
        if not has_room(trails, slot):
            return i, NONE
        # Copy the run of this episode's steps that starts here, as far as there is room.
        end, stop = slot.end, min(len(steps.state), i + slot.limit - slot.end)
        while True:
            step = at(trails.entries, end)
            step.state, step.target = at(steps.state, i), at(steps.reward, i)
            ended = at(steps.flags, i) & ENDS
            i, end = i + 1, end + 1
            # Another slot or a cut: one test for both is a sixth quicker than two.
            if ended or i == stop or (at(steps.slot, i) ^ slot_id) | (at(steps.flags, i) & CUT):
                break
        trails.use[0].live += end - slot.end
        slot.end, slot.next_state = end, steps.next_state[i - 1]
        if ended:
            return i, slot_id
    return i, NONE


@fused
def _to_returns(trail: Records, last_state: int, table: Records, gamma: float, lambda_: float) -> None:
    """Turn rewards into λ-returns, G = r + γ((1 − λ)V(s') + λG'), noting the weight of estimates in each.

    `last_state` follows the last step: a truncated return is completed with its value.
    """
    bootstrap = 0.0 if last_state == NONE else 1.0
    target = next_value = bootstrap * table[last_state].value
    next_weight = bootstrap
    direct, onward = gamma * (1 - lambda_), gamma * lambda_
    for k in range(len(trail) - 1, -1, -1):
        step = at(trail, k)
        step.target = target = step.target + direct * next_value + onward * target
        step.bootstrap = bootstrap = direct * next_weight + onward * bootstrap
        next_value, next_weight = at(table, step.state).value, 1.0


@inlined
def next_episode(
    steps: Steps, start: int, table: Records, trails: Trails, gamma: float, lambda_: float
) -> tuple[int, Records]:
    """The step to go on from, and the next episode to end, with its λ-returns; empty if none ends.

    The episode's room is free again, so use it before the next call.
    """
    done, ended = _hold(steps, start, trails)
    if ended == NONE:
        return done, trails.entries[:0]
    slot = trails.slots[ended]
    episode = trails.entries[slot.first : slot.end]
    _to_returns(episode, slot.next_state, table, gamma, lambda_)
    clear(trails, slot)
    return done, episode


class EpisodicLearner(TrailLearner):
    worker = "episodic"
    ENTRY = STEP

    @property
    def held(self) -> int:
        return self._live
