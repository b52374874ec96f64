"""Which learner serves each kind of settings."""

from collections.abc import Callable
from typing import Any

from tdstream_schemas.settings import LearnerSettings, TDLambdaSettings
from tdstream_service.learners.base import Learner
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.lambda_return import LambdaReturn
from tdstream_service.learners.mc import MonteCarlo
from tdstream_service.learners.nstep import NStep
from tdstream_service.learners.td0 import TD0
from tdstream_service.learners.td_lambda import TDLambda
from tdstream_service.learners.td_lambda_auto import AutoTDLambda


def _td_lambda(settings: TDLambdaSettings, gamma: float) -> Learner:
    untuned = settings.trace == "dutch" and settings.alpha == "auto"
    return (AutoTDLambda if untuned else TDLambda)(settings, gamma)


LEARNERS: dict[str, Callable[[Any, float], Learner]] = {
    "td0": TD0,
    "nstep": NStep,
    "td_lambda": _td_lambda,
    "mc": MonteCarlo,
    "lambda_return": LambdaReturn,
    "batch_td": BatchTD,
}


def make_learner(settings: LearnerSettings, stream_gamma: float) -> Learner:
    """A learner that has seen nothing. Feeding it from `settings.since` on is up to the caller."""
    return LEARNERS[settings.kind](settings, stream_gamma if settings.gamma is None else settings.gamma)
