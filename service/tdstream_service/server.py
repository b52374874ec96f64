"""The whole service, started and stopped in order."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import uvicorn

from tdstream.brokers import Broker, parse_brokers
from tdstream.link import Link
from tdstream_schemas.errors import BadInput, TdstreamError, Unavailable
from tdstream_service.api.claims import Claims
from tdstream_service.api.gateway import Gateway
from tdstream_service.api.guard import is_loopback
from tdstream_service.api.http import make_app
from tdstream_service.catalog import Catalog
from tdstream_service.dashboard.recorder import Recorder
from tdstream_service.embedded_broker import EmbeddedBroker
from tdstream_service.evaluator import compile_kernels

_BROKER_WAIT = 3.0
_EMBEDDED_WAIT = 30.0
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Server:
    """Runs on background threads inside a `with` block. Port 0 means any free port.

    With no `broker` it starts its own on `mqtt_port`. `stopped` is set, and `failure` says why, if it
    finds that it must not go on.
    """

    url: str
    broker_url: str

    def __init__(
        self,
        data: str | Path,
        *,
        broker: str | Sequence[str] | None = None,
        host: str = "127.0.0.1",
        http_port: int = 8300,
        mqtt_port: int = 1883,
        streams: Sequence[str] = ("*",),
        token: str | None = None,
    ) -> None:
        if not token and not is_loopback(host):
            raise BadInput(
                f"listening on {host} lets other machines in, so it needs a token: set TDSTREAM_TOKEN"
            )
        self._data, self._streams, self._token = Path(data), streams, token or None
        self._brokers = parse_brokers(broker) if broker else None
        self._host, self._http_port, self._mqtt_port = host, http_port, mqtt_port
        self.embedded: EmbeddedBroker | None = None
        self.stopped = threading.Event()
        self.failure: TdstreamError | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(self, stack: contextlib.ExitStack) -> None:
        _raise_file_limit()
        # The broker and its links close last, to carry the receipts of the last commits.
        outer = stack.enter_context(contextlib.ExitStack())
        catalog = self.catalog = stack.enter_context(contextlib.closing(Catalog(self._data, self._streams)))
        listener = stack.enter_context(_listen(self._host, self._http_port, "--http-port"))
        local = _EVERYWHERE.get(self._host, self._host)
        self.url = f"http://{f'[{local}]' if ':' in local else local}:{listener.getsockname()[1]}"
        brokers = self._brokers or [self._start_broker(outer, local)]
        self.broker_url = ",".join(map(str, brokers))

        claims = Claims(catalog, brokers, self._fail)
        self._connect(outer, claims.link)
        compile_kernels()
        catalog.open()
        claims.establish(alone=self.embedded is not None)
        if self.failure:
            raise self.failure
        catalog.on_change = claims.update
        gateway = Gateway(catalog, brokers, queued=self.embedded is None)
        self._connect(outer, gateway.link)
        stack.callback(gateway.stop_taking)
        catalog.hearing = gateway.link.ready.is_set

        def not_ready() -> str | None:
            return None if gateway.link.ready.is_set() else gateway.link.problem or "connecting to the broker"

        recorder = stack.enter_context(contextlib.closing(Recorder(catalog)))
        app = make_app(catalog, recorder, self._token, not_ready)
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        http = uvicorn.Server(config)
        thread = threading.Thread(target=http.run, args=([listener],), name="http", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, http, "should_exit", True)
        while thread.is_alive() and not http.started:
            time.sleep(0.005)

    def _start_broker(self, stack: contextlib.ExitStack, local: str) -> Broker:
        with _listen(
            self._host, self._mqtt_port, "--mqtt-port, or use the broker there with --broker"
        ) as trial:
            port = trial.getsockname()[1]
        self.embedded = EmbeddedBroker(self._host, port, self._token, self.catalog.service_id)
        stack.callback(self.embedded.close)
        return Broker(local, port, user=self._token and "tdstream", password=self._token)

    def _connect(self, stack: contextlib.ExitStack, link: Link) -> None:
        link.start()
        stack.callback(link.close)
        deadline = time.monotonic() + (_EMBEDDED_WAIT if self.embedded else _BROKER_WAIT)
        tries = len(self._brokers or ())
        while not link.ready.wait(0.02):
            if link.denied:
                raise Unavailable(link.problem)
            if time.monotonic() > deadline and link.failures >= tries:
                raise Unavailable(f"{link.problem}; start it, or leave out --broker to use the built-in one")

    def _fail(self, failure: TdstreamError) -> None:
        self.failure = failure
        self.stopped.set()


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        cause = str(error).partition(" (while")[0]
        raise Unavailable(
            f"can't listen on {host}:{port} ({cause}); choose another port with {option}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _raise_file_limit() -> None:
    """A stream keeps up to ten files open, and the usual soft limit is 1,024."""
    if os.name == "posix":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 2**14 if hard == resource.RLIM_INFINITY else min(2**14, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
