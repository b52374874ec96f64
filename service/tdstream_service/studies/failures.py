"""Where each family fails: TD when states aren't Markov, and Monte Carlo when nothing ends."""

from itertools import pairwise

import numpy as np

from tdstream.tasks import Task, make_task
from tdstream_service.learners.steps import Floats
from tdstream_service.studies.report import Cell, Line, Panel, Report
from tdstream_service.studies.sampling import steps_of
from tdstream_service.studies.trials import follow_values, new_learner, rms

_KINDS = ("td0", "td_lambda", "batch_td", "mc")
_STEPS = np.geomspace(100, 100_000, 13).round().astype(int)


def aliasing(runs: int = 20, seed: int = 0) -> Report:
    """States that aren't Markov, where Monte Carlo is right and TD is not."""
    task = make_task("aliasing")
    exact, values = task.exact(), _values(task, runs, seed)
    errors = {kind: rms(each - exact).mean(axis=0) for kind, each in values.items()}
    rows: list[list[Cell]] = [["exact", *exact, 0.0]]
    rows += [[kind, *values[kind][:, -1].mean(axis=0), errors[kind][-1]] for kind in _KINDS]
    ad = {kind: values[kind][:, -1, 0].mean() for kind in _KINDS}
    conclusion = (
        f"A visitor from an ad is worth {exact[0]:.2f}. Monte Carlo, which uses what really followed, says "
        f"{ad['mc']:.2f}. TD(0) says {ad['td0']:.2f} and batch TD {ad['batch_td']:.2f}: they lean on the "
        f"value of the cart, which mixes both kinds of visitor. The least error is "
        f"{min(errors, key=lambda kind: errors[kind][-1])}'s."
    )
    method = f"Two kinds of visitor whose carts look alike, after {_STEPS[-1]:,} steps; mean of {runs:,} runs"
    columns = ["learner", "V(ad)", "V(search)", "V(cart)", "RMS error"]
    return Report("States that aren't Markov", method, columns, rows, conclusion, [_panel(errors)])


def continuing(runs: int = 20, seed: int = 0) -> Report:
    """A task with no end, where only TD learns."""
    task = make_task("continuing")
    values = _values(task, runs, seed)
    known = {kind: int(np.isfinite(each[:, -1]).sum(axis=1).min()) for kind, each in values.items()}
    errors = {
        kind: rms(np.nan_to_num(each) - task.exact()).mean(axis=0) if known[kind] else np.nan * _STEPS
        for kind, each in values.items()
    }
    shown = slice(4, None, 4)
    rows: list[list[Cell]] = [[kind, *errors[kind][shown], known[kind]] for kind in _KINDS]
    conclusion = (
        f"After {_STEPS[-1]:,} steps Monte Carlo, which waits for an episode to end, has values for "
        f"{known['mc']} of {task.states} states. TD(0) has {known['td0']}, and its error has gone from "
        f"{errors['td0'][0]:.3f} after {_STEPS[0]} steps to {errors['td0'][-1]:.3f}."
    )
    method = f"RMS error on a queue that never closes, γ = {task.gamma}, by steps; mean of {runs:,} runs"
    columns = ["learner", *(f"after {steps:,}" for steps in _STEPS[shown]), "states valued"]
    panel = _panel({kind if known[kind] else f"{kind} (no values)": errors[kind] for kind in _KINDS})
    return Report("A task with no end", method, columns, rows, conclusion, [panel])


def _values(task: Task, runs: int, seed: int) -> dict[str, Floats]:
    """The values of each default learner, as [run, one of _STEPS, state]."""
    values: dict[str, list[Floats]] = {kind: [] for kind in _KINDS}
    for run in range(runs):
        steps = steps_of(task.sample(_STEPS[-1], [seed, run]))
        parts = [steps.rows(start, stop) for start, stop in pairwise([0, *_STEPS])]
        for kind in _KINDS:
            values[kind].append(follow_values(new_learner({"kind": kind}, task.gamma), parts, task.states))
    return {kind: np.array(each) for kind, each in values.items()}


def _panel(errors: dict[str, Floats]) -> Panel:
    lines = [Line(kind, _STEPS, error, dashed=kind == "batch_td") for kind, error in errors.items()]
    return Panel("", "steps", "RMS error", lines, log_x=True, log_y=True)
