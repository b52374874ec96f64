"""The journal: every step of a stream in order, and what the intake must remember beside them."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tdstream_schemas.errors import NotFound
from tdstream_service.learners.steps import Steps, join
from tdstream_service.storage.blocks import decode_steps, encode_steps, seal, unseal
from tdstream_service.storage.database import Damaged, Database, connect, reporting

READ_STEPS = 2**16
_SMALL = 1024  # blocks with fewer steps are merged, which keeps a replay quick and the file small
_MERGE = 128
_TAIL_STEPS = 2**20
_CHECK_WAL_EVERY = 2**24  # bytes written
# At a time, since the intake waits meanwhile.
_TRIM_BYTES = 2**28
_SHRINK_PAGES = 1024

_SCHEMA = """
CREATE TABLE blocks (stop INTEGER PRIMARY KEY, steps BLOB NOT NULL) STRICT;
CREATE TABLE state_keys (id INTEGER PRIMARY KEY, entry BLOB NOT NULL) STRICT;
CREATE TABLE action_keys (id INTEGER PRIMARY KEY, entry BLOB NOT NULL) STRICT;
CREATE TABLE open_episodes (id INTEGER PRIMARY KEY, entry BLOB NOT NULL) STRICT;
CREATE TABLE producers (id TEXT PRIMARY KEY, seen REAL NOT NULL, record BLOB NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE bookmarks (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
CREATE TABLE runs (start INTEGER PRIMARY KEY, id TEXT NOT NULL) STRICT;
CREATE TABLE spare (filler BLOB) STRICT;
"""


class _Block(NamedTuple):
    stop: int
    steps: Steps


class Journal(Database):
    """A step's position is the number of steps before it. Positions from `start` to `head` can be read.

    The intake's thread writes; any thread reads, and sees only what is committed.
    """

    @classmethod
    def new(cls, path: Path) -> None:
        cls.create(path, _SCHEMA)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.sound = False  # until its user says so, closing leaves the file exactly as it is
        self._reader = connect(path, "ro")
        self._reading = threading.Lock()
        self._tail: deque[_Block] = deque()  # the newest blocks, so that live learners never read the disk
        self._tail_lock = threading.Lock()
        self._small: list[_Block] = []
        self._written: _Block | None = None
        self._run: str | None = secrets.token_hex(8)
        self._unchecked_bytes = 0
        try:
            self.start: int = self.get("start", 0)
            self.head: int = self.get("head", 0)
            self._check_records()
        except BaseException:
            self.close()
            raise

    def _check_records(self) -> None:
        """Damage can hide a row, which would pass for one never written. The steps are checked when read."""
        for table in ("meta", "state_keys", "action_keys", "open_episodes", "producers", "bookmarks", "runs"):
            self._check_structure(table)
        for row in self.select("SELECT name, json, checksum FROM meta"):
            self._checked(*row)
        if (self.select("SELECT max(stop) FROM blocks")[0][0] or self.start) != self.head:
            raise Damaged(f"{self.path} is damaged (its steps don't end at position {self.head:,})")

    def _check_structure(self, table: str) -> None:
        if (verdict := self.select(f"PRAGMA quick_check({table})")[0][0]) != "ok":
            raise Damaged(f"{self.path} is damaged ({' '.join(verdict.split()):.200})")

    def select(self, sql: str, *parameters: Any) -> list[Any]:
        with self._reading, reporting(self.path):
            return self._reader.execute(sql, parameters).fetchall()

    def get(self, name: str, default: Any = None) -> Any:
        with self._reading:
            return self._get(self._reader, name, default)

    @contextmanager
    def commit(self) -> Iterator[None]:
        """A transaction. The steps appended in it become readable when it ends."""
        self._written = None
        if self._unchecked_bytes > _CHECK_WAL_EVERY:
            self.bound_wal()
            self._unchecked_bytes = 0
        try:
            with self.transaction():
                yield
        except BaseException:
            self._small = []
            raise
        self._unchecked_bytes += 2**16
        if self._written is not None:
            with self._tail_lock:
                self._tail.append(self._written)
            self.head, self._run = self._written.stop, None
            self.release(self.head - _TAIL_STEPS)

    def append(self, steps: Steps) -> None:
        """Add steps, once in a commit."""
        if self._run is not None:
            self.execute("REPLACE INTO runs VALUES (?, ?)", (self.head, self._run))
        block = self._written = _Block(self.head + steps.size, steps)
        self._small = [*self._small, block] if steps.size < _SMALL else []
        if len(self._small) == _MERGE:
            self.execute("DELETE FROM blocks WHERE stop >= ?", (self._small[0].stop,))
            steps, self._small = join([small.steps for small in self._small]), []
        blob = encode_steps(steps)
        self.execute("INSERT INTO blocks VALUES (?, ?)", (block.stop, blob))
        self.put("head", block.stop)
        self._unchecked_bytes += len(blob)

    def read(self, start: int, stop: int) -> Steps:
        """The steps from `start`: at least one, at most READ_STEPS, and none from `stop` on."""
        stop = min(stop, start + READ_STEPS)
        blocks = self._from_tail(start, stop) or self._from_disk(start, stop)
        # Joining copies, so a large block is served on its own.
        if blocks[0].stop - start >= 8 * _SMALL:
            del blocks[1:]
        return join(
            [steps.rows(max(start - end + steps.size, 0), stop - end + steps.size) for end, steps in blocks]
        )

    def _from_tail(self, start: int, stop: int) -> list[_Block]:
        blocks = []
        with self._tail_lock:
            for block in reversed(self._tail):
                begins = block.stop - block.steps.size
                if begins < stop:
                    blocks.append(block)
                if begins <= start:
                    return blocks[::-1]
        return []

    def _from_disk(self, start: int, stop: int) -> list[_Block]:
        blocks: list[_Block] = []
        with reporting(self.path):
            rows = self.select(
                "SELECT stop, steps FROM blocks WHERE stop > ? "
                "AND stop <= (SELECT min(stop) FROM blocks WHERE stop >= ?) ORDER BY stop",
                start,
                stop,
            )
            for end, blob in rows:
                steps = decode_steps(blob)
                if end - steps.size > (blocks[-1].stop if blocks else start):
                    break
                blocks.append(_Block(end, steps))
        if not blocks and start < self.start:
            raise NotFound(f"the journal is kept only from position {self.start:,}")
        if not blocks:
            raise Damaged(f"{self.path} is damaged (the step at position {start:,} is missing)")
        return blocks

    def verify(self) -> None:
        """Read everything, and raise Damaged unless it is as it was written."""
        self._check_structure("blocks")
        with reporting(self.path):
            for (blob,) in self.execute(
                "SELECT steps FROM blocks UNION ALL SELECT entry FROM state_keys "
                "UNION ALL SELECT entry FROM action_keys UNION ALL SELECT entry FROM open_episodes "
                "UNION ALL SELECT record FROM producers"
            ):
                unseal(blob)

    def release(self, position: int) -> None:
        """Stop holding in memory the steps before `position`."""
        with self._tail_lock:
            while self._tail and self._tail[0].stop <= position:
                self._tail.popleft()

    def lineage(self, position: int) -> str | None:
        """What names the steps before `position`. A restored copy that went on differently gives another."""
        if position > self.head:
            return None
        rows = self.select("SELECT id FROM runs WHERE start < ? ORDER BY start DESC LIMIT 1", position)
        return rows[0][0] if rows else ""

    def add_entry(self, log: str, entry: Any, *, alone: bool = False) -> None:
        """Add to one of the logs of keys or open episodes; `alone`, in place of all its entries."""
        if alone:
            self.execute(f"DELETE FROM {log}")
        self.execute(f"INSERT INTO {log} (entry) VALUES (?)", (seal(entry),))

    def entries(self, log: str) -> Iterator[Any]:
        with reporting(self.path):
            for (entry,) in self.execute(f"SELECT entry FROM {log} ORDER BY id"):
                yield unseal(entry)

    def producer(self, producer: str) -> Any:
        with reporting(self.path):
            row = self.execute("SELECT record FROM producers WHERE id = ?", (producer,)).fetchone()
            return row and unseal(row[0])

    def put_producer(self, producer: str, record: Any) -> None:
        self.execute("REPLACE INTO producers VALUES (?, ?, ?)", (producer, time.time(), seal(record)))

    def forget_producers(self, idle_seconds: float) -> None:
        self.execute("DELETE FROM producers WHERE seen < ?", (time.time() - idle_seconds,))

    def bookmarks(self) -> dict[str, str]:
        return dict(self.select("SELECT name, value FROM bookmarks"))

    def put_bookmark(self, name: str, value: str) -> None:
        self.execute("REPLACE INTO bookmarks VALUES (?, ?)", (name, value))

    def size(self) -> int:
        pages, free, page_size = self.select(
            "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )[0]
        return int((pages - free) * page_size)

    def trim(self, keep_bytes: int, needed_from: int) -> None:
        """Drop some of the oldest blocks beyond `keep_bytes`, but no step from `needed_from` on."""
        excess, start = min(self.size() - keep_bytes, _TRIM_BYTES), self.start
        if self._small:  # they will be written again as one
            needed_from = min(needed_from, self._small[0].stop - 1)
        with reporting(self.path):
            sizes = "SELECT stop, length(steps) FROM blocks WHERE stop <= ? ORDER BY stop"
            with closing(self.execute(sizes, (needed_from,))) as blocks:
                while excess > 0 and (block := blocks.fetchone()):
                    start, excess = block[0], excess - block[1]
        if start > self.start:
            with self.commit():
                self.execute("DELETE FROM blocks WHERE stop <= ?", (start,))
                self.put("start", start)
            self.start = start
        # New blocks fill the room that was freed, so the file is shrunk only if there is far too much.
        free = self.select("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
        if free[0][0] > keep_bytes / 2:
            with reporting(self.path):
                self.db.conn.executescript(
                    f"PRAGMA incremental_vacuum({_SHRINK_PAGES}); PRAGMA wal_checkpoint"
                )

    def probe(self) -> None:
        """Raise unless the disk has room again."""
        with self.commit():
            self.execute("INSERT INTO spare VALUES (zeroblob(?))", (2**20,))
        with self.commit():
            self.execute("DELETE FROM spare")

    def close(self) -> None:
        # The last connection to close moves the WAL into the file, unless it is read-only.
        with self._reading:
            if self.sound:
                self._reader.close()
            super().close()
            self._reader.close()
