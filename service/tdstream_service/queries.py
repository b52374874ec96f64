"""Answers to questions about a stream's values. Asking changes nothing."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from tdstream_schemas import limits
from tdstream_schemas.bins import bin_key
from tdstream_schemas.cells import cell_key
from tdstream_schemas.errors import BadInput, NotFound
from tdstream_schemas.messages import Query
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.steps import Floats, Ids
from tdstream_service.notices import notices
from tdstream_service.workers.follower import Estimates, LearnerFollower
from tdstream_service.workers.roster import Roster

if TYPE_CHECKING:
    from tdstream_service.stream import Stream

PATIENCE = 1.0  # seconds that a query gives a learner to catch up
UNSEEN = np.iinfo(np.int32).max  # the id of a state that the stream has never met
_DIGITS = re.compile(r"\d+")

Json = dict[str, Any]


def find_state(stream: "Stream", text: str) -> tuple[str, int]:
    """The key and id that `text` asks for: itself, or the value it spells, or that observation's bin."""
    ids = stream.states.ids
    if text in ids:
        return text, ids[text]
    try:
        key = cell_key(text)
    except BadInput:  # it spells no value, so it is only text
        return text, UNSEEN
    if key not in ids and (bins := stream.settings.bins) and (observation := _numbers(key)) is not None:
        key = bin_key(observation, bins)
        return key, ids.get(key, UNSEEN)
    return (key, ids[key]) if key in ids else (text, UNSEEN)


def _numbers(key: str) -> list[float] | None:
    try:
        numbers: list[float] = np.array(msgspec.json.decode(key), np.float64).ravel().tolist()
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError):
        return None
    return numbers


def learner_named(roster: Roster, name: str | None) -> LearnerFollower:
    try:
        return roster.learners[roster.settings.primary if name is None else name]
    except KeyError:
        raise NotFound(
            f"learner: there is no {name!r:.80}; the stream has {', '.join(roster.learners)}"
        ) from None


def estimates(follower: LearnerFollower, states: Ids) -> Estimates:
    with follower.paused():
        found = follower.estimates(states)
    return found if follower.failure is None else found._replace(values=np.full(len(states), np.nan))


def one_value(stream: "Stream", state: str, learner: str | None) -> Json:
    """One learner's value of one state."""
    if stream.has_news(state):
        stream.intake.await_news()
    follower, position = learner_named(stream.crew.roster, learner), stream.head
    follower = learner_named(stream.catch_up([follower], position, PATIENCE, thorough=False), learner)
    return read_value(stream, follower, state, position)


def read_value(stream: "Stream", follower: LearnerFollower, state: str, position: int) -> Json:
    key, found = find_state(stream, state)
    value = float(estimates(follower, np.array([found], np.int32)).values[0])
    behind = max(position - follower.answered, 0)
    return {
        "state": key,
        "learner": follower.name,
        "value": None if value != value else value,
        "behind": behind,
    }


def window(stream: "Stream", follower: LearnerFollower) -> Json:
    """How far back a learner's values reach, and when that last changed."""
    moves = stream.committed.moves[: len(follower.applied)]
    return {
        "start": follower.start,
        "transitions": max(stream.head - follower.start, 0),
        "changed": moves[-1].time if moves else None,
        "changed_at": moves[-1].at if moves else None,
    }


class _Page(NamedTuple):
    roster: Roster
    followers: dict[str, LearnerFollower]
    primary: str
    keys: list[str]
    ids: Ids
    heading: Json


def _page(stream: "Stream", query: Query, patience: float | None) -> _Page:
    roster, position = stream.crew.roster, stream.head
    followers = {name: learner_named(roster, name) for name in query.learners or roster.learners}
    if query.wait:
        also = [_counting(roster)] if query.actions else []
        roster = stream.catch_up(
            [roster.tally, *followers.values(), *also], position, patience, not query.learners
        )
        followers = {name: learner_named(roster, name) for name in query.learners or roster.learners}
    primary = roster.settings.primary if roster.settings.primary in followers else next(iter(followers))
    if query.states is not None:
        named = [find_state(stream, state) for state in query.states]
        keys, ids = [key for key, _ in named], np.array([found for _, found in named], np.int32)
        matching, more = len(keys), False
    else:
        ids, matching, more = _listed(stream, roster, query, primary)
        keys = list(map(stream.states.keys.__getitem__, ids.tolist()))
    heading = {
        "stream": stream.name,
        "gamma": roster.settings.gamma,
        "primary": primary,
        "transitions": position,
        "behind": {name: position - f.answered for name, f in followers.items() if f.answered < position},
        "window": window(stream, followers[primary]),
        "matching": matching,
        "next": keys[-1] if more else None,
    }
    return _Page(roster, followers, primary, keys, ids, heading)


def _listed(stream: "Stream", roster: Roster, query: Query, primary: str) -> tuple[Ids, int, bool]:
    """The ids on the page, how many states match, and whether another page follows."""
    keys = stream.states.keys
    with roster.tally.paused() as tally:
        ids = np.flatnonzero(tally.visits).astype(np.int32)
    if query.search:
        needle = query.search.lower()
        ids = ids[np.array([needle in key.lower() for key in keys[: ids.max(initial=0) + 1]], np.bool_)[ids]]
    skip, matching = query.offset, len(ids)
    if query.sort is not None:
        ranks = _ranks(stream, roster, ids, primary if query.sort == "value" else query.sort)
        first = None if query.after is not None else skip + query.limit
        ids = ids[_smallest(-ranks if query.descending else ranks, first)]
    if query.after is not None:
        place = np.flatnonzero(ids == stream.states.ids.get(query.after, UNSEEN))
        if not len(place):
            raise BadInput(f"after: {query.after!r:.80} is not among the states; pass the `next` of a reply")
        skip += int(place[0]) + 1
    return ids[skip : skip + query.limit], matching, skip + query.limit < matching


def _ranks(stream: "Stream", roster: Roster, ids: Ids, by: str) -> Floats:
    if by == "visits":
        return roster.tally.fold.of(ids).astype(np.float64)
    if by == "state":
        return stream.key_order.ranks(stream.states.keys, ids)
    return estimates(learner_named(roster, by), ids).values


def _smallest(ranks: Floats, count: int | None) -> Any:
    """The places of at least the `count` smallest, in order; ties keep their order, and NaN comes last."""
    ranks = np.nan_to_num(ranks, nan=np.inf)
    if count is None or count >= len(ranks):
        return np.argsort(ranks, kind="stable")
    bound = np.partition(ranks, count)[count]
    places = np.concatenate([np.flatnonzero(ranks < bound), np.flatnonzero(ranks == bound)[:count]])
    return places[np.argsort(ranks[places], kind="stable")]


class KeyOrder:
    """Keys in the order that people expect, 9 before 10. It sorts again only when there are new ones."""

    def __init__(self) -> None:
        self._ranks: Floats = np.zeros(0)

    def ranks(self, keys: list[str], ids: Ids) -> Floats:
        if len(ids) and ids.max() >= len(self._ranks):
            padded = list(map(_sortable, keys))
            ranks = np.empty(len(padded))
            ranks[sorted(range(len(padded)), key=padded.__getitem__)] = np.arange(len(padded))
            self._ranks = ranks
        return self._ranks[ids]


def _sortable(key: str) -> str:
    return key.zfill(20) if key.isdigit() else _DIGITS.sub(lambda digits: digits[0].zfill(20), key)


def _nullable(values: Floats) -> list[float | None]:
    listed: list[float | None] = values.tolist()
    for place in np.flatnonzero(~np.isfinite(values)).tolist():
        listed[place] = None
    return listed


def table_reply(stream: "Stream", query: Query, patience: float | None = PATIENCE) -> Json:
    """The values as columns: `state`, `value`, `visits`, and one for each learner."""
    page = _page(stream, query, patience)
    learners = {name: _nullable(estimates(f, page.ids).values) for name, f in page.followers.items()}
    visits = page.roster.tally.fold.of(page.ids).tolist()
    return page.heading | {
        "columns": {"state": page.keys, "value": learners[page.primary], "visits": visits} | learners
    }


def values_reply(stream: "Stream", query: Query, patience: float | None = PATIENCE) -> Json:
    """The values as rows, with each learner's estimate."""
    if query.stderr and (query.states is None or len(query.states) > limits.STDERR_STATES):
        raise BadInput(f"stderr: name the states, at most {limits.STDERR_STATES} of them")
    page = _page(stream, query, patience)
    names = list(page.followers)
    columns = [_estimate_column(follower, page.ids, query.stderr) for follower in page.followers.values()]
    primary = columns[names.index(page.primary)]
    rows = [
        {
            "state": key,
            "value": first["value"],
            "visits": visits,
            "estimates": dict(zip(names, each, strict=True)),
        }
        for key, first, visits, each in zip(
            page.keys,
            primary,
            page.roster.tally.fold.of(page.ids).tolist(),
            zip(*columns, strict=True),
            strict=True,
        )
    ]
    if query.actions:
        for row, actions in zip(rows, _actions(stream, page.roster, page.ids), strict=True):
            row["actions"] = actions
    return page.heading | {
        "notices": notices(stream, page.roster, query.wait and not query.learners),
        "values": rows,
    }


def _estimate_column(follower: LearnerFollower, ids: Ids, with_errors: bool) -> list[Json]:
    values, visits, old = estimates(follower, ids)
    with follower.paused() as learner:
        compute_errors = learner.stderr(ids) if with_errors else None
        reasons = {
            place: follower.failure or learner.why_null(int(ids[place]))
            for place in np.flatnonzero(np.isnan(values) & (visits > 0)).tolist()
        }
    errors = np.full(len(ids), np.nan) if compute_errors is None else np.where(old, np.nan, compute_errors())
    column = [
        {"value": value, "stderr": error, "visits": count}
        for value, error, count in zip(_nullable(values), _nullable(errors), visits.tolist(), strict=True)
    ]
    extended: list[Json] = column
    for place in np.flatnonzero(old).tolist():
        extended[place]["old"] = True
    for place, reason in reasons.items():
        extended[place]["reason"] = reason
    return extended


def _counting(roster: Roster) -> LearnerFollower:
    """The batch_td learner whose counts give Q(s, a): the first at the stream's own γ, else the first."""
    counting = [follower for follower in roster.learners.values() if isinstance(follower.fold, BatchTD)]
    if not counting:
        raise BadInput("actions: they come from a batch_td learner, and the stream has none; add one")
    return min(counting, key=lambda follower: follower.fold.gamma != roster.settings.gamma)


def _actions(stream: "Stream", roster: Roster, ids: Ids) -> list[list[Json]]:
    with _counting(roster).paused() as learner:
        assert isinstance(learner, BatchTD)
        found = learner.actions(ids)
    keys = stream.actions.keys
    return [
        [
            {"action": keys[action], "count": count, "q": q, "advantage": advantage}
            for action, count, *numbers in actions
            for q, advantage in [_nullable(np.array(numbers))]
        ]
        for actions in found
    ]
