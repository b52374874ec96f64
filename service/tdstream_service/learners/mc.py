"""Monte Carlo: V(s) += α(G − V(s)) when an episode ends. Sutton and Barto (2018), section 5.1."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tdstream_schemas.settings import MonteCarloSettings
from tdstream_service.learners.base import Arrays
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.episodes import EpisodicLearner, next_episode
from tdstream_service.learners.growth import Records, at, record
from tdstream_service.learners.step_size import MEAN, alpha_code, move
from tdstream_service.learners.steps import Floats, Ids, Steps
from tdstream_service.learners.trails import Trails

# A mean is close enough to normal, and unbiased enough, for a standard error within these.
FEWEST_RETURNS = 100
RETURNS_PER_SQUARED_SKEW = 20  # for a rare reward, this asks for about 20 returns that have it
MOST_BOOTSTRAP = 0.01
# Short episodes end first. That biases the mean by up to the share of steps still held, in standard
# deviations of a return; this is how many standard errors that may come to.
MOST_UNFINISHED_BIAS = 0.5


@inlined
def _note_spread(row: Records, target: float) -> None:
    """Welford's update of the second and third central moments, before the mean takes in `target`."""
    gap = (target - row.value) / (row.visits + 1)
    square = gap * gap * row.visits * (row.visits + 1)
    row.cubes += gap * (square * (row.visits - 1) - 3 * row.squares)
    row.squares += square


@in_place
def _learn(steps: Steps, table: Records, trails: Trails, gamma: float, alpha: float, every: bool) -> int:
    done = 0
    while True:
        done, episode = next_episode(steps, done, table, trails, gamma, 1.0)
        if len(episode) == 0:
            return done
        for k in range(len(episode) - 1, -1, -1):
            at(table, at(episode, k).state).first_visit = k
        for k in range(len(episode)):
            step = episode[k]
            row = at(table, step.state)
            if every or row.first_visit == k:
                _note_spread(row, step.target)
                move(row, step.target, step.bootstrap, alpha)


def _standard_errors(rows: Records, unfinished: float) -> Floats:
    returns, squares = rows["visits"], rows["squares"]
    with np.errstate(all="ignore"):
        skew = np.sqrt(returns) * rows["cubes"] / squares**1.5  # NaN if all returns are equal
        enough = returns >= np.maximum(FEWEST_RETURNS, RETURNS_PER_SQUARED_SKEW * skew**2)
        trusted = enough & (rows["bootstrapped"] <= MOST_BOOTSTRAP * returns)
        trusted &= unfinished * np.sqrt(returns) <= MOST_UNFINISHED_BIAS
        return np.where(trusted, np.sqrt(squares / (returns - 1) / returns), np.nan)


class MonteCarlo(EpisodicLearner):
    ROW = record(
        value=np.float64,
        visits=np.int64,
        squares=np.float64,  # the sums of the returns' squared and cubed distances from their mean
        cubes=np.float64,
        bootstrapped=np.float64,
        first_visit=np.int32,  # its place in the episode being applied
    )

    def __init__(self, settings: MonteCarloSettings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._alpha = alpha_code(settings.alpha)
        self._every = settings.visit == "every"
        self._steps = np.zeros(1, np.int64)

    def learn(self, steps: Steps) -> None:
        super().learn(steps)
        self._steps[0] += steps.size

    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        return _learn(steps, table, trails, self.gamma, self._alpha, self._every)

    def stderr(self, states: Ids) -> Callable[[], Floats] | None:
        # Returns of one episode aren't independent, and a moving average is not their mean.
        if self._every or self._alpha > MEAN:
            return None
        return partial(_standard_errors, self._rows(states), self.held / max(int(self._steps[0]), 1))

    def dump(self) -> Arrays:
        return super().dump() | {"steps": self._steps}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._steps = arrays["steps"]
