"""One stream's history: how each learner's values and errors came to be what they are."""

import contextlib
import threading
import time
from collections import deque
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdstream_schemas.errors import TdstreamError
from tdstream_service.dashboard import replay
from tdstream_service.dashboard.known_values import KnownValues
from tdstream_service.dashboard.readings import RECENT_STEPS, Probe, Reading, Series, Truth
from tdstream_service.learners.registry import make_learner
from tdstream_service.queries import Json, estimates, find_state
from tdstream_service.stream import Stream
from tdstream_service.workers.follower import LearnerFollower

FIRST_STATES = 128  # the states met first are always followed
PICKED_STATES = 16
_RATE_SECONDS = 3.0
_TRUTHS = 4
_WATCHED_SECONDS = 30.0


class _Opening(NamedTuple):
    """A replay, and what it was made for."""

    readings: list[Reading]
    places: dict[int, int]
    known: KnownValues | None
    good_until: float  # the head past which a new replay would show much more


class History:
    """Kept by follower, and a change of settings makes a new follower, so old values never appear under it.

    One thread calls `tick` and `sample`, another `replay`, and any the rest.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.due = 0.0  # when it may be sampled again
        self._series: WeakKeyDictionary[LearnerFollower, Series] = WeakKeyDictionary()
        self._openings: WeakKeyDictionary[LearnerFollower, _Opening] = WeakKeyDictionary()
        self._places = {state: state for state in range(FIRST_STATES)}
        self._lock = threading.Lock()
        self._known: list[KnownValues] = []
        self._sampled: object = None
        self._at_rest: tuple[object, object] = None, None  # nothing can change while these stay
        self._heads = deque([(time.monotonic(), stream.head)])
        self._first_ends: list[int] = []
        self._last_ends: list[int] = []
        self._ends_seen = stream.head
        self._viewed = -_WATCHED_SECONDS
        self.rate = 0.0
        self.load_exact()

    @property
    def known(self) -> KnownValues | None:
        return self._known[-1] if self._known else None

    def known_at(self, gamma: float) -> KnownValues | None:
        known = self.known
        return known if known and known.gamma == gamma else None

    def load_exact(self) -> None:
        supplied, known = self.stream.journal.get("exact"), self.known
        if supplied and not (
            known and (known.gamma, known.values) == (supplied["gamma"], supplied["values"])
        ):
            # Other values at the same γ mean that the task has changed.
            earlier = self._known[1 - _TRUTHS :] if known and known.gamma == supplied["gamma"] else []
            self._known = [*earlier, KnownValues(supplied, self.stream.head if earlier else 0)]
            self._sampled = None

    def _truth_at(self, position: int) -> Truth | None:
        known = next((each for each in reversed(self._known) if each.since < position), None)
        return known.truth(self.stream.states.ids) if known else None

    def tick(self, now: float) -> bool:
        """Keep the rate up to date, and say whether there is anything new to sample."""
        committed, roster = self.stream.committed, self.stream.crew.roster
        if committed is self._at_rest[0] and roster is self._at_rest[1] and self._sampled is not None:
            self._heads[-1] = now, self._heads[-1][1]
            return False
        head, self._at_rest = committed.counts["transitions"], (None, None)
        self._note_rate(now, head)
        done = all(f.failure or (f.answered >= head and f.settled) for f in roster.learners.values())
        changed = self.changed
        if done and not changed and not self.rate:
            self._at_rest, self._heads = (committed, roster), deque([(now, head)])
        return changed

    def _note_rate(self, now: float, head: int) -> None:
        heads = self._heads
        while len(heads) > 1 and heads[1][0] <= now - _RATE_SECONDS:
            heads.popleft()
        self.rate = (head - heads[0][1]) / max(now - heads[0][0], 1.0)
        heads.append((now, head))

    def _progress(self) -> object:
        return [(id(f), f.answered, f.settled, f.failure) for f in self.stream.crew.roster.learners.values()]

    @property
    def changed(self) -> bool:
        return self._progress() != self._sampled

    @property
    def watched(self) -> bool:
        return time.monotonic() < self._viewed + _WATCHED_SECONDS

    def sample(self) -> None:
        """Note what each learner answers now, however far it has come."""
        progress, places, known = self._progress(), self._places, self.known
        try:
            self._read_learners()
        finally:
            self._sampled = progress if places is self._places and known is self.known else None

    def _read_learners(self) -> None:
        stream, head = self.stream, self.stream.head
        start = max(head - RECENT_STEPS, stream.journal.start)
        if start >= head:
            return
        recent = replay.read_steps(stream.journal, start, head)
        ends = [end for end in replay.episode_ends(recent, start).tolist() if end > self._ends_seen]
        unbroken = self._last_ends if start <= self._ends_seen else []
        self._last_ends, self._ends_seen = [*unbroken, *ends][-replay.MARKED_ENDS :], head
        for follower in stream.crew.roster.learners.values():
            if position := follower.answered:
                probe = Probe(self._places, recent, self._truth_at(position))
                reading = probe.read(
                    position,
                    follower.fold.gamma,
                    follower.fold.held,
                    lambda states: estimates(follower, states).values,  # noqa: B023
                )
                self._series.setdefault(follower, Series()).add(reading)

    def _follow(self, state: int) -> None:
        with self._lock:
            if state not in self._places:
                picked = list(self._places)[FIRST_STATES:][1 - PICKED_STATES :]
                self._places = {each: at for at, each in enumerate([*range(FIRST_STATES), *picked, state])}
                self._sampled = None

    @property
    def wants_replay(self) -> bool:
        return any(map(self._needs_replay, self.stream.crew.roster.learners.values()))

    def _needs_replay(self, follower: LearnerFollower) -> bool:
        opening = self._openings.get(follower)
        return (
            opening is None
            or opening.places is not self._places
            or opening.known is not self.known
            or opening.good_until < self.stream.head
        )

    def replay(self) -> None:
        """Replay the first steps of each learner that needs it, as far as its first move."""
        stream, roster, head = self.stream, self.stream.crew.roster, self.stream.head
        places, known = self._places, self.known
        read = cache(lambda start, stop: replay.read_steps(stream.journal, start, stop))
        for name, follower in roster.learners.items():
            if not self._needs_replay(follower):
                continue
            settings, readings = roster.settings.learners[name], []
            start = settings.since if isinstance(settings.since, int) else 0
            stop = min(head, start + replay.STEPS, *(at for at, _ in follower.moves))
            if stream.journal.start <= start < stop:
                with contextlib.suppress(TdstreamError):  # trimmed meanwhile, or damaged: the samples must do
                    steps, learner = read(start, stop), make_learner(settings, follower.fold.gamma)
                    readings = list(replay.replay(learner, steps, start, places, self._truth_at))
                    if not start:
                        self._first_ends = replay.episode_ends(steps, 0)[: replay.MARKED_ENDS].tolist()
            reached = readings[-1].position if readings else start
            good_until = max(head + (head - start) // 2, start) if reached >= head else np.inf
            self._openings[follower] = _Opening(readings, places, known, good_until)

    def view(self, text: str | None) -> Json:
        """The history of one state, which is followed from now on; by default, of an early and common one."""
        stream, roster = self.stream, self.stream.crew.roster
        known = self._known if self.known_at(roster.settings.gamma) else []
        if not self.watched:
            self.due = 0.0
        self._viewed = time.monotonic()
        if text is None and stream.states.keys:
            visits = roster.tally.fold.of(np.arange(FIRST_STATES, dtype=np.int32))
            text = stream.states.keys[int(np.argmax(2 * visits >= visits.max()))]
        key, state = (None, -1) if text is None else find_state(stream, text)
        if seen := key in stream.states.ids:
            self._follow(state)
        pending = self.changed or self.wants_replay  # asked first, so that what follows is no older
        return {
            "state": key,
            "seen": seen,
            "transitions": stream.head,
            "exact": [{"value": each.values.get(key or ""), "since": each.since} for each in known],
            "first_ends": self._first_ends,
            "last_ends": self._last_ends,
            "pending": pending,
            "learners": [self._columns(follower, state) for follower in roster.learners.values()],
        }

    def _columns(self, follower: LearnerFollower, state: int) -> dict[str, Any]:
        series, opening = self._series.get(follower), self._openings.get(follower)
        replayed, sampled = opening.readings if opening else [], series.readings if series else []
        reached = replayed[-1].position if replayed else 0
        # A sample from before the state was picked would be a hole in its replayed line.
        sampled = [each for each in sampled if each.position > reached or state in each.places]
        by_position = {each.position: each for each in (*sampled, *replayed)}
        readings = [by_position[position] for position in sorted(by_position)]
        columns = ("position", "held", "error", "td_mean", "td_size")
        return {
            "name": follower.name,
            "value": [reading.value(state) for reading in readings],
            **{column: [getattr(reading, column) for reading in readings] for column in columns},
        }
