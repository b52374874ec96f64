"""values.db: each learner's state at a position of the journal, and a view of its values for people."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from tdstream_service.learners.base import Arrays
from tdstream_service.learners.steps import Counts, Floats
from tdstream_service.storage.blocks import seal, unseal
from tdstream_service.storage.database import Damaged, Database, reporting
from tdstream_service.storage.journal import Journal

log = logging.getLogger(__name__)

_PAGE_BYTES = 2**18
_PAGE_STATES = 4096

# Rows are stored a page at a time: a million of them as SQLite rows would take ten times as long.
_SCHEMA = """
CREATE TABLE checkpoints (learner TEXT PRIMARY KEY, header BLOB NOT NULL) STRICT;
CREATE TABLE pages (
    learner TEXT NOT NULL, array TEXT NOT NULL, page INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (learner, array, page)
) STRICT;
CREATE TABLE states (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE value_pages (
    learner TEXT NOT NULL, first INTEGER NOT NULL, rows TEXT NOT NULL, PRIMARY KEY (learner, first)
) STRICT;
CREATE VIEW state_values (learner, state, value, visits) AS
    SELECT learner, state, json_extract(row.value, '$[0]'), json_extract(row.value, '$[1]')
    FROM value_pages CROSS JOIN json_each(rows) AS row CROSS JOIN states ON states.id = first + row.key
    WHERE json_extract(row.value, '$[1]') > 0;
"""


class Checkpoint(NamedTuple):
    signature: str  # the settings that it was learned under
    cursor: int
    moves: list[tuple[int, int]]
    arrays: Arrays


def _digest(data: Any) -> bytes:
    return hashlib.sha256(data).digest()[:12]


class Checkpoints:
    """Everything here can be learned again, so a file that is damaged or of another journal is replaced."""

    def __init__(self, path: Path, journal: Journal) -> None:
        self._path, self._journal = path, journal
        self._lock = threading.Lock()
        self._digests: dict[str, dict[str, list[bytes]]] = {}  # learner → array → each page's, as on disk
        self._db: Database | None = None
        self.replaced = 0  # how many times

    @contextmanager
    def _opened(self) -> Iterator[Database]:
        with self._lock:
            try:
                if self._db is None or not self._path.exists():
                    self._db = self._open()
                with reporting(self._path):
                    yield self._db
            except Damaged as error:
                log.warning("%s; learning it again from the journal", error)
                self._discard()
                raise

    def _open(self) -> Database:
        if not self._path.exists():
            self._discard()
            Database.create(self._path, _SCHEMA)
        db = self._db = Database(self._path)
        position, lineage = db.get("journal", (0, ""))
        if self._journal.lineage(position) != lineage:
            raise Damaged(f"{self._path} belongs to another journal, or a later one")
        return db

    def _discard(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db, self._digests = None, {}
        self.replaced += 1
        for suffix in ("-wal", "-shm", ""):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def load(self, learner: str, signature: str) -> Checkpoint | None:
        """The learner's checkpoint, if there is a sound one made under `signature`."""
        try:
            with self._opened() as db:
                row = db.execute("SELECT header FROM checkpoints WHERE learner = ?", (learner,)).fetchone()
                header = row and unseal(row[0])
                if not header or header["signature"] != signature:
                    return None
                arrays = {
                    name: self._array(db, learner, name, *shape) for name, shape in header["arrays"].items()
                }
                self._digests[learner] = {name: shape[2] for name, shape in header["arrays"].items()}
                return Checkpoint(signature, header["cursor"], list(map(tuple, header["moves"])), arrays)
        except Damaged:
            return None

    def _array(
        self, db: Database, learner: str, name: str, descr: Any, shape: Any, digests: list[bytes]
    ) -> Any:
        descr = descr if isinstance(descr, str) else list(map(tuple, descr))
        array = np.empty(shape, descr_to_dtype(descr))
        raw, found = array.reshape(-1).view(np.uint8), 0
        pages = "SELECT page, data FROM pages WHERE learner = ? AND array = ? AND page < ?"
        for page, data in db.execute(pages, (learner, name, len(digests))):
            if _digest(data) == digests[page]:
                raw[page * _PAGE_BYTES : (page + 1) * _PAGE_BYTES] = np.frombuffer(data, np.uint8)
                found += 1
        if found != len(digests):
            raise Damaged(f"{self._path} is damaged (a page of {learner} doesn't match its checksum)")
        return array

    def save(
        self, learner: str, checkpoint: Checkpoint, table: tuple[Floats, Counts] | None, keys: list[str]
    ) -> None:
        """Write the pages that changed, the learner's `table` of values and its cursor, all or nothing."""
        with self._opened() as db:
            db.bound_wal()
            before = self._digests.get(learner, {})
            after: dict[str, list[bytes]] = {}
            with db.transaction():
                if not before:
                    self._delete(db, learner)
                shapes = {}
                for name, array in checkpoint.arrays.items():
                    after[name] = self._save_array(db, learner, name, array, before.get(name, []))
                    shapes[name] = (dtype_to_descr(array.dtype), array.shape, after[name])
                for name in before.keys() - after.keys():
                    db.execute("DELETE FROM pages WHERE learner = ? AND array = ?", (learner, name))
                if table is not None:
                    after[""] = self._save_table(db, learner, *table, before.get("", []))
                    self._save_keys(db, keys, len(table[0]))
                header = checkpoint._asdict() | {"arrays": shapes}
                db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (learner, seal(header)))
                head = self._journal.head
                db.put("journal", (head, self._journal.lineage(head)))
            self._digests[learner] = after

    def _save_array(
        self, db: Database, learner: str, name: str, array: Any, before: list[bytes]
    ) -> list[bytes]:
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        digests = []
        for page, start in enumerate(range(0, len(raw), _PAGE_BYTES)):
            data = raw[start : start + _PAGE_BYTES].data
            digests.append(_digest(data))
            if digests[page : page + 1] != before[page : page + 1]:
                db.execute("REPLACE INTO pages VALUES (?, ?, ?, ?)", (learner, name, page, data))
        if len(digests) < len(before):
            db.execute(
                "DELETE FROM pages WHERE learner = ? AND array = ? AND page >= ?",
                (learner, name, len(digests)),
            )
        return digests

    def _save_table(
        self, db: Database, learner: str, values: Floats, visits: Counts, before: list[bytes]
    ) -> list[bytes]:
        digests = []
        for page, first in enumerate(range(0, len(values), _PAGE_STATES)):
            some_values, some_visits = (
                values[first : first + _PAGE_STATES],
                visits[first : first + _PAGE_STATES],
            )
            digests.append(_digest(some_values.tobytes() + some_visits.tobytes()))
            if digests[page : page + 1] != before[page : page + 1]:
                rows = msgspec.json.encode(list(zip(some_values.tolist(), some_visits.tolist(), strict=True)))
                db.execute("REPLACE INTO value_pages VALUES (?, ?, ?)", (learner, first, rows.decode()))
        db.execute("DELETE FROM value_pages WHERE learner = ? AND first >= ?", (learner, len(values)))
        return digests

    def _save_keys(self, db: Database, keys: list[str], count: int) -> None:
        stored = db.execute("SELECT coalesce(max(id) + 1, 0) FROM states").fetchone()[0]
        for first in range(stored, count, 8 * _PAGE_STATES):
            some = msgspec.json.encode(keys[first : min(first + 8 * _PAGE_STATES, count)]).decode()
            db.execute("INSERT INTO states SELECT ? + key, value FROM json_each(?)", (first, some))

    def keep_only(self, learners: list[str]) -> None:
        with self._opened() as db:
            stored = {row["learner"] for row in db.db.query("SELECT learner FROM checkpoints")}
            for learner in stored.difference(learners):
                with db.transaction():
                    self._delete(db, learner)
                self._digests.pop(learner, None)

    def _delete(self, db: Database, learner: str) -> None:
        for table in ("checkpoints", "pages", "value_pages"):
            db.execute(f"DELETE FROM {table} WHERE learner = ?", (learner,))

    def close(self) -> None:
        with self._lock:
            if self._db is not None:
                self._db.close()
