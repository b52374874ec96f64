"""A piece's times, which serve only to put a session's events in order."""

import enum
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from tdstream.files.database import Database, arrays, cause, first
from tdstream.files.faults import Faults
from tdstream.files.numbers import read_numbers
from tdstream.files.options import Options
from tdstream.files.pieces import Piece
from tdstream_schemas.errors import BadInput

DAY = 86_400e6  # in microseconds, the unit of dates


class Form(enum.IntEnum):
    """How a time is written. DAY_FIRST and MONTH_FIRST are dates that can be read in no other way."""

    UNKNOWN = 0
    NUMBER = 1
    CLOCK = 2
    DATE = 3
    DAY_FIRST = 4
    MONTH_FIRST = 5


def _formats(*dates: str) -> list[str]:
    clocks = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%I:%M:%S.%f %p"]
    return [f"{date}{clock}" for clock in ["", *(f" {clock}" for clock in clocks)] for date in dates]


# A cast alone would drop an offset or a PM without a word, and take 01/03/26 for the year 1.
_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?([ T][\d:.]+)?"
_COMMON = "cell LIKE '____-__-_____:__:__' OR cell LIKE '____-__-_____:__:__%Z' AND NOT contains(cell, ' ')"
_UNIVERSAL = rf"regexp_full_match(trim(cell), '{_ISO}(Z| UTC|\+00:00)?')"
_OFFSET = rf"regexp_full_match(trim(cell), '{_ISO} ?[-+]\d\d(:?\d\d)?')"
_NAMED = _formats("%d.%m.%y", "%d.%m.%Y", "%Y %m %d", "%Y.%m.%d", "%d %b %y") + _formats(
    *(date.replace("%b", month) for date in ("%d %b %Y", "%b %d %Y") for month in ("%b", "%B"))
)
_DAY_FIRST, _MONTH_FIRST = _formats("%d %m %y", "%d %m %Y"), _formats("%m %d %y", "%m %d %Y")


def read_times(database: Database, piece: Piece, options: Options, faults: Faults) -> dict[str, NDArray[Any]]:
    """Each row's `time`, its `form`, and two corrections.

    `fine` is what a float can't hold of a count of nanoseconds. `swap` is the days to add to a date such
    as 01/03/2026, which is read day first, if the log's months turn out to come first.
    """
    kind = piece.kinds["time"]
    fine, swap, form = "0", np.zeros(1), np.array(Form.DATE)
    if kind == "moment":
        (time,) = arrays(database, "SELECT coalesce(epoch_us(time)::DOUBLE, 'nan') FROM piece")
        fine = "epoch_ns(time) % 1000"
    elif options.time_format and kind in ("cell", "text"):
        time = _formatted(database, options.time_format)
    elif kind not in ("cell", "text") or _holds_numbers(database):
        time, form = read_numbers(database, piece, "time", options.decimal, faults)[0], np.array(Form.NUMBER)
        if (np.abs(time) >= 2**53).any():
            fine = "time::BIGINT - time::BIGINT::DOUBLE::BIGINT"
    else:
        time, swap, form = _dates(database)
    unknown = ~np.isfinite(time)
    faults.add(
        unknown, "time", "is no time that can be read; give its form as in --time-format '%d/%m/%Y %H:%M'"
    )
    return {
        "time": np.where(unknown, np.inf, time),
        "fine": arrays(database, f"SELECT coalesce(try({fine}), 0)::SMALLINT FROM piece")[0],
        "swap": np.broadcast_to(swap, time.shape).astype(np.int16),
        "form": np.where(unknown, Form.UNKNOWN, form).astype(np.uint8),
    }


def _holds_numbers(database: Database) -> bool:
    number = r"[-+]?[\d\s\xa0]*(([.,]\d{3})*[.,]\d*)?([eE][-+]?\d+)?"
    sample = "SELECT trim(time) AS cell FROM piece WHERE cell <> '' LIMIT 100"
    return bool(
        first(database, f"SELECT avg(regexp_full_match(cell, ?)::INT) >= 0.5 FROM ({sample})", number)
    )


def _formatted(database: Database, form: str) -> NDArray[np.float64]:
    query = "SELECT coalesce(epoch_us(try_strptime(trim(time), ?))::DOUBLE, 'nan') FROM piece"
    try:
        return arrays(database, query, form)[0]
    except duckdb.InvalidInputException as error:
        raise BadInput(f"--time-format: {cause(error)}") from None


def _years_may_come_first(database: Database) -> bool:
    """Whether, in dates such as 26/03/31 and 26/04/01, the first part stays as a year would and the last runs."""
    parts = r"regexp_extract(time, '^\s*(\d\d)[/.](\d\d)[/.](\d\d)\b', ['head', 'middle', 'tail'])"
    return bool(
        first(
            database,
            f"""SELECT count(DISTINCT head) <= 3 AND max(middle) <= '12' AND max(tail) <= '31'
                       AND max(tail::INT) - min(tail::INT) >= 2
                FROM (SELECT unnest({parts}) FROM piece) WHERE length(head) > 0""",
        )
    )


def _dates(database: Database) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[Any]]:
    (time,) = arrays(
        database,
        rf"""SELECT coalesce(CASE
               WHEN {_COMMON} THEN epoch_us(try_cast(cell AS TIMESTAMP))
               WHEN {_UNIVERSAL} THEN epoch_us(try_cast(cell AS TIMESTAMP))
               WHEN {_OFFSET} THEN epoch_us(try_cast(regexp_replace(cell, ' ([-+])', '\1') AS TIMESTAMPTZ))
               END::DOUBLE, 'nan') FROM (SELECT time AS cell FROM piece)""",
    )
    if not np.isnan(time).any():
        return time, np.zeros(1), np.array(Form.DATE)
    readings = [
        *(f"try_strptime(cell, {formats})" for formats in (_NAMED, _DAY_FIRST, _MONTH_FIRST)),
        f"try_strptime('1970 ' || cell, {_formats('%Y')[1:]})",
    ]
    # %Y would take 26 for the year 26, and 26-03-01 may as well have its year first.
    separators = "[-/.]" if _years_may_come_first(database) else "-"
    selected = ", ".join(
        f"CASE WHEN NOT short AND year({reading}) > 1000 THEN epoch_us({reading})::DOUBLE ELSE 'nan' END"
        for reading in readings
    )
    named, day_first, month_first, clock = arrays(
        database,
        rf"""SELECT {selected} FROM (
               SELECT regexp_replace(regexp_replace(regexp_replace(trim(time),
                 '(:\d\d),(\d)', '\1.\2'), '(\d)T(\d)', '\1 \2'), '[-/,\s\x{{202f}}]+', ' ', 'g') AS cell,
                 regexp_matches(time, '^\s*\d\d{separators}\d\d{separators}\d\d\b') AS short
               FROM piece)""",
    )
    time = np.where(np.isnan(time), named, time)
    by_day, by_month = ~np.isnan(day_first), ~np.isnan(month_first)
    cases = [~np.isnan(time), by_day & by_month, by_day, by_month]
    return (
        np.select(cases, [time, day_first, day_first, month_first], clock),
        np.select(cases[:2], [0, (month_first - day_first) / DAY], 0),
        np.select(cases, [Form.DATE, Form.DATE, Form.DAY_FIRST, Form.MONTH_FIRST], Form.CLOCK),
    )
