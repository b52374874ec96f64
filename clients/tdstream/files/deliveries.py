"""What of each log a stream still lacks, going by the bookmarks that were committed with earlier rows."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tdstream.files.logs import EventLog, Logs, TransitionLog
from tdstream.files.options import Progress
from tdstream.files.rows import hashes
from tdstream.files.spool import Spool
from tdstream_schemas.batch import Batch, Keyed
from tdstream_schemas.errors import Conflict
from tdstream_schemas.frames import Bookmark
from tdstream_schemas.limits import FRAME_STEPS, MESSAGE_BYTES

_TRANSITIONS, _EVENTS = "log-", "events-"
_SAME_LOG = 64  # rows in common at the start, which are taken to be no coincidence
_FILES = 150  # whose digests fit in a bookmark
Mark = dict[str, Any]


@dataclass
class Delivery:
    """The rows of one log from `start` on."""

    name: str
    spool: Spool
    start: int
    bookmark: str
    mark: Callable[[int], Mark]  # what the bookmark says once that many rows are in
    expected: str | None

    @property
    def rows(self) -> int:
        return self.spool.rows - self.start

    def batches(self, progress: Progress) -> Iterator[tuple[Batch, Bookmark]]:
        fed, expected = self.start, self.expected
        for whole in self.spool.batches(self.start):
            for batch in sized(set_apart(whole, self.bookmark)):
                fed += len(batch)
                value = json.dumps(self.mark(fed))
                yield batch, Bookmark(self.bookmark, expected, value)
                expected = value
                progress(f"Feeding {self.name}", (fed - self.start) / self.rows)


def plan(logs: Logs, bookmarks: dict[str, str], new: bool) -> list[Delivery]:
    """A delivery for each log, or Conflict. `new` is the user's word that the episodes are new."""
    if logs.events:
        return [_of_events(logs.events, bookmarks, new)]
    deliveries, bookmarks = [], dict(bookmarks)
    for log in logs.transitions:
        deliveries.append(delivery := _of_transitions(log, bookmarks, new))
        if delivery.rows:
            bookmarks[delivery.bookmark] = json.dumps(delivery.mark(log.spool.rows))
    return deliveries


def set_apart(batch: Batch, label: str) -> Batch:
    """Label rows so that they join no trajectory but their own log's."""
    only = Keyed(np.zeros(len(batch), np.int8), [label])
    if batch.next_state is None:  # sorted sessions that all end can share one label
        return replace(batch, episode=only)
    if (agents := hashes(batch.agent)) is None:
        return replace(batch, agent=only)
    distinct, codes = np.unique(agents, return_inverse=True)
    return replace(batch, agent=Keyed(codes, [f"{label}-{agent:x}" for agent in distinct.tolist()]))


def sized(batch: Batch) -> Iterator[Batch]:
    """The batch in parts that each fit in one message."""
    columns = batch.keyed().values()
    keys = [column.keys for column in columns if column.keys]
    size = sum(len("".join(some).encode()) + 5 * len(some) for some in keys) + len(batch) * (
        8 * len(columns) + 9
    )
    if len(batch) <= FRAME_STEPS and size < 0.99 * MESSAGE_BYTES:
        yield batch
    else:
        yield from sized(batch.rows(slice(len(batch) // 2)))
        yield from sized(batch.rows(slice(len(batch) // 2, None)))


def _marks(bookmarks: dict[str, str], prefix: str) -> dict[str, Mark]:
    return {name: json.loads(value) for name, value in bookmarks.items() if name.startswith(prefix)}


def _of_transitions(log: TransitionLog, bookmarks: dict[str, str], new: bool) -> Delivery:
    rows, own = log.spool.rows, f"{_TRANSITIONS}{log.digests.of_first(log.spool.rows)}"
    file, marks = os.path.basename(log.source.name)[:200], _marks(bookmarks, _TRANSITIONS)

    def mark(fed: int) -> Mark:
        landmarks = [*range(1, min(fed, 16)), *(2**power for power in range(4, fed.bit_length())), fed]
        return {
            "file": file,
            "rows": fed,
            "digests": {count: log.digests.of_first(count) for count in landmarks},
        }

    def delivery(bookmark: str, start: int) -> Delivery:
        return Delivery(log.source.name, log.spool, start, bookmark, mark, bookmarks.get(bookmark))

    if own in marks and marks[own]["rows"] >= rows:
        return delivery(own, rows)
    shared = {name: _shared_rows(log, earlier) for name, earlier in marks.items()}
    continued = [
        name
        for name, earlier in marks.items()
        if shared[name] == earlier["rows"]
        and (not new or name == own or shared[name] == rows or earlier["file"] == file)
    ]
    if continued:
        longest = max(continued, key=shared.__getitem__)
        return delivery(longest, shared[longest])
    for name, earlier in marks.items():
        half = min(rows, earlier["rows"]) / 2 if earlier["file"] == file else rows
        if not new and shared[name] >= min(_SAME_LOG, max(2, half)):
            raise Conflict(
                f"{log.source.name}: its first {shared[name]:,} rows or more were fed before, from "
                f"{earlier['file']}, but it doesn't go on as that did. Feed an edited or shortened log to "
                "a new stream, or give --new-episodes if these are other episodes"
            )
    return delivery(own, 0)


def _shared_rows(log: TransitionLog, earlier: Mark) -> int:
    """How many first rows the log has in common with an earlier one, at least."""
    shared = 0
    for count, digest in earlier["digests"].items():
        if log.digests.of_first(int(count)) != digest:
            break
        shared = int(count)
    return shared


def _of_events(log: EventLog, bookmarks: dict[str, str], new: bool) -> Delivery:
    own = _EVENTS + hashlib.blake2b("".join(log.files).encode(), digest_size=8).hexdigest()
    marks = _marks(bookmarks, _EVENTS)
    start = marks[own]["rows"] if own in marks else 0
    if own not in marks:
        fed = {file for mark in marks.values() if mark["rows"] == mark["of"] for file in mark["files"]}
        if fed >= set(log.files):
            start = log.spool.rows
        elif any(set(mark["files"]) & set(log.files) for mark in marks.values()):
            raise Conflict(
                f"{log.name}: some of these files were fed before. Finish an interrupted feed with the same "
                "command; otherwise feed only the new files, or all of them to a new stream"
            )
        elif marks and not new:
            raise Conflict(
                f"{log.name}: the stream already holds an event log, and a session that is in both would "
                "count twice or in halves. Give --new-sessions if none is, or feed all the files together "
                "to a new stream"
            )
    mark = partial(_event_mark, log)
    return Delivery(log.name, log.spool, min(start, log.spool.rows), own, mark, bookmarks.get(own))


def _event_mark(log: EventLog, fed: int) -> Mark:
    return {"files": log.files[:_FILES], "rows": fed, "of": log.spool.rows}
