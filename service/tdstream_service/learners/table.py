"""What the learners that keep a row for each state have in common."""

from typing import ClassVar

import numpy as np

from tdstream_service.learners.base import Arrays, Learner
from tdstream_service.learners.growth import Records, as_bytes, grown
from tdstream_service.learners.steps import Counts, Floats, Ids


class TableLearner(Learner):
    """A learner whose rows have at least a `value` and `visits`.

    The table ends in a blank row, which answers for every state beyond it.
    """

    ROW: ClassVar[np.dtype[np.void]]

    def __init__(self, gamma: float, initial: float) -> None:
        self.gamma = float(gamma)
        self._blank = np.zeros(1, self.ROW)
        self._blank["value"] = initial
        self._table = self._blank.copy()

    def _table_for(self, states: int) -> Records:
        self._table = grown(self._table, states + 1, self._blank)
        return self._table

    def _rows(self, states: Ids) -> Records:
        return self._table.take(states, mode="clip")

    def _estimates(self, rows: Records) -> Floats:
        values: Floats = rows["value"]
        return values

    def values(self, states: Ids) -> Floats:
        rows = self._rows(states)
        return np.where(rows["visits"], self._estimates(rows), np.nan)

    def visits(self, states: Ids) -> Counts:
        visits: Counts = self._rows(states)["visits"].copy()
        return visits

    def dump(self) -> Arrays:
        return {"table": as_bytes(self._table)}

    def restore(self, arrays: Arrays) -> None:
        self._table = arrays["table"].view(self.ROW)
