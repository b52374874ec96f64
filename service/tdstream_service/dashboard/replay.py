"""A learner's first steps, learned again from the journal.

Sampling by the clock can't see inside a batch, or what came before a restart, a new learner or a newly
picked state. But values are a fold over the journal, so a fresh learner passes through the same ones.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

from tdstream_service.dashboard.readings import RECENT_STEPS, Probe, Reading, Truth
from tdstream_service.learners.base import Learner
from tdstream_service.learners.steps import ENDS, Counts, Steps, join
from tdstream_service.storage.journal import Journal

STEPS = 2**20
MARKED_ENDS = 40
_ONE_BY_ONE = 100
_GROWTH = 1.06
_SECONDS = 0.5  # of processor time, for each learner


def read_steps(journal: Journal, start: int, stop: int) -> Steps:
    parts = []
    while start < stop:
        parts.append(journal.read(start, stop))
        start += parts[-1].size
    return join(parts)


def episode_ends(steps: Steps, start: int) -> Counts:
    """The position just after each episode's last step."""
    return start + 1 + np.flatnonzero(steps.flags & ENDS)


def replay(
    learner: Learner,
    steps: Steps,
    start: int,
    places: dict[int, int],
    truth_at: Callable[[int], Truth | None],
) -> Iterator[Reading]:
    """Readings of a new `learner` as it goes through `steps`, which begin at `start`, until its time is up."""
    deadline, done, states = time.thread_time() + _SECONDS, 0, 0
    for stop in _stops(steps):
        part = steps.rows(done, stop)
        # A solve takes time for every id that it is told of, and the first steps use only the first ids.
        states = max(states, int(part.state.max()) + 1, int(part.next_state.max()) + 1)
        learner.learn(part._replace(states=states))
        if solve := learner.solver():
            solve()
        probe = Probe(places, steps.rows(max(stop - RECENT_STEPS, 0), stop), truth_at(start + stop))
        yield probe.read(start + stop, learner.gamma, learner.held, learner.values)
        done = stop
        if time.thread_time() > deadline:
            return


def _stops(steps: Steps) -> list[int]:
    """Every step at first and then ever fewer, with both sides of the first episode ends."""
    ends = episode_ends(steps, 0)[:MARKED_ENDS].tolist()
    stops, stop = {steps.size, *ends, *(end - 1 for end in ends)}, 1
    while stop < steps.size:
        stops.add(stop)
        stop = stop + 1 if stop < _ONE_BY_ONE else int(stop * _GROWTH)
    return sorted(stops - {0})
