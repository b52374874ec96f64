"""TD(0): V(s) += α(r + γV(s') − V(s)). Sutton and Barto (2018), section 6.1."""

import numpy as np

from tdstream_schemas.settings import TD0Settings
from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.growth import Records, at, record
from tdstream_service.learners.step_size import alpha_code, move
from tdstream_service.learners.steps import NONE, Steps
from tdstream_service.learners.table import TableLearner


@in_place
def _learn(steps: Steps, table: Records, gamma: float, alpha: float) -> None:
    for i in range(len(steps.state)):
        target, discount = steps.reward[i], 0.0
        if steps.next_state[i] != NONE:
            target, discount = target + gamma * at(table, steps.next_state[i]).value, gamma
        move(at(table, steps.state[i]), target, discount, alpha)


class TD0(TableLearner):
    worker = "online"
    ROW = record(value=np.float64, visits=np.int64, bootstrapped=np.float64)

    def __init__(self, settings: TD0Settings, gamma: float) -> None:
        super().__init__(gamma, settings.initial)
        self._alpha = alpha_code(settings.alpha)

    def learn(self, steps: Steps) -> None:
        _learn(steps, self._table_for(steps.states), self.gamma, self._alpha)
