"""Which of a file's columns plays which role, and so what shape of log the file is."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tdstream_schemas.errors import BadInput

Shape = Literal["transitions", "events", "flat arrays"]

_STATES = ("state", "s", "obs", "observation")
_NEXT = ("next{}", "{}next", "new{}", "{}prime", "to{}")
_NOW = ("{}", "{}t", "{}id", "current{}", "from{}")


def _forms(patterns: Sequence[str], words: Sequence[str]) -> str:
    return " ".join(pattern.format(word) for pattern in patterns for word in words)


# For each role, groups of names in falling order of preference. Two names of one group are a tie.
_NAMES = {
    "next_state": [_forms((*_NEXT, "{}t1", "{}tp1"), _STATES) + " s2 sp ns"],
    "state": [
        _forms(_NOW, _STATES),
        "event eventname eventtype activity activityname conceptname",
        "page pagepath pagename screen screenname stage url path",
    ],
    "reward": ["reward rew r rt"],
    "terminated": ["terminated terminal termination isterminal isterminated term"],
    "truncated": ["truncated truncation timeout istruncated trunc timelimittruncated"],
    "done": ["done isdone"],
    "action": ["action act a actionid"],
    "episode": [
        _forms(("{}", "{}id", "{}index", "{}idx", "{}number", "{}no"), ("episode", "ep", "eps", "trajectory"))
        + " traj trajid",
        "session sessionid case caseid caseconceptname visit visitid",
        "user userid visitor visitorid customer customerid",
    ],
    "agent": ["agent agentid", "envid envindex envidx worker workerid"],
    "time": [
        "time timestamp datetime ts eventtime eventtimestamp timetimestamp createdat occurredat",
        "step timestep stepid stepindex stepnumber t seq sequence",
        "date day eventdate",
    ],
}
ROLES = tuple(_NAMES)
_GROUPS = {role: [frozenset(group.split()) for group in groups] for role, groups in _NAMES.items()}
_LAST_RESORT = frozenset({"step", "stepname", "status"})  # for the event
_USUAL = _LAST_RESORT.union(*(group for groups in _GROUPS.values() for group in groups))
_SYNONYMS = {"session": "episode", "case": "episode", "event": "state", "activity": "state", "step": "time"}


@dataclass(frozen=True)
class Columns:
    names: Sequence[str]
    places: dict[str, int]  # of each role's column among the names
    shape: Shape

    def name(self, role: str) -> str:
        return self.names[self.places[role]].strip()

    def __str__(self) -> str:
        used = ", ".join(
            f"{role}={self.name(role)}" for role in sorted(self.places, key=self.places.__getitem__)
        )
        taken = self.places.values()
        unused = [name for place, name in enumerate(self.names) if place not in taken and name.strip()]
        return f"{self.shape} with {used}" + (f" (unused: {_listed(unused)})" if unused else "")


def recognised(names: Sequence[str], chosen: Mapping[str, str]) -> int:
    """How many roles `names` could fill, which tells a header from a title."""
    spellings = frozenset().union(*map(_spellings, names))
    usual = sum(any(group & spellings for group in groups) for groups in _GROUPS.values())
    return usual + sum(bool(_spellings(name) & spellings) for name in chosen.values() if name)


def may_have_role(name: str, chosen: Mapping[str, str]) -> bool:
    return bool(_spellings(name) & _USUAL) or _plain(name) in map(_plain, chosen.values())


def map_columns(names: Sequence[str], chosen: Mapping[str, str]) -> Columns:
    """Give roles to `names`: those in `chosen` first, then by their usual names."""
    asked = {_role(role): name for role, name in chosen.items()}
    places = {role: _find(names, role, name) for role, name in asked.items() if name}
    for role, groups in _GROUPS.items():
        if role == "time" and "state" not in places:  # so that `step` is left for the event, if it can be
            groups = [groups[0], groups[2], groups[1]]
        if role not in asked and (role != "time" or "next_state" not in places):
            _take(names, places, role, groups)
    if "state" not in places and "next_state" not in places and "action" not in asked:
        _event_by_another_name(names, places)
    if "state" not in places:
        raise _lacks(names, "state")
    if "next_state" in places:
        shape: Shape = "transitions"
    elif "episode" in places:
        shape = "events"
        # Episodes are numbered by their agent, but a session or a case passes from one agent to another.
        if "agent" not in asked and not _plain(names[places["episode"]]).startswith(("ep", "traj")):
            places.pop("agent", None)
    elif places.keys() & {"terminated", "truncated", "done"}:
        shape = "flat arrays"
    else:
        raise _lacks(names, "next_state", "session", "terminated")
    if shape != "events":
        places.pop("time", None)
        if "reward" not in places:
            raise _lacks(names, "reward")
    return Columns(names, places, shape)


def _event_by_another_name(names: Sequence[str], places: dict[str, int]) -> None:
    """Click logs call the event an action, and funnels call it a step."""
    if "episode" in places and "time" in places and "reward" not in places:
        if "action" in places:
            places["state"] = places.pop("action")
        else:
            _take(names, places, "state", [_LAST_RESORT])


def _take(names: Sequence[str], places: dict[str, int], role: str, groups: Sequence[frozenset[str]]) -> None:
    free = {place: _spellings(name) for place, name in enumerate(names) if place not in places.values()}
    for group in groups:
        found = [place for place, spellings in free.items() if spellings & group]
        if len(found) > 1:
            raise BadInput(
                f"the columns {_listed([names[place] for place in found])} could each be the {role}; "
                f"choose with --column {role}=NAME"
            )
        if found:
            places[role] = found[0]
            return


def _find(names: Sequence[str], role: str, wanted: str) -> int:
    found = [place for place, name in enumerate(names) if name == wanted]
    found = found or [place for place, name in enumerate(names) if _plain(name) == _plain(wanted)]
    if len(found) != 1:
        how_many = "several columns have" if found else "no column has"
        raise BadInput(f"--column {role}={wanted}: {how_many} that name, among {_listed(names)}")
    return found[0]


def _role(typed: str) -> str:
    for role in ROLES:
        if _plain(role) == _plain(_SYNONYMS.get(typed.lower(), typed)):
            return role
    raise BadInput(f"--column: {typed!r} is not a role; the roles are {', '.join(ROLES)}")


def _plain(name: str) -> str:
    """A name without case, spacing or punctuation, but for the prime of s'."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\W_]", "", re.sub(r"^(\w+)['’\u2032]$", r"\1prime", folded))


def _spellings(name: str) -> frozenset[str]:
    plain = _plain(name)
    if len(plain) < 4:
        return frozenset({plain})
    return frozenset({plain, plain.removesuffix("s"), re.sub("ies$", "y", plain)})


def _lacks(names: Sequence[str], *roles: str) -> BadInput:
    return BadInput(
        f"found no column for {' or '.join(roles)} among {_listed(names)}; "
        f"name it with --column {roles[0] if len(roles) == 1 else 'ROLE'}=NAME"
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
