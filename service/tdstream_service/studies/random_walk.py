"""TD against Monte Carlo on the five-state walk, step by step and in batch."""

import numpy as np

from tdstream.tasks import make_task
from tdstream_service.learners.steps import Floats
from tdstream_service.studies.report import Cell, Line, Panel, Report
from tdstream_service.studies.trials import Runs

_EPISODES = np.arange(1, 101)
_SHOWN = np.array([10, 25, 50, 100])
_COLUMNS = ["learner", *(f"after {episodes}" for episodes in _SHOWN)]


def random_walk(runs: int = 1000, seed: int = 0) -> Report:
    """TD(0) against Monte Carlo over α (Sutton and Barto, Example 6.2)."""
    walks = Runs(make_task("random-walk"), runs, len(_EPISODES), seed)
    td = {
        f"TD(0), α = {alpha}": walks.curve({"kind": "td0", "alpha": alpha, "initial": 0.5})
        for alpha in (0.05, 0.1, 0.15)
    }
    mc = {
        f"Monte Carlo, α = {alpha}": walks.curve(
            {"kind": "mc", "visit": "every", "alpha": alpha, "initial": 0.5}
        )
        for alpha in (0.01, 0.02, 0.03, 0.04)
    }
    best_td, best_mc = (np.min(list(curves.values()), axis=0) for curves in (td, mc))
    conclusion = (
        f"With the best α for each, TD(0) has the smaller error after {np.sum(best_td < best_mc)} of the "
        f"{len(_EPISODES)} episodes. It ends at {best_td[-1]:.3f}, and Monte Carlo at {best_mc[-1]:.3f}."
    )
    return _report("TD(0) against Monte Carlo", runs, td, mc, conclusion)


def batch(runs: int = 200, seed: int = 0) -> Report:
    """Batch TD against batch Monte Carlo (Figure 6.2)."""
    walks = Runs(make_task("random-walk"), runs, len(_EPISODES), seed)
    td = walks.curve({"kind": "batch_td", "initial": 0.5})
    # Replaying every episode until nothing moves takes Monte Carlo to the mean return of all visits.
    mc = walks.curve({"kind": "mc", "visit": "every", "alpha": "mean", "initial": 0.5})
    conclusion = (
        f"From the same episodes, batch TD has the smaller error after {np.sum(td < mc - 1e-9)} of "
        f"{len(_EPISODES)}. At the end its error is {td[-1] / mc[-1]:.2f} times batch Monte Carlo's."
    )
    title = "Batch TD against batch Monte Carlo"
    return _report(title, runs, {"batch TD": td}, {"batch Monte Carlo": mc}, conclusion)


def _report(title: str, runs: int, td: dict[str, Floats], mc: dict[str, Floats], conclusion: str) -> Report:
    rows: list[list[Cell]] = [[name, *curve[_SHOWN - 1]] for name, curve in (td | mc).items()]
    lines = [Line(name, _EPISODES, curve, dashed=name in mc) for name, curve in (td | mc).items()]
    method = f"RMS error against dynamic programming on the 5-state walk, by episodes; mean of {runs:,} runs"
    return Report(title, method, _COLUMNS, rows, conclusion, [Panel("", "episodes", "RMS error", lines)])
