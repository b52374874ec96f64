"""JSON in and out of the HTTP API, and the status that each error gets."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from tdstream_schemas.errors import BadInput, Conflict, NotFound, TdstreamError
from tdstream_schemas.messages import parse_json
from tdstream_schemas.settings import explain, first_error

Model = TypeVar("Model", bound=BaseModel)

# A query may wait a second for a learner, so there are many more threads than cores.
WAITERS = ThreadPoolExecutor(64, "query")


def reply(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


async def threaded(answer: Callable[..., Any], *arguments: Any) -> Response:
    """Reply with what `answer` returns, which may block."""
    return await asyncio.wrap_future(WAITERS.submit(lambda: reply(answer(*arguments))))


def parsed(model: type[Model], payload: bytes) -> Model:
    """JSON is read whatever the Content-Type, which a bare `curl -d` gets wrong."""
    try:
        return model.model_validate(parse_json(payload))
    except ValidationError as error:
        raise explain(error) from None


def takes(schema: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI description of a body that its route reads for itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def status_of(error: TdstreamError) -> int:
    return next(
        (
            code
            for kind, code in ((BadInput, 422), (NotFound, 404), (Conflict, 409))
            if isinstance(error, kind)
        ),
        503,
    )


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(TdstreamError)
    async def refused(_request: Request, error: TdstreamError) -> Response:
        return reply({"detail": str(error)}, status_of(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return reply({"detail": first_error(first["loc"][1:], first["msg"])}, 422)
