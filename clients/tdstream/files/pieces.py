"""A piece: as much of a file as is read at once, in one form whatever the file's format."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import polars as pl

from tdstream.files.columns import Columns

CHARACTERS = 8 * 2**20
KEY_ROLES = ("state", "next_state", "action", "agent", "episode")

# What a string among the keys is. cell: untyped text, to be read as a value. json: a value's JSON.
# typed: a string and nothing else.
Spelling = Literal["cell", "json", "typed"]


class Piece(NamedTuple):
    """`load` gives a column for each role and one named `problem`.

    A row's problem is null, or why the row is no row of the table, or '' if the row is blank.
    """

    columns: Columns
    spelling: Spelling
    load: Callable[[], pl.DataFrame]
    where: Callable[[int], str]  # a row's place in the file, as "line 7"
    share: float  # of the file that is read with this piece
    semicolons: bool = False  # between the fields, as where the decimal mark is a comma
