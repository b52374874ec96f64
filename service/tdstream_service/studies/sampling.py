"""A task's samples in the form that learners read."""

import numpy as np

from tdstream_schemas.batch import TERMINATED, Batch
from tdstream_service.learners.steps import NONE, Steps


def steps_of(batch: Batch) -> Steps:
    """One agent's unbroken steps, as `Task.sample` and `Walk.take` give them. A state's id is its number."""
    assert batch.next_state is not None and batch.action is not None
    state, action = batch.state.codes.astype(np.int32), batch.action.codes.astype(np.int32)
    next_state = np.where(batch.flags & TERMINATED, NONE, batch.next_state.codes).astype(np.int32)
    states = int(max(state.max(initial=NONE), next_state.max(initial=NONE))) + 1
    return Steps(state, action, batch.reward, next_state, np.zeros_like(state), batch.flags, states, 1)
