"""Error over α, for each n and each λ, on the nineteen-state walk."""

import numpy as np

from tdstream.tasks import make_task
from tdstream_service.learners.steps import Floats
from tdstream_service.studies.report import Cell, Line, Panel, Report
from tdstream_service.studies.trials import Runs, Settings

ALPHAS = np.union1d([0.005, 0.01, 0.02, 0.03, 0.075], np.arange(1, 21) / 20)
_LAMBDAS = (0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1)
_FAMILIES: dict[str, Settings] = {
    "offline λ-return": {"kind": "lambda_return"},
    "accumulating": {"kind": "td_lambda", "trace": "accumulating"},
    "dutch": {"kind": "td_lambda", "trace": "dutch"},
}
_METHOD = "RMS error over the first 10 episodes of the 19-state walk; mean of {:,} runs"


def n_step(runs: int = 200, seed: int = 0) -> Report:
    """n-step TD: error over α for each n (Figure 7.2)."""
    walks = Runs(make_task("random-walk-19"), runs, 10, seed)
    sweeps = {f"n = {2**power}": _sweep(walks, {"kind": "nstep", "n": 2**power}) for power in range(10)}
    rows: list[list[Cell]] = [[name, *_best(errors)] for name, errors in sweeps.items()]
    first, *_, last = sweeps
    conclusion = (
        f"The least error is {_winner(sweeps)}. The best that {first} (TD(0)) reaches is "
        f"{_best(sweeps[first])[0]:.3f}, and {last} (nearly Monte Carlo) {_best(sweeps[last])[0]:.3f}."
    )
    columns = ["steps", "error", "at α"]
    return Report("n-step TD", _METHOD.format(runs), columns, rows, conclusion, [_panel("", sweeps)])


def lambda_(runs: int = 100, seed: int = 0) -> Report:
    """The λ-return and TD(λ): error over α for each λ (Figures 12.3, 12.6 and 12.8)."""
    walks = Runs(make_task("random-walk-19"), runs, 10, seed)
    families = {
        family: {f"λ = {decay}": _sweep(walks, settings | {"lambda": decay}) for decay in _LAMBDAS}
        for family, settings in _FAMILIES.items()
    }
    rows: list[list[Cell]] = [
        [name, *(cell for sweeps in families.values() for cell in _best(sweeps[name]))]
        for name in families["dutch"]
    ]
    columns = ["decay", *(column for family in families for column in (family, "at α"))]
    winners = "; ".join(f"{family} {_winner(sweeps)}" for family, sweeps in families.items())
    # No value lies outside [−1, 1], so an error above 2 comes only from updates that overshoot.
    unstable = ", ".join(
        f"{family} {np.mean(~(np.array(list(sweeps.values())) <= 2)):.0%}"
        for family, sweeps in families.items()
    )
    conclusion = f"The least errors: {winners}. The share of settings that blow up: {unstable}."
    panels = [_panel(family, sweeps) for family, sweeps in families.items()]
    return Report("The λ-return and TD(λ)", _METHOD.format(runs), columns, rows, conclusion, panels)


def _sweep(walks: Runs, settings: Settings) -> Floats:
    with np.errstate(over="ignore"):
        return np.array([walks.curve(settings | {"alpha": alpha}).mean() for alpha in ALPHAS.tolist()])


def _best(errors: Floats) -> tuple[float, str]:
    """The least error, and the α that gives it."""
    return float(np.nanmin(errors)), f"{ALPHAS[np.nanargmin(errors)]:g}"


def _winner(sweeps: dict[str, Floats]) -> str:
    name = min(sweeps, key=lambda name: np.nanmin(sweeps[name]))
    error, alpha = _best(sweeps[name])
    return f"{error:.3f} at {name}, α = {alpha}"


def _panel(title: str, sweeps: dict[str, Floats]) -> Panel:
    lines = [Line(name, ALPHAS, np.minimum(errors, 2)) for name, errors in sweeps.items()]
    return Panel(title, "α", "RMS error", lines, y_range=(0.22, 0.56))
