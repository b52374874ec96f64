"""How λ trades bias for variance."""

import numpy as np

from tdstream.tasks import make_task
from tdstream_service.studies.report import Cell, Line, Panel, Report
from tdstream_service.studies.trials import Runs

_LAMBDAS = (0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 1)
_ALPHA, _EPISODES = 0.1, 20


def bias_variance(runs: int = 1000, seed: int = 0) -> Report:
    """Bias and variance, both measured, from λ = 0 to 1."""
    walks = Runs(make_task("random-walk-19"), runs, _EPISODES, seed)
    errors = np.array(
        [walks.errors({"kind": "td_lambda", "lambda": decay, "alpha": _ALPHA})[-1] for decay in _LAMBDAS]
    )
    # For each state, over the runs: mean squared error = (mean error)² + variance.
    bias, variance = (errors.mean(axis=1) ** 2).mean(axis=1), errors.var(axis=1).mean(axis=1)
    parts = {"bias²": bias, "variance": variance, "mean squared error": bias + variance}
    rows: list[list[Cell]] = [
        [f"λ = {decay}", *cells] for decay, *cells in zip(_LAMBDAS, *parts.values(), strict=True)
    ]
    conclusion = (
        f"From λ = 0 (TD) to λ = 1 (Monte Carlo), bias² goes from {bias[0]:.4f} to {bias[-1]:.4f} and "
        f"variance from {variance[0]:.4f} to {variance[-1]:.4f}. Their sum is least, "
        f"{np.min(bias + variance):.4f}, at λ = {_LAMBDAS[np.argmin(bias + variance)]}."
    )
    method = f"TD(λ) with α = {_ALPHA} after {_EPISODES} episodes of the 19-state walk, over {runs:,} runs"
    lines = [Line(name, _LAMBDAS, part) for name, part in parts.items()]
    panel = Panel("", "λ", "mean over the states", lines)
    return Report("Bias against variance", method, ["decay", *parts], rows, conclusion, [panel])
