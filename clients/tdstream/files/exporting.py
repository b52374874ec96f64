"""Writing a stream's journal as Parquet that `feed` reads back to the same values."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tdstream.client import Client
from tdstream.files.faults import cause
from tdstream.files.options import FilePath, Progress, quietly
from tdstream.files.parquet import SETTINGS_KEY
from tdstream_schemas.batch import TERMINATED, TRUNCATED, Batch, Keyed
from tdstream_schemas.errors import BadInput, Unavailable
from tdstream_schemas.settings import StreamSettings

_OTHER_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".gz", ".xlsx")
_SCHEMA = {
    **dict.fromkeys(["episode", "state", "action"], pl.String),
    "reward": pl.Float64,
    "next_state": pl.String,
    **dict.fromkeys(["terminated", "truncated"], pl.Boolean),
}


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
            with tempfile.TemporaryDirectory(prefix=".tdstream-", dir=target.parent) as folder:
                parts = [Path(folder, "0")]
                pl.DataFrame(schema=_SCHEMA).write_parquet(parts[0])
                for batch in client.journal(stream):
                    parts.append(Path(folder, str(len(parts))))
                    _table(batch).write_parquet(parts[-1], compression="lz4", statistics=False)
                    rows += len(batch)
                    progress(f"Exporting {stream}", rows / max(total, rows))
                whole, metadata = Path(folder, "whole"), {SETTINGS_KEY: json.dumps(_settings(status))}
                pl.scan_parquet(parts, glob=False).sink_parquet(whole, metadata=metadata, sync_on_close="all")
                os.replace(whole, target)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise Unavailable(f"{path}: can't be written: {cause(error)}") from None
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


def _table(batch: Batch) -> pl.DataFrame:
    columns = {name: _cells(column) for name, column in batch.keyed().items()}
    numbers = {
        "reward": batch.reward,
        "terminated": batch.flags & TERMINATED != 0,
        "truncated": batch.flags == TRUNCATED,
    }
    return pl.DataFrame(columns | numbers).select(*_SCHEMA)


def _cells(column: Keyed) -> pl.Series:
    if column.keys is None:
        return pl.Series(column.codes).cast(pl.String)
    return pl.Series([*column.keys, None], dtype=pl.String).gather(column.codes.astype(np.int64))
