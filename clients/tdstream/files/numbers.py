"""A piece's numbers and flags, as people in any country write them."""

import numpy as np
from numpy.typing import NDArray

from tdstream.files.database import Database, arrays
from tdstream.files.faults import Faults
from tdstream.files.pieces import Piece
from tdstream.files.rows import Mask
from tdstream_schemas.batch import TERMINATED, TRUNCATED
from tdstream_schemas.errors import BadInput

_SPACES = " \u00a0\u202f’"  # between thousands, whatever the decimal mark
_TRUE = ["true", "t", "yes", "y", "1", "1.0", "1,0", "wahr", "vrai", "verdadero"]
_FALSE = ["false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux", "falso"]
_EMPTY, _UNREADABLE = -1, 2


def read_numbers(
    database: Database, piece: Piece, role: str, decimal: str | None, faults: Faults
) -> tuple[NDArray[np.float64], Mask]:
    """The column's numbers, NaN where it has none, and which cells are empty."""
    numbers, empty = arrays(
        database, f"""SELECT coalesce(try_cast("{role}" AS DOUBLE), 'nan'), "{role}" IS NULL FROM piece"""
    )
    plain = decimal == "." or (decimal is None and not piece.semicolons)
    if piece.kinds[role] not in ("cell", "text") or (plain and (empty | ~np.isnan(numbers)).all()):
        return numbers, empty
    by_point, by_comma, has_comma, empty = arrays(
        database,
        f"""SELECT {_number(".", ",")}, {_number(",", ".")}, contains(cell, ','), cell = ''
            FROM (SELECT replace(trim(coalesce("{role}", '')), '−', '-') AS cell FROM piece)""",
    )
    if decimal is None:
        telling = np.isnan(by_point) != np.isnan(by_comma)
        unclear = ~telling & ~np.isnan(by_point) & (by_point != by_comma) & (has_comma | piece.semicolons)
        if telling.any():
            decimal = "," if np.isnan(by_point[telling.argmax()]) else "."
        elif unclear.any():
            advice = "has either a decimal mark or a thousands separator; give --decimal . or --decimal ,"
            raise BadInput(faults.about(int(unclear.argmax()), role, advice))
    numbers, other = (by_comma, by_point) if decimal == "," else (by_point, by_comma)
    faults.add(
        np.isnan(numbers) & ~np.isnan(other), role, f"doesn't use the column's decimal mark, {decimal!r}"
    )
    return numbers, empty


def _number(decimal: str, thousands: str) -> str:
    between = f"[{thousands}{_SPACES}]"
    pattern = rf"[-+]?([1-9]\d{{0,2}}({between}\d{{3}})+|\d*)([{decimal}]\d*)?([eE][-+]?\d+)?"
    return f"""coalesce(CASE
        WHEN regexp_full_match(cell, '{pattern}')
          THEN try_cast(replace(regexp_replace(cell, '{between}', '', 'g'), ',', '.') AS DOUBLE)
        WHEN lower(cell) IN ('true', 'false') THEN (lower(cell) = 'true')::DOUBLE END, 'nan')"""


def read_flags(database: Database, piece: Piece, size: int, faults: Faults) -> NDArray[np.uint8]:
    """TERMINATED and TRUNCATED. `done` is terminated, unless another column says that it isn't."""
    terminated, truncated, done = (
        _flag(database, piece, role, faults) if role in piece.kinds else np.full(size, _EMPTY, np.int8)
        for role in ("terminated", "truncated", "done")
    )
    ended = (terminated == 1) | ((done == 1) & (terminated == _EMPTY) & (truncated != 1))
    stopped = ~ended & ((truncated == 1) | (done == 1))
    flags: NDArray[np.uint8] = ended * np.uint8(TERMINATED) | stopped * np.uint8(TRUNCATED)
    return flags


def _flag(database: Database, piece: Piece, role: str, faults: Faults) -> NDArray[np.int8]:
    if piece.kinds[role] in ("flag", "whole", "number"):
        reading = f"CASE WHEN {role} = 0 THEN 0 WHEN {role} = 1 THEN 1 ELSE {_UNREADABLE} END"
    else:
        word = f"lower(trim({role}::VARCHAR))"
        reading = f"""coalesce(try_cast({role} AS BOOLEAN)::TINYINT, CASE
            WHEN {word} = '' THEN {_EMPTY}
            WHEN {word} IN {_FALSE} OR try_cast({role} AS DOUBLE) = 0 THEN 0
            WHEN {word} IN {_TRUE} OR try_cast({role} AS DOUBLE) = 1 THEN 1 ELSE {_UNREADABLE} END)"""
    (flags,) = arrays(
        database, f"SELECT (CASE WHEN {role} IS NULL THEN {_EMPTY} ELSE {reading} END)::TINYINT FROM piece"
    )
    faults.add(flags == _UNREADABLE, role, "is neither true nor false")
    return flags
