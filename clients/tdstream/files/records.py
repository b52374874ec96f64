"""JSON Lines and JSON: records with named fields, cut into pieces."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial, reduce
from operator import iadd
from typing import Any, NamedTuple, TextIO

import msgspec
import polars as pl
from msgspec.structs import astuple

from tdstream.files import pieces
from tdstream.files.columns import Columns, map_columns, may_have_role
from tdstream.files.options import Options
from tdstream.files.pieces import KEY_ROLES, Piece
from tdstream_schemas.errors import BadInput

_RECORDS = 50_000
_RUN = 1000  # lines, whose objects then stay in the processor's cache
_NAMES = 64  # past these, only names that may have a role are kept
_BETWEEN = re.compile(r"[\s,]*")
_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])

Record = dict[str, Any]  # each field's JSON, as bytes


class _Run(NamedTuple):
    fields: dict[str, bytes]  # each one's JSON, a line for each record
    problems: list[str | None]


class Records:
    """Makes pieces of lines of JSON. A field may first appear on any line, so the names seen are kept."""

    def __init__(self, options: Options, unit: str = "line") -> None:
        self._options, self._unit = options, unit
        self._names: dict[str, None] = {}
        self._may_have_role = lru_cache(2**12)(partial(may_have_role, chosen=options.columns))
        self._lines = 0

    def piece(self, text: str, share: float, may_be_ending: bool = False) -> Piece:
        """The next piece. With `may_be_ending`, rows with rewards and flags needn't show a next state."""
        lines = text.split("\n")
        if text.endswith("\n"):
            lines.pop()
        runs = [self._read(lines[start : start + _RUN]) for start in range(0, len(lines), _RUN)]
        before, self._lines = self._lines, self._lines + len(lines)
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
        load = partial(_load, runs, columns)
        return Piece(columns, "json", load, lambda row: f"{self._unit} {before + row + 1}", share)

    def _read(self, lines: list[str]) -> _Run:
        with suppress(
            msgspec.DecodeError, ValueError, RecursionError
        ):  # unless a line is odd, or has a new name
            names = tuple(self._names)
            values: list[Any] = reduce(iadd, map(astuple, map(_decoder(names).decode, lines)), [])
            fields = {
                name: b"\n".join(values[place :: len(names)])
                for place, name in enumerate(names)
                if self._may_have_role(name)
            }
            return _Run(fields, [None] * len(lines))
        records, problems = _records(lines)
        fields = {}
        for name in dict.fromkeys(itertools.chain.from_iterable(records)):
            if wanted := self._may_have_role(name):
                fields[name] = b"\n".join([record.get(name, b"null") for record in records])
            if wanted or len(self._names) < _NAMES:
                self._names[name] = None
        return _Run(fields, problems)


@lru_cache(1)
def _decoder(names: tuple[str, ...]) -> Any:
    """For records of only these names. It takes half the time of one for any."""
    spellings = {f"field{place}": name for place, name in enumerate(names)}
    fields = [(field, msgspec.Raw, b"null") for field in spellings]
    record = msgspec.defstruct("Record", fields, rename=spellings, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(record)


def _records(lines: list[str]) -> tuple[list[Record], list[str | None]]:
    """Each line's record and problem."""
    records: list[Record] = []
    problems: list[str | None] = [None] * len(lines)
    for line in lines:
        try:
            records.append(_DECODER.decode(line))
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            if (record := _leniently(line)) is None:
                problems[len(records)] = "is not a JSON object" if line.strip() else ""
            records.append(record or {})
    return records, problems


def _leniently(line: str) -> Record | None:
    """Python writes NaN into JSON. It is read, so that it can count as missing or be refused by name."""
    try:
        found = json.loads(line)
        return {name: json.dumps(value).encode() for name, value in found.items()}
    except (ValueError, RecursionError, AttributeError):
        return None


def _load(runs: list[_Run], columns: Columns) -> pl.DataFrame:
    table = {"problem": pl.Series(reduce(iadd, (run.problems for run in runs), []), dtype=pl.String)}
    for role in columns.places:
        name = columns.name(role)
        lines = b"\n".join(run.fields.get(name) or b"\n".join([b"null"] * len(run.problems)) for run in runs)
        cells = pl.Series([lines]).cast(pl.String).str.split("\n").item().replace("null", None)
        if role not in KEY_ROLES and (quoted := cells.str.starts_with('"')).any():
            cells = cells.str.json_path_match("$").zip_with(quoted, cells)
        table[role] = cells
    return pl.DataFrame(table)


def is_json(head: str) -> bool:
    """Whether text opens with an object or an array of them, perhaps below a comment or a code fence."""
    return re.match(r'(\s*(//|```).*\n)?\s*(\[\s*)?(\{\s*["}]|\]\s*$)', head) is not None


def record_pieces(head: str, file: TextIO, options: Options, share: Callable[[], float]) -> Iterator[Piece]:
    """The pieces of the JSON whose text is `head` and then the rest of `file`."""
    opening, _, rest = head.lstrip().partition("\n")
    if not opening.startswith("[") and rest.strip() and not re.match(r'\s*"', rest):
        records, text = Records(options), head
        while text:
            yield records.piece(text, share())
            text = file.read(pieces.CHARACTERS) + file.readline()
    else:
        records, lines = Records(options, "record"), _document(head + file.read())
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
