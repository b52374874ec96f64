"""The demo's picture of the gridworld: live in a terminal, and plain lines in a pipe."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from tdstream_schemas.keys import state_key

_SIDE = 4
_NAMES = {"td0": "TD(0)", "td_lambda": "TD(λ)", "mc": "Monte Carlo", "batch_td": "batch TD"}
_BAR, _DECADES = 36, 3
_FRAMES_A_LINE = 4
_TASK = "Agents wander a grid until they reach a corner. Each move costs 1."


class Frame(NamedTuple):
    steps: int
    episodes: int
    rate: float
    exact: dict[str, float]
    values: dict[str, dict[str, float | None]]  # by state, then by learner

    def of(self, learner: str) -> dict[str, float | None]:
        return {state: estimates.get(learner) for state, estimates in self.values.items()}

    def error(self, learner: str) -> float | None:
        """The RMS error over the states that the learner has values for."""
        errors = [value - self.exact[state] for state, value in self.of(learner).items() if value is not None]
        return math.hypot(*errors) / math.sqrt(len(errors)) if errors else None


def show(console: Console, frames: Iterator[Frame]) -> None:
    console.print(_TASK)
    if console.is_interactive:
        with Live(Text("Compiling…"), console=console, auto_refresh=False) as live:
            live.refresh()
            before = None
            for frame in frames:
                live.update(_picture(frame, before), refresh=True)
                before = frame
        return
    unprinted = None
    for count, unprinted in enumerate(frames):
        if count % _FRAMES_A_LINE == 0:
            console.print(_line(unprinted), soft_wrap=True)
    if unprinted is not None and count % _FRAMES_A_LINE:
        console.print(_line(unprinted), soft_wrap=True)


def _line(frame: Frame) -> str:
    errors = (f"{name} {'waiting' if (e := frame.error(name)) is None else f'{e:.3f}'}" for name in _NAMES)
    return f"steps {frame.steps:>6}  episodes {frame.episodes:>4}  RMS error: {'  '.join(errors)}"


def _picture(frame: Frame, before: Frame | None) -> Group:
    grids = Table.grid()
    # At speed every value moves, and marking them all would say nothing.
    earlier = before if before and frame.steps - before.steps < len(frame.exact) else frame
    grids.add_row(
        _grid("TD(0)", "at every step", frame.of("td0"), earlier.of("td0"), frame),
        _grid("Monte Carlo", "when episodes end", frame.of("mc"), earlier.of("mc"), frame),
        _grid("exact", "from the model", dict(frame.exact), dict(frame.exact), frame),
    )
    errors = Table("", "RMS error", "(log scale)", box=None, header_style="dim")
    errors.columns[1].justify = "right"
    worst = -min(frame.exact.values())
    for learner, name in _NAMES.items():
        if (error := frame.error(learner)) is None:
            why = "an episode to end" if learner == "mc" else "a way out of the loops seen so far"
            errors.add_row(name, "–", Text(f"waiting for {why}", "italic"))
        else:
            share = 1 + math.log10(max(error / worst, 10**-_DECADES)) / _DECADES
            errors.add_row(name, f"{error:.3f}", Text("━" * round(_BAR * min(share, 1)), "cyan"))
    counts = (
        f"\n steps {frame.steps:,}   episodes {frame.episodes:,}   {frame.rate:,.0f} steps/s   Ctrl-C stops"
    )
    return Group(Text(counts), grids, errors)


def _grid(
    title: str, when: str, values: dict[str, float | None], before: dict[str, float | None], frame: Frame
) -> Panel:
    text, worst = Text(), min(frame.exact.values())
    for row in range(_SIDE):
        text.append("\n" * (row > 0))
        for column in range(_SIDE):
            state = state_key((row, column))
            if (value := values.get(state)) is None:
                text.append("    · " if state in values else "  end ", "dim")
            else:
                shade = f"white on rgb(20,{round(130 - 100 * min(max(value / worst, 0), 1))},140)"
                text.append(f"{value:5.1f} ", shade if value == before[state] else "bold black on yellow")
    return Panel(text, title=title, subtitle=when, padding=0, expand=False)
