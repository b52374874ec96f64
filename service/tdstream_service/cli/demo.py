"""`tdstream demo`"""

import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tdstream_service.cli.stopping import stop_on_signal

if TYPE_CHECKING:
    from tdstream.client import Client
    from tdstream.simulate import Simulation
    from tdstream_service.cli.demo_view import Frame

_STREAM, _AGENTS = "demo", 4
_SEED = 2  # its first episode ends midway through the slow phase, so Monte Carlo is seen to wait, then jump
_FRAME = 0.25  # seconds
_SLOW, _RAMP = 10.0, 15.0  # seconds at a step a frame, then of speeding up, given time enough
_TOP_STEPS = 2500  # a frame


def demo(
    seconds: Annotated[
        float | None, typer.Option(min=0, help="How long to run.", show_default="until Ctrl-C")
    ] = None,
) -> None:
    """Watch TD and Monte Carlo learn: a broker, the service and some agents, in one command."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    console.print("Starting a broker, the service and four agents (a first start also compiles).")

    from tdstream.client import Client
    from tdstream.simulate import Simulation, make_world
    from tdstream_service.cli.demo_view import show
    from tdstream_service.server import Server

    with (
        tempfile.TemporaryDirectory(prefix="tdstream-demo-") as data,
        Server(Path(data), http_port=_free(8300), mqtt_port=_free(1883)) as server,
        Client(server.url) as client,
        Simulation(
            make_world("gridworld"), _STREAM, client, agents=_AGENTS, seed=_SEED, broker=server.broker_url
        ) as run,
        stop_on_signal(run.stop),
    ):
        console.print(f"Dashboard: {server.url}", style="bold")
        console.print(f"Ask it:    tdstream query {_STREAM} --url {server.url}", soft_wrap=True)
        show(console, _frames(run, client, seconds))
    console.print("Next: run `tdstream serve`, and beside it `tdstream simulate FrozenLake-v1`.")


def _frames(run: "Simulation", client: "Client", seconds: float | None) -> Iterator["Frame"]:
    """Take some steps, ask for the values, and so on, ever faster."""
    from tdstream.simulate.scores import caught_up, exact_values
    from tdstream_service.cli.demo_view import Frame

    assert run.world.task is not None
    exact = exact_values(run.world.task, run.gamma)
    # A short demo keeps the same shape: slow, speeding up, and the last fifth at full speed.
    scale = 1 if seconds is None else min(1, 0.8 * seconds / (_SLOW + _RAMP))
    began, steps, elapsed = None, 1, 0.0
    while True:
        run.advance(steps)
        reply = caught_up(client, _STREAM, exact)
        began = began or time.monotonic()
        values = {
            row["state"]: {name: each["value"] for name, each in row["estimates"].items()}
            for row in reply["values"]
        }
        yield Frame(run.steps, run.episodes, steps / _FRAME, exact, values)
        if (seconds is not None and elapsed >= seconds) or run.stop.wait(
            _FRAME - (time.monotonic() - began) % _FRAME
        ):
            return
        elapsed = time.monotonic() - began
        steps = round(_TOP_STEPS ** min(max((elapsed / scale - _SLOW) / _RAMP, 0), 1))


def _free(port: int) -> int:
    """`port` if nothing has it, or else 0, which stands for any free one."""
    try:
        with socket.create_server(("127.0.0.1", port)):
            return port
    except OSError:
        return 0
