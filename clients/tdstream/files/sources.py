"""From a path to checked rows, whatever the file's format."""

import codecs
import gzip
import io
import os
import shutil
import uuid
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from tdstream.files import minari_sets, pieces
from tdstream.files.checking import Checked, check
from tdstream.files.columns import Columns, Shape
from tdstream.files.delimited import delimited_pieces
from tdstream.files.faults import cause
from tdstream.files.numbers import Marks
from tdstream.files.options import FilePath, Options, Progress
from tdstream.files.parquet import exported_settings, parquet_pieces
from tdstream.files.pieces import Piece
from tdstream.files.records import is_json, record_pieces
from tdstream.files.rows import Rows
from tdstream_schemas.errors import BadInput

SKIP_ADVICE = "--skip-bad-rows passes over bad rows"
_READERS = 2
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip file, such as .xlsx or .npz",
    b"\xd0\xcf\x11\xe0": "an Excel file",
    b"\x89HDF": "an HDF5 file; for a Minari data set, name its folder",
    b"\x93NUMPY": "a NumPy file",
    b"ARROW1": "an Arrow file",
    b"SQLite format": "a SQLite database",
}


class Source:
    """One file. What it has found out about itself is complete once `rows` is exhausted."""

    def __init__(self, path: FilePath, options: Options, scratch: Path) -> None:
        self.name = os.fspath(path)
        self.shape: Shape = "transitions"
        self.columns: Columns | None = None
        self.settings: dict[str, Any] | None = None  # of the stream that this is an export of
        self.skipped = 0
        self.first_fault: str | None = None
        self._options, self._scratch = options, scratch
        self._marks: Marks = {}

    def rows(self, progress: Progress) -> Iterator[Rows]:
        """The file's rows in order; at least one, or an error."""
        doing, count = f"Reading {self.name}", 0
        with self._named():
            folder = minari_sets.find(self.name)
            for rows, share in minari_sets.read(folder) if folder else self._checked():
                progress(doing, share)
                if len(rows.batch):
                    count += len(rows.batch)
                    yield rows
            if count == self.skipped:
                raise BadInput(f"has no good row: {self.first_fault}" if count else "has no rows")

    def _checked(self) -> Iterator[tuple[Rows, float]]:
        waiting: deque[tuple[Piece, Future[Checked]]] = deque()
        with ThreadPoolExecutor(_READERS) as pool:
            for piece in self._pieces():
                waiting.append((piece, pool.submit(check, piece, self._options, self._marks)))
                if len(waiting) > _READERS:
                    yield self._accepted(*waiting.popleft())
            while waiting:
                yield self._accepted(*waiting.popleft())

    def _accepted(self, piece: Piece, checking: Future[Checked]) -> tuple[Rows, float]:
        # The piece may have been checked before an earlier one showed a column's decimal mark.
        stands = not checking.exception() and all(
            self._marks.get(role, mark) == mark for role, mark in checking.result().marks.items()
        )
        rows, fault, marks = checking.result() if stands else check(piece, self._options, self._marks)
        self._marks = self._marks | marks
        timed = "time" in piece.columns.places
        if self.columns and (piece.columns.shape, timed) != (self.shape, "time" in self.columns.places):
            raise BadInput(f"begins as {self.columns}, but goes on as {piece.columns}")
        self.columns, self.shape = piece.columns, piece.columns.shape
        if fault and not self._options.skip_bad_rows:
            raise BadInput(f"{fault}. Nothing was taken in; {SKIP_ADVICE}")
        self.skipped += int(rows.gap.sum())
        self.first_fault = self.first_fault or fault
        return rows, piece.share

    def _pieces(self) -> Iterator[Piece]:
        with ExitStack() as stack:
            raw = stack.enter_context(
                open(0 if self.name == "-" else self.name, "rb", closefd=self.name != "-")
            )
            size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0
            file: Any = stack.enter_context(gzip.open(raw)) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            opening = file.peek(16)
            if opening.startswith(b"PAR1"):
                plain = file is raw and size > 0 and self.name != "-"
                path = Path(self.name).absolute() if plain else self._copied(file)
                self.settings = exported_settings(path)
                yield from parquet_pieces(path, self._options)
                return
            for magic, what in _OTHER_FORMATS.items():
                if opening.startswith(magic):
                    raise BadInput(f"is {what}. CSV, TSV, JSON, JSON Lines and Parquet can be read")

            def share() -> float:
                return min(1, raw.tell() / size) if size else 0

            text = stack.enter_context(io.TextIOWrapper(file, self._options.encoding))
            head = text.read(pieces.CHARACTERS) + text.readline()
            if "\0" in head[:4]:
                raise UnicodeError
            if not head.strip():
                raise BadInput("is empty")
            if is_json(head):
                yield from record_pieces(head, text, self._options, share)
            else:
                yield from delimited_pieces(head, text, self._options, share)

    def _copied(self, file: IO[bytes]) -> Path:
        path = self._scratch / f"{uuid.uuid4().hex}.parquet"
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return path

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Put the file's name before whatever goes wrong with it."""
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{self.name}: {error}") from None
        except UnicodeError:
            encoding = codecs.lookup(self._options.encoding).name.removesuffix("-sig")
            advice = "save it as UTF-8, or give its --encoding, such as cp1252 or utf-16"
            raise BadInput(f"{self.name}: is not {encoding} text; {advice}") from None
        except IsADirectoryError:
            raise BadInput(
                f"{self.name}: is a folder, but no Minari data set; name the files in it"
            ) from None
        except (
            OSError,
            EOFError,
            zlib.error,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            raise BadInput(f"{self.name}: can't be read: {cause(error)}") from None
