"""`tdstream serve`."""

import gc
import json
import logging
import signal
import sys
from typing import Annotated

import typer

from tdstream_service.cli.options import DEFAULT_DATA, Broker, Data, Token
from tdstream_service.cli.stopping import stop_on_signal


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": record.created, "level": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(
            line | ({"error": self.formatException(record.exc_info)} if record.exc_info else {})
        )


def serve(
    data: Data = DEFAULT_DATA,
    broker: Broker = None,
    mqtt_port: Annotated[
        int, typer.Option(help="The port of the built-in broker, if no --broker is given.")
    ] = 1883,
    http_port: Annotated[int, typer.Option(help="The port of the API and the dashboard.")] = 8300,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    streams: Annotated[
        list[str] | None, typer.Option(help="Serve only these names or globs; repeat it, or use commas.")
    ] = None,
    token: Token = None,
    json_logs: Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")] = False,
) -> None:
    """Run the service, with its own MQTT broker or yours."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonLines() if json_logs else logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
    )
    logging.basicConfig(handlers=[handler])
    log = logging.getLogger("tdstream_service")
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from tdstream_service.server import Server

    patterns = [pattern.strip() for option in streams or ["*"] for pattern in option.split(",")]
    server = Server(
        data,
        broker=broker,
        host=host,
        http_port=http_port,
        mqtt_port=mqtt_port,
        streams=patterns,
        token=token,
    )
    with server, stop_on_signal(server.stopped):
        gc.freeze()  # the libraries' objects never die, and scanning them stalls every thread
        gc.set_threshold(50_000)  # a JSON array makes thousands of short-lived tuples
        say = log.info if json_logs else typer.echo
        say(f"Dashboard and API  {server.url}")
        say(f"MQTT broker        {server.broker_url}")
        say(f"Data               {data.absolute()}")
        while not server.stopped.wait(1):
            pass
    if server.failure:
        raise server.failure
