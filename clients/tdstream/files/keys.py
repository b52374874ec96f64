"""A piece's states, actions and labels as keys. Each distinct cell is read once."""

import json
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tdstream.files.database import Database, arrays
from tdstream.files.pieces import Kind
from tdstream.files.rows import WHOLE, Mask
from tdstream_schemas.batch import MISSING, Keyed
from tdstream_schemas.cells import cell_key, is_plain
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

# What programs write for no value. `None` and `NA` are as likely to be somebody's labels.
_NO_VALUE = frozenset({"", "nan", "NaN", "<NA>", "NULL", "null", "\\N", "#N/A"})
_SPREADSHEET_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NUM!|NULL!|NAME\?|#{2,})")
_ROUNDED = re.compile(r"[1-9]([.,][0-9]{1,5})?E\+(1[1-9]|[2-9][0-9])")
_REFUSED = -2
_NULL, _OTHER = -(2**63) + 1, -(2**63) + 2  # in a column of whole numbers, for the cells that are none


class Keys(NamedTuple):
    """A column in which a missing or refused cell has any code."""

    column: Keyed
    missing: Mask
    refused: Mask
    cause: Callable[[int], str]  # why a row's cell was refused


def read_keys(database: Database, role: str, kind: Kind) -> Keys:
    return _whole_numbers(database, role, kind) or _distinct_cells(database, role, kind)


def _whole_numbers(database: Database, role: str, kind: Kind) -> Keys | None:
    exact = {
        "whole": f"number > {_OTHER}",
        "flag": "number NOTNULL",
        "number": f"number = {role} AND abs({role}) < 9e18",
        "cell": f"number::VARCHAR = {role} AND number > {_OTHER}",
        "json": f"number::VARCHAR = {role} AND number > {_OTHER}",
    }.get(kind)
    if exact is None:
        return None
    query = f"""SELECT CASE WHEN {exact} THEN number WHEN {role} IS NULL THEN {_NULL} ELSE {_OTHER} END
                FROM (SELECT {role}, try_cast({role} AS BIGINT) AS number FROM piece)"""
    # A look at the first rows spares a column of names the whole attempt.
    for limit in ("",) if kind == "whole" else ("LIMIT 100", ""):
        (numbers,) = arrays(database, f"{query} {limit}")
        if (other := numbers == _OTHER).any():
            return None
    missing = numbers == _NULL
    numbers[missing] = 0
    return Keys(Keyed(numbers), missing, other, str)


def _distinct_cells(database: Database, role: str, kind: Kind) -> Keys:
    database.execute(
        f"CREATE OR REPLACE TEMP TABLE cells AS SELECT DISTINCT {role} AS cell FROM piece WHERE cell NOTNULL"
    )
    text, read = ("cell::VARCHAR", _READERS[kind]) if kind in _READERS else ("to_json(cell)::VARCHAR", _json)
    cells = arrays(database, f"SELECT {text} FROM cells")[0].tolist()
    rows, places = arrays(
        database,
        f"SELECT piece.rowid, coalesce(cells.rowid, {MISSING}) FROM piece LEFT JOIN cells ON cell = {role}",
    )
    place = np.empty(len(rows), np.int32)
    place[rows] = places
    causes: dict[int, str] = {}
    if kind in ("cell", "text") and all(map(is_plain, cells)):
        keys, codes = cells, place
    else:
        numbering: dict[str, int] = {}
        code_of_cell = []
        for cell in cells:
            try:
                key = read(cell)
                code_of_cell.append(MISSING if key is None else numbering.setdefault(key, len(numbering)))
            except BadInput as error:
                causes[len(code_of_cell)] = str(error)
                code_of_cell.append(_REFUSED)
        keys, codes = list(numbering), np.array([*code_of_cell, MISSING], np.int32)[place]
    if all(len(key) < 19 and WHOLE.fullmatch(key) for key in keys):  # as pandas writes 2.0
        column = Keyed(np.array([*map(int, keys), 0, 0], np.int64)[codes])
    else:
        column = Keyed(np.maximum(codes, MISSING), keys)
    return Keys(column, codes == MISSING, codes == _REFUSED, lambda row: causes[place[row]])


@lru_cache(2**16)
def _cell(cell: str) -> str | None:
    text = cell.strip()
    if text in _NO_VALUE:
        return None
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise BadInput("is a spreadsheet's error")
    if _ROUNDED.fullmatch(text):
        raise BadInput("is a long number that a spreadsheet rounded; save the column as text")
    return cell_key(text)


def _json(cell: str) -> str | None:
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        raise BadInput("is too large or too deeply nested for a key") from None
    if value in (None, "") or (isinstance(value, float) and math.isnan(value)):
        return None
    return state_key(value)


_READERS: dict[Kind, Callable[[str], str | None]] = {
    "cell": _cell,
    "json": _json,
    "text": state_key,
    "moment": state_key,
}
