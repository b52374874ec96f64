"""Step sizes: a constant, the running mean, or a schedule that follows how much is bootstrapped."""

from typing import Literal

from tdstream_service.learners.compiled import fused, inlined
from tdstream_service.learners.growth import Records

# Kernels take `alpha` as one float, in which these stand for the named schedules.
MEAN = 0.0
AUTO = -1.0
MOST_BOOTSTRAP = 0.99


def alpha_code(alpha: float | Literal["auto", "mean"]) -> float:
    return {"auto": AUTO, "mean": MEAN}[alpha] if isinstance(alpha, str) else float(alpha)


@inlined
def falling(pace: float, visits: int) -> float:
    """α = c / (c + n − 1): 1 at the first visit, and the running mean's 1/n if the pace c is 1."""
    return pace / (pace + (visits - 1))


@fused
def move(row: Records, target: float, bootstrap: float, alpha: float) -> None:
    """V(s) += α(target − V(s)), where `bootstrap` is the weight of estimates within `target`.

    Early targets lean on poor estimates, so `auto` forgets them the faster the more a state's
    targets are bootstrapped: c = (1 + b)/(1 − b), with b their mean bootstrap weight.
    """
    row.visits += 1
    if alpha <= MEAN:
        row.bootstrapped += bootstrap
        lean = min(row.bootstrapped, MOST_BOOTSTRAP * row.visits) if alpha == AUTO else 0.0
        alpha = falling((row.visits + lean) / (row.visits - lean), row.visits)
    row.value += alpha * (target - row.value)
