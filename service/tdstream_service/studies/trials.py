"""Repeated runs of one learner on one task."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from tdstream.tasks import Task, Walk
from tdstream_schemas.settings import LearnerSettings
from tdstream_service.learners.base import Learner
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.steps import NONE, Floats, Steps
from tdstream_service.studies.sampling import steps_of

Settings = dict[str, Any]

_SETTINGS: TypeAdapter[LearnerSettings] = TypeAdapter(LearnerSettings)
_LONGEST_MEAN_EPISODE = 10_000


def new_learner(settings: Settings, gamma: float) -> Learner:
    return make_learner(_SETTINGS.validate_python(settings), gamma)


def follow_values(learner: Learner, parts: Iterable[Steps], states: int) -> Floats:
    """The learner's values after each of `parts`, as [part, state]."""
    ids, values = np.arange(states, dtype=np.int32), []
    for part in parts:
        learner.learn(part)
        if solve := learner.solver():
            solve()
        values.append(learner.values(ids))
    return np.array(values)


def rms(errors: Floats) -> Floats:
    """The root mean square over states, which are the last axis."""
    return np.asarray(np.sqrt(np.mean(errors**2, axis=-1)))


class Runs:
    """Independent runs of an episodic task, the same ones for every learner that is compared.

    Each run has state ids of its own, so one table holds them all and a call learns an episode of each.
    That suits learners whose states share nothing: a numeric α, "mean", and `batch_td`.
    """

    def __init__(self, task: Task, runs: int, episodes: int, seed: int) -> None:
        self.task, self.runs = task, runs
        walk = Walk(task, seed)
        self._rounds = [self._apart(walk) for _ in range(episodes)]

    def errors(self, settings: Settings) -> Floats:
        """Estimate minus truth, as [episode, run, state]. All NaN if the learner diverged in any run."""
        learner = new_learner(settings, self.task.gamma)
        values = follow_values(learner, self._rounds, self.runs * self.task.states)
        values = np.nan_to_num(values, nan=np.nan if learner.diverged else settings.get("initial", 0))
        return values.reshape(-1, self.runs, self.task.states) - self.task.exact()

    def curve(self, settings: Settings) -> Floats:
        """The RMS error after each episode, averaged over the runs."""
        return np.asarray(rms(self.errors(settings)).mean(axis=1))

    def _apart(self, walk: Walk) -> Steps:
        steps = steps_of(walk.take(self.runs * _LONGEST_MEAN_EPISODE, episodes=self.runs))
        ends = steps.flags != 0
        offset = ((np.cumsum(ends) - ends) * self.task.states).astype(np.int32)
        return steps._replace(
            state=steps.state + offset,
            next_state=np.where(steps.next_state == NONE, NONE, steps.next_state + offset),
            states=self.runs * self.task.states,
        )
