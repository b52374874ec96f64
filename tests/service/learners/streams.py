"""Steps for the learners' tests, made in the plainest way."""

import numpy as np
from pydantic import TypeAdapter

from tdstream_schemas.batch import TERMINATED, TRUNCATED
from tdstream_schemas.settings import LearnerSettings
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.steps import CUT, ENDS, NONE, Steps

settings_of = TypeAdapter(LearnerSettings).validate_python


def columns(state, reward, next_state, slot=0, flags=0):
    """Steps from columns or constants. One whose next state is NONE is terminated."""
    state, reward, next_state, slot, flags = np.broadcast_arrays(state, reward, next_state, slot, flags)
    state, next_state, slot = (column.astype(np.int32) for column in (state, next_state, slot))
    flags = (flags | np.where(next_state == NONE, TERMINATED, 0)).astype(np.uint8)
    sizes = int(max(state.max(), next_state.max())) + 1, int(slot.max()) + 1
    return Steps(state, np.zeros_like(state), reward.astype(np.float64), next_state, slot, flags, *sizes)


def from_transitions(transitions):
    """Steps from transitions as they are written in JSON, and each state's id."""
    ids, slots, expected, rows = {}, {}, {}, []
    for step in transitions:
        slot = slots.setdefault(step.get("agent"), len(slots))
        terminated = step.get("terminated") or (step.get("done") and not step.get("truncated"))
        state = ids.setdefault(step["state"], len(ids))
        next_state = NONE if terminated else ids.setdefault(step["next_state"], len(ids))
        flags = TRUNCATED if step.get("truncated") and not terminated else 0
        cut = CUT if expected.pop(slot, state) != state else 0
        if not (terminated or flags):
            expected[slot] = next_state
        rows.append((state, step["reward"], next_state, slot, flags | cut))
    return columns(*zip(*rows, strict=True)), ids


def wandering(seed, size, states, agents, ending):
    """Agents that take turns of random length. Each way to end has the chance `ending` at each step."""
    random, at, rows, slot = np.random.default_rng(seed), {}, [], 0
    for _ in range(size):
        slot = int(random.integers(agents)) if random.random() < 0.4 else slot
        flags = random.choice([TERMINATED, TRUNCATED, 0], p=[ending, ending, 1 - 2 * ending])
        if random.random() < ending:
            flags |= CUT
            at.pop(slot, None)
        state, next_state = at.pop(slot, random.integers(states)), random.integers(states)
        if not flags & ENDS:
            at[slot] = next_state
        rows.append((state, random.normal(1), NONE if flags & TERMINATED else next_state, slot, flags))
    return columns(*zip(*rows, strict=True))


def taught(steps, gamma, /, **settings):
    learner = make_learner(settings_of(settings), gamma)
    learner.learn(steps)
    return learner


def resumed(learner, gamma, /, **settings):
    """A new learner, restored from the bytes of this one's checkpoint."""
    arrays = learner.dump()
    assert all(array.flags.c_contiguous and array.dtype.kind in "biuf" for array in arrays.values())
    fresh = make_learner(settings_of(settings), gamma)
    fresh.restore({name: array.copy() for name, array in arrays.items()})
    return fresh


def all_values(learner, states):
    if solve := learner.solver():
        solve()
    return learner.values(np.arange(states, dtype=np.int32))


def dumped_bytes(learner):
    return sum(array.nbytes for array in learner.dump().values())
