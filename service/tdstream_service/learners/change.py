"""Finding how much of the journal no longer describes the present policy and task."""

from collections.abc import Callable

import numpy as np

from tdstream_service.learners.base import Arrays, Fold
from tdstream_service.learners.steps import Steps


class ChangeDetector(Fold):
    """`start` is the number of steps, from the first given, that describe an earlier policy or task."""

    worker = "batch"

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma
        self.start = self._steps = 0

    def learn(self, steps: Steps) -> None:
        self._steps += steps.size

    def solver(self) -> Callable[[], None] | None:
        return None

    def dump(self) -> Arrays:
        return {"positions": np.array([self.start, self._steps])}

    def restore(self, arrays: Arrays) -> None:
        self.start, self._steps = arrays["positions"].tolist()
