"""`tdstream simulate`"""

import os
import pkgutil
import re
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from tdstream_schemas.errors import BadInput
from tdstream_service.cli.options import Broker, Token, Url
from tdstream_service.cli.stopping import stop_on_signal

if TYPE_CHECKING:
    from rich.table import Table

    from tdstream.simulate import Score

T = TypeVar("T")

_DEFAULT_STEPS = 100_000  # flat out with no limit would fill a disk
_TASKS = "random-walk, random-walk-19, gridworld, random-mdp[-STATES], drift, aliasing, continuing"


def _gym(text: str, metavar: str) -> Any:
    return typer.Option(help=f"Gymnasium only. {text}", metavar=metavar)


def simulate(
    env: Annotated[str, typer.Argument(help=f"{_TASKS}, or a Gymnasium id such as FrozenLake-v1.")],
    stream: Annotated[str | None, typer.Option(help="The stream to publish to.", show_default="ENV")] = None,
    agents: Annotated[int, typer.Option(min=1, max=10_000, help="Each has its own connection.")] = 1,
    episodes: Annotated[int | None, typer.Option(min=1, help="Episodes, by all agents together.")] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Steps, by all agents together.",
            show_default=f"{_DEFAULT_STEPS:,}; with --rate, until Ctrl-C",
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="Steps a second, by all agents together.", show_default="flat out")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Fixes each agent's steps.")] = None,
    gamma: Annotated[
        float | None, typer.Option(min=0, max=1, help="The γ of a new stream.", show_default="the task's")
    ] = None,
    policy: Annotated[str | None, _gym("Maps an observation to an action.", "MODULE:FUNCTION")] = None,
    bins: Annotated[str | None, _gym("Bins for each number of an observation.", "N[,N...]")] = None,
    low: Annotated[str | None, _gym("Where the bins begin.", "X[,X...]")] = None,
    high: Annotated[str | None, _gym("Where the bins end.", "X[,X...]")] = None,
    encode: Annotated[str | None, _gym("Maps an observation to a state.", "MODULE:FUNCTION")] = None,
    broker: Broker = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Run simulated agents against a service, and print each learner's error."""
    if steps is not None and episodes is not None:
        raise BadInput("give --steps or --episodes, not both")
    if rate is not None and not 0 < rate < 1e15:
        raise BadInput("--rate must be a number above 0; leave it out to run flat out")
    if steps is None and episodes is None and rate is None:
        steps = _DEFAULT_STEPS

    from rich.console import Console

    from tdstream.client import Client
    from tdstream.simulate import Simulation, make_world, scores

    world = make_world(
        env,
        policy=_function("--policy", policy),
        encode=_function("--encode", encode),
        bins=_numbers("--bins", bins, int),
        low=_numbers("--low", low, float),
        high=_numbers("--high", high, float),
    )
    stream = stream or re.sub(r"[^a-z0-9_-]", "-", env.lower())[:64]
    console = Console(markup=False, highlight=False, emoji=False)
    options: dict[str, Any] = {
        "agents": agents,
        "seed": seed,
        "gamma": gamma,
        "broker": broker,
        "token": token,
    }
    with Client(url, token) as client:
        with Simulation(world, stream, client, **options) as run, stop_on_signal(run.stop):
            who = f"{agents:,} agent{'s' * (agents > 1)}"
            console.print(f"{who} in {env} → stream {run.stream}, γ = {run.gamma:g}", soft_wrap=True)
            began = time.perf_counter()
            with console.status(
                _Live(lambda: f"{run.steps:,} steps, {run.episodes:,} episodes. Ctrl-C stops.")
            ):
                run.run(steps, episodes, rate)
            seconds = time.perf_counter() - began
        console.print(
            f"Sent {run.steps:,} steps and {run.episodes:,} whole episodes in {seconds:.2f} s "
            f"({run.steps / seconds:,.0f} steps/s).",
            soft_wrap=True,
        )
        if (task := world.task) is None:
            console.print("No errors to show: exact values need a transition table and a known policy.")
        else:
            console.print(_table(scores(client, run.stream, task)))
        console.print(
            f"See the values with `tdstream query {run.stream}`, or at {client.url}", soft_wrap=True
        )


class _Live:
    """Text that Rich asks for afresh at each refresh."""

    def __init__(self, text: Callable[[], str]) -> None:
        self.__rich__ = text


def _table(scores: list["Score"]) -> "Table":
    from rich import box
    from rich.table import Column, Table

    headings = ("γ", "states", "RMS error", "by visits", "largest error")
    table = Table("learner", *(Column(heading, justify="right") for heading in headings), box=box.SIMPLE_HEAD)
    for learner, gamma, states, *errors in scores:
        table.add_row(
            learner, f"{gamma:g}", f"{states:,}", *("–" if e is None else f"{e:.4f}" for e in errors)
        )
    return table


def _function(option: str, name: str | None) -> Callable[[Any], Any] | None:
    if name is None:
        return None
    sys.path.insert(0, os.getcwd())  # as `python -m` does, so that a file beside the user is found
    try:
        function: object = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(
            f"{option} {name}: {error}; give module:function, for module.py in this folder"
        ) from None
    if not callable(function):
        raise BadInput(f"{option} {name} is not a function; give module:function")
    return function


def _numbers(option: str, text: str | None, kind: Callable[[str], T]) -> T | list[T] | None:
    if text is None:
        return None
    try:
        numbers = [kind(part) for part in text.strip("[]").split(",")]
    except ValueError:
        raise BadInput(f"{option} must be a number, or numbers separated by commas, not {text!r}") from None
    return numbers if len(numbers) > 1 else numbers[0]
