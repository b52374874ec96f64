"""Flat arrays, in which a row's next state is the observation in its agent's next row."""

from dataclasses import replace

import numpy as np

from tdstream.files.rows import Numbering, Rows
from tdstream_schemas.batch import TERMINATED, TRUNCATED, Batch, Keyed


class Pairing:
    """Turns rows into transitions. A row whose next state isn't known becomes a gap."""

    def __init__(self) -> None:
        self._waiting: Rows | None = None  # each agent's latest row, unless it ended an episode
        self._dropped = 0

    @property
    def unpaired(self) -> int:
        """How many good rows so far have no known next state."""
        return self._dropped + (len(self._waiting.batch) if self._waiting else 0)

    def transitions(self, rows: Rows) -> Rows:
        rows = _joined(self._waiting, rows) if self._waiting else rows
        batch, ids = rows.batch, rows.trajectories()
        own = np.arange(len(batch))
        order = np.argsort(ids, kind="stable")
        same = ids[order[1:]] == ids[order[:-1]]
        following = own.copy()
        following[order[:-1][same]] = order[1:][same]

        stops = rows.gap | (batch.flags != 0)
        following[stops] = own[stops]
        waits = ~stops & (following == own)
        self._waiting = Rows.whole(batch.rows(waits)) if waits.any() else None
        unknown = ~rows.gap & ((batch.flags == TRUNCATED) | rows.stateless[following])
        self._dropped += int(unknown.sum())

        # In the order in which they became known, so that more rows only add to the end.
        ready = np.flatnonzero(~waits)
        ready = ready[np.argsort(following[ready], kind="stable")]
        paired = replace(
            batch,
            next_state=Keyed(batch.state.codes[following], batch.state.keys),
            flags=batch.flags & np.uint8(TERMINATED),
        )
        return Rows(
            paired.rows(ready), (rows.gap | unknown)[ready], rows.stateless[ready], rows.unplaced[ready]
        )


def _joined(*parts: Rows) -> Rows:
    batches = [part.batch for part in parts]
    columns = {}
    for name in {name for batch in batches for name in batch.keyed()}:
        found = [batch.keyed().get(name) for batch in batches]
        if all(column and column.keys is None for column in found):
            columns[name] = Keyed(np.concatenate([column.codes for column in found if column]))
        else:
            numbering = Numbering()
            codes = [
                numbering.codes(column, len(batch)) for column, batch in zip(found, batches, strict=True)
            ]
            columns[name] = numbering.column(np.concatenate(codes))
    return Rows(
        Batch(
            reward=np.concatenate([batch.reward for batch in batches]),
            flags=np.concatenate([batch.flags for batch in batches]),
            **columns,
        ),
        np.concatenate([part.gap for part in parts]),
        np.concatenate([part.stateless for part in parts]),
        np.concatenate([part.unplaced for part in parts]),
    )
