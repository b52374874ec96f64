"""JSON Lines from standard input, fed as they arrive."""

import codecs
import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tdstream.client import Client
from tdstream.files import pieces
from tdstream.files.checking import check
from tdstream.files.deliveries import set_apart, sized
from tdstream.files.endings import Endings
from tdstream.files.numbers import Marks
from tdstream.files.options import Options
from tdstream.files.records import Records
from tdstream.files.rows import Rows
from tdstream.files.sources import SKIP_ADVICE
from tdstream.files.wishes import Wishes, changes
from tdstream_schemas import limits
from tdstream_schemas.batch import TRUNCATED, Batch
from tdstream_schemas.errors import BadInput


@dataclass
class Live:
    client: Client
    stream: str
    status: dict[str, Any] | None
    options: Options
    wishes: Wishes
    tell: Callable[[str], None]

    def run(self) -> tuple[int, int, int]:
        """Feed until the input ends. Returns the rows added, already there and skipped."""
        self._label = f"input-{uuid.uuid4().hex[:16]}"
        self._mapping = ""
        self._marks: Marks = {}
        self._added = self._skipped = 0
        records = Records(self.options)
        try:
            for text in _arriving(self.options.encoding):
                if self._mapping or text.strip():
                    self._feed(records, text)
        except UnicodeError:
            raise BadInput(
                f"standard input is not UTF-8 text; give its --encoding. {self._so_far()}"
            ) from None
        return self._added, 0, self._skipped

    def _feed(self, records: Records, text: str) -> None:
        try:
            # The first lines to arrive may all be last steps, which have no next state.
            piece = records.piece(text, 0, may_be_ending=not self._expects_events())
        except BadInput as error:
            raise BadInput(f"standard input must be JSON Lines: {error}. {self._so_far()}") from None
        rows, fault, self._marks = check(piece, self.options, self._marks)
        if str(piece.columns) != self._mapping:
            if not self._mapping:
                self._configure(events=piece.columns.shape == "events")
            self._mapping = str(piece.columns)
            self.tell(f"standard input: {self._mapping}")
        if fault and not self.options.skip_bad_rows:
            self._post(rows.batch.rows(slice(int(rows.gap.argmax()))))
            raise BadInput(f"standard input: {fault}. {self._so_far()}; {SKIP_ADVICE}")
        if fault:
            self._skipped += int(rows.gap.sum())
            self.tell(f"standard input: skipped {fault}")
        self._post(_cut(rows) if fault else rows.batch)

    def _expects_events(self) -> bool:
        asked = self.wishes.settings(events=True).keys() - {"gamma"}
        return bool(asked) or (self.status or {}).get("kind") == "events"

    def _configure(self, events: bool) -> None:
        asked = self.wishes.settings(events)
        # A live feed may well come from a policy that changes, so it keeps the service's own `follow`.
        settings = (
            changes(asked, self.status)
            if self.status
            else {"kind": "events" if events else "transitions"} | asked
        )
        if settings:
            self.client.configure(self.stream, **settings)

    def _post(self, batch: Batch) -> None:
        # Live events keep their labels, for a session may go on in another process.
        for part in sized(batch if batch.next_state is None else set_apart(batch, self._label)):
            if len(part):
                self.client.post_batch(self.stream, part)
                self._added += len(part)

    def _so_far(self) -> str:
        return f"Rows fed before that: {self._added:,}"


def _cut(rows: Rows) -> Batch:
    """The rows that can be fed, with trajectories truncated at the gaps."""
    if rows.batch.next_state is None:  # a bad event can still be where the one before it led
        rows.batch.flags[rows.gap] = TRUNCATED
        return rows.batch.rows(~(rows.stateless | rows.unplaced))
    endings = Endings()
    endings.add(rows, rows.trajectories())
    batch = rows.batch.rows(~rows.gap)
    batch.flags[endings.settle(close=False)[0]] = TRUNCATED
    return batch


def _arriving(encoding: str) -> Iterator[str]:
    """Whole lines, as many at a time as have arrived."""
    decoder, rest = codecs.getincrementaldecoder(encoding)(), ""
    while data := os.read(0, pieces.CHARACTERS):
        lines, end, rest = (rest + decoder.decode(data)).rpartition("\n")
        if end:
            yield lines + end
        if len(rest) > limits.MESSAGE_BYTES:
            raise BadInput(f"standard input has a line of more than {limits.MESSAGE_BYTES:,} characters")
    yield rest + decoder.decode(b"", final=True)
