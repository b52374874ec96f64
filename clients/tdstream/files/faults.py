"""The bad rows of a piece, and words for the first of them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from tdstream.files.pieces import Piece
from tdstream.files.rows import Mask


class Faults:
    def __init__(self, table: pl.DataFrame, piece: Piece, blank: Mask) -> None:
        self._table, self._piece, self._blank = table, piece, blank
        self.rows = np.zeros(len(blank), np.bool_)
        self.first_row = len(blank)
        self.message: str | None = None

    def add(self, bad: Mask, role: str | None, cause: str | Callable[[int], str]) -> None:
        """Mark rows as bad for what their `role` cell holds, or as a whole."""
        if not bad.any() or not (bad := bad & ~self._blank).any():
            return
        self.rows |= bad
        if (row := int(bad.argmax())) < self.first_row:
            self.first_row = row
            self.message = self.about(row, role, cause if isinstance(cause, str) else cause(row))

    def about(self, row: int, role: str | None, words: str) -> str:
        """`words` after the row's place, and the column and what it holds there."""
        if role is None or role not in self._piece.columns.places:
            return f"{self._piece.where(row)} {words}"
        (value,) = self._table[role].slice(row, 1).to_list()
        cell = "" if value is None else str(value).strip()
        shown = f"{cell[:60] + '...' * (len(cell) > 60)!r} " if cell else ""
        return f"{self._piece.where(row)}, column {self._piece.columns.name(role)!r}: {shown}{words}"


def cause(error: BaseException) -> str:
    """The system's or a library's error, without the advice that follows it."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
