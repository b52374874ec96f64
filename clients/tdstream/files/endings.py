"""Where a transition log's trajectories stop without saying so.

A step before a gap is truncated. So is the last step of an episode that is plainly over, or Monte Carlo
would wait for it for ever. An episode that may still be running stays open, for the log may grow.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream.files.rows import Hashes, Mask, Rows, hashes, mixed


class _Spans(NamedTuple):
    """Stretches of trajectories. `first` and `last` are positions among the log's good rows."""

    trajectory: Hashes
    agent: Hashes
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    begins_with_gap: Mask
    unfinished: Mask

    def at(self, places: NDArray[Any]) -> "_Spans":
        return _Spans._make(column[places] for column in self)


class Endings:
    def __init__(self) -> None:
        self._spans: list[_Spans] = []
        self._cuts = [np.zeros(0, np.int64)]
        self._rows = 0
        self._flagged = self._labelled = False

    def add(self, rows: Rows, trajectories: Hashes) -> None:
        batch, gap = rows.batch, rows.gap
        positions = self._rows + np.cumsum(~gap) - 1
        ends = np.flatnonzero(np.append((trajectories[1:] != trajectories[:-1]) | gap[1:] | gap[:-1], True))
        agents = hashes(batch.agent)
        runs = _Spans(
            trajectories[ends],
            mixed(len(ends), None if agents is None else agents[ends]),
            positions[ends],
            positions[ends],
            gap[ends],
            ~gap[ends] & (batch.flags[ends] == 0),
        )
        self._spans.append(self._merged(runs))
        self._rows = int(positions[-1]) + 1
        self._flagged |= bool(batch.flags.any())
        self._labelled |= batch.episode is not None

    def settle(self, close: bool) -> tuple[NDArray[np.int64], int, int]:
        """The rows to truncate, how many episodes that closes, and how many stay open."""
        if not any(spans.unfinished.any() for spans in self._spans):
            return np.sort(np.concatenate(self._cuts)), 0, 0
        spans = self._merged(_Spans._make(map(np.concatenate, zip(*self._spans, strict=True))))
        spans = spans.at(np.lexsort((spans.first, spans.agent)))
        followed = np.append(spans.agent[1:] == spans.agent[:-1], False)
        interleaved = (followed[:-1] & (spans.first[1:] < spans.last[:-1])).any()
        # A log that never flags an end has no way to show that an episode is still running.
        over = spans.unfinished & close & ((followed & ~interleaved) | (self._labelled and not self._flagged))
        truncated = np.sort(np.concatenate([*self._cuts, spans.last[over]]))
        return truncated, int(over.sum()), int((spans.unfinished & ~over).sum())

    def _merged(self, spans: _Spans) -> _Spans:
        """One span for each trajectory, noting the cuts between those that are joined."""
        spans = spans.at(np.argsort(spans.trajectory, kind="stable"))
        same = spans.trajectory[1:] == spans.trajectory[:-1]
        self._cuts.append(spans.last[:-1][same & spans.unfinished[:-1] & spans.begins_with_gap[1:]])
        heads, tails = np.append(True, ~same), np.append(~same, True)
        return spans.at(heads)._replace(last=spans.last[tails], unfinished=spans.unfinished[tails])
