"""Producers: publish transitions or events to a stream, each counted exactly once."""

import asyncio
import atexit
import multiprocessing.util
import os
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, Self

import numpy as np

from tdstream.brokers import parse_brokers
from tdstream.outbox import Outbox, log
from tdstream.sender import BATCH_ROWS, FIELDS, Sender
from tdstream_schemas import limits
from tdstream_schemas.batch import Batch, Keyed
from tdstream_schemas.errors import BadInput, TdstreamError
from tdstream_schemas.frames import Content, encode_body
from tdstream_schemas.keys import state_key
from tdstream_schemas.topics import stream_name

_BUFFER_BYTES = 16 * 2**20  # with more than this awaiting receipts, the caller waits
_PROMPT_FRAMES = 2  # with fewer than this awaiting receipts, a step leaves at once

_open: set["Producer"] = set()


class Producer(Sender):
    """Sends steps to `stream`, in the order of the calls, without waiting on the network.

    It connects in the background, and keeps and resends whatever has no receipt. A call waits only
    in `flush` and `close`, or when 16 MB are waiting; after `timeout` seconds without a receipt it
    raises Undelivered. `gamma` and `bins` apply if the stream is new.
    """

    def __init__(
        self,
        stream: str,
        broker: str | Sequence[str] | None = None,
        *,
        agent: Any = None,
        gamma: float | None = None,
        bins: Sequence[Sequence[float]] | None = None,
        token: str | None = None,
        timeout: float = 60.0,
        frame_bytes: int = limits.FRAME_BYTES,
    ) -> None:
        if gamma is not None and (isinstance(gamma, str) or not 0 <= gamma <= 1):
            raise BadInput(f"gamma must be a number from 0 to 1, not {gamma!r}")
        if not 1024 <= frame_bytes < limits.MESSAGE_BYTES:
            raise BadInput(f"frame_bytes must be at least 1,024 and below {limits.MESSAGE_BYTES:,}")
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise BadInput(f"timeout must be a number of seconds, or math.inf, not {timeout!r}")
        self.stream = stream_name(stream)
        self.timeout = timeout
        self._brokers = parse_brokers(broker, token or os.environ.get("TDSTREAM_TOKEN"))
        self._agent = None if agent is None else [state_key(agent)]
        self._gamma = None if gamma is None else float(gamma)
        self._bins = None if bins is None else [list(map(float, edges)) for edges in bins]
        self._frame_bytes = frame_bytes - 32  # the header's share
        self._frame_rows = BATCH_ROWS
        self._outbox: Outbox | None = None
        self._begin_run()
        _open.add(self)
        self._connected()

    def send_columns(self, batch: Batch) -> None:
        self._ship(batch)

    def flush(self) -> None:
        """Wait until every step sent so far is on disk. Raises Refused or Undelivered if not."""
        self._queue()
        self._connected().wait(0, self.timeout)

    def close(self) -> None:
        """Flush and disconnect."""
        if self not in _open:
            return
        try:
            if self._outbox is not None:
                self.flush()
        finally:
            _open.discard(self)
            self._due = 0  # so that any later call reaches `_connected`, which raises
            if self._outbox is not None:
                self._outbox.link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
            return
        if not issubclass(kind, Exception) or issubclass(kind, TdstreamError):
            self.timeout = min(self.timeout, 2.0)  # after Ctrl-C or giving up once, don't wait long again
        self._close_or_report()

    def _close_or_report(self) -> None:
        try:
            self.close()
        except TdstreamError as error:
            log.error("tdstream: %s", error)

    def _begin_run(self) -> None:
        """Start empty, as at first and in a forked child, whose parent delivers what it had sent."""
        if self._outbox is not None:
            self._outbox.link.abandon()
        Sender.__init__(self)
        self._due, self._outbox, self._ordering = 0, None, threading.RLock()

    def _connected(self) -> Outbox:
        if self not in _open:
            self._fields.clear()
            raise BadInput("this producer is closed")
        if self._outbox is None:
            _close_all_at_exit(os.getpid())
            self._outbox = Outbox(self.stream, self._brokers, self._on_receipt)
        return self._outbox

    def _ship(self, batch: Batch | None = None) -> None:
        self._queue(batch)
        self._make_room()

    def _make_room(self) -> None:
        self._connected().wait(_BUFFER_BYTES, self.timeout)

    def _on_receipt(self) -> None:
        if self._outbox and len(self._outbox.frames) < _PROMPT_FRAMES:
            # `_due` drops first: a step gathered meanwhile is then either seen here or sent by its caller.
            self._due = 0
            if self._fields and self in _open:
                self._queue()

    def _queue(self, batch: Batch | None = None) -> None:
        with self._ordering:
            outbox = self._connected()
            self._due = BATCH_ROWS * FIELDS
            for gathered in self._gathered():
                self._add(outbox, gathered)
            if batch is not None:
                self._add(outbox, batch)
        self._on_receipt()

    def _add(self, outbox: Outbox, batch: Batch) -> None:
        """Add `batch` as frames, learning as it goes how many rows fit in one."""
        batch = self._labelled(batch)
        start = 0
        while start < len(batch):
            rows = self._frame_rows
            part = batch if start == 0 and len(batch) <= rows else batch.rows(slice(start, start + rows))
            body = encode_body(Content(part, self._gamma, self._bins))
            fits = len(body) <= self._frame_bytes or len(part) == 1
            if not fits or len(part) == rows:
                self._frame_rows = min(max(int(0.95 * len(part) * self._frame_bytes / len(body)), 1), 2**16)
            if fits:
                outbox.add(body, len(part))
                start += len(part)

    def _labelled(self, batch: Batch) -> Batch:
        """The batch with this producer's agent in the rows that name none."""
        if self._agent is None:
            return batch
        if batch.agent is None:
            return replace(batch, agent=Keyed(np.zeros(len(batch), np.uint8), self._agent))
        codes, keys = batch.agent
        if keys is None:
            return batch
        return replace(batch, agent=Keyed(codes.astype(np.int32) + 1, self._agent + keys))


@cache
def _close_all_at_exit(_process: int) -> None:
    def close_all() -> None:
        for producer in list(_open):
            producer._close_or_report()

    atexit.register(close_all)
    multiprocessing.util.Finalize(None, close_all, exitpriority=0)  # its children skip atexit


def _after_fork() -> None:
    for producer in _open:
        producer._begin_run()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class _NeverWaiting(Producer):
    """Notes that it should wait, for AsyncProducer to do so off the event loop."""

    must_wait = False

    def _make_room(self) -> None:
        outbox = self._connected()
        self.must_wait = outbox.bytes > _BUFFER_BYTES or outbox.refused


P = ParamSpec("P")


def _awaitable(
    call: Callable[Concatenate[Producer, P], None],
) -> Callable[Concatenate["AsyncProducer", P], Coroutine[Any, Any, None]]:
    @wraps(call)
    async def method(self: "AsyncProducer", /, *args: P.args, **kwargs: P.kwargs) -> None:
        producer = self._producer
        call(producer, *args, **kwargs)
        if producer.must_wait:
            producer.must_wait = False
            await asyncio.to_thread(Producer._make_room, producer)

    return method


class AsyncProducer:
    """Producer for asyncio: the same arguments and calls, awaited."""

    def __init__(self, stream: str, broker: str | Sequence[str] | None = None, **options: Any) -> None:
        self._producer = _NeverWaiting(stream, broker, **options)

    send = _awaitable(Producer.send)
    event = _awaitable(Producer.event)
    send_batch = _awaitable(Producer.send_batch)
    send_columns = _awaitable(Producer.send_columns)

    async def flush(self) -> None:
        await asyncio.to_thread(self._producer.flush)

    async def close(self) -> None:
        await asyncio.to_thread(self._producer.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await asyncio.to_thread(self._producer.__exit__, kind)
