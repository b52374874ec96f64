"""What a stream's two SQLite files share: their format version, durable transactions and a bounded WAL."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import sqlite_utils

from tdstream_schemas.errors import Unavailable

FORMAT = 1
WAL_BYTES = 2**30
BUSY_SECONDS = 5.0  # that a write waits for another program to let go
_APPLICATION_ID = int.from_bytes(b"tdst")


class Damaged(Unavailable):
    """A file that doesn't hold what was written to it."""


class TooNew(Unavailable):
    """A file in a format that a later tdstream wrote."""


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False)


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into Damaged, or into Unavailable for what may pass, such as a full disk."""
    try:
        yield
    except sqlite3.OperationalError as error:
        # Text that isn't UTF-8 gives an error with no code.
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR:
            raise Unavailable(f"can't use {path}: {error}") from error
        raise Damaged(f"{path} is damaged ({error})") from error
    except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"{path} is damaged ({error})") from error


def check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise Damaged(f"{path} is damaged, or was not written by tdstream")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise TooNew(
            f"{path} has format version {version}, but this tdstream reads up to version {FORMAT}; "
            "upgrade tdstream"
        )


def _checksum(name: str, text: str) -> int:
    return zlib.crc32(f"{name} {text}".encode())


class Database:
    """One file, written by one thread at a time."""

    @staticmethod
    def create(path: Path, schema: str) -> None:
        with reporting(path), sqlite_utils.Database(connect(path, "rwc")) as db:
            db.executescript(
                f"""
                PRAGMA page_size = 16384;
                PRAGMA auto_vacuum = INCREMENTAL;
                BEGIN IMMEDIATE;
                PRAGMA application_id = {_APPLICATION_ID};
                PRAGMA user_version = {FORMAT};
                CREATE TABLE meta (name TEXT PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL)
                    STRICT, WITHOUT ROWID;
                {schema}
                COMMIT;
                """
            )

    def __init__(self, path: Path) -> None:
        self.path = path
        self._wal = Path(f"{path}-wal")
        with reporting(path):
            with closing(connect(path, "ro")) as reader:  # a writer would change the file on closing
                check_format(reader, path)
            self.db = sqlite_utils.Database(connect(path))
            self.execute = self.db.conn.execute
            try:
                self.db.enable_wal()
                self.execute("PRAGMA synchronous = FULL")
                self.execute("PRAGMA secure_delete = OFF")  # some builds write zeros over all that is trimmed
                # Emptying the WAL holds up a commit. In steps of 4 MB it costs no more than in larger ones.
                self.execute("PRAGMA wal_autocheckpoint = 256")
                self.execute(f"PRAGMA journal_size_limit = {2**26}")
            except BaseException:
                self.db.close()
                raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is on disk when this ends, or none of it is."""
        with reporting(self.path):
            self.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.execute("COMMIT")
            finally:
                if self.db.conn.in_transaction:
                    self.execute("ROLLBACK")

    def bound_wal(self) -> None:
        """Raise if a reader has kept the WAL from being emptied for too long to write any more."""
        with reporting(self.path):
            too_long = self._wal.exists() and self._wal.stat().st_size > WAL_BYTES
            if too_long and self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Unavailable(f"another program has been reading {self.path} for too long; close it")

    def get(self, name: str, default: Any = None) -> Any:
        return self._get(self.db.conn, name, default)

    def _get(self, connection: sqlite3.Connection, name: str, default: Any) -> Any:
        with reporting(self.path):
            row = connection.execute("SELECT json, checksum FROM meta WHERE name = ?", (name,)).fetchone()
            return default if row is None else msgspec.json.decode(self._checked(name, *row))

    def _checked(self, name: str, text: str, checksum: int) -> str:
        if _checksum(name, text) != checksum:
            raise Damaged(f"{self.path} is damaged (its record of {name} doesn't match its checksum)")
        return text

    def put(self, name: str, value: Any) -> None:
        text = msgspec.json.encode(value).decode()
        self.execute("REPLACE INTO meta VALUES (?, ?, ?)", (name, text, _checksum(name, text)))

    def close(self) -> None:
        self.db.close()
