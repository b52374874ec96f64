"""Parquet: typed columns, cut into pieces, and the settings that an export carries."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tdstream.files.columns import map_columns
from tdstream.files.options import Options
from tdstream.files.pieces import KEY_ROLES, Piece
from tdstream_schemas.errors import BadInput

ROWS = 2**19
SETTINGS_KEY = "tdstream"


def parquet_pieces(path: Path, options: Options) -> Iterator[Piece]:
    file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = file.collect_schema()
    columns = map_columns(schema.names(), options.columns)
    roles = {role: _column(place, schema, role) for role, place in columns.places.items()}

    def load(start: int) -> pl.DataFrame:
        return file.slice(start, ROWS).select(**roles, problem=pl.lit(None, pl.String)).collect().rechunk()

    def where(start: int, row: int) -> str:
        return f"row {start + row + 1}"

    size = file.select(pl.len()).collect().item()
    for start in range(0, size, ROWS):
        yield Piece(
            columns, "typed", partial(load, start), partial(where, start), min(1, (start + ROWS) / size)
        )


def _column(place: int, schema: pl.Schema, role: str) -> pl.Expr:
    """The column, as text unless its own type means something in this role."""
    column, kind = pl.nth(place), schema.dtypes()[place]
    if kind.is_nested() and role not in KEY_ROLES:
        raise BadInput(f"column {schema.names()[place]!r} holds lists or structs, not one value a row")
    if kind.is_temporal() and role != "time":
        return column.dt.to_string()
    is_text = kind in (pl.Categorical, pl.Enum, pl.Null) or (kind == pl.Binary and role not in KEY_ROLES)
    return column.cast(pl.String) if is_text else column


def exported_settings(path: Path) -> dict[str, Any] | None:
    """The settings of the stream that the file is an export of, if it is one."""
    with path.open("rb") as file:
        text = pl.read_parquet_metadata(file).get(SETTINGS_KEY)
    try:
        return None if text is None else dict(json.loads(text))
    except (ValueError, TypeError):
        raise BadInput(f"has damaged {SETTINGS_KEY} metadata; export it again") from None
