"""A piece's states, actions and labels as keys. Each distinct cell is read once."""

import datetime
import json
import math
import re
import uuid
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tdstream.files.pieces import Spelling
from tdstream.files.rows import WHOLE, Mask
from tdstream.files.series import distinct, mask
from tdstream_schemas.batch import MISSING, Keyed
from tdstream_schemas.cells import NOT_PLAIN, PLAIN, cell_key
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

# What programs write for no value. `None` and `NA` are as likely to be somebody's labels.
_NO_VALUE = frozenset({"", "nan", "NaN", "<NA>", "NULL", "null", "\\N", "#N/A"})
_SPREADSHEET_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NUM!|NULL!|NAME\?|#{2,})")
_ROUNDED = re.compile(r"[1-9]([.,][0-9]{1,5})?E\+(1[1-9]|[2-9][0-9])")
_REFUSED = -2
_SAMPLE = 20_000


class Keys(NamedTuple):
    """A column in which a missing or refused cell has any code."""

    column: Keyed
    missing: Mask
    refused: Mask
    cause: Callable[[int], str]  # why a row's cell was refused


def read_keys(cells: pl.Series, spelling: Spelling, are_sessions: bool) -> Keys:
    """Sessions are told apart by hashes, so their keys may repeat."""
    # A look at the first rows spares a column of names the whole attempt.
    if (
        _whole_numbers(cells.head(100), spelling) is None
        or (whole := _whole_numbers(cells, spelling)) is None
    ):
        return _distinct_cells(cells, spelling, are_sessions)
    numbers = whole.fill_null(0).to_numpy()
    return Keys(Keyed(numbers), mask(cells.is_null()), np.zeros(len(cells), np.bool_), str)


def _whole_numbers(cells: pl.Series, spelling: Spelling) -> pl.Series | None:
    """The cells as 64-bit integers, if each is exactly one or empty."""
    kind = cells.dtype
    if not (spelling != "typed" or kind.is_integer() or kind.is_float() or kind == pl.Boolean):
        return None
    numbers = cells.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(kind, strict=False).equals(cells) else None


def _distinct_cells(cells: pl.Series, spelling: Spelling, are_sessions: bool) -> Keys:
    if are_sessions and _are_shuffled(cells):
        place, different = np.arange(len(cells), dtype=np.int32), cells
    else:
        place, different = distinct(cells)
    values, read = different.to_list(), _READERS[spelling]
    causes: dict[int, str] = {}
    if spelling != "json" and cells.dtype == pl.String and _are_plain(different):
        keys, codes = values, place
    else:
        numbering: dict[str, int] = {}
        code_of_cell = []
        for value in values:
            try:
                key = read(value)
                code_of_cell.append(MISSING if key is None else numbering.setdefault(key, len(numbering)))
            except BadInput as error:
                causes[len(code_of_cell)] = str(error)
                code_of_cell.append(_REFUSED)
        keys, codes = list(numbering), np.array([*code_of_cell, MISSING], np.int32).take(place)
    if all(len(key) < 19 and WHOLE.fullmatch(key) for key in keys):  # as pandas writes 2.0
        column = Keyed(np.array([*map(int, keys), 0, 0], np.int64).take(codes))
    else:
        column = Keyed(np.maximum(codes, MISSING), keys)
    return Keys(column, codes == MISSING, codes == _REFUSED, lambda row: causes[place[row]])


def _are_shuffled(cells: pl.Series) -> bool:
    """Whether so few repeat that finding those would take longer than reading them all."""
    return not cells.has_nulls() and cells.head(_SAMPLE).n_unique() > 0.95 * _SAMPLE


def _are_plain(cells: pl.Series) -> bool:
    return cells.str.contains(f"^{PLAIN}$").all() and not cells.str.contains(f"^(?:{NOT_PLAIN})").any()


@lru_cache(2**16)
def _cell(cell: str) -> str | None:
    text = cell.removeprefix("\ufeff").strip()
    if text in _NO_VALUE:
        return None
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise BadInput("is a spreadsheet's error")
    if _ROUNDED.fullmatch(text):
        raise BadInput("is a long number that a spreadsheet rounded; save the column as text")
    return cell_key(text)


@lru_cache(2**16)
def _json(cell: str) -> str | None:
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        raise BadInput("is too large or too deeply nested for a key") from None
    return None if value in (None, "") or _is_nan(value) else state_key(value)


def _typed(value: Any) -> str | None:
    return None if _is_nan(value) else state_key(_plain(value))


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _plain(value: Any) -> Any:
    """The value, with the types that only Parquet has as numbers or text."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(name): _plain(item) for name, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):  # text that its writer didn't mark as such, or a UUID
        text = value.decode(errors="replace")
        if text.isprintable() and "\ufffd" not in text:
            return text
        return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()
    return str(value) if isinstance(value, datetime.date | datetime.time | datetime.timedelta) else value


_READERS: dict[Spelling, Callable[[Any], str | None]] = {"cell": _cell, "json": _json, "typed": _typed}
