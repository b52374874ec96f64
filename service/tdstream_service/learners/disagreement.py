"""Whether Monte Carlo and batch TD disagree, which they do when states are not Markov."""

from collections.abc import Callable

import numpy as np

from tdstream_service.learners.base import Learner
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.steps import Ids

THRESHOLD = 4.0  # standard errors


def disagreement(mc: Learner, batch: BatchTD, states: Ids) -> Callable[[], bool]:
    """Read both learners now; the function returned does the slow part, and may run beside `learn`.

    With Markov states batch TD is the efficient estimate, so the gap between the two varies less
    than Monte Carlo does. The larger of the two errors is therefore a safe yardstick.
    """
    gap = np.abs(mc.values(states) - batch.values(states))
    mc_errors, batch_errors = mc.stderr(states), batch.error_finder()

    def disagree() -> bool:
        if mc_errors is None or mc.gamma != batch.gamma:
            return False
        suspects = np.flatnonzero(gap > THRESHOLD * mc_errors())
        # Each of batch TD's errors takes a solve, so this stops at the first that settles the matter.
        errors = batch_errors(states[suspects])
        return any(gap[suspect] > THRESHOLD * error for suspect, error in zip(suspects, errors, strict=True))

    return disagree
