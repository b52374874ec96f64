"""One stream: its journal, the intake that writes it and the crew that learns from it."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tdstream_schemas.batch import Batch, Keyed
from tdstream_schemas.errors import Unavailable
from tdstream_schemas.messages import ExactValues
from tdstream_schemas.settings import StreamSettings
from tdstream_service.intake.intake import Intake
from tdstream_service.intake.key_table import KeyTable
from tdstream_service.intake.ledger import Committed, Ledger
from tdstream_service.learners.steps import ENDS, NONE, Ids
from tdstream_service.notices import MarkovCheck, notices
from tdstream_service.queries import UNSEEN, KeyOrder, find_state, learner_named, window
from tdstream_service.storage.checkpoints import Checkpoints
from tdstream_service.storage.database import Damaged
from tdstream_service.storage.journal import Journal
from tdstream_service.workers.crew import Crew
from tdstream_service.workers.follower import Follower
from tdstream_service.workers.roster import Roster

JOURNAL = "journal.db"
VALUES = "values.db"
_QUICK_TEST = 0.01  # seconds
_QUIET = 0.1


class Stream:
    """The stream stored in `folder`, running until it is closed."""

    def __init__(self, name: str, folder: Path, hearing: Callable[[], bool] = lambda: True) -> None:
        self.name, self.folder = name, folder
        with contextlib.ExitStack() as files:
            self.journal = files.enter_context(contextlib.closing(Journal(folder / JOURNAL)))
            self._ledger = Ledger(name, self.journal)
            checkpoints = files.enter_context(contextlib.closing(Checkpoints(folder / VALUES, self.journal)))
            self.crew = Crew(
                self.journal,
                checkpoints,
                self.committed,
                lambda: self.states.keys,
                self.follow_change,
                self._damaged,
            )
            self._files = files.pop_all()
        self.markov_check = MarkovCheck(self.crew)
        self.key_order = KeyOrder()
        self.intake = Intake(name, self.journal, self._ledger, self.crew, hearing)
        self.crew.start()

    @property
    def committed(self) -> Committed:
        return self._ledger.committed

    @property
    def settings(self) -> StreamSettings:
        return self.crew.roster.settings

    @property
    def head(self) -> int:
        return self.committed.counts["transitions"]

    @property
    def states(self) -> KeyTable:
        return self._ledger.assembler.states

    @property
    def actions(self) -> KeyTable:
        return self._ledger.assembler.actions

    def configure(self, change: dict[str, Any]) -> None:
        self.intake.call(lambda: self._ledger.configure(change)).result()

    def set_exact(self, exact: ExactValues) -> None:
        self.intake.call(lambda: self._ledger.set_exact(exact)).result()

    @property
    def present_since(self) -> int:
        """The position from which the steps describe the present policy and task; 0 if they all do."""
        detector = self.crew.roster.detector
        return detector.start + detector.fold.start if detector.fold.start else 0

    def _must_move(self) -> bool:
        committed = self.committed
        return committed.settings.follow and self.present_since > committed.follows_from

    def follow_change(self) -> None:
        """Record a move, if the stream follows its policy and the detector has found a later start."""
        if self._must_move():
            with contextlib.suppress(Unavailable):  # it is tried again after the next solve
                self.intake.call(self._move).result()

    def _move(self) -> None:
        if self._must_move():  # unless another thread's call came first
            self._ledger.move(self.present_since)

    def _may_move(self, position: int) -> bool:
        detector = self.crew.roster.detector
        return self.settings.follow and (
            position - detector.start >= detector.fold.next_test or self._must_move()
        )

    def has_news(self, state: str) -> bool:
        return self.intake.has_news(lambda: find_state(self, state)[1] == UNSEEN)

    def is_current(self, follower: Follower[Any], state: str) -> bool:
        """Whether a query of `follower` about `state` has nothing to wait for."""
        caught_up = follower.answered >= self.head and follower.settled
        return caught_up and not self.has_news(state) and not self._may_move(self.head)

    def catch_up(
        self, followers: Sequence[Follower[Any]], position: int, patience: float | None, thorough: bool
    ) -> Roster:
        """Give `followers` time to reach `position`, and to make any move that the steps before it call for.

        While steps pour into a large stream, only a `thorough` query waits for the test for a change.
        """
        deadline = None if patience is None else time.monotonic() + patience
        detector = self.crew.roster.detector
        pouring = detector.solve_seconds > _QUICK_TEST and time.monotonic() - self.crew.last_commit < _QUIET
        follow = thorough or not pouring
        if follow and self._may_move(position):
            self.crew.wait([detector, *followers], position, patience)
            self.follow_change()
        left = None if deadline is None else max(deadline - time.monotonic(), 0)
        self.crew.wait(followers, position, left, settle=follow)
        return self.crew.roster

    def _damaged(self, error: Damaged) -> None:
        self.intake.trouble = error

    def summary(self) -> dict[str, Any]:
        """The settings and counts."""
        committed, roster = self.committed, self.crew.roster
        head = committed.counts["transitions"]
        return {
            "stream": self.name,
            **roster.settings.model_dump(),
            **committed.counts,
            "states": roster.tally.fold.visited,
            "behind": {name: head - f.answered for name, f in roster.learners.items() if f.answered < head},
            "lag": max(head - min(follower.cursor for follower in roster.followers), 0),
            "held": {name: f.fold.held for name, f in roster.learners.items() if f.fold.worker == "episodic"},
            "window": window(self, learner_named(roster, None)),
            "follows_from": committed.follows_from,
            "journal_start": self.journal.start,
            "error": self.intake.trouble and str(self.intake.trouble),
        }

    def status(self, wait: bool = True) -> dict[str, Any]:
        """The summary, with the notices and the latest problems."""
        roster = self.crew.roster
        if wait:
            quick = [follower for follower in roster.learners.values() if not follower.solves]
            self.crew.wait([roster.tally, roster.detector, *quick], self.head, 0.25)
        return self.summary() | {
            "journal_bytes": self.journal.size(),
            "notices": notices(self, roster, wait),
            "problems": self.committed.problems,
        }

    def transitions(self, start: int, stop: int) -> Batch:
        """Some of the journal from `start`, as it could be sent again: a slot serves as the episode."""
        steps = self.journal.read(start, stop)
        return Batch(
            state=_keyed(steps.state, self.states),
            reward=steps.reward,
            flags=steps.flags & np.uint8(ENDS),
            next_state=_keyed(steps.next_state, self.states),
            action=_keyed(steps.action, self.actions),
            episode=Keyed(steps.slot),
        )

    def close(self, save: bool = True) -> None:
        """Commit what is queued and, with `save`, checkpoint."""
        self.intake.close()
        self.crew.close(save)
        self.journal.sound = not isinstance(self.intake.trouble, Damaged)
        self._files.close()


def _keyed(ids: Ids, table: KeyTable) -> Keyed:
    used, codes = np.unique(np.append(ids, NONE), return_inverse=True)
    return Keyed(codes[:-1] - 1, [table.keys[each] for each in used[1:].tolist()])
