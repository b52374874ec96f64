"""The data folder: which streams it holds, and opening, creating and deleting them."""

import logging
import os
import re
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput, Conflict, NotFound, Unavailable
from tdstream_schemas.topics import stream_name
from tdstream_service.storage.journal import Journal
from tdstream_service.stream import JOURNAL, Stream

log = logging.getLogger(__name__)

SERVICE_ID = "service.id"
_SCRATCH = ".scratch-"  # a folder on its way in or out; renaming it is what creates or deletes a stream


class Catalog:
    """The streams in `data` whose names match one of `patterns`. One service at a time may hold a folder."""

    def __init__(self, data: Path, patterns: Sequence[str] = ("*",)) -> None:
        self.data = data
        self.patterns = [
            pattern.lower() if is_glob(pattern) else stream_name(pattern) for pattern in patterns
        ]
        self.streams: dict[str, Stream] = {}  # replaced, never changed, so that any thread may iterate
        self.broken: dict[str, Unavailable] = {}
        self.trouble: Unavailable | None = None  # why a message that must be kept has no stream to go to
        self.on_change: Callable[[str, bool], None] = lambda name, exists: None
        self._lock = threading.Lock()
        try:
            data.mkdir(parents=True, exist_ok=True)
            self._folder_lock = _lock_folder(data)
            if not (data / SERVICE_ID).exists() or not (data / SERVICE_ID).stat().st_size:
                (data / SERVICE_ID).write_text(f"tdstream{secrets.token_hex(7)}\n")
            self.service_id = (data / SERVICE_ID).read_text().strip()
        except OSError as error:
            raise Unavailable(
                f"can't keep data in {data}: {error.strerror}; choose a folder with --data"
            ) from None

    def open(self) -> None:
        for folder in sorted(self.data.iterdir()):
            if folder.name.startswith(_SCRATCH):
                shutil.rmtree(folder)
            elif (folder / JOURNAL).exists() and self.serves(folder.name):
                try:
                    self.streams = self.streams | {folder.name: Stream(folder.name, folder)}
                except Unavailable as error:
                    log.error(
                        "stream %s is not served, and its files are left as they are: %s", folder.name, error
                    )
                    self.broken[folder.name] = error

    def serves(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def get(self, name: str, create: bool = False) -> Stream:
        if stream := self.streams.get(name) or self.streams.get(name := stream_name(name)):
            return stream
        if name in self.broken:
            raise self.broken[name].with_traceback(None)
        if not self.serves(name):
            raise NotFound(f"stream: {name} is not among this service's streams ({', '.join(self.patterns)})")
        if not create:
            raise NotFound(f"stream: there is no {name}; a first transition creates it")
        with self._lock:
            return self.streams.get(name) or self._create(name)

    def _create(self, name: str) -> Stream:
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
            scratch.mkdir()
            Journal.new(scratch / JOURNAL)
            scratch.replace(folder)
            _sync(self.data)
        except OSError as error:
            raise Unavailable(f"can't create {folder}: {error.strerror}") from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        stream = Stream(name, folder)
        self.on_change(name, True)
        self.streams = self.streams | {name: stream}
        return stream

    def delete(self, name: str) -> None:
        name = stream_name(name)
        with self._lock:
            if self.broken.pop(name, None) is None:
                stream = self.get(name)
                self.streams = {other: kept for other, kept in self.streams.items() if other != name}
                stream.close(save=False)
            scratch = (self.data / name).rename(self._scratch())
            _sync(self.data)
            self.on_change(name, False)
        shutil.rmtree(scratch)

    def _scratch(self) -> Path:
        return self.data / f"{_SCRATCH}{secrets.token_hex(6)}"

    def close(self) -> None:
        with self._lock:
            for stream in self.streams.values():
                stream.close()
            self._folder_lock.close()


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


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
