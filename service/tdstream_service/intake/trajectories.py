"""The kernel that turns rows into clean trajectories: it gives out slots, pairs events and decides cuts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream_schemas.batch import TERMINATED, TRUNCATED
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.steps import CUT, ENDS, NONE, Flags, Floats, Ids

# What a slot holds.
FREE = 0
TRAJECTORY = 1  # `state` is where its next step must start
SESSION = 2  # `state`, `action` and `reward` are an event that waits for the next
REACHED = 3  # a session that has reached the goal; the rest of it is passed over

# Marks on a row, beside TERMINATED and TRUNCATED.
GOAL = 8
TIMED_OUT = 16  # not an event: it ends its session

SLOT = np.dtype(
    [
        ("reward", "<f8"),
        ("seen", "<f8"),  # the stream's clock at its latest row
        ("order", "<i8"),  # how many rows the stream had taken in by then
        ("state", "<i4"),
        ("action", "<i4"),
        ("length", "<i4"),  # steps journalled since it began
        ("holds", "<i4"),
        ("older", "<i4"),  # slots in use are chained from the longest idle to the latest
        ("newer", "<i4"),  # and free slots are chained through this
        ("label", "<i4"),  # its label's index in the rows at hand, or NONE
        ("changed", "<i4"),
    ]
)
TOTALS = np.dtype(
    [
        (name, "<i8")
        for name in (
            "slots",
            "free",
            "oldest",
            "newest",
            "open",
            "open_steps",
            "order",
            "episodes",
            "cuts",
            "changes",
        )
    ]
)


class Limits(NamedTuple):
    open_episodes: int
    episode_steps: int
    open_steps: int


class Rows(NamedTuple):
    label: Ids
    state: Ids
    action: Ids
    reward: Floats
    next_state: Ids
    flags: Flags


class Output(NamedTuple):
    state: Ids
    action: Ids
    reward: Floats
    next_state: Ids
    slot: Ids
    flags: Flags


Table = NDArray[Any]


@inlined
def _unlink(table: Table, total: Any, k: int) -> None:
    older, newer = table[k].older, table[k].newer
    if older == NONE:
        total.oldest = newer
    else:
        table[older].newer = newer
    if newer == NONE:
        total.newest = older
    else:
        table[newer].older = older


@inlined
def _link_as_newest(table: Table, total: Any, k: int) -> None:
    table[k].older, table[k].newer = total.newest, NONE
    if total.newest == NONE:
        total.oldest = k
    else:
        table[total.newest].newer = k
    total.newest = k


@inlined
def _end(slot: Any, total: Any) -> None:
    total.open_steps -= slot.length
    slot.length = 0


@inlined
def _free(table: Table, total: Any, slot_of: Ids, k: int) -> None:
    slot = table[k]
    _unlink(table, total, k)
    _end(slot, total)
    total.open -= slot.holds != REACHED
    if slot.label != NONE:
        slot_of[slot.label] = NONE
    slot.holds, slot.label, slot.newer = FREE, NONE, total.free
    total.free = k


@inlined
def _occupy(table: Table, total: Any, slot_of: Ids, most: int) -> int:
    """A slot for a new label. With all in use, the one idle longest is cut."""
    if total.free == NONE and total.slots >= most:
        total.cuts += table[total.oldest].holds != REACHED
        _free(table, total, slot_of, total.oldest)
    if total.free == NONE:
        k = total.slots
        total.slots += 1
    else:
        k = total.free
        total.free = table[k].newer
    _link_as_newest(table, total, k)
    total.open += 1
    return int(k)


@inlined
def _flags_of_step(slot: Any, total: Any, flags: int, limits: Limits) -> int:
    """Count a step of the slot's trajectory, and return the flags that it is journalled with."""
    # Every first step is marked, because the slot's last holder may have gone without a last step.
    first = CUT if slot.length == 0 else 0
    slot.length += 1
    total.open_steps += 1
    if flags & ENDS:
        total.episodes += 1
        _end(slot, total)
        return first | (TERMINATED if flags & TERMINATED else TRUNCATED)
    crowded = total.open_steps > limits.open_steps and slot.length * total.open >= total.open_steps
    if crowded or slot.length >= limits.episode_steps:
        total.cuts += 1
        _end(slot, total)
        return first | TRUNCATED
    return first


@in_place
def admit(
    table: Table,
    totals: Table,
    changed: Ids,
    slot_of: Ids,
    rows: Rows,
    events: bool,
    now: float,
    limits: Limits,
    out: Output,
) -> int:
    """Write the steps that `rows` give to `out`, and return how many. An event gives at most two.

    `slot_of` maps each label to its slot or NONE, before and after. `changed` lists the slots touched.
    """
    total = totals[0]
    for label, k in enumerate(slot_of):
        if k != NONE:
            table[k].label = label
    n = 0
    for i, label in enumerate(rows.label):
        state, flags = rows.state[i], rows.flags[i]
        k = slot_of[label]
        if k == NONE:
            k = slot_of[label] = _occupy(table, total, slot_of, limits.open_episodes)
            table[k].label = label
        elif k != total.newest:
            _unlink(table, total, k)
            _link_as_newest(table, total, k)
        slot = table[k]
        total.order += 1
        slot.order, slot.seen = total.order, now
        if not slot.changed:
            slot.changed, changed[total.changes] = 1, k
            total.changes += 1

        if not events:
            if slot.length and slot.state != state:
                total.cuts += 1
                _end(slot, total)
            slot.holds, slot.state = TRAJECTORY, rows.next_state[i]
            out.state[n], out.action[n], out.reward[n], out.slot[n] = state, rows.action[i], rows.reward[i], k
            out.next_state[n] = NONE if flags & TERMINATED else slot.state
            out.flags[n] = _flags_of_step(slot, total, flags, limits)
            n += 1
        elif slot.holds != REACHED:
            last = flags & (TERMINATED | GOAL)
            if slot.holds == SESSION:  # the waiting event now has its next state, or its end
                out.state[n], out.action[n], out.reward[n], out.slot[n] = (
                    slot.state,
                    slot.action,
                    slot.reward,
                    k,
                )
                out.next_state[n] = NONE if flags & TIMED_OUT else state
                ending = TERMINATED if flags & TIMED_OUT else 0 if last else flags & TRUNCATED
                out.flags[n] = _flags_of_step(slot, total, ending, limits)
                n += 1
            slot.holds, slot.state, slot.action, slot.reward = SESSION, state, rows.action[i], rows.reward[i]
            if last:
                out.state[n], out.action[n], out.reward[n], out.slot[n] = state, slot.action, slot.reward, k
                out.next_state[n] = NONE
                out.flags[n] = _flags_of_step(slot, total, TERMINATED, limits)
                n += 1
                slot.holds = REACHED
                total.open -= 1
        if flags & (ENDS | TIMED_OUT):
            _free(table, total, slot_of, k)

    for k in slot_of:
        if k != NONE:
            table[k].label = NONE
    return n
