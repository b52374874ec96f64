"""CSV and its kin: finding the header, and cutting the rows below it into pieces."""

import csv
import io
import itertools
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import duckdb

from tdstream.files import pieces
from tdstream.files.columns import Columns, map_columns, recognised
from tdstream.files.database import Database
from tdstream.files.options import Options
from tdstream.files.pieces import KEY_ROLES, Kind, Piece
from tdstream.files.rows import WHOLE
from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput

_DELIMITERS = ",;\t| "
_TITLE_LINES = 50
_QUOTED_LINES = 1000  # in one cell


class _Typed(NamedTuple):
    looks: re.Pattern[str]
    sql_type: str
    faithful: str  # SQL: nothing is lost in reading `cell` as `value`


_TYPED = {
    "whole": _Typed(WHOLE, "BIGINT", "{value}::VARCHAR = {cell}"),
    "number": _Typed(re.compile(r"[-+.eE0-9]+"), "DOUBLE", f"abs({{value}}) <= {limits.REWARD}"),
    "flag": _Typed(re.compile("(?i)true|false|0|1"), "BOOLEAN", "{value} NOTNULL"),
}


def delimited_pieces(
    head: str, file: TextIO, options: Options, scratch: Path, share: Callable[[], float]
) -> Iterator[Piece]:
    """The pieces of a table whose text is `head` and then the rest of `file`."""
    line, delimiter, names = _header(head.split("\n", _TITLE_LINES)[:_TITLE_LINES], options)
    columns = map_columns(names, options.columns)
    text = "".join(head.split("\n", line)[line:])
    while text := text or file.read(pieces.CHARACTERS) + file.readline():
        text += _rest_of_cell(text, file)
        table = _Table(text, line, delimiter, columns, scratch, delimiter != ";" and options.decimal != ",")
        kinds: dict[str, Kind] = dict.fromkeys(columns.places, "cell")
        yield Piece(columns, kinds, table.load, table.where, share(), delimiter == ";")
        line, text = line + text.count("\n"), ""


def _header(lines: list[str], options: Options) -> tuple[int, str, list[str]]:
    """The number, delimiter and fields of the line that names the most roles."""
    readings = [
        (number, delimiter, next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        # Spaces separate the words of a title too, so they count only where nothing else does.
        if line.strip() and (delimiter != " " or not set(line) & set(_DELIMITERS[:-1]))
    ]

    def merit(reading: tuple[int, str, list[str]]) -> tuple[int, bool]:
        _, delimiter, names = reading
        return recognised(names, options.columns), delimiter != " " and len(names) > 1

    if not readings:
        raise BadInput(f"has no header in its first {_TITLE_LINES} lines")
    number, delimiter, names = max(readings, key=merit)
    if delimiter == " " and names[0] == "#":  # as numpy.savetxt writes
        del names[0]
    return number, delimiter, names


def _rest_of_cell(text: str, file: TextIO) -> str:
    """The lines that close a quote which is open at the end of `text`."""
    lines: list[str] = []
    quotes = text.count('"')
    while quotes % 2 and len(lines) < _QUOTED_LINES and (line := file.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _converted(cell: str, kind: Kind | None) -> str:
    if kind is None:
        return cell
    value = f"try_cast({cell} AS {_TYPED[kind].sql_type})"
    faithful = _TYPED[kind].faithful.format(cell=cell, value=value)
    return f"CASE WHEN {faithful} THEN {value} WHEN {cell} NOTNULL THEN error('not {kind}') END"


@dataclass
class _Table:
    text: str
    lines_before: int
    delimiter: str
    columns: Columns
    scratch: Path
    decimal_points: bool

    def load(self, database: Database) -> dict[str, Kind]:
        # DuckDB would take a quote after several spaces for part of the cell.
        if '"' not in self.text or '  "' not in self.text:
            likely = self._likely_kinds()
            for kinds in [likely, {}] if likely else [{}]:
                # Raised where a cell is of another kind, or a row of another width.
                with suppress(duckdb.InvalidInputException):
                    self._load(database, self.text, kinds, with_problems=False)
                    return kinds
        self._load(database, self._squared(), {}, with_problems=True)
        return {}

    def _likely_kinds(self) -> dict[str, Kind]:
        """The columns whose first cells are plainly typed. Converting those in the scan is much quicker."""
        sample = [line.split(self.delimiter) for line in self.text[:2000].split("\n")[:-1]]
        kinds: dict[str, Kind] = {}
        for role, place in self.columns.places.items():
            kind: Kind = "whole" if role in KEY_ROLES else "number" if role == "reward" else "flag"
            if role != "time" and (kind != "number" or self.decimal_points):
                cells = [row[place] for row in sample if len(row) == len(self.columns.names) and row[place]]
                if cells and all(map(_TYPED[kind].looks.fullmatch, cells)):
                    kinds[role] = kind
        return kinds

    def where(self, row: int) -> str:
        line, _ = next(itertools.islice(self._records(), row, None))
        return f"line {line}"

    def _load(self, database: Database, text: str, kinds: dict[str, Kind], with_problems: bool) -> None:
        cells = [f"c{place}" for place in range(len(self.columns.names))]
        types = dict.fromkeys(cells + ["problem"] * with_problems, "VARCHAR")
        roles = ", ".join(
            f'{_converted(f"c{place}", kinds.get(role))} AS "{role}"'
            for role, place in self.columns.places.items()
        )
        state = self.columns.places["state"]
        other = next(place for role, place in self.columns.places.items() if role != "state")
        problem = "problem" if with_problems else "NULL"
        path = self.scratch / f"{uuid.uuid4().hex}.csv"
        path.write_bytes(text.encode())
        try:
            database.execute(
                f"""CREATE TEMP TABLE piece AS SELECT {roles}, CASE
                      WHEN c{state} IS NULL OR c{state} < '!' THEN
                        CASE WHEN trim(concat({", ".join(cells)}), ' \t') = '' THEN ''
                        ELSE {problem} END
                      WHEN c{state} = $state AND c{other} = $other THEN 'repeats the header'
                      ELSE {problem} END AS problem
                    FROM read_csv($path, columns = $types, delim = $delimiter, quote = '"', escape = '"',
                      header = false, auto_detect = false, strict_mode = true, hive_partitioning = false,
                      buffer_size = $size, max_line_size = $size)""",
                {
                    "path": str(path),
                    "types": types,
                    "delimiter": self.delimiter,
                    "size": path.stat().st_size + 1024,
                    "state": self.columns.names[state],
                    "other": self.columns.names[other],
                },
            )
        finally:
            path.unlink()

    def _squared(self) -> str:
        """The text with every row as wide as the header, and then a cell for what was wrong with it."""
        names = self.columns.names
        width = len(names)
        least = max(place for place, name in enumerate(names, 1) if name.strip())
        squared = io.StringIO()
        writer = csv.writer(squared, delimiter=self.delimiter, lineterminator="\n")
        for _, cells in self._records():
            problem = None
            if len(cells) < least or "".join(cells[width:]).strip():
                problem = f"has {len(cells)} field{'s' * (len(cells) != 1)}, but the header has {width}"
                if len(cells) > width:
                    problem += f"; a value that holds {self.delimiter!r} needs quotes around it"
            writer.writerow([*(cells + [""] * width)[:width], problem])
        return squared.getvalue()

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that isn't an empty line, with the number of its first line."""
        reader = csv.reader(
            io.StringIO(self.text), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        line = self.lines_before + 1
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = self.lines_before + reader.line_num + 1
        except csv.Error as error:
            raise BadInput(
                f"line {line} has a quote that isn't closed where its cell ends ({error})"
            ) from None
