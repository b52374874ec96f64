"""Who may use the HTTP API: the token's holders or, with no token, this machine's own programs and pages."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tdstream_schemas import limits

_PUBLIC = ("/", "/healthz", "/docs", "/openapi.json")  # these and /static/ hold no stream's data
_TOO_LARGE = f"body: a request may have {limits.MESSAGE_BYTES:,} bytes; send it in parts"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def has_token(given: bytes, token: str) -> bool:
    return secrets.compare_digest(given, token.encode())


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            headers = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            await JSONResponse({"detail": refusal[1]}, refusal[0], headers)(scope, receive, send)
            return
        size = 0

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > limits.MESSAGE_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self._app(scope, bounded, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, origin = headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin")
        if self._token is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            public = scope["path"] in _PUBLIC or scope["path"].startswith("/static/")
            if not public and not (scheme.lower() == b"bearer" and has_token(given, self._token)):
                return (
                    401,
                    "Authorization: this service needs its token; set TDSTREAM_TOKEN, or send it as Bearer",
                )
        elif not is_loopback(_host_name(host)):  # a page whose own name was pointed at this machine
            return 403, "Host: with no token, this service answers only to localhost and loopback addresses"
        elif origin is not None and origin.decode("latin-1").partition("://")[2] != host:
            return 403, "Origin: pages from elsewhere may not use this service"
        if int(headers.get(b"content-length", 0)) > limits.MESSAGE_BYTES:
            return 413, _TOO_LARGE
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
