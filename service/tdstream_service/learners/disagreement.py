"""Whether Monte Carlo and batch TD disagree, which they do when states are not Markov."""

from collections.abc import Callable

import numpy as np

from tdstream_service.learners.base import Learner
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.steps import Ids

THRESHOLD = 4.0  # standard errors
UNFINISHED = 3.0  # Monte Carlo's bias, in standard deviations of a return, per share of steps it still holds


def disagreement(mc: Learner, batch: BatchTD, states: Ids) -> Callable[[], bool]:
    """Read both learners now; the function returned does the slow part, and may run beside `learn`.

    With Markov states batch TD is the efficient estimate, so the gap between the two varies less
    than Monte Carlo does. The larger of the two errors is therefore a safe yardstick. But Monte Carlo
    has seen only the episodes that have ended, which among many agents are the short ones.
    """
    gap = np.abs(mc.values(states) - batch.values(states))
    allowed = THRESHOLD + UNFINISHED * mc.held / max(batch.steps, 1) * np.sqrt(mc.visits(states))
    mc_errors, batch_errors = mc.stderr(states), batch.stderr(states)

    def disagree() -> bool:
        if mc_errors is None or mc.gamma != batch.gamma:
            return False
        errors = mc_errors()
        if not (gap > allowed * errors).any():
            return False
        return bool((gap > allowed * np.maximum(errors, batch_errors())).any())

    return disagree
