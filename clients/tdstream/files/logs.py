"""Files as logs that are checked, in order and ready to feed."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tdstream.files.endings import Endings
from tdstream.files.faults import cause
from tdstream.files.flat import Pairing
from tdstream.files.lookalikes import Lookalikes, rarely_repeat
from tdstream.files.options import FilePath, Options, Progress, quietly
from tdstream.files.rows import Rows, fingerprints
from tdstream.files.sessions import Sessions
from tdstream.files.sources import Source
from tdstream.files.spool import Digests, Spool
from tdstream_schemas.errors import BadInput, Unavailable


@dataclass
class TransitionLog:
    """One file of transitions or flat arrays."""

    source: Source
    spool: Spool
    digests: Digests


@dataclass
class EventLog:
    """All the event files that were given together."""

    name: str
    spool: Spool
    files: list[str]  # their digests
    states: Sequence[str]
    rewarded: bool  # by a column of its own


@dataclass
class Logs:
    """Transition logs or one event log, never both."""

    sources: list[Source] = field(default_factory=list)
    transitions: list[TransitionLog] = field(default_factory=list)
    events: EventLog | None = None
    notes: list[str] = field(default_factory=list)


@contextmanager
def read_logs(paths: Sequence[FilePath], options: Options, progress: Progress = quietly) -> Iterator[Logs]:
    """Read and check every file. The logs wait in a temporary folder until the block ends."""
    if not paths:
        raise BadInput("name at least one file")
    with tempfile.TemporaryDirectory(prefix="tdstream-") as folder:
        try:
            logs = _read(paths, options, Path(folder), progress)
        except OSError as error:
            raise Unavailable(
                f"can't work in {folder}: {cause(error)}; set TMPDIR to a folder with room"
            ) from None
        yield logs


def _read(paths: Sequence[FilePath], options: Options, scratch: Path, progress: Progress) -> Logs:
    logs, states, labels = Logs(), Lookalikes("state"), Lookalikes("episode")

    def watched(parts: Iterator[Rows]) -> Iterator[Rows]:
        for rows in parts:
            states.add(rows.batch.state)
            states.add(rows.batch.next_state)
            labels.add(rows.batch.episode)
            yield rows

    sessions = Sessions(scratch)
    for path in paths:
        source = Source(path, options, scratch)
        parts = watched(source.rows(progress))
        head = next(parts)  # which tells the shape
        parts = itertools.chain([head], parts)
        if rarely_repeat(head.batch.state):
            logs.notes.append(
                f"{source.name}: nearly every row has a state of its own, so each value rests on one "
                "visit; round continuous observations or put them in bins first"
            )
        logs.sources.append(source)
        if (source.shape == "events") != ((other := logs.sources[0]).shape == "events"):
            raise BadInput(
                f"{other.name} holds {other.shape} and {source.name} {source.shape}; feed them apart"
            )
        if source.shape != "events":
            logs.transitions.append(_transition_log(source, parts, scratch, logs.notes))
        elif not sessions.add_file(parts):
            logs.notes.append(f"{source.name} holds the same rows as a file before it, and counts once")
        if source.skipped:
            skipped = counted(source.skipped, "bad row")
            logs.notes.append(f"{source.name}: skipped {skipped}, first {source.first_fault}")
    if sessions.files:
        progress("Sorting sessions", 0)
        logs.events = _event_log(logs, sessions, Spool(scratch), options)
    logs.notes += [*states.notes(), *labels.notes()]
    return logs


def _transition_log(source: Source, parts: Iterator[Rows], scratch: Path, notes: list[str]) -> TransitionLog:
    log, endings, pairing = TransitionLog(source, Spool(scratch), Digests(scratch)), Endings(), Pairing()
    for rows in map(pairing.transitions, parts) if source.shape == "flat arrays" else parts:
        if len(rows.batch):
            batch, trajectories = rows.batch, rows.trajectories()
            endings.add(rows, trajectories)
            if rows.gap.any():
                batch, trajectories = batch.rows(~rows.gap), trajectories[~rows.gap]
            log.spool.append(batch)
            log.digests.append(fingerprints(batch, trajectories))
    # An export already says where each of its trajectories stopped.
    log.spool.truncated, closed, running = endings.settle(close=source.settings is None)
    for count, noun, what in [
        (pairing.unpaired, "row", "with no known next state (a timeout, or the last row): not fed as a step"),
        (closed, "episode", "stopped with no flag: counted as truncated"),
        (running, "episode", "unfinished: left open for the log to grow, and not yet counted by Monte Carlo"),
    ]:
        if count:
            notes.append(f"{source.name}: {counted(count, noun)} {what}")
    return log


def _event_log(logs: Logs, sessions: Sessions, spool: Spool, options: Options) -> EventLog:
    name = logs.sources[0].name + f" and {len(logs.sources) - 1} more" * (len(logs.sources) > 1)
    try:
        for batch in sessions.batches(options.open_ends):
            spool.append(batch)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    roles = {role for source in logs.sources if source.columns for role in source.columns.places}
    if "time" not in roles:
        logs.notes.append(f"{name}: no time column, so each session's events are in file order")
    if roles & {"terminated", "done"} and sessions.unflagged and not options.open_ends:
        unflagged = counted(sessions.unflagged, "session")
        logs.notes.append(f"{name}: {unflagged} with no terminated row ended at the last; see --open-ends")
    return EventLog(name, spool, sessions.files, sessions.states.keys, "reward" in roles)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
