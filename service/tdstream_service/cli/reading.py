"""What the commands that read and write files share: their options, and showing progress."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from tdstream_schemas.errors import BadInput
from tdstream_service.cli.tables import printable

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON, JSON Lines, Parquet, a Minari data set, or - for standard input.",
    ),
]
Gamma = Annotated[
    float | None, typer.Option(min=0, max=1, help="The discount.", show_default="0.99; 1 for an event log")
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        help="The column for a role, such as state=page. ROLE= leaves one out.", metavar="ROLE=NAME"
    ),
]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Pass over bad rows, cutting the trajectory.")
]
Decimal = Annotated[
    str | None, typer.Option(help="The decimal mark, where 1,234 could be either.", metavar=".|,")
]
Encoding = Annotated[
    str, typer.Option(help="Of text files, such as cp1252.", metavar="NAME", show_default="UTF-8")
]
Goal = Annotated[
    list[str] | None, typer.Option(help="For events: V is the chance of getting here.", metavar="STATE")
]
Reward = Annotated[list[str] | None, typer.Option(help="For events: what one earns.", metavar="STATE=VALUE")]
OpenEnds = Annotated[
    bool, typer.Option("--open-ends", help="For events: sessions go on after their last row.")
]
TimeFormat = Annotated[
    str | None, typer.Option(help="For events, such as '%d/%m/%Y %H:%M'.", metavar="FORMAT")
]
IdleTimeout = Annotated[
    str | None,
    typer.Option(help="For standard input: a session idle this long has ended.", metavar="SECONDS|never"),
]


def columns_of(pairs: list[str] | None) -> dict[str, str]:
    columns: dict[str, str] = {}
    for role, equals, name in (pair.partition("=") for pair in pairs or ()):
        if not equals:
            raise BadInput(f"--column {role}: write it as ROLE=NAME, such as state=page")
        if columns.setdefault(role.strip(), name) != name:
            raise BadInput(f"--column {role} is given twice; a role has one column")
    return columns


def rewards_of(pairs: list[str] | None) -> dict[str, float]:
    rewards = {}
    for pair in pairs or ():
        state, _, value = pair.rpartition("=")
        if not state or (reward := number(value)) is None:
            raise BadInput(f"--reward {pair}: write it as STATE=VALUE, such as purchase=25.5")
        rewards[state] = reward
    return rewards


def number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


@contextmanager
def reporting() -> Iterator[tuple[Callable[[str], None], Callable[[str, float], None]]]:
    """Functions that print a line and move a progress bar, on standard error. The bar needs a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1, visible=False)

        def say(line: str) -> None:
            console.print(printable(line))

        def progress(doing: str, share: float) -> None:
            bar.update(task, description=printable(doing), completed=share, visible=True)

        yield say, progress


def summary(counts: dict[str, Any]) -> str:
    return (
        f"transitions {counts['transitions']:,}, episodes {counts['episodes']:,}, "
        f"open episodes {counts['open_episodes']:,}, cuts {counts['cuts']:,}"
    ) + " (a cut is a step that doesn't start where the one before it ended)" * bool(counts["cuts"])
