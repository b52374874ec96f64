"""The exact values that a simulator has supplied for a stream."""

import math
from typing import Any

import numpy as np

from tdstream_service.dashboard.readings import Truth

_COMPARED = 2048  # with more states than this, errors are over an even sample of them


class KnownValues:
    """`supplied` is the task's truth from position `since` on."""

    def __init__(self, supplied: dict[str, Any], since: int) -> None:
        self.gamma: float = supplied["gamma"]
        self.values: dict[str, float] = supplied["values"]
        self.since = since
        self._compared = list(self.values)[:: math.ceil(len(self.values) / _COMPARED) or 1]
        self._truth: tuple[int, Truth] | None = None

    def truth(self, ids: dict[str, int]) -> Truth:
        """For the states that have `ids`."""
        if self._truth is None or self._truth[0] != len(ids):
            size, met = len(ids), [key for key in self._compared if key in ids]
            states = np.array([ids[key] for key in met], np.int32)
            self._truth = size, Truth(self.gamma, states, np.array([self.values[key] for key in met]))
        return self._truth[1]
