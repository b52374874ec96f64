"""Dense ids for keys. A new key gets the next id, and keeps it."""

from collections.abc import Iterable
from itertools import chain, repeat

import numpy as np

from tdstream_schemas.batch import Keyed
from tdstream_schemas.errors import BadInput
from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.steps import NONE, Counts, Ids

_DIRECT = 2**25  # whole numbers below this find their id by indexing, with no text made


@in_place
def _look_up(direct: Ids, numbers: Counts, ids: Ids) -> int:
    misses = 0
    for row, number in enumerate(numbers):
        ids[row] = direct[number] - 1 if 0 <= number < len(direct) else NONE
        misses += ids[row] == NONE
    return misses


class KeyTable:
    def __init__(self, what: str, limit: int, stored: Iterable[list[str]] = ()) -> None:
        self.keys = list(chain.from_iterable(stored))
        self.ids = dict(zip(self.keys, range(len(self.keys)), strict=True))
        self.saved = len(self.keys)
        self._what, self._limit = what, limit
        self._direct: Ids = np.zeros(0, np.int32)  # id + 1, so that untouched memory means unknown

    def intern(self, column: Keyed) -> Ids:
        """Each row's id; NONE where it is missing."""
        if column.keys is not None:
            return np.append(self._intern(column.keys), np.int32(NONE)).take(column.codes)
        numbers = column.codes.astype(np.int64)
        ids = np.empty(len(numbers), np.int32)
        if _look_up(self._direct, numbers, ids):
            missed = np.flatnonzero(ids == NONE)
            codes, keys = Keyed(numbers[missed]).spelled()
            ids[missed] = self._intern(keys)[codes]
            missed = missed[(numbers[missed] >= 0) & (numbers[missed] < _DIRECT)]
            if len(missed):
                self._remember(numbers[missed], ids[missed])
        return ids

    def _intern(self, keys: list[str]) -> Ids:
        ids = np.fromiter(map(self.ids.get, keys, repeat(NONE)), np.int32, len(keys))
        unknown = np.flatnonzero(ids == NONE)
        if len(unknown):
            wanted = list(map(keys.__getitem__, unknown.tolist()))
            known = len(self.keys)
            new = dict(zip(dict.fromkeys(wanted), range(known, known + len(wanted)), strict=False))
            if known + len(new) > self._limit:
                raise BadInput(
                    f"a stream may have {self._limit:,} {self._what}; if they are continuous, put them in bins"
                )
            self.keys += new
            self.ids |= new
            ids[unknown] = list(map(new.__getitem__, wanted))
        return ids

    def _remember(self, numbers: Counts, ids: Ids) -> None:
        if (largest := int(numbers.max())) >= len(self._direct):
            direct = np.zeros(1 << largest.bit_length(), np.int32)
            direct[: len(self._direct)] = self._direct
            self._direct = direct
        self._direct[numbers] = ids + 1

    def unsaved(self) -> list[str]:
        """The keys added since the last call."""
        new, self.saved = self.keys[self.saved :], len(self.keys)
        return new
