"""The offline λ-return algorithm. Sutton and Barto (2018), section 12.1.

At an episode's end all its λ-returns are computed, and then each visit moves toward its own, oldest first.
"""

import numpy as np

from tdstream_schemas.settings import LambdaReturnSettings
from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.episodes import EpisodicLearner, next_episode
from tdstream_service.learners.growth import Records, at, record
from tdstream_service.learners.step_size import alpha_code, move
from tdstream_service.learners.steps import Steps
from tdstream_service.learners.trails import Trails


@in_place
def _learn(steps: Steps, table: Records, trails: Trails, gamma: float, lambda_: float, alpha: float) -> int:
    done = 0
    while True:
        done, episode = next_episode(steps, done, table, trails, gamma, lambda_)
        if len(episode) == 0:
            return done
        for step in episode:
            move(at(table, step.state), step.target, step.bootstrap, alpha)


class LambdaReturn(EpisodicLearner):
    ROW = record(value=np.float64, visits=np.int64, bootstrapped=np.float64)

    def __init__(self, settings: LambdaReturnSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._lambda = float(settings.lambda_)
        self._alpha = alpha_code(settings.alpha)

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        return _learn(steps, table, trails, self.gamma, self._lambda, self._alpha)
