"""Steps: what the journal holds and every learner reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream_schemas.batch import TERMINATED, TRUNCATED

Ids = NDArray[np.int32]
Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Flags = NDArray[np.uint8]

ENDS = TERMINATED | TRUNCATED
CUT = 4
NONE = -1


class Steps(NamedTuple):
    """Clean trajectories, interleaved, as contiguous, writable columns that nobody changes.

    States and actions are dense ids. A trajectory owns a `slot` from its first step to its last,
    which is flagged TERMINATED or TRUNCATED (never both); then the slot is used again. A step
    flagged CUT starts a new trajectory, and whatever held its slot ends first, as if truncated.
    Otherwise a step's state is the `next_state` of the step before it in its slot. A learner that
    starts in mid-journal meets trajectories midway, and CUT on slots that it has never seen.
    """

    state: Ids
    action: Ids  # NONE if not given
    reward: Floats
    next_state: Ids  # NONE exactly where TERMINATED
    slot: Ids
    flags: Flags
    states: int  # every state id is below this
    slots: int  # every slot is below this

    @property
    def size(self) -> int:
        return len(self.state)

    def rows(self, start: int, stop: int | None = None) -> "Steps":
        rows = slice(start, stop)
        state, action, reward, next_state, slot, flags, states, slots = self
        return Steps(
            state[rows], action[rows], reward[rows], next_state[rows], slot[rows], flags[rows], states, slots
        )


def join(parts: Sequence[Steps]) -> Steps:
    """One run of steps from several, in order."""
    if len(parts) == 1:
        return parts[0]
    *columns, states, slots = zip(*parts, strict=True)
    state, action, reward, next_state, slot, flags = map(np.concatenate, columns)
    return Steps(state, action, reward, next_state, slot, flags, max(states), max(slots))
