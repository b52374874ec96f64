"""Clients of the HTTP API: ask for values, and manage streams."""

import json
import os
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar
from urllib.parse import urlencode

import httpx
import msgspec

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput, Conflict, NotFound, TdstreamError, Unavailable
from tdstream_schemas.keys import state_key
from tdstream_schemas.topics import stream_name

if TYPE_CHECKING:
    from tdstream_schemas.batch import Batch
    from tdstream_schemas.frames import Bookmark

DEFAULT_URL = "http://127.0.0.1:8300"
_ERRORS: dict[int, type[TdstreamError]] = {404: NotFound, 409: Conflict, 413: BadInput, 422: BadInput}

P = ParamSpec("P")
T = TypeVar("T")
Json = dict[str, Any]


class _Request(NamedTuple):
    method: str
    path: str
    body: Any = None  # bytes, or something to send as JSON


# A call is written once, as a generator of requests; Client and AsyncClient each drive it.
_Call = Generator[_Request, httpx.Response, T]


def _path(stream: str, rest: str = "") -> str:
    return f"/v1/streams/{stream_name(stream)}{rest}"


def _json(method: str, path: str, body: Any = None) -> _Call[Any]:
    return msgspec.json.decode((yield _Request(method, path, body)).content)


def _keys(states: Iterable[Any]) -> list[str]:
    if isinstance(states, str):
        raise BadInput(f"states must be a list; for one state pass [{states!r}]")
    try:
        return [state_key(state) for state in states]
    except BadInput as error:
        raise BadInput(f"state {error}") from None


def _value(stream: str, state: Any, learner: str | None = None) -> _Call[float | None]:
    """V(`state`) by the primary learner, or by `learner`. None if there is no estimate."""
    question = urlencode({"state": _keys([state])[0]} | ({} if learner is None else {"learner": learner}))
    value: float | None = (yield from _json("GET", _path(stream, f"/value?{question}")))["value"]
    return value


def _query(stream: str, states: Iterable[Any] | None = None, **options: Any) -> _Call[Json]:
    """The values reply for `states`, or for one page of all states.

    The options are `learners`, `stderr`, `actions`, `limit`, `after`, `sort`, `descending`, `search`,
    `offset` and `wait`; docs/http.md has them and the reply.
    """
    question = options | {"states": None if states is None else _keys(states)}
    reply: Json = yield from _json("POST", _path(stream, "/values"), question)
    return reply


def _values(
    stream: str, states: Iterable[Any] | None = None, learners: Iterable[str] | None = None
) -> _Call[dict[str, list[Any]]]:
    """The whole table, or the rows of `states`, as columns that pandas and polars take as they are.

    They are `state`, `value`, `visits`, and one for each learner.
    """
    question = {
        "states": None if states is None else _keys(states),
        "learners": None if learners is None else list(learners),
        "limit": limits.PAGE,
    }
    table: dict[str, list[Any]] = {}
    while True:
        page = yield from _json("POST", _path(stream, "/table"), question)
        for name, column in page["columns"].items():
            table.setdefault(name, []).extend(column)
        if page["next"] is None:
            return table
        question["after"] = page["next"]


def _actions(stream: str, state: Any) -> _Call[list[Json]]:
    """Each action taken in `state`, with its `count`, `q` and `advantage`."""
    actions: list[Json] = (yield from _query(stream, [state], actions=True))["values"][0]["actions"]
    return actions


def _streams() -> _Call[list[Json]]:
    """Every stream's settings and counts."""
    streams: list[Json] = (yield from _json("GET", "/v1/streams"))["streams"]
    return streams


def _stream(stream: str) -> _Call[Json]:
    """A stream's settings, counts, notices and latest problems."""
    status: Json = yield from _json("GET", _path(stream))
    return status


def _configure(stream: str, **settings: Any) -> _Call[Json]:
    """Create a stream or change its settings. One left out keeps its value."""
    status: Json = yield from _json("PUT", _path(stream), settings)
    return status


def _delete(stream: str) -> _Call[None]:
    """Delete a stream, its journal and its values."""
    yield _Request("DELETE", _path(stream))


def _set_exact(stream: str, gamma: float, values: Mapping[Any, float]) -> _Call[None]:
    """Give the exact values at `gamma`, against which the dashboard shows each learner's error."""
    exact = dict(zip(_keys(values), map(float, values.values()), strict=True))
    yield _Request("PUT", _path(stream, "/exact"), {"gamma": gamma, "values": exact})


def _post(stream: str, rows: list[Json], events: bool = False) -> _Call[Json]:
    """Commit transitions, or events, in their JSON form."""
    from pydantic_core import to_json  # several times quicker than json, and it too keeps NaN as NaN

    body = to_json(rows, fallback=_listed)
    outcome: Json = yield from _json("POST", _path(stream, "/events" if events else "/transitions"), body)
    return outcome


def _post_batch(stream: str, batch: "Batch", bookmark: "Bookmark | None" = None) -> _Call[Json]:
    """Commit a batch and move `bookmark`, both or neither."""
    from tdstream_schemas.frames import Content, encode_body, frame

    body = frame(encode_body(Content(batch, bookmark=bookmark)))
    if len(batch) > limits.FRAME_STEPS or len(body) > limits.MESSAGE_BYTES:
        raise BadInput(f"a batch may have {limits.FRAME_STEPS:,} rows and {limits.MESSAGE_BYTES:,} bytes")
    outcome: Json = yield from _json("POST", _path(stream, "/frames"), body)
    return outcome


def _bookmarks(stream: str) -> _Call[dict[str, str]]:
    """The notes that were committed with batches, by name."""
    bookmarks: dict[str, str] = yield from _json("GET", _path(stream, "/bookmarks"))
    return bookmarks


class _Base:
    _http: httpx.Client | httpx.AsyncClient

    def _options(self, url: str | None, token: str | None, timeout: float) -> Json:
        url = url or os.environ.get("TDSTREAM_URL") or DEFAULT_URL
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        token = token or os.environ.get("TDSTREAM_TOKEN")
        secure = self.url.startswith("https://")
        return {
            "headers": {"Authorization": f"Bearer {token}"} if token else {},
            "timeout": timeout,
            "verify": secure,  # loading the CA bundle takes longer than all the rest of a query
            "trust_env": secure,  # a proxy would see a plain token, and can't reach loopback
        }

    def _build(self, request: _Request) -> httpx.Request:
        method, path, body = request
        headers = {}
        if body is not None and not isinstance(body, bytes):
            body, headers = json.dumps(body, default=_listed).encode(), {"Content-Type": "application/json"}
        try:
            return self._http.build_request(method, self.url + path, content=body, headers=headers)
        except httpx.InvalidURL as error:
            raise BadInput(f"url: {error}; give an address such as {DEFAULT_URL}") from None

    def _unreachable(self, error: httpx.TransportError) -> Unavailable:
        if isinstance(error, httpx.ConnectError):
            return Unavailable(f"no service answers at {self.url} ({error}); start one with `tdstream serve`")
        return Unavailable(f"the service at {self.url} gave no reply ({error or type(error).__name__})")

    def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            raise Unavailable(f"{self.url} answered {response.status_code}; is it tdstream?") from None
        raise _ERRORS.get(response.status_code, Unavailable)(detail)


def _listed(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise BadInput(f"a {type(value).__name__} can't be sent as JSON")


def _blocking(call: Callable[P, _Call[T]]) -> Callable[Concatenate["Client", P], T]:
    @wraps(call, assigned=("__doc__",))
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        requests = call(*args, **kwargs)
        try:
            request = next(requests)
            while True:
                request = requests.send(self.request(*request))
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]

    return method


def _awaitable(
    call: Callable[P, _Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call, assigned=("__doc__",))
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        requests = call(*args, **kwargs)
        try:
            request = next(requests)
            while True:
                request = requests.send(await self.request(*request))
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]

    return method


class Client(_Base):
    """Asks the service at `url` (default: TDSTREAM_URL, then http://127.0.0.1:8300)."""

    _http: httpx.Client

    def __init__(self, url: str | None = None, token: str | None = None, timeout: float = 120.0) -> None:
        self._http = httpx.Client(**self._options(url, token, timeout))

    def request(self, method: str, path: str, body: Any = None) -> httpx.Response:
        """Make any call of the HTTP API; a failure raises a TdstreamError."""
        try:
            return self._checked(self._http.send(self._build(_Request(method, path, body))))
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    value = _blocking(_value)
    query = _blocking(_query)
    values = _blocking(_values)
    actions = _blocking(_actions)
    streams = _blocking(_streams)
    stream = _blocking(_stream)
    configure = _blocking(_configure)
    delete = _blocking(_delete)
    set_exact = _blocking(_set_exact)
    post = _blocking(_post)
    post_batch = _blocking(_post_batch)
    bookmarks = _blocking(_bookmarks)

    def journal(self, stream: str) -> Iterator["Batch"]:
        """The transitions that the journal holds now, in order, with `episode` naming their trajectory."""
        from tdstream_schemas.frames import decode_content

        status = self.stream(stream)
        position, stop = status["journal_start"], status["transitions"]
        while position < stop:
            page = self.request("GET", _path(stream, f"/journal?start={position}&stop={stop}"))
            batch = decode_content(page.content).batch
            position += len(batch)
            yield batch

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base):
    """Client for asyncio: the same arguments and calls, awaited."""

    _http: httpx.AsyncClient

    def __init__(self, url: str | None = None, token: str | None = None, timeout: float = 120.0) -> None:
        self._http = httpx.AsyncClient(**self._options(url, token, timeout))

    async def request(self, method: str, path: str, body: Any = None) -> httpx.Response:
        """Make any call of the HTTP API; a failure raises a TdstreamError."""
        try:
            return self._checked(await self._http.send(self._build(_Request(method, path, body))))
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    value = _awaitable(_value)
    query = _awaitable(_query)
    values = _awaitable(_values)
    actions = _awaitable(_actions)
    streams = _awaitable(_streams)
    stream = _awaitable(_stream)
    configure = _awaitable(_configure)
    delete = _awaitable(_delete)
    set_exact = _awaitable(_set_exact)
    post = _awaitable(_post)
    post_batch = _awaitable(_post_batch)
    bookmarks = _awaitable(_bookmarks)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
