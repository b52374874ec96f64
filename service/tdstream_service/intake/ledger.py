"""One stream's books: it takes in deliveries and changes of settings, and commits them to the journal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tdstream_schemas.errors import BadInput, Conflict, TdstreamError
from tdstream_schemas.frames import Bookmark, Content
from tdstream_schemas.json_rows import Rows, batch_of, joined
from tdstream_schemas.messages import ExactValues
from tdstream_schemas.settings import StreamSettings, new_settings
from tdstream_service.intake.assembler import Assembler
from tdstream_service.intake.deliveries import Delivery, Numbered, read
from tdstream_service.intake.receipts import REUSED_REASON, ProducerRecord, Verdict
from tdstream_service.learners.steps import Steps, join
from tdstream_service.storage.journal import Journal

log = logging.getLogger(__name__)

_PROBLEMS = 50
_NO_TIMEOUT = (
    "events need the stream to have an idle_timeout. Sessions rarely say that they have ended, and if only "
    "successes end, every value is 1. Give the seconds after which a session is over, or never: "
    "tdstream stream set {name} --idle-timeout 1800"
)


class Move(NamedTuple):
    """From position `at` on, the learners that follow the policy describe the steps from `start`."""

    at: int
    start: int
    time: str


class Committed(NamedTuple):
    """What other threads may read, as of the latest commit."""

    settings: StreamSettings
    moves: list[Move]
    counts: dict[str, int]
    problems: list[dict[str, str]]

    @property
    def follows_from(self) -> int:
        """Where the latest move starts; 0 if there has been none."""
        return self.moves[-1].start if self.moves else 0


def _timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Ledger:
    """Used by one thread. Its changes go inside `with ledger.commit()`; if that fails, `load` undoes them."""

    def __init__(self, name: str, journal: Journal) -> None:
        self._name, self._journal = name, journal
        self.load()

    def load(self) -> None:
        get = self._journal.get
        self.assembler = Assembler(self._journal)
        self._chosen: dict[str, Any] = get("chosen", {})
        self._settings = StreamSettings.model_validate(get("settings", {}))
        self._moves = [Move(*move) for move in get("moves", [])]
        self._problems: list[dict[str, str]] = get("problems", [])
        self._duplicates, self._rejected, clock = get("tallies", (0, 0, 0.0))
        self.clock: float = clock  # the seconds for which an event could have reached the stream
        self._steps: list[Steps] = []
        self._producers: dict[str, ProducerRecord] = {}
        self._bookmarks: dict[str, str] = {}
        self._meta: dict[str, Any] = {}
        self._publish()

    def _publish(self) -> None:
        total = self.assembler.episodes.total
        counts = {
            "transitions": self._journal.head,
            "episodes": int(total["episodes"]),
            "open_episodes": int(total["open"]),
            "cuts": int(total["cuts"]),
            "duplicates": self._duplicates,
            "rejected": self._rejected,
        }
        self.committed = Committed(self._settings, self._moves, counts, self._problems)

    @contextmanager
    def commit(self) -> Iterator[None]:
        yield
        journal = self._journal
        with journal.commit():
            if self._steps:
                journal.append(join(self._steps))
            self.assembler.save()
            for producer, record in self._producers.items():
                journal.put_producer(producer, record.stored())
            for name, value in self._bookmarks.items():
                journal.put_bookmark(name, value)
            for name, value in self._meta.items():
                journal.put(name, value)
            journal.put("tallies", (self._duplicates, self._rejected, self.clock))
        if "problems" in self._meta:
            log.warning("stream %s: %s", self._name, self._problems[-1]["reason"])
        self._steps, self._producers, self._bookmarks, self._meta = [], {}, {}, {}
        self._publish()

    @property
    def _is_new(self) -> bool:
        return not (self._journal.head or self._steps or self.assembler.episodes.any_in_use)

    def configure(self, change: dict[str, Any]) -> None:
        """Change the settings, or raise and change nothing."""
        settings = self._settings.changed(change)
        if self._is_new:  # its defaults may still become those for events
            chosen = self._chosen | change
            if "primary" in chosen:
                chosen["primary"] = settings.primary
            afresh, self._chosen = new_settings(chosen), chosen
            if afresh.kind != self._settings.kind:
                settings = afresh
        else:
            for name, wanted, present in (
                ("goal", set(settings.goal), set(self._settings.goal)),
                ("rewards", settings.rewards, self._settings.rewards),
                ("bins", settings.bins, self._settings.bins),
            ):
                if wanted != present:
                    raise Conflict(f"{name}: can't change once a stream has data; use a new stream")
        now = {"since": self._journal.head}
        learners = {
            name: learner.model_copy(update=now) if learner.since == "now" else learner
            for name, learner in settings.learners.items()
        }
        self._settings = settings.model_copy(update={"learners": learners})
        self._meta |= {"settings": self._settings.model_dump(), "chosen": self._chosen}

    def set_exact(self, exact: ExactValues) -> None:
        self._meta["exact"] = exact.model_dump()

    def move(self, start: int) -> None:
        self._moves = self._meta["moves"] = [*self._moves, Move(self._journal.head, start, _timestamp())]

    def time_out_sessions(self, unread: float) -> bool:
        """End the sessions that had been idle too long `unread` seconds ago, and say whether there were any."""
        timeout, now = self._settings.idle_timeout, self.clock
        if not isinstance(timeout, float):
            return False
        steps = self.assembler.episodes.time_out(now - unread - timeout, now, len(self.assembler.states.keys))
        if steps is not None and steps.size:
            self._steps.append(steps)
        return steps is not None

    def take(self, deliveries: list[Delivery]) -> None:
        """Take in deliveries, in order. Each gets its outcome, which holds once it is committed."""
        run: list[tuple[Delivery, Rows]] = []  # bare JSON messages, which become columns together
        for delivery in deliveries:
            delivery.accepted, delivery.error = 0, None
            message: Numbered | Content | Rows | BadInput
            try:
                message = read(delivery)
            except BadInput as error:
                message = error
            if run and (not isinstance(message, Rows) or delivery.channel != run[0][0].channel):
                self._take_bare(run)
                run = []
            if isinstance(message, Rows):
                run.append((delivery, message))
            elif isinstance(message, BadInput):
                self._reject(delivery, message)
            elif isinstance(message, Numbered):
                self._take_numbered(delivery, message)
            else:
                try:
                    self._take(message, "")
                    delivery.accepted = len(message.batch)
                except (BadInput, Conflict) as error:
                    self._reject(delivery, error)
        if run:
            self._take_bare(run)

    def _take_bare(self, run: list[tuple[Delivery, Rows]]) -> None:
        try:
            rows = joined([rows for _, rows in run])
            self._take(Content(batch_of(rows, run[0][0].channel == "events")), "")
        except BadInput as error:
            if len(run) == 1:
                self._reject(run[0][0], error)
            else:  # find the bad ones, and keep the rest
                self._take_bare(run[: len(run) // 2])
                self._take_bare(run[len(run) // 2 :])
            return
        for delivery, rows in run:
            delivery.accepted = rows.size

    def _take_numbered(self, delivery: Delivery, envelope: Numbered) -> None:
        producer, seq, first, checksum, read_content = envelope
        record = self._producers.get(producer) or ProducerRecord(*self._journal.producer(producer) or ())
        self._producers[producer] = record
        delivery.producer, verdict, notice = producer, record.judge(seq, first, checksum), None
        if verdict is Verdict.DUPLICATE:
            self._duplicates += 1
        elif verdict is Verdict.REUSED:
            self._reject(delivery, Conflict(f"seq {seq}: {REUSED_REASON}"))
        elif verdict is Verdict.EARLY:
            delivery.error = Conflict(
                f"seq {seq}: not taken, because {max(record.expected, first)} must come first"
            )
        else:
            if seq > record.expected:
                notice = (
                    f"stream {self._name} doesn't hold envelopes {record.expected} to {seq - 1} of this producer: "
                    "it was deleted or restored, or the producer was idle for over a week"
                )
                self._note(producer, notice)
            try:
                content = read_content()
                notice = self._take(content, producer) or notice
                delivery.accepted = len(content.batch)
            except (BadInput, Conflict) as error:
                self._reject(delivery, error)
            record.use(seq, first, checksum, None if delivery.error is None else str(delivery.error))
        delivery.receipt = record.receipt(reused=seq if verdict is Verdict.REUSED else None)
        if notice:
            delivery.receipt["notice"] = notice

    def _take(self, content: Content, sender: str) -> str | None:
        """Take in one batch, or raise and take none of it. Returns anything its sender should be told."""
        batch, gamma, bins, bookmark = content
        if self._is_new:
            offered = {"gamma": gamma, "bins": bins}
            if change := {k: v for k, v in offered.items() if v is not None and self._chosen.get(k) is None}:
                self.configure(change)
        settings = self._settings
        if bins is not None and bins != settings.bins:
            raise BadInput(
                "bins: the stream has other bins, so these states mean something else; use a new stream"
            )
        if bookmark is not None:
            self._check(bookmark)
        elif batch.next_state is None and settings.idle_timeout is None:
            raise BadInput(_NO_TIMEOUT.format(name=self._name))
        if len(batch) and (steps := self.assembler.assemble(batch, sender, settings, self.clock)).size:
            self._steps.append(steps)
        if bookmark is not None:
            self._bookmarks[bookmark.name] = bookmark.value
        if gamma is None or gamma == settings.gamma:
            return None
        notice = (
            f"stream {self._name} has gamma {settings.gamma:g}, not {gamma:g}; the steps count all the same. "
            f"To change it: tdstream stream set {self._name} --gamma {gamma:g}"
        )
        if all(problem["reason"] != notice for problem in self._problems):
            self._note(sender, notice)
        return notice

    def _check(self, bookmark: Bookmark) -> None:
        if (self._journal.bookmarks() | self._bookmarks).get(bookmark.name) != bookmark.expected:
            raise Conflict(f"bookmark: {bookmark.name!r} has moved; is the same file being fed elsewhere?")

    def _reject(self, delivery: Delivery, error: TdstreamError) -> None:
        delivery.error = error
        self._rejected += 1
        self._note(delivery.producer or delivery.sender, f"refused: {error}")

    def _note(self, sender: str | None, reason: str) -> None:
        problem = {"time": _timestamp(), "sender": (sender or "")[:64], "reason": reason}
        self._problems = self._meta["problems"] = [*self._problems[1 - _PROBLEMS :], problem]
