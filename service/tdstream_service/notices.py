"""What a person should know before trusting a stream's values, in plain words."""

import threading
from typing import TYPE_CHECKING

import numpy as np

from tdstream_schemas.settings import MonteCarloSettings
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.disagreement import disagreement
from tdstream_service.workers.crew import Crew
from tdstream_service.workers.follower import LearnerFollower
from tdstream_service.workers.roster import Roster

if TYPE_CHECKING:
    from tdstream_service.stream import Stream

_STATES_COMPARED = 20


def notices(stream: "Stream", roster: Roster, wait: bool) -> list[dict[str, str]]:
    """Each has a `kind` for programs and a `text` for people."""
    found = []

    def add(kind: str, text: str) -> None:
        found.append({"kind": kind, "text": text})

    counts = stream.committed.counts
    steps, cuts = counts["transitions"], counts["cuts"]
    if trouble := stream.intake.trouble:
        add("storage", f"Nothing is being taken in: {trouble}.")
    for name, follower in roster.learners.items():
        learner = follower.fold
        if learner.diverged or follower.failure:
            add("stopped", f"{name} has stopped: {learner.diverged or follower.failure}")
        elif (
            learner.worker == "episodic" and learner.held and learner.held >= follower.cursor - follower.start
        ):
            add(
                "waiting",
                f"{name} is waiting for an episode to finish, and holds {learner.held:,} steps. "
                "On a task without end, only TD learns.",
            )
        if follower.start > (roster.settings.learners[name].since or 0) and not follower.applied:  # type: ignore[operator]
            add(
                "partial",
                f"{name} starts at transition {follower.start:,}, the oldest that the journal had kept.",
            )
    if cuts >= 10 and 2 * cuts > steps:
        add(
            "cuts",
            f"{cuts / steps:.0%} of steps don't start where the one before ended. If several agents share a "
            "label, give each its own agent or episode; until then only td0 and batch_td can be trusted.",
        )
    tally = roster.tally
    if tally.cursor - tally.start >= 200 and tally.fold.visited > 0.9 * (tally.cursor - tally.start):
        add(
            "new_states",
            "Nearly every state is new, so nothing is averaged. If states are continuous, bin them.",
        )
    if not roster.settings.follow and (start := stream.present_since):
        add(
            "changed",
            f"Recent returns differ from those before transition {start:,}: the policy or the task has changed, "
            f"so the values mix old and new. To follow it: tdstream stream set {stream.name} --follow",
        )
    if pair := stream.markov_check.disagreeing(roster, steps, wait):
        add(
            "not_markov",
            f"{pair[0]} and {pair[1]} disagree by more than their errors explain, so the states are probably "
            f"not Markov. Trust {pair[0]}, or put more of the history into the state.",
        )
    return found


class MarkovCheck:
    """Compares Monte Carlo with batch TD, when asked, each time the stream has grown by a quarter."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._checked: tuple[object, int] = (None, 0)
        self._disagreed: object = None

    def disagreeing(self, roster: Roster, position: int, wait: bool) -> tuple[str, str] | None:
        pair = _comparable(roster)
        if pair is None:
            return None
        folds = tuple((follower.signature, follower.start) for follower in pair)
        with self._lock:
            due = folds != self._checked[0] or position > 1.25 * self._checked[1]
            thread = None
            if due and not (self._thread and self._thread.is_alive()):
                self._checked = folds, position
                arguments = (roster, *pair, position, folds)
                thread = self._thread = threading.Thread(target=self._check, args=arguments, daemon=True)
                thread.start()
        if thread and wait:
            thread.join(0.25)
        return (pair[0].name, pair[1].name) if self._disagreed == folds else None

    def _check(
        self, roster: Roster, mc: LearnerFollower, batch: LearnerFollower, position: int, folds: object
    ) -> None:
        self._crew.wait([roster.tally, mc, batch], position, None, settle=True, hurry=position < 10**6)
        visits = roster.tally.fold.visits
        most = min(_STATES_COMPARED, len(visits))
        states = np.argpartition(visits, -most)[-most:].astype(np.int32)
        with mc.paused() as returns, batch.paused() as chain:
            assert isinstance(chain, BatchTD)
            disagree = disagreement(returns, chain, states)
        self._disagreed = folds if disagree() else None


def _comparable(roster: Roster) -> tuple[LearnerFollower, LearnerFollower] | None:
    """A first-visit mc and a batch_td that have the same γ and the same steps."""
    for name, mc in roster.learners.items():
        settings = roster.settings.learners[name]
        if isinstance(settings, MonteCarloSettings) and settings.visit == "first":
            for batch in roster.learners.values():
                if isinstance(batch.fold, BatchTD) and (batch.fold.gamma, batch.start) == (
                    mc.fold.gamma,
                    mc.start,
                ):
                    return mc, batch
    return None
