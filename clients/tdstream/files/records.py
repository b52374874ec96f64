"""JSON Lines and JSON: records with named fields, cut into pieces."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from tdstream.files import pieces
from tdstream.files.columns import Columns, map_columns
from tdstream.files.database import Database
from tdstream.files.options import Options
from tdstream.files.pieces import KEY_ROLES, Kind, Piece
from tdstream_schemas.errors import BadInput

_RECORDS = 50_000
_LINES = "(SELECT unnest(string_split($text, chr(10))) AS line)"
_IS_RECORD = r"regexp_matches(line, '^\s*\{') AND json_valid(line)"
_BETWEEN = re.compile(r"[\s,]*")


class Records:
    """Makes pieces of lines of JSON. A field may first appear on any line, so the names seen are kept."""

    def __init__(self, database: Database, options: Options, unit: str = "line") -> None:
        self._database, self._options, self._unit = database, options, unit
        self._names: dict[str, None] = {}
        self._lines = 0

    def piece(self, text: str, share: float, may_be_ending: bool = False) -> Piece:
        """The next piece. With `may_be_ending`, rows with rewards and flags needn't show a next state."""
        found = self._database.execute(
            f"""SELECT json_keys(line) FROM (SELECT line, row_number() OVER () AS row FROM {_LINES})
                WHERE {_IS_RECORD} GROUP BY ALL ORDER BY min(row)""",
            {"text": text},
        ).fetchall()
        self._names.update(dict.fromkeys(name for (names,) in found for name in names))
        before, self._lines = self._lines, self._lines + text.count("\n")
        if not self._names:
            raise BadInput(f"{self._unit} {before + 1} is not a JSON object")
        columns = map_columns([*self._names], self._options.columns)
        roles = columns.places.keys()
        if (
            may_be_ending
            and "next_state" not in roles
            and "reward" in roles
            and roles & {"terminated", "done"}
        ):
            columns = map_columns([*self._names, "next_state"], self._options.columns)
        kinds: dict[str, Kind] = {role: "json" if role in KEY_ROLES else "cell" for role in columns.places}
        return Piece(
            columns,
            kinds,
            lambda database: _load(database, text, columns),
            lambda row: f"{self._unit} {before + row + 1}",
            share,
        )


def _load(database: Database, text: str, columns: Columns) -> None:
    pointers = [
        "/" + columns.names[at].replace("~", "~0").replace("/", "~1") for at in columns.places.values()
    ]
    roles = ", ".join(
        f"""nullif(fields[{at}]::VARCHAR, 'null') AS "{role}" """
        if role in KEY_ROLES
        else f"""fields[{at}] ->> '$' AS "{role}" """
        for at, role in enumerate(columns.places, 1)
    )
    database.execute(
        f"""CREATE TEMP TABLE piece AS
            SELECT {roles},
              CASE WHEN fields NOTNULL THEN NULL WHEN regexp_full_match(line, '[[:space:]]*') THEN ''
                ELSE 'is not a JSON object' END AS problem
            FROM (SELECT line, CASE WHEN {_IS_RECORD} THEN json_extract(line, $pointers) END AS fields
                  FROM {_LINES})""",
        {"text": text, "pointers": pointers},
    )


def is_json(head: str) -> bool:
    """Whether text opens with an object or an array of them, perhaps below a comment or a code fence."""
    return re.match(r'(\s*(//|```).*\n)?\s*(\[\s*)?(\{\s*["}]|\]\s*$)', head) is not None


def record_pieces(
    head: str, file: TextIO, options: Options, database: Database, share: Callable[[], float]
) -> Iterator[Piece]:
    """The pieces of the JSON whose text is `head` and then the rest of `file`."""
    opening, _, rest = head.lstrip().partition("\n")
    if not opening.startswith("[") and rest.strip() and not re.match(r'\s*"', rest):
        records, text = Records(database, options), head
        while text:
            yield records.piece(text, share())
            text = file.read(pieces.CHARACTERS) + file.readline()
    else:
        records, lines = Records(database, options, "record"), _document(head + file.read())
        while text := "".join(itertools.islice(lines, _RECORDS)):
            yield records.piece(text, share())


def _document(text: str) -> Iterator[str]:
    """As lines, the records of an array, of indented objects, or of one object that holds them all."""
    decoder = json.JSONDecoder()
    text = text.rstrip()
    position, in_array = len(text) - len(text.lstrip()), text.lstrip().startswith("[")
    if in_array and not text.endswith("]"):
        raise BadInput("opens a JSON array that isn't closed; it may have been cut short")
    start = position = position + in_array
    try:
        while (position := _BETWEEN.match(text, position).end()) < len(text) - in_array:  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, position)
            if not in_array and (position, end) == (start, len(text)) and isinstance(value, dict):
                yield from (json.dumps(record) + "\n" for record in _unwrapped(value))
            else:
                yield text[position:end].replace("\n", " ") + "\n"
            position = end
    except (ValueError, RecursionError) as error:
        raise BadInput(f"is not valid JSON: {error}") from None


def _unwrapped(document: dict[str, Any]) -> list[Any]:
    """The records in `{"data": [record, ...]}`, in an object of columns, or the one that `document` is."""
    if not all(isinstance(value, list | dict) for value in document.values()) or len(document) == 1:
        lists = [
            value
            for value in document.values()
            if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
        ]
        return lists[0] if len(lists) == 1 else [document]
    if isinstance(document.get("data"), list) and "schema" in document:  # pandas' orient="table"
        return list(document["data"])
    # pandas writes a column as an object, keyed by the row's index.
    columns = [list(value.values()) if isinstance(value, dict) else value for value in document.values()]
    if len(set(map(len, columns))) > 1:
        lengths = ", ".join(f"{name} {len(column):,}" for name, column in zip(document, columns, strict=True))
        raise BadInput(f"holds columns of different lengths: {lengths:.200}")
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
