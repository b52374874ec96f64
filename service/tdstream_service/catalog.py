"""The data folder: which streams it holds, and opening, creating and deleting them."""

import contextlib
import logging
import re
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput, Conflict, NotFound, Unavailable
from tdstream_schemas.topics import stream_name
from tdstream_service.storage.database import Damaged, TooNew
from tdstream_service.storage.folders import building, sync_folder
from tdstream_service.storage.journal import Journal
from tdstream_service.stream import JOURNAL, Stream

log = logging.getLogger(__name__)

T = TypeVar("T")

SERVICE_ID = "service.id"
_PATTERNS = "service.streams"
_SCRATCH = ".scratch-"  # a folder on its way in or out; renaming it is what creates or deletes a stream


class Catalog:
    """The streams in `data` whose names match one of `patterns`. One service at a time may hold a folder."""

    def __init__(self, data: Path, patterns: Sequence[str] = ("*",)) -> None:
        self.data = data
        self.patterns = [
            pattern.lower() if is_glob(pattern) else stream_name(pattern) for pattern in patterns
        ]
        self.streams: dict[str, Stream] = {}  # replaced, never changed, so that any thread may iterate
        self.broken: dict[str, Unavailable] = {}  # likewise
        self.trouble: Unavailable | None = None  # why a message that must be kept has no stream to go to
        self.hearing: Callable[[], bool] = lambda: False  # whether messages can reach the service
        self.on_change: Callable[[str, bool], None] = lambda name, exists: None
        self._lock = threading.RLock()
        try:
            data.mkdir(parents=True, exist_ok=True)
            self._folder_lock = _lock_folder(data)
            if not (data / SERVICE_ID).exists() or not (data / SERVICE_ID).stat().st_size:
                (data / SERVICE_ID).write_text(f"tdstream{secrets.token_hex(7)}\n")
            self.service_id = (data / SERVICE_ID).read_text().strip()
            self.past_patterns = self._remember_patterns()
        except OSError as error:
            raise Unavailable(
                f"can't keep data in {data}: {error.strerror}; choose a folder with --data"
            ) from None

    def _remember_patterns(self) -> list[str]:
        """Every pattern that this folder has been served with: a broker keeps their subscriptions."""
        path = self.data / _PATTERNS
        past = path.read_text().split() if path.exists() else []
        if new := [pattern for pattern in self.patterns if pattern not in past]:
            with path.open("a") as file:
                print(*new, sep="\n", file=file)
        return past

    def open(self) -> None:
        for folder in sorted(self.data.iterdir()):
            if folder.name.startswith(_SCRATCH):
                shutil.rmtree(folder)
            elif (folder / JOURNAL).exists() and self.serves(folder.name):
                with contextlib.suppress(Unavailable):
                    self._open(folder.name)

    def _open(self, name: str) -> Stream:
        try:
            stream = Stream(name, self.data / name, lambda: self.hearing())
        except Exception as cause:  # whatever is wrong with one stream's files, the others go on
            error = _unavailable(cause, self.data / name)
            if name not in self.broken:
                log.error("stream %s is not served, and its files are left as they are: %s", name, error)
            self.broken = self.broken | {name: error}
            raise error from None
        self.on_change(name, True)
        self.streams, self.broken = self.streams | {name: stream}, _without(self.broken, name)
        return stream

    def serves(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def get(self, name: str, create: bool = False) -> Stream:
        if stream := self.streams.get(name) or self.streams.get(name := stream_name(name)):
            return stream
        if isinstance(error := self.broken.get(name), Damaged | TooNew):
            raise error.with_traceback(None)
        if not self.serves(name):
            raise NotFound(f"stream: {name} is not among this service's streams ({', '.join(self.patterns)})")
        stored = (self.data / name / JOURNAL).exists  # it is if it was moved in, or failed to open before
        if create or stored():
            with self._lock:
                if create and name not in self.streams and not stored():
                    self._create(name)
                if name in self.streams or stored():
                    return self.streams.get(name) or self._open(name)
        raise NotFound(f"stream: there is no {name}; a first transition creates it")

    def _create(self, name: str) -> None:
        if len(self.streams) >= limits.STREAMS:
            raise BadInput(
                f"stream: a service may have {limits.STREAMS:,} streams; delete some, or add a service"
            )
        scratch, folder = self._scratch(), self.data / name
        if folder.is_dir() and any(folder.iterdir()):
            raise Conflict(
                f"stream: {folder} exists but has no {JOURNAL}; restore that, or move the folder away"
            )
        try:
            with building(folder, scratch):
                Journal.new(scratch / JOURNAL)
        except OSError as error:
            raise Unavailable(f"can't create {folder}: {error.strerror}") from None

    def delete(self, name: str) -> None:
        name = stream_name(name)
        with self._lock:
            if name in self.broken:
                self.broken = _without(self.broken, name)
            else:
                stream = self.get(name)
                self.streams = _without(self.streams, name)
                stream.close(save=False)
            scratch = (self.data / name).rename(self._scratch())
            sync_folder(self.data)
            self.on_change(name, False)
        shutil.rmtree(scratch)

    def _scratch(self) -> Path:
        return self.data / f"{_SCRATCH}{secrets.token_hex(6)}"

    def close(self) -> None:
        with self._lock:
            for stream in self.streams.values():
                stream.close()
            self._folder_lock.close()


def _without(named: dict[str, T], name: str) -> dict[str, T]:
    return {other: kept for other, kept in named.items() if other != name}


def _unavailable(error: Exception, folder: Path) -> Unavailable:
    if isinstance(error, Unavailable):
        return error
    if isinstance(error, OSError | MemoryError):
        return Unavailable(f"can't use {folder}: {error!r}")
    return Damaged(f"{folder} is damaged ({error!r:.200})")


def is_glob(pattern: str) -> bool:
    return re.search(r"[*?\[]", pattern) is not None


def _lock_folder(data: Path) -> sqlite3.Connection:
    """SQLite's file lock is the same on every system, and ends with the process."""
    try:
        lock = sqlite3.connect(
            data / "service.lock", timeout=0, isolation_level=None, check_same_thread=False
        )
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise OSError(0, str(error)) from None
        raise Conflict(
            f"another tdstream service is using {data}; stop it, or choose a folder with --data"
        ) from None
    return lock
