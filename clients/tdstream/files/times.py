"""A piece's times, which serve only to put a session's events in order."""

import enum
import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tdstream.files.faults import Faults, cause
from tdstream.files.numbers import Marks, read_numbers
from tdstream.files.options import Options
from tdstream.files.pieces import Piece
from tdstream.files.rows import Mask
from tdstream.files.series import distinct, floats, mask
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


Floats = NDArray[np.float64]

_YEAR_1000 = -354_285 * DAY
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<between>[ T])\d\d:\d\d:\d\d(\.\d+)?(?P<zone>|[-+Z ].*)")
# A time is cut after its first colon. Each half has few spellings, and each of those is read once.
_TO_HOUR = r"^(?<date>[^:]*?)(?:(?:^|[\s,]+|T)(?<hour>[01]?[0-9]|2[0-4]):|\s*)$"
_FROM_MINUTE = r"""(?x) ^(?<minute>[0-5]?[0-9]) (?: : (?<second>[0-6]?[0-9](?:[.,][0-9]+)?) )?
    \s* (?<half>[AaPp][Mm])?
    \s* (?: Z | UTC | (?<sign>[-+]) (?<hours>[01][0-9]) :? (?<minutes>[0-5][0-9])? )? \s*$"""
_NAMED = [
    "%d.%m.%y",
    "%d.%m.%Y",
    "%Y %m %d",
    "%Y.%m.%d",
    "%d %B %y",
    "%d %B %Y",
    "%B %d %Y",
]  # %B reads Mar too
_DAY_FIRST, _MONTH_FIRST = ["%d %m %y", "%d %m %Y"], ["%m %d %y", "%m %d %Y"]


def read_times(
    cells: pl.Series, piece: Piece, options: Options, marks: Marks, faults: Faults
) -> dict[str, NDArray[Any]]:
    """Each row's `time`, its `form`, and two corrections.

    `fine` is what a float can't hold of a count of nanoseconds. `swap` is the days to add to a date such
    as 01/03/2026, which is read day first, if the log's months turn out to come first.
    """
    fine, swap, form = pl.Series([0]), np.zeros(1), np.array(Form.DATE)
    if cells.dtype in (pl.Date, pl.Datetime):
        time = floats(cells.dt.epoch("us"))
        if cells.dtype == pl.Datetime:
            fine = cells.dt.nanosecond() % 1000
    elif options.time_format and cells.dtype == pl.String:
        time = _formatted(cells.str.strip_chars(), options.time_format)
    elif cells.dtype != pl.String or _holds_numbers(cells):
        time, form = read_numbers(cells, piece, marks, faults)[0], np.array(Form.NUMBER)
        if (np.abs(time) >= 2**53).any():
            whole = (cells.str.strip_chars() if cells.dtype == pl.String else cells).cast(
                pl.Int64, strict=False
            )
            fine = whole - whole.cast(pl.Float64).cast(pl.Int64, strict=False)
    elif np.isnan(time := _iso_times(cells)).any():
        time, swap, form = _any_times(cells)
    unknown = ~np.isfinite(time)
    faults.add(
        unknown, "time", "is no time that can be read; give its form as in --time-format '%d/%m/%Y %H:%M'"
    )
    return {
        "time": np.where(unknown, np.inf, time),
        "fine": np.broadcast_to(fine.fill_null(0).to_numpy(), time.shape).astype(np.int16),
        "swap": np.broadcast_to(swap, time.shape).astype(np.int16),
        "form": np.where(unknown, Form.UNKNOWN, form).astype(np.uint8),
    }


def _holds_numbers(cells: pl.Series) -> bool:
    sample = cells.drop_nulls().head(100).str.strip_chars()
    numbers = mask(
        sample.str.contains(r"^[-+]?[\d\s]*(([.,]\d{3})*[.,]\d*)?([eE][-+]?\d+)?$") & (sample != "")
    )
    return bool(2 * numbers.sum() >= max(mask(sample != "").sum(), 1))


def _parsed(cells: pl.Series, form: str) -> Floats:
    return floats(cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us"))


def _by_any(cells: pl.Series, forms: list[str]) -> Floats:
    """Each cell by the first form that reads it. %Y would take 26 for the year 26, which is not reading it."""
    time = np.full(len(cells), np.nan)
    for form in forms:
        if len(unread := np.flatnonzero(np.isnan(time))):
            found = _parsed(cells.gather(unread), form)
            time[unread] = np.where(found >= _YEAR_1000, found, np.nan)
    return time


def _formatted(cells: pl.Series, form: str) -> Floats:
    """The times by a form in Python's codes, a few of which the parser spells otherwise."""
    if "%Z" in form:
        raise BadInput(
            "--time-format: %Z is not read, as zones share names; write the name itself, or use %z"
        )
    if ",%f" in form:
        cells, form = cells.str.replace_all(",", "."), form.replace(",", ".")
    if re.search("%[HI]", form) and "%M" not in form:
        cells, form = cells + " 00", form + " %M"
    try:
        return _parsed(cells, form.replace(".%f", "%.f").replace("%f", "%6f").replace("%z", "%#z"))
    except pl.exceptions.PolarsError as error:
        raise BadInput(f"--time-format: {cause(error)}") from None


def _iso_times(cells: pl.Series) -> Floats:
    """The times that are in ISO 8601's form, with the first row's zone. It is the commonest case by far."""
    first = _ISO.fullmatch(cells.item(0) or "") if len(cells) else None
    past, by_halves, _ = _past_the_hour(pl.Series([f"00{first['zone']}" if first else ""]))
    if first is None or by_halves[0]:
        return np.full(len(cells), np.nan)
    # The parser is six times quicker without the fraction and the zone.
    whole = _parsed(cells.str.head(19), f"%Y-%m-%d{first['between']}%H:%M:%S")
    rest = cells.str.slice(19)
    fraction = rest.str.strip_suffix(first["zone"])
    seconds = np.where(mask(fraction.str.starts_with(".")), floats(fraction), np.nan)
    seconds[mask(fraction == "")] = 0
    fits = mask(rest.str.ends_with(first["zone"])) & (whole >= _YEAR_1000) & (seconds < 1)
    return np.where(fits, whole + np.round((past[0] + seconds) * 1e6), np.nan)


def _any_times(cells: pl.Series) -> tuple[Floats, Floats, NDArray[Any]]:
    head, tail = cells.str.splitn(":", 2).struct.unnest()
    head_at, heads = distinct((head + ":").zip_with(tail.is_not_null(), head).fill_null(""))
    date, hours = heads.str.strip_chars().str.extract_groups(_TO_HOUR).struct.unnest()
    day, swap, form = _dates(date)
    day[(form == Form.CLOCK) & mask(hours.is_null())] = np.nan

    tail_at, tails = distinct(tail.fill_null("00"))
    seconds, by_halves, afternoon = (column.take(tail_at) for column in _past_the_hour(tails))
    hour = floats(hours.fill_null("0")).take(head_at)
    hour = np.where(by_halves, np.where(hour <= 12, hour % 12 + 12 * afternoon, np.nan), hour)
    return day.take(head_at) + np.round((3600 * hour + seconds) * 1e6), swap.take(head_at), form.take(head_at)


def _past_the_hour(tails: pl.Series) -> tuple[Floats, Mask, Mask]:
    """The seconds, less the zone's offset; whether there is an AM or a PM; and whether it is a PM."""
    parts = tails.str.extract_groups(_FROM_MINUTE).struct.unnest()
    second = floats(parts["second"].fill_null("0").str.replace(",", ".", literal=True))
    offset = 60 * floats(parts["hours"].fill_null("0")) + floats(parts["minutes"].fill_null("0"))
    minute = floats(parts["minute"]) - np.where(mask(parts["sign"] == "-"), -offset, offset)
    half = parts["half"]
    return 60 * minute + second, mask(half.is_not_null()), mask(half.str.to_lowercase() == "pm")


def _dates(dates: pl.Series) -> tuple[Floats, Floats, NDArray[Any]]:
    # 26-03-01 may as well have its year first.
    between = "[-/.]" if _years_may_come_first(dates) else "-"
    short = dates.str.contains(rf"^\d\d{between}\d\d{between}\d\d$")
    spaced = dates.set(short.fill_null(False), None).str.replace_all(r"[-/,\s]+", " ")
    named, day_first, month_first = (_by_any(spaced, forms) for forms in (_NAMED, _DAY_FIRST, _MONTH_FIRST))
    by_day, by_month = ~np.isnan(day_first), ~np.isnan(month_first)
    cases = [~np.isnan(named), by_day & by_month, by_day, by_month, mask(dates == "")]
    return (
        np.select(cases, [named, day_first, day_first, month_first, 0], np.nan),
        np.select(cases[:2], [0, (month_first - day_first) / DAY], 0),
        np.select(cases, [Form.DATE, Form.DATE, Form.DAY_FIRST, Form.MONTH_FIRST, Form.CLOCK], Form.UNKNOWN),
    )


def _years_may_come_first(dates: pl.Series) -> bool:
    """Whether, in dates such as 26/03/31 and 26/04/01, the first part stays as a year would and the last runs."""
    parts = dates.str.extract_groups(r"^([0-9]{2})[/.]([0-9]{2})[/.]([0-9]{2})$").struct.unnest().drop_nulls()
    head, middle, tail = map(floats, parts.get_columns())
    return bool(0 < len(set(head)) <= 3 and middle.max() <= 12 and tail.max() <= 31 and np.ptp(tail) >= 2)
