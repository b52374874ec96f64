"""The HTTP API. docs/http.md describes it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi import Query as InQuery
from pydantic import Field, TypeAdapter
from starlette.types import ASGIApp

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput, NotFound, Unavailable
from tdstream_schemas.frames import Content, encode_body, frame
from tdstream_schemas.json_rows import Rows, batch_of
from tdstream_schemas.messages import Envelope, Event, ExactValues, Query, Transition, parse_json
from tdstream_schemas.settings import Key, StreamSettings, new_settings
from tdstream_service.api.guard import Guard
from tdstream_service.api.metrics import add_metrics
from tdstream_service.api.replies import WAITERS, handle_errors, parsed, reply, status_of, takes, threaded
from tdstream_service.catalog import Catalog
from tdstream_service.dashboard.recorder import Recorder
from tdstream_service.dashboard.routes import add_dashboard
from tdstream_service.intake.deliveries import Channel, Delivery, read
from tdstream_service.queries import learner_named, one_value, read_value, table_reply, values_reply
from tdstream_service.storage.database import Damaged

_STREAM = "/v1/streams/{stream}"
_ROOM_WAIT = 30.0


class ValuesQuery(Query):
    """A query in a URL, where a list is a repeated name."""

    states: list[Key] | None = Field(None, alias="state", max_length=limits.PAGE)
    learners: list[str] | None = Field(None, alias="learner")


def make_app(
    catalog: Catalog, recorder: Recorder, token: str | None, not_ready: Callable[[], str | None]
) -> ASGIApp:
    """`not_ready` says why the service can't hear its agents, if it can't."""
    app = FastAPI(title="tdstream", version=version("tdstream"), redoc_url=None)
    handle_errors(app)
    schemas = _Schemas(app)
    _add_queries(app, catalog, schemas)
    _add_intake(app, catalog, schemas)
    _add_streams(app, catalog, recorder, schemas)
    add_dashboard(app, catalog, recorder)
    add_metrics(app, catalog, not_ready)

    @app.get("/healthz")
    async def health() -> Response:
        """200 once the service is subscribed and can learn."""
        troubles = {
            name: stream.intake.trouble for name, stream in catalog.streams.items() if stream.intake.trouble
        }
        passing = [str(trouble) for trouble in troubles.values() if not isinstance(trouble, Damaged)]
        if problem := not_ready() or catalog.trouble or next(iter(passing), None):
            return reply({"status": "unavailable", "detail": str(problem)}, 503)
        return reply({"status": "ok", "damaged": [*catalog.broken, *troubles]})

    return Guard(app, token)


class _Schemas:
    """Describes bodies in OpenAPI, whose models must be listed in one place."""

    def __init__(self, app: FastAPI) -> None:
        self._models: dict[str, Any] = {}
        describe = app.openapi
        app.openapi = lambda: describe() | {"components": {"schemas": self._all(describe())}}  # type: ignore[method-assign]

    def _all(self, described: dict[str, Any]) -> dict[str, Any]:
        return self._models | dict(described.get("components", {}).get("schemas", {}))

    def body(self, model: Any) -> dict[str, Any]:
        schema = TypeAdapter(model).json_schema(ref_template="#/components/schemas/{model}")
        self._models |= schema.pop("$defs", {})
        return takes(schema)


def _add_queries(app: FastAPI, catalog: Catalog, schemas: _Schemas) -> None:
    parameters = [
        {"name": name, "in": place, "required": name != "learner", "schema": {"type": "string"}}
        for name, place in (("stream", "path"), ("state", "query"), ("learner", "query"))
    ]

    # It reads its own parameters: FastAPI's way takes longer than the answer.
    @app.get(f"{_STREAM}/value", openapi_extra={"parameters": parameters})
    async def value(request: Request) -> Response:
        """One learner's value of one state: the quickest query."""
        found = catalog.get(request.path_params["stream"])
        state, learner = request.query_params.get("state"), request.query_params.get("learner")
        if state is None:
            raise BadInput("state: is missing")
        follower = learner_named(found.crew.roster, learner)
        if found.is_current(follower, state) and not follower.busy:
            return reply(read_value(found, follower, state, found.head))
        return await threaded(one_value, found, state, learner)

    @app.get(f"{_STREAM}/values")
    async def values(stream: str, query: Annotated[ValuesQuery, InQuery()]) -> Response:
        """Every learner's estimates for the states named, or for a page of all visited states."""
        return await threaded(values_reply, catalog.get(stream), query)

    @app.post(f"{_STREAM}/values", openapi_extra=schemas.body(Query))
    async def values_by_body(stream: str, request: Request) -> Response:
        """The same, for more or longer states than a URL holds."""
        return await threaded(values_reply, catalog.get(stream), parsed(Query, await request.body()))

    @app.post(f"{_STREAM}/table", openapi_extra=schemas.body(Query))
    async def table(stream: str, request: Request) -> Response:
        """The values as columns, for data frames."""
        return await threaded(table_reply, catalog.get(stream), parsed(Query, await request.body()))

    @app.get(f"{_STREAM}/journal", response_class=Response)
    def journal(
        stream: str, start: Annotated[int, InQuery(ge=0)], stop: Annotated[int, InQuery(ge=1)]
    ) -> Response:
        """As one frame, some of the transitions from position `start` and before `stop`."""
        found = catalog.get(stream)
        if not start < stop <= found.head:
            raise BadInput(f"stop: must be above start and at most {found.head}")
        return Response(
            frame(encode_body(Content(found.transitions(start, stop)))), media_type="application/octet-stream"
        )


def _add_intake(app: FastAPI, catalog: Catalog, schemas: _Schemas) -> None:
    async def take(stream: str, channel: Channel, request: Request) -> Response:
        done: Future[list[Delivery]] = Future()
        done.set_running_or_notify_cancel()  # the commit goes ahead even if the client hangs up
        delivery = Delivery(channel, None, await request.body(), done.set_result)

        def offer() -> None:
            try:
                found = catalog.get(stream)
            except NotFound:
                if isinstance(rows := read(delivery), Rows):  # a refused first message makes no stream
                    batch_of(rows, channel == "events")
                found = catalog.get(stream, create=True)
            if not found.intake.offer([delivery], _ROOM_WAIT):
                raise Unavailable("the stream is busy, and nothing was taken; send it again")

        known = catalog.streams.get(stream)
        if known is None or not known.intake.offer([delivery]):
            await asyncio.wrap_future(WAITERS.submit(offer))
        await asyncio.wrap_future(done)
        outcome = {"accepted": delivery.accepted, **(delivery.receipt or {})}
        if delivery.error is not None:
            return reply({"detail": str(delivery.error)} | outcome, status_of(delivery.error))
        return reply(outcome)

    @app.post(f"{_STREAM}/transitions", openapi_extra=schemas.body(Transition | list[Transition] | Envelope))
    async def transitions(stream: str, request: Request) -> Response:
        """Take a transition, an array of them or an envelope. 200 means that it is on disk."""
        return await take(stream, "transitions", request)

    @app.post(f"{_STREAM}/events", openapi_extra=schemas.body(Event | list[Event] | Envelope))
    async def events(stream: str, request: Request) -> Response:
        """Take an event, an array of them or an envelope. 200 means that it is on disk."""
        return await take(stream, "events", request)

    @app.post(f"{_STREAM}/frames")
    async def frames(stream: str, request: Request) -> Response:
        """Take a frame. Its numbers are ignored; a bookmark in it makes it count once."""
        return await take(stream, "frames", request)

    @app.get(f"{_STREAM}/bookmarks")
    def bookmarks(stream: str) -> Response:
        """The notes that were committed with frames."""
        return reply(catalog.get(stream).journal.bookmarks())


def _add_streams(app: FastAPI, catalog: Catalog, recorder: Recorder, schemas: _Schemas) -> None:
    @app.get("/v1/streams")
    def streams() -> Response:
        """Every stream's settings and counts."""
        summaries = [stream.summary() for _, stream in sorted(catalog.streams.items())]
        broken = [{"stream": name, "error": str(error)} for name, error in catalog.broken.items()]
        return reply({"streams": summaries + broken})

    @app.get(_STREAM)
    async def status(stream: str, wait: bool = True) -> Response:
        """A stream's settings, counts, notices and latest problems."""
        return await threaded(catalog.get(stream).status, wait)

    @app.put(_STREAM, openapi_extra=schemas.body(StreamSettings))
    async def configure(stream: str, request: Request) -> Response:
        """Create a stream or change its settings. New or changed learners learn again from the journal."""
        change = parse_json(await request.body() or b"{}")
        if not isinstance(change, dict):
            raise BadInput("body: must be an object of settings")

        def apply() -> Any:
            if stream.lower() not in catalog.streams:
                new_settings(change)  # bad settings make no stream
            found = catalog.get(stream, create=True)
            found.configure(change)
            return found.status(wait=False)

        return await threaded(apply)

    @app.delete(_STREAM)
    def delete(stream: str) -> Response:
        """Delete a stream, its journal and its values."""
        catalog.delete(stream)
        return reply({"deleted": stream.lower()})

    @app.put(f"{_STREAM}/exact", openapi_extra=schemas.body(ExactValues))
    async def exact(stream: str, request: Request) -> Response:
        """Store a task's exact values, against which the dashboard shows each learner's error."""
        found, body = catalog.get(stream), await request.body()

        def store() -> None:
            found.set_exact(parsed(ExactValues, body))
            recorder.history(found).load_exact()

        return await threaded(store)
