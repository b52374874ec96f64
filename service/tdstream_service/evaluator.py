"""The service's own intake and learners in this process, with no broker."""

import tempfile
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from tdstream.sender import BATCH_ROWS, Sender
from tdstream_schemas import limits
from tdstream_schemas.batch import Batch
from tdstream_schemas.messages import Query
from tdstream_schemas.settings import explain, new_settings
from tdstream_service.intake.deliveries import Delivery
from tdstream_service.queries import Json, table_reply, values_reply
from tdstream_service.storage.journal import Journal
from tdstream_service.stream import JOURNAL, Stream


class Evaluator(Sender):
    """Takes a stream's settings and a producer's calls, and answers as a client would.

    >>> with Evaluator(gamma=1) as evaluator:
    ...     evaluator.send("A", None, 1.0, "B")
    ...     evaluator.send("B", None, 2.0, terminated=True)
    ...     evaluator.value("A", "mc")
    3.0

    The same calls always give the same values. Its journal is a temporary file, removed on closing.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        if new_settings(settings).kind == "events":
            settings = {"idle_timeout": "never"} | settings
        folder = tempfile.TemporaryDirectory(prefix="tdstream-")
        Journal.new(Path(folder.name, JOURNAL))
        self._stream = Stream("local", Path(folder.name))
        self._close = weakref.finalize(self, _discard, self._stream, folder)
        self._stream.configure(settings)

    def configure(self, **settings: Any) -> None:
        """Change settings. New or changed learners learn from every step sent so far."""
        self._ship()
        self._stream.configure(settings)

    def send_columns(self, batch: Batch) -> None:
        self._ship()
        self._take(batch)

    def _ship(self) -> None:
        for batch in self._gathered():
            self._take(batch)

    def _take(self, batch: Batch) -> None:
        stream = self._stream
        rows = BATCH_ROWS if stream.settings.follow else limits.FRAME_STEPS
        for start in range(0, len(batch), rows):
            done: Future[list[Delivery]] = Future()
            part = batch if len(batch) <= rows else batch.rows(slice(start, start + rows))
            stream.intake.offer([Delivery("frames", None, part, done.set_result)])
            if error := done.result()[0].error:
                raise error
            # Looking for a change after each batch, not when time allows, keeps the values repeatable.
            stream.catch_up([], stream.head, None, thorough=True)

    def _question(self, states: Iterable[Any] | None, options: Json) -> Query:
        self._ship()
        try:
            return Query.model_validate(options | {"states": None if states is None else list(states)})
        except ValidationError as error:
            raise explain(error) from None

    def value(self, state: Any, learner: str | None = None) -> float | None:
        """V(`state`) by the primary learner, or by `learner`. None if there is no estimate."""
        value: float | None = self.values([state], [learner] if learner else None)["value"][0]
        return value

    def query(self, states: Iterable[Any] | None = None, **options: Any) -> Json:
        """As `Client.query`."""
        return values_reply(self._stream, self._question(states, options), None)

    def values(
        self, states: Iterable[Any] | None = None, learners: list[str] | None = None
    ) -> dict[str, list[Any]]:
        """As `Client.values`."""
        question = self._question(states, {"learners": learners}).model_copy(update={"limit": limits.STATES})
        columns: dict[str, list[Any]] = table_reply(self._stream, question, None)["columns"]
        return columns

    @property
    def counts(self) -> dict[str, int]:
        """`transitions`, `episodes`, `open_episodes` and `cuts`, among others."""
        self._ship()
        return self._stream.committed.counts

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _discard(stream: Stream, folder: tempfile.TemporaryDirectory[str]) -> None:
    stream.close(save=False)
    folder.cleanup()


def compile_kernels() -> None:
    """Run the default learners once, so that no user's first step waits for the compiler."""
    with Evaluator() as evaluator:
        path = np.random.default_rng(0).integers(
            0, 100, 2001
        )  # enough for sparse solves and a test for change
        evaluator.send_batch(path[:-1], path[1:] % 2, path[1:] % 3, path[1:], terminated=path[1:] < 20)
        evaluator.query([0], stderr=True, actions=True)
