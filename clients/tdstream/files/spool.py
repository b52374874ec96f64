"""Checked batches waiting on disk, so that a whole file is checked before any of it is fed."""

import pickle
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tdstream.files.rows import Hashes, mixed
from tdstream_schemas.batch import TRUNCATED, Batch


class Spool:
    def __init__(self, scratch: Path) -> None:
        self.rows = 0
        self.truncated: NDArray[np.int64] = np.zeros(0, np.int64)  # rows that turned out to end a trajectory
        self._path = scratch / f"{uuid.uuid4().hex}.batches"
        self._path.touch()

    def append(self, batch: Batch) -> None:
        with self._path.open("ab") as file:
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)
        self.rows += len(batch)

    def batches(self, start: int = 0) -> Iterator[Batch]:
        """The rows from `start` on."""
        end = 0
        with self._path.open("rb") as file:
            while end < self.rows:
                batch: Batch = pickle.load(file)
                begin, end = end, end + len(batch)
                if end > max(start, begin):
                    low, high = np.searchsorted(self.truncated, [begin, end])
                    batch.flags[self.truncated[low:high] - begin] = TRUNCATED
                    yield batch.rows(slice(start - begin, None)) if start > begin else batch


class Digests:
    """A digest of the first n rows for every n, by which a log is known again when it has grown."""

    def __init__(self, scratch: Path) -> None:
        self.rows = 0
        self._sum = np.zeros(1, np.uint64)
        self._path = scratch / f"{uuid.uuid4().hex}.digests"
        self._path.write_bytes(self._sum.tobytes())

    def append(self, fingerprints: Hashes) -> None:
        if size := len(fingerprints):
            places = np.arange(self.rows, self.rows + size, dtype=np.uint64)
            sums = np.cumsum(mixed(size, fingerprints, places, None)) + self._sum
            with self._path.open("ab") as file:
                file.write(sums.data)
            self.rows, self._sum = self.rows + size, sums[-1:].copy()

    def of_first(self, rows: int) -> str | None:
        """None if there are fewer rows."""
        with self._path.open("rb") as file:
            file.seek(8 * rows)
            return file.read(8).hex() or None
