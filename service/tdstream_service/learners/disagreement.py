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
    mc_errors, batch_errors = mc.stderr(states), batch.stderr(states)

    def disagree() -> bool:
        if mc_errors is None or mc.gamma != batch.gamma:
            return False
        errors = mc_errors()
        if not (gap > THRESHOLD * errors).any():
            return False
        return bool((gap > THRESHOLD * np.maximum(errors, batch_errors())).any())

    return disagree
