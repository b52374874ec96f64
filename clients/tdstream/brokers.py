"""Where a broker is, and how to be let in."""

import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

from tdstream_schemas.errors import BadInput

DEFAULT_BROKER = "mqtt://127.0.0.1:1883"
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    """One address. Printing it shows no secret."""

    host: str
    port: int
    tls: ssl.SSLContext | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def parse_brokers(urls: str | Sequence[str] | None, token: str | None = None) -> list[Broker]:
    """The brokers in `urls`: `mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][?ca=FILE]`, separated by commas.

    A user's password may be in TDSTREAM_BROKER_PASSWORD. With no user, `token` is the password that
    the service's own broker asks for.
    """
    urls = urls or os.environ.get("TDSTREAM_BROKER") or DEFAULT_BROKER
    return [_parse(url.strip(), token) for url in (urls.split(",") if isinstance(urls, str) else urls)]


def _parse(url: str, token: str | None) -> Broker:
    # The message leaves the URL out, since it may hold a password.
    bad = BadInput(f"broker: give an address such as {DEFAULT_BROKER} or mqtts://USER@HOST:8883?ca=FILE")
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        port = parts.port
    except ValueError:
        raise bad from None
    if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/"):
        raise bad
    tls = None
    ca = parse_qs(parts.query).get("ca", [None])[0]
    if parts.scheme == "mqtts":
        try:
            tls = ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise BadInput(f"broker: can't use the CA file {ca}: {error.strerror}") from None
    elif ca:
        raise BadInput("broker: a CA file needs mqtts://, or the connection would not be encrypted")
    if parts.username:
        user: str | None = unquote(parts.username)
        password = unquote(parts.password) if parts.password else os.environ.get("TDSTREAM_BROKER_PASSWORD")
    else:
        user, password = ("tdstream", token) if token else (None, None)
    return Broker(parts.hostname, port or _PORTS[parts.scheme], tls, user, password)
