"""A piece: as much of a file as is read at once, in one form whatever the file's format."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tdstream.files.columns import Columns
from tdstream.files.database import Database

CHARACTERS = 8 * 2**20
KEY_ROLES = ("state", "next_state", "action", "agent", "episode")

# cell: untyped text, to be read as a value. json: a value's JSON. text: a string and nothing else.
# The others are typed columns.
Kind = Literal["cell", "json", "text", "whole", "number", "flag", "moment", "nested"]


class Piece(NamedTuple):
    """`load` makes the table `piece`, with a column for each role and one named `problem`.

    A row's problem is NULL, or why the row is no row of the table, or '' if the row is blank.
    """

    columns: Columns
    kinds: dict[str, Kind]
    load: Callable[[Database], dict[str, Kind] | None]  # may return kinds that it has narrowed
    where: Callable[[int], str]  # a row's place in the file, as "line 7"
    share: float  # of the file that is read with this piece
    semicolons: bool = False  # between the fields, as where the decimal mark is a comma
