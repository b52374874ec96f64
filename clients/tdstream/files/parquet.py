"""Parquet: typed columns, cut into pieces, and the settings that an export carries."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tdstream.files.columns import map_columns
from tdstream.files.database import Database, first
from tdstream.files.options import Options
from tdstream.files.pieces import Kind, Piece
from tdstream_schemas.errors import BadInput

ROWS = 4 * 122_880  # whole row groups, as DuckDB writes them
SETTINGS_KEY = "tdstream"
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(
        ["tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"], "whole"
    ),
    **dict.fromkeys(["float", "double", "decimal", "ubigint", "hugeint", "uhugeint"], "number"),
    **dict.fromkeys(["date", "timestamp", "timestamp_ns", "timestamp with time zone"], "moment"),
    **dict.fromkeys(["list", "array", "struct", "map"], "nested"),
    "boolean": "flag",
}


def parquet_pieces(path: Path, options: Options, database: Database) -> Iterator[Piece]:
    source = "read_parquet($path, hive_partitioning = false, file_row_number = true)"
    *fields, _ = database.execute(f"FROM {source} LIMIT 0", {"path": str(path)}).description
    columns = map_columns([field[0] for field in fields], options.columns)
    kinds = {role: _KINDS.get(fields[place][1].id, "text") for role, place in columns.places.items()}
    roles = ", ".join(
        f'#{place + 1}{"::VARCHAR" * (kinds[role] == "text")} AS "{role}"'
        for role, place in columns.places.items()
    )

    def load(start: int, cursor: Database) -> None:
        cursor.execute(
            f"""CREATE TEMP TABLE piece AS SELECT {roles}, NULL::VARCHAR AS problem FROM {source}
                WHERE file_row_number >= {start} AND file_row_number < {start + ROWS}""",
            {"path": str(path)},
        )

    def where(start: int, row: int) -> str:
        return f"row {start + row + 1}"

    size = first(database, "SELECT num_rows FROM parquet_file_metadata(?)", str(path))
    for start in range(0, size, ROWS):
        yield Piece(
            columns, kinds, partial(load, start), partial(where, start), min(1, (start + ROWS) / size)
        )


def exported_settings(path: Path, database: Database) -> dict[str, Any] | None:
    """The settings of the stream that the file is an export of, if it is one."""
    text = first(
        database, "SELECT value FROM parquet_kv_metadata(?) WHERE key = encode(?)", str(path), SETTINGS_KEY
    )
    try:
        return None if text is None else dict(json.loads(text))
    except (ValueError, TypeError):
        raise BadInput(f"has damaged {SETTINGS_KEY} metadata; export it again") from None
