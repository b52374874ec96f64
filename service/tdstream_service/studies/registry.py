"""Every study, by name. Each takes `runs` and `seed`, and its docstring describes it to the user."""

from collections.abc import Callable

from tdstream_service.studies.bias_variance import bias_variance
from tdstream_service.studies.drift import drift
from tdstream_service.studies.failures import aliasing, continuing
from tdstream_service.studies.random_walk import batch, random_walk
from tdstream_service.studies.report import Report
from tdstream_service.studies.sweeps import lambda_, n_step

STUDIES: dict[str, Callable[..., Report]] = {
    "random-walk": random_walk,
    "batch": batch,
    "n-step": n_step,
    "lambda": lambda_,
    "bias-variance": bias_variance,
    "drift": drift,
    "aliasing": aliasing,
    "continuing": continuing,
}
