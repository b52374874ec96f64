"""Three ways to meet a task that changes: average everything, forget steadily, or notice the change."""

import numpy as np

from tdstream.tasks import Walk, make_task
from tdstream_service.evaluator import Evaluator
from tdstream_service.learners.steps import Floats
from tdstream_service.studies.report import Cell, Line, Panel, Report
from tdstream_service.studies.trials import rms

_PART, _PARTS, _CHANGE = 1000, 40, 20  # the task changes after _CHANGE parts of _PART steps
_ALPHA = 0.02
_MEAN, _MOVING = "mc, running mean", "mc, moving average"
_WHOLE, _FOLLOWING = "default, follow off", "default, follow on"
_LEARNERS = {
    "mean": {"kind": "mc", "alpha": "mean"},
    "moving": {"kind": "mc", "alpha": _ALPHA},
    "default": {"kind": "td_lambda"},
}


def drift(runs: int = 5, seed: int = 0) -> Report:
    """The running mean, the moving average and `follow`, when the task changes."""
    curves = np.mean([_errors([seed, run]) for run in range(runs)], axis=0)
    errors = dict(zip((_MEAN, _MOVING, _WHOLE, _FOLLOWING), curves.T, strict=True))
    shown = {"before": _CHANGE - 1} | {
        f"{n * _PART:,} after": _CHANGE - 1 + n for n in (1, 5, _PARTS - _CHANGE)
    }
    rows: list[list[Cell]] = [[name, *curve[list(shown.values())]] for name, curve in errors.items()]
    before, end = curves[_CHANGE - 1], curves[-1]
    conclusion = (
        f"Before the change the running mean's error is {before[0]:.3f} and the moving average's "
        f"(α = {_ALPHA}) {before[1]:.3f}; at the end they are {end[0]:.3f} and {end[1]:.3f}. The default "
        f"learner has {before[3]:.3f} before and {end[3]:.3f} at the end with `follow`, and "
        f"{before[2]:.3f} and {end[2]:.3f} without."
    )
    method = f"RMS error on a walk whose reward moves after {_CHANGE * _PART:,} steps; mean of {runs} runs"
    steps = _PART * np.arange(1, _PARTS + 1)
    lines = [Line(name, steps, curve, dashed=name.startswith("mc")) for name, curve in errors.items()]
    panel = Panel("", "steps", "RMS error", lines, log_y=True)
    return Report("A task that changes", method, ["learner", *shown], rows, conclusion, [panel])


def _errors(seed: list[int]) -> Floats:
    """The error against the task as it then is, as [part, learner]."""
    walk, errors = Walk(make_task("drift"), seed), []
    states, exact = range(walk.task.states), walk.task.exact()
    with (
        Evaluator(gamma=1, follow=False, learners=_LEARNERS) as whole,
        Evaluator(gamma=1, follow=True, learners={"default": _LEARNERS["default"]}) as following,
    ):
        for part in range(_PARTS):
            if part == _CHANGE:
                assert walk.task.later is not None
                walk.task = walk.task.later
                exact = walk.task.exact()
            batch = walk.take(_PART)
            whole.send_columns(batch)
            following.send_columns(batch)
            table = whole.values(states)
            values = [*(table[name] for name in _LEARNERS), following.values(states)["value"]]
            errors.append(rms(np.array(values, np.float64) - exact))
    return np.array(errors)
