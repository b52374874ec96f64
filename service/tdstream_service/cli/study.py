"""`tdstream study`"""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from tdstream_schemas.errors import BadInput

Name = Literal["random-walk", "batch", "n-step", "lambda", "bias-variance", "drift", "aliasing", "continuing"]


def study(
    name: Annotated[Name | None, typer.Argument(help="Leave it out to list the studies.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Where to write the plot.", show_default="tdstream-NAME.html"),
    ] = None,
    runs: Annotated[int | None, typer.Option(min=2, max=10_000, help="How many runs to average.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the episodes.")] = 0,
) -> None:
    """Run an experiment on the learners: print its table and conclusion, and write a plot."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from tdstream_service.studies.registry import STUDIES

    console = Console(markup=False, highlight=False, emoji=False)
    if name is None:
        for each, run in STUDIES.items():
            console.print(f"{each:<15}{run.__doc__}", soft_wrap=True)
        return
    with console.status(f"Running the {name} study"):
        report = STUDIES[name](seed=seed) if runs is None else STUDIES[name](runs=runs, seed=seed)
    first, *others = report.columns
    table = Table(first, *(Column(other, justify="right") for other in others), box=box.SIMPLE_HEAD)
    for row in report.rows:
        table.add_row(*map(_text, row))
    console.print(report.title, style="bold")
    console.print(report.method, table, report.conclusion, sep="\n")
    output = output or Path(f"tdstream-{name}.html")
    try:
        report.plot(output)
    except OSError as error:
        raise BadInput(
            f"can't write {output}: {error.strerror}; choose another place with --output"
        ) from None
    console.print(f"\nPlot: {output}", soft_wrap=True)


def _text(cell: str | int | float) -> str:
    if isinstance(cell, float):
        return "–" if math.isnan(cell) else f"{cell:.4f}"
    return str(cell)
