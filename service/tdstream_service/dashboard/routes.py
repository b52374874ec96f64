"""The page, and the calls that only it needs. For all else it uses the API that anyone does."""

import csv
import io
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from tdstream_schemas.messages import Query
from tdstream_service.api.replies import parsed, reply, threaded
from tdstream_service.catalog import Catalog
from tdstream_service.cli.tables import as_text
from tdstream_service.dashboard.history import History
from tdstream_service.dashboard.recorder import Recorder
from tdstream_service.queries import Json, table_reply, values_reply
from tdstream_service.stream import Stream

_STATIC = Path(__file__).parent / "static"
_CSV_ROWS = 50_000
_LISTED = ("stream", "transitions", "episodes", "lag", "cuts", "rejected", "error")
_PAGE_HEADERS = {
    # Plotly writes style sheets and paints heat maps as data URLs. No script runs but these files.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_dashboard(app: FastAPI, catalog: Catalog, recorder: Recorder) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

    @app.get("/static/plotly.min.js", include_in_schema=False)
    def plotly() -> Response:
        script = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "max-age=86400"})

    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/dashboard/streams", include_in_schema=False)
    def streams() -> Response:
        running = [
            {field: summary[field] for field in _LISTED} | {"rate": recorder.rate(stream)}
            for _, stream in sorted(catalog.streams.items())
            for summary in [stream.summary()]
        ]
        broken = [{"stream": name, "error": str(error)} for name, error in list(catalog.broken.items())]
        return reply(running + broken)

    @app.get("/dashboard/streams/{stream}/history", include_in_schema=False)
    async def history(stream: str, state: str | None = None) -> Response:
        return await threaded(recorder.view, catalog.get(stream), state)

    @app.post("/dashboard/streams/{stream}/values", include_in_schema=False)
    async def values(stream: str, request: Request) -> Response:
        found, query = catalog.get(stream), parsed(Query, await request.body())
        return await threaded(lambda: _with_exact(values_reply(found, query), recorder.history(found)))

    @app.get("/dashboard/streams/{stream}/values.csv", include_in_schema=False)
    def download(stream: str, search: str | None = None) -> Response:
        return StreamingResponse(_csv(catalog.get(stream), search), media_type="text/csv")


def _with_exact(page: Json, history: History) -> Json:
    if known := history.known_at(page["gamma"]):
        for row in page["values"]:
            row["exact"] = known.values.get(row["state"])
    return page


def _csv(stream: Stream, search: str | None) -> Iterator[str]:
    """In the order first seen, which is the only one that holds still between pages."""
    query = Query(search=search, limit=_CSV_ROWS, wait=False, learners=list(stream.settings.learners))
    while True:
        page, text = table_reply(stream, query), io.StringIO()
        columns, writer = page["columns"], csv.writer(text)
        if query.after is None:
            writer.writerow(columns)
        writer.writerows(zip(*(columns | {"state": map(as_text, columns["state"])}).values(), strict=True))
        yield text.getvalue()
        if page["next"] is None:
            return
        query = query.model_copy(update={"after": page["next"]})
