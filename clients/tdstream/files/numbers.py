"""A piece's numbers and flags, as people in any country write them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tdstream.files.faults import Faults
from tdstream.files.pieces import Piece
from tdstream.files.rows import Mask
from tdstream.files.series import distinct, floats, mask
from tdstream_schemas.batch import TERMINATED, TRUNCATED
from tdstream_schemas.errors import BadInput

_SPACES = " \u00a0\u202f’"  # between thousands, whatever the decimal mark
_TRUE = ["true", "t", "yes", "y", "1,0", "wahr", "vrai", "verdadero"]
_FALSE = ["false", "f", "no", "n", "0,0", "falsch", "faux", "falso"]
_EMPTY = -1

Marks = dict[str, str]  # by role, the decimal mark of each column that has shown one


def read_numbers(
    cells: pl.Series, piece: Piece, marks: Marks, faults: Faults
) -> tuple[NDArray[np.float64], Mask]:
    """The column's numbers, NaN where it has none, and which cells are empty. Adds its mark to `marks`."""
    if cells.dtype != pl.String:
        return floats(cells), mask(cells.is_null())
    numbers, empty, decimal = _from_text(cells, piece.semicolons, marks.get(cells.name), faults)
    if cells.name not in marks and not np.isnan(numbers[_marked(cells)]).all():
        marks[cells.name] = decimal
    return numbers, empty


def _marked(cells: pl.Series) -> Mask:
    return mask(cells.str.contains_any([",", "."]))


def _from_text(
    cells: pl.Series, semicolons: bool, decimal: str | None, faults: Faults
) -> tuple[NDArray[np.float64], Mask, str]:
    empty = mask(cells.is_null())
    numbers = floats(cells) if decimal == "." or (decimal is None and not semicolons) else None
    if numbers is not None and (empty | ~np.isnan(numbers)).all():
        return numbers, empty, "."
    decimal = decimal or _decimal_mark(cells, semicolons, faults)
    if decimal == ",":
        numbers = floats(cells.str.replace(",", ".", literal=True))
        numbers = np.where(mask(cells.str.contains(".", literal=True)), np.nan, numbers)
    else:
        numbers = floats(cells).copy()
    odd = np.isnan(numbers) & ~empty  # such as those with thousands separators
    if odd.any():
        rest, misfits = cells.filter(odd), np.zeros(len(cells), np.bool_)
        numbers[odd], other = _readings(rest)[:: -1 if decimal == "," else 1]
        misfits[odd], empty[odd] = (
            np.isnan(numbers[odd]) & ~np.isnan(other),
            mask(rest.str.strip_chars() == ""),
        )
        faults.add(misfits, cells.name, f"doesn't use the column's decimal mark, {decimal!r}")
    return numbers, empty, decimal


def _decimal_mark(cells: pl.Series, semicolons: bool, faults: Faults) -> str:
    """That of the first cell that reads in only one way."""
    marked = np.flatnonzero(_marked(cells))
    for rows in (marked[:100], marked):
        by_point, by_comma = _readings(cells.gather(rows))
        if (telling := np.isnan(by_point) != np.isnan(by_comma)).any():
            return "," if np.isnan(by_point[telling.argmax()]) else "."
    unclear = ~np.isnan(by_point) & (by_point != by_comma)
    unclear &= mask(cells.gather(marked).str.contains(",")) | semicolons
    if unclear.any():
        advice = "has either a decimal mark or a thousands separator; give --decimal . or --decimal ,"
        raise BadInput(faults.about(int(marked[unclear.argmax()]), cells.name, advice))
    return "."


def _readings(cells: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The numbers if the decimal mark is a point, and if it is a comma."""
    place, cells = distinct(cells)
    cells = cells.str.strip_chars().str.replace_all("−", "-", literal=True)
    return _numbers(cells, ".", ",").take(place), _numbers(cells, ",", ".").take(place)


def _numbers(cells: pl.Series, decimal: str, thousands: str) -> NDArray[np.float64]:
    between = f"[{thousands}{_SPACES}]"
    pattern = rf"^[-+]?([1-9]\d{{0,2}}({between}\d{{3}})+|\d*)([{decimal}]\d*)?([eE][-+]?\d+)?$"
    numbers = floats(cells.str.replace_all(between, "").str.replace(",", ".", literal=True))
    words = floats(cells.str.to_lowercase().replace_strict({"true": 1, "false": 0}, default=None))
    return np.where(mask(cells.str.contains(pattern)), numbers, words)


def read_flags(table: pl.DataFrame, faults: Faults) -> NDArray[np.uint8]:
    """TERMINATED and TRUNCATED. `done` is terminated, unless another column says that it isn't."""
    terminated, truncated, done = (
        _flag(table[role], faults) if role in table.columns else np.full(len(table), _EMPTY, np.int8)
        for role in ("terminated", "truncated", "done")
    )
    ended = (terminated == 1) | ((done == 1) & (terminated == _EMPTY) & (truncated != 1))
    stopped = ~ended & ((truncated == 1) | (done == 1))
    flags: NDArray[np.uint8] = ended * np.uint8(TERMINATED) | stopped * np.uint8(TRUNCATED)
    return flags


def _among(cells: pl.Series, some: pl.Series) -> Mask:
    if len(some) > 1:
        return mask(cells.is_in(some.implode()))
    return mask(cells == some.item()) if len(some) else np.zeros(len(cells), np.bool_)


def _flag(cells: pl.Series, faults: Faults) -> NDArray[np.int8]:
    if cells.dtype == pl.String:  # a column has few spellings, so each is read once
        spellings = cells.unique().drop_nulls()
        words = spellings.str.strip_chars().str.to_lowercase()
        true, false, empty = (
            _among(cells, spellings.filter(mask(words.is_in(known)) | (floats(words) == number)))
            for known, number in ((_TRUE, 1), (_FALSE, 0), ([""], np.nan))
        )
    else:
        numbers = floats(cells)
        true, false, empty = numbers == 1, numbers == 0, np.zeros(len(cells), np.bool_)
    empty |= mask(cells.is_null())
    faults.add(~(true | false | empty), cells.name, "is neither true nor false")
    return np.where(empty, np.int8(_EMPTY), true)
