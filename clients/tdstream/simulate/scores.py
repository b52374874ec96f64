"""How far each learner is from the exact values."""

import math
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tdstream.client import Client
from tdstream.tasks import Task
from tdstream_schemas.errors import Unavailable
from tdstream_schemas.keys import state_key

_CATCH_UP = 120.0  # seconds


class Score(NamedTuple):
    learner: str
    gamma: float
    states: int  # that have both an estimate and an exact value
    rms: float | None
    weighted_rms: float | None  # by the visits to each state
    largest: float | None


def exact_values(task: Task, gamma: float) -> dict[str, float]:
    """The exact values that exist, by the keys that simulated agents send."""
    keys = map(str, range(task.states)) if task.labels is None else map(state_key, task.labels)
    return {
        key: value
        for key, value in zip(keys, task.exact(gamma).tolist(), strict=True)
        if math.isfinite(value)
    }


def caught_up(client: Client, stream: str, states: Iterable[Any] = ()) -> dict[str, Any]:
    """The values reply, once the learners have learned every step that the stream held at the call."""
    states, deadline = list(states), time.monotonic() + _CATCH_UP
    reply = client.query(stream, states)  # each query waits a second for those that are behind
    needed = reply["transitions"]
    while reply["transitions"] - max(reply["behind"].values(), default=0) < needed:
        if time.monotonic() > deadline:
            raise Unavailable(
                f"{', '.join(reply['behind'])} can't catch up; see `tdstream stream show {stream}`"
            )
        reply = client.query(stream, states)
    return reply


def scores(client: Client, stream: str, task: Task) -> list[Score]:
    """Each learner's error at its own γ, once it has learned every step."""
    caught_up(client, stream)
    status, table = client.stream(stream), client.values(stream)
    visits = np.array(table["visits"], np.float64)
    gammas = {
        name: status["gamma"] if each["gamma"] is None else each["gamma"]
        for name, each in status["learners"].items()
    }
    truths = {
        gamma: _floats(map(exact_values(task, gamma).get, table["state"])) for gamma in set(gammas.values())
    }
    found = []
    for name, gamma in gammas.items():
        errors = np.abs(_floats(table[name]) - truths[gamma])
        known = np.isfinite(errors)
        errors, weights = errors[known], visits[known]
        if not known.any():
            found.append(Score(name, gamma, 0, None, None, None))
            continue
        weighted = math.sqrt(np.average(errors**2, weights=weights)) if weights.any() else None
        found.append(Score(name, gamma, len(errors), math.sqrt(np.mean(errors**2)), weighted, errors.max()))
    return found


def _floats(values: Iterable[float | None]) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    return np.array(list(values), np.float64)  # None becomes NaN
