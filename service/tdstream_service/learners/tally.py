"""How many steps have been taken from each state."""

import numpy as np

from tdstream_service.learners.base import Arrays, Fold
from tdstream_service.learners.compiled import kernel
from tdstream_service.learners.steps import Counts, Ids, Steps


@kernel
def _count(visits: Counts, states: Ids) -> int:
    new = 0
    for state in states:
        new += visits[state] == 0
        visits[state] += 1
    return new


class Tally(Fold):
    worker = "online"

    def __init__(self) -> None:
        self.visits: Counts = np.zeros(1, np.int64)  # the last place stays 0, for any state beyond
        self.visited = 0

    def learn(self, steps: Steps) -> None:
        if steps.states >= len(self.visits):
            self.visits = np.pad(self.visits, (0, steps.states + steps.states // 4 + 1 - len(self.visits)))
        self.visited += _count(self.visits, steps.state)

    def of(self, states: Ids) -> Counts:
        return self.visits.take(states, mode="clip")

    def dump(self) -> Arrays:
        return {"visits": self.visits}

    def restore(self, arrays: Arrays) -> None:
        self.visits = arrays["visits"]
        self.visited = int(np.count_nonzero(self.visits))
