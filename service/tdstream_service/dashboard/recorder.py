"""The threads that keep every stream's history, in a small share of the time."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tdstream_schemas.errors import TdstreamError
from tdstream_service.catalog import Catalog
from tdstream_service.dashboard.history import History
from tdstream_service.queries import Json
from tdstream_service.stream import Stream

log = logging.getLogger(__name__)

_TICK = 0.2
_IDLE_TICK = 1.0
_SHARE = 0.008  # of a core, for each stream that someone is looking at, and for all the others together


class Recorder:
    """Runs from when it is made until it is closed."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._histories: dict[Stream, History] = {}
        self._lock = threading.Lock()
        self._replayer = ThreadPoolExecutor(1, "replay")
        self._replaying: Future[None] | None = None
        self._stopping = threading.Event()
        self._wanted = threading.Event()  # cuts an idle tick short
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    def history(self, stream: Stream) -> History:
        with self._lock:
            if stream not in self._histories:
                self._histories[stream] = History(stream)
            return self._histories[stream]

    def rate(self, stream: Stream) -> float:
        history = self._histories.get(stream)
        return history.rate if history else 0.0

    def view(self, stream: Stream, state: str | None) -> Json:
        """What is known now. If a replay would add to it, one starts, and the reply says `pending`."""
        history = self.history(stream)
        view = history.view(state)
        if view["pending"]:
            self._wanted.set()
        if history.wants_replay and (self._replaying is None or self._replaying.done()):
            self._replaying = self._replayer.submit(self._attempt, stream, history.replay)
        return view

    def close(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join()
        self._replayer.shutdown()

    def _run(self) -> None:
        streams: dict[str, Stream] = {}
        while not self._stopping.wait(_TICK):
            if streams is not self._catalog.streams or len(streams) != len(self._histories):
                streams = self._catalog.streams
                self._keep_only(set(streams.values()))
            histories, now = list(self._histories.values()), time.monotonic()
            changed = [history for history in histories if history.tick(now)]
            for history in changed:
                if history.due <= now:
                    began = time.thread_time()
                    self._attempt(history.stream, history.sample)
                    sharers = 1 if history.watched else len(changed)
                    history.due = now + (time.thread_time() - began) * sharers / _SHARE
            if not changed and not any(history.rate for history in histories):
                self._wanted.wait(_IDLE_TICK - _TICK)
            self._wanted.clear()

    def _keep_only(self, streams: set[Stream]) -> None:
        with self._lock:
            self._histories = {stream: kept for stream, kept in self._histories.items() if stream in streams}
        for stream in streams - self._histories.keys():
            self._attempt(stream, lambda: self.history(stream))  # noqa: B023

    def _attempt(self, stream: Stream, work: Callable[[], object]) -> None:
        """A stream may be deleted or found damaged at any moment, and the others' histories go on."""
        try:
            work()
        except TdstreamError:
            pass  # the stream's own status says what is wrong with its journal
        except Exception:
            if self._catalog.streams.get(stream.name) is stream:
                log.exception("could not note the history of %s", stream.name)
