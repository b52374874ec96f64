"""A private DuckDB, which works within a fixed memory and spills to a scratch folder."""

from pathlib import Path
from typing import Any

import duckdb
from numpy.typing import NDArray

Database = duckdb.DuckDBPyConnection


def connect(scratch: Path) -> Database:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "400MB",
            "temp_directory": str(scratch / "spill"),
            # Each thread has buffers of its own, so many would not fit the limit.
            "threads": 2,
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def arrays(database: Database, query: str, *parameters: Any) -> list[NDArray[Any]]:
    """The query's columns, which must hold no NULL."""
    return list(database.execute(query, parameters).fetchnumpy().values())


def first(database: Database, query: str, *parameters: Any) -> Any:
    """The first value of the query's result, or None."""
    row = database.execute(query, parameters).fetchone()
    return row and row[0]


def cause(error: Exception) -> str:
    """A library's error without the query and the advice that follow it."""
    return str(error).partition("\n")[0][:200]
