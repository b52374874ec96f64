"""Writing a stream's journal as Parquet that `feed` reads back to the same values."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from tdstream.client import Client
from tdstream.files.database import Database, cause, connect
from tdstream.files.options import FilePath, Progress, quietly
from tdstream.files.parquet import SETTINGS_KEY
from tdstream_schemas.batch import TERMINATED, TRUNCATED, Batch, Keyed
from tdstream_schemas.errors import BadInput, Unavailable
from tdstream_schemas.settings import StreamSettings

_OTHER_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".gz", ".xlsx")
_KEYS = ("episode", "state", "action", "next_state")


def export(
    stream: str,
    path: FilePath,
    *,
    overwrite: bool = False,
    url: str | None = None,
    token: str | None = None,
    progress: Progress = quietly,
) -> int:
    """Write the transitions that `stream` holds to `path`, whole or not at all. Returns how many."""
    target = Path(path).absolute()
    if target.suffix.lower() in _OTHER_SUFFIXES:
        raise BadInput(f"{path}: an export is Parquet; name it {target.stem}.parquet")
    if os.path.lexists(target) and not (overwrite and target.is_file()):
        raise BadInput(f"{path}: already exists; choose another name, or replace a file with --overwrite")
    with Client(url, token=token) as client:
        client.query(stream, [])  # waits for any move that is due
        status = client.stream(stream)
        total, rows = status["transitions"] - status["journal_start"], 0
        try:
            with (
                tempfile.TemporaryDirectory(prefix=".tdstream-", dir=target.parent) as folder,
                connect(Path(folder)) as database,
            ):
                database.execute(
                    """CREATE TABLE journal (episode VARCHAR, state VARCHAR, action VARCHAR, reward DOUBLE,
                                             next_state VARCHAR, terminated BOOLEAN, truncated BOOLEAN)"""
                )
                for batch in client.journal(stream):
                    _insert(database, batch)
                    rows += len(batch)
                    progress(f"Exporting {stream}", rows / max(total, rows))
                database.execute(
                    f"COPY journal TO $path (FORMAT parquet, KV_METADATA {{{SETTINGS_KEY}: $settings}})",
                    {"path": str(Path(folder, "journal.parquet")), "settings": json.dumps(_settings(status))},
                )
                os.replace(Path(folder, "journal.parquet"), target)
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise Unavailable(
                f"{path}: can't be written: {getattr(error, 'strerror', None) or cause(error)}"
            ) from None
    return rows


def _settings(status: dict[str, Any]) -> dict[str, Any]:
    """What decides the values, with journal positions counted from the export's first row.

    A learner that follows the policy is pinned to where it starts now; finding the changes again could
    place them elsewhere.
    """
    stream = StreamSettings.model_validate({name: status[name] for name in StreamSettings.model_fields})
    learners = {}
    for name, learner in status["learners"].items():
        since = status["follows_from"] if stream.governs(stream.learners[name]) else learner["since"]
        learners[name] = learner | {"since": max(0, since - status["journal_start"])} if since else learner
    return {name: status[name] for name in ("gamma", "primary", "bins")} | {"learners": learners}


def _insert(database: Database, batch: Batch) -> None:
    keyed = batch.keyed()
    terminated = batch.flags & TERMINATED != 0
    columns = {name: _cells(keyed[name]) for name in _KEYS if name in keyed}
    columns |= {"reward": batch.reward, "terminated": terminated, "truncated": batch.flags == TRUNCATED}
    with database.cursor() as cursor:
        cursor.register("arrived", columns)
        cursor.execute(
            """INSERT INTO journal BY NAME
               SELECT * REPLACE (CASE WHEN NOT terminated THEN next_state END AS next_state) FROM arrived"""
        )


def _cells(column: Keyed) -> NDArray[Any]:
    return column.codes if column.keys is None else np.array([*column.keys, None], object)[column.codes]
