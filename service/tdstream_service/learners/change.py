"""Finding how much of the journal no longer describes the present policy and task."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tdstream_service.learners.base import Arrays, Fold
from tdstream_service.learners.contrast import Contrast
from tdstream_service.learners.history import Block, History, jittered
from tdstream_service.learners.steps import Steps

THRESHOLD = 4.8  # standard errors; high, as a run is tested hundreds of times and a false move drops data
FEWEST = 5  # periods on each side of a split
ENDLESS = 200  # the steps of each trajectory that a period must hold where no episode ends


class ChangeDetector(Fold):
    """`start` is the number of steps, from the first given, that describe an earlier policy or task.

    A move drops at least a quarter of the window, so all moves together relearn at most three
    times the journal.
    """

    worker = "batch"

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma
        self._history = History()
        self.start = self._tested = 0

    def learn(self, steps: Steps) -> None:
        self._history.add(steps, self.start)

    @property
    def next_test(self) -> int:
        """The number of steps before which `start` can't change."""
        return self._tested + min(max(200, (self._tested - self.start) // 24), 2**21)

    def solver(self) -> Callable[[], None] | None:
        head = self._history.head
        if head < self.next_test:
            return None
        return partial(self._test, self._history.blocks.copy(), head)

    def _test(self, blocks: list[Block], head: int) -> None:
        start = self.start
        while found := _change([block for block in blocks if block.start >= start], self.gamma):
            start = found
        if start > self.start:
            self.start = max(start, self.start + (head - self.start) // 4)
        self._tested = max(self._tested, head)

    def dump(self) -> Arrays:
        return {"positions": np.array([self.start, self._tested]), **self._history.dump()}

    def restore(self, arrays: Arrays) -> None:
        self.start, self._tested = arrays["positions"].tolist()
        self._history.restore(arrays)


def _change(blocks: Sequence[Block], gamma: float) -> int | None:
    """The position just after the clearest change in `blocks`, if there is one."""
    periods = _periods(blocks)
    last = len(periods) - FEWEST
    if last < FEWEST:
        return None
    contrast = Contrast([[block.edges for block in period] for period in periods], gamma)
    stride = 1 + len(periods) // 16
    splits = np.arange(last, FEWEST - 1, -stride, dtype=np.int32)[::-1].copy()
    best = splits[contrast.evidence(splits).argmax()]
    splits = np.arange(max(FEWEST, best - stride + 1), min(last + 1, best + stride), dtype=np.int32)
    evidence = contrast.evidence(splits)
    # The period after the split may hold steps from before the change.
    return periods[splits[evidence.argmax()] + 1][0].start if evidence.max() > THRESHOLD else None


def _periods(blocks: Sequence[Block]) -> list[list[Block]]:
    """Runs of blocks that each outlast an episode, so that one says little about the next."""
    if not blocks:
        return []
    steps = blocks[-1].stop - blocks[0].start
    side_by_side = max(1, sum(block.waited for block in blocks) / steps)
    length = 2 * sum(block.aged for block in blocks) / steps  # of the episode that a typical step is in
    lifetime = side_by_side * (length if any(block.ended for block in blocks) else ENDLESS)
    periods: list[list[Block]] = []
    run: list[Block] = []
    for block in reversed(blocks):
        run.append(block)
        if run[0].stop - block.start >= jittered(lifetime, run[0].start):
            periods.append(run[::-1])
            run = []
    return periods[::-1]
