"""Rows that have been read but not yet arranged, and the fingerprints that tell them apart."""

import itertools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tdstream_schemas.batch import MISSING, TERMINATED, Batch, Keyed

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DIGITS_LINE = re.compile(r"\n[-0-9]+\n")
_ABSENT = np.uint64(0x5BD1E9955BD1E995)


@dataclass
class Rows:
    """A gap is a row that can't be fed, kept because its trajectory is cut there."""

    batch: Batch
    gap: Mask
    stateless: Mask  # the gaps whose state is unknown too
    unplaced: Mask  # the gaps whose trajectory is unknown
    time: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def whole(cls, batch: Batch) -> "Rows":
        """Rows without a gap."""
        none = np.zeros(len(batch), np.bool_)
        return cls(batch, none, none, none)

    def trajectories(self) -> Hashes:
        """A number for each row's agent and episode. An unplaced row takes that of the row before."""
        ids = mixed(len(self.batch), hashes(self.batch.agent), hashes(self.batch.episode))
        if self.unplaced.any():
            ids = ids[np.maximum.accumulate(np.where(self.unplaced, 0, np.arange(len(ids))))]
        return ids


def hashes(column: Keyed | None) -> Hashes | None:
    """64 bits for each row's key, the same however the column is coded and in every process."""
    if column is None:
        return None
    if column.keys is None:
        return column.codes.astype(np.int64, copy=False).view(np.uint64)
    of_keys = np.append(np.fromiter(map(xxh3_64_intdigest, map(str.encode, column.keys)), np.uint64), _ABSENT)
    some_whole = _DIGITS_LINE.search("\n".join(["", *column.keys, ""]))  # far quicker than a look at each
    for place in itertools.compress(
        itertools.count(), map(WHOLE.fullmatch, column.keys) if some_whole else ()
    ):
        if -(2**63) <= (number := int(column.keys[place])) < 2**63:
            of_keys[place] = number % 2**64
    return of_keys.take(column.codes)


def mixed(size: int, *columns: Hashes | None) -> Hashes:
    """One hash of each row of `columns`."""
    result = np.zeros(size, np.uint64)
    for column in columns:
        result += _ABSENT if column is None else column
        result *= np.uint64(0x9E3779B97F4A7C15)
        result ^= result >> np.uint64(29)
    return result


def fingerprints(batch: Batch, trajectories: Hashes) -> Hashes:
    """A hash of all that each row means, however its file spelled it."""
    next_state = hashes(batch.next_state)
    if next_state is not None:
        next_state = np.where(batch.flags & TERMINATED, _ABSENT, next_state)
    reward, flags = (batch.reward + 0.0).view(np.uint64), batch.flags.astype(np.uint64)  # -0.0 + 0.0 is 0.0
    return mixed(
        len(batch), trajectories, hashes(batch.state), hashes(batch.action), reward, next_state, flags
    )


class Numbering:
    """Gives the keys of many columns one set of codes."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self.keys: list[str] = []

    def codes(self, column: Keyed | None, size: int) -> NDArray[np.int32]:
        if column is None or not size:
            return np.full(size, MISSING, np.int32)
        codes, keys = column.spelled()
        for key in keys:
            if self._codes.setdefault(key, len(self.keys)) == len(self.keys):
                self.keys.append(key)
        return np.array([*map(self._codes.__getitem__, keys), MISSING], np.int32).take(codes)

    def column(self, codes: NDArray[Any]) -> Keyed:
        return Keyed(codes, self.keys).rows(slice(None))
