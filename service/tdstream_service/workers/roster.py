"""Which followers a stream's settings call for, and which of those it already has."""

import json
import logging
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tdstream_schemas.errors import Unavailable
from tdstream_schemas.settings import StreamSettings
from tdstream_service.intake.ledger import Committed
from tdstream_service.learners.change import ChangeDetector
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.tally import Tally
from tdstream_service.storage.checkpoints import Checkpoints
from tdstream_service.storage.database import TooNew
from tdstream_service.workers.follower import Follower, LearnerFollower

log = logging.getLogger(__name__)

AnyFollower = TypeVar("AnyFollower", bound=Follower[Any])

# Part of every signature. Raise it when a learner's arrays or arithmetic change, and all are learned again.
_LEARNING_VERSION = 1


class Roster(NamedTuple):
    """Settings and the followers made for them, replaced as one, so that no value meets another γ."""

    settings: StreamSettings
    learners: dict[str, LearnerFollower]
    tally: Follower[Tally]
    detector: Follower[ChangeDetector]

    @property
    def followers(self) -> list[Follower[Any]]:
        return [self.tally, *self.learners.values(), self.detector]


def muster(
    committed: Committed, before: Roster | None, checkpoints: Checkpoints, journal_start: int
) -> Roster:
    """The roster for `committed`: followers from `before` where they fit, else from a checkpoint, else new."""
    stream = committed.settings

    def resumed(new: AnyFollower, present: AnyFollower | None, moves: list[tuple[int, int]]) -> AnyFollower:
        if (
            present is not None
            and present.signature == new.signature
            and _on_the_way(present.applied, present.cursor, moves)
        ):
            return present
        try:
            saved = checkpoints.load(new.name, new.signature)
        except TooNew:
            raise
        except Unavailable as error:
            log.warning("%s; learning %s again from the journal", error, new.name)
            return new
        if saved and saved.cursor >= journal_start and _on_the_way(saved.moves, saved.cursor, moves):
            new.restore(saved)
        return new

    learners = {}
    for name, settings in stream.learners.items():
        gamma = stream.gamma if settings.gamma is None else settings.gamma
        start = max(settings.since if isinstance(settings.since, int) else 0, journal_start)
        moves = [move[:2] for move in committed.moves] if stream.governs(settings) else []
        signature = _signature(settings.model_dump() | {"gamma": gamma})
        new = LearnerFollower(name, partial(make_learner, settings, gamma), signature, start)
        learners[name] = resumed(new, before.learners.get(name) if before else None, moves)
        learners[name].moves = moves
    # These two have names that no learner can have.
    tally = Follower("(visits)", Tally, _signature(None), journal_start)
    detector = Follower(
        "(changes)", partial(ChangeDetector, stream.gamma), _signature(stream.gamma), journal_start
    )
    return Roster(
        stream,
        learners,
        resumed(tally, before.tally if before else None, []),
        resumed(detector, before.detector if before else None, []),
    )


def _signature(settings: Any) -> str:
    return json.dumps([_LEARNING_VERSION, settings], sort_keys=True)


def _on_the_way(made: list[tuple[int, int]], cursor: int, moves: list[tuple[int, int]]) -> bool:
    """Whether a follower that has `made` these moves and come to `cursor` can go on to make `moves`."""
    return moves[: len(made)] == made and (len(moves) == len(made) or cursor <= moves[len(made)][0])
