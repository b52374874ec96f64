"""From a piece to rows: every cell read, and every bad row found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdstream.files.faults import Faults
from tdstream.files.keys import Keys, read_keys
from tdstream.files.numbers import Marks, read_flags, read_numbers
from tdstream.files.options import Options
from tdstream.files.pieces import KEY_ROLES, Piece
from tdstream.files.rows import Mask, Rows
from tdstream.files.series import mask
from tdstream.files.times import read_times
from tdstream_schemas import limits
from tdstream_schemas.batch import MISSING, NEXT_RULE, REWARD_RULE, TERMINATED, Batch, Keyed


class Checked(NamedTuple):
    rows: Rows
    fault: str | None  # about the first bad row
    marks: Marks  # those given, and those that the piece showed


def check(piece: Piece, options: Options, marks: Marks) -> Checked:
    """`marks` are those that the pieces before this one showed."""
    marks = dict.fromkeys(("reward", "time"), options.decimal) if options.decimal else dict(marks)
    table, roles = piece.load(), piece.columns.places.keys()
    problem = table["problem"]
    blank, broken = mask(problem == ""), mask(problem.is_not_null())
    faults = Faults(table, piece, blank)
    faults.add(broken, None, problem.item)
    events = piece.columns.shape == "events"
    keys = {
        role: read_keys(table[role], piece.spelling, events and role == "episode")
        for role in KEY_ROLES
        if role in roles
    }

    state = keys["state"]
    faults.add(state.missing, "state", "is missing")
    for role in (role for role in keys if role != "next_state"):
        faults.add(keys[role].refused, role, keys[role].cause)

    unplaced = broken.copy()
    for role in (role for role in keys if role in ("agent", "episode")):
        # In a table, an empty label among others is a merged cell or a loss. A JSON field is optional.
        required = piece.spelling != "json" and not keys[role].missing.all()
        if required or (events and role == "episode"):
            faults.add(keys[role].missing, role, "is missing")
            unplaced |= keys[role].missing
        unplaced |= keys[role].refused

    reward = np.zeros(len(blank))
    if "reward" in roles:
        numbers, empty = read_numbers(table["reward"], piece, marks, faults)
        usable = np.abs(numbers) <= limits.REWARD
        faults.add(empty & (not events), "reward", "is missing")
        faults.add(~usable & ~empty, "reward", REWARD_RULE)
        reward = np.where(usable, numbers, 0.0)

    flags = read_flags(table, faults)
    columns = {role: _with_missing(keys[role]) for role in keys.keys() - {"state", "next_state"}}
    batch = Batch(state.column, reward, flags, **columns)
    if next_state := keys.get("next_state"):
        if not roles & {"terminated", "done"}:  # then only a missing next state can tell
            flags[next_state.missing & (flags == 0)] = TERMINATED
        goes_on = flags != TERMINATED
        faults.add(next_state.missing & goes_on, "next_state", NEXT_RULE)
        faults.add(next_state.refused & goes_on, "next_state", next_state.cause)
        batch = replace(batch, next_state=_without_endings(next_state.column, state.column, ~goes_on))
    time = read_times(table["time"], piece, options, marks, faults) if "time" in roles else {}

    kept = np.flatnonzero(~blank) if blank.any() else slice(None)
    stateless = broken | state.missing | state.refused
    time = {name: column[kept] for name, column in time.items()}
    batch = batch.rows(kept) if blank.any() else batch
    rows = Rows(batch, faults.rows[kept], stateless[kept], unplaced[kept], time)
    return Checked(rows, faults.message, marks)


def _with_missing(keys: Keys) -> Keyed | None:
    if keys.missing.all():
        return None
    if not keys.missing.any():
        return keys.column
    codes, names = keys.column.spelled()
    return Keyed(np.where(keys.missing, MISSING, codes), names)


def _without_endings(next_state: Keyed, state: Keyed, terminated: Mask) -> Keyed:
    """Whatever stands for the next state of a terminated step is no state, and mustn't become one."""
    if next_state.keys is None and state.keys is None:
        # Whole numbers have no code for missing, so the step's own state stands in.
        return Keyed(np.where(terminated, state.codes, next_state.codes))
    codes, keys = next_state.spelled()
    return Keyed(np.where(terminated, MISSING, codes), keys).rows(slice(None))
