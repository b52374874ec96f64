"""CSV and its kin: finding the header, and cutting the rows below it into pieces."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import polars as pl

from tdstream.files import pieces
from tdstream.files.columns import Columns, map_columns, recognised
from tdstream.files.options import Options
from tdstream.files.pieces import Piece
from tdstream_schemas.errors import BadInput

_DELIMITERS = ",;\t| "
_TITLE_LINES = 50
_SAMPLE = 50_000  # characters at each end of a line, which tell whether it is the header
_QUOTED_LINES = 1000  # in one cell


def delimited_pieces(
    head: str, file: TextIO, options: Options, share: Callable[[], float]
) -> Iterator[Piece]:
    """The pieces of a table whose text is `head` and then the rest of `file`."""
    line, delimiter, names = _header(head.split("\n", _TITLE_LINES)[:_TITLE_LINES], options)
    columns = map_columns(names, options.columns)
    text = "".join(head.split("\n", line)[line:])
    while text := text or file.read(pieces.CHARACTERS) + file.readline():
        data = text.encode()
        data += _rest_of_cell(data, file)
        table = _Table(data, line, delimiter, columns)
        yield Piece(columns, "cell", table.load, table.where, share(), delimiter == ";")
        line, text = line + _count(data, "\n"), ""


def _header(lines: list[str], options: Options) -> tuple[int, str, list[str]]:
    """The number, delimiter and fields of the line that names the most roles."""
    readings = [
        (number, delimiter, _fields(line[:_SAMPLE] + line[_SAMPLE:][-_SAMPLE:], delimiter))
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
    number, delimiter, _ = max(readings, key=merit)
    try:
        names = _fields(lines[number - 1], delimiter)
    except csv.Error as error:
        raise BadInput(f"line {number} can't be the header ({error})") from None
    if delimiter == " " and names[0] == "#":  # as numpy.savetxt writes
        del names[0]
    return number, delimiter, names


def _fields(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _rest_of_cell(data: bytes, file: TextIO) -> bytes:
    """The lines that close a quote which is open at the end of `data`."""
    lines: list[str] = []
    quotes = _count(data, '"') if b'"' in data else 0
    while quotes % 2 and len(lines) < _QUOTED_LINES and (line := file.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines).encode()


@dataclass
class _Table:
    data: bytes
    lines_before: int
    delimiter: str
    columns: Columns

    def load(self) -> pl.DataFrame:
        names, places = self.columns.names, self.columns.places
        cells = self._tidy_cells()
        if cells is None:
            cells = self._cells(self._squared().encode(), len(names) + 1)
            problem: pl.Expr = pl.nth(len(names))
        else:
            problem = pl.lit(None, pl.String)
        state, other = places["state"], next(place for role, place in places.items() if role != "state")
        if (cells.to_series(state) == names[state]).any():
            repeats = (pl.nth(state) == names[state]) & (pl.nth(other) == names[other])
            problem = pl.when(repeats).then(pl.lit("repeats the header")).otherwise(problem)
        if (cells.to_series(state).fill_null("") < "!").any():
            blank = pl.concat_str(pl.nth(range(len(names))), ignore_nulls=True).str.strip_chars(" \t") == ""
            problem = pl.when(blank).then(pl.lit("")).otherwise(problem)
        return cells.select(
            problem=problem, **{role: pl.nth(place) for role, place in places.items()}
        ).rechunk()

    def where(self, row: int) -> str:
        line, _ = next(itertools.islice(self._records(), row, None))
        return f"line {line}"

    def _tidy_cells(self) -> pl.DataFrame | None:
        """The cells, if every row is as wide as the header and its quotes are where they belong."""
        characters, width = np.frombuffer(self.data, np.uint8), len(self.columns.names)
        quotes = characters == ord('"') if b'"' in self.data else None
        if quotes is not None and (quotes[1:] & (characters[:-1] == ord(" "))).any():
            return None  # the parser would take a quote after a space for part of the cell
        try:
            cells = self._cells(self.data, width)
        except pl.exceptions.PolarsError:  # such as a row that is too long
            return None
        if not cells.to_series(-1).has_nulls():
            return cells
        # The parser pads a row that is too short without a word, so the delimiters are counted.
        if quotes is not None:
            characters = characters * (1 - np.bitwise_xor.accumulate(quotes.view(np.uint8)))
        lacking = len(cells) * (width - 1) - np.count_nonzero(characters == ord(self.delimiter))
        if lacking:
            ends = characters == ord("\n")
            lacking -= (ends[0] + np.count_nonzero(ends[1:] & ends[:-1])) * (width - 1)  # in empty lines
        return None if lacking else cells

    def _cells(self, data: bytes, width: int) -> pl.DataFrame:
        header = self.delimiter.join(map(str, range(width))) + "\n"  # or the first row would decide the width
        return pl.read_csv(
            header.encode() + data, separator=self.delimiter, infer_schema=False, null_values=""
        )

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
        """Each row, with the number of its first line."""
        text = self.data.decode()
        if self.delimiter != " " and '" ' in text:  # spaces after a closing quote
            text = re.sub(rf'("[^"]*")(?: +(?=[{self.delimiter}\n]|\Z))?', r"\1", text)
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.lines_before + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.lines_before + reader.line_num + 1
        except csv.Error as error:
            raise BadInput(
                f"line {line} has a quote that isn't closed where its cell ends ({error})"
            ) from None
