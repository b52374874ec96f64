"""What is noted of one learner at one position, and which of many such notes are kept."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream_service.learners.steps import NONE, Floats, Ids, Steps

RECENT_STEPS = 2048  # the TD error is taken over at most this many
_PER_DOUBLING_OF_AGE = 32
_PER_DOUBLING_OF_POSITION = 6


class Truth(NamedTuple):
    """Exact values for some of the states met so far. They hold at one γ."""

    gamma: float
    states: Ids
    values: Floats


class Reading(NamedTuple):
    position: int
    places: dict[int, int]  # where each followed state is in `values`; shared by many readings
    values: NDArray[np.float32]
    held: int
    error: float  # RMS, against the exact values
    td_mean: float
    td_size: float  # RMS

    def value(self, state: int) -> float:
        place = self.places.get(state)
        return math.nan if place is None else self.values.item(place)


class Probe(NamedTuple):
    """The states to follow, the latest steps, and the exact values if there are any."""

    places: dict[int, int]
    recent: Steps
    truth: Truth | None

    def read(self, position: int, gamma: float, held: int, values: Callable[[Ids], Floats]) -> Reading:
        """`values` is called once, so that a live learner is paused once."""
        steps, truth = self.recent, self.truth if self.truth and self.truth.gamma == gamma else None
        states = np.fromiter(self.places, np.int32)
        asked = [states, steps.state, np.maximum(steps.next_state, 0), *([truth.states] if truth else [])]
        found = values(np.concatenate(asked))
        followed, here, there, rest = np.split(found, len(states) + steps.size * np.arange(3))
        with np.errstate(over="ignore", invalid="ignore"):
            deltas = steps.reward + gamma * np.where(steps.next_state == NONE, 0, there) - here
            error = math.sqrt(_mean((rest - truth.values) ** 2)) if truth else math.nan
            td_error = _mean(deltas), math.sqrt(_mean(deltas**2))
            return Reading(position, self.places, followed.astype(np.float32), held, error, *td_error)


def _mean(numbers: Floats) -> float:
    known = numbers[~np.isnan(numbers)]
    return float(known.sum()) / len(known) if len(known) else math.nan


class Series:
    """Readings, thinned as they age, but never out of a stretch of the logarithmic axis that they are drawn on.

    Their number grows with the logarithm of the number added: about 1,000 after ten years.
    """

    def __init__(self) -> None:
        self._numbered: list[tuple[int, Reading]] = []  # replaced, never changed, so any thread may read
        self._added = 0

    @property
    def readings(self) -> list[Reading]:
        return [reading for _, reading in self._numbered]

    def add(self, reading: Reading) -> None:
        self._added += 1
        kept = self._thinned() if self._added % _PER_DOUBLING_OF_AGE == 0 else self._numbered
        if kept and kept[-1][1].position == reading.position:
            kept = kept[:-1]
        self._numbered = [*kept, (self._added, reading)]

    def _thinned(self) -> list[tuple[int, Reading]]:
        kept, last_stretch = [], None
        for number, reading in self._numbered:
            stretch = int(_PER_DOUBLING_OF_POSITION * math.log2(reading.position))
            spacing = 1 << ((self._added - number) // (2 * _PER_DOUBLING_OF_AGE)).bit_length()
            if stretch != last_stretch or number % spacing == 0:
                kept.append((number, reading))
            last_stretch = stretch
        return kept
