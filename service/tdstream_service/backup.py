"""Copies of a data folder that are consistent, whether or not a service is using it."""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdstream_schemas.errors import Conflict, NotFound, Unavailable
from tdstream_service.catalog import SERVICE_ID
from tdstream_service.storage.database import Damaged, check_format, connect, reporting
from tdstream_service.storage.folders import building, sync_folder
from tdstream_service.storage.journal import Journal
from tdstream_service.stream import JOURNAL, VALUES


def back_up(data: Path, target: Path, names: list[str] | None = None) -> dict[str, int | Unavailable]:
    """Make `target` a data folder with the streams of `data`, or with those in `names`.

    Returns the transitions in each copy, or why the stream was left out. `target` appears only when
    it is complete.
    """
    found = sorted(path.parent.name for path in data.glob(f"[!.]*/{JOURNAL}"))
    if not found:
        raise NotFound(f"there are no streams in {data}; name the service's folder with --data")
    if missing := set(names or ()).difference(found):
        raise NotFound(f"stream: there is no {min(missing)} in {data}, which has {', '.join(found)}")
    if target.exists():
        raise Conflict(f"{target} exists already; name a new folder")
    partial = target.with_name(f"{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with building(target, partial):
            outcomes = {
                name: _copy_stream(data / name, partial / name) for name in dict.fromkeys(names or found)
            }
            if not names and (data / SERVICE_ID).exists():  # a broker keeps the service's queue under its id
                shutil.copyfile(data / SERVICE_ID, partial / SERVICE_ID)
    except OSError as error:
        raise Unavailable(f"can't back up: {error.filename or target}: {error.strerror}") from None
    return outcomes


def _copy_stream(source: Path, target: Path) -> int | Unavailable:
    target.mkdir()
    try:
        _copy_files(source, target)
        with contextlib.closing(Journal(target / JOURNAL)) as copy:
            copy.verify()
            copy.sound = True
    except Unavailable as error:
        shutil.rmtree(target)
        # The copy is the source page for page, so its damage is the source's.
        return Damaged(str(error).replace(str(target), str(source))) if isinstance(error, Damaged) else error
    sync_folder(target)
    return copy.head


def _copy_files(source: Path, target: Path) -> None:
    """The checkpoints are fixed first, so that none is ahead of the journal.

    If another was written before the journal was fixed too, the journal may have been trimmed past them.
    """
    while True:
        with contextlib.ExitStack() as stack:
            values, seen = _checkpoints(source, stack)
            journal = stack.enter_context(_snapshot(source / JOURNAL))
            if _checkpoints(source, stack)[1] == seen:
                _copy(journal, target / JOURNAL)
                if values is not None:
                    with contextlib.suppress(Damaged):  # the service replaces what is left of it
                        _copy(values, target / VALUES)
                return


def _checkpoints(source: Path, stack: contextlib.ExitStack) -> tuple[sqlite3.Connection | None, list[Any]]:
    try:
        values = stack.enter_context(_snapshot(source / VALUES))
        return values, values.execute("SELECT header FROM checkpoints").fetchall()
    except (Unavailable, sqlite3.DatabaseError):  # missing or damaged, so it will be learned again
        return None, []


def _copy(snapshot: sqlite3.Connection, path: Path) -> None:
    with reporting(path), contextlib.closing(connect(path, "rwc")) as copy:
        snapshot.backup(copy)


@contextlib.contextmanager
def _snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    with reporting(path), contextlib.closing(connect(path, "ro")) as connection:
        connection.execute("BEGIN")
        check_format(connection, path)  # the first read fixes what the connection sees
        yield connection
